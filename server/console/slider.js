// A number that is dragged or typed. A typed one may lie past the slider's ends.

import { element } from "./dom.js";

export class Slider {
  /** Exact: the fields show it rounded to their step. */
  value = 0;

  constructor(parent, name, title, onchange) {
    this.range = element("input", { type: "range", ariaLabel: title });
    this.field = element("input", { type: "number", name, step: "any", ariaLabel: title });
    this.unit = element("span", { className: "unit" });
    const row = [element("span", {}, title), this.range, this.field, this.unit];
    parent.append(element("div", { className: "slider local" }, ...row));
    this.range.oninput = () => {
      this.set(this.range.valueAsNumber);
      onchange();
    };
    this.field.oninput = () => {
      if (!Number.isFinite(this.field.valueAsNumber)) return;
      this.range.value = this.value = this.field.valueAsNumber;
      onchange();
    };
    this.field.onblur = () => this.set(this.value);
  }

  limit({ unit, min, max, step }) {
    Object.assign(this.range, { min, max, step });
    this.unit.textContent = unit;
    this.decimals = Math.max(0, Math.ceil(-Math.log10(step)));
    return this;
  }

  set(value) {
    this.range.value = this.value = value;
    this.field.value = Number(value.toFixed(this.decimals));
  }
}
