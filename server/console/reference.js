// /docs. The address names what is shown: #ROUTE, #ROUTE/PARAMETER, or #/errors.

import { counted, element, setText } from "./dom.js";
import { exampleOf } from "./reference-examples.js";
import { Reference } from "./reference-routes.js";

const MOST_RESULTS = 60;
const LAST_GROUPS = ["jobs", "server"];
const reference = new Reference(await (await fetch("openapi.json")).json());
const find = (selector) => document.querySelector(selector);
const search = find("#search");

/** Words between backticks are code. */
function paragraph(text, properties = {}) {
  const piece = (words, index) => (index % 2 ? element("code", {}, words) : words);
  return element("p", properties, ...text.split("`").map(piece));
}

function routeWords({ method, path }) {
  const pieces = path.split(/(?=\/)/).flatMap((piece) => [piece, element("wbr")]);
  return [
    element("span", { className: `method ${method}` }, method),
    element("span", {}, ...pieces),
  ];
}

function routeLink(route, link = route.id, ...more) {
  return element("a", { className: "route", href: `#${link}` }, ...routeWords(route), ...more);
}

function fieldRow({ name, link, values, fallback, required, meaning, fields = [] }) {
  const head = element("div", { className: "head" }, element("a", { href: `#${link}` }, name));
  const parents = link.split("/").at(-1).slice(0, -name.length);
  head.firstChild.prepend(element("span", { className: "note" }, parents));
  head.append(element("span", {}, values));
  if (fallback !== undefined) head.append(element("span", {}, `default: ${fallback}`));
  if (required) head.append(element("span", { className: "required" }, "required"));
  const row = element("div", { className: "field", id: `at:${link}` }, head, paragraph(meaning));
  const summary = element("summary", {}, counted(fields.length, "field"));
  if (fields.length) row.append(element("details", {}, summary, list(fields.map(fieldRow))));
  return row;
}

const list = (rows) => element("div", { className: "fields" }, ...rows);

function section({ title, link, note, fields }) {
  const heading = element("h3", link ? { id: `at:${link}` } : {}, title);
  const notes = note ? [paragraph(note, { className: "note" })] : [];
  return [heading, ...notes, list(fields.map(fieldRow))];
}

/** A heading and `content(routes)` for each group of routes. */
function grouped(content) {
  const groups = [...new Set(reference.routes.map(({ group }) => group))].sort();
  groups.sort((a, b) => LAST_GROUPS.indexOf(a) - LAST_GROUPS.indexOf(b));
  const routesOf = (name) => reference.routes.filter(({ group }) => group === name);
  return groups.flatMap((name) => [element("h3", {}, name), ...content(routesOf(name))]);
}

function fillOverview() {
  const described = (route) => routeLink(route, route.id, paragraph(route.summary));
  setText(find("#overview small"), `version ${reference.openapi.info.version}`);
  setText(find("#overview .about"), reference.openapi.info.description);
  find("#overview .contents").append(
    ...grouped((routes) => [list(routes.map(described))]),
    ...reference.common.flatMap(section),
  );
  find("aside").append(...grouped((routes) => routes.map((route) => routeLink(route))));
}

function fillRoute(route) {
  const link = (href, words) => element("a", { href }, words);
  const common = [
    "See also the ",
    link("#/errors", "errors"),
    " and ",
    link("#/headers", "headers"),
  ];
  find("#route").dataset.id = route.id;
  find("#route").replaceChildren(
    element("a", { className: "back", href: "#" }, "← All routes"),
    element("h2", { className: "route" }, ...routeWords(route)),
    paragraph(route.summary),
    element("h3", {}, "Example"),
    paragraph("Run it in the folder that `raymill samples DIR` writes.", { className: "note" }),
    exampleOf(route.id),
    ...route.sections.flatMap(section),
    element("p", { className: "note" }, ...common, " that all routes share."),
  );
}

