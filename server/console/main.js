// Shows the view that the address names, and keeps it up to date through its `refresh`.

import { json } from "./client.js";
import { setText } from "./dom.js";
import * as heightmap from "./heightmap.js";
import * as lidar from "./lidar.js";
import * as scene from "./scene.js";
import * as server from "./server.js";
import * as xray from "./xray.js";

const REFRESH_MS = 1000;
const views = new Map(Object.entries({ xray, scene, heightmap, lidar, server }));
const badge = document.getElementById("device");

const shownName = () => (views.has(location.hash.slice(1)) ? location.hash.slice(1) : "xray");

async function refresh() {
  try {
    const info = await json({ path: "v1/info" });
    await views.get(shownName()).refresh?.(info);
    const [first, ...others] = info.devices;
    setText(badge, first.name + (others.length ? ` and ${others.length} more` : ""));
    badge.className = "";
  } catch (error) {
    setText(badge, error.message);
    badge.className = "down";
  }
}

function showView() {
  for (const link of document.querySelectorAll("nav a")) {
    const shown = link.hash === `#${shownName()}`;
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
