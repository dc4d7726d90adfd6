// A view that shows the server's PNG as it comes.

import { element } from "./dom.js";

const DEGREES_A_PIXEL = 0.3;
const DEGREES_A_KEY = 5;
const ZOOM_A_STEP = 1.15;
const KEYS = {
  ArrowLeft: [-1, 0, 0],
  ArrowRight: [1, 0, 0],
  ArrowUp: [0, 1, 0],
  ArrowDown: [0, -1, 0],
  "+": [0, 0, 1],
  "=": [0, 0, 1],
  "-": [0, 0, -1],
};

export async function drawPng(bench, wanted) {
  if (!wanted) return bench.showNothing();
  const { blob, summary } = await bench.fetch(wanted.request, `${bench.name}.png`);
  const image = bench.find(".picture img") ?? element("img", { alt: "", draggable: false });
  bench.picture.append(image);
  const previous = image.src;
  image.src = URL.createObjectURL(blob);
  await image.decode();
  URL.revokeObjectURL(previous);
  bench.show(wanted.caption(summary), summary.warnings);
}

/** Lets drags, the wheel and keys move two sliders of degrees, and the one called zoom. */
export function steer(bench, across, down) {
  const picture = bench.find(".picture");
  const wrapped = (degrees) => (((degrees % 360) + 540) % 360) - 180;
  const now = () => [bench.number(across), bench.number(down), bench.number("zoom")];
  const move = ([x, y, zoom], right, lower, steps) => {
    bench.fields[across].value = wrapped(x + right);
    bench.fields[down].value = y + lower;
    bench.fields.zoom.value = zoom * ZOOM_A_STEP ** steps;
    bench.draw();
  };
  picture.classList.add("steerable");
  picture.onpointerdown = (press) => {
    const start = now();
    picture.setPointerCapture(press.pointerId);
    picture.onpointermove = ({ x, y }) =>
      move(start, (press.x - x) * DEGREES_A_PIXEL, (y - press.y) * DEGREES_A_PIXEL, 0);
  };
  picture.onlostpointercapture = () => (picture.onpointermove = null);
  picture.onwheel = (event) => {
    event.preventDefault();
    move(now(), 0, 0, -Math.sign(event.deltaY));
  };
  picture.onkeydown = (event) => {
    if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    const [right, lower, steps] = KEYS[event.key];
    move(now(), right * DEGREES_A_KEY, lower * DEGREES_A_KEY, steps);
  };
}
