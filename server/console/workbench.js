// What the picture views share: files in and out, one drawing at a time, and all around the
// picture. The picture itself is the view's, which puts a canvas or a map into `bench.picture`.

import { readResult } from "./arrays.js";
import { curlCommand, send, sendAsJob } from "./client.js";
import { CommandBox } from "./command.js";
import { bytesText, element, fromTemplate, rounded, setText } from "./dom.js";
import { setUpDownloads } from "./download.js";
import { chooseFiles, droppedFiles, saveFile } from "./files.js";
import { showLegend } from "./legend.js";
import { Notices } from "./notices.js";
import { Readout } from "./readout.js";

const SLOW_MS = 80;

function timingText(response, bytes, milliseconds) {
  const run = /run;dur=([\d.]+)/.exec(response.headers.get("Server-Timing"));
  const parts = [`${rounded(milliseconds, 3)} ms in all`, bytesText(bytes)];
  if (run) parts.unshift(`${rounded(Number(run[1]), 3)} ms on the device`);
  return parts.join(" · ");
}

export class Workbench {
  #turn = Promise.resolve();
  #actions = 0;
  #saves = 0;
  /** Whether the last drawing failed only because the server was away or busy. */
  wasCutOff = false;

  /**
   * view.draw(draft)  draws the present settings, and ends with `show` or `showNothing`. A draft
   *                   may be coarser. Without that parameter there are no drafts.
   * view.open(files)  takes dropped or chosen files, and view.sample() the sample's.
   * view.example      a request whose command is shown while there is nothing else.
   * view.probe(x, y)  optional: the text for the readout.
   * view.downloads()  optional: a list of {label, name}, each with a `request` or a `blob()`.
   * view.reword(text) optional: a message of the server's, in the view's own terms.
   */
  constructor(name, view) {
    this.name = name;
    this.view = view;
    this.root = document.getElementById(`${name}-view`);
    this.form = this.root.querySelector("form");
    this.fields = this.form.elements;
    this.root.prepend(fromTemplate("stage"));
    this.picture = this.find(".picture");
    this.picture.after(...this.root.querySelectorAll(":scope > :is(.empty, .hint, .tools)"));
    this.notices = new Notices(this.find(".notices"), view.reword);
    this.readout = new Readout(this.find(".viewer"), (x, y) => view.probe?.(x, y));
    this.command = new CommandBox(this.root);
    this.find(".download").hidden = !view.downloads;
    setUpDownloads(this.find(".download"), view.downloads, (offer) => this.#save(offer));
    this.#takeFiles();
    this.picture.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
      if (key === "0" && !ctrlKey && !metaKey) this.find(".fit").click();
    });
    this.form.onsubmit = (event) => event.preventDefault();
    this.form.oninput = ({ target }) => {
      this.showReadings();
      if (target.closest(".settings") && !target.closest(".local")) this.draw();
    };
    this.root.addEventListener("pointerdown", () => (this.pressed = true), true);
    for (const end of ["pointerup", "pointercancel"])
      addEventListener(end, () => {
        this.pressed = false;
        this.#refine();
      });
    this.showReadings();
    this.showNothing();
  }

  get acting() {
    return this.#actions > 0;
  }

  find(selector) {
    return this.root.querySelector(selector);
  }

  number(field) {
    return Number(this.fields[field].value);
  }

  /** Says what is going on, until the action ends. With `cancel`, a button calls it. */
  say(activity, cancel = null) {
    this.find(".activity").hidden = !activity;
    setText(this.find(".activity span"), activity);
    Object.assign(this.find(".activity button"), { hidden: !cancel, onclick: cancel });
  }

  /** Shows the `warnings` of a summary, until the next action. */
  warn({ warnings }) {
    this.notices.add({ warnings });
  }

  legend(...entries) {
    showLegend(this.find(".legend"), entries);
  }

  /** Runs what the user asked for, after what was asked before, and shows why if it fails. */
  act(work) {
    if (!this.#actions++) this.notices.set("action", {});
    this.#showBusy();
    this.#turn = this.#turn.then(async () => {
      try {
        await work();
      } catch (error) {
        if (error.name !== "AbortError") this.notices.add({ errors: [error.message] });
      }
      this.say("");
      this.#actions--;
      this.#refine();
      this.#showBusy();
    });
    return this.#turn;
  }

  /** Keeps one drawing in flight. Settings that change meanwhile are drawn next, the last only. */
  async draw() {
    this.showReadings();
    this.stale = true;
    if (this.drawing) return;
    this.drawing = true;
    this.#showBusy();
    while (this.stale) {
      this.stale = false;
      await this.#drawOnce();
    }
    this.drawing = false;
    this.#showBusy();
  }

  /** Sends a request and shows its command, which writes `output`. Gives `readResult`'s. */
  async fetch(request, output, sender = send) {
    const start = performance.now();
    const response = await sender(request);
    const result = await readResult(response);
    const timing = timingText(response, result.blob.size, performance.now() - start);
    this.command.show(curlCommand(request, output), timing);
    return result;
  }

  /** `fetch` for a long request, within `act`: it shows progress, and can be cancelled. */
  fetchAsJob(request, output, activity) {
    const stop = new AbortController();
    const progress = (share) =>
      this.say(`${activity}…${share ? ` ${Math.round(100 * share)}%` : ""}`, () => stop.abort());
    progress(0);
    return this.fetch(request, output, () => sendAsJob(request, progress, stop.signal));
  }

  /** Shows the picture in place of the invitation, with the warnings that came with it. */
  show(caption, warnings = []) {
    setText(this.find(".caption"), caption);
    this.picture.ariaLabel = `${caption}. ${this.find(".hint").textContent}`;
    this.notices.set("picture", { warnings });
    this.#showPicture(true);
    this.enableSettings(true);
    this.readout.refresh();
  }

  showNothing() {
    this.notices.set("picture", {});
    this.#showPicture(false);
    this.enableSettings(false);
    this.command.show(curlCommand(this.view.example, `${this.name}.png`));
  }

  enableSettings(enabled) {
    for (const group of this.form.querySelectorAll(".settings")) group.disabled = !enabled;
  }

  /** Writes each slider's value beside it. Call it after setting one. */
  showReadings() {
    for (const slider of this.form.querySelectorAll("[type=range][data-unit]")) {
      if (!slider.previousElementSibling?.matches(".reading"))
        slider.before(element("span", { className: "reading", ariaHidden: "true" }));
      slider.ariaValueText = slider.value + slider.dataset.unit;
      setText(slider.previousElementSibling, slider.ariaValueText);
    }
  }

  #refine() {
    if (this.draft) this.draw();
  }

  /** A slow device draws drafts while a drag or an upload goes on, and the full picture after. */
  async #drawOnce() {
    const hasDrafts = this.view.draw.length > 0;
    const draft = (this.draft = Boolean(hasDrafts && this.slow && (this.pressed || this.acting)));
    const start = performance.now();
    this.wasCutOff = false;
    try {
      await this.view.draw(draft);
      if (!draft) this.slow = performance.now() - start > SLOW_MS;
    } catch (error) {
      this.wasCutOff = error.isPassing;
      this.notices.set("picture", { errors: [error.message] });
      // The old picture must not pass for the new one, and a setting may be the cure.
      this.find(".stage").classList.add("outdated");
      this.enableSettings(true);
    }
  }

  /** Beside any action, so that a model can be saved while it grows. */
  async #save({ name, request, blob }) {
    this.#saves++;
    this.#showBusy();
    if (!this.acting) this.say(`Preparing ${name}…`);
    try {
      saveFile(await (request ? await send(request) : { blob }).blob(), name);
    } catch (error) {
      this.notices.add({ errors: [error.message] });
    }
    if (!this.acting) this.say("");
    this.#saves--;
    this.#showBusy();
  }

  #showPicture(shown) {
    this.picture.hidden = !shown;
    this.find(".stage").classList.remove("outdated");
    this.find(".empty").hidden = shown;
    this.find("form .actions").hidden = !shown;
  }

  #showBusy() {
    this.root.ariaBusy = Boolean(this.acting || this.drawing || this.#saves);
    for (const button of this.root.querySelectorAll(".actions button, button.action"))
      button.disabled = this.acting;
  }

  /** Gives files, or a promise of them, to the view. */
  open(pending) {
    return this.act(async () => {
      const files = await pending;
      if (!files.length) throw new Error("There are no files in what was dropped.");
      await this.view.open(files);
    });
  }

  #takeFiles() {
    for (const place of [this.find(".empty"), this.find("fieldset")]) {
      place.append(fromTemplate("actions"));
      place.querySelector(".choose").onclick = () => chooseFiles((files) => this.open(files));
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
      this.open(droppedFiles(event.dataTransfer));
    };
  }
}
