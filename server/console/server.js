// The server's devices and their memory, what it holds, and its jobs.

import { curlCommand, list, send } from "./client.js";
import { CommandBox } from "./command.js";
import { bytesText, counted, element, keepChildren, setText } from "./dom.js";

const KINDS = ["volume", "scene", "heightmap", "rig", "drive"];
const NAMES_SHOWN = 6;
const JOBS_SHOWN = 50;

const root = document.getElementById("server-view");
const command = new CommandBox(root);

function card(title, ...details) {
  return element("div", { className: "card" }, element("h3", {}, title), ...details);
}

function deviceCard({ name, type, memory_used: used, memory_budget: budget }) {
  const words = `${type.toUpperCase()} · ${bytesText(used)} of ${bytesText(budget)} in use`;
  const meter = element("progress", { max: budget, value: used, ariaLabel: "Memory in use" });
  return card(name, meter, element("p", {}, words));
}

async function kindCard(noun) {
  const names = (await list(`v1/${noun}s`)).map((item) => item.name);
  const shown = names.slice(0, NAMES_SHOWN).join(", ") + (names.length > NAMES_SHOWN ? ", …" : "");
  return card(counted(names.length, noun), element("p", {}, shown || `PUT /v1/${noun}s/NAME`));
}

function jobRow(id) {
  const cancel = () =>
    send({ method: "DELETE", path: `v1/jobs/${id}` }).then(
      () => setText(root.querySelector(".message"), ""),
      (error) => setText(root.querySelector(".message"), error.message),
    );
  const progress = element("progress", { ariaLabel: "Progress" });
  const cells = [id, "", "", progress, element("button", { onclick: cancel })];
  return element("tr", {}, ...cells.map((content) => element("td", {}, content)));
}

const newestFirst = (a, b) => b.created.localeCompare(a.created);

function showJobs(jobs) {
  const rows = keepChildren(root.querySelector("#jobs"), jobs.map((job) => job.id), jobRow);
  jobs.forEach((job, index) => {
    const [, operation, status, progress, action] = rows[index].cells;
    setText(operation, `${job.method} ${job.path}`);
    setText(status, job.status === "failed" ? `failed: ${job.error.detail}` : job.status);
    status.dataset.status = job.status;
    progress.firstChild.value = job.progress;
    setText(action.firstChild, job.finished ? "Delete" : "Cancel");
  });
  root.querySelector("#no-jobs").hidden = jobs.length > 0;
}

export async function refresh(info) {
  root.querySelector("#devices").replaceChildren(...info.devices.map(deviceCard));
  setText(root.querySelector("#version"), `raymill ${info.version}`);
  command.show(["v1/info", "v1/jobs"].map((path) => curlCommand({ path })).join("\n"));
  showJobs((await list("v1/jobs")).sort(newestFirst).slice(0, JOBS_SHOWN));
  root.querySelector("#holdings").replaceChildren(...(await Promise.all(KINDS.map(kindCard))));
}
