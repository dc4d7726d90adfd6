// A heightmap's estimate, and the observations that it is made of.

import { json, list, send } from "./client.js";
import { counted, element, keepChildren, rounded } from "./dom.js";
import { chooseFiles } from "./files.js";
import { freeName, Picker } from "./picker.js";
import { drawPng } from "./png.js";
import { sampleFiles } from "./samples.js";
import { Workbench } from "./workbench.js";

const bench = new Workbench("heightmap", {
  draw: (draft) => drawPng(bench, picture(draft)),
  open,
  sample,
  example: { path: "v1/heightmaps/NAME/estimate", params: { outputs: "hillshade", format: "png" } },
});
const picker = new Picker(bench, facts, describe);
bench.fields.beta.addEventListener("input", () => (bench.fields.measured.checked = false));
bench.find("#add-observations").onclick = () =>
  chooseFiles((files) => bench.act(() => observe(picker.chosen.path, files)));

export async function refresh() {
  await picker.refresh();
  if (!picker.chosen) bench.find("#observations").replaceChildren();
}

async function observationIds(path) {
  return (await list(`${path}/observations`)).map((observation) => observation.id);
}

/** With the ids, since a map with a `window` changes while its count stays the same. */
async function describe(path) {
  return { ...(await json({ path })), ids: await observationIds(path) };
}

function facts(map) {
  keepChildren(bench.find("#observations"), map.ids, observationRow);
  return {
    Cells: `${map.width} × ${map.height}`,
    "Cell size": map.cell_size.map((size) => rounded(size)).join(" × "),
    Heights: `${rounded(map.z_min)} to ${rounded(map.z_max)} m`,
    ...(map.crs ? { CRS: map.crs } : {}),
  };
}

function observationRow(id) {
  const remove = async () => {
    await send({ method: "DELETE", path: `${picker.chosen.path}/observations/${id}` });
    await picker.refresh();
  };
  const button = { type: "button", ariaLabel: `Remove ${id}`, onclick: () => bench.act(remove) };
  return element("li", {}, id, element("button", button, "Remove"));
}

function picture() {
  if (!picker.chosen) return null;
  const { path, description } = picker.chosen;
  const params = {
    outputs: bench.fields.output.value,
    ...(bench.fields.measured.checked ? {} : { beta: bench.number("beta") }),
    fill: bench.fields.fill.checked,
    format: "png",
  };
  return {
    request: { path: `${path}/estimate`, params },
    caption: () => counted(description.ids.length, "observation"),
  };
}

async function observe(path, files) {
  const taken = await observationIds(path);
  for (const file of files) {
    bench.say(`Adding ${file.name}…`);
    taken.push(freeName(file.name, taken));
    const request = { method: "PUT", path: `${path}/observations/${taken.at(-1)}`, body: file };
    bench.warn(await json(request));
    await picker.refresh();
  }
}

async function open(files, name = files[0].name) {
  bench.say(`Reading the grid of ${files[0].name}…`);
  await observe(await picker.create(name, { body: files[0] }), files);
}

async function sample() {
  await open([...(await sampleFiles("large/town/")).values()], "town");
}
