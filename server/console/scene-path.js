// The camera's path through a scene, with its lost frames and closed loops.

import { LineMaterial } from "./LineMaterial.js";
import { LineSegments2 } from "./LineSegments2.js";
import { LineSegmentsGeometry } from "./LineSegmentsGeometry.js";
import { element } from "./dom.js";
import * as THREE from "./three.module.js";

export const COLORS = { path: "#ffb454", lost: "#ff4d6a", loop: "#3ee6c4", camera: "#4da3ff" };
// What is drawn of the path shows through walls.
const ON_TOP = { depthTest: false, transparent: true };

function disc() {
  const canvas = element("canvas", { width: 32, height: 32 });
  const context = Object.assign(canvas.getContext("2d"), { fillStyle: "#fff", lineWidth: 5 });
  context.arc(16, 16, 13, 0, 2 * Math.PI);
  context.fill();
  context.stroke();
  return new THREE.CanvasTexture(canvas);
}

function lines(color, linewidth) {
  const material = Object.assign(new LineMaterial({ color, linewidth }), ON_TOP);
  return new LineSegments2(new LineSegmentsGeometry(), material);
}

function dots(color, size) {
  const looks = { color, size, sizeAttenuation: false, map: disc(), ...ON_TOP };
  return new THREE.Points(new THREE.BufferGeometry(), new THREE.PointsMaterial(looks));
}

/** For lines, each two points are one segment. */
function setPoints(object, points) {
  object.geometry.dispose();
  object.visible = points.length > 0;
  object.geometry = object.isPoints ? new THREE.BufferGeometry() : new LineSegmentsGeometry();
  if (object.isPoints) object.geometry.setFromPoints(points);
  else if (points.length) object.geometry.setPositions(points.flatMap((it) => it.toArray()));
}

/** Runs of lost frames, as {first, last}. */
function lostRuns(frames) {
  const runs = [];
  frames.forEach(({ status }, index) => {
    if (status !== "lost") return;
    if (runs.at(-1)?.last === index - 1) runs.at(-1).last = index;
    else runs.push({ first: index, last: index });
  });
  return runs;
}

export class Path {
  #parts = {
    path: lines(COLORS.path, 2.5),
    gaps: lines(COLORS.lost, 1.5),
    loops: lines(COLORS.loop, 3),
    camera: lines(COLORS.camera, 1.5),
    loopEnds: dots(COLORS.loop, 12),
    losses: dots(COLORS.lost, 15),
  };
  group = new THREE.Group().add(...Object.values(this.#parts));
  /** Each frame's pose, less the origin. */
  poses = [];
  /** Lost runs and closed loops, as {color, text, frames}. */
  events = [];

  constructor() {
    Object.values(this.#parts).forEach((part, order) =>
      Object.assign(part, { renderOrder: order + 1, frustumCulled: false, visible: false }),
    );
  }

  position(frame) {
    return new THREE.Vector3().setFromMatrixPosition(this.poses[frame]);
  }

  setSize(width, height) {
    for (const { material } of Object.values(this.#parts)) material.resolution?.set(width, height);
  }

  update({ frames, loops }, origin, description) {
    const toOrigin = new THREE.Matrix4().makeTranslation(...origin.map((part) => -part));
    this.poses = frames.map(({ world_from_camera: rows }) =>
      new THREE.Matrix4().set(...rows.flat()).premultiply(toOrigin),
    );
    const at = (frame) => this.position(frame);
    const placed = frames.flatMap(({ status }, index) => (status === "lost" ? [] : [index]));
    const steps = placed.slice(1).map((frame, index) => [placed[index], frame]);
    const runs = lostRuns(frames);
    setPoints(
      this.#parts.path,
      steps
        .filter(([from, to]) => to === from + 1)
        .flat()
        .map(at),
    );
    setPoints(
      this.#parts.gaps,
      steps
        .filter(([from, to]) => to > from + 1)
        .flat()
        .map(at),
    );
    setPoints(
      this.#parts.losses,
      runs.map(({ first }) => at(first)),
    );
    setPoints(this.#parts.loops, loops.flat().map(at));
    setPoints(this.#parts.loopEnds, loops.flat().map(at));
    setPoints(this.#parts.camera, frames.length ? this.#cameraOutline(description) : []);

    const loss = ({ first, last }) => {
      const which = first === last ? `Frame ${first}` : `Frames ${first} to ${last}`;
      const reason = frames[first].reason?.replaceAll("_", " ") ?? "no pose";
      return { color: COLORS.lost, text: `${which} lost: ${reason}`, frames: [first] };
    };
    const loop = ([earlier, later]) => {
      const text = `Loop from frame ${later} back to ${earlier}`;
      return { color: COLORS.loop, text, frames: [later, earlier] };
    };
    this.events = [...runs.map(loss), ...loops.map(loop)].sort((a, b) => a.frames[0] - b.frames[0]);
  }

  /** The latest frame's pyramid. */
  #cameraOutline({ camera, max_depth: reach }) {
    const placed = (point) =>
      new THREE.Vector3(...point).multiplyScalar(reach / 25).applyMatrix4(this.poses.at(-1));
    const apex = [0, 0, 0];
    const [fx, , , , fy] = camera.K.flat();
    const [x, y] = [camera.width / fx / 2, camera.height / fy / 2];
    const corners = [
      [-x, -y, 1],
      [x, -y, 1],
      [x, y, 1],
      [-x, y, 1],
    ];
    return corners
      .flatMap((corner, side) => [apex, corner, corner, corners.at(side - 1)])
      .map(placed);
  }
}
