// Surveys of a town in a river valley, each with its own noise, outliers and holes. Metres.

import { npyFile, seededRandom } from "./sample-tools.js";

const [WIDTH, HEIGHT, PLOT] = [560, 360, 17];

export const townGrid = {
  width: WIDTH,
  height: HEIGHT,
  origin: [0, HEIGHT],
  cell_size: 1,
  z_min: 0,
  z_max: 80,
};

/** A repeatable number from 0 to 1 for a corner of a lattice. */
function lot(column, row) {
  const mixed = 43758.5 * Math.sin(127.1 * column + 311.7 * row);
  return mixed - Math.floor(mixed);
}

function smoothNoise(x, y) {
  const [column, row] = [Math.floor(x), Math.floor(y)];
  const [u, v] = [x - column, y - row].map((share) => share * share * (3 - 2 * share));
  const across = (at) => (1 - u) * lot(column, at) + u * lot(column + 1, at);
  return (1 - v) * across(row) + v * across(row + 1);
}

const fromRiver = (x, y) => Math.abs(y - 70 - 0.37 * x - 24 * Math.sin(x / 48));

function ground(x, y) {
  let ridges = 0;
  for (const size of [90, 43, 19, 9]) {
    const noise = smoothNoise((0.8 * x + 0.6 * y) / size, (0.8 * y - 0.6 * x) / size);
    ridges += 0.2 * size * (1 - Math.abs(2 * noise - 1));
  }
  const clamped = (share) => Math.min(1, Math.max(0, share));
  const away = fromRiver(x, y);
  return 8 + 3 * clamped((away - 7) / 4) + 1.5 * ridges * clamped((away - 70) / 70) ** 1.5;
}

/** The height of a house or a tree above the ground, on plots that run along the valley. */
function cover(x, y) {
  const [along, across] = [(0.94 * x + 0.34 * y) / PLOT, (0.94 * y - 0.34 * x) / PLOT];
  const [column, row] = [Math.floor(along), Math.floor(across)];
  const [u, v] = [PLOT * (along - column - 0.5), PLOT * (across - row - 0.5)];
  const away = fromRiver(x - 0.94 * u + 0.34 * v, y - 0.94 * v - 0.34 * u);
  const [luck, size] = [lot(column, row), lot(row, column)];
  if (away < 20 || away > 82 || column % 5 === 0) return 0;
  if (luck < away / 160) return 2 * Math.sqrt(Math.max(0, 12 + 20 * size - u * u - v * v));
  const [ridge, slope] = (luck > 0.7 ? [u, v] : [v, u]).map(Math.abs);
  return ridge < 5 + 3 * size && slope < 4 + 2 * luck ? 9 + 6 * size - 0.7 * slope : 0;
}

const surface = (x, y) => ground(x, y) + cover(x, y);

export function townSurveys(count) {
  const random = seededRandom(1);
  const truth = new Float32Array(WIDTH * HEIGHT).map((_, cell) =>
    surface(cell % WIDTH, Math.floor(cell / WIDTH)),
  );
  const measure = (height) => {
    const luck = random();
    if (luck < 0.1) return NaN;
    return luck < 0.2 ? townGrid.z_max * random() : height + 0.4 * (random() - random());
  };
  return Array.from({ length: count }, (_, index) =>
    npyFile(`survey-${index + 1}.npy`, truth.map(measure), [HEIGHT, WIDTH]),
  );
}
