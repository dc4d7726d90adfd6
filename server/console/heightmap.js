// A heightmap's estimate on a map. A large one is read as a coarse overview, with the part in view
// over it in as much detail as the zoom needs.

import { readResult } from "./arrays.js";
import { curlCommand, send } from "./client.js";
import { counted, element, rounded, showFacts } from "./dom.js";
import { canvasBlob, chooseFiles } from "./files.js";
import { GridMap } from "./heightmap-map.js";
import { observationIds, Observations } from "./heightmap-observations.js";
import { Profile } from "./heightmap-profile.js";
import { extent, LAYERS, rampOf, Raster, strideFor, unitsOf } from "./heightmap-raster.js";
import { describeWithVersion, Picker } from "./picker.js";
import { sampleFiles } from "./samples.js";
import { Workbench } from "./workbench.js";

const PICTURE_CELLS = 500_000;
const RESTING_MS = 200;
const SAVED_AS = "estimate.safetensors";

const bench = new Workbench("heightmap", {
  draw,
  probe,
  downloads,
  open: (files) => observations.createMap(files),
  sample: async () =>
    observations.createMap([...(await sampleFiles("large/town/")).values()], "town"),
  example: { path: "v1/heightmaps/NAME/estimate", params: { outputs: "hillshade", format: "png" } },
});
const { fields } = bench;
const picker = new Picker(bench, facts, describe);
const observations = new Observations(bench, picker);
const map = new GridMap(bench.picture, () => bench.draw());
bench.find(".stage").after(bench.find(".profile"));
const profile = new Profile(bench.find(".profile"), map, () => bench.draw());

/** What is on the map: {path, description, params, layer, units, overview, detail, ramp}. */
let shown = null;
/** What was last read of each kind, under a key for all that it depends on. */
const kept = {};

export const refresh = () => picker.refresh();

async function describe(path) {
  const description = await describeWithVersion(path);
  const known = picker.chosen?.description;
  return {
    ...description,
    ids: known?.etag === description.etag ? known.ids : await observationIds(path),
  };
}

function facts(description, heights = "…") {
  return {
    Cells: `${description.width} × ${description.height}`,
    "Cell size": description.cell_size.map((size) => rounded(size)).join(" × "),
    CRS: description.crs ?? "none",
    Heights: heights,
  };
}

function estimateParams(layer) {
  const outputs = new Set(["height", "low", "high", "hillshade", LAYERS[layer].output ?? layer]);
  return {
    outputs: [...outputs].join(),
    ...(layer === "difference" && { observation: fields.observation.value }),
    ...(observations.hidden.size && { without: [...observations.hidden].join() }),
    ...(!fields.measured.checked && { beta: bench.number("beta") }),
    ...(fields.fill.checked && { fill: true }),
  };
}

function requestFor({ path, params }, bounds, stride) {
  const part = {
    ...(bounds && { bounds: bounds.map((at) => rounded(at, 12)).join() }),
    ...(stride > 1 && { stride }),
  };
  return { path: `${path}/estimate`, params: { ...params, ...part } };
}

async function read(request) {
  return new Raster(await readResult(await send(request)), request);
}

/** Reads what a picture needs, and shows its command. */
async function readPicture(kind, view, bounds, stride) {
  const request = requestFor(view, bounds, stride);
  const key = JSON.stringify([view.description.etag, request]);
  if (kept[kind]?.key !== key) {
    kept[kind] = { key, raster: new Raster(await bench.fetch(request, SAVED_AS), request) };
    kept.inCommand = kept[kind].raster;
  }
  return kept[kind].raster;
}

async function draw() {
  const isAnother = picker.chosen?.description.lineage !== shown?.description.lineage;
  if (isAnother) {
    observations.hidden.clear();
    fields.profile.checked = false;
  }
  if (!fields.profile.checked) profile.close();
  observations.show(picker.chosen?.description ?? { ids: [] });
  const layer =
    fields.layer.value === "difference" && !fields.observation.value
      ? "height"
      : fields.layer.value;
  bench.find("#compared").hidden = layer !== "difference";
  if (!picker.chosen) {
    shown = null;
    bench.notices.verdict(null);
    return bench.showNothing();
  }

  const { description } = picker.chosen;
  const view = { ...picker.chosen, layer, params: estimateParams(layer) };
  const stride = strideFor(description, description.bounds, PICTURE_CELLS);
  view.overview = await readPicture("overview", view, null, stride);
  view.units = unitsOf(view.overview.summary, description);
  if (isAnother) {
    const sides = view.overview.summary.ground_cell_size;
    map.reset(
      description,
      sides.map((side) => (side * view.units.metres) / stride),
    );
  }
  if (view.overview !== shown?.overview) show(view);
  map.cover(description.bounds);

  const box = map.visibleBox;
  const finer = box && strideFor(description, box, PICTURE_CELLS);
  if (bench.stale) return;
  view.detail = box && finer < stride ? await readPicture("detail", view, box, finer) : null;
  show(view);
  if (fields.profile.checked) await measureProfile(view);
}

