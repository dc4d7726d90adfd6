// A lidar scan over its photo. The server keeps nothing: the files go with each request.

import { counted, showFacts } from "./dom.js";
import { drawPng } from "./png.js";
import { sampleFiles } from "./samples.js";
import { Workbench } from "./workbench.js";

const PATH = "v1/lidar/project";
const TITLES = { points: "Cloud", photo: "Photo", calibration: "Calibration" };
const REASONS = {
  not_finite: "Not finite",
  too_near: "Behind or too near",
  too_far: "Too far",
  folded: "Past the lens's limit",
  outside: "Outside the photo",
  lost_pixel: "Sharing a pixel",
  occluded: "Hidden",
};

let parts = [];
let isSample = false;

const bench = new Workbench("lidar", {
  draw: (draft) => drawPng(bench, picture(draft)),
  open,
  sample,
  example: {
    method: "POST",
    path: PATH,
    parts: Object.entries({
      points: { name: "scan.pcd" },
      photo: { name: "photo.jpg" },
      calibration: { name: "calibration.yaml" },
    }),
    params: { outputs: ["overlay"], format: "png" },
  },
});
bench.fields.params.onchange = () => bench.draw();
listFiles();

function partFor({ name }) {
  if (/\.(jpe?g|png)$/i.test(name)) return "photo";
  return /\.(txt|ya?ml|json|xml|ini)$/i.test(name) ? "calibration" : "points";
}

function listFiles() {
  const names = (wanted) => parts.filter(([part]) => part === wanted).map(([, file]) => file.name);
  const row = ([part, title]) => [title, names(part).join(", ") || "none"];
  const rows = Object.entries(TITLES).map(row);
  showFacts(bench.find("#lidar-files"), Object.fromEntries(rows));
}

function typedParams() {
  try {
    return JSON.parse(bench.fields.params.value.trim() || "{}");
  } catch (error) {
    throw new Error(`The further parameters are not JSON: ${error.message}`);
  }
}

function picture() {
  if (!parts.some(([part]) => part === "points")) return null;
  const params = {
    max_depth: bench.number("max_depth"),
    occlusion: bench.fields.occlusion.checked,
    ...typedParams(),
    outputs: ["overlay"],
    format: "png",
  };
  return { request: { method: "POST", path: PATH, parts, params }, caption: tally };
}

/** Lists why points are missing, and gives the caption. */
function tally(summary) {
  const camera = summary.cameras ? Object.values(summary.cameras)[0] : summary;
  const counts = Object.entries(camera.dropped).filter(([, count]) => count > 0);
  const rows = counts.map(([why, count]) => [REASONS[why] ?? why, counted(count, "point")]);
  showFacts(bench.find("#lidar-counts"), Object.fromEntries(rows));
  return `${counted(summary.points, "point")} on ${counted(camera.filled_pixels, "pixel")}`;
}

/** Files may come one at a time: each replaces only those of its own kind. */
async function open(files) {
  if (isSample) [parts, isSample] = [[], false];
  const added = files.map((file) => [partFor(file), file]);
  parts = [...parts.filter(([part]) => !added.some(([other]) => other === part)), ...added];
  // If these files are refused, the last ones' picture must not pass for theirs.
  bench.showNothing();
  showFacts(bench.find("#lidar-counts"), {});
  listFiles();
  await bench.draw();
}

async function sample() {
  const files = await sampleFiles("large/street/");
  bench.fields.params.value = "";
  await open([...files.values()]);
  isSample = true;
}
