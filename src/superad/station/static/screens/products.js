// All products and unfinished set-ups, and the station's log.
import { activate, asEngineer } from "../parts/account.js";
import { form, get, latestOnly, send, session } from "../parts/api.js";
import { ask, notify, whyField } from "../parts/dialogs.js";
import { button, card, choices, empty, field, filePicker, h, icon, put } from "../parts/dom.js";
import { watchStatus } from "../parts/status.js";
import { chip, counted, figure, plain, when } from "../parts/words.js";

const LOG_PAGE = 20;

async function cameraChoice(value) {
  const names = (await get("line")).cameras.map((each) => [each.name, each.name]);
  const select = choices({}, [...names, ["", "None: images are uploaded"]]);
  if (value !== undefined) select.value = value ?? "";
  return Object.assign(select, { isNeeded: names.length > 0 });
}

export async function startDraft(wanted) {
  const draft = await send("drafts", wanted);
  location.hash = `#/setup/${draft.id}/collect`;
}

/** With a product, it adds a view to that one. */
async function setUp(product) {
  if (!(await asEngineer())) return;
  const name = h("input", { required: true, maxLength: 80, autocomplete: "off" }), camera = await cameraChoice();
  const named = () => (product ? { product, view: name.value } : { product: name.value });
  await ask({
    title: product ? `Add a view to ${product}` : "Set up a product",
    body: [field("Name", name, product && "Such as side or bottom. A part passes only if every view does."), camera.isNeeded && field("Camera", camera)],
    verb: "Begin",
    action: () => startDraft({ ...named(), camera: camera.value || null }),
  });
}

async function importModel([file]) {
  if (!(await asEngineer())) return;
  const name = h("input", { required: true, maxLength: 80, value: file.name.replace(/\.superad$/, "") }), camera = await cameraChoice();
  await ask({
    title: `Import ${file.name}`,
    body: [field("Product's name", name, "It is added beside the others. The line does not change over."), camera.isNeeded && field("Camera", camera)],
    verb: "Import",
    action: () => send("products/import", form({ file, name: name.value, camera: camera.value, ...session.signed() })),
  });
}

async function edit(product) {
  if (!(await asEngineer())) return;
  const name = h("input", { required: true, maxLength: 80, value: product.name });
  const job = h("input", { type: "number", required: true, min: 1, max: 65535, value: product.job });
  const cameras = await Promise.all(product.views.map((view) => cameraChoice(view.camera)));
  const chosen = () => Object.fromEntries(product.views.map((view, place) => [view.name, cameras[place].value || null]));
  await ask({
    title: `Change ${product.name}`,
    body: [field("Name", name), field("Job", job, "The number by which a PLC asks for it."),
      cameras.map((each, place) => each.isNeeded && field(`Camera of the view ${product.views[place].name}`, each))],
    verb: "Save",
    action: () => send("products/change", { product: product.name, name: name.value, job: Number(job.value), cameras: chosen(), ...session.signed() }),
  });
}

async function retire({ name, active }) {
  if (!(await asEngineer())) return;
  const [why, reason] = whyField();
  const stops = active ? " It is live, so the station will inspect nothing until you change over." : "";
  await ask({
    title: `Retire ${name}`,
    body: [h("p", `Its history and its models are kept, and it can be brought back.${stops}`), why],
    verb: "Retire",
    danger: true,
    action: () => send("products/change", { product: name, retired: true, ...session.signed(reason.value) }),
  });
}

function productCard(product, models) {
  const engineers = (action) => async () => (await asEngineer()) && action();
  const views = product.views.map((view) => {
    const model = models.find((each) => each.name === view.model);
    const facts = [model && `Version ${model.version} · threshold ${figure(model.threshold)} · ${counted(model.lessons, "lesson")}`, view.camera && `camera ${view.camera}`];
    return h("li.row",
      h(".gap", product.views.length > 1 && h("b", view.name), h("p.soft", facts.filter(Boolean).join(" · "))),
      h("a.button", { href: `#/model/${encodeURIComponent(view.model)}` }, "Model"),
      button("", "Refit", engineers(() => startDraft({ product: product.name, view: view.name }))));
  });
  return h("section.card.product",
    h(".row", h("h2", product.name), product.active && chip("info", "Live"), h("span.soft.gap", `Job ${product.job}`),
      !product.active && button(".primary", "Change over", engineers(() => activate(product.name)))),
    h("ul.list", views),
    product.planned
      ? h("p.soft.small", "Its name, job and views come from the plan that the station was started with.")
      : h(".row", button(".quiet", "Rename or change", () => edit(product)), button(".quiet", "Add a view", () => setUp(product.name)), button(".quiet", "Retire", () => retire(product))));
}

const logLine = ({ time, text, role, who, why }) =>
  h("li", h("p", plain(text.replace(/ the plan \{.*/s, " its plan"))), h("p.soft.small", [when(time), who ?? role, why].filter(Boolean).join(" · ")));

export default function products(leaving) {
  const [cards, log] = [h(".stack"), h("ul.list.log")];
  const older = button("", "Show older entries", () => readLog(oldest));
  const tools = [filePicker("", [icon("upload"), "Import"], importModel, { accept: ".superad" }), button(".primary", [icon("plus"), "Set up a product"], () => setUp())];
  const node = h(".stack.page", h(".row", h("h1.gap", "Products"), tools), h(".columns.uneven.scroll", cards, card("Log", log, older)));
  let oldest = null, seen = null;

  async function readLog(before) {
    const entries = await get("log", { limit: LOG_PAGE, before }, leaving);
    put(log, before && [...log.children], entries.map(logLine));
    [oldest, older.hidden] = [entries.at(-1)?.id, entries.length < LOG_PAGE];
  }

  const load = latestOnly(leaving, async (signal) => {
    const asked = [["products"], ["products", { retired: true }], ["models"], ["drafts"]];
    const [current, retired, models, drafts] = await Promise.all(asked.map(([path, query]) => get(path, query, signal)));
    const unfinished = drafts.filter((each) => !each.is_live && !retired.some(({ name }) => name === each.product));
    const draftLine = ({ id, product, view, model, images, job, is_fitted: isFitted }) => h("li.row",
      h(".gap", h("b", view === "main" ? product : `${product}, ${view}`), h("p.soft", `${model ? "Refit" : "New"} · ${counted(images.length, "image")}${job ? ` · ${job.kind} running` : isFitted ? " · fitted" : ""}`)),
      h("a.button.primary", { href: `#/setup/${id}/${job || isFitted ? "fit" : "collect"}` }, "Continue"));
    const retiredLine = ({ name }) => h("li.row", h("b.gap", name), button("", "Bring back", async () => {
      if (!(await asEngineer())) return;
      await send("products/change", { product: name, retired: false, ...session.signed() });
      notify(`${name} is back among the products.`);
    }));
    put(cards,
      unfinished.length > 0 && card("Unfinished set-ups", h("ul.list", unfinished.map(draftLine))),
      current.map((each) => productCard(each, models)),
      !current.length && !unfinished.length && empty("camera", "No product yet", h("p", "Set one up from photographs of good parts, or import a model file.")),
      retired.length > 0 && card("Retired", h("ul.list", retired.map(retiredLine))));
    await readLog();
  });

  // Every change to a product is in the log.
  watchStatus(({ changes }) => {
    if (changes && changes !== seen) load();
    seen = changes;
  }, leaving);

  function show(action) {
    if (action !== "new") return;
    location.replace("#/products");
    setUp();
  }

  return { node, show };
}
