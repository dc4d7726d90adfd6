// A part of a heightmap's estimate, as the server gave it, and the layers that can be made of it.

import { quantiles } from "./arrays.js";
import { DIVERGING, GREY, paint, SEQUENTIAL, colorScale } from "./colors.js";
import { element } from "./dom.js";

const HEAT = colorScale("#1c1540", "#6a1f6e", "#c43c4e", "#f68d2e", "#fbf3a4");
const LEVEL_SHADE = 181; // of level ground, under a sun at 45 degrees

/** The least and the greatest value; NaN if there are none. */
export function extent(values) {
  let [low, high] = [Infinity, -Infinity];
  for (let index = 0; index < values.length; index++) {
    if (values[index] < low) low = values[index];
    if (values[index] > high) high = values[index];
  }
  return low <= high ? [low, high] : [NaN, NaN];
}

/** The extent, unless a few stray heights would take a quarter of the colours. */
function heightRange(values) {
  const [whole, bulk] = [extent(values), quantiles(values, [0.001, 0.999])];
  const share = (bulk[1] - bulk[0]) / (whole[1] - whole[0]);
  return share > 0.05 && share < 0.75 ? bulk : whole;
}

// These ranges leave out the top 0.5%, since a few blunders would wash out all else.
const fromZero = (values) => [0, quantiles(values, [0.995])[0] || extent(values)[1]];
function aboutZero(values, { decimals }) {
  const reach = Math.max(fromZero(values.map(Math.abs))[1] || 0, 10 ** -decimals);
  return [-reach, reach];
}

/**
 * A layer is the `output` of that name, unless it has `values(arrays)`. Its `unit` is that of the
 * map's heights if it `isLength`. One with `relief` is drawn over the hillshade. `inPreview` says how
 * one that depends on the neighbouring cells differs when those lie further apart.
 */
export const LAYERS = {
  height: { title: "Height", isLength: true, range: heightRange, relief: true },
  hillshade: { title: "Hillshade", range: () => [0, 255], scale: GREY, decimals: 0 },
  uncertainty: {
    title: "Uncertainty",
    legend: "Width of the 95% interval",
    output: "high",
    values: ({ low, high }) => high.map((value, index) => value - low[index]),
    isLength: true,
    range: fromZero,
    scale: HEAT,
    inPreview: "the interval can be several times too wide",
  },
  confidence: {
    title: "Confidence",
    inPreview: "confidence can be too low",
    range: () => [0, 1],
    decimals: 2,
  },
  difference: {
    title: "Difference",
    legend: "Observation − surface",
    output: "observed",
    values: ({ observed, height }) => observed.map((value, index) => value - height[index]),
    isLength: true,
    range: aboutZero,
    scale: DIVERGING,
  },
  count: {
    title: "Observations in a cell",
    range: (values) => [0, extent(values)[1]],
    decimals: 0,
  },
  slope: {
    title: "Slope",
    inPreview: "slopes look gentler than they are",
    unit: "°",
    range: fromZero,
    scale: HEAT,
    decimals: 1,
  },
  traversability: {
    title: "Traversability",
    inPreview: "small obstacles are missed",
    range: () => [0, 1],
    decimals: 2,
  },
};

/** The stride at which a box of the map has at most so many cells. */
export function strideFor(map, [left, bottom, right, top], cells) {
  if (map.mode === "robot") return 1;
  const sides = [(right - left) / map.cell_size[0], (top - bottom) / map.cell_size[1]];
  const wanted = Math.ceil(Math.sqrt((sides[0] * sides[1]) / cells));
  return Math.max(1, Math.min(wanted, Math.floor(Math.min(...sides))));
}

export class Raster {
  #layers = new Map();
  #painted = {};

  constructor({ arrays, summary }, request) {
    this.arrays = Object.fromEntries(Object.entries(arrays).map(([name, it]) => [name, it.values]));
    this.summary = summary;
    this.request = request;
    this.stride = request.params.stride ?? 1;
  }

  /** The index of the cell at a position in the map's CRS, or -1. */
  cellAt([x, y]) {
    const { origin, cell_size: size, width, height } = this.summary;
    const [column, row] = [(x - origin[0]) / size[0], (origin[1] - y) / size[1]].map(Math.floor);
    return column >= 0 && column < width && row >= 0 && row < height ? row * width + column : -1;
  }

  /** NaN where the surface has no height. */
  values(name) {
    if (!this.#layers.has(name)) {
      const { height } = this.arrays;
      const values = new Float32Array(LAYERS[name].values?.(this.arrays) ?? this.arrays[name]);
      for (let index = 0; index < values.length; index++)
        if (Number.isNaN(height[index])) values[index] = NaN;
      this.#layers.set(name, values);
    }
    return this.#layers.get(name);
  }

  /** The values of the cells that a box touches. */
  valuesIn(name, [left, bottom, right, top]) {
    const { origin, cell_size: size, width } = this.summary;
    return this.values(name).filter((_, index) => {
      const x = origin[0] + (index % width) * size[0];
      const y = origin[1] - Math.floor(index / width) * size[1];
      return x + size[0] > left && x < right && y > bottom && y - size[1] < top;
    });
  }

  /** A canvas with a pixel for each cell. */
  picture(name, colors) {
    const key = [name, colors.low, colors.high].join();
    if (this.#painted.key !== key) this.#painted = { key, canvas: this.#paint(name, colors) };
    return this.#painted.canvas;
  }

  #paint(name, colors) {
    const { width, height } = this.summary;
    const image = paint(this.values(name), width, height, colors);
    const shades = LAYERS[name].relief ? this.arrays.hillshade : [];
    // Gentle ground gets more contrast than rough ground, so that its relief shows too.
    const [darkest] = quantiles(shades.filter(Boolean), [0.02]);
    const gain = 0.4 / Math.max(20, LEVEL_SHADE - darkest);
    for (let index = 0; index < shades.length; index++) {
      const shade = (shades[index] || LEVEL_SHADE) - LEVEL_SHADE;
      const light = Math.min(1.2, Math.max(0.45, 0.92 + gain * shade));
      for (let channel = 0; channel < 3; channel++) image.data[4 * index + channel] *= light;
    }
    const canvas = element("canvas", { width, height });
    canvas.getContext("2d").putImageData(image, 0, 0);
    return canvas;
  }
}

/** The legend's ramp for a layer with these values. */
export function rampOf(name, values, units) {
  const { title, legend, isLength, unit, range, scale = SEQUENTIAL } = LAYERS[name];
  const [low, high] = range(values, units).map((end) => end || 0);
  return { title: legend ?? title, unit: isLength ? units.height : unit, low, high, scale };
}

/** What the map's heights are measured in, from an estimate's summary. */
export function unitsOf({ height_unit: metres = 1 }, { dz }) {
  const name = metres === 1 ? "m" : Math.abs(metres - 0.3048) < 1e-5 ? "ft" : `× ${metres} m`;
  const decimals = Math.max(2, 1 - Math.floor(Math.log10(dz)));
  return {
    height: name,
    metres,
    decimals,
    length: (value) => `${value.toFixed(decimals)} ${name}`,
  };
}
