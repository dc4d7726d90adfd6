// A scene's mesh, kept up to date by the patches of `mesh?since=`.
//
// Blocks are gathered into chunks, each with buffers of its own. So a patch uploads only the chunks
// that it touches, and a ray is tested only against those that it crosses.

import { SEQUENTIAL } from "./colors.js";
import * as THREE from "./three.module.js";

const CHUNK_BLOCKS = 8; // along a side
const DRAFT_POINTS = 40_000;
const COLORINGS = ["photos", "shaded", "height", "normals"];

const vertexShader = `
  uniform int coloring;
  uniform vec2 heights;
  uniform float pointSize;
  varying vec3 tint;
  varying vec2 level;
  void main() {
    vec4 seen = modelViewMatrix * vec4(position, 1.0);
    float facing = dot(normalMatrix * normal, normalize(normalize(-seen.xyz) + vec3(-0.3, 0.5, 0.0)));
    float light = 0.25 + 0.75 * max(facing, 0.0);
    tint = coloring == 0 ? color * (0.85 + 0.2 * light)
         : coloring == 1 ? vec3(0.84, 0.86, 0.9) * light
         : coloring == 2 ? vec3(0.5 + 0.5 * light) : 0.5 + 0.5 * normal;
    float height = (modelMatrix * vec4(position, 1.0)).y;
    level = vec2((height - heights.x) / (heights.y - heights.x), 0.5);
    gl_Position = projectionMatrix * seen;
    #ifdef POINTS
      gl_PointSize = clamp(pointSize / -seen.z, 1.0, 12.0);
      // Surfaces are invisible from behind, so their points must be too.
      if (dot(normalMatrix * normal, seen.xyz) > 0.0) gl_Position = vec4(2.0, 2.0, 2.0, 1.0);
    #endif
  }`;
const fragmentShader = `
  uniform int coloring;
  uniform sampler2D ramp;
  varying vec3 tint;
  varying vec2 level;
  void main() {
    gl_FragColor = vec4(coloring == 2 ? tint * texture2D(ramp, level).rgb : tint, 1.0);
  }`;

function geometryOf({ vertices, normals, colors }) {
  return new THREE.BufferGeometry()
    .setAttribute("position", new THREE.BufferAttribute(vertices, 3))
    .setAttribute("normal", new THREE.BufferAttribute(normals, 3))
    .setAttribute("color", new THREE.BufferAttribute(colors, 3, true));
}

function emptyArrays(count) {
  const [vertices, normals] = [new Float32Array(3 * count), new Float32Array(3 * count)];
  return { vertices, normals, colors: new Uint8Array(3 * count) };
}

function copyVertex(from, vertex, to, place) {
  for (let axis = 0; axis < 3; axis++) {
    to.vertices[3 * place + axis] = from.vertices[3 * vertex + axis];
    to.normals[3 * place + axis] = from.normals[3 * vertex + axis];
    to.colors[3 * place + axis] = from.colors[3 * vertex + axis];
  }
}

/**
 * Copies blocks, each a run of the triangles of some `source`, into one source of their own.
 * Vertices that were shared stay so.
 */
function gather(blocks) {
  const triangles = new Uint32Array(blocks.reduce((sum, { corners }) => sum + corners, 0));
  const taken = [];
  let at = 0;
  for (const { source, first, corners } of blocks) {
    const places = (source.places ??= new Int32Array(source.vertices.length / 3));
    for (let corner = first; corner < first + corners; corner++) {
      const vertex = source.triangles[corner];
      places[vertex] ||= taken.push(source, vertex) / 2; // from 1, so that 0 means not yet
      triangles[at++] = places[vertex] - 1;
    }
  }
  const gathered = { ...emptyArrays(taken.length / 2), triangles };
  for (let place = 0; place < taken.length / 2; place++) {
    const [source, vertex] = [taken[2 * place], taken[2 * place + 1]];
    copyVertex(source, vertex, gathered, place);
    source.places[vertex] = 0;
  }
  at = 0;
  for (const block of blocks) {
    Object.assign(block, { source: gathered, first: at });
    at += block.corners;
  }
  return gathered;
}

