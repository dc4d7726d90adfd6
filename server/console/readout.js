// The value under the mouse, under a finger, or under a crosshair that Shift and the arrows move.

import { setText } from "./dom.js";

const PIXELS_A_KEY = 8;
export const ARROWS = {
  ArrowLeft: [-1, 0],
  ArrowRight: [1, 0],
  ArrowUp: [0, -1],
  ArrowDown: [0, 1],
};

export class Readout {
  #place = null;
  #asked = 0;

  /** `probe(x, y)` gives text or null, or a promise of it, for CSS pixels from the top left. */
  constructor(viewer, probe) {
    this.probe = probe;
    this.output = viewer.querySelector(".readout");
    this.crosshair = viewer.querySelector(".crosshair");
    const picture = (this.picture = viewer.querySelector(".picture"));
    // Capturing, since a map or a 3D view may keep events from its parents.
    const listen = (type, listener) => picture.addEventListener(type, listener, true);
    listen("pointerdown", (event) => this.#follow(event));
    listen("pointermove", (event) => this.#follow(event));
    listen("keydown", (event) => this.#step(event));
    picture.addEventListener("pointerleave", ({ pointerType }) => {
      if (pointerType === "mouse") this.#moveTo(null, false);
    });
  }

  /** Reads the same place again, after the picture has changed under it. */
  async refresh() {
    const asked = ++this.#asked;
    const text = this.#place && (await this.probe(...this.#place));
    if (asked === this.#asked) setText(this.output, text ?? "");
  }

  #follow({ clientX, clientY, pointerType }) {
    const { left, top } = this.picture.getBoundingClientRect();
    this.output.ariaLive = "off";
    this.#moveTo([clientX - left, clientY - top], pointerType !== "mouse");
  }

  #step(event) {
    if (!event.shiftKey || !ARROWS[event.key]) return;
    event.preventDefault();
    event.stopPropagation();
    const size = [this.picture.clientWidth, this.picture.clientHeight];
    const step = (at, axis) =>
      Math.max(0, Math.min(size[axis] - 1, at + PIXELS_A_KEY * ARROWS[event.key][axis]));
    this.output.ariaLive = "polite";
    this.#moveTo(this.#place?.map(step) ?? size.map((length) => length / 2), true);
  }

  #moveTo(place, marked) {
    this.#place = place;
    this.crosshair.hidden = !marked;
    if (marked)
      Object.assign(this.crosshair.style, { left: `${place[0]}px`, top: `${place[1]}px` });
    this.refresh();
  }
}
