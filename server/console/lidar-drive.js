// The frames of a drive that the server holds. It answers the same questions as DroppedFrames.

import { json } from "./client.js";

const PAST_EVERY_POINT_M = 1e9;

export class StoredDrive {
  pointOutputs = ["depth", "intensity"];

  static async read({ path, description }) {
    const lists = ["sweeps", "photos"].map((list) => json({ path: `${path}/${list}` }));
    const [{ sweeps }, { photos }] = await Promise.all(lists);
    return Object.assign(new StoredDrive(), { path, description, sweeps, photos });
  }

  /** The names of the cameras that took its photos. "" is a camera with no name. */
  get albums() {
    return [...new Set(this.photos.map((photo) => photo.camera ?? ""))];
  }

  cameraParams() {
    return {};
  }

  /** One at each photo's time, so that the points lie on it. Without photos, one at each sweep. */
  frames(album) {
    const { first_time: first, last_time: last, sweep_duration: duration } = this.description;
    const isUsable = ({ camera, timestamp }) =>
      (camera ?? "") === album && timestamp > first - duration && timestamp < last + duration;
    const photos = this.photos.filter(isUsable).sort((a, b) => a.timestamp - b.timestamp);
    return (photos.length ? photos : this.sweeps).map(({ timestamp, world_from_lidar: pose }) => ({
      title: `${(timestamp - first).toFixed(2)} s`,
      time: { timestamps: [timestamp], ...(photos.length && pose && { world_from_lidar: pose }) },
      photo: photos.length ? timestamp : undefined,
    }));
  }

  /** The drive finds a camera's photos by its name. */
  #cameras({ camera, album }) {
    return album ? { cameras: { [album]: camera } } : { camera };
  }

  projection(frame, settings, params) {
    const window = { before: settings.neighbours, after: settings.neighbours };
    const all = { ...this.#cameras(settings), ...frame.time, ...window, ...params };
    return { method: "POST", path: `${this.path}/depth`, params: all };
  }

  photoRequest(frame, settings) {
    const params = { outputs: ["overlay"], min_depth: PAST_EVERY_POINT_M };
    return this.projection(frame, { ...settings, neighbours: 0 }, params);
  }

  calibration(_frames, settings, params) {
    const all = { ...this.#cameras(settings), ...params };
    return { method: "POST", path: `${this.path}/calibrate`, params: all };
  }
}
