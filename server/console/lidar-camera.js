// The choice of a camera: from dropped calibration files or a stored rig, and of its photos.

import { json, list } from "./client.js";
import { element, keepChildren, typedJson } from "./dom.js";
import { pathOf } from "./files.js";
import { NO_POINTS, stemOf } from "./lidar-files.js";
import { describeWithVersion } from "./picker.js";

const DROPPED = "";
const MOST_FILES_LISTED = 40;
const MOST_FILES_TAKEN = 8; // by the server, for one camera

/** Keeps the choice if it is still there. A menu of fewer than `fewest` stays empty. */
function offer(select, values, title = (value) => value, fewest = 2) {
  const option = (value) => element("option", { value }, title(value));
  keepChildren(select, values.length < fewest ? [] : values, option);
  return select.value || values[0];
}

/** A folder's own name, which in KITTI's raw data is the one above "data". */
const albumTitle = (album) => album.split("/").findLast((name) => name !== "data") || "No name";

export class CameraChoice {
  #files = [];
  #rigs = [];
  /** The version of the rig that was last read. */
  #rigVersion = null;
  /** The album for which the files were last ticked. */
  #tickedFor = null;

  constructor(bench) {
    this.fields = bench.fields;
    this.fileList = bench.find("#calibration-files");
  }

  setFiles(files, ticked) {
    this.#files = [...new Set([...ticked, ...files])].slice(0, MOST_FILES_LISTED);
    const row = (file, index) => {
      const checked = index < (ticked.length > MOST_FILES_TAKEN ? 1 : ticked.length);
      const box = element("input", { type: "checkbox", checked });
      return element("li", { title: pathOf(file) }, element("label", {}, box, file.name));
    };
    this.fileList.replaceChildren(...this.#files.map(row));
    this.#tickedFor = null;
    this.#offerRigs();
    this.fields.rig.selectedIndex = 0;
  }

  /** True if the camera changed, as when the server got its first rig or the chosen one anew. */
  async refreshRigs() {
    const before = this.fields.rig.selectedOptions[0];
    this.#rigs = (await list("v1/rigs")).map((rig) => rig.name);
    this.#offerRigs();
    if (before !== this.fields.rig.selectedOptions[0]) return true;
    const read = this.#rigVersion;
    if (!read || read.rig !== before?.value) return false;
    const { etag } = await describeWithVersion(`v1/rigs/${read.rig}`);
    return read === this.#rigVersion && etag !== read.etag;
  }

  preferRig(name) {
    if (this.#rigs.includes(name)) this.fields.rig.value = name;
  }

  #offerRigs() {
    const choices = [...(this.#files.length ? [DROPPED] : []), ...this.#rigs];
    offer(this.fields.rig, choices, (rig) => (rig ? `Rig ${rig}` : "Dropped files"), 1);
  }

  /**
   * Gives {camera, rig, album, warnings}, or null if nothing describes a camera yet.
   * `sizePhoto(album)` is a photo of that album, for calibrations that have no image size.
   */
  async read(source, sizePhoto) {
    const rig = this.fields.rig.value;
    this.fileList.hidden = rig !== DROPPED;
    let album = offer(this.fields.photos, source.albums, albumTitle);
    this.#tickFilesOf(album, source.albums);
    const given = rig
      ? await describeWithVersion(`v1/rigs/${rig}`)
      : await this.#readFiles(source.cameraParams(album), sizePhoto(album));
    this.#rigVersion = rig ? { rig, etag: given.etag } : null;
    const cameras = given?.cameras ?? {};
    const hasPhotos = (name) => source.albums.includes(name);
    const names = Object.keys(cameras).sort((a, b) => hasPhotos(b) - hasPhotos(a));
    const name = offer(this.fields.camera, names);
    if (hasPhotos(name)) this.fields.photos.value = album = name;
    if (!given) return null;
    const camera = given.camera ?? cameras[name].camera ?? cameras[name];
    return { camera, rig, album, warnings: given.warnings };
  }

  /** A file that is named after a folder of photos, as left.json after left/, is that camera's. */
  #tickFilesOf(album, albums) {
    if (album === this.#tickedFor) return;
    this.#tickedFor = album;
    const boxes = this.fileList.querySelectorAll("input");
    const titles = albums.map(albumTitle);
    this.#files.map(stemOf).forEach((stem, index) => {
      if (titles.includes(stem)) boxes[index].checked = stem === albumTitle(album);
    });
  }

  /** The server puts a camera together from the files, for a projection of nothing. */
  async #readFiles(params, photo) {
    const typed = typedJson(this.fields.camera_params.value, "The box of the camera's parameters");
    const boxes = this.fileList.querySelectorAll("input");
    const files = this.#files.filter((_, index) => boxes[index].checked);
    if (!files.length && !Object.keys(typed).length) return null;
    // It describes only a camera that came in a file.
    const calibrations = files.length ? files : [new File([JSON.stringify(typed)], "typed.json")];
    const ask = (...photos) =>
      json({
        method: "POST",
        path: "v1/lidar/project",
        parts: [["points", NO_POINTS], ...calibrations.map((it) => ["calibration", it]), ...photos],
        params: { ...(files.length && { ...params, ...typed }), layout: "kitti", format: "json" },
      });
    // A saved rig of several cameras takes no photo, as it cannot tell whose that is.
    const without = (error) => ask().catch(() => Promise.reject(error));
    const summary = await (photo ? ask(["photo", photo]).catch(without) : ask());
    return { ...summary, warnings: summary.warnings.filter((it) => !it.includes(" is empty")) };
  }
}
