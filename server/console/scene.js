// A fused scene, seen from an orbit round a point ahead of its latest frame.

import { json } from "./client.js";
import { bytesText, counted, rounded } from "./dom.js";
import { Picker } from "./picker.js";
import { drawPng, steer } from "./png.js";
import { sampleFiles } from "./samples.js";
import { Workbench } from "./workbench.js";

const bench = new Workbench("scene", {
  draw: (draft) => drawPng(bench, picture(draft)),
  open,
  sample,
  example: {
    method: "POST",
    path: "v1/scenes/NAME/render",
    params: { outputs: ["shaded"], format: "png" },
  },
});
const picker = new Picker(bench, (scene) => ({
  Frames: scene.frames,
  Lost: scene.lost_frames,
  Voxels: `${rounded(1000 * scene.voxel_size)} mm`,
  Memory: bytesText(scene.device_bytes),
}));
steer(bench, "turn", "tilt");

export const refresh = () => picker.refresh();

/** The 3x4 world_from_camera of the orbit, row-major. The camera's y is down and its z forward. */
function orbitPose(latestPose) {
  const [turn, tilt] = ["turn", "tilt"].map((key) => (bench.number(key) * Math.PI) / 180);
  const { sin, cos } = Math;
  const right = [cos(turn), 0, sin(turn)];
  const down = [sin(turn) * sin(tilt), cos(tilt), -cos(turn) * sin(tilt)];
  const forward = [-sin(turn) * cos(tilt), sin(tilt), cos(turn) * cos(tilt)];
  const eye = forward.map((part) => (-part * bench.number("ahead")) / bench.number("zoom"));
  eye[2] += bench.number("ahead");
  const columns = [[...right, 0], [...down, 0], [...forward, 0], [...eye, 1]];
  const entry = (row, column) =>
    column.reduce((sum, value, index) => sum + latestPose[4 * row + index] * value, 0);
  return [0, 1, 2].flatMap((row) => columns.map((column) => Number(entry(row, column).toFixed(5))));
}

function viewCamera(width, height) {
  return { width, height, K: [height, 0, (width - 1) / 2, 0, height, (height - 1) / 2, 0, 0, 1] };
}

function picture(draft) {
  if (!picker.chosen) return null;
  const { path, description } = picker.chosen;
  const params = {
    camera: draft ? viewCamera(256, 192) : viewCamera(640, 480),
    world_from_camera: orbitPose(description.world_from_camera.flat()),
    max_depth: rounded(description.max_depth + bench.number("ahead") / bench.number("zoom"), 2),
    outputs: [bench.fields.output.value],
    format: "png",
  };
  return {
    request: { method: "POST", path: `${path}/render`, params },
    caption: () => counted(description.frames, "frame"),
  };
}

async function stream(path, requests) {
  const total = requests.length;
  let sent = 0;
  for (const request of requests) {
    bench.say(`Fusing frame ${++sent} of ${total}…`);
    bench.warn(await json({ method: "POST", path: `${path}/frames`, ...request }));
    if (!bench.drawing || sent === total) await picker.refresh();
  }
}

async function open(dropped) {
  const files = dropped.filter((file) => /\.png$/i.test(file.name));
  const first = files[0] && (await createImageBitmap(files[0]).catch(() => null));
  if (!first) throw new Error(`${dropped[0].name} is not a PNG. Depth frames are 16-bit PNGs.`);
  const numbers = bench.fields.intrinsics.value.trim().split(/[\s,;]+/).map(Number);
  if (numbers.length !== 4 || !numbers.every(Number.isFinite))
    throw new Error("The camera needs four numbers, in pixels: fx fy cx cy.");
  const [fx, fy, cx, cy] = numbers;
  const camera = { width: first.width, height: first.height, K: [fx, 0, cx, 0, fy, cy, 0, 0, 1] };
  const params = { camera, depth_scale: bench.number("depth_scale") };
  const requests = files.map((body) => ({ body }));
  await stream(await picker.create("scan", { params }), requests);
}

async function sample() {
  const files = await sampleFiles("large/room/");
  const scene = JSON.parse(await files.get("scene.json").text());
  const requests = scene.world_from_camera.map((pose, frame) => ({
    params: { world_from_camera: pose },
    parts: [
      ["depth", files.get(`depth/${frame}.png`)],
      ["color", files.get(`rgb/${frame}.png`)],
    ],
  }));
  await stream(await picker.create("room", { params: scene.settings }), requests);
}
