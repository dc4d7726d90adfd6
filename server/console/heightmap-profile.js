// Heights along a line whose ends the user drags on the map.

import { rounded, setText } from "./dom.js";
import { drawChart } from "./heightmap-chart.js";
import * as L from "./leaflet.esm.min.js";

// A long line is read in pieces, so that no request covers much more than the line.
const PIECE_CELLS = 256;
const MOST_CELLS = 16384;
const SERIES = ["height", "low", "high", "observed"];

const between = (from, to, share) => from.map((start, axis) => start + share * (to[axis] - start));

function lineEnd(letter) {
  const icon = L.divIcon({ className: "line-end", html: letter, iconSize: [28, 28] });
  return L.marker([0, 0], { icon, draggable: true, title: `End ${letter} of the profile` });
}

export class Profile {
  #ends = ["A", "B"].map(lineEnd);
  #lines = [
    ["#000", 5],
    ["#fff", 2],
  ].map(([color, weight]) => L.polyline([], { color, weight, interactive: false }));
  #dot = L.circleMarker([0, 0], {
    radius: 5,
    color: "#000",
    weight: 2,
    fillColor: "#fff",
    fillOpacity: 1,
    interactive: false,
  });
  #group = L.layerGroup([...this.#lines, ...this.#ends]);
  #chart = null;
  /** Each is {distance, position, height, low, high, observed}. */
  samples = [];

  constructor(root, map, changed) {
    this.root = root;
    this.map = map;
    this.svg = root.querySelector("svg");
    for (const end of this.#ends) end.on({ drag: () => this.#joinEnds(), dragend: changed });
    map.leaflet.on("click", ({ latlng }) => {
      if (root.hidden) return;
      const [toA, toB] = this.#ends.map((end) => map.leaflet.distance(end.getLatLng(), latlng));
      this.#ends[toA < toB ? 0 : 1].setLatLng(latlng);
      this.#joinEnds();
      changed();
    });
    this.svg.onpointerdown = this.svg.onpointermove = ({ clientX }) =>
      this.#point(this.#chart?.sampleAt(clientX - this.svg.getBoundingClientRect().left));
    this.svg.onpointerleave = ({ pointerType }) => pointerType === "mouse" && this.#point(null);
    new ResizeObserver(() => this.#draw()).observe(root);
  }

  get line() {
    return this.#ends.map((end) => this.map.position(end.getLatLng()));
  }

  #joinEnds() {
    for (const line of this.#lines) line.setLatLngs(this.#ends.map((end) => end.getLatLng()));
  }

  /** Lays the line across what is in view. */
  open() {
    this.root.hidden = false;
    if (!this.map.visibleBox) this.map.fit();
    const [left, bottom, right, top] = this.map.visibleBox;
    const across = [left, right].map((x) => [x, (bottom + top) / 2]);
    this.#ends.forEach((end, at) =>
      end.setLatLng(this.map.latLng(between(...across, [0.15, 0.85][at]))),
    );
    this.#joinEnds();
    this.#group.addTo(this.map.leaflet);
  }

  close() {
    this.root.hidden = true;
    this.samples = [];
    this.#group.remove();
    this.#dot.remove();
  }

  /** `read(bounds, stride)` gives a Raster, or null once the profile is no longer wanted. */
  async measure(description, units, read) {
    const [from, to] = this.line;
    const { cell_size: size, bounds: whole } = description;
    const cells = Math.hypot(...from.map((start, axis) => (to[axis] - start) / size[axis]));
    const stride = description.mode === "robot" ? 1 : Math.ceil(cells / MOST_CELLS) || 1;
    const [count, metres] = [
      Math.min(MOST_CELLS, Math.ceil(cells / stride)) || 1,
      this.map.metresBetween(from, to),
    ];
    const samples = Array.from({ length: count + 1 }, (_, index) => {
      return {
        distance: (metres * index) / count,
        position: between(from, to, index / count),
        height: NaN,
      };
    });
    const isOnMap = ({ position: [x, y] }) =>
      x >= whole[0] && x < whole[2] && y > whole[1] && y <= whole[3];
    const onMap = samples.filter(isOnMap);
    for (let first = 0; first < onMap.length; first += PIECE_CELLS) {
      const piece = onMap.slice(first, first + PIECE_CELLS);
      const corner = (pick, sign) =>
        [0, 1].map(
          (axis) =>
            pick(piece[0].position[axis], piece.at(-1).position[axis]) + sign * stride * size[axis],
        );
      const raster = await read([...corner(Math.min, -1), ...corner(Math.max, 1)], stride);
      if (!raster) return false;
      for (const sample of piece)
        for (const name of SERIES)
          sample[name] = raster.arrays[name]?.[raster.cellAt(sample.position)] ?? NaN;
    }
    Object.assign(this, { samples, units });
    this.#draw();
    return true;
  }

  #draw() {
    if (!this.samples.length || !this.svg.clientWidth) return;
    this.#chart = drawChart(this.svg, this.samples);
    this.#point(null);
  }

  #point(sample) {
    this.#chart?.mark(sample);
    if (sample) this.#dot.setLatLng(this.map.latLng(sample.position)).addTo(this.map.leaflet);
    else this.#dot.remove();
    if (this.samples.length)
      setText(this.root.querySelector("output"), sample ? this.#sampleText(sample) : this.#title());
  }

  #title() {
    const hasObserved = this.samples.some(({ observed }) => Number.isFinite(observed));
    const drawn = `height (${this.units.height})${hasObserved ? ", observation in blue" : " and 95% interval"}`;
    return `A to B, ${rounded(this.samples.at(-1).distance)} m: ${drawn}`;
  }

  #sampleText({ distance, height, observed }) {
    const surface = Number.isNaN(height) ? "no data" : `height ${this.units.length(height)}`;
    const other = Number.isFinite(observed) ? `, observation ${this.units.length(observed)}` : "";
    return `${rounded(distance)} m from A: ${surface}${other}`;
  }

  get csv() {
    const names = SERIES.filter(
      (name) => name === "height" || this.samples.some((it) => Number.isFinite(it[name])),
    );
    const field = (value) => (Number.isFinite(value) ? rounded(value, 7) : "");
    const row = (sample) => [
      field(sample.distance),
      ...sample.position,
      ...names.map((name) => field(sample[name])),
    ];
    const rows = [["distance_m", "x", "y", ...names], ...this.samples.map(row)];
    return new Blob(
      rows.map((fields) => `${fields.join()}\n`),
      { type: "text/csv" },
    );
  }
}
