// What the page shows, and what each control does.
import { $, call, figure } from "./api.js";
import { showDrift, showModels, showQueue } from "./panels.js";
import { show } from "./viewer.js";

const state = { latest: null, selected: null, queue: [], model: null, busy: false, refreshes: 0 };
const current = () => state.selected ?? state.latest;
const signature = () => ({ who: $("who").value || null, why: $("note").value || null });
// An edit names what the page shows, so that it cannot land on someone else's change.
const edit = () => ({ model: state.model.name, version: state.model.version, ...signature() });
const ofModel = (model) => `model=${encodeURIComponent(model.name)}`;
const proposed = () => state.model.threshold * 2 ** Number($("threshold").value);

function draw() {
  show(current());
  $("live").hidden = !state.selected;
  $("mark-good").disabled = $("mark-defect").disabled = state.busy || !current()?.overlay;
}

async function refresh() {
  const mine = ++state.refreshes;
  const models = await call("models");
  const model = models.find((each) => each.active);
  const list = `inspections?${ofModel(model)}`;
  const [latest, queue, versions, drift] = await Promise.all(
    [`${list}&limit=1`, `${list}&review=true&limit=50`, `versions?${ofModel(model)}`, `drift?${ofModel(model)}`]
      .map((path) => call(path)),
  );
  if (mine !== state.refreshes) return; // A newer answer is on its way.
  if (model.version !== state.model?.version) $("threshold").value = 0;
  if (model.name !== state.model?.name) state.selected = null;
  Object.assign(state, { model, latest: latest.items[0] ?? null, queue: queue.items });
  showQueue(queue, state.selected?.id, select);
  showModels(models, versions);
  showDrift(drift, model.threshold);
  draw();
  await preview();
}

async function preview() {
  const value = proposed();
  $("threshold-value").textContent = figure(value);
  $("apply").disabled = value === state.model.threshold;
  const effect = await call(`threshold/preview?value=${value}&${ofModel(state.model)}`);
  if (value !== proposed()) return;
  const change = $("apply").disabled ? "" : ` (now ${effect.rejected_now})`;
  const lost = effect.known_defects_passed.length ? ` It would pass the known defect ${effect.known_defects_passed[0]}.` : "";
  $("preview").textContent = `Rejects ${effect.rejected} of the last ${effect.parts} parts${change}.${lost}`;
}

async function poll() {
  const reached = await refresh().then(() => true, () => false);
  $("offline").hidden = reached;
  document.body.classList.toggle("offline", !reached);
  setTimeout(poll, 1000);
}

function select(part) {
  state.selected = part;
  draw();
  refresh();
}

function step(by) {
  const place = state.queue.findIndex((part) => part.id === state.selected?.id);
  const next = state.queue[Math.max(0, place + by)];
  if (next) select(next);
}

function say(text, bad = false) {
  $("message").textContent = text;
  $("message").classList.toggle("bad", bad);
}

async function act(waiting, action) {
  if (state.busy) return;
  state.busy = true;
  say(waiting);
  draw();
  const [text, bad] = await action().then((done) => [done, false], (error) => [error.message, true]);
  state.busy = false;
  await refresh().finally(() => say(text, bad));
}

function inspect(files) {
  act("Inspecting…", async () => {
    for (const file of files) {
      const form = new FormData();
      form.append("image", file);
      await call("inspections", form);
    }
    state.selected = null;
    return "";
  });
}

function mark(label) {
  const part = current();
  act("Teaching, and replaying earlier lessons…", async () => {
    await call(`inspections/${part.id}/feedback`, { label, ...signature() });
    $("note").value = "";
    const place = state.queue.findIndex((each) => each.id === part.id);
    if (state.selected) state.selected = state.queue[place + 1] ?? null;
    return label === "good" ? `Learned: ${part.image} now passes.` : `Learned: ${part.image} is a known defect.`;
  });
}

$("mark-good").onclick = () => mark("good");
$("mark-defect").onclick = () => mark("defect");
$("live").onclick = () => select(null);
// On a running line the next part must not take the place of the one that is being looked at.
$("note").onfocus = $("stage").onpointerdown = () => current() && select(current());
$("pick").onclick = () => $("file").click();
$("file").onchange = () => {
  inspect([...$("file").files]);
  $("file").value = "";
};
$("threshold").oninput = preview;
$("apply").onclick = () => act("Changing the threshold…", async () => {
  const wanted = { value: proposed(), ...edit() };
  const version = await call("threshold", wanted).catch((error) => {
    if (!error.canConfirm || !confirm(error.message)) throw error;
    return call("threshold", { ...wanted, confirm: true });
  });
  return version.change;
});
$("undo").onclick = () => act("Undoing…", async () => `Back at version ${(await call("undo", edit())).id}.`);
$("model").onchange = () => act("Changing over…", async () => {
  $("model").blur();
  return `Now inspecting ${(await call("models/active", { name: $("model").value })).model}.`;
});
$("self-check").onclick = () => act("Replaying known parts…", async () => {
  const { ok, checks } = await call("self-check", {});
  if (!ok) throw new Error(`Self-check failed on ${checks.filter((c) => !c.ok).map((c) => c.image).join(", ")}.`);
  const defects = checks.filter((check) => check.label === "defect").length;
  return `Self-check passed: ${checks.length - defects} good samples pass and ${defects} spoiled samples and known defects fail.`;
});
$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  call("session", { token: $("token").value }).then(
    () => $("sign-in").close(),
    (error) => { $("sign-in-error").textContent = error.message; },
  );
};

document.ondragover = (event) => {
  event.preventDefault();
  document.body.classList.add("dragging");
};
document.ondragleave = () => document.body.classList.remove("dragging");
document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.remove("dragging");
  inspect([...event.dataTransfer.files]);
};
document.onkeydown = (event) => {
  const typing = event.target.matches("select, input:not([type=checkbox])");
  if (typing || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const key = event.key.toLowerCase();
  const button = { g: "mark-good", d: "mark-defect", h: "show-heat", o: "show-outline", l: "live" }[key];
  const by = { arrowup: -1, arrowdown: 1 }[key];
  if (button) $(button).click();
  if (by) step(by);
  if (button || by) event.preventDefault();
};

poll();
