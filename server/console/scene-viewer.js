// A scene's surface and path on a stage: which way is up, where to look from, and what is where.

import { quantiles } from "./arrays.js";
import { Path } from "./scene-path.js";
import { Stage, UP } from "./scene-stage.js";
import { Surface } from "./scene-surface.js";
import { guessUp } from "./scene-up.js";
import * as THREE from "./three.module.js";

const NEAR_PIXELS = 9;
const FRAMED_POINTS = 2000;
const RAISED_BY = Math.PI / 18;
const STEEPEST = Math.PI / 5; // from straight above
// Stray pieces of surface must decide neither the view nor the colour scale.
const BULK = [0.01, 0.99];

const column = (pose, index) => new THREE.Vector3().setFromMatrixColumn(pose, index);

export class Viewer {
  surface = new Surface();
  path = new Path();
  /** The scene's position that is drawn at zero. */
  origin = [0, 0, 0];
  #up = new THREE.Vector3(0, 0, 1);
  #bulk = [];

  constructor(parent, { steered, rested }) {
    const prepare = (draft, width, height) => {
      this.surface.meshes.visible = !draft;
      this.surface.points.visible = draft;
      const { canvas, camera } = this.stage;
      this.surface.setFocalLength((camera.projectionMatrix.elements[5] * canvas.height) / 2);
      this.path.setSize(width, height);
    };
    this.stage = new Stage(parent, { prepare, steered, rested });
    this.stage.world.add(this.surface.meshes, this.surface.points, this.path.group);
  }

  /**
   * `up` is three numbers, null to guess it, or undefined to keep it. Gives the range of the
   * surface's heights.
   */
  orient(up, description) {
    this.description = description;
    const { position, normal } = this.surface.points.geometry.attributes;
    if (up !== undefined)
      this.#up = up ? new THREE.Vector3(...up) : guessUp(this.path.poses, normal);
    this.stage.world.quaternion.setFromUnitVectors(this.#up, UP);
    this.stage.world.updateMatrixWorld(true);
    const sample = position.clone();
    this.stage.world.matrixWorld.applyToBufferAttribute(sample);
    const along = (axis) => sample.array.filter((_, index) => index % 3 === axis);
    const ranges = [0, 1, 2].map((axis) => quantiles(along(axis), BULK));
    const box = new THREE.Box3(
      ...[0, 1].map((end) => new THREE.Vector3(...ranges.map((it) => it[end]))),
    );
    const count = Math.min(FRAMED_POINTS, sample.count);
    const spread = (_, index) =>
      new THREE.Vector3().fromBufferAttribute(sample, Math.floor((index * sample.count) / count));
    this.#bulk = Array.from({ length: count }, spread).filter((point) => box.containsPoint(point));
    return sample.count ? ranges[1] : [0, 1];
  }

  /** How far along the up direction the origin lies. */
  get originHeight() {
    return new THREE.Vector3(...this.origin).dot(this.#up);
  }

  /** A frame's position and its viewing direction, in the stage's axes. */
  #sight(frame) {
    const pose = this.stage.world.matrixWorld.clone();
    pose.multiply(this.path.poses.at(frame) ?? new THREE.Matrix4());
    return [column(pose, 3), column(pose, 2)];
  }

  /** From a little behind and above a frame's camera. */
  lookOver(frame) {
    const [position, forward] = this.#sight(frame);
    const length = this.description.max_depth / 4;
    const eye = position
      .clone()
      .addScaledVector(forward, -length)
      .addScaledVector(UP, length / 3);
    this.stage.look(eye, position.addScaledVector(forward, length));
  }

  /** Shows all of the scene: from straight above, or from behind and above its cameras. */
  lookAtAll(fromAbove) {
    if (!this.#bulk.length) return this.lookOver(-1);
    const sights = this.path.poses.map((_, frame) => this.#sight(frame));
    const back = sights.reduce((sum, [, forward]) => sum.sub(forward), new THREE.Vector3());
    const direction = new THREE.Spherical().setFromVector3(back);
    // A camera that looked all round has walls on every side, which must be looked over.
    const roundness = 1 - back.clone().setY(0).length() / sights.length;
    const polar = Math.min(direction.phi, Math.PI / 2) - RAISED_BY;
    direction.phi = fromAbove ? 1e-3 : Math.max(STEEPEST, polar - (roundness * Math.PI) / 4);
    direction.radius = 1;
    const points = [...this.#bulk, ...sights.map(([position]) => position)];
    this.stage.frame(points, new THREE.Vector3().setFromSpherical(direction));
  }

  /** The point of the surface at a place on the screen, in the stage's axes. */
  pointAt(x, y) {
    return this.surface.hit(this.stage.rayAt(x, y));
  }

  /** A point of the stage in the scene's own coordinates. */
  inScene(point) {
    const local = this.stage.world.worldToLocal(point.clone());
    return local.toArray().map((part, axis) => part + this.origin[axis]);
  }

  /** Of these frames, the one that is drawn nearest to a place, if any is near. */
  frameAt(x, y, frames) {
    let best = { gap: NEAR_PIXELS };
    for (const frame of this.path.group.visible ? frames : []) {
      const place = this.stage.placeOf(this.path.position(frame));
      const gap = place ? Math.hypot(place[0] - x, place[1] - y) : Infinity;
      if (gap < best.gap) best = { gap, frame };
    }
    return best.frame;
  }
}
