// A CT's edges over its X-rays, at a pose that the user sets and the server then finds.

import { readResult } from "./arrays.js";
import { curlCommand, send } from "./client.js";
import { rounded } from "./dom.js";
import { jsonBlob } from "./files.js";
import { drawPixels, Panes } from "./panes.js";
import { applied, axesText, matrixOf, PoseSliders, rowsOf, uncertaintyFact } from "./poses.js";
import { edgePath } from "./register-edges.js";
import { reframed, Study } from "./register-study.js";
import { sampleFiles } from "./samples.js";
import { LabelList, VolumePicker } from "./volumes.js";
import { WindowSliders } from "./window.js";
import { Workbench } from "./workbench.js";

const MOST_VIEWS = 16;
const VOLUME_ENDINGS = /\.(nii|nrrd|nhdr|mha|mhd|raw|zraw|zip|tar|tgz)(\.(gz|zst|xz|bz2))?$/i;
const [RENDER_PIXELS, DRAFT_PIXELS] = [400, 160];
const BONE_HU = 150;
const DEGREES_A_PIXEL = 0.3;
const CENTERING_ROUNDS = 50;
const EDGE_COLOR = "#ffd43b";

/** A promise of the X-rays as the server reads them; null when they must be read again. */
let xrays = null;
/** Those in the panes, each with its `edges`. */
let shown = [];
/** The server's answer, until the pose or what it rests on is changed. */
let answer = null;
/** Counts those changes, so that a late answer about an earlier pose is not shown. */
let edits = 0;

const bench = new Workbench("register", {
  draw,
  open,
  sample,
  probe,
  downloads,
  // The server counts from 0, and the page from 1.
  reword: (text) => text.replace(/\b(?:view|image) (\d+)\b/g, (_, index) => `X-ray ${+index + 1}`),
  example: {
    method: "POST",
    path: "v1/volumes/NAME/register",
    parts: ["frontal.dcm", "lateral.dcm"].map((name) => ["image", { name }]),
    params: { format: "png" },
  },
});
const study = new Study(bench);
const labels = new LabelList(bench.find(".labels"));
const picker = new VolumePicker(bench, takeVolume);
const windowSliders = new WindowSliders(bench.find(".window"), repaint);
const pose = new PoseSliders(
  bench.find(".pose"),
  {
    shifts: { titles: ["Along x", "Along y", "Along z"], unit: "mm", reach: 200, step: 0.1 },
    turns: { titles: ["About x", "About y", "About z"], unit: "°", reach: 180, step: 0.1 },
  },
  edited,
);
const panes = new Panes(bench, {
  paint,
  activated: showWindow,
  drags: {
    move: ({ index, from, to }) =>
      move(shown[index].view.moving(center(), [to[0] - from[0], to[1] - from[1]])),
    turn: ({ index, by }) =>
      move(shown[index].view.turning(center(), (by[0] + by[1]) * DEGREES_A_PIXEL)),
    tilt: ({ index, by }) =>
      move(
        shown[index].view.tilting(
          center(),
          by.map((pixels) => pixels * DEGREES_A_PIXEL),
        ),
      ),
    window: ({ index, by }) => {
      shown[index].image.drag(by);
      showWindow();
    },
  },
});

bench.find("#run-registration").onclick = () => bench.act(register);
bench.find("#reset-pose").onclick = () => setPose(new DOMMatrix());
bench.find("#center-pose").onclick = bringIntoView;
bench.find("#zoom-to-ct").onclick = zoomToVolume;
bench.find("#geometry").onchange = readAgain;
bench.fields.edges.oninput = repaint;
bench.fields.logarithm.oninput = ({ target }) => {
  shown[panes.active]?.setLogarithm(target.checked);
  showWindow();
};
bench.fields.search.oninput = () => answer || bench.draw();
labels.root.oninput = edited;

export const refresh = () => picker.refresh();

/** The volume's centre, where the pose puts it. */
const center = () => applied(pose.matrix, pose.center);
const move = (motion) => setPose(motion.multiply(pose.matrix));

