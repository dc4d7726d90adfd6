// Lidar frames over their photos, and the extrinsic that puts them there: nudged, checked or found.

import { readResult } from "./arrays.js";
import { send } from "./client.js";
import { counted, element, rounded, setText, showFacts, typedJson } from "./dom.js";
import { chooseFiles, jsonBlob } from "./files.js";
import { CameraChoice } from "./lidar-camera.js";
import { StoredDrive } from "./lidar-drive.js";
import { DroppedFrames } from "./lidar-files.js";
import { arrayOf, FramePicture, photoCanvas } from "./lidar-picture.js";
import { Panes } from "./panes.js";
import { Picker } from "./picker.js";
import { axesText, degrees, matrixOf, PoseSliders, rowsOf, uncertaintyFact } from "./poses.js";
import { sampleFiles } from "./samples.js";
import { Workbench } from "./workbench.js";

const FRAME_MS = 100;
const PAGE_STEPS = { PageUp: -1, PageDown: 1 };
const REASONS = {
  not_finite: "Not finite",
  too_near: "Behind or too near",
  too_far: "Too far",
  folded: "Past the lens's limit",
  outside: "Outside the photo",
  lost_pixel: "Sharing a pixel",
  occluded: "Hidden",
  moved: "Moved",
};

let dropped = new DroppedFrames();
let isSample = false;
/** A promise of {source, frames, camera, album, warnings}; null when it must be made again. */
let preparing = null;
/** Those for the picture that is shown, with its `frame`, `photo`, `settings` and `picture`. */
let shown = null;
/** The server's answer about the present extrinsic, if it has given one. */
let answer = null;
/** Counts changes of the camera, so that a late answer about an earlier one is not shown. */
let edits = 0;
let player = null;
/** The picker's choice for which the frames were last listed. */
let preparedDrive = null;

const bench = new Workbench("lidar", {
  draw,
  open,
  sample,
  probe,
  downloads,
  example: {
    method: "POST",
    path: "v1/lidar/project",
    parts: Object.entries({
      points: { name: "scan.pcd" },
      photo: { name: "photo.jpg" },
      calibration: { name: "calibration.yaml" },
    }),
    params: { outputs: ["overlay"], format: "png" },
  },
});
const picker = new Picker(bench, (drive) => ({
  Sweeps: drive.sweeps,
  Photos: drive.photos,
  Distance: `${rounded(drive.distance ?? 0, 3)} m`,
}));
const cameras = new CameraChoice(bench);
/** Takes the given camera's coordinates to those of the camera as it is now. */
const change = new PoseSliders(
  bench.find(".pose"),
  {
    shifts: { titles: ["Right", "Down", "Forward"], unit: "m", reach: 0.5, step: 0.001 },
    turns: { titles: ["Pitch", "Yaw", "Roll"], unit: "°", reach: 5, step: 0.01 },
  },
  edited,
);
const panes = new Panes(bench, { paint, drags: { turn } });

for (const choose of bench.root.querySelectorAll(".choose")) {
  const onclick = () => chooseFiles((files) => bench.open(files), { folder: true });
  choose.after(element("button", { type: "button", onclick }, "A folder…"));
}
bench.find("#cameras").onchange = startAgain;
bench.find("#previous-frame").onclick = () => step(-1);
bench.find("#next-frame").onclick = () => step(1);
bench.find("#play").onclick = () => play(!player);
bench.find("#reset-extrinsic").onclick = () => setChange(new DOMMatrix());
bench.find("#check").onclick = () => bench.act(() => calibrate({ check_only: true }));
bench.find("#calibrate").onclick = () => bench.act(() => calibrate({}));
bench.fields.unchanged.oninput = () => bench.draw();
for (const field of ["far", "point", "opacity"]) bench.fields[field].oninput = repaint;
bench.picture.addEventListener("keydown", (event) => {
  if (!PAGE_STEPS[event.key]) return;
  event.preventDefault();
  step(PAGE_STEPS[event.key]);
});

export async function refresh() {
  // Rigs first, so that a new drive can find the rig of its name.
  if (await cameras.refreshRigs()) startAgain();
  await picker.refresh();
}

function step(frames) {
  bench.fields.frame.value = bench.number("frame") + frames;
  bench.draw();
}

/** A slow server plays slowly, and skips no frame. */
function play(isOn) {
  const isAtEnd = () => bench.fields.frame.value === bench.fields.frame.max;
  const advance = () => (isAtEnd() || bench.root.hidden ? play(false) : bench.drawing || step(1));
  if (isOn && isAtEnd()) step(-bench.number("frame"));
  clearInterval(player);
  player = isOn ? setInterval(advance, FRAME_MS) : null;
  setText(bench.find("#play"), isOn ? "Pause" : "Play");
}

