// The frame of the five steps. The draft itself is on the station, so a reload loses nothing.
import { asEngineer } from "../parts/account.js";
import { get, repeat, send, session } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { button, callout, fill, h, icon, put, redirect } from "../parts/dom.js";
import { plain } from "../parts/words.js";
import check from "../steps/check.js";
import collect from "../steps/collect.js";
import draw from "../steps/draw.js";
import fit from "../steps/fit.js";
import golive from "../steps/golive.js";
import { FEWEST_IMAGES, goodImages } from "../steps/images.js";

// A step is a function of the work and an AbortSignal. It returns `node` and `update(draft)`, and
// may add `needs`, the jobs that start by themselves if their results are out of date; `isBusy()`,
// which holds those back; and `jobSlot`, where their progress is shown.
const STEPS = { collect: ["Collect", collect], draw: ["Draw", draw], fit: ["Fit", fit], check: ["Check", check], live: ["Go live", golive] };
const NAMES = Object.keys(STEPS);

/** One draft. Changes go to the station one at a time, and an older answer never replaces a newer. */
class Work {
  #last = Promise.resolve();
  draft = null;

  constructor(id, onDraft) {
    Object.assign(this, { id, onDraft, path: `drafts/${encodeURIComponent(id)}` });
  }

  #inTurn(request) {
    const done = this.#last.then(request).then((draft) => this.onDraft((this.draft = draft)));
    this.#last = done.catch(() => {});
    return done;
  }

  refresh = () => this.#inTurn(() => get(this.path));
  change = (changes) => this.#inTurn(() => send(this.path, changes, "PATCH"));
  start = (job) => this.#inTurn(() => send(`${this.path}/${job}`));
  image = (id, kind) => `${this.path}/images/${id}/${kind}`;
}

export default function setup(leaving) {
  let work = null, step = null, refusal = null, isStarting = false;
  const [title, stepper, jobs, body, next] = [h("h1"), h("nav.stepper", { ariaLabel: "Steps" }), h(".stack"), h(".stack.stage"), h(".row")];
  const discard = button(".quiet.square", icon("trash"), async () => {
    const action = () => send(work.path, {}, "DELETE");
    const body = h("p", "Its images and zones are removed for good. A model that has gone live stays.");
    if (await ask({ title: "Discard this set-up", body, verb: "Discard", danger: true, action })) location.hash = "#/products";
  }, { ariaLabel: "Discard this set-up", title: "Discard this set-up" });
  const node = h(".stack.stage.setup", h(".row", h(".row.gap", title, discard), stepper, h(".row.gap.end", next)), jobs, body);
  const link = (name) => `#/setup/${work.id}/${name}`;

  function startJob(job) {
    [isStarting, refusal] = [true, null];
    return work.start(job).catch((error) => (refusal = error.message)).finally(() => {
      isStarting = false;
      drawJob(work.draft);
    });
  }

  function drawJob(draft) {
    const { job, is_fitted: isFitted, is_checked: isChecked } = draft, needs = step.needs ?? [];
    const wanted = goodImages(draft).length >= FEWEST_IMAGES && needs.find((each) => !{ fit: isFitted, check: isChecked }[each]);
    const problem = wanted && !job && (refusal ?? draft.problem);
    const isDue = wanted && !job && !isStarting && !step.isBusy?.();
    if (isDue && !problem && !draft.is_live && session.can_edit) return startJob(wanted);
    fill(jobs, [Boolean(job), isDue && [problem, wanted]], () => {
      const again = button(".primary", wanted === "fit" ? "Fit again" : "Check again", () => startJob(wanted));
      if (job) return h(".progress.job", h("span.gap"), h("progress"), button("", "Cancel", () => work.start("cancel")));
      return isDue && callout(problem ? "error" : "info", h(".row", h("p.gap", plain(problem || "The product has changed since this step was done.")), again));
    });
    if (!job) return;
    const bar = jobs.querySelector("progress");
    put(jobs.querySelector("span"), h("b", job.step), job.total > 0 && ` ${job.done} of ${job.total}`, h("span.soft", " · The line goes on, and you may leave this page."));
    if (job.total) Object.assign(bar, { max: job.total, value: job.done });
    else bar.removeAttribute("value");
  }

  function update(draft) {
    if (!step || draft !== work.draft) return;
    const hasImages = goodImages(draft).length >= FEWEST_IMAGES, place = NAMES.indexOf(step.name);
    const done = [hasImages, draft.zones.length > 0, draft.is_fitted || draft.is_live, (draft.is_checked || draft.is_live) && draft.check?.images.length > 0, draft.is_live];
    put(title, draft.view === "main" ? draft.product : `${draft.product}, ${draft.view}`);
    fill(stepper, [work.id, done, place], () => NAMES.map((name, number) => h(
      "a",
      { href: link(name), ariaCurrent: number === place ? "step" : null, dataset: { done: done[number], key: name } },
      h("i", done[number] && number !== place ? icon("check") : number + 1),
      STEPS[name][0],
    )));
    fill(next, [work.id, place, hasImages], () => NAMES[place + 1] &&
      button(".primary", ["Next", icon("next")], () => (location.hash = link(NAMES[place + 1])), { disabled: !hasImages, dataset: { key: "next" } }));
    drawJob(draft);
    step.update(draft);
  }

  async function show(id, wanted) {
    step?.leaving.abort();
    [step, refusal] = [null, null];
    if (work?.id !== id) work = new Work(id, update);
    const name = NAMES.includes(wanted) ? wanted : "collect", here = location.hash;
    try {
      if (!(await asEngineer())) return redirect("setup", "products");
      await work.refresh();
    } catch (error) {
      return put(body, callout("fail", error.message, " ", h("a", { href: "#/products" }, "Back to the products")));
    }
    if (location.hash !== here || step) return;
    const own = new AbortController();
    step = { name, leaving: own, ...STEPS[name][1](work, own.signal) };
    put(body, step.node);
    if (step.jobSlot) step.jobSlot.append(jobs);
    else body.before(jobs);
    update(work.draft);
  }

  leaving.addEventListener("abort", () => {
    step?.leaving.abort();
    step = null;
  });
  let quietTurns = 0;
  repeat(leaving, 400, async () => step && (work.draft.job || ++quietTurns % 5 === 0) && work.refresh());
  return { node, show, drop: (files) => step?.drop?.(files), keys: { c: () => step?.capture?.() } };
}
