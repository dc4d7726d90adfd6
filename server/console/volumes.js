// What the X-ray and registration views share: choosing a CT, uploading one, and its labels.

import { npyFile, readResult } from "./arrays.js";
import { send } from "./client.js";
import { bytesText, element, keepChildren, rounded } from "./dom.js";
import { pathOf } from "./files.js";
import { Picker } from "./picker.js";

const LABEL_COLORS = "4cc9f0 ff6b6b ffd43b 69db7c c084fc ff922b f783ac 38d9a9 748ffc c0eb75 e8b89b";
const PALETTE = LABEL_COLORS.split(" ").map((hex) => `#${hex}`);

const isSegmentation = ({ name }) =>
  /(^|[^a-z])(labels?|labelmap|seg|segmentation|mask)([^a-z]|$)/i.test(name);

const partsOf = (part, files) => files.map((file) => [part, file]);

export class VolumePicker extends Picker {
  /** `onchange(volume)` hears of each other volume before it is drawn. */
  constructor(bench, onchange) {
    super(bench, (volume) => {
      onchange(volume);
      return {
        Voxels: volume.size.join(" × "),
        Spacing: `${volume.spacing.map((step) => rounded(step, 3)).join(" × ")} mm`,
        Range: `${volume.range.map(Math.round).join(" to ")} HU`,
      };
    });
  }

  /** A CT, its segmentation, or both. True if there was a segmentation, which its name tells. */
  async upload(files) {
    const labels = files.filter(isSegmentation);
    const scan = files.filter((file) => !isSegmentation(file));
    if (!scan.length && this.chosen) await this.addLabels(labels);
    else if (!scan.length) await this.#create(labels, []);
    else await this.#create(scan, labels);
    return labels.length > 0;
  }

  /** A stored volume takes no more parts, so this makes a copy of it that has the labels. */
  async addLabels(files) {
    const { path, description } = this.chosen;
    this.bench.say("Adding the segmentation…");
    const { arrays } = await readResult(await send({ path: `${path}/export` }));
    await this.create(`${description.name.replace(/-labelled(-\d+)?$/, "")}-labelled`, {
      parts: [["volume", npyFile(arrays.values, "ct.npy")], ...partsOf("labels", files)],
      params: { world_from_voxel: [...arrays.world_from_voxel.values] },
    });
  }

  #create(scan, labels) {
    const bytes = [...scan, ...labels].reduce((sum, file) => sum + file.size, 0);
    this.bench.say(`Uploading ${bytesText(bytes)}…`);
    const folder = pathOf(scan[0]).split("/").at(-2);
    const name = scan.length > 2 ? (folder ?? "series") : scan[0].name;
    if (scan.length === 1 && !labels.length) return this.create(name, { body: scan[0] });
    return this.create(name, { parts: [...partsOf("volume", scan), ...partsOf("labels", labels)] });
  }
}

/** A `.labels` list, with a box to tick and a colour for each label of a volume. */
export class LabelList {
  constructor(root) {
    this.root = root;
  }

  show(volume) {
    this.root.replaceChildren();
    keepChildren(this.root, (volume.label_values ?? []).map(String), (label) => {
      const box = element("input", { type: "checkbox", name: `label_${label}` });
      const color = element("input", {
        type: "color",
        className: "local",
        value: PALETTE[(label - 1) % PALETTE.length],
        ariaLabel: `Colour of label ${label}`,
      });
      return element("li", {}, element("label", {}, box, label), color);
    });
  }

  tickFirst(count) {
    this.root.querySelectorAll("[type=checkbox]").forEach((box, at) => (box.checked = at < count));
  }

  get chosen() {
    return [...this.root.querySelectorAll("li:has(:checked)")].map((row) => +row.dataset.key);
  }

  colorOf(label) {
    return this.root.querySelector(`[data-key="${label}"] [type=color]`)?.value ?? PALETTE[0];
  }
}
