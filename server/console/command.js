// The box that shows a view's curl command, and how long the server took over it.

import { fromTemplate, setText } from "./dom.js";

export class CommandBox {
  constructor(parent) {
    this.root = parent.appendChild(fromTemplate("command").firstElementChild);
    this.text = this.root.querySelector("pre");
    const button = this.root.querySelector("button");
    button.onclick = async () => {
      getSelection().selectAllChildren(this.text);
      // Browsers keep the clipboard from pages served over plain HTTP by another host.
      const copied = await navigator.clipboard?.writeText(this.text.textContent).then(
        () => true,
        () => false,
      );
      button.textContent = copied ? "Copied" : "Press Ctrl+C";
      setTimeout(() => (button.textContent = "Copy"), 1500);
    };
  }

  prepend(command) {
    this.text.prepend(`${command}\n`);
  }

  show(command, timing = "") {
    setText(this.text, command);
    setText(this.root.querySelector(".timing"), timing);
  }
}
