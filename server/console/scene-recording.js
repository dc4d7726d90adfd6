// Sorts dropped files into a recording: depth frames, the photo of each, and a calibration.

import { counted } from "./dom.js";
import { pathOf } from "./files.js";

const CALIBRATION = /(intrinsic|calib|camera_?info)[^/]*\.(json|txt|ya?ml|xml)$/i;

/** A PNG's header has its bits a sample at byte 24, and then 0 if it is grey. */
async function isDepth(file) {
  const head = new Uint8Array(await file.slice(0, 26).arrayBuffer());
  return String.fromCharCode(...head.subarray(1, 4)) === "PNG" && head[24] === 16 && head[25] === 0;
}

/** The last number of a file's name: an index, or a time stamp if it has a fraction. */
const numberOf = ({ name }) => Number(name.match(/\d+(\.\d+)?/g)?.at(-1));

/** The files of the folder that has the most. */
function mainFolder(files, noun, warnings) {
  const folders = Map.groupBy(files, (file) => pathOf(file).replace(/\/?[^/]*$/, ""));
  const [[name, chosen] = ["", []]] = [...folders].sort((a, b) => b[1].length - a[1].length);
  if (folders.size > 1) warnings.push(`Several folders hold ${noun}. Those in ${name} are used.`);
  return chosen;
}

/** Each frame's photo, or undefined. Names must have equal indices, or times within a frame. */
function photosOf(depths, photos, isTimed) {
  const numbers = depths.map(numberOf);
  const reach = isTimed ? (numbers.at(-1) - numbers[0]) / Math.max(1, numbers.length - 1) : 0;
  const candidates = photos.map((photo) => ({ photo, number: numberOf(photo) }));
  const nearest = numbers.map((number) => {
    let best = { gap: reach };
    for (const { photo, number: other } of candidates)
      if (Math.abs(other - number) <= best.gap) best = { photo, gap: Math.abs(other - number) };
    return best.photo;
  });
  const isAmbiguous = !nearest.some(Boolean) || new Set(numbers).size < numbers.length;
  return isAmbiguous && photos.length === depths.length ? photos : nearest;
}

/** Gives {name, frames: [{depth, color, timestamp}], calibration, warnings}. */
export async function readRecording(files) {
  const images = files.filter(({ name }) => /\.(png|jpe?g)$/i.test(name));
  const kinds = await Promise.all(images.map(isDepth));
  const warnings = [];
  const depths = mainFolder(
    images.filter((_, at) => kinds[at]),
    "depth frames",
    warnings,
  );
  const photos = mainFolder(
    images.filter((_, at) => !kinds[at]),
    "photos",
    warnings,
  );
  if (!depths.length)
    throw new Error(
      `${files[0].name} is no depth frame, nor is any other file here. Depth frames are 16-bit grey PNGs.`,
    );

  const numbers = depths.map(numberOf);
  const isTimed = numbers.every(Number.isFinite) && !numbers.every(Number.isInteger);
  if (isTimed) depths.sort((a, b) => numberOf(a) - numberOf(b));
  const colors = photosOf(depths, photos, isTimed);
  const bare = colors.filter((color) => !color).length;
  if (photos.length && bare)
    warnings.push(
      `No photo has the number or time of ${counted(bare, "frame")}, which got no colour.`,
    );

  const calibrations = files.filter(({ name }) => CALIBRATION.test(name));
  if (calibrations.length > 1)
    warnings.push(`The camera is taken from ${pathOf(calibrations[0])}.`);
  const frames = depths.map((depth, index) => {
    return { depth, color: colors[index], timestamp: isTimed ? numberOf(depth) : undefined };
  });
  const folders = pathOf(depths[0]).split("/").slice(0, -1);
  const name = folders.length > 1 ? folders[0] : "scan";
  return { name, frames, calibration: calibrations[0], warnings };
}
