// Depth frames of a furnished room, from a camera that pans across it. Metres; y is down.

import { ball, box, cast, npyFile } from "./sample-tools.js";

const [WIDTH, HEIGHT, FOCAL] = [256, 192, 200];
const [CX, CY] = [(WIDTH - 1) / 2, (HEIGHT - 1) / 2];
const EYE_Y = -1.35;
const LOOK_DOWN = 0.36;

const K = [FOCAL, 0, CX, 0, FOCAL, CY, 0, 0, 1];
export const roomCamera = { width: WIDTH, height: HEIGHT, K };

const standing = (x, z, width, depth, top, bottom = 0) =>
  box([x - width / 2, -top, z - depth / 2], [x + width / 2, -bottom, z + depth / 2]);

const room = [
  standing(0, 1, 6, 6, 0, -1),
  standing(0, 3.3, 6, 0.2, 2.5),
  ...[-2.2, 2.2].map((x) => standing(x, 1, 0.2, 6, 2.5)),
  standing(-0.7, 2.8, 1.9, 0.8, 0.42),
  standing(-0.7, 3.1, 1.9, 0.24, 0.9),
  ...[-1.65, 0.25].map((x) => standing(x, 2.8, 0.22, 0.85, 0.62)),
  standing(-0.7, 3.2, 1.1, 0.1, 1.7, 1.15),
  standing(-0.3, 1.75, 1, 0.6, 0.48, 0.41),
  ...[-0.72, 0.12].map((x) => standing(x, 1.75, 0.07, 0.5, 0.41)),
  ball([-0.45, -0.61, 1.75], 0.13),
  ball([0.95, -0.28, 2], 0.28),
  ...[0.25, 0.7, 1.15, 1.6].map((top) => standing(1.45, 3, 1, 0.4, top, top - 0.06)),
  ...[0.95, 1.95].map((x) => standing(x, 3, 0.06, 0.4, 1.6)),
  ball([1.3, -0.85, 3], 0.15),
];

/** Yields each frame's request, with its pose. The last looks straight into the room. */
export function* roomFrames(count) {
  const { sin, cos, PI } = Math;
  for (let frame = 1; frame <= count; frame++) {
    const phase = frame / count;
    const pan = 0.7 * cos(2.5 * PI * phase);
    const eye = [-0.8 * sin(pan), EYE_Y, 0.3 * sin(PI * phase)];
    const right = [cos(pan), 0, -sin(pan)];
    const down = [-sin(pan) * sin(LOOK_DOWN), cos(LOOK_DOWN), -cos(pan) * sin(LOOK_DOWN)];
    const forward = [sin(pan) * cos(LOOK_DOWN), sin(LOOK_DOWN), cos(pan) * cos(LOOK_DOWN)];
    const depth = new Float32Array(WIDTH * HEIGHT).map((_, pixel) => {
      const [x, y] = [((pixel % WIDTH) - CX) / FOCAL, (Math.floor(pixel / WIDTH) - CY) / FOCAL];
      const ray = forward.map((part, axis) => part + x * right[axis] + y * down[axis]);
      return cast(room, eye, ray).distance;
    });
    const pose = eye.flatMap((part, axis) => [right[axis], down[axis], forward[axis], part]);
    const body = npyFile("depth.npy", depth, [HEIGHT, WIDTH]);
    yield { body, params: { world_from_camera: pose } };
  }
}
