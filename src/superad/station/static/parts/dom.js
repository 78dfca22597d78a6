// Building the page. Children are appended as nodes or text, so a name can never become markup.

export const $ = (selector) => document.querySelector(selector);
const shown = (children) => children.flat(Infinity).filter((each) => each || each === 0);

/** `h("button.primary", { onclick }, "Go")`. The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  const { dataset, style, ...properties } = children[0]?.constructor === Object ? children.shift() : {};
  Object.assign(node.dataset, dataset);
  Object.assign(node.style, style);
  node.append(...shown(children));
  return Object.assign(node, properties);
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...shown(children));
  return node;
}

export function put(node, ...children) {
  // The keyboard's place is kept if a control with the same `data-key` takes that of the old one.
  const key = node.contains(document.activeElement) && document.activeElement.dataset.key;
  node.replaceChildren(...shown(children));
  if (key) [...node.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key)?.focus();
}

const drawn = new WeakMap();

/** Builds the children only if the data has changed, so that no tap under way is swallowed. */
export function fill(node, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(node) !== key) put(node, build());
  drawn.set(node, key);
}

/** It is disabled while its action runs, so that a second tap does not repeat that. */
export function button(selector, label, action, properties = {}) {
  const node = h(`button${selector}`, { type: "button", ...properties }, label);
  node.onclick = async () => {
    if (node.ariaBusy) return;
    node.ariaBusy = "true";
    try {
      await action();
    } finally {
      node.ariaBusy = null;
    }
  };
  return node;
}

export function filePicker(selector, label, take, properties = { multiple: true }) {
  const input = h("input", { type: "file", hidden: true, ...properties });
  input.onchange = () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) take(files);
  };
  return [button(selector, label, () => input.click()), input];
}

export function field(label, control, hint) {
  return h("label.field", h("span", label), control, hint && h("small", hint));
}

export function choices(properties, options) {
  return h("select", properties, options.map(([value, label]) => new Option(label, value)));
}

/** A screen that has waited for the station may have been left. It must not pull the person back. */
export function redirect(screen, to) {
  if (location.hash.split("/")[1] === screen) location.replace(`#/${to}`);
}

export const numberIn = (input) => (input.value === "" ? null : Number(input.value));
export const card = (title, ...children) => h("section.card", title && h("h2", title), children);
export const empty = (sign, title, ...more) => h(".empty", icon(sign), h("h2", title), more);
export const callout = (tone, ...children) =>
  h(".callout", { dataset: { tone } }, icon(tone === "info" ? "info" : "alert"), h("", children));
export const figureOf = (value, label, tone = "") =>
  h(".figure", { dataset: { tone } }, h("b", value), h("span", label));

/** Asks again, ever more slowly, while a picture that is on the page fails to load. */
export function keepLoading(node, address, attribute = "src") {
  let pause = 500;
  node.onerror = () => setTimeout(() => {
    if (node.isConnected && node.getAttribute(attribute) === address) {
      node.removeAttribute(attribute);
      node.setAttribute(attribute, address);
    }
  }, (pause = Math.min(10_000, 1.5 * pause)));
  node.setAttribute(attribute, address);
  return node;
}

export const picture = (address, alt = "") =>
  keepLoading(h("img", { alt, loading: "lazy", draggable: false }), address);

const ring = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const ICONS = {
  alert: "M12 4L2.5 20h19zM12 10v5M12 17.5v.1",
  back: "M15 5l-7 7l7 7",
  camera: "M3 8h4l2-3h6l2 3h4v11H3zM12 9.5a3.5 3.5 0 1 0 0 7a3.5 3.5 0 0 0 0-7",
  check: "M4 12.5l5.5 5.5L20 6.5",
  circle: ring,
  clock: `${ring}M12 7v5l3.5 2`,
  cross: "M6 6l12 12M18 6L6 18",
  download: "M12 4v11M7 11l5 5l5-5M4 20h16",
  heat: "M12 3c1 4 6 6 6 11a6 6 0 0 1-12 0c0-2 1-3.5 2.5-4.5c0 2 1 3 2 3c0-3 0-6 1.5-9.5",
  image: "M3 5h18v14H3zM3 16l5-5l5 5l3-3l5 5M15.5 9v.1",
  inbox: "M3 13l3-8h12l3 8v6H3zM3 13h5l1.5 3h5l1.5-3h5",
  info: `${ring}M12 11v6M12 7.5v.1`,
  lasso: "M4 20l1-5L16 4l4 4L9 19zM14 6l4 4",
  minus: "M5 12h14",
  moon: "M20 14.5A8.5 8.5 0 0 1 9.5 4A8.5 8.5 0 1 0 20 14.5",
  move: "M5 3l14 8l-6 2l-2 6z",
  next: "M9 5l7 7l-7 7",
  outline: "M4 9V4h5M15 4h5v5M20 15v5h-5M9 20H4v-5",
  person: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M4 21c0-4 4-6 8-6s8 2 8 6",
  plus: "M5 12h14M12 5v14",
  polygon: "M12 3l9 7l-3.5 10h-11L3 10z",
  rectangle: "M3 6h18v12H3z",
  sun: "M12 8a4 4 0 1 0 0 8a4 4 0 0 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2M5 5l1.5 1.5M17.5 17.5L19 19M5 19l1.5-1.5M17.5 6.5L19 5",
  swap: "M4 8h15l-4-4M20 16H5l4 4",
  trash: "M4 7h16M9 7V4h6v3M6 7l1 13h10l1-13",
  undo: "M9 4L4 9l5 5M4 9h10a5.5 5.5 0 0 1 0 11h-4",
  upload: "M12 16V5M7 9l5-5l5 5M4 20h16",
};

export const icon = (name) =>
  svg("svg", { class: "icon", viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: ICONS[name] }));
