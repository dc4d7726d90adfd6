// A heightmap's observations: adding files as such, and the list in which they are hidden or removed.

import { json, list, send } from "./client.js";
import { counted, element, keepChildren } from "./dom.js";
import { pathOf } from "./files.js";
import { freeName } from "./picker.js";

const SIDECAR = /\.(aux\.xml|msk|prj|wld|tfw|tifw|pgw|jgw)$/i;
const ELEVATION = /\.(tiff?|asc|hgt|xyz|la[sz]|ply|pcd|npy|png)(\.gz|\.zst)?$/i;
const PLACINGS = { offset: { offset: "auto" }, align: { align: true } };

export async function observationIds(path) {
  return (await list(`${path}/observations`)).map(({ id }) => id);
}

/** Each file with those beside it that describe it. A folder may hold other files too. */
function withSidecars(files) {
  const isData = (file) =>
    pathOf(file) === file.name ? !SIDECAR.test(file.name) : ELEVATION.test(file.name);
  const describes = (sidecar, file) =>
    SIDECAR.test(sidecar.name) &&
    [pathOf(file), pathOf(file).replace(/\.\w+$/, "")].includes(
      pathOf(sidecar).replace(SIDECAR, ""),
    );
  const data = files.filter(isData);
  if (!data.length)
    throw new Error(`${files[0].name} is no elevation model or cloud, nor is any other file here.`);
  return data.map((file) => ({
    file,
    sidecars: files.filter((sidecar) => describes(sidecar, file)),
  }));
}

const partsOf = (name, { file, sidecars }) => [
  [name, file],
  ...sidecars.map((it) => ["sidecar", it]),
];

export class Observations {
  /** The ids that the picture leaves out. */
  hidden = new Set();

  constructor(bench, picker) {
    this.bench = bench;
    this.picker = picker;
  }

  /** Makes a map that covers all the files, and adds them. */
  async createMap(files, name) {
    const inputs = withSidecars(files);
    const { value } = this.bench.fields.cell_size;
    this.bench.say("Reading the files' grids…");
    const parts = inputs.flatMap((input) => partsOf("template", input));
    const request = { parts, params: value ? { cell_size: Number(value) } : {} };
    const path = await this.picker.create(name ?? inputs[0].file.name, request).catch((error) => {
      // To the server these files are templates, which it counts from 1.
      const fileOf = (words, number = 1) => inputs[number - 1]?.file.name ?? words;
      const cause = error.message.replace(/\b(?:the template|template (\d+))\b/g, fileOf);
      throw new Error(`No map was made: ${cause}`);
    });
    await this.add(path, files);
  }

  async add(path, files) {
    const { bench } = this;
    bench.notices.verdict(null);
    const taken = await observationIds(path);
    for (const input of withSidecars(files)) {
      const { name } = input.file;
      const params = (taken.length && PLACINGS[bench.fields.placing.value]) || {};
      bench.say(`Adding ${name}…`);
      taken.push(freeName(name, taken));
      const request = { method: "PUT", path: `${path}/observations/${taken.at(-1)}` };
      try {
        this.#report(name, await json({ ...request, params, parts: partsOf("height", input) }));
      } catch (error) {
        bench.notices.add({ errors: [`${name} was not added: ${error.message}`] });
      }
    }
    await this.picker.refresh();
  }

  #report(name, summary) {
    const warnings = summary.warnings.map((text) => `${name}: ${text}`);
    if (summary.outside)
      warnings.push(
        `${name} is cut to this map: ${counted(summary.outside, "pixel")} or points lie outside it. ` +
          "Drop all the files together to make a map that covers them.",
      );
    this.bench.warn({ warnings });
    if (!summary.verdict) return;
    const shift = summary.shift?.map((part) => part.toPrecision(3)).join(", ") ?? "none";
    // The other files' reasons stay in sight as warnings.
    this.bench.notices.verdict(summary, `The alignment of ${name}`, {
      "Shift in x, y and z": shift,
    });
  }

  show({ ids, mode }) {
    for (const id of this.hidden) if (!ids.includes(id)) this.hidden.delete(id);
    for (const row of keepChildren(this.bench.find("#observations"), ids, (id) => this.#row(id))) {
      const checked = !this.hidden.has(row.dataset.key);
      Object.assign(row.querySelector("input"), { checked, disabled: mode === "robot" });
    }
    keepChildren(this.bench.fields.observation, ids, (id) => element("option", {}, id));
  }

  #row(id) {
    const oninput = ({ target }) => this.hidden[target.checked ? "delete" : "add"](id);
    const box = element("input", { type: "checkbox", ariaLabel: `Show ${id}`, oninput });
    const onclick = () => this.bench.act(() => this.#delete(id));
    const button = element(
      "button",
      { type: "button", ariaLabel: `Delete ${id}`, onclick },
      "Delete",
    );
    return element(
      "li",
      {},
      element("label", { title: "Untick to see the surface without it" }, box, id),
      button,
    );
  }

  async #delete(id) {
    if (!confirm(`Delete the observation ${id} from the server, for good?`)) return;
    await send({ method: "DELETE", path: `${this.picker.chosen.path}/observations/${id}` });
    await this.picker.refresh();
  }
}
