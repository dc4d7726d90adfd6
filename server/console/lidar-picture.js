// One frame's points over its photo.

import { quantiles } from "./arrays.js";
import { colorScale, paint, SEQUENTIAL } from "./colors.js";
import { rounded } from "./dom.js";
import { canvasOf, drawPixels } from "./panes.js";

const NEAR_TO_FAR = colorScale("#ff2d20", "#ffd21f", "#3be05a", "#19d3e6", "#3d5bff");
const SHADES = 64;
const USUAL_GAP = 5; // screen pixels
const PROBE_REACH = 10; // screen pixels

/** A camera's array, whether or not the camera has a name. */
export const arrayOf = (arrays, output) =>
  Object.entries(arrays).find(([name]) => name.split("/").at(-1) === output)?.[1].values;

export function photoCanvas(rgb, { width, height }) {
  const image = new ImageData(width, height);
  for (let from = 0, to = 0; from < rgb.length; from += 3, to += 4) {
    image.data[to] = rgb[from];
    image.data[to + 1] = rgb[from + 1];
    image.data[to + 2] = rgb[from + 2];
    image.data[to + 3] = 255;
  }
  return canvasOf(image);
}

/** The filled pixels with their values, from lists or from images. */
function pointsOf(arrays) {
  const [pixels, depth, intensity] = ["pixels", "depth", "intensity"].map((it) =>
    arrayOf(arrays, it),
  );
  if (pixels) {
    const [depths, intensities] = ["pixel_depth", "pixel_intensity"].map((it) =>
      arrayOf(arrays, it),
    );
    return { pixels, depth: depths, intensity: intensities };
  }
  const filled = [];
  for (let pixel = 0; pixel < depth.length; pixel++) if (depth[pixel]) filled.push(pixel);
  const pick = (image) => Float32Array.from(filled, (pixel) => image[pixel]);
  return { pixels: filled, depth: pick(depth), intensity: pick(intensity) };
}

export class FramePicture {
  /** `output` is what gives the colours: depth, intensity or dense_depth. */
  constructor(arrays, photo, { width, height }, output) {
    Object.assign(this, { photo, output, size: [width, height], points: pointsOf(arrays) });
    this.dense = arrayOf(arrays, "dense_depth")?.map((depth) => depth || NaN);
  }

  /** Colours it, with blue at `far` metres. Gives the legend's entry. */
  color(far) {
    if (far === this.far) return this.ramp;
    const ramp = { title: "Depth", unit: "m", low: 0, high: far, scale: NEAR_TO_FAR };
    if (this.output === "intensity") {
      const [low, high] = quantiles(this.points.intensity, [0, 0.98]).map((end) => end || 0);
      Object.assign(ramp, { title: "Intensity", unit: "as stored", low, high, scale: SEQUENTIAL });
    }
    if (this.dense) this.denseCanvas = canvasOf(paint(this.dense, ...this.size, ramp));
    else this.#sortIntoShades(ramp);
    Object.assign(this, { far, ramp });
    return ramp;
  }

  /** A canvas is slow to change its colour, so points of one shade are drawn together. */
  #sortIntoShades({ low, high, scale }) {
    this.shades = Array.from({ length: SHADES }, (_, shade) => {
      const at = 4 * Math.round((255 * shade) / (SHADES - 1));
      return { color: `rgb(${scale.subarray(at, at + 3)})`, pixels: [] };
    });
    this.points[this.output].forEach((value, index) => {
      const share = Math.max(0, Math.min(1, (value - low) / (high - low))) || 0;
      this.shades[Math.round(share * (SHADES - 1))].pixels.push(this.points.pixels[index]);
    });
    this.shades.reverse(); // near points lie over far ones
  }

  /** `pointSize` is in screen pixels, for points that lie USUAL_GAP apart. */
  paint(context, scale, pointSize, opacity) {
    if (this.photo) drawPixels(context, this.photo);
    context.globalAlpha = opacity;
    if (this.dense) return drawPixels(context, this.denseCanvas);
    const [width, height] = this.size;
    // Dense points would hide the photo, and sparse ones would be lost in it.
    const gap = scale * Math.sqrt((width * height) / this.points.pixels.length);
    const side = (pointSize * Math.min(Math.sqrt(gap / USUAL_GAP), 2)) / scale;
    for (const { color, pixels } of this.shades) {
      context.fillStyle = color;
      for (const pixel of pixels)
        context.fillRect(
          (pixel % width) - side / 2,
          Math.floor(pixel / width) - side / 2,
          side,
          side,
        );
    }
  }

  /** The text for a pixel: the nearest point's values, since a point is too small to hit. */
  describe({ u, v, offset, scale }) {
    const metres = (depth) => `Depth ${depth.toFixed(2)} m`;
    if (this.dense)
      return `${this.dense[offset] ? metres(this.dense[offset]) : "No depth"} at (${u}, ${v})`;
    const { pixels, depth, intensity } = this.points;
    const placeOf = (pixel) => [pixel % this.size[0], Math.floor(pixel / this.size[0])];
    let [nearest, least] = [null, Math.max(PROBE_REACH / scale, 0.5) ** 2];
    pixels.forEach((pixel, index) => {
      const [column, row] = placeOf(pixel);
      const distance = (column - u) ** 2 + (row - v) ** 2;
      if (distance < least) [nearest, least] = [index, distance];
    });
    if (nearest === null) return `No point near (${u}, ${v})`;
    const place = placeOf(pixels[nearest]).join(", ");
    return `${metres(depth[nearest])} · intensity ${rounded(intensity[nearest], 3)} at (${place})`;
  }
}
