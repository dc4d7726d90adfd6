// The menu of what a view can save.

import { element } from "./dom.js";

/** `offers()` lists what can be saved now, each with a `label`. `save(offer)` takes the choice. */
export function setUpDownloads(menu, offers, save) {
  const opener = menu.querySelector("summary");
  const close = () => {
    menu.open = false;
    opener.focus();
  };
  const item = (offer) => {
    const onclick = () => {
      close();
      save(offer);
    };
    return element("button", { type: "button", onclick }, offer.label);
  };
  opener.onclick = () => menu.lastElementChild.replaceChildren(...offers().map(item));
  menu.addEventListener("keydown", ({ key }) => key === "Escape" && close());
  addEventListener("pointerdown", ({ target }) => menu.contains(target) || (menu.open = false));
}
