// The X-rays that the user brought, and the geometry that was typed or dropped for them.

import { quantiles, readResult } from "./arrays.js";
import { send } from "./client.js";
import { element, typedJson } from "./dom.js";
import { cross, matrixOf } from "./poses.js";
import { View } from "./register-view.js";
import { WindowedImage } from "./window.js";

const CARM_FIELDS = {
  primary: ["LAO °", "Primary angle"],
  secondary: ["CRA °", "Secondary angle"],
  sid: ["SID mm", "Source to detector"],
  sod: ["SOD mm", "Source to isocentre"],
  pixel: ["Pixel mm", "Pixel size at the detector"],
};
const LEAST_TRANSMISSION = 1e-5;
const IDENTITY = [0, 0, 0, 0, 0, 0, 1];

/** The page works in LPS. This takes points to a frame, and back. */
const frameChange = (frame) => new DOMMatrix().scale(frame === "RAS" ? -1 : 1);

/** The same motion in the other of LPS and `frame`. */
export const reframed = (pose, frame) =>
  frameChange(frame).multiply(pose).multiply(frameChange(frame));

function carmFields({ name }, index) {
  const field = ([key, [short, title]]) => {
    const ariaLabel = `${title} of ${name}`;
    const input = element("input", { type: "number", step: "any", name: `${key}_${index}` });
    Object.assign(input, { ariaLabel }).dataset.key = key;
    return element("label", { title }, short, input);
  };
  const legend = element("legend", {}, `${index + 1}. ${name}`);
  return element("fieldset", {}, legend, ...Object.entries(CARM_FIELDS).map(field));
}

/** A 3x4 or 4x4 of numbers that neither scales nor mirrors, or else an error. */
function rigidMatrix(rows, source) {
  const numbers = [rows].flat(2);
  const isMatrix = [12, 16].includes(numbers.length) && numbers.every(Number.isFinite);
  const [a, b, c] = [0, 4, 8].map((at) => numbers.slice(at, at + 3));
  const isUnit = (axis) => Math.abs(Math.hypot(...axis) - 1) < 1e-3;
  const isThird = cross(a, b).every((part, axis) => Math.abs(part - c[axis]) < 1e-3);
  if (isMatrix && isThird && [a, b, c].every(isUnit)) return matrixOf(numbers);
  throw new Error(`The pose in ${source} must be a rigid 4x4 or 3x4 matrix, row by row.`);
}

class Xray {
  constructor(title, levels, view) {
    Object.assign(this, { title, levels, view });
    // A detector's linear signal is dark over most of a torso, though nowhere zero.
    const [darkest, dark, white] = quantiles(levels, [0.02, 0.25, 0.998]);
    this.setLogarithm(darkest > 0 && dark < 0.08 * white);
  }

  /** The `image` shows the grey levels, or else the attenuation that they would stand for. */
  setLogarithm(isLogarithm) {
    const [white] = quantiles(this.levels, [1]);
    const attenuation = (level) => -Math.log(Math.max(level / white, LEAST_TRANSMISSION));
    const values = isLogarithm ? this.levels.map(attenuation) : this.levels;
    this.image = new WindowedImage().setValues(values, this.view.size);
    this.isLogarithm = isLogarithm;
  }
}

export class Study {
  files = [];

  constructor(bench) {
    this.shots = bench.find("#shots");
    this.text = bench.fields.params;
  }

  setFiles(files) {
    this.files = files;
    this.shots.replaceChildren(...files.map(carmFields));
  }

  /** Takes the views from a JSON file. Gives its `pose` in LPS, if any, and `warnings`. */
  async readJson(file) {
    const content = typedJson(await file.text(), file.name, { mayBeList: true });
    // The `views` of an answer have its pose in them already.
    if (content.world_from_volume)
      return { pose: reframed(rigidMatrix(content.world_from_volume, file.name), content.frame) };
    const { initial, ...given } = Array.isArray(content) ? { views: content } : content;
    if (!given.views && !initial)
      throw new Error(`${file.name} has no "views", "initial" or "world_from_volume".`);
    const pose = initial && reframed(rigidMatrix(initial, file.name), given.frame);
    const { views, frame, quantity, ...others } = given;
    if (views) this.text.value = JSON.stringify({ views, frame, quantity });
    const unused = Object.keys(others).join(", ");
    return { pose, warnings: unused ? [`Not used from ${file.name}: ${unused}.`] : [] };
  }

  get parts() {
    return this.files.map((file) => ["image", file]);
  }

  /** Typed `views` replace the C-arms' fields. An empty field is left to the file or the server. */
  get params() {
    const typed = typedJson(this.text.value, "The box of parameters");
    const carms = [...this.shots.children].map((shot) => {
      shot.disabled = "views" in typed;
      const filled = [...shot.elements].filter((field) => field.value);
      return { carm: Object.fromEntries(filled.map((it) => [it.dataset.key, it.valueAsNumber])) };
    });
    return { views: carms, ...typed };
  }

  /** Has the server read the files. Gives the `xrays` and `warnings`. */
  async read(path) {
    const { views, frame, quantity } = this.params;
    const params = { views, frame, quantity, poses: [IDENTITY], outputs: ["xrays"] };
    const request = { method: "POST", path: `${path}/score`, parts: this.parts, params };
    const { arrays, summary } = await readResult(await send(request));
    this.#showTags(summary.geometry ?? []);
    const xrays = summary.views.map(({ P, sid }, index) => {
      const { shape, values } = arrays[`xrays/${index}`];
      const size = shape.toReversed();
      const { name } = this.files[summary.views.length === this.files.length ? index : 0];
      const view = new View(matrixOf(P).multiply(frameChange(summary.frame)), sid, size);
      return new Xray(`${index + 1}. ${name}`, values, view);
    });
    return { xrays, warnings: summary.warnings };
  }

  #showTags(geometry) {
    for (const tags of geometry)
      for (const field of this.shots.children[tags.view]?.elements ?? [])
        field.placeholder = [tags[field.dataset.key] ?? ""].flat()[0];
  }
}
