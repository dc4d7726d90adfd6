// The choice among one kind of resource. It follows the server, so others' changes show too.

import { json, list, send } from "./client.js";
import { element, fromTemplate, keepChildren, setText, showFacts } from "./dom.js";

/** A file's name without its endings, made legal and different from every name in `taken`. */
export function freeName(filename, taken) {
  const stem = filename.replace(/(\.[a-z][a-z0-9]{1,4})+$/i, "").replace(/[^\w.-]+/g, "-");
  const base = stem.replace(/^[._-]+/, "").slice(0, 56) || "upload";
  let name = base;
  for (let copy = 2; taken.includes(name); copy++) name = `${base}-${copy}`;
  return name;
}

/** A description with its `etag`, and the `lineage` that only a replacement of it changes. */
export async function describeWithVersion(path) {
  const response = await send({ path });
  const etag = response.headers.get("ETag");
  return { ...(await response.json()), etag, lineage: path + etag.split("-")[0] };
}

export class Picker {
  /** The chosen resource's path and description, or null. */
  chosen = null;
  /** If set, the title of a first choice that stands for no resource, such as the user's files. */
  otherChoice = null;
  #turn = Promise.resolve();
  /** The name that the user is deleting, whose loss is no news. */
  #deleted = null;

  /** `describe(path)` fetches a description; `facts(description)` runs whenever that changes. */
  constructor(bench, facts, describe = describeWithVersion) {
    const group = bench.find(".resources");
    this.bench = bench;
    this.facts = facts;
    this.describe = describe;
    this.noun = group.dataset.noun;
    this.collection = `v1/${this.noun}s`;
    group.querySelector("legend").after(fromTemplate("resources"));
    this.select = group.querySelector("select");
    this.select.ariaLabel = this.noun;
    this.select.onchange = () => bench.act(() => this.refresh());
    this.deleteButton = group.querySelector(".delete");
    this.deleteButton.onclick = () => bench.act(() => this.#delete());
  }

  /** Creates a resource named after a file, replacing none, and chooses it. Gives its path. */
  async create(filename, request) {
    const taken = (await list(this.collection)).map((item) => item.name);
    const name = freeName(filename, taken);
    const path = `${this.collection}/${name}`;
    this.bench.warn(await json({ method: "PUT", path, ...request }));
    await this.refresh(name);
    return path;
  }

  /** Refreshes take turns, so that a slow one cannot undo a later choice. */
  refresh(name) {
    const refreshed = this.#turn.then(() => this.#refreshNow(name));
    this.#turn = refreshed.catch(() => {});
    return refreshed;
  }

  async #refreshNow(wanted) {
    const names = (await list(this.collection)).map((item) => item.name);
    const before = this.select.value;
    if (before && !names.includes(before) && before !== this.#deleted)
      this.bench.warn({ warnings: [`The ${this.noun} ${before} is no longer on the server.`] });
    const other = this.otherChoice ?? (names.length ? null : `No ${this.noun}s yet`);
    const option = (name) => element("option", { value: name }, name);
    const [first] = keepChildren(this.select, other ? ["", ...names] : names, option);
    if (other) setText(first, other);
    if (wanted !== undefined) this.select.value = wanted;
    this.select.disabled = !names.length;
    this.deleteButton.disabled = !this.select.value;

    const path = `${this.collection}/${this.select.value}`;
    const chosen = this.select.value ? { path, description: await this.describe(path) } : null;
    if (JSON.stringify(chosen) === JSON.stringify(this.chosen)) {
      if (this.bench.wasCutOff) this.bench.draw();
      return;
    }
    showFacts(this.bench.find(".resources .facts"), chosen ? this.facts(chosen.description) : {});
    this.chosen = chosen;
    this.bench.draw();
  }

  async #delete() {
    const name = this.select.value;
    if (!confirm(`Delete the ${this.noun} ${name} from the server, for good?`)) return;
    this.#deleted = name;
    try {
      await send({ method: "DELETE", path: `${this.collection}/${name}` });
      await this.refresh();
    } finally {
      this.#deleted = null;
    }
  }
}