export class Surface {
  #chunks = new Map();
  #uniforms = {
    coloring: { value: 0 },
    heights: { value: new THREE.Vector2(0, 1) },
    pointSize: { value: 1 },
    ramp: { value: new THREE.DataTexture(new Uint8Array(SEQUENTIAL), 256, 1, THREE.RGBAFormat) },
  };
  #material = this.#materialWith({});
  #vertexSpacing = 0;
  meshes = new THREE.Group();
  /** An even sample of the vertices, which stands in for the mesh where drawing that is slow. */
  points = new THREE.Points(geometryOf(emptyArrays(0)), this.#materialWith({ POINTS: 1 }));
  triangles = 0;

  #materialWith(defines) {
    const shaders = { vertexShader, fragmentShader, vertexColors: THREE.VertexColors };
    return new THREE.ShaderMaterial({ ...shaders, uniforms: this.#uniforms, defines });
  }

  /** `heights` are the ends of the colour scale, along the stage's y. */
  setColoring(name, heights) {
    this.#uniforms.coloring.value = COLORINGS.indexOf(name);
    this.#uniforms.heights.value.fromArray(heights);
  }

  setFocalLength(pixels) {
    this.#uniforms.pointSize.value = 1.5 * this.#vertexSpacing * pixels;
  }

  /** `origin` is taken off every vertex, since WebGL's floats are too coarse for a UTM position. */
  applyPatch({ arrays, summary }, origin) {
    const source = {
      vertices: arrays.vertices.values.map((value, index) => value - origin[index % 3]),
      normals: arrays.normals.values,
      colors: arrays.colors?.values ?? new Uint8Array(arrays.normals.values.length),
      triangles: arrays.triangles.values,
    };
    const changed = new Set(summary.whole ? this.#chunks.keys() : []);
    for (const key of changed) this.#chunks.get(key).blocks.clear();
    const eachBlock = ({ values }, change) => {
      for (let index = 0; index < values.length / 3; index++) {
        const block = Array.from(values.subarray(3 * index, 3 * index + 3), Number);
        const key = block.map((part) => Math.floor(part / CHUNK_BLOCKS)).join();
        if (!this.#chunks.has(key)) this.#chunks.set(key, { blocks: new Map() });
        changed.add(key);
        change(this.#chunks.get(key).blocks, block.join(), index);
      }
    };
    let first = 0;
    eachBlock(arrays.removed_blocks, (blocks, key) => blocks.delete(key));
    eachBlock(arrays.blocks, (blocks, key, index) => {
      const corners = 3 * arrays.block_triangles.values[index];
      blocks.set(key, { source, first, corners });
      first += corners;
    });
    for (const key of changed) this.#rebuild(key);
    if (changed.size) this.#sample(summary.block_size / 8);
  }

  #rebuild(key) {
    const chunk = this.#chunks.get(key);
    if (chunk.mesh) {
      this.triangles -= chunk.arrays.triangles.length / 3;
      this.meshes.remove(chunk.mesh);
      chunk.mesh.geometry.dispose();
    }
    if (!chunk.blocks.size) return this.#chunks.delete(key);
    chunk.arrays = gather([...chunk.blocks.values()]);
    const geometry = geometryOf(chunk.arrays);
    geometry.setIndex(new THREE.BufferAttribute(chunk.arrays.triangles, 1));
    geometry.computeBoundingBox();
    geometry.boundingSphere = geometry.boundingBox.getBoundingSphere(new THREE.Sphere());
    chunk.mesh = new THREE.Mesh(geometry, this.#material);
    this.meshes.add(chunk.mesh);
    this.triangles += chunk.arrays.triangles.length / 3;
  }

  #sample(voxelSize) {
    const sources = [...this.#chunks.values()].map(({ arrays }) => arrays);
    const total = sources.reduce((sum, { vertices }) => sum + vertices.length / 3, 0);
    const step = Math.max(1, Math.ceil(total / DRAFT_POINTS));
    const sample = emptyArrays(Math.ceil(total / step));
    let [place, vertex] = [0, 0];
    for (const source of sources) {
      const count = source.vertices.length / 3;
      for (; vertex < count; vertex += step) copyVertex(source, vertex, sample, place++);
      vertex -= count;
    }
    this.#vertexSpacing = voxelSize * Math.sqrt(step);
    this.points.geometry.dispose();
    this.points.geometry = geometryOf(sample);
    this.points.frustumCulled = false;
  }

  /** The nearest point where a ray meets the front of the surface, in the stage's axes. */
  hit(raycaster) {
    const toLocal = new THREE.Matrix4().getInverse(this.meshes.matrixWorld);
    const [ray, scratch] = [raycaster.ray.clone().applyMatrix4(toLocal), new THREE.Vector3()];
    const crossed = this.meshes.children
      .filter(({ geometry }) => ray.intersectBox(geometry.boundingBox, scratch))
      .map((mesh) => ({ mesh, distance: mesh.geometry.boundingBox.distanceToPoint(ray.origin) }))
      .sort((a, b) => a.distance - b.distance);
    let nearest = { distance: Infinity };
    for (const { mesh, distance } of crossed) {
      if (distance > nearest.distance) break;
      const [found] = raycaster.intersectObject(mesh);
      if (found?.distance < nearest.distance) nearest = found;
    }
    return nearest.point;
  }
}
