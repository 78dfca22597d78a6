// What the steps share: bringing images into a draft, and showing them.
import { address, form, get, send } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { button, callout, choices, empty, field, filePicker, h, icon, picture, put } from "../parts/dom.js";
import { workQueue } from "../parts/queue.js";
import { Viewer, box } from "../parts/viewer.js";
import { nameOf, shortName, verdictChip } from "../parts/words.js";

export const FEWEST_IMAGES = 5;
export const goodImages = (draft) => draft.images.filter(({ use }) => use === "good" || use === "kept");
export const additions = workQueue("Adding");

export function upload(work, files, use) {
  const added = files.map((image) => additions.add(image.name, () => send(`${work.path}/images`, form({ image, use }))));
  added.at(-1).then(work.refresh);
  return true;
}

export async function capture(work, use) {
  await send(`${work.path}/images/capture`, { use });
  await work.refresh();
}

export async function drop(work, id) {
  await send(`${work.path}/images/${id}`, {}, "DELETE");
  await work.refresh();
}

async function fromHistory(work, use) {
  const { product, view, model } = work.draft, boxes = new Map(), grid = h(".tiles.picker");
  const verdict = choices({ value: use === "test_defect" ? "fail" : "pass" }, [["pass", "Parts that passed"], ["fail", "Parts that failed"]]);
  let before = null;
  const load = async (isMore) => {
    if (!isMore) boxes.clear();
    const page = await get("inspections", { product: model && product, verdict: verdict.value, before: isMore ? before : null, limit: 24 });
    const tiles = page.items.map((part) => {
      const shown = part.views.length > 1 ? part.views.find((each) => each.view === view) : part;
      if (!shown?.overlay || (part.decision === "defect" && use !== "test_defect")) return null;
      boxes.set(part, h("input", { type: "checkbox" }));
      return h("label.tile", picture(address(shown.overlay, { side: 240, heat: false })), boxes.get(part), h(".row", h(".gap", shortName(nameOf(part))), verdictChip(part)));
    });
    put(grid, isMore && [...grid.querySelectorAll(".tile")], tiles, !boxes.size && empty("inbox", "No such part has a stored picture"));
    [before, older.hidden] = [page.next_before, !page.next_before];
  };
  const older = button("", "Show older parts", () => load(true));
  const all = button("", "Select all", () => boxes.forEach((each) => (each.checked = true)));
  verdict.onchange = () => load(false);
  await load(false);
  const action = () => {
    const chosen = [...boxes].filter(([, each]) => each.checked).map(([part]) => part);
    if (!chosen.length) throw new Error("Tap the parts to add.");
    chosen.map((part) => additions.add(nameOf(part), () => send(`${work.path}/images/copy`, { inspection: part.id, use }))).at(-1).then(work.refresh);
  };
  const warning = use !== "test_defect" && callout("info", "A part that passed is not always good. Add only those that you trust.");
  await ask({ title: "Add from the history", wide: true, body: [h(".row.marking", field("Show", verdict), all), warning, grid, older], verb: "Add them", action });
}

/** The three ways to add images of one use. */
export function sources(work, use, selector = "") {
  return [
    filePicker(selector, [icon("upload"), "Upload"], (files) => upload(work, files, use)),
    button("", [icon("clock"), "History"], () => fromHistory(work, use)),
    use !== "good" && work.draft.camera && button(".square", icon("camera"), () => capture(work, use), { ariaLabel: "Take one from the camera" }),
  ];
}

export function enlarge(work, image, { heat = false, mark = null, notes = image.hints } = {}) {
  const viewer = new Viewer(image.name);
  viewer.show(image.id, address(work.image(image.id, "picture"), { heat }), image.size);
  put(viewer.marks, mark && box(mark, "suspect"));
  const body = [viewer.node, notes.map((each) => callout("error", each))];
  return ask({ title: image.name, wide: true, body, verb: "Drop this image", cancel: "Close", danger: true, action: () => drop(work, image.id) });
}

export function tile(work, image, badge, options) {
  const content = [picture(address(work.image(image.id, "thumbnail"))), shortName(image.name), badge];
  return button(".tile", content, () => enlarge(work, image, options), { dataset: { key: image.id } });
}
