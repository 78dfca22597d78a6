// A picture that zooms and pans by wheel, pinch, buttons and keys, with a layer for shapes.
import { button, h, icon, keepLoading, put, svg } from "./dom.js";

const MOST_ZOOM = 32;

export class Viewer {
  /** If set, it gets the first finger's `down`, `move` and `up`. A `down` that returns true is no pan. */
  tool = null;
  onScale = () => {};
  onLoad = () => {};
  size = [1, 1];
  /** The image's pixels for one of the screen's. */
  unit = 1;
  #zoom = 1;
  #centre = [0.5, 0.5];
  #fingers = new Map();
  #isDrawing = false;
  #shown = {};

  constructor(label, ...controls) {
    this.marks = svg("g", {});
    this.shapes = svg("g", {});
    this.photo = svg("g", {});
    this.canvas = svg("svg", { class: "canvas", tabindex: 0, role: "img", "aria-label": label }, this.photo, this.marks, this.shapes);
    this.note = h("p.note");
    const zoom = (sign, name, factor) => button(".square", icon(sign), () => this.zoomBy(factor), { ariaLabel: name });
    const zooms = [zoom("minus", "Zoom out", 1 / 1.6), zoom("plus", "Zoom in", 1.6)];
    this.node = h(".viewer", this.canvas, this.note, h(".controls", controls, zooms));
    new ResizeObserver(() => this.#place()).observe(this.canvas);
    this.#listen();
  }

  /** `subject` tells one part from another. The picture of the one before is never left in view. */
  show(subject, address, size, note = "") {
    const isOther = subject !== this.#shown.subject;
    if (!isOther && address === this.#shown.address) return void (address || put(this.note, note));
    this.#shown = { subject, address };
    if (isOther || !address) {
      put(this.photo);
      [this.#zoom, this.size] = [1, size ?? this.size];
      this.node.dataset.state = address ? "loading" : "empty";
      put(this.note, address ? "Loading the picture…" : note);
    }
    if (!address) return;
    const image = h("img");
    image.onload = () => {
      if (this.#shown.address !== address) return;
      const [width, height] = (this.size = size ?? [image.naturalWidth, image.naturalHeight]);
      put(this.photo, svg("foreignObject", { width, height }, image));
      this.node.dataset.state = "shown";
      put(this.note);
      this.#place();
      this.onLoad();
    };
    // It waits on the page, out of sight, so that it is asked for again only while it is wanted.
    this.note.querySelector("img")?.remove();
    this.note.append(keepLoading(Object.assign(image, { draggable: false, alt: "" }), address));
  }

  zoomBy(factor, around = this.#centre) {
    const zoom = Math.min(MOST_ZOOM, Math.max(1, this.#zoom * factor));
    this.#centre = around.map((value, axis) => value + ((this.#centre[axis] - value) * this.#zoom) / zoom);
    this.#zoom = zoom;
    this.#place();
  }

  zoomTo([x0, y0, x1, y1]) {
    const fit = Math.min(this.size[0] / (x1 - x0), this.size[1] / (y1 - y0));
    [this.#centre, this.#zoom] = [[(x0 + x1) / 2, (y0 + y1) / 2], Math.min(6, Math.max(1, fit / 3))];
    this.#place();
  }

  #place() {
    const { width, height } = this.canvas.getBoundingClientRect();
    if (!width || !height) return;
    this.unit = Math.max(this.size[0] / width, this.size[1] / height) / this.#zoom;
    const spans = [width * this.unit, height * this.unit];
    this.#centre = this.#centre.map((value, axis) => {
      const half = Math.min(spans[axis], this.size[axis]) / 2;
      return Math.min(this.size[axis] - half, Math.max(half, value));
    });
    const corner = this.#centre.map((value, axis) => value - spans[axis] / 2);
    this.canvas.setAttribute("viewBox", [...corner, ...spans].join(" "));
    this.canvas.style.setProperty("--unit", `${this.unit}px`);
    this.node.dataset.zoom = this.#zoom.toFixed(2);
    this.onScale();
  }

  #inImage([x, y]) {
    const point = new DOMPoint(x, y).matrixTransform(this.canvas.getScreenCTM().inverse());
    return [point.x, point.y];
  }

  #pan(by) {
    this.#centre = this.#centre.map((value, axis) => value - by[axis] * this.unit);
    this.#place();
  }

  #listen() {
    const { canvas } = this;
    const at = (event) => [event.clientX, event.clientY];
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(event.deltaY < 0 ? 1.2 : 1 / 1.2, this.#inImage(at(event)));
    }, { passive: false });
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#fingers.set(event.pointerId, at(event));
      if (this.#isDrawing) this.tool.cancel();
      const mayDraw = this.#fingers.size === 1 && this.node.dataset.state === "shown";
      this.#isDrawing = mayDraw && Boolean(this.tool?.down(this.#inImage(at(event)), event.target));
    };
    canvas.onpointermove = (event) => {
      const [before, now] = [this.#fingers.get(event.pointerId), at(event)];
      if (!before) return;
      this.#fingers.set(event.pointerId, now);
      if (this.#isDrawing) return this.tool.move(this.#inImage(now));
      const other = [...this.#fingers.values()].find((each) => each !== now);
      if (other) {
        const apart = ([x, y]) => Math.hypot(x - other[0], y - other[1]) || 1;
        this.zoomBy(apart(now) / apart(before), this.#inImage(now.map((value, axis) => (value + other[axis]) / 2)));
      }
      this.#pan(now.map((value, axis) => (value - before[axis]) / this.#fingers.size));
    };
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      this.#fingers.delete(event.pointerId);
      if (this.#isDrawing) this.tool[event.type === "pointerup" ? "up" : "cancel"]();
      this.#isDrawing = false;
    };
    canvas.onkeydown = (event) => {
      const factor = { "+": 1.6, "=": 1.6, "-": 1 / 1.6 }[event.key];
      const by = this.#zoom > 1 && ARROWS[event.key];
      if (this.tool?.key(event)) return event.preventDefault();
      if (factor) this.zoomBy(factor);
      if (by) this.#pan(by.map((each) => -40 * each));
      if (factor || by) event.preventDefault();
    };
  }
}

export const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
export const polygon = (points, name) => svg("polygon", { points: points.join(" "), class: name });
export const box = ([x0, y0, x1, y1], name) => svg("rect", { x: x0, y: y0, width: x1 - x0, height: y1 - y0, class: name });
export const caption = ([x, y], text) => svg("text", { x, y, dy: "-0.45em", class: "caption", "text-anchor": "middle" }, text);
