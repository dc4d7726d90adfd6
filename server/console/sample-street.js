// A street as a lidar and a camera see it. The lidar's frame: x forward, y left, z up; metres.

import { ball, box, cast, npyFile } from "./sample-tools.js";

const [WIDTH, HEIGHT, FOCAL] = [960, 440, 620];
const [CX, CY] = [480, 200];
const ROAD_Z = -1.8;
const CAMERA_AT = [0.3, 0, -0.25];
const BEAMS = 48;
const STEPS = 480;

const standing = (x, y, length, width, top, color, bottom = 0) =>
  box([x, y - width / 2, ROAD_Z + bottom], [x + length, y + width / 2, ROAD_Z + top], color);

const car = (x, y, color) => [
  standing(x, y, 4.2, 1.8, 0.9, color, 0.25),
  standing(x + 0.7, y, 2.4, 1.55, 1.45, [52, 64, 78]),
];
const tree = (x, y) => [
  standing(x, y, 0.3, 0.3, 3, [84, 66, 52]),
  ball([x, y, ROAD_Z + 4], 1.6, [74, 112, 70]),
];
const house = (x, y, index) =>
  standing(x, y, 11, 8, 7 + ((index * 5) % 7), [170 - 14 * (index % 3), 148, 126 + 9 * index]);

const solids = [
  standing(-5, 0, 300, 300, 0, [78, 80, 86], -1),
  ...[-8, 8].map((y) => standing(-5, y, 90, 4, 0.15, [132, 130, 126])),
  ...[6, 19, 32, 45].flatMap((x, index) => [house(x, 14, index), house(x + 4, -14, index + 2)]),
  standing(70, 0, 10, 30, 13, [150, 146, 150]),
  ...car(8, -3.6, [160, 62, 56]),
  ...car(14, 3.8, [70, 104, 160]),
  ...car(24, -1.2, [200, 200, 196]),
  ...[tree(15, -7), tree(21, 7), tree(30, -7), tree(38, 7)].flat(),
];

function colorAt(u, v) {
  const ray = [1, (CX - u) / FOCAL, (CY - v) / FOCAL];
  const { distance, solid } = cast(solids, CAMERA_AT, ray);
  if (!solid) return [120 + v / 3, 156 + v / 4, 200 + v / 8];
  const [x, y, z] = solid.normal(ray.map((part, axis) => CAMERA_AT[axis] + distance * part));
  return solid.color.map((level) => level * (0.66 - 0.2 * x + 0.12 * y + 0.22 * z));
}

async function photograph() {
  const image = new ImageData(WIDTH, HEIGHT);
  image.data.fill(255);
  for (let pixel = 0; pixel < WIDTH * HEIGHT; pixel++)
    image.data.set(colorAt(pixel % WIDTH, Math.floor(pixel / WIDTH)), 4 * pixel);
  const canvas = new OffscreenCanvas(WIDTH, HEIGHT);
  canvas.getContext("2d").putImageData(image, 0, 0);
  return new File([await canvas.convertToBlob()], "street.png");
}

function scan() {
  const values = [];
  for (let beam = 0; beam < BEAMS; beam++)
    for (let step = 0; step < STEPS; step++) {
      const [azimuth, elevation] = [2 * (step / STEPS - 0.5), 0.6 * (beam / BEAMS) - 0.4];
      const ray = [Math.cos(azimuth), Math.sin(azimuth), Math.tan(elevation)];
      const { distance, solid } = cast(solids, [0, 0, 0], ray);
      if (distance < 100) values.push(...ray.map((part) => part * distance), solid.color[1] / 255);
    }
  return npyFile("street.npy", Float32Array.from(values), [values.length / 4, 4]);
}

export async function street() {
  const [forward, left, up] = CAMERA_AT;
  const camera = {
    width: WIDTH,
    height: HEIGHT,
    K: [FOCAL, 0, CX, 0, FOCAL, CY, 0, 0, 1],
    camera_from_lidar: [0, -1, 0, left, 0, 0, -1, up, 1, 0, 0, -forward],
  };
  return { cloud: scan(), photo: await photograph(), params: { camera } };
}
