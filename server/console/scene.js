// A fused scene: its mesh and its camera's path, which follow the server's as frames arrive.

import { curlCommand, json } from "./client.js";
import { SEQUENTIAL } from "./colors.js";
import { bytesText, counted, element, keepChildren, rounded } from "./dom.js";
import { canvasBlob, chooseFiles } from "./files.js";
import { Picker } from "./picker.js";
import { COLORS } from "./scene-path.js";
import { uploadRecording, uploadSample } from "./scene-upload.js";
import { Viewer } from "./scene-viewer.js";
import { Workbench } from "./workbench.js";

// Between loops only recent poses still move, so a long path is not fetched whole each time.
const RECENT_FRAMES = 500;
const MOST_EVENTS = 200;
const AXIS_COLORS = { "+x": "#ff8080", "+y": "#80ff80", "+z": "#8080ff" };

const bench = new Workbench("scene", {
  draw,
  probe,
  downloads,
  open: (files) => uploadRecording(bench, picker, files),
  sample: () => uploadSample(bench, picker),
  example: { method: "POST", path: "v1/scenes/NAME/render", params: { format: "png" } },
});
const { fields } = bench;
const picker = new Picker(bench, facts);
/** Made when there is first a scene to show, so that a missing WebGL is told as any error is. */
let viewer = null;
/** What the viewer holds: {path, description, version, warnings, frames}. */
let shown = null;

export const refresh = () => picker.refresh();

function facts(scene) {
  return {
    Frames: `${scene.frames.toLocaleString("en")}, of which ${scene.lost_frames} lost`,
    Voxels: `${rounded(1000 * scene.voxel_size)} mm`,
    Memory: bytesText(scene.device_bytes),
  };
}

async function draw() {
  if (!picker.chosen) {
    shown = null;
    bench.find("#scene-events").hidden = true;
    bench.notices.verdict(null);
    return bench.showNothing();
  }
  viewer ??= new Viewer(bench.picture, {
    steered: () => (fields.viewpoint.value = "free"),
    rested: () => bench.readout.refresh(),
  });
  if (shown?.description.etag !== picker.chosen.description.etag) await catchUp(picker.chosen);
  listEvents();
  const last = shown.frames.at(-1);
  bench.notices.verdict(last?.status === "lost" ? last : null, "The latest frame is lost.");
  const counts = [
    counted(shown.frames.length, "frame"),
    counted(viewer.surface.triangles, "triangle"),
  ];
  bench.show(counts.join(" · "), shown.warnings);
  await applySettings();
}

async function catchUp({ path, description }) {
  const earlier = shown?.description.lineage === description.lineage ? shown : null;
  const request = { path: `${path}/mesh`, params: { since: earlier?.version ?? 0 } };
  const patch = await bench.fetch(request, "blocks.safetensors");
  // A patch alone is not the mesh that is shown.
  const whole = curlCommand({ path: request.path, params: { format: "ply" } }, "mesh.ply");
  bench.command.prepend(whole);
  const isWhole = (patch.summary.whole ||= !earlier);
  const trajectory = await fetchTrajectory(path, description, isWhole ? null : earlier);
  const toKilometre = (row) => 1000 * Math.round(row[3] / 1000);
  if (isWhole) viewer.origin = description.world_from_camera.slice(0, 3).map(toKilometre);
  viewer.surface.applyPatch(patch, viewer.origin);
  viewer.path.update(trajectory, viewer.origin, description);
  const { version, warnings } = patch.summary;
  shown = { path, description, version, warnings, frames: trajectory.frames };
  if (!earlier) fields.viewpoint.value = "whole";
}

async function fetchTrajectory(path, description, earlier) {
  const before = earlier?.description;
  const isSettled =
    before?.loops === description.loops &&
    before.lost_frames <= description.lost_frames &&
    before.frames < description.frames;
  const kept = isSettled ? earlier.frames.slice(0, -RECENT_FRAMES) : [];
  const params = { first: kept.length, loops: true };
  const { frames, loops } = await json({ path: `${path}/trajectory`, params });
  return { frames: kept.concat(frames), loops };
}

function listEvents() {
  const events = new Map(viewer.path.events.slice(-MOST_EVENTS).map((it) => [it.text, it]));
  const row = (text) => {
    const swatch = element("span", { className: "swatch" });
    swatch.style.background = events.get(text).color;
    const onclick = () => {
      fields.viewpoint.value = "free";
      viewer.lookOver(events.get(text).frames[0]);
    };
    return element("li", {}, element("button", { type: "button", onclick }, swatch, text));
  };
  keepChildren(bench.find("#scene-events ul"), [...events.keys()], row);
  bench.find("#scene-events").hidden = !events.size;
}

