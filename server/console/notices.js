// Errors, warnings and verdicts. They stand under the picture, where they hide none of it.

import { element, keepChildren, showFacts } from "./dom.js";

export class Notices {
  // What the user's last action had to say outlasts the pictures that are drawn after it.
  #errors = { action: [], picture: [] };
  #warnings = { action: [], picture: [] };
  #reasons = [];

  constructor(root, reword = (text) => text) {
    this.root = root;
    this.reword = reword;
  }

  /** Replaces what `source`, "action" or "picture", has said. */
  set(source, { errors = [], warnings = [] }) {
    this.#errors[source] = errors;
    this.#warnings[source] = warnings;
    this.#show();
  }

  add({ errors = [], warnings = [] }) {
    this.#errors.action = [...this.#errors.action, ...errors];
    this.#warnings.action = [...this.#warnings.action, ...warnings];
    this.#show();
    if (errors.length) this.#bringIntoSight();
  }

  /** Shows a summary's `verdict` and `reasons`, with a title and a table of facts. Null clears. */
  verdict(summary, title = "", facts = {}) {
    const place = this.root.querySelector(".verdicts");
    this.#reasons = summary?.reasons ?? [];
    this.#show();
    if (!summary) return place.replaceChildren();
    const heading = element("p", {}, element("strong", {}, summary.verdict), " ", title);
    const reason = (text) => element("li", {}, this.reword(text));
    const reasons = element("ul", {}, ...this.#reasons.map(reason));
    const table = element("dl", { className: "facts" });
    showFacts(table, facts);
    const content = element("div", {}, heading, reasons, table);
    place.replaceChildren(element("div", { className: `verdict ${summary.verdict}` }, content));
    this.#bringIntoSight();
  }

  /** On a phone, the button that asked may be far below. */
  #bringIntoSight() {
    this.root.scrollIntoView({ block: "nearest" });
  }

  #show() {
    this.#list(".errors", "message", this.#errors);
    this.#list(".warnings", "warning", this.#warnings);
  }

  #list(selector, className, sources) {
    // The server repeats a poor verdict's first reason as a warning.
    const isNew = (text) => !this.#reasons.some((reason) => text.includes(reason));
    const texts = [...new Set(Object.values(sources).flat())].filter(isNew);
    keepChildren(this.root.querySelector(selector), texts, (text) => {
      const onclick = () => {
        for (const source in sources) sources[source] = sources[source].filter((it) => it !== text);
        this.#show();
      };
      const dismiss = { type: "button", className: "dismiss", ariaLabel: "Dismiss", onclick };
      const words = element("p", {}, this.reword(text));
      return element("div", { className }, words, element("button", dismiss, "×"));
    });
  }
}
