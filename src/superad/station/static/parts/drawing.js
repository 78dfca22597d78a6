// Draws and edits rectangles, circles and polygons on a viewer, by finger, mouse or keyboard.
import { put, svg } from "./dom.js";
import { ARROWS, box, caption, polygon } from "./viewer.js";

// In pixels of the screen.
const HANDLE = 9, REACH = 22, SMALLEST = 8;
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

export function bounds({ shape, points }) {
  const radius = shape === "circle" ? distance(...points) : 0;
  const along = (axis) => (radius ? points.slice(0, 1) : points).map((point) => point[axis]);
  return [0, 1].map((axis) => Math.min(...along(axis)) - radius).concat([0, 1].map((axis) => Math.max(...along(axis)) + radius));
}

export class Drawing {
  shapes = [];
  selected = null;
  /** `move`, or what is drawn next: `rectangle`, `circle`, `polygon`, or `lasso` for a free hand. */
  mode = "move";
  #drag = null;
  #open = null;

  /** `onChange` is called when a shape is finished, changed or selected, with whether it is new. */
  constructor(viewer, onChange) {
    Object.assign(this, { viewer, onChange });
    viewer.tool = this;
    viewer.onScale = () => this.draw();
  }

  setMode(mode) {
    [this.mode, this.#open] = [mode, null];
    this.viewer.node.dataset.mode = mode;
    this.draw();
  }

  draw() {
    const { unit } = this.viewer;
    const all = [...this.shapes, this.#open].filter(Boolean);
    const figures = all.map((each, place) => {
      const { shape, points: [first, second] } = each;
      const name = `shape ${each.name === "ignore" ? "ignored" : ""} ${each === this.selected ? "selected" : ""}`;
      const figure = shape === "circle"
        ? svg("circle", { cx: first[0], cy: first[1], r: distance(first, second), class: name })
        : shape === "rectangle" ? box(bounds(each), name) : polygon(each.points, name);
      figure.dataset.place = place;
      const [x0, y0, x1] = bounds(each);
      return [figure, each.name && caption([(x0 + x1) / 2, Math.max(y0, 22 * unit)], each.name)];
    });
    const edited = this.mode === "lasso" ? null : this.#open ?? this.selected;
    const handles = edited?.points.map(([cx, cy]) => svg("circle", { cx, cy, r: HANDLE * unit, class: "handle" }));
    put(this.viewer.shapes, figures, handles);
  }

  down(where, target) {
    const point = this.#within(where);
    const isNear = (each) => distance(each, where) < REACH * this.viewer.unit;
    if (this.mode === "polygon") {
      this.#open ??= { shape: "polygon", points: [] };
      const { points } = this.#open;
      this.#drag = points.length > 2 && isNear(points[0]) ? { closes: true } : { handle: points.push(point) - 1, isAdded: true };
    } else if (this.mode !== "move") {
      this.#open = { shape: this.mode === "lasso" ? "polygon" : this.mode, points: [point, point] };
      this.#drag = { handle: 1, closes: true };
    } else {
      const handle = this.selected?.points.findIndex(isNear) ?? -1;
      if (handle < 0) this.selected = this.shapes[target.dataset.place] ?? null;
      const isWhole = handle < 0 || (this.selected.shape === "circle" && handle === 0);
      this.#drag = this.selected && { handle: isWhole ? null : handle, from: where, before: [...this.selected.points] };
      if (!this.selected) this.onChange(false);
    }
    this.draw();
    return Boolean(this.#drag);
  }

  move(where) {
    const [{ handle, from, before }, shape, point] = [this.#drag, this.#open ?? this.selected, this.#within(where)];
    if (this.mode === "lasso") {
      if (distance(point, shape.points.at(-1)) > 4 * this.viewer.unit) shape.points.push(point);
    } else if (handle != null) shape.points[handle] = point;
    else if (before) shape.points = before.map(([x, y]) => [x + where[0] - from[0], y + where[1] - from[1]]);
    this.draw();
  }

  up() {
    if (this.#drag.closes) return this.#finish();
    if (this.#drag.before && this.#isTiny(this.selected)) this.cancel();
    if (!this.#open) this.onChange(false);
  }

  /** A second finger has come, so the first one was the start of a pinch. */
  cancel() {
    if (this.#drag.before) this.selected.points = this.#drag.before;
    else if (this.#drag.isAdded) this.#open.points.pop();
    else if (this.mode !== "polygon") this.#open = null;
    this.draw();
  }

  /** Enter adds a shape in the middle. Arrows move it, and with Shift they size it. */
  key({ key, shiftKey }) {
    const [by, shape] = [ARROWS[key], this.selected];
    if (key === "Enter" && this.mode !== "move") {
      this.#open ??= this.#inTheMiddle();
      this.#finish();
    } else if (key === "Escape" && this.#open) this.setMode(this.mode);
    else if (["Delete", "Backspace"].includes(key) && shape) this.remove(shape);
    else if (by && shape) {
      const [x0, y0, x1, y1] = bounds(shape), middle = [(x0 + x1) / 2, (y0 + y1) / 2];
      const growth = shape.shape === "circle" ? [by[0] - by[1], by[0] - by[1]] : [by[0], -by[1]];
      shape.points = shape.points.map((point) => point.map((value, axis) =>
        value + (shiftKey ? 0.06 * growth[axis] * (value - middle[axis]) : 6 * by[axis] * this.viewer.unit)));
      this.draw();
      this.onChange(false);
    } else return false;
    return true;
  }

  remove(shape) {
    [this.shapes, this.selected] = [this.shapes.filter((each) => each !== shape), null];
    this.draw();
    this.onChange(false);
  }

  #inTheMiddle() {
    const [x, y] = this.viewer.size.map((each) => each / 2), r = Math.min(x, y) / 3;
    const points = { rectangle: [[x - r, y - r], [x + r, y + r]], circle: [[x, y], [x + r, y]] }[this.mode];
    return points ? { shape: this.mode, points } : { shape: "polygon", points: [[x, y - r], [x + r, y], [x, y + r], [x - r, y]] };
  }

  #finish() {
    const shape = this.#open;
    this.#open = null;
    if (!this.#isTiny(shape) && (shape.shape !== "polygon" || shape.points.length > 2)) {
      this.shapes.push((this.selected = shape));
      this.onChange(true);
    }
    this.draw();
  }

  #isTiny(shape) {
    const [x0, y0, x1, y1] = bounds(shape);
    return !(Math.min(x1 - x0, y1 - y0) >= (this.mode === "lasso" ? 1 : SMALLEST) * this.viewer.unit);
  }

  #within(point) {
    return point.map((value, axis) => Math.round(10 * Math.min(this.viewer.size[axis], Math.max(0, value))) / 10);
  }
}
