// Window and level: which values of an image are shown from black to white.

import { quantiles } from "./arrays.js";
import { GREY, paint } from "./colors.js";
import { canvasOf } from "./panes.js";
import { Slider } from "./slider.js";

const AUTOMATIC_SHARES = [0.002, 0.998];
const PIXELS_A_WIDTH = 300; // of a drag that moves the level by one width, or doubles the width

/** An image of real values. Its window follows the values until the user sets one. */
export class WindowedImage {
  isAutomatic = true;

  /** An automatic window starts no lower than `floor`, if the image has values above that. */
  constructor(floor = -Infinity) {
    this.floor = floor;
  }

  setValues(values, [width, height]) {
    Object.assign(this, { values, size: [width, height] });
    this.range = quantiles(values, [0, 1]);
    if (this.isAutomatic) this.reset();
    else this.#paint();
    return this;
  }

  reset() {
    const [lowest, high] = quantiles(this.values, AUTOMATIC_SHARES);
    const low = high > this.floor ? Math.max(lowest, this.floor) : lowest;
    const width = high - low || this.range[1] - this.range[0] || 1;
    this.setWindow(low + width / 2, width);
    this.isAutomatic = true;
  }

  setWindow(level, width) {
    Object.assign(this, { level, width, isAutomatic: false });
    this.#paint();
  }

  /** As in radiology's viewers: across for the width, and up or down for the level. */
  drag([right, down]) {
    const level = this.level + (this.width * down) / PIXELS_A_WIDTH;
    this.setWindow(level, this.width * 2 ** (right / PIXELS_A_WIDTH));
  }

  /** For `paint` and the legend. */
  get ramp() {
    return { low: this.level - this.width / 2, high: this.level + this.width / 2, scale: GREY };
  }

  #paint() {
    this.canvas = canvasOf(paint(this.values, ...this.size, this.ramp));
  }
}

/** The sliders in a `.window`, and the button that gives the window back to the image. */
export class WindowSliders {
  constructor(parent, onchange) {
    const slide = () => {
      if (!this.image || !(this.width.value > 0)) return;
      this.image.setWindow(this.level.value, this.width.value);
      onchange();
    };
    this.level = new Slider(parent, "level", "Level", slide);
    this.width = new Slider(parent, "window", "Window", slide);
    parent.parentElement.querySelector(".automatic").onclick = () => {
      if (!this.image) return;
      this.image.reset();
      this.show(this.image, this.unit);
      onchange();
    };
  }

  show(image, unit) {
    Object.assign(this, { image, unit });
    const span = image.range[1] - image.range[0] || 1;
    const step = 10 ** Math.floor(Math.log10(span / 200));
    const [min, max] = image.range.map((end) => Math.round(end / step) * step);
    this.level.limit({ unit, min, max, step }).set(image.level);
    this.width.limit({ unit, min: step, max: 1.5 * span, step }).set(image.width);
  }
}
