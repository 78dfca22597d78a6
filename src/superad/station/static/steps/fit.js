// Step 3: what the fit found and can promise, and its suspects to keep or drop.
import { address, send } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { button, callout, card, empty, field, figureOf, fill, h, numberIn, picture, svg } from "../parts/dom.js";
import { box } from "../parts/viewer.js";
import { chip, counted, figure, percent, plain, shortName } from "../parts/words.js";
import { FEWEST_IMAGES, drop, enlarge, goodImages } from "./images.js";

function editOptions(work) {
  const { options, model } = work.draft;
  const number = (value, more) => h("input", { type: "number", step: "any", min: 1e-6, value: value ?? "", placeholder: "Automatic", ...more });
  const rate = number(Number((100 * options.false_reject_rate).toPrecision(6)), { required: true, min: 0.0001, max: 50 });
  const [smallest, side] = [number(options.smallest_defect), number(options.short_side, { step: 1, min: 28 })];
  const scale = number(options.mm_per_pixel, { placeholder: "Not known" });
  const lessons = h("input", { type: "checkbox", checked: options.keep_lessons });
  const chosen = () => ({
    false_reject_rate: rate.value / 100, smallest_defect: numberIn(smallest), short_side: numberIn(side),
    mm_per_pixel: numberIn(scale), keep_lessons: lessons.checked,
  });
  return ask({
    title: "Options of the fit",
    body: [
      field("False reject rate, %", rate, "The share of good parts that may be rejected."),
      field("Mm per pixel", scale, "With it, sizes are in millimetres."),
      h(".pair", field("Smallest defect", smallest, "Its width, in px or mm."), field("Or: short side, px", side, "The size to examine at.")),
      model && h("label.option", lessons, "Keep the lessons of the live model"),
    ],
    verb: "Save and fit",
    action: async () => {
      await work.start("cancel");
      await work.change({ options: chosen() });
      if (!work.draft.job && !work.draft.is_fitted) await work.start("fit").catch(() => {}); // The step says why not.
    },
  });
}

function suspectCard(work, suspect, image) {
  const isKept = image.use === "kept";
  const keep = async () => {
    await send(`${work.path}/images/${image.id}`, { use: isKept ? "good" : "kept" }, "PATCH");
    await work.refresh();
  };
  const marked = svg("svg", { viewBox: `0 0 ${image.size.join(" ")}` }, box(suspect.box, "suspect"));
  const state = isKept ? chip("info", "Kept as good") : suspect.left_out ? chip("idle", "Left out") : chip("error", "Counts as good");
  return h(".suspect-card",
    button(".tile", [picture(address(work.image(image.id, "thumbnail")), `Enlarge ${image.name}`), marked], () => enlarge(work, image, { mark: suspect.box })),
    h(".stack.gap", h("b", shortName(image.name)), h(".row.wrap", state, h("span.soft.small", suspect.reason)),
      h(".row", button("", isKept ? "Do not keep" : "Keep", keep, { dataset: { key: image.id } }), button("", "Drop", () => drop(work, image.id)))));
}

export default function fit(work) {
  const [promise, suspects] = [h(".stack.scroll.gap"), h(".stack.scroll.gap", { id: "suspects" })];
  const head = h(".row", h("h2.gap", "What it can promise"), button("", "Options…", () => editOptions(work)));
  const node = h(".columns.stage", card(null, head, promise), card("Suspects among the good images", suspects));

  function update(draft) {
    const { fit: result, base, images, is_fitted: isFitted, is_live: isLive } = draft, count = goodImages(draft).length;
    fill(promise, [(isFitted || isLive) && result, count], () => {
      if (count < FEWEST_IMAGES) return callout("error", `A fit needs at least ${FEWEST_IMAGES} good images, and there are ${count}. Collect more.`);
      if (!result || !(isFitted || isLive)) return empty("clock", "Not fitted yet", h("p", "The promise appears here when the fit has ended."));
      const asked = draft.options.false_reject_rate, needed = Math.ceil(1 / asked) - 1;
      return [
        h(".figures.big", figureOf(percent(result.expected_rejects), "Good parts rejected"), figureOf(result.distinct, "Distinct images"), figureOf(figure(result.threshold), "Threshold")),
        h("p", `Expect about ${percent(result.expected_rejects)} of good parts like these to be rejected.`,
          result.distinct < needed && ` To promise ${percent(asked)}, it takes ${needed} distinct images.`),
        callout("info", "Good images say nothing about which defects are caught. The next step tries that."),
        result.warnings.map((each) => callout("error", plain(each))),
        h("details", h("summary", "The model in detail"), h("ul.notes.soft", result.notes.map((each) => h("li", plain(each))))),
      ];
    });
    const listed = (base?.suspects ?? []).map((each) => [each, images.find(({ id }) => id === each.image)]).filter(([, image]) => image);
    fill(suspects, [Boolean(base), listed], () => {
      if (!listed.length) return base ? empty("check", "No suspects", h("p", "No image stands out from the others.")) : empty("clock", "Not fitted yet");
      return [
        h("p.soft", `${counted(listed.length, "image")} did not look like the rest. Drop what is defective. Keep what is good, so that parts like it pass.`),
        listed.map(([suspect, image]) => suspectCard(work, suspect, image)),
      ];
    });
  }

  return { node, update, needs: ["fit"] };
}