function setPose(matrix) {
  pose.set(matrix);
  edited();
}

function edited() {
  edits++;
  answer = null;
  bench.notices.verdict(null);
  bench.draw();
}

function readAgain() {
  xrays = null;
  edited();
}

function takeVolume(volume) {
  labels.show(volume);
  bench.fields.threshold.value = volume.range[1] > 3 * BONE_HU ? BONE_HU : -1000;
  pose.center = volume.center;
  pose.set(new DOMMatrix());
  // The picker draws next, once it has the new volume.
  [xrays, answer] = [null, null];
  edits++;
  bench.notices.verdict(null);
}

/** Centres it in each X-ray in turn, which ends near where their middle rays meet. */
function bringIntoView() {
  for (let round = 0; round < CENTERING_ROUNDS; round++)
    for (const { view } of shown) pose.set(view.centering(center()).multiply(pose.matrix));
  edited();
}

function zoomToVolume() {
  shown.forEach(({ view }, index) => {
    const box = view.boxOf(picker.chosen.description, pose.matrix);
    if (box) panes.zoomTo(index, box.low, box.high);
  });
  panes.redraw();
}

function request() {
  const params = study.params;
  if ("initial" in params)
    throw new Error(
      'The sliders set "initial". Take it out of the box, or drop it as a JSON file.',
    );
  return {
    method: "POST",
    path: `${picker.chosen.path}/register`,
    parts: study.parts,
    params: {
      initial: rowsOf(reframed(pose.matrix, params.frame)).slice(0, 3),
      search: bench.fields.search.value,
      ...(labels.chosen.length && { labels: labels.chosen }),
      ...params,
    },
  };
}

async function register() {
  const before = edits;
  const { summary } = await bench.fetchAsJob(request(), "pose.json", "Registering");
  if (edits !== before)
    throw new Error("The pose or the X-rays were changed meanwhile. Press Register again.");
  if (!summary.world_from_volume)
    throw new Error('The console shows one pose. For "bodies", use the command below.');
  answer = summary;
  pose.set(reframed(matrixOf(summary.world_from_volume), summary.frame));
  const { translation_mm: shifts, rotation_degrees: turns } = summary.uncertainty;
  const along = `${axesText(shifts, 2, " mm")} along x, y, z`;
  const spread = `${along}\n${axesText(turns, 2, "°")} about them`;
  bench.notices.verdict(summary, "registration", {
    ...uncertaintyFact(summary, spread),
    "Edges that agree": summary.agreement.map((share) => `${Math.round(100 * share)}%`).join(", "),
  });
  bench.warn(summary);
  bench.draw();
}

/** Each X-ray's edges at the present pose, from one request. Null where the CT is out of view. */
async function edgesOf({ path, description }, wanted, draft) {
  const longest = draft ? DRAFT_PIXELS : RENDER_PIXELS;
  const renders = wanted.map(({ view }) => view.renderOf(description, pose.matrix, longest));
  const seen = renders.filter(Boolean);
  if (!seen.length) return renders;
  const [width, height] = [0, 1].map((axis) => Math.max(...seen.map(({ size }) => size[axis])));
  const params = {
    width,
    height,
    views: seen.map(({ view }) => view),
    quantity: "attenuation",
    method: "linear",
    ...(labels.chosen.length
      ? { labels: [labels.chosen], outputs: ["channels"] }
      : { threshold: bench.number("threshold") }),
  };
  const { arrays } = await readResult(await send({ method: "POST", path: `${path}/drr`, params }));
  const { values } = arrays.channels ?? arrays.image;
  return renders.map((render) => {
    if (!render) return null;
    const start = seen.indexOf(render) * width * height;
    const edges = new Path2D();
    const found = edgePath(values.subarray(start, start + width * height), width, height);
    edges.addPath(found, render.xrayFromRender);
    return edges;
  });
}

