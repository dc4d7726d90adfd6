// Results as the server sends them: named arrays and a summary.

const TYPES = {
  BOOL: Uint8Array,
  U8: Uint8Array,
  I8: Int8Array,
  U16: Uint16Array,
  I16: Int16Array,
  U32: Uint32Array,
  I32: Int32Array,
  U64: BigUint64Array,
  I64: BigInt64Array,
  F32: Float32Array,
  F64: Float64Array,
};
const MOST_SAMPLES = 65536;

/** Gives {arrays, summary}, where each array is {shape, values}, row-major. */
function readSafetensors(buffer) {
  const start = 8 + Number(new DataView(buffer).getBigUint64(0, true));
  const header = new TextDecoder().decode(new Uint8Array(buffer, 8, start - 8));
  const { __metadata__: metadata, ...entries } = JSON.parse(header);
  const array = ([name, { dtype, shape, data_offsets: offsets }]) => {
    // A copy, since a typed array must start at a multiple of its element's size.
    const values = new TYPES[dtype](buffer.slice(start + offsets[0], start + offsets[1]));
    return [name, { shape, values }];
  };
  const arrays = Object.fromEntries(Object.entries(entries).map(array));
  return { arrays, summary: JSON.parse(metadata?.summary ?? "{}") };
}

/** Gives {blob, summary, arrays} for an answer in any format. Only safetensors has `arrays`. */
export async function readResult(response) {
  const blob = await response.blob();
  const type = response.headers.get("Content-Type");
  if (type.includes("safetensors")) return { blob, ...readSafetensors(await blob.arrayBuffer()) };
  const header = response.headers.get("Raymill-Summary");
  const text = header ?? (type.startsWith("application/json") ? await blob.text() : "{}");
  return { blob, summary: JSON.parse(text) };
}

/** An int16 or float32 array as an npy file. */
export function npyFile({ shape, values }, name) {
  const type = values instanceof Int16Array ? "<i2" : "<f4";
  const text = `{'descr': '${type}', 'fortran_order': False, 'shape': (${shape},)}`;
  const header = `${text.padEnd(117)}\n`; // the values then start at byte 128
  return new File(
    [Uint8Array.of(0x93), "NUMPY", Uint8Array.of(1, 0, 118, 0), header, values],
    name,
  );
}

/** The finite values at these shares of their order, from a sample. NaN if there are none. */
export function quantiles(values, shares) {
  // A step that divided the width would see only a few columns.
  const step = values.length > MOST_SAMPLES ? values.length / MOST_SAMPLES + 0.37 : 1;
  const sample = [];
  for (let at = 0; at < values.length; at += step)
    if (Number.isFinite(values[Math.floor(at)])) sample.push(values[Math.floor(at)]);
  const sorted = Float64Array.from(sample).sort();
  return shares.map((share) => sorted[Math.round(share * (sorted.length - 1))] ?? NaN);
}
