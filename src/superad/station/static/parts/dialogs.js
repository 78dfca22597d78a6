// Notices and questions.
import { $, button, callout, field, h, icon, put } from "./dom.js";

const MOST_NOTICES = 3;

/** Bad news stays until it is closed. */
export function notify(text, tone = "good") {
  const notices = $("#notices");
  [...notices.children].find((each) => each.textContent === text)?.remove();
  const close = button(".quiet.square", icon("cross"), () => notice.remove(), { ariaLabel: "Close the notice" });
  const notice = h(".notice", { dataset: { tone } }, icon(tone === "bad" ? "alert" : "check"), h("p", text), close);
  notices.querySelector("[data-tone=good]")?.remove();
  notices.append(notice);
  if (notices.children.length > MOST_NOTICES) notices.firstChild.remove();
  if (tone !== "bad") setTimeout(() => notice.remove(), 4000);
}

/**
 * Resolves to the result of `action`, or to undefined if the dialog is closed first. A refusal is
 * shown in the dialog. If the station only wants a confirmation, the next press gives `action` true.
 */
export function ask({ title, body, verb, action, danger = false, wide = false, cancel = "Cancel" }) {
  const problem = h("", { role: "alert" });
  const submit = verb && h(danger ? "button.danger" : "button.primary", verb);
  const close = button("", verb ? cancel : "Close", () => dialog.close());
  const form = h("form", h("h2", title), h(".body", body), problem, h("footer", close, submit));
  const dialog = h(wide ? "dialog.wide" : "dialog", { ariaLabel: title }, form);
  let result, isConfirmed = false;
  form.onsubmit = async (event) => {
    event.preventDefault();
    if (!submit || submit.ariaBusy) return;
    [submit.ariaBusy, close.disabled] = ["true", true];
    try {
      result = (await action?.(isConfirmed)) ?? true;
      dialog.close();
    } catch (error) {
      if (!dialog.open) throw error;
      isConfirmed = Boolean(error.canConfirm);
      put(submit, isConfirmed ? "Yes, I mean it" : verb);
      put(problem, callout("fail", error.message));
    } finally {
      [submit.ariaBusy, close.disabled] = [null, false];
    }
  };
  dialog.oncancel = (event) => close.disabled && event.preventDefault();
  document.body.append(dialog);
  dialog.showModal();
  // A field that may stay empty must not bring a touch panel's keyboard up.
  if (document.activeElement.dataset.optional) close.focus();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(result);
    };
  });
}

/** Each change asks afresh, so that no reason is carried over to another. */
export function whyField() {
  const input = h("input", { maxLength: 1000, autocomplete: "off", dataset: { optional: true } });
  return [field("Why (optional)", input), input];
}
