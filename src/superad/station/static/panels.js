// The side panels: review queue, drift charts and model history.
import { $, element, figure } from "./api.js";

const drawn = new Map();

/** Rebuilding an unchanged list would swallow a click that is under way. */
function fill(id, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) $(id).replaceChildren(...build());
  drawn.set(id, key);
}

export function showQueue(page, selectedId, select) {
  $("queue-count").textContent = page.total || "";
  const labels = { fail: "✕ Reject", pass: "~ Near miss" };
  fill("queue", [page.items, selectedId], () => page.items.map((part) => element("li", {}, element(
    "button",
    { onclick: () => select(part), ariaCurrent: String(part.id === selectedId) },
    element("b", {}, labels[part.verdict]),
    element("span", { className: "gap" }, part.part_id ?? part.image),
    element("span", { className: "soft" }, figure(part.score)),
  ))));
}

export function showModels(models, versions) {
  const active = models.find((model) => model.active);
  fill("model", models, () => models.map((model) => new Option(model.name, model.name)));
  if (document.activeElement !== $("model")) $("model").value = active.name;
  $("version").textContent = `version ${active.version}`;
  $("undo").disabled = versions.find((version) => version.current).parent === null;
  fill("versions", versions, () => versions.map((version) => element(
    "li",
    { ariaCurrent: String(version.current), title: new Date(version.time).toLocaleString() },
    [`${version.id}`, version.change, version.who, version.why].filter(Boolean).join(" · "),
  )));
}

export function showDrift(drift, threshold) {
  $("alarm").hidden = !drift.warnings.length;
  $("alarm").textContent = `⚠ ${drift.warnings.join(" ")}`;
  fill("charts", [drift, threshold], () => Object.entries(drift.series).map(([name, series]) => element(
    "div", {}, name[0].toUpperCase() + name.slice(1),
    chart(name, series, drift.failed, name === "score" ? threshold : null),
  )));
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function chart(name, { values, low, high }, failed, threshold) {
  const all = [...values, low, high, threshold ?? high];
  const [least, most] = [Math.min(...all), Math.max(...all)];
  const y = (value) => 40 - (35 * (value - least)) / (most - least || 1);
  const points = values.map((value, index) => {
    const x = 6 + (248 * index) / Math.max(values.length - 1, 20);
    return failed[index]
      ? shape("path", { d: `M${x - 2.5} ${y(value) - 2.5}l5 5m0 -5l-5 5` })
      : shape("circle", { cx: x, cy: y(value), r: 1.6 });
  });
  const band = shape("rect", { x: 0, width: 260, y: y(high), height: Math.max(1, y(low) - y(high)) });
  const line = threshold ? [shape("line", { x1: 0, x2: 260, y1: y(threshold), y2: y(threshold) })] : [];
  return shape("svg", { viewBox: "0 0 260 45", role: "img", "aria-label": `Recent ${name}` }, band, ...line, ...points);
}
