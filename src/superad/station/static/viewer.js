// The large verdict and the picture, with zoom.
import { $, figure } from "./api.js";

const SIGNS = { pass: "✓", fail: "✕", error: "!" };
const REASONS = {
  defect: "Defect found",
  no_part: "No part in the frame",
  exposure: "The frame is too dark or too bright",
  focus: "The frame is out of focus",
  channels: "The colours are swapped or missing",
  cut_off: "The part is not wholly in the frame",
};
let shown = null;
let view = { scale: 1, x: 0, y: 0 };

export function show(part) {
  if (part?.id !== shown?.id) place({ scale: 1, x: 0, y: 0 });
  shown = part;
  $("verdict").dataset.verdict = part?.verdict ?? "none";
  $("verdict-sign").textContent = SIGNS[part?.verdict] ?? "";
  $("verdict-word").textContent = part?.verdict.toUpperCase() ?? "Ready";
  $("verdict-reason").textContent = part
    ? (part.error ?? REASONS[part.reason] ?? part.reason ?? "No defect found")
    : "Waiting for the first part";
  $("score").textContent = figure(part?.score);
  $("limit").textContent = figure(part?.threshold);
  const marked = part?.feedback && `marked ${part.feedback}`;
  const facts = part ? [part.part_id, part.views.length > 1 && part.view, part.image, new Date(part.time).toLocaleTimeString(), marked] : [];
  $("caption").textContent = facts.filter(Boolean).join(" · ");
  draw();
}

function draw() {
  const visible = Boolean(shown?.overlay);
  $("picture").hidden = !visible;
  $("hint").hidden = visible;
  $("hint").textContent = shown ? "There is no picture of this part." : "Drop an image here to inspect it.";
  const layers = `heat=${$("show-heat").checked}&outline=${$("show-outline").checked}`;
  if (visible) load($("picture"), `${shown.overlay}${shown.overlay.includes("?") ? "&" : "?"}${layers}`);
  $("why").hidden = !shown?.why;
  if (shown?.why) load($("why-picture"), shown.why);
}

function load(image, address) {
  if (image.getAttribute("src") !== address) image.src = address;
}

function place({ scale, x, y }) {
  const stage = $("stage");
  const within = (offset, length) => Math.min(0, Math.max(length * (1 - scale), offset));
  view = { scale, x: within(x, stage.clientWidth), y: within(y, stage.clientHeight) };
  $("picture").style.transform = `translate(${view.x}px, ${view.y}px) scale(${scale})`;
}

function zoom(factor, x = $("stage").clientWidth / 2, y = $("stage").clientHeight / 2) {
  const scale = Math.min(24, Math.max(1, view.scale * factor));
  const ratio = scale / view.scale;
  place({ scale, x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio });
}

$("show-heat").onchange = $("show-outline").onchange = draw;
$("zoom-in").onclick = () => zoom(1.5);
$("zoom-out").onclick = () => zoom(1 / 1.5);
$("stage").onwheel = (event) => {
  event.preventDefault();
  const box = $("stage").getBoundingClientRect();
  zoom(event.deltaY < 0 ? 1.2 : 1 / 1.2, event.clientX - box.left, event.clientY - box.top);
};
$("stage").onpointermove = (event) => {
  if (event.buttons) place({ ...view, x: view.x + event.movementX, y: view.y + event.movementY });
};