async function draw(draft) {
  const volume = picker.chosen;
  if (!volume || !study.files.length) {
    bench.notices.verdict(null);
    bench.showNothing();
    const warnings = study.files.length ? ["Now drop the CT that these X-rays show."] : [];
    return bench.notices.set("picture", { warnings });
  }
  const reading = (xrays ??= study.read(volume.path));
  const read = await reading.catch((error) => {
    if (xrays === reading) xrays = null;
    throw error;
  });
  const edges = await edgesOf(volume, read.xrays, draft);
  if (xrays !== reading) return; // other X-rays or another volume are drawn next
  shown = read.xrays.map((xray, index) => Object.assign(xray, { edges: edges[index] }));
  if (!answer) bench.command.show(curlCommand(request(), "pose.json"));
  const missed = shown.filter((xray) => !xray.edges).map(({ title }) => title);
  const warnings = missed.map(
    (title) => `The CT is outside X-ray ${title}. Press Bring into view.`,
  );
  panes.arrange(shown.map(({ image, title }) => ({ size: image.size, title })));
  bench.show(answer ? `Registered pose: ${answer.verdict}` : "Start pose", [
    ...read.warnings,
    ...warnings,
  ]);
  showWindow();
}

function showWindow() {
  if (!shown.length) return;
  bench.fields.logarithm.checked = shown[panes.active].isLogarithm;
  windowSliders.show(shown[panes.active].image, "");
  repaint();
}

function repaint() {
  if (!shown.length) return;
  const { image, isLogarithm } = shown[panes.active];
  const unit = isLogarithm ? "−ln I/I₀" : "grey levels";
  const edges = bench.fields.edges.checked ? [{ title: "CT's edges", color: EDGE_COLOR }] : [];
  bench.legend({ title: `X-ray ${panes.active + 1}`, unit, ...image.ramp }, ...edges);
  panes.redraw();
}

function paint(context, index, scale) {
  const { image, edges } = shown[index];
  drawPixels(context, image.canvas);
  if (!edges || !bench.fields.edges.checked) return;
  // Thinner on a small picture, which the lines would otherwise cover.
  const screenPixels = Math.max(0.6, Math.min(1.3, (scale * image.size[0]) / 350));
  Object.assign(context, { strokeStyle: EDGE_COLOR, lineWidth: screenPixels / scale });
  context.stroke(edges);
}

function probe(x, y) {
  const pixel = panes.at(x, y);
  if (!pixel) return null;
  const level = rounded(shown[pixel.index].levels[pixel.offset], 5);
  return `Grey level ${level} at (${pixel.u}, ${pixel.v}) of X-ray ${pixel.index + 1}`;
}

function downloads() {
  const byHand = { frame: "LPS", world_from_volume: rowsOf(pose.matrix) };
  const label = answer ? `Pose, with its verdict: ${answer.verdict}` : "Pose, as set by hand";
  const content = answer ?? byHand;
  return [
    { label: `${label} (JSON)`, name: "pose.json", blob: () => jsonBlob(content) },
    { label: "X-rays with the edges (PNG)", name: "overlay.png", blob: () => panes.png() },
  ];
}

/** Files may come one at a time: each replaces only those of its own kind. */
async function open(files) {
  const texts = files.filter(({ name }) => /\.json$/i.test(name));
  const volumes = files.filter(({ name }) => VOLUME_ENDINGS.test(name));
  const pictures = files.filter((file) => !texts.includes(file) && !volumes.includes(file));
  if (pictures.length > MOST_VIEWS) volumes.push(...pictures.splice(0)); // a CT's slices
  if (volumes.length) await picker.upload(volumes);
  if (pictures.length) {
    study.setFiles(pictures);
    panes.arrange((shown = []));
    bench.showNothing();
  }
  try {
    for (const file of texts) {
      const read = await study.readJson(file);
      if (read.pose) pose.set(read.pose);
      bench.warn(read);
    }
  } finally {
    readAgain();
  }
}

async function sample() {
  const files = await sampleFiles("large/");
  const names = ["chest.nii.gz", "chest_labels.nii.gz", "frontal.dcm", "oblique.dcm"];
  bench.fields.params.value = "";
  await open(names.map((name) => files.get(name)));
}
