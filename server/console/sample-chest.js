// A chest phantom in Hounsfield units, painted from ellipsoids. LPS millimetres about its centre.

import { npyFile } from "./sample-tools.js";

const SIZE = [176, 128, 176];
const SPACING_MM = 2;
const [AIR, LUNG, TISSUE, BLOOD, BONE] = [-1000, -820, 30, 60, 900];

/** Blends at the surface, so that the voxels do not show as steps. */
function paint(voxels, centre, radii, value) {
  const index = (mm, axis) => mm / SPACING_MM + (SIZE[axis] - 1) / 2;
  const [[x0, x1], [y0, y1], [z0, z1]] = centre.map((mm, axis) => [
    Math.max(0, Math.floor(index(mm - radii[axis], axis)) - 1),
    Math.min(SIZE[axis] - 1, Math.ceil(index(mm + radii[axis], axis)) + 1),
  ]);
  const [cx, cy, cz] = centre.map(index);
  const [rx, ry, rz] = radii.map((mm) => mm / SPACING_MM);
  const sharpness = Math.min(rx, ry, rz);
  for (let z = z0; z <= z1; z++)
    for (let y = y0; y <= y1; y++)
      for (let x = x0; x <= x1; x++) {
        const [u, v, w] = [(x - cx) / rx, (y - cy) / ry, (z - cz) / rz];
        const reach = Math.sqrt(u * u + v * v + w * w);
        const share = Math.min(1, (1 - reach) * sharpness + 0.5);
        const at = (z * SIZE[1] + y) * SIZE[0] + x;
        if (share > 0) voxels[at] += share * (value - voxels[at]);
      }
}

function tube(voxels, radius, value, pointAt) {
  for (let along = 0; along <= 1; along += 0.008)
    paint(voxels, pointAt(along), [radius, radius, radius], value);
}

function paintSide(voxels, side) {
  for (let rib = 0; rib < 10; rib++) {
    const girth = 0.5 + 0.5 * Math.sin(Math.min(1, rib / 6.5) * (Math.PI / 2));
    tube(voxels, 4.5, BONE, (along) => {
      const angle = 0.15 + 2.55 * along;
      const z = 132 - 25 * rib + 10 * Math.sin(5 * along) - 42 * along;
      return [side * 132 * girth * Math.sin(angle), 62 - 76 * girth * (1 - Math.cos(angle)), z];
    });
  }
  tube(voxels, 6, BONE, (t) => [side * (16 + 112 * t), -52 + 52 * t, 118 + 22 * t]);
  for (let branch = -3; branch <= 3; branch++)
    tube(voxels, 2.2, BLOOD, (t) => [
      side * (30 + (72 - 4 * Math.abs(branch)) * t),
      28 * t * Math.sin(2 * branch),
      30 + 24 * branch * t ** 1.5,
    ]);
}

export function chestPhantom() {
  const voxels = new Int16Array(SIZE[0] * SIZE[1] * SIZE[2]).fill(AIR);
  paint(voxels, [0, 0, -10], [158, 108, 330], TISSUE);
  for (const side of [-1, 1]) {
    paint(voxels, [side * 68, -4, 0], [56, 70, 132], LUNG);
    paint(voxels, [side * 58, -4, -128 - 6 * side], [74, 80, 58], TISSUE);
  }
  paint(voxels, [20, -28, -32], [58, 46, 52], BLOOD);
  tube(voxels, 8, AIR, (along) => [0, 4, 176 - 120 * along]);
  for (const side of [-1, 1]) paintSide(voxels, side);
  for (let z = -168; z <= 168; z += 25) {
    paint(voxels, [0, 50, z], [20, 16, 11], 0.7 * BONE);
    paint(voxels, [0, 68, z + 6], [32, 5, 5], BONE);
    paint(voxels, [0, 80, z - 4], [4, 14, 7], BONE);
  }
  const body = npyFile("phantom.npy", voxels, SIZE.toReversed());
  const origin = SIZE.map((count) => (-(count - 1) * SPACING_MM) / 2);
  return { body, params: { spacing: [SPACING_MM, SPACING_MM, SPACING_MM], origin } };
}
