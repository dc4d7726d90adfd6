// Colour scales. Each is a table of 256 RGBA entries, from the lowest value to the highest.

/** A scale through evenly spaced colours, given as "#rrggbb". */
export function colorScale(...stops) {
  const colors = stops.map(rgb);
  return Uint8ClampedArray.from({ length: 256 * 4 }, (_, index) => {
    const [along, channel] = [((index >> 2) / 255) * (colors.length - 1), index & 3];
    if (channel === 3) return 255;
    const [low, high] = [colors[Math.floor(along)], colors[Math.ceil(along)]];
    return low[channel] + (high[channel] - low[channel]) * (along % 1);
  });
}

export const rgb = (hex) => [1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16));

export const GREY = colorScale("#000000", "#ffffff");
/** Its lightness rises all the way, so it also reads without colour vision. */
export const SEQUENTIAL = colorScale("#3b1c5a", "#37578c", "#1f8f8b", "#62c462", "#f7e53b");
/** For differences: give it a range that is even about zero. */
export const DIVERGING = colorScale("#21569e", "#7fb2d8", "#f5f3ef", "#ee9572", "#ad1f2b");

/** Colours `values` into an ImageData. Those past the range take its ends; NaN is transparent. */
export function paint(values, width, height, { low, high, scale }) {
  const image = new ImageData(width, height);
  const [pixels, colors] = [new Uint32Array(image.data.buffer), new Uint32Array(scale.buffer)];
  const gain = 255 / (high - low || 1);
  for (let index = 0; index < pixels.length; index++) {
    const level = Math.round((values[index] - low) * gain);
    if (!Number.isNaN(level)) pixels[index] = colors[Math.max(0, Math.min(255, level))];
  }
  return image;
}
