// X-ray images of a CT volume, from a C-arm that the user steers.

import { rgb } from "./colors.js";
import { rounded } from "./dom.js";
import { chooseFiles } from "./files.js";
import { canvasOf, drawPixels, Panes } from "./panes.js";
import { sampleFiles } from "./samples.js";
import { LabelList, VolumePicker } from "./volumes.js";
import { WindowedImage, WindowSliders } from "./window.js";
import { Workbench } from "./workbench.js";

const SOURCE_TO_DETECTOR_MM = 1200;
const SOURCE_TO_CENTRE_MM = 800;
const DRAFT_PIXELS = 256;
const DEGREES_A_PIXEL = 0.3;
const BELOW_FAT_HU = -200; // air would take half the greys of a maximum intensity image
const LABELS_AT_FIRST = 8; // as many as one walk along the rays serves
/** `empty(volume)` is the value of a ray that meets nothing. */
const QUANTITIES = {
  attenuation: { title: "Attenuation", unit: "∫μ dx", empty: () => 0 },
  transmission: { title: "Transmission", unit: "I/I₀", empty: () => 1 },
  mip: { title: "Maximum", unit: "HU", empty: (volume) => Math.min(volume.range[0], -1000) },
};

let image = new WindowedImage();
/** What is on the screen: {lineage, quantity, channels, tint}, where a channel is one label's. */
let shown = null;

const bench = new Workbench("xray", {
  draw,
  open,
  sample,
  probe,
  downloads,
  example: {
    method: "POST",
    path: "v1/volumes/NAME/drr",
    params: { width: 512, height: 512, views: [{ carm: { primary: 30 } }], format: "png" },
  },
});
const labels = new LabelList(bench.find(".labels"));
const picker = new VolumePicker(bench, (volume) => {
  labels.show(volume);
  panes.fit();
});
const panes = new Panes(bench, { paint, drags: { steer, window: dragWindow } });
const sliders = new WindowSliders(bench.find(".window"), repaint);

bench.find("#add-labels").onclick = () =>
  chooseFiles((files) =>
    bench.act(async () => {
      await picker.addLabels(files);
      tickLabels(LABELS_AT_FIRST);
    }),
  );
bench.find("#all-labels").onclick = () => tickLabels(Infinity);
bench.find("#no-labels").onclick = () => tickLabels(0);
bench.fields.opacity.oninput = repaint;
labels.root.oninput = ({ target }) => {
  if (target.type !== "color" || !shown) return;
  shown.tint = tintOf(shown.channels);
  repaint();
};

export const refresh = () => picker.refresh();

function tickLabels(count) {
  labels.tickFirst(count);
  bench.draw();
}

/** The sliders hold whole degrees, so what a slow drag adds between two of them is kept here. */
const unspent = { primary: 0, secondary: 0 };

function steer({ by: [right, down] }) {
  for (const [angle, pixels] of Object.entries({ primary: -right, secondary: down })) {
    const degrees = unspent[angle] + pixels * DEGREES_A_PIXEL;
    const turned = bench.number(angle) + Math.round(degrees);
    unspent[angle] = degrees - Math.round(degrees);
    bench.fields[angle].value = (((turned % 360) + 540) % 360) - 180;
  }
  bench.draw();
}

function dragWindow({ by }) {
  image.drag(by);
  showWindow();
}

function showWindow() {
  sliders.show(image, shown.quantity === "mip" ? "HU" : "");
  repaint();
}

/** The same from every direction, so that the picture does not breathe as the C-arm turns. */
function detectorMm({ spacing, size }) {
  const longest = Math.max(...spacing.map((step, axis) => step * size[axis]));
  return (1.1 * longest * SOURCE_TO_DETECTOR_MM) / SOURCE_TO_CENTRE_MM;
}

function request(size, chosenLabels, format) {
  const { path, description } = picker.chosen;
  const [primary, secondary] = [bench.number("primary"), bench.number("secondary")];
  const pixel = rounded(detectorMm(description) / size / bench.number("zoom"), 3);
  const params = {
    width: size,
    height: size,
    views: [{ carm: { primary, secondary, pixel } }],
    quantity: bench.fields.quantity.value,
    threshold: bench.number("threshold"),
    ...(bench.fields.smooth.checked && { method: "linear" }),
    ...(chosenLabels.length && { labels: chosenLabels.map((label) => [label]) }),
    format,
  };
  return { method: "POST", path: `${path}/drr`, params };
}

