// Pictures side by side on one canvas, each panned and zoomed by mouse, fingers or keys.
// Inside a pane, places are the API's pixels: (u, v) is column and row, centred on whole numbers.

import { element } from "./dom.js";
import { canvasBlob } from "./files.js";
import { ARROWS } from "./readout.js";

const ZOOM_A_STEP = 1.25;
const MOST_ZOOM = 64;
const PIXELS_A_KEY = 10;
const TAP_PIXELS = 4;
const GAP = 4;
const SHARP_FROM = 12; // screen pixels to one of the picture's, from which they show as squares
const SMALLEST_SAVED = 512;

/** A canvas that holds an ImageData, ready to be drawn at any scale. */
export function canvasOf(image) {
  const canvas = element("canvas", { width: image.width, height: image.height });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

/** Draws a canvas with its pixels' centres on whole numbers. */
export const drawPixels = (context, canvas) => context.drawImage(canvas, -0.5, -0.5);

class Pane {
  zoom = 1;
  /** What is in the middle, as shares of the picture, so that a coarser draft stays in place. */
  center = [0.5, 0.5];

  /** Screen pixels to one of the picture's. */
  get scale() {
    return this.zoom * Math.min(...this.box.size.map((side, axis) => side / this.size[axis]));
  }

  pixelAt(place) {
    const { corner, size } = this.box;
    const offset = (axis) => (place[axis] - corner[axis] - size[axis] / 2) / this.scale;
    return [0, 1].map((axis) => offset(axis) + this.center[axis] * this.size[axis] - 0.5);
  }

  get middle() {
    return this.box.corner.map((start, axis) => start + this.box.size[axis] / 2);
  }

  /** Zooms, and brings what was at `from` on the screen to `to`. */
  move(from, to, factor = 1) {
    const held = this.pixelAt(from);
    this.zoom = Math.max(0.5, Math.min(MOST_ZOOM, this.zoom * factor));
    const now = this.pixelAt(to);
    const moved = (share, axis) => share + (held[axis] - now[axis]) / this.size[axis];
    this.center = this.center.map(moved).map((share) => Math.max(0, Math.min(1, share)));
  }
}

export class Panes {
  list = [];
  /** The index of the pane that keys and sliders act on. */
  active = 0;
  #pointers = new Map();

  /**
   * `view.paint(context, index, scale)` draws a pane, in its own pixels. `view.drags` has a
   * function for each of the view's `.modes` but "pan", which gets {index, from, to} in those
   * pixels and `by` in the screen's. `view.activated()` hears when another pane becomes active.
   */
  constructor(bench, view) {
    this.bench = bench;
    this.view = view;
    this.canvas = bench.picture.appendChild(element("canvas"));
    bench.picture.classList.add("steerable");
    bench.picture.after(bench.find(".modes"), this.#zoomButtons());
    new ResizeObserver(() => this.redraw()).observe(bench.picture);
    this.#listen(bench.picture);
  }

  /** Takes each pane's {size: [width, height], title}. Panes keep their zoom. Redraw next. */
  arrange(pictures) {
    this.list = pictures.map((picture, at) => Object.assign(this.list[at] ?? new Pane(), picture));
    if (this.active >= pictures.length) this.active = 0;
  }

  fit() {
    for (const pane of this.list) Object.assign(pane, new Pane());
    this.redraw();
  }

  /** Zooms a pane to a box of its pixels. Redraw next. */
  zoomTo(index, low, high) {
    const pane = this.list[index];
    const fits = (axis) => pane.box.size[axis] / (pane.scale * (high[axis] - low[axis]));
    pane.zoom = Math.max(1, Math.min(MOST_ZOOM, 0.9 * pane.zoom * Math.min(fits(0), fits(1))));
    pane.center = pane.size.map((side, axis) => (low[axis] + high[axis] + 1) / 2 / side);
  }

  /** The pane at a place, with the nearest pixel there; null outside the pictures. */
  at(x, y) {
    const index = this.#indexAt([x, y]);
    const pane = this.list[index];
    const [u, v] = pane?.pixelAt([x, y]).map((at) => Math.round(at) + 0) ?? [];
    const isInside = pane && u >= 0 && v >= 0 && u < pane.size[0] && v < pane.size[1];
    return isInside ? { index, u, v, offset: v * pane.size[0] + u, scale: pane.scale } : null;
  }

  redraw() {
    const { clientWidth: width, clientHeight: height } = this.bench.picture;
    if (!width || !height) return;
    this.#layOut([width, height]);
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    const context = this.canvas.getContext("2d");
    context.scale(devicePixelRatio, devicePixelRatio);
    this.list.forEach((pane, index) => {
      this.#paint(context, pane, index);
      if (this.list.length > 1) this.#frame(context, pane, index === this.active);
    });
    this.bench.readout.refresh();
  }

  /** A PNG of the whole pictures in a row, at their own size unless that is very small. */
  png() {
    const longest = Math.max(...this.list.flatMap((pane) => pane.size));
    const factor = Math.ceil(SMALLEST_SAVED / longest);
    let width = 0;
    const whole = this.list.map(({ size }) => {
      const box = { corner: [width, 0], size: size.map((side) => side * factor) };
      width += box.size[0];
      return Object.assign(new Pane(), { size, box });
    });
    const height = Math.max(...whole.map((pane) => pane.box.size[1]));
    const canvas = element("canvas", { width, height });
    const context = canvas.getContext("2d", { alpha: false });
    whole.forEach((pane, index) => this.#paint(context, pane, index));
    return canvasBlob(canvas);
  }

  /** In the grid that shows the first picture largest. */
  #layOut(room) {
    const count = this.list.length;
    const cellOf = (columns) =>
      [columns, Math.ceil(count / columns)].map((cells, axis) => (room[axis] + GAP) / cells - GAP);
    const fitOf = (columns) =>
      Math.min(...cellOf(columns).map((side, axis) => side / this.list[0].size[axis]));
    const [columns] = this.list.map((_, at) => at + 1).sort((a, b) => fitOf(b) - fitOf(a));
    this.list.forEach((pane, index) => {
      const size = cellOf(columns);
      const cell = [index % columns, Math.floor(index / columns)];
      pane.box = { size, corner: cell.map((at, axis) => at * (size[axis] + GAP)) };
    });
  }

  #paint(context, pane, index) {
    const clip = (...box) => {
      context.beginPath();
      context.rect(...box);
      context.clip();
    };
    context.save();
    clip(...pane.box.corner, ...pane.box.size);
    context.scale(pane.scale, pane.scale);
    context.translate(...pane.pixelAt([0, 0]).map((at) => -at));
    clip(-0.5, -0.5, ...pane.size);
    context.imageSmoothingEnabled = pane.scale < SHARP_FROM;
    context.imageSmoothingQuality = pane.scale < 1 ? "medium" : "low";
    this.view.paint(context, index, pane.scale);
    context.restore();
  }

  #frame(context, { box, title }, isActive) {
    const [[left, top], [width, height]] = [box.corner, box.size];
    context.font = "12px system-ui, sans-serif";
    const textWidth = Math.min(context.measureText(title).width, width - 24);
    // Above the hint and the modes, where they lie over the picture.
    const baseline = Math.min(top + height - 10, this.bench.picture.clientHeight - 52);
    context.fillStyle = "#000c";
    context.fillRect(left + 6, baseline - 14, textWidth + 12, 20);
    context.fillStyle = isActive ? "#ffb454" : "#98a4b5";
    context.fillText(title, left + 12, baseline, textWidth);
  }

  #indexAt(place) {
    const holds = ({ corner, size }) =>
      place.every((at, axis) => at >= corner[axis] && at < corner[axis] + size[axis]);
    return this.list.findIndex(({ box }) => box && holds(box));
  }

  #activate(index) {
    if (!this.list[index] || index === this.active) return;
    this.active = index;
    this.view.activated?.();
    this.redraw();
  }

  #zoom(steps, place = this.list[this.active].middle) {
    this.list[this.active].move(place, place, ZOOM_A_STEP ** steps);
    this.redraw();
  }

  #drag(mode, from, to) {
    const pane = this.list[this.active];
    const by = [to[0] - from[0], to[1] - from[1]];
    const drag = this.view.drags[mode];
    if (drag)
      return drag({ index: this.active, from: pane.pixelAt(from), to: pane.pixelAt(to), by });
    pane.move(from, to);
    this.redraw();
  }

  get #mode() {
    return this.bench.find(".modes :checked").value;
  }

  #zoomButtons() {
    const button = (text, title, onclick, className = "") =>
      element("button", { type: "button", title, ariaLabel: title, onclick, className }, text);
    return element(
      "div",
      { className: "tools" },
      button("+", "Zoom in", () => this.#zoom(1)),
      button("−", "Zoom out", () => this.#zoom(-1)),
      button("⤢", "Fit the picture", () => this.fit(), "fit"),
    );
  }

  #listen(picture) {
    const placeOf = ({ clientX, clientY }) => {
      const { left, top } = picture.getBoundingClientRect();
      return [clientX - left, clientY - top];
    };
    picture.oncontextmenu = (event) => event.preventDefault();
    picture.onpointerdown = (event) => {
      if (!this.#pointers.size) {
        this.#activate(this.#indexAt(placeOf(event)));
        const byButton = event.shiftKey ? "pan" : [this.#mode, "pan", "window"][event.button];
        this.gesture = { mode: byButton, hasBegun: false };
      }
      this.#pointers.set(event.pointerId, placeOf(event));
      picture.setPointerCapture(event.pointerId);
    };
    picture.onpointermove = (event) => this.#follow(event.pointerId, placeOf(event));
    picture.onpointerup = picture.onpointercancel = ({ pointerId }) => {
      this.#pointers.delete(pointerId);
    };
    picture.onwheel = (event) => {
      event.preventDefault();
      this.#activate(this.#indexAt(placeOf(event)));
      this.#zoom(-Math.max(-1, Math.min(1, event.deltaY / 50)), placeOf(event));
    };
    picture.onkeydown = (event) => {
      const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
      if (!hasModifier && this.#press(event.key)) event.preventDefault();
    };
  }

  #follow(pointer, to) {
    const from = this.#pointers.get(pointer);
    const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
    // A finger that only asks for a value trembles, and must not move anything.
    if (!from || (!this.gesture.hasBegun && distance(from, to) < TAP_PIXELS)) return;
    this.gesture.hasBegun = true;
    this.#pointers.set(pointer, to);
    const other = [...this.#pointers].find(([id]) => id !== pointer)?.[1];
    if (!other) return this.#drag(this.gesture.mode, from, to);
    this.gesture.mode = "pan"; // for the finger that lifts last, too
    const between = (place) => place.map((at, axis) => (at + other[axis]) / 2);
    const factor = distance(to, other) / (distance(from, other) || 1);
    this.list[this.active].move(between(from), between(to), factor);
    this.redraw();
  }

  /** False for a key that means nothing here. */
  #press(key) {
    const { middle } = this.list[this.active];
    const pushed = (at, axis) => at + PIXELS_A_KEY * ARROWS[key][axis];
    if (ARROWS[key]) this.#drag(this.#mode, middle, middle.map(pushed));
    else if (key === "+" || key === "=") this.#zoom(1);
    else if (key === "-") this.#zoom(-1);
    else if (/^[1-9]$/.test(key)) this.#activate(key - 1);
    else return false;
    return true;
  }
}
