// A Leaflet map in a heightmap's own grid, which needs no CRS and no tiles from elsewhere.
//
// Positions are [x, y] in the heightmap's coordinates, and boxes [left, bottom, right, top].
// Leaflet's plane is in metres on the ground, so that a map in degrees keeps its shape.

import * as L from "./leaflet.esm.min.js";

const LARGEST_CELL_PIXELS = 64;

export class GridMap {
  #overlays = new Map();
  #corner = [0, 0];
  #metres = [1, 1]; // on the ground, for each unit of x and of y
  #box = null;
  /** Whether the view keeps to the whole map, as it does until the user moves it. */
  #showsAll = true;
  #isFitting = false;

  constructor(parent, moved) {
    this.parent = parent;
    const options = { zoomControl: false, attributionControl: false, zoomSnap: 0, boxZoom: false };
    this.leaflet = L.map(parent, {
      crs: L.CRS.Simple,
      ...options,
      inertia: false,
      zoomAnimation: false,
      trackResize: false,
    });
    this.leaflet.setView([0, 0], 0);
    L.control.scale({ imperial: false, position: "bottomright" }).addTo(this.leaflet);
    this.leaflet.on("moveend", () => {
      this.#showsAll = this.#isFitting;
      moved();
    });
    new ResizeObserver(() => parent.clientWidth && this.#resize()).observe(parent);
  }

  latLng([x, y]) {
    return L.latLng(
      (y - this.#corner[1]) * this.#metres[1],
      (x - this.#corner[0]) * this.#metres[0],
    );
  }

  position({ lat, lng }) {
    return [this.#corner[0] + lng / this.#metres[0], this.#corner[1] + lat / this.#metres[1]];
  }

  /** The position at a place on the screen, in CSS pixels from the top left. */
  positionAt(x, y) {
    return this.position(this.leaflet.containerPointToLatLng([x, y]));
  }

  metresBetween(from, to) {
    return this.leaflet.distance(this.latLng(from), this.latLng(to));
  }

  #bounds(box) {
    return L.latLngBounds(this.latLng(box.slice(0, 2)), this.latLng(box.slice(2)));
  }

  /** The part of the heightmap that is in view, or null. */
  get visibleBox() {
    const view = this.leaflet.getBounds();
    const [left, bottom] = this.position(view.getSouthWest()).map((at, axis) =>
      Math.max(at, this.#box[axis]),
    );
    const [right, top] = this.position(view.getNorthEast()).map((at, axis) =>
      Math.min(at, this.#box[2 + axis]),
    );
    return left < right && bottom < top ? [left, bottom, right, top] : null;
  }

  /** Begins another heightmap, whose cells have these sides on the ground. */
  reset({ origin, cell_size: size }, cellMetres) {
    this.#corner = origin;
    this.#metres = cellMetres.map((metres, axis) => metres / size[axis]);
    this.cellMetres = Math.min(...cellMetres);
    this.#showsAll = true;
  }

  /** A robot's map moves, and the view follows it unless the user has moved that. */
  cover(box) {
    const hasMoved = box.join() !== this.#box?.join();
    this.#box = box;
    if (this.#showsAll && (hasMoved || this.#corner !== this.fitted)) this.fit();
  }

  fit() {
    const { leaflet } = this;
    this.#isFitting = true;
    this.fitted = this.#corner;
    leaflet.invalidateSize({ animate: false });
    Object.assign(leaflet.options, { minZoom: -Infinity, maxZoom: Infinity });
    leaflet.fitBounds(this.#bounds(this.#box), { animate: false, padding: [8, 8] });
    const closest = Math.log2(LARGEST_CELL_PIXELS / this.cellMetres);
    Object.assign(leaflet.options, {
      minZoom: leaflet.getZoom() - 2,
      maxZoom: Math.max(leaflet.getZoom() + 1, closest),
    });
    this.#isFitting = false;
    this.#showsAll = true;
  }

  #resize() {
    if (this.#showsAll && this.#box) this.fit();
    else this.leaflet.invalidateSize({ animate: false });
  }

  /** Shows a canvas over a box, in place of the one at that level. Without one, only removes. */
  setPicture(level, canvas, box) {
    this.#overlays.get(level)?.remove();
    this.#overlays.delete(level);
    // Despite its name, this overlay places any element.
    const overlay =
      canvas && L.svgOverlay(canvas, this.#bounds(box), { pane: "tilePane", zIndex: level });
    if (overlay) this.#overlays.set(level, overlay.addTo(this.leaflet));
  }
}