function angleText(degrees, positive, negative) {
  return `${degrees < 0 ? negative : positive} ${Math.abs(degrees)}°`;
}

async function draw(draft) {
  if (!picker.chosen) {
    labels.show({});
    return bench.showNothing();
  }
  const { description } = picker.chosen;
  const { lineage } = description;
  const [size, chosenLabels] = [draft ? DRAFT_PIXELS : bench.number("size"), labels.chosen];
  const asked = request(size, chosenLabels, "safetensors");
  const { quantity, views } = asked.params;
  const { primary, secondary } = views[0].carm;
  bench.find("#gantry-across .gantry").setAttribute("transform", `rotate(${primary})`);
  bench.find("#gantry-along .gantry").setAttribute("transform", `rotate(${secondary})`);
  const { arrays, summary } = await bench.fetch(asked, "xray.safetensors");

  if (lineage !== shown?.lineage || quantity !== shown.quantity)
    image = new WindowedImage(BELOW_FAT_HU);
  image.setValues(arrays.image.values, [size, size]);
  const empty = QUANTITIES[quantity].empty(description);
  const channels = chosenLabels.map((label, index) => {
    const values = arrays.channels.values.subarray(index * size ** 2, (index + 1) * size ** 2);
    return { label, amounts: values.map((value) => Math.abs(value - empty)) };
  });
  shown = { lineage, quantity, channels, tint: tintOf(channels) };
  const angles = [angleText(primary, "LAO", "RAO"), angleText(secondary, "CRA", "CAU")];
  panes.arrange([{ size: image.size }]);
  bench.show(angles.join(" · "), summary.warnings);
  showWindow();
}

/** The labels' colours, mixed. Each is strongest where the rays meet most of its label. */
function tintOf(channels) {
  if (!channels.length) return null;
  const sums = new Float32Array(4 * image.values.length);
  for (const { label, amounts } of channels) {
    const color = [...rgb(labels.colorOf(label)), 1];
    const most = amounts.reduce((a, b) => Math.max(a, b));
    amounts.forEach((amount, pixel) => {
      if (!amount) return;
      const weight = 0.35 + 0.65 * Math.sqrt(amount / most);
      for (let part = 0; part < 4; part++) sums[4 * pixel + part] += weight * color[part];
    });
  }
  const tint = new ImageData(...image.size);
  for (let at = 0; at < sums.length; at++)
    tint.data[at] = at % 4 === 3 ? 255 * sums[at] : sums[at] / sums[at | 3];
  return canvasOf(tint);
}

function paint(context) {
  drawPixels(context, image.canvas);
  context.globalAlpha = bench.number("opacity") / 100;
  if (shown.tint) drawPixels(context, shown.tint);
}

function repaint() {
  if (!shown) return;
  const key = ({ label }) => ({ title: `Label ${label}`, color: labels.colorOf(label) });
  bench.legend({ ...QUANTITIES[shown.quantity], ...image.ramp }, ...shown.channels.map(key));
  panes.redraw();
}

function probe(x, y) {
  const pixel = panes.at(x, y);
  if (!pixel) return null;
  const { title, unit } = QUANTITIES[shown.quantity];
  const value = `${title} ${rounded(image.values[pixel.offset])}${unit === "HU" ? " HU" : ""}`;
  const met = shown.channels.filter(({ amounts }) => amounts[pixel.offset]).map((it) => it.label);
  const named = met.length ? ` · label${met.length > 1 ? "s" : ""} ${met.join(", ")}` : "";
  return `${value} at (${pixel.u}, ${pixel.v})${named}`;
}

function downloads() {
  const offer = (label, format, chosenLabels = []) => ({
    label,
    name: `xray.${format}`,
    request: request(bench.number("size"), chosenLabels, format),
  });
  return [
    { label: "Picture as shown (PNG)", name: "xray.png", blob: () => panes.png() },
    offer("Values (TIFF)", "tiff"),
    offer("Values (npy)", "npy"),
    offer("Values, labels and geometry (safetensors)", "safetensors", labels.chosen),
  ];
}

async function open(files) {
  if (await picker.upload(files)) tickLabels(LABELS_AT_FIRST);
}

async function sample() {
  const files = await sampleFiles("large/");
  await picker.upload([files.get("chest.nii.gz"), files.get("chest_labels.nii.gz")]);
}
