// A heightmap's estimate, and the observations that it is made of.

import { json, list, send } from "./client.js";
import { chooseFiles, counted, element, keepChildren, rounded } from "./dom.js";
import { freeName, Picker } from "./picker.js";
import { townGrid, townSurveys } from "./sample-town.js";
import { Workbench } from "./workbench.js";

let observations = [];

const bench = new Workbench("heightmap", {
  picture,
  open,
  sample,
  example: { path: "v1/heightmaps/NAME/estimate", params: { outputs: "hillshade", format: "png" } },
});
const picker = new Picker(bench, async (path, map) => {
  observations = (await list(`${path}/observations`)).map((observation) => observation.id);
  keepChildren(bench.find("#observations"), observations, observationRow);
  return {
    Cells: `${map.width} × ${map.height}`,
    "Cell size": [map.cell_size].flat().map((size) => rounded(size)).join(" × "),
    Heights: `${rounded(map.z_min)} to ${rounded(map.z_max)} m`,
    ...(map.crs ? { CRS: map.crs } : {}),
  };
});
bench.find("#add-observations").onclick = () =>
  chooseFiles((files) => bench.act(() => observe(picker.chosen.path, files)));

export async function refresh() {
  await picker.refresh();
  if (!picker.chosen) bench.find("#observations").replaceChildren();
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
  const params = {
    outputs: bench.fields.output.value,
    beta: bench.number("beta"),
    fill: bench.fields.fill.checked,
    format: "png",
  };
  return {
    request: { path: `${picker.chosen.path}/estimate`, params },
    caption: counted(observations.length, "observation"),
  };
}

async function observe(path, files) {
  const taken = (await list(`${path}/observations`)).map((observation) => observation.id);
  for (const file of files) {
    bench.say(`Adding ${file.name}…`);
    taken.push(freeName(file.name, taken));
    bench.warn(await json({ method: "PUT", path: `${path}/observations/${taken.at(-1)}`, body: file }));
    await picker.refresh();
  }
}

async function open(files) {
  bench.say(`Reading the grid of ${files[0].name}…`);
  await observe(await picker.create(files[0].name, { body: files[0] }), files);
}

async function sample() {
  bench.say("Making a town…");
  await observe(await picker.create("town", { params: townGrid }), townSurveys(5));
}