/** Turns the camera so that the points near its axis follow the drag. */
function turn({ from, to }) {
  const { K } = shown.camera;
  const [yaw, pitch] = [0, 1].map((axis) => degrees((to[axis] - from[axis]) / K[axis][axis]));
  setChange(new DOMMatrix().rotate(-pitch, yaw, 0).multiply(change.matrix));
}

function setChange(matrix) {
  change.set(matrix);
  edited();
}

function forgetAnswer() {
  edits++;
  answer = null;
  bench.fields.unchanged.checked = false;
  bench.notices.verdict(null);
}

function edited() {
  forgetAnswer();
  bench.draw();
}

/** For another camera, to which the old one's change does not belong. */
function startAgain() {
  preparing = null;
  setChange(new DOMMatrix());
}

async function prepare(drive) {
  const source = drive ? await StoredDrive.read(drive) : dropped;
  const sizePhoto = (album) =>
    drive ? dropped.photos[0] : source.frames(album).find((frame) => frame.photo)?.photo;
  const chosen = await cameras.read(source, sizePhoto);
  return { source, frames: source.frames(chosen?.album), ...chosen };
}

/** A drive that grows keeps the change of its extrinsic, and another drive does not. */
function prepared() {
  const drive = picker.chosen;
  if (drive?.description.lineage !== preparedDrive?.description.lineage) {
    cameras.preferRig(drive?.description.name);
    change.set(new DOMMatrix());
    forgetAnswer();
    panes.fit();
  }
  if (drive !== preparedDrive) preparing = null;
  preparedDrive = drive;
  const started = (preparing ??= prepare(drive));
  started.catch(() => started === preparing && (preparing = null));
  return started;
}

function settingsFor({ camera, album }, matrix) {
  const camera_from_lidar = rowsOf(matrix.multiply(matrixOf(camera.camera_from_lidar)));
  return {
    camera: { ...camera, camera_from_lidar },
    album,
    neighbours: bench.number("neighbours"),
    cloudParams: typedJson(bench.fields.cloud_params.value, "The box of the clouds' parameters"),
  };
}

function whatIsMissing({ frames, camera }) {
  if (!frames.length && picker.chosen) return "This drive has no sweeps yet.";
  if (!frames.length) return dropped.photos.length || camera ? "Now drop a cloud." : "";
  return camera ? null : "Now drop the camera's calibration, or store a rig on the server.";
}

async function photoOf(scene, frame, settings) {
  if (frame.photo === undefined) return null;
  if (frame === shown?.frame) return shown.photo;
  const { arrays } = await readResult(await send(scene.source.photoRequest(frame, settings)));
  return photoCanvas(arrayOf(arrays, "overlay"), scene.camera);
}

async function draw() {
  showFacts(bench.find("#lidar-files"), picker.chosen || !picker.otherChoice ? {} : dropped.facts);
  const scene = await prepared();
  const missing = whatIsMissing(scene);
  if (missing !== null) {
    play(false);
    bench.showNothing();
    return bench.notices.set("picture", { warnings: missing ? [missing] : [] });
  }
  bench.fields.frame.max = scene.frames.length - 1;
  bench.find("#stepper").hidden = scene.frames.length < 2;
  bench.find("#neighbours").hidden = !picker.chosen;
  bench.showReadings();

  const frame = scene.frames[bench.number("frame")];
  const isUnchanged = bench.fields.unchanged.checked;
  const settings = settingsFor(scene, isUnchanged ? new DOMMatrix() : change.matrix);
  const output = bench.fields.output.value;
  const request = scene.source.projection(frame, settings, {
    occlusion: bench.fields.occlusion.checked,
    outputs: [...scene.source.pointOutputs, ...(output === "dense_depth" ? [output] : [])],
    format: "safetensors",
  });
  const [{ arrays, summary }, photo] = await Promise.all([
    // The command that gave a verdict stays as long as the verdict does.
    answer ? send(request).then(readResult) : bench.fetch(request, "frame.safetensors"),
    photoOf(scene, frame, settings),
  ]);
  const picture = new FramePicture(arrays, photo, scene.camera, output);
  shown = { ...scene, frame, photo, settings, picture };
  const rig = scene.rig && `rig ${scene.rig}`;
  const caption = [frame.title, tally(summary), rig, isUnchanged && "unchanged"].filter(Boolean);
  panes.arrange([{ size: picture.size }]);
  bench.show(caption.join(" · "), [...scene.warnings, ...summary.warnings, ...unpaired(scene)]);
  repaint();
}

function unpaired({ source, frames }) {
  const count =
    source === dropped && dropped.photos.length && frames.filter((it) => !it.photo).length;
  return count ? [`No photo has the name of ${counted(count, "cloud")}.`] : [];
}

