// X-ray images of a CT volume, from a C-arm that the user steers.

import { bytesText, rounded } from "./dom.js";
import { Picker } from "./picker.js";
import { drawPng, steer } from "./png.js";
import { sampleFiles } from "./samples.js";
import { Workbench } from "./workbench.js";

const SOURCE_TO_DETECTOR_MM = 1200;
const SOURCE_TO_CENTRE_MM = 800;
const DRAFT_PIXELS = 256;

const bench = new Workbench("xray", {
  draw: (draft) => drawPng(bench, picture(draft)),
  open,
  sample,
  example: {
    method: "POST",
    path: "v1/volumes/NAME/drr",
    params: { width: 512, height: 512, views: [{ carm: { primary: 30 } }], format: "png" },
  },
});
const picker = new Picker(bench, (volume) => ({
  Voxels: volume.size.join(" × "),
  Spacing: `${spacingMm(volume).map((step) => rounded(step, 3)).join(" × ")} mm`,
  Range: `${volume.range.map(Math.round).join(" to ")} HU`,
}));
steer(bench, "primary", "secondary");

export const refresh = () => picker.refresh();

function spacingMm(volume) {
  const matrix = volume.world_from_voxel.flat();
  return [0, 1, 2].map((axis) => Math.hypot(matrix[axis], matrix[4 + axis], matrix[8 + axis]));
}

/** The same from every direction, so that the picture does not breathe as the C-arm turns. */
function detectorMm(volume) {
  const longest = Math.max(...spacingMm(volume).map((step, axis) => step * volume.size[axis]));
  return (1.1 * longest * SOURCE_TO_DETECTOR_MM) / SOURCE_TO_CENTRE_MM;
}

function angleText(degrees, positive, negative) {
  return `${degrees < 0 ? negative : positive} ${Math.abs(degrees)}°`;
}

function picture(draft) {
  if (!picker.chosen) return null;
  const { path, description } = picker.chosen;
  const [primary, secondary] = [bench.number("primary"), bench.number("secondary")];
  const size = draft ? DRAFT_PIXELS : bench.number("size");
  bench.find("#gantry-across .gantry").setAttribute("transform", `rotate(${primary})`);
  bench.find("#gantry-along .gantry").setAttribute("transform", `rotate(${secondary})`);
  const pixel = rounded(detectorMm(description) / size / bench.number("zoom"), 3);
  const params = {
    width: size,
    height: size,
    views: [{ carm: { primary, secondary, pixel } }],
    quantity: bench.fields.quantity.value,
    threshold: bench.number("threshold"),
    format: "png",
  };
  return {
    request: { method: "POST", path: `${path}/drr`, params },
    caption: () => `${angleText(primary, "LAO", "RAO")} · ${angleText(secondary, "CRA", "CAU")}`,
  };
}

async function open(files) {
  bench.say(`Uploading ${bytesText(files.reduce((sum, file) => sum + file.size, 0))}…`);
  if (files.length === 1) await picker.create(files[0].name, { body: files[0] });
  else await picker.create("series", { parts: files.map((file) => ["volume", file]) });
}

async function sample() {
  await open([(await sampleFiles("large/")).get("chest.nii.gz")]);
}
