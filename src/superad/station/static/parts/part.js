// One part that a person has chosen: its views and regions, a decision about it, and a lesson.
import { address, get, latestOnly, send, session } from "./api.js";
import { meter } from "./charts.js";
import { notify } from "./dialogs.js";
import { button, callout, field, h, icon, picture, put } from "./dom.js";
import { Drawing } from "./drawing.js";
import { teach } from "./lesson.js";
import { Viewer, caption } from "./viewer.js";
import { decisionOf, figure, nameOf, plain, reasonOf, verdictChip, when, whole } from "./words.js";

const EXPLAINED_REGIONS = 6, LISTED_REGIONS = 30;
// A second tap that was meant for the part before must not decide about this one.
const GUARD_MS = 400;

export function zoneMeters(view, prefix = "") {
  return Object.entries(view.zones ?? {}).map(([name, { score, threshold }]) => meter(prefix + name, score, threshold));
}

/** `onDecided` gets the part after each decision or lesson. */
export function partPanel(leaving, onDecided) {
  let part = null, view = null, openedAt = 0;
  const toggle = (sign, ariaLabel, isOn, action) => {
    const node = button(".square", icon(sign), () => action((node.ariaPressed = String(node.ariaPressed !== "true")) === "true"), { ariaLabel, title: ariaLabel, ariaPressed: String(isOn) });
    return node;
  };
  const heat = toggle("heat", "Heat map (H)", true, showPicture), edge = toggle("outline", "Outline (O)", true, showPicture);
  const viewer = new Viewer("The chosen part", heat, edge);
  const drawing = new Drawing(viewer, () => (erase.disabled = !drawing.shapes.length));
  const pen = toggle("lasso", "Outline the defect", false, (isOn) => drawing.setMode(isOn ? "lasso" : "move"));
  const erase = button(".square", icon("trash"), () => drawing.remove(drawing.shapes.at(-1)), { ariaLabel: "Remove the last outline" });
  const kinds = h("datalist", { id: "kinds" });
  const kind = h("input", { maxLength: 80, autocomplete: "off", placeholder: "such as scratch" });
  kind.setAttribute("list", kinds.id);
  const [title, tabs, findings, decisions, lessons] = [h(".row.title"), h(".tabs"), h(".stack.scroll.gap"), h(".row.decisions"), h(".row")];
  const marking = h(".row.marking", field("Kind of defect", kind), pen, erase, kinds);
  const node = h(".part", title, h(".stack.stage", tabs, viewer.node, decisions), h("aside.card", findings, marking, lessons));
  const defect = () => ({
    view: view.view,
    kind: kind.value.trim() || null,
    outline: drawing.shapes.map(({ points }) => points),
  });

  function showPicture() {
    const layers = { heat: heat.ariaPressed, outline: edge.ariaPressed };
    viewer.show(`${part.id} ${view.view}`, view.overlay && address(view.overlay, layers), view.size, "No picture of this part is stored.");
  }

  function choose(name) {
    view = part.views.find((each) => each.view === name);
    kind.value = view.kind ?? view.regions.find((each) => each.kind)?.kind ?? "";
    Object.assign(drawing, { shapes: view.outline.map((points) => ({ shape: "polygon", points })), selected: null });
    drawing.setMode("move");
    Object.assign(pen, { ariaPressed: "false", disabled: !view.overlay });
    erase.disabled = !view.outline.length;
    draw();
  }

  function region(found, place) {
    const size = found.area_mm2 == null ? `${whole(found.area)} px` : `${figure(found.area_mm2)} mm²`;
    const name = [found.kind ?? "Region", found.zone && `in ${found.zone}`].filter(Boolean).join(" ");
    const isExplained = view.why && place < (view.size ? EXPLAINED_REGIONS : 1);
    return button(".region", [
      h(".row", h("b.gap", `${place + 1}. ${name}`), h("span.soft.numbers", `${figure(found.score)} · ${size}`)),
      isExplained && picture(address(view.why, { region: place }), `Region ${place + 1} beside the nearest good patch`),
      isExplained && h(".pair.soft", h("span", "This part"), h("span", "Nearest good")),
    ], () => viewer.zoomTo(found.box));
  }

  function draw() {
    const regions = ["defect", "foreign_object"].includes(view.reason) ? view.regions.slice(0, LISTED_REGIONS) : [];
    const original = view.original && h("a.button", { href: address(view.original), download: view.image.split("/").pop() || "part" }, icon("download"), "Original");
    const facts = [when(part.time), part.product, `#${part.id}`, decisionOf(part)].filter(Boolean).join(" · ");
    put(title, verdictChip(part), h(".gap", h("h1", nameOf(part)), h("p.soft", facts)), original);
    put(tabs, part.views.length > 1 && part.views.map((each) => button("", [each.view, verdictChip(each)], () => choose(each.view), { ariaPressed: String(each === view), dataset: { key: each.view } })));
    put(viewer.marks, regions.length > 1 && regions.map((each, place) => caption(each.box, String(place + 1))));
    put(
      findings,
      view.error ? callout("error", reasonOf(view)) : h("h2", reasonOf(view)),
      view.score != null && meter("Score / threshold", view.score, view.threshold),
      zoneMeters(view),
      view.warnings.map((each) => callout("error", plain(each))),
      regions.map(region),
      view.regions.length > LISTED_REGIONS && h("p.soft", `And ${view.regions.length - LISTED_REGIONS} lower regions.`),
      h("p.soft.small", `${view.image || "No image"} · model ${view.model}, version ${view.model_version}`),
    );
    const choice = (selector, decision, sign, label, key) => button(`.large${selector}`, [icon(sign), label, h("kbd", key)], () => decide(decision), { ariaPressed: String(part.decision === decision), dataset: { key } });
    put(
      decisions,
      choice(".is-defect", "defect", "cross", part.verdict === "pass" ? "Escape" : "Defect", "D"),
      choice(".is-good", "good", "check", "Good", "G"),
      part.decision && !part.waiting && !view.feedback
        ? button(".large", [icon("undo"), "Take back"], () => decide(null))
        : choice("", "dismissed", "next", "Dismiss", "X"),
    );
    const lesson = (label, words) => button(".gap", words, () => giveLesson(label), { disabled: !view.overlay, dataset: { key: label } });
    put(lessons, lesson("good", "Teach good…"), lesson("defect", "Teach defect…"));
    showPicture();
  }

  function finish(decided) {
    if (decided.id === part.id) {
      part = decided;
      choose(view.view);
    }
    onDecided(decided);
  }

  async function decide(decision) {
    if (!node.isConnected || node.inert || performance.now() < openedAt + GUARD_MS) return;
    const decided = await send(`inspections/${part.id}/review`, { decision, ...defect(), ...session.signed() });
    notify(`${nameOf(decided)}: ${decisionOf(decided).toLowerCase() || "undecided"}. The model is unchanged.`);
    finish(decided);
  }

  async function giveLesson(label) {
    const chosen = part;
    if (await teach(chosen, view, label === "good" ? { label, view: view.view } : { label, ...defect() })) {
      finish(await get(`inspections/${chosen.id}`));
    }
  }

  const open = latestOnly(leaving, async (signal, id) => {
    node.inert = true;
    part = await get(`inspections/${encodeURIComponent(id)}`, {}, signal);
    [node.inert, openedAt] = [false, performance.now()];
    choose(part.view);
    put(kinds, (await get("kinds", { product: part.product }, signal)).map((each) => new Option(each)));
    // A triggered part's pictures follow its verdict.
    if (view.overlay || view.error) return;
    await new Promise((resume) => setTimeout(resume, 1000));
    part = await get(`inspections/${part.id}`, {}, signal);
    choose(view.view);
  });

  const keys = { d: () => decide("defect"), g: () => decide("good"), x: () => decide("dismissed") };
  const press = (control) => () => node.isConnected && control.click();
  return { node, open, keys: { ...keys, h: press(heat), o: press(edge) } };
}
