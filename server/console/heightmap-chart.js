// The chart of a profile: the surface, its interval and an observation, against distance.

import { rounded } from "./dom.js";

const MARGIN = { left: 56, right: 26, top: 24, bottom: 20 };

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

/** About so many round values within a range. */
function ticks(low, high, count) {
  const power = 10 ** Math.floor(Math.log10((high - low) / count));
  const step = power * [1, 2, 5, 10].find((times) => times * power >= (high - low) / count);
  const first = Math.ceil(low / step);
  const length = Math.floor(high / step) - first + 1;
  return Array.from({ length }, (_, index) => rounded((first + index) * step, 12));
}

/** The stretches of samples that have this series. A hole is left as a gap. */
function stretches(samples, name) {
  const found = [[]];
  for (const sample of samples)
    if (Number.isFinite(sample[name])) found.at(-1).push(sample);
    else if (found.at(-1).length) found.push([]);
  return found.filter((stretch) => stretch.length);
}

/** Gives {sampleAt(x), mark(sample)}, where x is in CSS pixels from the chart's left. */
export function drawChart(svg, samples) {
  const [right, bottom] = [svg.clientWidth - MARGIN.right, svg.clientHeight - MARGIN.bottom];
  const heights = samples
    .flatMap((it) => [it.height, it.observed])
    .filter(Number.isFinite)
    .sort((a, b) => a - b);
  const [least, most] = [heights[0] ?? 0, heights.at(-1) ?? 0];
  // The interval is cut off where it is far wider than the relief.
  const room = 0.15 * (most - least) || 1;
  const [low, high, length] = [least - room, most + room, samples.at(-1).distance || 1];
  const x = (distance) => MARGIN.left + (distance / length) * (right - MARGIN.left);
  const y = (height) =>
    bottom - Math.min(1, Math.max(0, (height - low) / (high - low))) * (bottom - MARGIN.top);
  const points = (stretch, name) =>
    stretch.map((it) => `${x(it.distance).toFixed(1)} ${y(it[name]).toFixed(1)}`);
  const line = (name) => stretches(samples, name).map((it) => `M${points(it, name).join("L")}h0`);
  const band = (it) => `M${[...points(it, "high"), ...points(it, "low").reverse()].join("L")}Z`;
  const path = (name, parts) => shape("path", { class: name, d: parts.join("") });
  const label = (text, attributes) => shape("text", attributes, text);

  const levels = ticks(low, high, 4);
  const cursor = path("cursor", []);
  svg.replaceChildren(
    path(
      "grid",
      levels.map((level) => `M${MARGIN.left} ${y(level)}H${right}`),
    ),
    ...levels.map((level) =>
      label(level, { x: MARGIN.left - 6, y: y(level) + 4, "text-anchor": "end" }),
    ),
    ...ticks(0, length, right / 90).map((at) =>
      label(`${at} m`, { x: x(at), y: bottom + 14, "text-anchor": "middle" }),
    ),
    path("interval", stretches(samples, "low").map(band)),
    path("observed", line("observed")),
    path("height", line("height")),
    cursor,
  );
  return {
    sampleAt: (at) =>
      samples[Math.round(((at - MARGIN.left) / (right - MARGIN.left)) * (samples.length - 1))],
    mark: (sample) =>
      cursor.setAttribute("d", sample ? `M${x(sample.distance)} ${MARGIN.top}V${bottom}` : ""),
  };
}
