// One model: its threshold, its self-check, and every version that it has had.
import { asEngineer } from "../parts/account.js";
import { address, get, latestOnly, send, session } from "../parts/api.js";
import { ask, notify, whyField } from "../parts/dialogs.js";
import { button, callout, card, field, h, icon, put, redirect } from "../parts/dom.js";
import { watchStatus } from "../parts/status.js";
import { chip, counted, figure, plain, when } from "../parts/words.js";

/** An edit names the version that was on the screen, so that it cannot land on another's change. */
export async function undo(current) {
  if (!(await asEngineer())) return false;
  const [why, reason] = whyField();
  return ask({
    title: `Undo version ${current.id}`,
    body: [h("p", "This takes back: ", h("b", current.change), "."), h("p", `${current.model} returns to version ${current.parent}.`), why],
    verb: "Undo it",
    danger: true,
    action: async () => {
      await send("undo", { model: current.model, version: current.id, ...session.signed(reason.value) });
      notify(`Undid “${current.change}”.`);
    },
  });
}

function versionLine({ id, change, time, who, why, threshold, current, undone }) {
  const facts = [when(time), `threshold ${figure(threshold)}`, who, why].filter(Boolean).join(" · ");
  return h("li.row", { dataset: { undone } }, h("span.soft.numbers", id), h(".gap", h("p.what", change), h("p.soft.small", facts)),
    current && chip("info", "Live"), undone && chip("idle", "Undone"));
}

export default function model(leaving) {
  let name = null, current = null, seen = null;
  const [title, versions, effect, checked] = [h("h1.gap"), h("ul.list", { id: "versions" }), h(".stack", { role: "status" }), h("", { role: "status" })];
  const leftOut = h(".stack", { id: "left-out" });
  const slider = h("input.gap", { type: "range", min: -1, max: 1, step: 0.01, value: 0, ariaLabel: "Move the threshold" });
  const value = h("input", { type: "number", step: "any", min: 0 });
  const apply = button(".primary", "Apply…", setThreshold), back = button("", [icon("undo"), "Undo…"], () => undo(current));
  const download = h("a.button", { download: "" }, icon("download"), "Download");
  const node = h(".stack.page",
    h(".row", h("a.button.square", { href: "#/products", ariaLabel: "Back to the products" }, icon("back")), title, download),
    h(".columns.scroll",
      h(".stack",
        leftOut,
        card("Threshold", h(".row", h("span.soft", "Stricter"), slider, h("span.soft", "Looser")), h(".row.marking", field("Value", value), apply), effect),
        card("Self-check", h("p.soft", "Inspects the model's good samples, spoiled copies of one, and all its lessons again. It does not check the camera."), h(".row", button("", "Run the self-check", selfCheck)), checked)),
      card(null, h(".row", h("h2.gap", "Versions"), back), versions)));

  const preview = latestOnly(leaving, async (signal) => {
    apply.disabled = !(value.value > 0) || Number(value.value) === Number(figure(current.threshold));
    if (!(value.value > 0)) return put(effect);
    const found = await get("threshold/preview", { model: name, value: apply.disabled ? current.threshold : value.value }, signal);
    put(effect,
      h("p", `It rejects ${found.rejected} of the last ${counted(found.parts, "part")}${apply.disabled ? "" : ` (now ${found.rejected_now})`}.`),
      found.known_defects_passed.length > 0 && callout("fail", `It could pass the known defect ${found.known_defects_passed[0]}.`),
      found.taught_good_rejected.length > 0 && callout("error", `It could reject ${found.taught_good_rejected.join(", ")}, taught as good. More of each is then taught, so that it still passes.`));
  });
  slider.oninput = () => preview((value.value = figure(current.threshold * 2 ** slider.value)));
  value.oninput = () => preview((slider.value = Math.log2(value.value / current.threshold)));

  async function setThreshold() {
    const wanted = { model: name, version: current.id, value: Number(value.value) }, [why, reason] = whyField();
    if (!(await asEngineer())) return;
    await ask({
      title: `Change the threshold from ${figure(current.threshold)} to ${figure(wanted.value)}`,
      body: [[...effect.children].map((each) => each.cloneNode(true)), why],
      verb: "Change it",
      action: async (confirm) => notify(`${(await send("threshold", { ...wanted, confirm, ...session.signed(reason.value) })).change}.`),
    });
  }

  async function clear(unused) {
    const wanted = { model: name, version: current.id }, [why, reason] = whyField();
    if (!(await asEngineer())) return;
    await ask({
      title: `Clear ${counted(unused.length, "change")}`,
      body: [h("p", "They have no effect now. Once they are cleared, a new fit no longer tries them."), why],
      verb: "Clear them",
      action: async () => notify(`${(await send("left-out/clear", { ...wanted, ...session.signed(reason.value) })).change}.`),
    });
  }

  async function selfCheck() {
    const { ok, checks } = await send(`self-check?${new URLSearchParams({ model: name })}`);
    const good = checks.filter((each) => each.label === "good").length;
    put(checked, ok
      ? callout("info", `Passed: ${counted(good, "good sample")} pass, and ${checks.length - good} spoiled samples and known defects fail.`)
      : callout("fail", `Failed on ${checks.filter((each) => !each.ok).map((each) => each.image).join(", ")}.`));
  }

  const load = latestOnly(leaving, async (signal) => {
    const all = await get("versions", { model: name }, signal), before = current;
    if (!(current = all.find((each) => each.current))) return redirect("model", "products");
    put(versions, all.map(versionLine));
    const unused = (await get("models", {}, signal)).find((each) => each.name === name)?.left_out ?? [];
    put(leftOut, unused.length > 0 && card("Left out", unused.map((each) => callout("error", plain(each))), h(".row", button("", "Clear…", () => clear(unused)))));
    leftOut.hidden = !unused.length;
    back.disabled = current.parent === null;
    if (before?.id === current.id) return;
    [slider.value, value.value] = [0, figure(current.threshold)];
    put(checked);
    await preview();
  });

  watchStatus(({ changes }) => {
    if (name && changes !== seen) load();
    seen = changes;
  }, leaving);

  function show(wanted) {
    put(title, `Model ${(name = wanted)}`);
    download.href = address("versions/current/file", { model: name });
    load();
  }

  return { node, show };
}
