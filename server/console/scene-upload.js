// Sends a dropped recording, or the sample, to a new scene.

import { json } from "./client.js";
import { sampleFiles } from "./samples.js";
import { readRecording } from "./scene-recording.js";

const BATCH_FRAMES = 8;

/** A request has photos for all its frames or for none. */
function batches(frames) {
  const made = [];
  for (const frame of frames) {
    const last = made.at(-1);
    if (last?.length < BATCH_FRAMES && !last[0].color === !frame.color) last.push(frame);
    else made.push([frame]);
  }
  return made;
}

function requestFor(batch) {
  const each = (key) => (batch[0][key] === undefined ? undefined : batch.map((it) => it[key]));
  const parts = ["depth", "color"].flatMap((key) => each(key)?.map((file) => [key, file]) ?? []);
  return { parts, params: { timestamps: each("timestamp"), world_from_camera: each("pose") } };
}

async function stream(bench, picker, path, frames) {
  let [sent, isStopped] = [0, false];
  const warned = new Map();
  for (const batch of batches(frames)) {
    if (isStopped) break;
    bench.say(`Fusing frame ${sent + 1} of ${frames.length}…`, () => (isStopped = true));
    const { warnings } = await json({
      method: "POST",
      path: `${path}/frames`,
      ...requestFor(batch),
    });
    // Batches repeat a warning with other numbers in it.
    const kindOf = (text) => text.replace(/[\d.]+/g, "");
    for (const text of warnings) if (!warned.has(kindOf(text))) warned.set(kindOf(text), text);
    bench.warn({ warnings: [...warned.values()] });
    sent += batch.length;
    if (!bench.drawing) await picker.refresh();
  }
  await picker.refresh();
}

function typedCamera(text) {
  const numbers = text
    .trim()
    .split(/[\s,;]+/)
    .map(Number);
  if (numbers.length !== 4 || !numbers.every(Number.isFinite))
    throw new Error("The camera needs four numbers, in pixels: fx fy cx cy.");
  const [fx, fy, cx, cy] = numbers;
  return { K: [fx, 0, cx, 0, fy, cy, 0, 0, 1] };
}

export async function uploadRecording(bench, picker, files) {
  bench.say("Sorting the files…");
  const { name, frames, calibration, warnings } = await readRecording(files);
  const settings = ["depth_scale", "max_depth", "voxel_size"];
  const params = Object.fromEntries(settings.map((key) => [key, bench.number(key)]));
  const parts = [["depth", frames[0].depth]];
  const { value, defaultValue } = bench.fields.intrinsics;
  if (calibration) parts.push(["calibration", calibration]);
  else params.camera = typedCamera(value);
  if (!calibration && value === defaultValue)
    warnings.push(
      `The recording has no intrinsics file, so a Kinect's are assumed: ${value}. ` +
        "For another camera, type its own under “For the next recording”.",
    );
  bench.warn({ warnings });
  await stream(bench, picker, await picker.create(name, { params, parts }), frames);
}

export async function uploadSample(bench, picker) {
  const files = await sampleFiles("large/room/");
  const scene = JSON.parse(await files.get("scene.json").text());
  const frames = scene.world_from_camera.map((pose, index) => {
    return { pose, depth: files.get(`depth/${index}.png`), color: files.get(`rgb/${index}.png`) };
  });
  await stream(bench, picker, await picker.create("room", { params: scene.settings }), frames);
}
