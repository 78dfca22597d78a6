// Step 4: try the model on parts that it has not seen, and choose the threshold.
import { get, latestOnly } from "../parts/api.js";
import { histogram } from "../parts/charts.js";
import { button, callout, card, empty, field, figureOf, fill, h, put } from "../parts/dom.js";
import { changedParts } from "../parts/lesson.js";
import { chip, counted, figure, plain, reasonOf } from "../parts/words.js";
import { additions, sources, tile } from "./images.js";

const USES = { test_good: "Good parts", test_defect: "Defective parts" };

export function trialFigures({ defects_caught: caught, good_rejected: rejected }) {
  const share = ({ count, total }) => (total ? `${count} of ${total}` : "Not tried");
  return [
    figureOf(share(caught), "Defects caught", caught.count < caught.total ? "fail" : ""),
    figureOf(share(rejected), "Good parts rejected", rejected.count ? "error" : ""),
  ];
}

export default function check(work, leaving) {
  const [chart, figures, findings, recent] = [h(".histogram"), h(".figures.gap"), h(".stack"), card()];
  const slider = h("input", { type: "range", min: 0, step: "any", ariaLabel: "Move the threshold" });
  const value = h("input", { type: "number", step: "any", min: 1e-9, required: true });
  const reset = button("", "As fitted", () => work.change({ threshold: null }));
  const chooser = h(".stack", chart, slider, h(".row.marking", figures, field("Threshold", value), reset), findings);
  const waiting = empty("clock", "No scores yet", h("p", "They appear here after the fit."));
  const groups = Object.fromEntries(Object.keys(USES).map((use) => [use, h(".tiles.small")]));
  const side = Object.entries(USES).map(([use, title]) => h("section.card", { ariaLabel: title }, h("h2", title), h(".row", sources(work, use)), groups[use]));
  const node = h(".beside.wide", h(".stack.scroll", card("Scores", waiting, chooser), recent), h(".stack.scroll", additions.node, side));
  let shown = null;

  function drawChart(threshold) {
    const { fit, check: checked, images, is_checked: isChecked } = work.draft;
    const scores = (use) => (isChecked ? checked.images : [])
      .filter((each) => each.score != null && images.some((image) => image.id === each.image && image.use === use)).map((each) => each.score);
    const rows = [
      { label: "The fit's own", tone: "idle", scores: fit.good_scores },
      { label: "Good parts", tone: "pass", scores: scores("test_good") },
      { label: "Defective parts", tone: "fail", scores: scores("test_defect") },
    ];
    const highest = Math.max(...rows.flatMap((each) => each.scores));
    const end = Math.max(1.1 * (work.draft.threshold ?? 0), Math.min(4 * fit.threshold, Math.max(2 * fit.threshold, 1.05 * highest)));
    Object.assign(slider, { max: end, step: end / 400 });
    slider.value = threshold;
    put(chart, histogram(rows, end, threshold));
  }

  function drawTiles(trial) {
    for (const [use, tiles] of Object.entries(groups)) {
      const outcome = (image) => trial?.images.find((each) => each.image === image.id);
      const isWrong = (image) => Boolean(outcome(image)) && outcome(image).verdict !== (use === "test_good" ? "pass" : "fail");
      const images = work.draft.images.filter((each) => each.use === use).sort((a, b) => isWrong(b) - isWrong(a));
      fill(tiles, images.map((each) => [each.id, outcome(each)?.verdict]), () => images.length ? images.map((image) => {
        const found = outcome(image), words = use === "test_good" ? { pass: "Passes", fail: "Rejected" } : { pass: "Missed", fail: "Caught" };
        const badge = found && chip(isWrong(image) ? "fail" : "idle", words[found.verdict] ?? "Error");
        return tile(work, image, badge, { heat: Boolean(found && !found.error), notes: found?.error ? [reasonOf(found)] : [] });
      }) : h("p.soft.small.whole", use === "test_good" ? "Add good parts that were not in the fit." : "Add parts with the defects that must be caught."));
    }
  }

  const tryOut = latestOnly(leaving, async (signal, threshold) => {
    if (document.activeElement !== value) value.value = figure(threshold);
    drawChart(threshold);
    if (!work.draft.is_checked) return drawTiles(null);
    const trial = await get(`${work.path}/trial`, { threshold }, signal).catch((error) => {
      if (error.status !== 409) throw error;
      shown = null; // Another image has come meanwhile, and a new check follows.
    });
    if (!trial) return;
    const missed = trial.defects_caught.total - trial.defects_caught.count;
    put(figures, trialFigures(trial));
    put(findings,
      missed > 0 && callout("fail", `${counted(missed, "defective part")} would pass at this threshold.`),
      trial.known_defects_passed.length > 0 && callout("fail", `It could pass the taught defect ${trial.known_defects_passed[0]}, so it cannot go live.`),
      h("p.soft", plain(trial.promise)));
    recent.hidden = !work.draft.model;
    fill(recent, [trial.changed, trial.replayed], () => [
      h("h2", `${trial.changed.length} of ${counted(trial.replayed, "recent verdict")} would change`),
      changedParts(trial.changed),
    ]);
    drawTiles(trial);
  });

  const rounded = () => Number(figure(Math.max(slider.max / 400, slider.value)));
  slider.oninput = () => tryOut(rounded());
  slider.onchange = () => work.change({ threshold: rounded() });
  value.onchange = () => value.reportValidity() && work.change({ threshold: Number(value.value) });
  chart.onclick = ({ clientX }) => {
    const { left, width } = chart.getBoundingClientRect();
    slider.value = (slider.max * (clientX - left)) / width;
    slider.onchange();
  };

  function update(draft) {
    [waiting.hidden, chooser.hidden, reset.disabled] = [draft.is_fitted, !draft.is_fitted, !draft.threshold];
    const key = JSON.stringify([draft.is_fitted, draft.is_checked, draft.fit?.file, draft.threshold, draft.images.length]);
    if (key === shown) return;
    shown = key;
    recent.hidden ||= !draft.is_checked;
    if (!draft.is_checked) [figures, findings].forEach((each) => put(each));
    if (draft.is_fitted) tryOut(draft.threshold ?? draft.fit.threshold);
    else drawTiles(null);
  }

  recent.hidden = true;
  return { node, update, needs: ["fit", "check"] };
}
