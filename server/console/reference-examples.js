// The examples of reference-examples.md, written for the server that this page came from.

import { CommandBox } from "./command.js";
import { element } from "./dom.js";

const LANGUAGES = { sh: "curl", python: "Python" };
const server = new URL(".", location).href.slice(0, -1);
const text = (await (await fetch("console/reference-examples.md")).text())
  .replaceAll("http://localhost:8080", server)
  .replaceAll("127.0.0.1/8080", `127.0.0.1/${location.port}`);
let preferred = "sh";

function codeIn(section) {
  const blocks = [...section.matchAll(/^```(\w+)\n(.*?)\n```$/gms)];
  return Object.fromEntries(blocks.map(([, language, code]) => [language, code]));
}

const [opening, ...sections] = text.split(/^## /m);
const examples = new Map(
  sections.map((section) => {
    const [, id, after] = /^(\w+)(?: after (\w+))?/.exec(section);
    return [id, { after, ...codeIn(section) }];
  }),
);

/** The code of the examples that this one builds on, earliest first. */
function earlierCode({ after }, language) {
  const earlier = examples.get(after);
  return earlier ? [...earlierCode(earlier, language), earlier[language]] : [];
}

function codeBox(parent, title, language, code) {
  const box = new CommandBox(parent);
  box.root.querySelector("h2").textContent = title;
  box.show(language === "python" ? `${codeIn(opening).python}\n${code}` : code);
}

function showExample(root, example) {
  const offered = Object.keys(LANGUAGES).filter((language) => example[language]);
  const shown = offered.includes(preferred) ? preferred : offered[0];
  const button = (language) => {
    const onclick = () => {
      preferred = language;
      showExample(root, example);
      root.querySelector("[aria-pressed=true]").focus();
    };
    const properties = { value: language, ariaPressed: language === shown, onclick };
    return element("button", properties, LANGUAGES[language]);
  };
  root.replaceChildren(element("p", { className: "languages" }, ...offered.map(button)));
  const earlier = earlierCode(example, shown);
  if (earlier.length) {
    const summary = element("summary", {}, "Run this first, to make what the example uses");
    const details = root.appendChild(element("details", { className: "preparation" }, summary));
    codeBox(details, "Preparation", shown, earlier.join("\n"));
  }
  codeBox(root, LANGUAGES[shown], shown, example[shown]);
}

export function exampleOf(id) {
  const root = element("div", { className: "contents example" });
  if (examples.has(id)) showExample(root, examples.get(id));
  return root;
}
