// Dropped scans, photos and calibration files, sorted into frames. The server keeps nothing: the
// files go with each request.

import { counted } from "./dom.js";
import { pathOf } from "./files.js";

const CLOUD = /\.(bin|pcd|ply|las|laz|npy|xyz)$/i;
const PHOTO = /\.(jpe?g|png|tiff?)$/i;
const TEXT = /\.(txt|ya?ml|json|xml|ini)$/i;
/** What lies beside the calibration in recordings such as KITTI's. */
const OTHER_TEXT =
  /(^|\/)(oxts|poses)\/|(^|\/)(times|timestamps\w*|poses|license\S*|readme)\.txt$|imu_to_/i;
const LIKELY_CALIBRATION = /calib|camera|intrinsic|extrinsic|perspective/i;
const KITTI_CAMERA = /(?:^|\/)image_0?([0-3])(?:\/data)?$/;
const CALIBRATION_FRAMES = 10;

const folderOf = (file) => pathOf(file).split("/").slice(0, -1).join("/");
export const stemOf = ({ name }) => name.replace(/(\.[a-z]\w*)+$/i, "");

function kindOf(file) {
  if (PHOTO.test(file.name)) return "photos";
  if (TEXT.test(file.name)) return OTHER_TEXT.test(pathOf(file)) ? null : "calibrations";
  // A file that came by itself is meant to be used, whatever its ending.
  return CLOUD.test(file.name) || !folderOf(file) ? "clouds" : null;
}

export class DroppedFrames {
  clouds = [];
  photos = [];
  calibrations = [];

  /** Files may come one at a time: each replaces only those of its own kind. */
  add(files) {
    const { clouds, photos, calibrations } = Object.groupBy(files, kindOf);
    if (!clouds && !photos && !calibrations)
      throw new Error(`${pathOf(files[0])} is not a cloud, a photo or a calibration.`);
    const folders = [...Map.groupBy(clouds ?? [], folderOf)];
    // The photos of the last clouds would pair with the next by name, and show another place.
    this.photos = photos ?? (clouds && this.clouds.length ? [] : this.photos);
    this.clouds = folders[0]?.[1] ?? this.clouds;
    this.calibrations = calibrations ?? this.calibrations;
    const several = `${folders.length} folders have clouds. Only ${folders[0]?.[0]} is shown.`;
    return { clouds, calibrations, warnings: folders.length > 1 ? [several] : [] };
  }

  /** The calibration files that are used until the user chooses others. */
  get likelyCalibrations() {
    const likely = (textOf) => this.calibrations.filter((it) => LIKELY_CALIBRATION.test(textOf(it)));
    const named = [likely((file) => file.name), likely(pathOf)];
    return named.find((files) => files.length) ?? this.calibrations;
  }

  /** A folder of photos is one camera's. KITTI's left colour camera comes first. */
  get albums() {
    const isUsual = (folder) => KITTI_CAMERA.exec(folder)?.[1] === "2";
    const paired = (folder) => this.frames(folder).some((frame) => frame.photo);
    return [...new Set(this.photos.map(folderOf))]
      .filter(paired)
      .sort((a, b) => isUsual(b) - isUsual(a));
  }

  /** What an album's folder says about its camera in the calibration. */
  cameraParams(album) {
    const number = KITTI_CAMERA.exec(album)?.[1];
    return number && number !== "2" ? { select: `P${number}` } : {};
  }

  /** Each cloud with the photo of the same name; if none has one, with the photo in its place. */
  frames(album) {
    const photos = this.photos.filter((photo) => folderOf(photo) === album);
    const named = new Map(photos.map((photo) => [stemOf(photo), photo]));
    const isByOrder =
      photos.length === this.clouds.length && !this.clouds.some((it) => named.has(stemOf(it)));
    return this.clouds.map((cloud, index) => ({
      title: cloud.name,
      cloud,
      photo: isByOrder ? photos[index] : named.get(stemOf(cloud)),
    }));
  }

  get facts() {
    const named = (files) => (files.length > 1 ? counted(files.length, "file") : files[0]?.name);
    return { Clouds: named(this.clouds) ?? "none", Photos: named(this.photos) ?? "none" };
  }

  /** `settings` has the `camera`, and the `cloudParams` that the user typed. */
  #params({ camera, cloudParams }) {
    const layout = /\.pcd\.bin$/i.test(this.clouds[0].name) ? { layout: "nuscenes" } : {};
    return { camera, ...layout, ...cloudParams };
  }

  projection(frame, settings, params) {
    const parts = [["points", frame.cloud]];
    const all = { ...this.#params(settings), ...params };
    return { method: "POST", path: "v1/lidar/project", parts, params: all };
  }

  /** The lists of filled pixels are much smaller than the images. */
  pointOutputs = ["pixels", "pixel_depth", "pixel_intensity"];

  /** A request whose overlay is the bare photo, decoded as a calibration will decode it. */
  photoRequest(frame, { camera }) {
    const parts = [
      ["points", NO_POINTS],
      ["photo", frame.photo],
    ];
    const params = { camera, layout: "kitti", outputs: ["overlay"] };
    return { method: "POST", path: "v1/lidar/project", parts, params };
  }

  calibration(frames, settings, params) {
    const paired = frames.filter((frame) => frame.photo);
    if (!paired.length) throw new Error("Calibration needs a photo for each scan. Drop them too.");
    const count = Math.min(CALIBRATION_FRAMES, paired.length);
    const parts = Array.from({ length: count }, (_, index) => {
      const { cloud, photo } = paired[Math.floor(((index + 0.5) * paired.length) / count)];
      return [
        ["points", cloud],
        ["photo", photo],
      ];
    }).flat();
    const all = { ...this.#params(settings), ...params };
    return { method: "POST", path: "v1/lidar/calibrate", parts, params: all };
  }
}

/** One point that is nowhere, for requests that are about the camera. */
export const NO_POINTS = new File([Float32Array.of(NaN, NaN, NaN, 0)], "nothing.bin");
