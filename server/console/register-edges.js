// The edges of a render, as short lines that stay sharp at any zoom.

import { quantiles } from "./arrays.js";

const FAINT_SHARE = 0.17; // of the steepest slopes, as in the server's overlay

/** Sobel's slopes along the columns and the rows, and their lengths. The border has none. */
function slopesOf(values, width, height) {
  const [across, down, steepness] = [0, 1, 2].map(() => new Float32Array(values.length));
  const difference = (at, step) => values[at + step] - values[at - step];
  const slope = (at, step, aside) =>
    difference(at - aside, step) + 2 * difference(at, step) + difference(at + aside, step);
  for (let row = 1; row < height - 1; row++)
    for (let at = row * width + 1; at < (row + 1) * width - 1; at++) {
      across[at] = slope(at, 1, width);
      down[at] = slope(at, width, 1);
      steepness[at] = Math.sqrt(across[at] ** 2 + down[at] ** 2);
    }
  return { across, down, steepness };
}

/** A line through each pixel that is steeper than its neighbours uphill and downhill. */
export function edgePath(values, width, height) {
  const { across, down, steepness } = slopesOf(values, width, height);
  const faint = FAINT_SHARE * quantiles(steepness.filter(Boolean), [0.995])[0];
  const path = new Path2D();
  for (let row = 2; row < height - 2; row++)
    for (let column = 2; column < width - 2; column++) {
      const at = row * width + column;
      const here = steepness[at];
      if (!(here > faint)) continue;
      const isUpright = Math.abs(across[at]) > Math.abs(down[at]);
      const step = isUpright ? 1 : width;
      const [before, after] = [steepness[at - step], steepness[at + step]];
      if (here <= before || here < after) continue;
      const peak = (after - before) / (2 * (2 * here - before - after)); // of a parabola
      const [u, v] = isUpright ? [column + peak, row] : [column, row + peak];
      const half = 0.5 / Math.max(Math.abs(across[at]), Math.abs(down[at]));
      path.moveTo(u + half * down[at], v - half * across[at]);
      path.lineTo(u - half * down[at], v + half * across[at]);
    }
  return path;
}
