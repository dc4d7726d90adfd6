// What the generated samples share: npy files, seeded noise and a small ray caster.

export function npyFile(name, values, shape) {
  const descr = { Int16Array: "<i2", Float32Array: "<f4" }[values.constructor.name];
  const fields = `{'descr': '${descr}', 'fortran_order': False, 'shape': (${shape.join(", ")}), }`;
  const header = `${fields.padEnd(117)}\n`;
  const magic = [Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, header.length, 0)];
  return new File([...magic, header, values], name);
}

/** Gives a function of uniform numbers from 0 to 1, the same on every run. */
export function seededRandom(seed) {
  return () => (seed = (Math.imul(seed, 1664525) + 1013904223) >>> 0) / 2 ** 32;
}

/** A solid's `hit(origin, direction)` is the multiple of `direction` at which a ray enters it. */
export function box(low, high, color) {
  const hit = (origin, direction) => {
    let [enter, leave] = [0, Infinity];
    for (let axis = 0; axis < 3; axis++) {
      const first = (low[axis] - origin[axis]) / direction[axis];
      const second = (high[axis] - origin[axis]) / direction[axis];
      enter = Math.max(enter, Math.min(first, second));
      leave = Math.min(leave, Math.max(first, second));
    }
    return enter <= leave ? enter : Infinity;
  };
  const normal = (point) =>
    point.map((value, axis) => (value > high[axis] - 1e-4) - (value < low[axis] + 1e-4));
  return { hit, normal, color };
}

export function ball(centre, radius, color) {
  const hit = (origin, direction) => {
    let [a, b, c] = [0, 0, -radius * radius];
    for (let axis = 0; axis < 3; axis++) {
      const toward = centre[axis] - origin[axis];
      a += direction[axis] * direction[axis];
      b += direction[axis] * toward;
      c += toward * toward;
    }
    return b > 0 && b * b > a * c ? (b - Math.sqrt(b * b - a * c)) / a : Infinity;
  };
  const normal = (point) => point.map((value, axis) => (value - centre[axis]) / radius);
  return { hit, normal, color };
}

export function cast(solids, origin, direction) {
  const nearest = { distance: Infinity, solid: null };
  for (const solid of solids) {
    const distance = solid.hit(origin, direction);
    if (distance < nearest.distance) [nearest.distance, nearest.solid] = [distance, solid];
  }
  return nearest;
}
