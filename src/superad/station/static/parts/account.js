// Signing in and out, and the changeover: the two dialogs of the header.
import { get, send, session } from "./api.js";
import { ask, notify } from "./dialogs.js";
import { button, field, h } from "./dom.js";

let signingIn = null;

function signIn(title, needsEngineer) {
  const token = h("input", { type: "password", required: true, autocomplete: "current-password" });
  const action = async () => {
    Object.assign(session, await send("session", { token: token.value }));
    if (needsEngineer && !session.can_edit) throw new Error("That is the operators' token, not the engineer's.");
  };
  signingIn ??= ask({ title, body: field("Token", token), verb: "Sign in", action }).finally(() => {
    signingIn = null;
  });
  return signingIn;
}

session.onStranger = async () => {
  if (!signingIn && (await signIn("Sign in to this station"))) location.reload();
};

/** Whether the person may change models and products, after asking for the token if need be. */
export async function asEngineer() {
  await session.load();
  return session.can_edit || Boolean(await signIn("This needs the engineer's token", true));
}

export async function showAccount() {
  await session.load();
  const name = h("input", { value: localStorage.who ?? "", maxLength: 200, autocomplete: "off" });
  const signOut = async () => {
    await send("session", {}, "DELETE");
    localStorage.removeItem("who");
    location.reload();
  };
  const rights = session.can_edit
    ? "You may set products up, teach, and change over."
    : "You may watch, review and search. Other changes need the engineer's token.";
  const engineer = async () => (await asEngineer()) && location.reload();
  await ask({
    title: session.role === "engineer" ? "Engineer" : "Operator",
    body: [
      h("p", rights),
      field("Your name", name, "It is logged with what you decide and change."),
      h(".row", !session.can_edit && button("", "Sign in as the engineer", engineer), button("", "Sign out", signOut)),
    ],
    verb: "Save",
    action: () => localStorage.setItem("who", name.value.trim()),
  });
}

export async function activate(name) {
  await send("models/active", { name, ...session.signed() });
  notify(`Now inspecting ${name}.`);
}

export async function changeOver() {
  const products = await get("products");
  if (!products.length) return void (location.hash = "#/products");
  if (!(await asEngineer())) return;
  const inputs = products.map(({ name, active }) =>
    h("input", { type: "radio", name: "product", value: name, checked: active, required: true }));
  await ask({
    title: "Change over",
    body: products.map(({ name, job }, place) => h("label.option", inputs[place], h("b.gap", name), h("span.soft", `Job ${job}`))),
    verb: "Change over",
    action: () => activate(inputs.find((each) => each.checked).value),
  });
}
