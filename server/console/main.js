// Shows the view that the address names, and keeps it up to date through its `refresh`.

import { json } from "./client.js";
import { element, setText } from "./dom.js";

const REFRESH_MS = 1000;
const links = [...document.querySelectorAll("nav a[href^='#']")];
const badge = document.getElementById("device");
const views = new Map();

const shownLink = () => links.find((link) => link.hash === location.hash) ?? links[0];

/** A view is NAME.html, NAME.css and NAME.js. They are fetched when it is first shown. */
async function load(name) {
  const styles = element("link", { rel: "stylesheet", href: `console/${name}.css` });
  const styled = new Promise((onload, onerror) => Object.assign(styles, { onload, onerror }));
  document.head.append(styles);
  const [markup] = await Promise.all([fetch(`console/${name}.html`), styled]);
  const root = document.getElementById(`${name}-view`);
  root.innerHTML = await markup.text();
  const view = await import(`./${name}.js`);
  root.classList.add("ready");
  return view;
}

function shownView() {
  const name = shownLink().hash.slice(1);
  if (!views.has(name))
    views.set(
      name,
      load(name).catch((cause) => {
        reportError(cause);
        throw new Error("This view could not be loaded. Reload the page.");
      }),
    );
  return views.get(name);
}

async function refresh() {
  try {
    const [view, info] = await Promise.all([shownView(), json({ path: "v1/info" })]);
    await view.refresh?.(info);
    const [first, ...others] = info.devices;
    setText(badge, first.name + (others.length ? ` and ${others.length} more` : ""));
    badge.className = "up";
  } catch (error) {
    setText(badge, error.message);
    badge.className = "down";
  }
}

function showView() {
  for (const link of links) {
    const shown = link === shownLink();
    document.querySelector(`${link.hash}-view`).hidden = !shown;
    link.ariaCurrent = shown ? "page" : null;
    if (shown) document.title = `${link.textContent} · raymill`;
  }
  return refresh();
}

addEventListener("hashchange", showView);
await showView();
for (;;) {
  await new Promise((resolve) => setTimeout(resolve, REFRESH_MS));
  if (!document.hidden) await refresh();
}