/** Lists why points are missing, and gives the number that are shown. */
function tally(summary) {
  const camera = summary.cameras ? Object.values(summary.cameras)[0] : summary;
  const { filled_pixels: filled, occluded, moved, dropped: reasons } = camera.frames?.[0] ?? camera;
  const counts = Object.entries(reasons ?? { occluded, moved }).filter(([, count]) => count > 0);
  const rows = counts.map(([why, count]) => [REASONS[why] ?? why, counted(count, "point")]);
  showFacts(bench.find("#lidar-counts"), Object.fromEntries(rows));
  return counted(filled, "point");
}

function repaint() {
  if (!shown) return;
  bench.legend(shown.picture.color(bench.number("far")));
  panes.redraw();
}

function paint(context, _, scale) {
  shown.picture.paint(context, scale, bench.number("point"), bench.number("opacity") / 100);
}

function probe(x, y) {
  const pixel = panes.at(x, y);
  return pixel && shown.picture.describe(pixel);
}

async function calibrate(params) {
  play(false);
  const before = edits;
  const scene = await prepared();
  const request = scene.source.calibration(scene.frames, settingsFor(scene, change.matrix), params);
  const activity = params.check_only ? "Checking" : "Calibrating";
  const { summary } = await bench.fetchAsJob(request, "calibration-report.json", activity);
  if (edits !== before) throw new Error("The camera was changed meanwhile. Try again.");
  const given = matrixOf(scene.camera.camera_from_lidar);
  if (!params.check_only) change.set(matrixOf(summary.camera_from_lidar).multiply(given.inverse()));
  forgetAnswer();
  answer = summary;
  showVerdict(summary, params.check_only);
  bench.warn(summary);
  bench.draw();
}

function showVerdict(summary, isCheck) {
  const motion = ({ rotation_degrees: turns, translation_m: shifts }) => {
    const centimetres = shifts.map((metres) => (metres === null ? null : 100 * metres));
    const along = `${axesText(centimetres, 1, " cm")} right, down, forward`;
    return `${along} · ${axesText(turns, 2, "°")} pitch, yaw, roll`;
  };
  const finding = {
    true: "it has moved",
    false: "it has not moved",
    null: "the frames cannot tell",
  };
  const frames = counted(summary.agreement.length, "frame");
  const title = isCheck
    ? `check of the extrinsic on ${frames}: ${finding[summary.moved]}`
    : `calibration from ${frames}`;
  const isKnown = summary.uncertainty?.translation_m;
  bench.notices.verdict(summary, title, {
    [isCheck ? "Best change" : "Change"]: motion(summary.change),
    ...(isKnown && uncertaintyFact(summary, motion(summary.uncertainty))),
  });
}

function downloads() {
  const { source, frame, settings } = shown;
  const { camera } = settingsFor(shown, change.matrix);
  const state = answer?.verdict ?? (change.matrix.isIdentity ? "as given" : "set by hand");
  // A calibration file has no place for a verdict, so a poor one is in its name.
  const name = answer && state !== "good" ? `camera-${state}.json` : "camera.json";
  const report = answer;
  const depth = (label, format) => {
    const output = shown.picture.dense ? "dense_depth" : "depth";
    const params = { occlusion: bench.fields.occlusion.checked, outputs: [output], format };
    return {
      label,
      name: `${output}.${format}`,
      request: source.projection(frame, settings, params),
    };
  };
  return [
    { label: `Calibration: ${state} (JSON)`, name, blob: () => jsonBlob(camera) },
    report && {
      label: "Whole answer (JSON)",
      name: "calibration-report.json",
      blob: () => jsonBlob(report),
    },
    { label: "Picture as shown (PNG)", name: "overlay.png", blob: () => panes.png() },
    depth("Depth in metres (npy)", "npy"),
    depth("Depth as KITTI's 16-bit PNG", "png"),
  ].filter(Boolean);
}

async function open(files) {
  if (isSample) {
    [dropped, isSample] = [new DroppedFrames(), false];
    picker.otherChoice = null;
    cameras.setFiles([], []);
  }
  const added = dropped.add(files);
  bench.warn(added);
  if (added.calibrations) cameras.setFiles(added.calibrations, dropped.likelyCalibrations);
  if (added.clouds) {
    picker.otherChoice = "Dropped files";
    bench.fields.frame.value = 0;
  }
  await picker.refresh(added.clouds && "");
  // If these files are refused, the last ones' picture must not pass for theirs.
  bench.showNothing();
  panes.fit();
  startAgain();
}

async function sample() {
  const files = await sampleFiles("");
  const isOfDrive = (path) => /^(scans\/|photos\/|rough\.yaml)/.test(path);
  bench.fields.camera_params.value = bench.fields.cloud_params.value = "";
  await open([...files.keys()].filter(isOfDrive).map((path) => files.get(path)));
  isSample = true;
}
