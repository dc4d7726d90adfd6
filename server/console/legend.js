// What the picture's colours mean.

import { element, rounded } from "./dom.js";

/** Enough digits to tell the ends apart, as in 1,203.4 to 1,204.1. */
function endText(value, span) {
  const decimals = Math.min(8, Math.max(0, 2 - Math.floor(Math.log10(Math.abs(span) || 1))));
  return rounded(value, 10).toLocaleString("en", { maximumFractionDigits: decimals });
}

function ramp({ title, unit, low, high, scale }) {
  const bar = element("canvas", { width: 256, height: 1, ariaHidden: "true" });
  bar.getContext("2d").putImageData(new ImageData(scale, 256, 1), 0, 0);
  const name = unit ? `${title} (${unit})` : title;
  const words = [endText(low, high - low), name, endText(high, high - low)];
  const labels = words.map((text) => element("span", {}, text));
  return element("div", { className: "ramp" }, bar, ...labels);
}

function key({ title, color }) {
  const swatch = element("span", { className: "swatch" });
  swatch.style.background = color;
  return element("span", {}, swatch, title);
}

/** An entry is a ramp, {title, unit, low, high, scale}, or the key to a colour, {title, color}. */
export function showLegend(root, entries) {
  const keys = entries.filter((entry) => entry.color).map(key);
  root.replaceChildren(...entries.filter((entry) => entry.scale).map(ramp));
  if (keys.length) root.append(element("div", { className: "keys" }, ...keys));
}
