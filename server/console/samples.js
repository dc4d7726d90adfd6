// The sample files, from the archive that demo/samples.py makes and raymilld holds.

import { send } from "./client.js";

const BLOCK = 512;

/** The files under a folder of the archive, in a Map by their paths from that folder. */
export async function sampleFiles(folder) {
  const archive = await (await send({ path: "console/samples.tar" })).arrayBuffer();
  const field = (start, size) =>
    new TextDecoder().decode(new Uint8Array(archive, start, size)).split("\0")[0];
  const files = new Map();
  // In a tar, each file follows a block that has its path and, in octal, its size.
  for (let at = 0, path; (path = field(at, 100)); ) {
    const size = parseInt(field(at + 124, 12), 8);
    if (size && path.startsWith(folder)) {
      const content = new Uint8Array(archive, at + BLOCK, size);
      const file = new File([content], path.split("/").at(-1));
      files.set(path.slice(folder.length), Object.assign(file, { path }));
    }
    at += BLOCK * (1 + Math.ceil(size / BLOCK));
  }
  return files;
}
