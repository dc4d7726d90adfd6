// Rigid motions, as the browser's DOMMatrix, and the six sliders that set one by hand.

import { Slider } from "./slider.js";

const AXES = ["x", "y", "z"];
export const degrees = (radians) => (radians * 180) / Math.PI;

/** From the API's rows, nested or flat. Three rows stand for four. */
export function matrixOf(rows) {
  const numbers = [...rows.flat(), 0, 0, 0, 1];
  return new DOMMatrix(Array.from({ length: 16 }, (_, at) => numbers[4 * (at & 3) + (at >> 2)]));
}

export function rowsOf(matrix) {
  const entry = (row, column) => Number(matrix[`m${column}${row}`].toPrecision(12)) + 0;
  return [1, 2, 3, 4].map((row) => [1, 2, 3, 4].map((column) => entry(row, column)));
}

export function applied(matrix, point) {
  const { x, y, z } = matrix.transformPoint(new DOMPoint(...point));
  return [x, y, z];
}

export const cross = ([ax, ay, az], [bx, by, bz]) => [
  ay * bz - az * by,
  az * bx - ax * bz,
  ax * by - ay * bx,
];

export const shift = (vector) => new DOMMatrix().translate(...vector);

/** The motion that does `rotation` about `center`. */
export const about = (center, rotation) =>
  shift(center)
    .multiply(rotation)
    .translate(...center.map((part) => -part));

/** Text for three numbers, one an axis. Null stands for one that is not known. */
export const axesText = (numbers, digits, unit) =>
  numbers.map((number) => number?.toFixed(digits) ?? "unknown").join(", ") + unit;

/** A row for a verdict's table. An uncertainty says nothing of a wrong pose. */
export function uncertaintyFact({ verdict }, text) {
  if (verdict === "failed") return {};
  return { [verdict === "good" ? "Uncertainty (1σ)" : "Uncertainty, if it is right"]: text };
}

export class PoseSliders {
  /** Turns about x, then y, then z through `center`, and then shifts. */
  matrix = new DOMMatrix();
  center = [0, 0, 0];

  /** `shifts` and `turns` each have the sliders' `titles`, `unit`, `reach` and `step`. */
  constructor(parent, { shifts, turns }, onchange) {
    const slider = (kind, { titles, unit, reach, step }, axis) =>
      new Slider(parent, `${kind}_${AXES[axis]}`, titles[axis], () => {
        this.#compose();
        onchange();
      }).limit({ unit, min: -reach, max: reach, step });
    this.shifts = AXES.map((_, axis) => slider("shift", shifts, axis));
    this.turns = AXES.map((_, axis) => slider("turn", turns, axis));
    this.set(this.matrix);
  }

  set(matrix) {
    this.matrix = matrix;
    const moved = applied(matrix, this.center);
    this.shifts.forEach((slider, axis) => slider.set(moved[axis] - this.center[axis]));
    const { m11, m12, m13, m22, m23, m32, m33 } = matrix;
    const level = Math.hypot(m11, m12);
    // A quarter turn about y leaves x and z with one motion between them.
    const [x, z] =
      level > 1e-6 ? [Math.atan2(m23, m33), Math.atan2(m12, m11)] : [Math.atan2(-m32, m22), 0];
    [x, Math.atan2(-m13, level), z].forEach((angle, axis) => this.turns[axis].set(degrees(angle)));
  }

  #compose() {
    const values = (sliders) => sliders.map((slider) => slider.value);
    const rotation = new DOMMatrix().rotate(...values(this.turns));
    this.matrix = shift(values(this.shifts)).multiply(about(this.center, rotation));
  }
}
