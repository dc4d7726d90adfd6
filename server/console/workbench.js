// What the four picture views share: the stage, files in, steering, and one picture at a time.

import { curlCommand, send } from "./client.js";
import { CommandBox } from "./command.js";
import {
  bytesText,
  chooseFiles,
  droppedFiles,
  element,
  fromTemplate,
  rounded,
  setText,
} from "./dom.js";

const DEGREES_A_PIXEL = 0.3;
const DEGREES_A_KEY = 5;
const ZOOM_A_STEP = 1.15;
const SLOW_MS = 80;
const KEYS = {
  ArrowLeft: [-1, 0, 0],
  ArrowRight: [1, 0, 0],
  ArrowUp: [0, 1, 0],
  ArrowDown: [0, -1, 0],
  "+": [0, 0, 1],
  "=": [0, 0, 1],
  "-": [0, 0, -1],
};

function timingText(response, bytes, milliseconds) {
  const run = /run;dur=([\d.]+)/.exec(response.headers.get("Server-Timing"));
  const parts = [`${rounded(milliseconds, 3)} ms in all`, bytesText(bytes)];
  if (run) parts.unshift(`${rounded(Number(run[1]), 3)} ms on the device`);
  return parts.join(" · ");
}

export class Workbench {
  /**
   * `view.picture(draft)` gives {request, caption(summary)} for the present settings, or null if
   * there is nothing to show; a draft may have fewer pixels. `view.open(files)` and `view.sample()`
   * bring data in, and `view.example` is a request to show until then.
   */
  constructor(name, view) {
    this.name = name;
    this.view = view;
    this.root = document.getElementById(`${name}-view`);
    this.form = this.root.querySelector("form");
    this.fields = this.form.elements;
    this.root.prepend(fromTemplate("stage"));
    this.find(".stage").prepend(this.find(".empty"));
    this.find(".stage").append(this.find(".hint"));
    this.command = new CommandBox(this.root);
    this.#takeFiles();
    this.#addReadings();
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.oninput = ({ target }) => target.closest(".settings") && this.draw();
    this.root.onpointerdown = () => (this.pressed = true);
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => {
        this.pressed = false;
        this.#refine();
      });
    this.showNothing();
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  number(field) {
    return Number(this.fields[field].value);
  }

  say(activity) {
    setText(this.find(".activity"), activity);
  }

  /** Shows the `warnings` of a summary. */
  warn({ warnings }) {
    if (warnings?.length) this.#tell(warnings.join("\n"), "warning");
  }

  /** Runs what the user asked for, one thing at a time, and shows why if it fails. */
  async act(work) {
    if (this.acting) return;
    this.#setActing(true);
    this.#tell("");
    try {
      await work();
    } catch (error) {
      this.#tell(error.message);
    }
    this.say("");
    this.#setActing(false);
    this.#refine();
  }

  /** Keeps one request in flight. Settings that change meanwhile are drawn next, the last only. */
  async draw() {
    this.#showReadings();
    this.stale = true;
    if (this.drawing) return;
    this.drawing = true;
    this.#showBusy();
    while (this.stale) {
      this.stale = false;
      try {
        await this.#drawOnce();
      } catch (error) {
        this.#tell(error.message, "drawing");
      }
    }
    this.drawing = false;
    this.#showBusy();
  }

  /** Lets drags, the wheel and keys move two sliders of degrees, and the one called zoom. */
  steer(across, down) {
    const picture = this.find(".picture");
    const wrapped = (degrees) => (((degrees % 360) + 540) % 360) - 180;
    const now = () => [this.number(across), this.number(down), this.number("zoom")];
    const move = ([x, y, zoom], right, lower, steps) => {
      this.fields[across].value = wrapped(x + right);
      this.fields[down].value = y + lower;
      this.fields.zoom.value = zoom * ZOOM_A_STEP ** steps;
      this.draw();
    };
    picture.classList.add("steerable");
    picture.role = "application";
    picture.onpointerdown = (press) => {
      const start = now();
      picture.setPointerCapture(press.pointerId);
      picture.onpointermove = ({ x, y }) =>
        move(start, (press.x - x) * DEGREES_A_PIXEL, (y - press.y) * DEGREES_A_PIXEL, 0);
    };
    picture.onlostpointercapture = () => (picture.onpointermove = null);
    picture.onwheel = (event) => {
      event.preventDefault();
      move(now(), 0, 0, -Math.sign(event.deltaY));
    };
    picture.onkeydown = (event) => {
      if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
      event.preventDefault();
      const [right, lower, steps] = KEYS[event.key];
      move(now(), right * DEGREES_A_KEY, lower * DEGREES_A_KEY, steps);
    };
  }

