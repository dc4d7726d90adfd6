// One X-ray's geometry: where the world's points appear in it, and how a drag moves them.

import { about, applied, cross, matrixOf, rowsOf, shift } from "./poses.js";

const PIXELS_A_VOXEL = 1.5; // a finer render would show the edges of voxels
const MARGIN = 4; // pixels of a render round the volume, which its edges need

export class View {
  /** `projection` is the 3x4 P as a DOMMatrix, and `size` the X-ray's [width, height]. */
  constructor(projection, sid, size) {
    Object.assign(this, { projection, sid, size });
  }

  /** Null behind the source. */
  pixelOf(point) {
    const [u, v, depth] = applied(this.projection, point);
    return depth > 0 ? [u / depth, v / depth] : null;
  }

  /** At a point: the pixels to the right and down for each millimetre of motion, and the ray. */
  #axesAt(point) {
    const [u, v, depth] = applied(this.projection, point);
    const rows = rowsOf(this.projection).map((row) => row.slice(0, 3));
    const slope = (row, scaled) =>
      rows[row].map((part, axis) => (part - (scaled / depth) * rows[2][axis]) / depth);
    const [a, b] = [slope(0, u), slope(1, v)];
    return [a, b, cross(a, b)];
  }

  /** The shift across the ray that moves a point by so many pixels. */
  moving(point, [right, down]) {
    const pixelsFromMm = matrixOf(this.#axesAt(point).map((axis) => [...axis, 0]));
    return shift(applied(pixelsFromMm.inverse(), [right, down, 0]));
  }

  /** The shift that brings a point to the middle of the X-ray. */
  centering(point) {
    const [u, v, depth] = applied(this.projection, point);
    const offset = [u, v].map((scaled, axis) => (this.size[axis] - 1) / 2 - scaled / depth);
    return this.moving(point, offset);
  }

  /** The rotation about the ray through a point, in degrees clockwise in the picture. */
  turning(point, angle) {
    const ray = this.#axesAt(point)[2];
    return about(point, new DOMMatrix().rotateAxisAngle(...ray, angle));
  }

  /** The rotation out of the picture's plane, as of a ball that is rolled by so many degrees. */
  tilting(point, [right, down]) {
    const [a, b] = this.#axesAt(point);
    const axis = a.map((part, index) => part * down - b[index] * right);
    return about(point, new DOMMatrix().rotateAxisAngle(...axis, Math.hypot(right, down)));
  }

  /** The `low` and `high` corners of the part of the X-ray that a volume covers, or null. */
  boxOf(volume, pose) {
    if (!this.pixelOf(applied(pose, volume.center))) return null;
    const worldFromVoxel = pose.multiply(matrixOf(volume.world_from_voxel));
    const corner = (bits) => volume.size.map((side, axis) => ((bits >> axis) & 1) * side - 0.5);
    const pixels = [...Array(8).keys()].map((bits) =>
      this.pixelOf(applied(worldFromVoxel, corner(bits))),
    );
    const [low, high] = [0, 1].map((end) =>
      this.size.map((side, axis) => {
        const places = pixels.map((pixel) => pixel?.[axis] ?? end * side);
        return Math.max(0, Math.min(side, end ? Math.max(...places) : Math.min(...places)));
      }),
    );
    return high.every((end, axis) => end - low[axis] >= 1) ? { low, high } : null;
  }

  /**
   * A render of only that part, at most `longest` pixels a side. Gives its `size`, its `view` for
   * the API, and `xrayFromRender`; or null.
   */
  renderOf(volume, pose, longest) {
    const box = this.boxOf(volume, pose);
    if (!box) return null;
    const { low, high } = box;
    const extent = high.map((end, axis) => end - low[axis]);
    const center = applied(pose, volume.center);
    const voxelMm = Math.cbrt(volume.spacing.reduce((a, b) => a * b));
    const voxelPixels = voxelMm * Math.hypot(...this.#axesAt(center)[0]);
    const step = Math.max(voxelPixels / PIXELS_A_VOXEL, Math.max(...extent) / longest);
    const [left, top] = low.map((start) => start - MARGIN * step);
    const renderFromXray = matrixOf([1, 0, -left, 0, 0, 1, -top, 0, 0, 0, step, 0]);
    const P = rowsOf(renderFromXray.multiply(this.projection).multiply(pose)).slice(0, 3);
    return {
      size: extent.map((length) => Math.ceil(length / step) + 2 * MARGIN),
      view: { P, sid: this.sid },
      xrayFromRender: new DOMMatrix([step, 0, 0, step, left, top]),
    };
  }
}
