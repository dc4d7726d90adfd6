// Which way is up in a scene. A tracked scene has its first camera's axes, however that was held.

import * as THREE from "./three.module.js";

const LEVEL_CONES = [40, 25, 15, 8]; // degrees
const LEAST_LEVEL_SHARE = 0.03;
const ROLL_VARIANCE = 0.01; // square radians

const cosine = (degrees) => Math.cos(THREE.Math.degToRad(degrees));
const column = (pose, index) => new THREE.Vector3().setFromMatrixColumn(pose, index);

/**
 * Two guesses. People pitch a camera but seldom roll it, so the first is square to the x axes of
 * all its poses. The second is the mean of the camera's own up.
 */
function upsOfCamera(poses) {
  const mean = new THREE.Vector3();
  const scatter = new THREE.Matrix3().multiplyScalar(ROLL_VARIANCE * poses.length);
  for (const pose of poses) {
    const right = column(pose, 0).toArray();
    for (let at = 0; at < 9; at++)
      scatter.elements[at] += right[at % 3] * right[Math.floor(at / 3)];
    mean.sub(column(pose, 1));
  }
  return [mean.clone().applyMatrix3(new THREE.Matrix3().getInverse(scatter)), mean];
}

/** Moves a guess to the mean normal of the floors and tables that face about that way. */
function levelled(guess, normals) {
  const normal = new THREE.Vector3();
  let found = { up: guess.normalize() };
  for (const degrees of LEVEL_CONES) {
    const [sum, least] = [new THREE.Vector3(), cosine(degrees)];
    for (let at = 0; at < normals.count; at++)
      if (normal.fromBufferAttribute(normals, at).dot(found.up) > least) sum.add(normal);
    const share = sum.length() / normals.count;
    if (!(share > LEAST_LEVEL_SHARE)) return { up: guess, share: 0 };
    found = { up: sum.normalize(), share };
  }
  return found;
}

/** `normals` is a BufferAttribute with a sample of the surface's. */
export function guessUp(poses, normals) {
  if (!poses.length) return new THREE.Vector3(0, 0, 1);
  const guesses = upsOfCamera(poses);
  const [{ up }] = guesses.map((it) => levelled(it, normals)).sort((a, b) => b.share - a.share);
  if (!up.length()) return new THREE.Vector3(0, 0, 1);
  // A world that the user's own poses define nearly always has an upright axis.
  const hasOwnWorld = column(poses[0], 1).y < cosine(1);
  const axis = up.clone().divideScalar(1.4).round();
  return axis.length() === 1 && axis.dot(up) > cosine(hasOwnWorld ? 25 : 2) ? axis : up;
}
