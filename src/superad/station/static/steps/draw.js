// Step 2: zones on one good image. The fit starts meanwhile, because it is what finds the part.
import { address, get, latestOnly } from "../parts/api.js";
import { ask } from "../parts/dialogs.js";
import { button, callout, card, empty, field, fill, h, icon, numberIn, put } from "../parts/dom.js";
import { Drawing } from "../parts/drawing.js";
import { Viewer, polygon } from "../parts/viewer.js";
import { goodImages } from "./images.js";

const IGNORE = "ignore";
const TOOLS = {
  move: ["Select", "Drag a zone or its handles. Arrow keys move it, and size it with Shift."],
  rectangle: ["Rectangle", "Drag from one corner to the other, or press Enter on the picture."],
  circle: ["Circle", "Drag from the centre to the rim, or press Enter on the picture."],
  polygon: ["Polygon", "Tap each corner, and then the first one again."],
};

export default function draw(work, leaving) {
  if (!goodImages(work.draft).length) return { node: empty("image", "Collect good images first"), update() {} };
  let image = goodImages(work.draft).find(({ id }) => id === work.draft.zone_image) ?? goodImages(work.draft)[0];
  let outlined = null, isTouched = false, saved = JSON.stringify(work.draft.zones);
  const viewer = new Viewer("The image to draw zones on");
  const drawing = Object.assign(new Drawing(viewer, changed), { shapes: structuredClone(work.draft.zones) });
  const [tools, hint, list, details, found] = [h(".tabs.gap"), h("p.soft.small"), h("ul.zones"), h(".stack"), h("")];
  // Progress is shown beside the picture, which must not change its size under a finger.
  const jobSlot = h("");
  const another = button("", [icon("image"), "Another image"], async () => {
    const body = h("p", "The zones keep their place in the frame. If the part lies otherwise there, move them onto it again.");
    if (drawing.shapes.length && !(await ask({ title: "Draw on another image", body, verb: "Go on" }))) return;
    const good = goodImages(work.draft);
    image = good[(good.findIndex(({ id }) => id === image.id) + 1) % good.length];
    update(work.draft);
    return save();
  });
  const node = h(".beside", h(".stack.stage", h(".row", tools, another), viewer.node, hint), card("Zones", h(".stack.scroll.gap", list, details), jobSlot, found));

  function setMode(mode) {
    drawing.setMode(mode);
    put(hint, TOOLS[mode][1]);
    put(tools, Object.entries(TOOLS).map(([name, [label]]) => button("", [icon(name), label], () => setMode(name), { ariaPressed: String(name === mode), dataset: { key: name } })));
  }

  async function save() {
    const text = JSON.stringify(drawing.shapes);
    if (text === saved && (!drawing.shapes.length || image.id === work.draft.zone_image)) return;
    isTouched = true;
    await work.change({ zones: JSON.parse(text), zone_image: image.id });
    saved = text;
  }

  function changed(isNew) {
    if (isNew) {
      const names = drawing.shapes.map((_, place) => `zone ${place + 1}`);
      drawing.selected.name = names.find((name) => !drawing.shapes.some((each) => each.name === name));
      setMode("move");
    }
    drawList();
    drawDetails();
    return save();
  }

  function drawList() {
    const select = (zone) => changed(false, (drawing.selected = zone));
    put(list, drawing.shapes.map((zone, place) => h("li", button(".quiet.whole", [icon(zone.shape), h("span.gap", zone.name === IGNORE ? "Not inspected" : zone.name)], () => select(zone), { ariaPressed: String(zone === drawing.selected), dataset: { key: place } }))));
    drawing.draw();
  }

  function drawDetails() {
    const zone = drawing.selected;
    if (!zone) {
      return put(details, !drawing.shapes.length && [
        h("p", "Zones are optional. Without any, the whole image is inspected alike."),
        h("p.soft", "Draw one to leave a date code out, or to give a sealing face a threshold of its own."),
      ]);
    }
    const bound = (key, properties, read) => {
      const input = h("input", { value: zone[key] ?? "", ...properties });
      input.onchange = () => {
        if (!input.reportValidity()) return;
        zone[key] = read(input);
        if (zone.name === IGNORE) drawDetails();
        drawList();
        save();
      };
      return input;
    };
    const isIgnored = zone.name === IGNORE, number = { type: "number", step: "any", min: 1e-9 };
    const ignore = h("input", { type: "checkbox", checked: isIgnored, dataset: { key: IGNORE } });
    ignore.onchange = () => changed(!ignore.checked, Object.assign(zone, { name: IGNORE, threshold: null, min_area: null }));
    put(details,
      !isIgnored && field("Name", bound("name", { required: true, maxLength: 80, pattern: ".*\\S.*" }, (input) => input.value.trim())),
      !isIgnored && h(".pair",
        field("Threshold", bound("threshold", { ...number, placeholder: "Automatic" }, numberIn)),
        field(`Least area, ${work.draft.options.mm_per_pixel ? "mm²" : "px"}`, bound("min_area", { ...number, placeholder: "Any" }, numberIn))),
      h(".row", h("label.option.gap", ignore, "Do not inspect"), button(".square", icon("trash"), () => drawing.remove(zone), { ariaLabel: "Remove this zone" })));
  }

  const outline = latestOnly(leaving, async (signal) => {
    put(viewer.marks);
    const { part, is_ambiguous } = await get(work.image(image.id, "outlines"), {}, signal);
    put(viewer.marks, part && polygon(part, "found"));
    put(found, callout("info", part
      ? `The part was found in the dashed box. ${is_ambiguous
        ? "It looks alike in several poses, so draw each zone on every such side, or as a ring on a round part."
        : "Zones move and turn with it."}`
      : "No single part is located in these images, so zones stay where they are in the frame."));
  });

  function update(draft) {
    if (draft.zones.length && saved === "[]" && !isTouched) {
      // A refit has just been given the zones of the live model.
      image = goodImages(draft).find(({ id }) => id === draft.zone_image);
      [drawing.shapes, saved] = [structuredClone(draft.zones), JSON.stringify(draft.zones)];
      setMode("move");
      drawList();
      drawDetails();
    }
    viewer.show(image.id, address(work.image(image.id, "picture")), image.size);
    const key = draft.base && `${draft.base.file} ${image.id}`;
    if (!key) fill(found, Boolean(draft.job), () => draft.job && callout("info", "Looking for the part. You can draw meanwhile."));
    else if (key !== outlined) outline();
    outlined = key;
  }

  setMode(drawing.shapes.length ? "move" : "rectangle");
  drawList();
  drawDetails();
  // Zones are applied at the next step, and not after each stroke.
  return { node, update, jobSlot, needs: ["fit"], isBusy: () => Boolean(work.draft.base) };
}
