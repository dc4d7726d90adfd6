// Which way is up in a scene. A tracked scene has its first camera's axes, however that was held.

import * as THREE from "./three.module.js";

const LEVEL_CONES = [40, 25, 15, 8]; // degrees
const LEAST_LEVEL_SHARE = 0.03;
const ROLL_VARIANCE = 0.01; // square radians

const cosine = (degrees) => Math.cos(THREE.Math.degToRad(degrees));
const column = (pose, index) => new THREE.Vector3().setFromMatrixColumn(pose, index);

/** People pitch a camera but seldom roll it, so up is square to the x axes of all its poses. */
function upOfCameras(poses) {
  const up = new THREE.Vector3();
  const scatter = new THREE.Matrix3().multiplyScalar(ROLL_VARIANCE * poses.length);
  for (const pose of poses) {
    const right = column(pose, 0).toArray();
    for (let at = 0; at < 9; at++) scatter.elements[at] += right[at % 3] * right[Math.floor(at / 3)];
    up.sub(column(pose, 1));
  }
  return up.applyMatrix3(new THREE.Matrix3().getInverse(scatter)).normalize();
}

/** Moves a guess to the mean normal of the floors and tables that roughly face that way. */
function levelled(guess, normals) {
  const normal = new THREE.Vector3();
  return LEVEL_CONES.reduce((up, degrees) => {
    const [sum, least] = [new THREE.Vector3(), cosine(degrees)];
    for (let at = 0; at < normals.count; at++)
      if (normal.fromBufferAttribute(normals, at).dot(up) > least) sum.add(normal);
    return sum.length() > LEAST_LEVEL_SHARE * normals.count ? sum.normalize() : up;
  }, guess);
}

/** `normals` is a BufferAttribute with a sample of the surface's. */
export function guessUp(poses, normals, isLidar) {
  if (!poses.length) return new THREE.Vector3(0, 0, 1);
  const up = levelled(isLidar ? column(poses[0], 2) : upOfCameras(poses), normals);
  if (!up.length()) return new THREE.Vector3(0, 0, 1);
  // A world that the user's own poses define nearly always has an upright axis.
  const hasOwnWorld = !poses[0].equals(new THREE.Matrix4());
  const axis = up.clone().divideScalar(1.4).round();
  return axis.length() === 1 && axis.dot(up) > cosine(hasOwnWorld ? 25 : 2) ? axis : up;
}
