// Helpers for the page. Text from users and from the server only ever becomes text nodes.

export function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function fromTemplate(name) {
  return document.getElementById(`${name}-template`).content.cloneNode(true);
}

/** Leaves equal text alone, so that a selection survives and a screen reader stays quiet. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export function showFacts(list, facts) {
  const pair = ([term, value]) => [element("dt", {}, term), element("dd", {}, value)];
  list.replaceChildren(...Object.entries(facts).flatMap(pair));
}

/** Makes `parent` hold one child for each key. Children that stay are kept, and so is the focus. */
export function keepChildren(parent, keys, make) {
  const old = new Map([...parent.children].map((child) => [child.dataset.key, child]));
  for (const [key, child] of old) if (!keys.includes(key)) child.remove();
  return keys.map((key, index) => {
    const child = old.get(key) ?? make(key);
    child.dataset.key = key;
    const there = parent.children[index] ?? null;
    if (there !== child) parent.insertBefore(child, there);
    return child;
  });
}

export function rounded(value, digits = 4) {
  return Number(value.toPrecision(digits));
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

export function bytesText(bytes) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${rounded(bytes / 1024 ** power, 3)} ${["B", "KiB", "MiB", "GiB"][power]}`;
}

/** An object that the user wrote as JSON. `source` names the place in an error. */
export function typedJson(text, source, { mayBeList = false } = {}) {
  let value;
  try {
    value = JSON.parse(text.trim() || "{}");
  } catch (error) {
    throw new Error(`${source} is not JSON: ${error.message}`);
  }
  if (value && typeof value === "object" && (mayBeList || !Array.isArray(value))) return value;
  throw new Error(`${source} must hold a JSON object, in braces.`);
}
