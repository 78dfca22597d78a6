// Shows what a lesson would change, and applies it only then.
import { asEngineer } from "./account.js";
import { address, send, session } from "./api.js";
import { ask, notify, whyField } from "./dialogs.js";
import { callout, figureOf, h, icon, picture } from "./dom.js";
import { counted, figure, nameOf, percent, plain, verdictChip } from "./words.js";

const change = (before, after) => h("span.row.change", verdictChip(before), icon("next"), verdictChip(after));

const moved = (label, ...values) => figureOf([...new Set(values.map(figure))].join(" → "), label);

/** Recent parts whose verdict another model or threshold would change. */
export function changedParts(changed) {
  return h("ul.changed", changed.map((each) => {
    const known = { defect: "a confirmed defect", good: "marked as good" }[each.decision];
    const thumbnail = picture(address(`inspections/${each.inspection}/overlay`, { view: each.view, side: 160, heat: false }));
    return h("li.row", thumbnail, h(".gap", h("b", nameOf(each)), h("p.soft.small", `#${each.inspection}`, known && `, ${known}`)), change(each.before, each.after));
  }));
}

export async function teach(part, view, lesson) {
  if (!(await asEngineer())) return false;
  const path = `inspections/${part.id}/feedback`;
  const effect = await send(`${path}/preview`, { ...lesson, ...session.signed() });
  const [why, reason] = whyField();
  const nowPass = effect.changed.filter((each) => each.after.verdict === "pass" && each.decision !== "good");
  const what = lesson.label === "good" ? "good" : `a defect${lesson.kind ? ` (${lesson.kind})` : ""}`;
  return ask({
    title: `Teach ${nameOf(part)} as ${what}`,
    wide: true,
    body: [
      h(".lesson", picture(address(view.overlay, { side: 480, heat: false }), "The part to teach"), h(".stack",
        h(".row", h("b", "This part"), change(effect.before, effect.after)),
        h(".figures.big", moved("Its score", effect.before.score, effect.after.score), moved("Threshold", effect.threshold_before, effect.threshold)),
        h("p", `Expect ${percent(effect.expected_rejects)} of good parts to be rejected (now ${percent(effect.expected_rejects_before)}).`),
        h("p.soft.small", `The model will note: ${plain(effect.effect)}`),
        h("p", effect.replayed
          ? `Of ${counted(effect.replayed, "other recent part")}, ${effect.changed.length || "none"} would change.`
          : "There is no other recent part to try it on."),
      )),
      nowPass.length > 0 && callout("fail", `${counted(nowPass.length, "rejected part")} would now pass. Make sure that none is defective.`),
      effect.doubts.map((each) => callout("error", plain(each))),
      changedParts(effect.changed),
      why,
    ],
    verb: "Apply the lesson",
    action: async () => {
      const version = await send(path, { ...lesson, version: effect.version, ...session.signed(reason.value) });
      notify(`Learned: ${version.change}. ${version.model} is now at version ${version.id}.`);
    },
  });
}
