// Step 5: put the model on the line, or go back to the one before.
import { changeOver } from "../parts/account.js";
import { get, latestOnly, send, session } from "../parts/api.js";
import { ask, whyField } from "../parts/dialogs.js";
import { button, callout, card, empty, figureOf, h, icon, put } from "../parts/dom.js";
import { currentStatus } from "../parts/status.js";
import { counted, figure, percent, plain } from "../parts/words.js";
import { undo } from "../screens/model.js";
import { trialFigures } from "./check.js";

export default function golive(work, leaving) {
  const node = h(".stack.scroll.narrow");
  let shown = null;

  async function goLive() {
    const { product, model } = work.draft, active = currentStatus().line?.product, [why, reason] = whyField();
    const changes = h("input", { type: "checkbox", checked: !active || active === product });
    await ask({
      title: `Go live with ${product}`,
      body: [
        h("p", model ? "The new model takes the place of the present one at once. Undo leads back." : "It is added to the station's products."),
        active && active !== product && h("label.option", changes, `Also change the line over from ${active}`),
        why,
      ],
      verb: "Go live",
      action: (confirm) => send(`${work.path}/live`, { change_over: changes.checked, confirm, ...session.signed(reason.value) }),
    });
    await work.refresh();
  }

  async function afterwards({ model, product }, signal) {
    const current = (await get("versions", { model }, signal)).find((each) => each.current);
    const isActive = (await get("line", {}, signal)).product === product;
    const back = current.parent !== null && button(".large", [icon("undo"), "Go back…"], async () => (await undo(current)) && work.refresh());
    return empty("check", `${product} is ${isActive ? "live" : "ready"}`,
      h("p", `Its model is at version ${current.id}. ${isActive ? "Send a good part and a defective one down the line, to prove the whole chain." : "Change over to it when its parts come."}`),
      h(".row", back || button(".large", "Change over…", changeOver), h("a.button.primary.large", { href: "#/live" }, "Watch the line")));
  }

  async function beforehand({ fit, zones, threshold, model, product }, signal) {
    const trial = await get(`${work.path}/trial`, {}, signal), caught = trial.defects_caught;
    const passing = trial.changed.filter((each) => each.after.verdict === "pass").length;
    return card(`${product} is ready to go live`,
      h(".figures.big", trialFigures(trial), figureOf(figure(threshold ?? fit.threshold), "Threshold")),
      h("ul.notes",
        h("li", `Fitted on ${counted(fit.distinct, "distinct good image")}. Expect about ${percent(trial.expected_rejects)} of good parts to be rejected.`),
        h("li", zones.length ? `Zones: ${[...new Set(zones.map((each) => each.name))].join(", ")}.` : "No zones: the whole image is inspected alike."),
        fit.lessons > 0 && h("li", `It has ${counted(fit.lessons, "lesson")}.`),
        model && h("li", `${trial.changed.length} of ${counted(trial.replayed, "recent verdict")} would change.`)),
      fit.warnings.map((each) => callout("error", plain(each))),
      !caught.total && callout("error", "No defective part was tried, so nothing shows yet that it catches your defects."),
      caught.count < caught.total && callout("fail", `It passes ${caught.total - caught.count} of the ${counted(caught.total, "defective part")} that were tried.`),
      passing > 0 && callout("error", `${counted(passing, "recent reject")} would now pass. Look at them under Check.`),
      h(".row.end", button(".primary.large", "Go live…", goLive)));
  }

  const draw = latestOnly(leaving, async (signal, draft) => {
    if (draft.is_live) put(node, await afterwards(draft, signal));
    else put(node, draft.is_checked ? await beforehand(draft, signal) : empty("clock", "Not ready yet", h("p", "It can go live once it is fitted and checked.")));
  });

  function update(draft) {
    const key = JSON.stringify([draft.is_live, draft.is_checked, draft.check?.made_from, draft.threshold]);
    if (key !== shown) draw(draft);
    shown = key;
  }

  return { node, update, needs: ["fit", "check"], isBusy: () => work.draft.is_live };
}