function applySettings() {
  const viewpoint = fields.viewpoint.value;
  const up = fields.up.value ? fields.up.value.split(" ").map(Number) : null;
  // The world must not turn under a user who has taken the camera.
  const heights = viewer.orient(viewpoint === "free" ? undefined : up, shown.description);
  const lacksPhotos = fields.coloring.value === "photos" && !shown.description.colored;
  const coloring = lacksPhotos ? "shaded" : fields.coloring.value;
  viewer.surface.setColoring(coloring, heights);
  viewer.path.group.visible = fields.path.checked;
  showLegend(
    coloring,
    heights.map((height) => height + viewer.originHeight),
  );
  if (viewpoint === "follow") viewer.lookOver(-1);
  else if (viewpoint !== "free") viewer.lookAtAll(viewpoint === "above");
  return viewer.stage.draw();
}

function showLegend(coloring, [low, high]) {
  const ofSurface = {
    height: [{ title: "Height", unit: "m", low, high, scale: SEQUENTIAL }],
    normals: Object.entries(AXIS_COLORS).map(([axis, color]) => ({
      title: `faces ${axis}`,
      color,
    })),
  };
  const marks = [
    { title: "lost", color: COLORS.lost },
    { title: "closed loop", color: COLORS.loop },
  ];
  const ofPath = [
    { title: "path", color: COLORS.path },
    { title: "latest frame", color: COLORS.camera },
    ...marks.filter(({ color }) => viewer.path.events.some((event) => event.color === color)),
  ];
  bench.legend(...(ofSurface[coloring] ?? []), ...(fields.path.checked ? ofPath : []));
}

function positionText(position) {
  const decimals = Math.max(0, 1 - Math.floor(Math.log10(shown.description.voxel_size)));
  return `${position.map((part, axis) => `${"xyz"[axis]} ${part.toFixed(decimals)}`).join(", ")} m`;
}

function probe(x, y) {
  if (!shown || (viewer.stage.isHeld && bench.picture.ariaBusy === "true")) return null;
  const { events, poses } = viewer.path;
  const marked = viewer.frameAt(
    x,
    y,
    events.flatMap(({ frames }) => frames),
  );
  if (marked !== undefined) return events.find(({ frames }) => frames.includes(marked)).text;
  const frame = viewer.frameAt(x, y, poses.keys());
  if (frame !== undefined) {
    const { status, world_from_camera: pose } = shown.frames[frame];
    return `Frame ${frame}, ${status}: ${positionText(pose.slice(0, 3).map((row) => row[3]))}`;
  }
  const point = viewer.pointAt(x, y);
  return point ? positionText(viewer.inScene(point)) : "No surface here";
}

function downloads() {
  const name = shown.path.split("/").at(-1);
  const offer = (label, ending, route, format) => {
    const request = { path: `${shown.path}/${route}`, params: { format } };
    return { label, name: name + ending, request };
  };
  const picture = () => viewer.stage.draw().then(() => canvasBlob(viewer.stage.canvas));
  return [
    offer("Mesh (PLY)", ".ply", "mesh", "ply"),
    offer("Mesh (glTF)", ".glb", "mesh", "glb"),
    offer("Camera's path (TUM text)", "-path.txt", "trajectory", "tum"),
    { label: "Picture (PNG)", name: `${name}.png`, blob: picture },
  ];
}

bench.find(".local").addEventListener("input", ({ target }) => {
  if (target === fields.up && fields.viewpoint.value === "free") fields.viewpoint.value = "whole";
  if (shown) applySettings();
});
bench.find(".zoom-in").onclick = () => viewer.stage.orbit(0, 0, 1);
bench.find(".zoom-out").onclick = () => viewer.stage.orbit(0, 0, -1);
bench.find(".fit").onclick = () => {
  fields.viewpoint.value = "whole";
  applySettings();
};
bench.find(".choose-folder").onclick = () =>
  chooseFiles((files) => bench.open(files), { folder: true });
bench.picture.ondblclick = ({ offsetX, offsetY }) => {
  const point = viewer.pointAt(offsetX, offsetY);
  if (point) viewer.stage.centreOn(point);
};
