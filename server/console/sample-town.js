// Surveys of a town among hills, each with its own noise, outliers and holes. Metres.

import { npyFile, seededRandom } from "./sample-tools.js";

const [WIDTH, HEIGHT, PLOT] = [480, 320, 32];

export const townGrid = {
  width: WIDTH,
  height: HEIGHT,
  origin: [0, HEIGHT],
  cell_size: 1,
  z_min: 0,
  z_max: 80,
};

function ground(x, y) {
  const { sin, exp, hypot } = Math;
  const hilliness = 1 - exp(-((hypot(x - 240, 1.4 * (y - 160)) / 210) ** 6));
  const hills = 14 * sin(x / 31 + 2 * sin(y / 47)) * sin(y / 27 + x / 90) + 3 * sin(x / 9 + y / 13);
  return 14 + hilliness * (12 + hills);
}

function surface(x, y) {
  const [column, row] = [Math.floor(x / PLOT), Math.floor(y / PLOT)];
  const [middleX, middleY] = [(column + 0.5) * PLOT, (row + 0.5) * PLOT];
  const fromSquare = Math.hypot(middleX - 240, 1.4 * (middleY - 160));
  const kind = (column * 7 + row * 13 + column * row) % 5;
  const [u, v] = [Math.abs(x - middleX), Math.abs(y - middleY)];
  if (fromSquare > 175) return ground(x, y);
  if (kind === 0) return ground(x, y) + 1.5 * Math.sqrt(Math.max(0, 144 - u * u - v * v));
  const fromRidge = [Math.abs(Math.max(u, v) - 8), u, v, Math.max(u, v)][kind - 1];
  const built = Math.max(u, v) < 12.5 && (kind !== 1 || fromRidge < 4.5);
  return ground(x, y) + (built ? 18 + 2 * kind - 0.7 * fromRidge : 0);
}

export function townSurveys(count) {
  const random = seededRandom(1);
  const truth = new Float32Array(WIDTH * HEIGHT).map((_, cell) =>
    surface(cell % WIDTH, Math.floor(cell / WIDTH)),
  );
  const measure = (height) => {
    const luck = random();
    if (luck < 0.1) return NaN;
    return luck < 0.2 ? townGrid.z_max * random() : height + 0.6 * (random() - random());
  };
  return Array.from({ length: count }, (_, index) =>
    npyFile(`survey-${index + 1}.npy`, truth.map(measure), [HEIGHT, WIDTH]),
  );
}