function showArticle(id) {
  for (const article of document.querySelectorAll("article")) article.hidden = article.id !== id;
  find("main").scrollTop = 0;
}

function followAddress() {
  const link = location.hash.slice(1);
  const route = reference.routes.find(({ id }) => id === link.split("/")[0]);
  if (route && find("#route").dataset.id !== route.id) fillRoute(route);
  search.value = "";
  showArticle(route ? "route" : "overview");
  document.title = `${route ? `${route.method} ${route.path}` : "API reference"} · raymill`;
  for (const each of document.querySelectorAll("aside a"))
    each.ariaCurrent = each.hash === `#${route?.id}` ? "page" : null;
  find("aside [aria-current]")?.scrollIntoView({ block: "nearest" });

  const target = document.getElementById(`at:${link}`);
  const isKnown = route || target || !link;
  setText(find("#overview .message"), isKnown ? "" : `This server has nothing called ${link}.`);
  find(".linked")?.classList.remove("linked");
  target?.classList.add("linked");
  for (let above = target; above; above = above.parentElement)
    if (above.matches("details")) above.open = true;
  target?.scrollIntoView();
}

/** Every route and field, as {route, link, name, meaning}. */
function searchEntries() {
  const within = (route, fields = []) =>
    fields.flatMap((field) => [
      { ...field, route, name: field.link.split("/").at(-1) },
      ...within(route, field.fields),
    ]);
  const inSections = (route, sections) =>
    sections.flatMap(({ unsearched, fields }) => (unsearched ? [] : within(route, fields)));
  return [
    ...reference.routes.map((route) => ({
      route,
      link: route.id,
      name: "",
      meaning: route.summary,
    })),
    ...reference.common.flatMap((it) => inSections({ method: "", path: it.title }, [it])),
    ...reference.routes.flatMap((route) => inSections(route, route.sections)),
  ];
}

/** 0 unless it has every word. A field must itself have one: its route's words only narrow. */
function relevance({ route, name, values = "", meaning }, words) {
  const place = `${route.method} ${route.path} ${route.id ?? ""}`.toLowerCase();
  const [own, text] = [name.toLowerCase(), `${values} ${meaning}`.toLowerCase()];
  const score = (word) => {
    if (own.split(".").at(-1) === word) return 8;
    if (!name && place.includes(word)) return 10;
    return own.includes(word) ? 4 : text.includes(word) ? (name ? 1 : 3) : 0;
  };
  const hasAll = words.every((word) => score(word) || place.includes(word));
  return hasAll ? words.reduce((sum, word) => sum + score(word), 0) : 0;
}

function showResults() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  if (!words.length) return followAddress();
  const scored = entries.map((entry) => ({ ...entry, score: relevance(entry, words) }));
  const found = scored.filter(({ score }) => score).sort((a, b) => b.score - a.score);
  const row = ({ route, link, name, meaning }) => {
    const words = paragraph(link.includes("/summary/") ? `In the summary. ${meaning}` : meaning);
    if (name) words.prepend(element("strong", {}, name), " ");
    return routeLink(route, link, words);
  };
  const cut = found.length > MOST_RESULTS ? `; the first ${MOST_RESULTS} are shown` : "";
  const count = `${counted(found.length, "result")} for “${search.value}”${cut}`;
  find("#results").replaceChildren(element("p", { className: "note" }, count));
  if (found.length) find("#results").append(list(found.slice(0, MOST_RESULTS).map(row)));
  showArticle("results");
}

const entries = searchEntries();
fillOverview();
followAddress();
addEventListener("hashchange", followAddress);
// A link to the present address changes no hash, but must still leave the results.
addEventListener("click", ({ target }) => {
  if (search.value && target.closest("a")?.hash === location.hash) followAddress();
});
addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === search) return;
  event.preventDefault();
  search.focus();
});
search.oninput = showResults;
search.onkeydown = ({ key }) => key === "Enter" && search.value && find("#results a")?.click();
