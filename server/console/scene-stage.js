// A WebGL canvas with an orbiting camera. The stage's y is up, and `world` turns a scene to suit.

import { OrbitControls } from "./OrbitControls.js";
import { element } from "./dom.js";
import { ARROWS } from "./readout.js";
import * as THREE from "./three.module.js";

const SLOW_FRAME_MS = 70;
const REST_MS = 250;
const RADIANS_A_KEY = Math.PI / 24;
const FILLED_SHARE = 0.85;
const ZOOM_A_STEP = 1.25;
const ZOOM_KEYS = { "+": 1, "=": 1, "-": -1 };
export const UP = new THREE.Vector3(0, 1, 0);

const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

export class Stage {
  #scene = new THREE.Scene();
  #movedAt = -Infinity;
  #isStale = false;
  #isSlow = false;
  #drawn = null;
  world = new THREE.Group();
  camera = new THREE.PerspectiveCamera(50);
  isHeld = false;

  /**
   * view.prepare(draft, width, height) is called before each frame, view.steered() when the user
   * takes the camera, and view.rested() after the last frame of a change.
   */
  constructor(parent, view) {
    this.parent = parent;
    this.view = view;
    this.canvas = element("canvas");
    const context = this.canvas.getContext("webgl2", { preserveDrawingBuffer: true, alpha: false });
    if (!context) throw new Error("This view needs WebGL 2, which this browser has turned off.");
    this.renderer = new THREE.WebGLRenderer({ canvas: this.canvas, context });
    this.#scene.background = new THREE.Color("#1c2430");
    this.#scene.add(this.world);
    parent.append(this.canvas);
    parent.classList.add("steerable");

    this.controls = new OrbitControls(this.camera, parent);
    Object.assign(this.controls, { enableKeys: false, screenSpacePanning: true, zoomSpeed: 2 });
    this.controls.addEventListener("start", () => (this.isHeld = true));
    this.controls.addEventListener("end", () => (this.isHeld = false));
    this.controls.addEventListener("change", () => this.isHeld && this.#steered());
    parent.addEventListener("keydown", (event) => this.#takeKey(event));
    this.canvas.addEventListener("webglcontextrestored", () => this.draw());
    new ResizeObserver(() => this.draw()).observe(parent);
  }

  /** Puts the camera at `eye`, facing `target`, both in the stage's axes. */
  look(eye, target) {
    this.camera.position.copy(eye);
    this.controls.target.copy(target);
    this.controls.update();
    return this.draw();
  }

  /** Looks from `direction`, from the nearest place that has all the points in sight. */
  frame(points, direction) {
    const turn = new THREE.Matrix4().lookAt(direction, new THREE.Vector3(), UP);
    const back = turn.clone().transpose();
    const seen = points.map((point) => point.clone().applyMatrix4(back));
    const tangent = FILLED_SHARE * Math.tan(THREE.Math.degToRad(this.camera.fov / 2));
    const aspect = this.parent.clientWidth / this.parent.clientHeight || 1;
    // Two opposite sides of the view, each pushed against the points, meet at the eye.
    const meet = (axis, slope) => {
      const push = (sign) =>
        seen.reduce((most, it) => Math.max(most, sign * it[axis] + slope * it.z), -Infinity);
      return [(push(1) - push(-1)) / 2, (push(1) + push(-1)) / 2 / slope];
    };
    const [[x, zForWidth], [y, zForHeight]] = [meet("x", tangent * aspect), meet("y", tangent)];
    const eye = new THREE.Vector3(x, y, Math.max(zForWidth, zForHeight));
    const target = eye.clone().setZ(seen.reduce((sum, { z }) => sum + z, 0) / seen.length);
    return this.look(eye.applyMatrix4(turn), target.applyMatrix4(turn));
  }

  /** Moves the camera sideways until it orbits a point. */
  centreOn(point) {
    this.look(point.clone().sub(this.controls.target).add(this.camera.position), point);
    this.#steered();
  }

  orbit(right, down, zoomSteps) {
    const { target } = this.controls;
    const offset = new THREE.Spherical().setFromVector3(this.camera.position.clone().sub(target));
    offset.theta -= right * RADIANS_A_KEY;
    offset.phi -= down * RADIANS_A_KEY;
    offset.radius /= ZOOM_A_STEP ** zoomSteps;
    this.look(new THREE.Vector3().setFromSpherical(offset.makeSafe()).add(target), target);
    this.#steered();
  }

  /** The ray through a place, in CSS pixels from the top left. */
  rayAt(x, y) {
    const { clientWidth: width, clientHeight: height } = this.parent;
    const raycaster = new THREE.Raycaster();
    raycaster.setFromCamera({ x: (2 * x) / width - 1, y: 1 - (2 * y) / height }, this.camera);
    return raycaster;
  }

  /** Where a point of `world` shows, in CSS pixels. Null if it is behind the camera. */
  placeOf(point) {
    const { x, y, z } = this.world.localToWorld(point.clone()).project(this.camera);
    const { clientWidth: width, clientHeight: height } = this.parent;
    return Math.abs(z) < 1 ? [((x + 1) * width) / 2, ((1 - y) * height) / 2] : null;
  }

  /** Resolves once the canvas shows the present state in full. */
  draw() {
    this.#isStale = true;
    return (this.#drawn ??= this.#drawUntilCurrent());
  }

  #steered() {
    this.#movedAt = performance.now();
    this.view.steered();
    this.draw();
  }

  #takeKey(event) {
    const [turn, zoom] = [ARROWS[event.key], ZOOM_KEYS[event.key]];
    if ((!turn && !zoom) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    this.orbit(...(turn ?? [0, 0]), zoom ?? 0);
  }

  /** A device that draws the mesh slowly gets drafts while the camera moves. */
  async #drawUntilCurrent() {
    this.parent.ariaBusy = true;
    for (let showsDraft = false; this.#isStale || showsDraft; ) {
      await pause(0);
      const isMoving = this.isHeld || performance.now() - this.#movedAt < REST_MS;
      const draft = this.#isSlow && isMoving;
      if (draft && !this.#isStale) continue;
      this.#isStale = false;
      const start = performance.now();
      await this.#render((showsDraft = draft));
      if (!draft) this.#isSlow = performance.now() - start > SLOW_FRAME_MS;
    }
    this.#drawn = null;
    this.parent.ariaBusy = false;
    this.view.rested();
  }

  /** Waits for the GPU without blocking the page, so that frames never queue up behind a drag. */
  async #render(draft) {
    const { clientWidth: width, clientHeight: height } = this.parent;
    if (!width || !height) return;
    const ratio = Math.min(devicePixelRatio, 2);
    if (
      this.canvas.width !== Math.floor(width * ratio) ||
      this.canvas.height !== Math.floor(height * ratio)
    )
      this.renderer.setDrawingBufferSize(width, height, ratio);
    const distance = this.camera.position.distanceTo(this.controls.target);
    Object.assign(this.camera, {
      aspect: width / height,
      near: distance / 100,
      far: distance * 1e4,
    });
    this.camera.updateProjectionMatrix();
    this.view.prepare(draft, width, height);
    this.renderer.render(this.#scene, this.camera);

    const gl = this.renderer.getContext();
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    while (fence && gl.getSyncParameter(fence, gl.SYNC_STATUS) === gl.UNSIGNALED) await pause(4);
    gl.deleteSync(fence);
  }
}
