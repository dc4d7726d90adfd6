// Files in and out of the page.

import { element } from "./dom.js";

const naturally = new Intl.Collator("en", { numeric: true }).compare;

/** A file's path from the folder that was dropped or chosen, or else its name. */
export const pathOf = (file) => file.path || file.webkitRelativePath || file.name;

const inOrder = (files) => files.sort((a, b) => naturally(pathOf(a), pathOf(b)));

export function chooseFiles(take, { folder = false } = {}) {
  const input = element("input", { type: "file", multiple: true, webkitdirectory: folder });
  input.onchange = () => take(inOrder([...input.files].filter(({ name }) => name[0] !== ".")));
  input.click();
}

/** The files of a drop, with those inside its folders. */
export async function droppedFiles(transfer) {
  const expand = async (entry) => {
    if (entry.isFile) {
      const file = await new Promise((...ends) => entry.file(...ends));
      return Object.assign(file, { path: entry.fullPath.slice(1) });
    }
    const reader = entry.createReader();
    const inside = [];
    for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; )
      inside.push(...batch.filter((child) => !child.name.startsWith(".")));
    return Promise.all(inside.map(expand));
  };
  const items = [...transfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? expand(entry) : item.getAsFile();
  });
  return inOrder((await Promise.all(found)).flat(Infinity));
}

export function saveFile(blob, name) {
  const href = URL.createObjectURL(blob);
  element("a", { href, download: name }).click();
  // The browser reads the address after the click returns.
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export const jsonBlob = (value) =>
  new Blob([JSON.stringify(value, null, 2), "\n"], { type: "application/json" });

export const canvasBlob = (canvas) => new Promise((resolve) => canvas.toBlob(resolve));