  showNothing() {
    this.#showPicture(false);
    this.#enableSettings(false);
    this.command.show(curlCommand(this.view.example, `${this.name}.png`));
  }

  #refine() {
    if (this.draft) this.draw();
  }

  /** A slow device draws drafts while a drag or an upload goes on, and the full picture after. */
  async #drawOnce() {
    this.draft = Boolean(this.slow && (this.pressed || this.acting));
    const wanted = this.view.picture(this.draft);
    if (!wanted) return this.showNothing();
    this.#enableSettings(true);
    const start = performance.now();
    const response = await send(wanted.request);
    const blob = await response.blob();
    const milliseconds = performance.now() - start;
    if (!this.draft) this.slow = milliseconds > SLOW_MS;
    const timing = timingText(response, blob.size, milliseconds);
    const image = this.find(".picture img");
    const previous = image.src;
    image.src = URL.createObjectURL(blob);
    await image.decode();
    URL.revokeObjectURL(previous);
    this.command.show(curlCommand(wanted.request, `${this.name}.png`), timing);
    const summary = JSON.parse(response.headers.get("Raymill-Summary"));
    this.#describePicture(wanted.caption(summary), summary.warnings);
    this.#showPicture(true);
  }

  /** What an upload had to say stays: it tells more than a warning about the picture. */
  #describePicture(caption, warnings) {
    setText(this.find(".caption"), caption);
    this.find(".picture").ariaLabel = `${caption}. ${this.find(".hint").textContent}`;
    if (this.find(".message:is(.drawing, :empty)"))
      this.#tell(warnings.join("\n"), "drawing warning");
  }

  #showPicture(shown) {
    this.find(".picture").hidden = !shown;
    this.find(".empty").hidden = shown;
    this.find("form .actions").hidden = !shown;
  }

  #enableSettings(enabled) {
    for (const group of this.form.querySelectorAll(".settings")) group.disabled = !enabled;
  }

  #tell(text, kind = "") {
    setText(this.find(".message"), text);
    this.find(".message").className = `message ${kind}`;
  }

  #setActing(acting) {
    this.acting = acting;
    for (const button of this.root.querySelectorAll(".actions button")) button.disabled = acting;
    this.#showBusy();
  }

  #showBusy() {
    this.find(".picture").ariaBusy = Boolean(this.acting || this.drawing);
  }

  #takeFiles() {
    const open = (pending) =>
      this.act(async () => {
        const files = await pending;
        files.sort((a, b) => a.name.localeCompare(b.name, "en", { numeric: true }));
        if (files.length) await this.view.open(files);
      });
    for (const place of [this.find(".empty"), this.find("fieldset")]) {
      place.append(fromTemplate("actions"));
      place.querySelector(".choose").onclick = () => chooseFiles(open);
      place.querySelector(".sample").onclick = () => this.act(() => this.view.sample());
    }
    this.root.ondragover = (event) => {
      event.preventDefault();
      this.root.classList.add("dropping");
    };
    this.root.ondragleave = () => this.root.classList.remove("dropping");
    this.root.ondrop = (event) => {
      event.preventDefault();
      this.root.classList.remove("dropping");
      open(droppedFiles(event.dataTransfer));
    };
  }

  #addReadings() {
    this.sliders = [...this.form.querySelectorAll("[type=range]")];
    for (const slider of this.sliders)
      slider.before(element("span", { className: "reading", ariaHidden: "true" }));
    this.#showReadings();
  }

  #showReadings() {
    for (const slider of this.sliders) {
      slider.ariaValueText = slider.value + slider.dataset.unit;
      slider.previousElementSibling.textContent = slider.ariaValueText;
    }
  }
}