function show(view) {
  const { description, layer, units, overview, detail } = (shown = view);
  const finest = detail ?? overview;
  const box = fields.span.value === "view" && !bench.picture.hidden && map.visibleBox;
  const { inPreview } = LAYERS[layer];
  const spanned = box ? finest.valuesIn(layer, box) : (inPreview ? finest : overview).values(layer);
  const ramp = rampOf(layer, spanned, units);
  for (const [level, raster] of [overview, detail].entries())
    map.setPicture(level, raster?.picture(layer, ramp), raster?.summary.bounds);
  const [low, high] = extent(overview.arrays.height);
  const hasHeights = low <= high;
  view.ramp = ramp;
  bench.legend(...(hasHeights || detail ? [ramp] : []));
  if (kept.inCommand !== finest) bench.command.show(curlCommand(finest.request, SAVED_AS));
  kept.inCommand = finest;

  const range = `${overview.stride > 1 ? "about " : ""}${low.toFixed(units.decimals)} to ${units.length(high)}`;
  showFacts(bench.find(".resources .facts"), facts(description, hasHeights ? range : "none"));
  const total = counted(description.ids.length, "observation");
  const caption = [
    view.params.without ? `${finest.summary.observations} of ${total}` : total,
    finest.stride > 1 && `preview at 1/${finest.stride} resolution`,
  ];
  const warnings = [...finest.summary.warnings];
  if (inPreview && finest.stride > 1)
    warnings.push(`In a preview, ${inPreview}. Zoom in, or rest the cursor on a cell to read it.`);
  bench.show(caption.filter(Boolean).join(" · "), warnings);
}

async function measureProfile(view) {
  if (profile.root.hidden) profile.open();
  const key = JSON.stringify([view.description.etag, view.params, profile.line]);
  if (kept.profile === key && profile.samples.length) return;
  const readPiece = (bounds, stride) =>
    bench.stale ? null : read(requestFor(view, bounds, stride));
  kept.profile = null;
  profile.root.classList.add("measuring");
  if (await profile.measure(view.description, view.units, readPiece)) kept.profile = key;
  profile.root.classList.remove("measuring");
}

/** A preview's value is marked as such, until the cursor rests and the cell itself has been read. */
function probe(x, y) {
  if (!shown) return null;
  const position = map.positionAt(x, y);
  const { origin, cell_size: size, bounds } = shown.description;
  const decimals = Math.max(0, 1 - Math.floor(Math.log10(Math.min(...size))));
  const place = position.map((at, axis) => `${"xy"[axis]} ${at.toFixed(decimals)}`).join(", ");
  clearTimeout(kept.timer);
  if (position.some((at, axis) => at < bounds[axis] || at >= bounds[2 + axis]))
    return `${place}: outside the map`;
  const rasters = [
    kept.cell?.overview === shown.overview && kept.cell.raster,
    shown.detail,
    shown.overview,
  ];
  const raster = rasters.find((each) => each && each.cellAt(position) >= 0);
  if (raster?.stride !== 1) {
    const middle = position.map(
      (at, axis) =>
        origin[axis] + (Math.floor((at - origin[axis]) / size[axis]) + 0.5) * size[axis],
    );
    const around = [-1, 1].flatMap((sign) => middle.map((at, axis) => at + sign * size[axis]));
    kept.timer = setTimeout(() => readCell(shown, around), RESTING_MS);
  }
  return raster
    ? `${place}: ${raster.stride > 1 ? "about " : ""}${cellText(raster, raster.cellAt(position))}`
    : place;
}

async function readCell(view, bounds) {
  // If the server refuses, the preview's value stands, and the next drawing says why.
  const raster = await read(requestFor(view, bounds, 1)).catch(() => null);
  if (!raster) return;
  kept.cell = { overview: view.overview, raster };
  bench.readout.refresh();
}

function cellText(raster, cell) {
  const { layer, units } = shown;
  const [height, low, high] = ["height", "low", "high"].map((name) => raster.arrays[name][cell]);
  if (Number.isNaN(height)) return "no data";
  const isPreview = raster.stride > 1;
  const interval = `(${low.toFixed(units.decimals)} to ${high.toFixed(units.decimals)})`;
  const surface = units.length(height) + (isPreview ? "" : ` ${interval}`);
  const { title, isLength, decimals, unit = "", inPreview } = LAYERS[layer];
  if (layer === "height" || layer === "hillshade" || (isPreview && inPreview)) return surface;
  const value = raster.values(layer)[cell];
  const text = isLength ? units.length(value) : value.toFixed(decimals) + unit;
  return `${surface}, ${title.toLowerCase()} ${Number.isNaN(value) ? "none" : text}`;
}

function downloads() {
  const { path, params, layer, overview, detail, ramp } = shown;
  const name = path.split("/").at(-1);
  const outputs = params.outputs
    .split(",")
    .filter((it) => it !== "hillshade" || layer === it)
    .join();
  const tiff = (bounds) =>
    requestFor({ path, params: { ...params, outputs, format: "tiff" } }, bounds, 1);
  const box = map.visibleBox;
  const picture = () => canvasBlob((detail ?? overview).picture(layer, ramp));
  return [
    { label: "Whole map (GeoTIFF)", name: `${name}.tif`, request: tiff(null) },
    box && { label: "Part in view (GeoTIFF)", name: `${name}-part.tif`, request: tiff(box) },
    { label: "Picture (PNG)", name: `${name}-${layer}.png`, blob: picture },
    profile.samples.length && {
      label: "Profile (CSV)",
      name: `${name}-profile.csv`,
      blob: () => profile.csv,
    },
  ].filter(Boolean);
}

fields.layer.append(
  ...Object.entries(LAYERS).map(([value, { title }]) => element("option", { value }, title)),
);
fields.resource.addEventListener("change", () => bench.notices.verdict(null));
fields.beta.addEventListener("input", () => (fields.measured.checked = false));
bench.find("#compared").hidden = true;
bench.find(".zoom-in").onclick = () => map.leaflet.zoomIn();
bench.find(".zoom-out").onclick = () => map.leaflet.zoomOut();
bench.find(".fit").onclick = () => map.fit();
bench.find("#add-observations").onclick = () =>
  chooseFiles((files) => bench.act(() => observations.add(picker.chosen.path, files)));
