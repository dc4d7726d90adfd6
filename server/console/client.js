// Requests to raymilld. One description, {method, path, params, body, parts}, makes both the fetch
// and the curl command that a view shows, so that the two cannot differ.

import { pathOf } from "./files.js";

const dialog = document.getElementById("token-dialog");
let tokenAsked = null;

const token = () => sessionStorage.getItem("raymill-token");

/** All requests that were refused wait on one dialog. */
function askForToken() {
  tokenAsked ??= new Promise((resolve) => {
    const field = dialog.querySelector("input");
    document.getElementById("token-reason").textContent = token()
      ? "That token was refused. Check it against the server's token file."
      : "Paste one from the server's token file. It is kept until this tab closes.";
    dialog.onclose = () => {
      if (field.value && field.validity.valid)
        sessionStorage.setItem("raymill-token", field.value.trim());
      field.value = "";
      tokenAsked = null;
      resolve();
    };
    dialog.showModal();
  });
  return tokenAsked;
}

const inQuery = ({ method = "GET", body }) => method === "GET" || body !== undefined;

function address(request) {
  const url = new URL(request.path, document.baseURI);
  if (inQuery(request))
    for (const [key, value] of Object.entries(request.params ?? {}))
      url.searchParams.set(key, typeof value === "string" ? value : JSON.stringify(value));
  return url.href.replaceAll("%2C", ",");
}

function payload({ params, body, parts, method }) {
  if (parts) {
    const form = new FormData();
    for (const [name, file] of parts) form.append(name, file, file.name);
    if (params) form.append("params", JSON.stringify(params));
    return form;
  }
  // A slice has no media type: the browser guesses one from the name, the server from the content.
  if (inQuery({ method, body })) return body?.slice();
  return params && new Blob([JSON.stringify(params)], { type: "application/json" });
}

/** A browser will not send a file that changed on disk, and reports that as a network's fault. */
async function checkFiles({ parts = [], body }) {
  const canBeRead = (file) => file.slice(0, 1).arrayBuffer().then(Boolean, () => false);
  for (const file of body ? [body] : parts.map(([, file]) => file))
    if (!(await canBeRead(file)))
      throw new Error(`${file.name} has changed or moved since you dropped it. Drop it again.`);
}

/** An error that says nothing against the request, which may succeed later. */
const passing = (message) => Object.assign(new Error(message), { isPassing: true });

/** Gives a successful Response, or throws an Error with the server's own explanation. */
export async function send(request) {
  for (;;) {
    const sent = token();
    const response = await fetch(address(request), {
      method: request.method,
      body: payload(request),
      headers: { ...request.headers, ...(sent && { Authorization: `Bearer ${sent}` }) },
      signal: request.signal,
      cache: "no-store",
    }).catch(async () => {
      request.signal?.throwIfAborted();
      await checkFiles(request);
      throw passing("The server does not answer. Is raymilld still running?");
    });
    if (response.ok) return response;
    if (response.status !== 401) {
      const problem = await response.json().catch(() => ({}));
      const message = problem.detail ?? `The server answered ${response.status}.`;
      throw [429, 502, 503].includes(response.status) ? passing(message) : new Error(message);
    }
    if (sent === token()) await askForToken();
  }
}

export async function json(request) {
  return (await send(request)).json();
}

/** Like `send`, as a job: `progress` hears of it from 0 to 1, and `signal` cancels it. */
export async function sendAsJob(request, progress, signal) {
  let job = await json({ ...request, headers: { Prefer: "respond-async" } });
  const path = `v1/jobs/${job.id}`;
  try {
    while (!job.finished) {
      progress(job.progress);
      job = await json({ path, params: { wait: 0.5 }, signal });
    }
    const response = await send({ path: `${path}/result`, signal });
    return new Response(await response.blob(), response);
  } finally {
    await send({ method: "DELETE", path }).catch(() => {});
  }
}

/** Every page of a list, whose key is the last word of its path. */
export async function list(path) {
  const items = [];
  for (let after; ; ) {
    const page = await json({ path, params: after ? { after } : {} });
    items.push(...page[path.split("/").at(-1)]);
    if (!(after = page.next)) return items;
  }
}

function shellWord(text) {
  return /^[\w@=:/.,+-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`;
}

/** curl's -F reads a comma or a semicolon in a name as syntax, unless the name is in quotes. */
function formFile(file) {
  const name = pathOf(file);
  return /[,;"\\]/.test(name) ? `"${name.replace(/["\\]/g, "\\$&")}"` : name;
}

/** The command for a GET or a POST. The token stays off the screen. */
export function curlCommand(request, output) {
  const { params, parts } = request;
  const lines = [`curl ${shellWord(address(request))}${output ? ` -o ${shellWord(output)}` : ""}`];
  if (token()) lines[0] += ' --oauth2-bearer "$RAYMILL_TOKEN"';
  if (parts) {
    const files = parts.map(([name, file]) => `-F ${shellWord(`${name}=@${formFile(file)}`)}`);
    lines.push(files.join(" "), `--form-string ${shellWord(`params=${JSON.stringify(params)}`)}`);
  } else if (!inQuery(request)) {
    lines.push(`--json ${shellWord(JSON.stringify(params))}`);
  }
  return lines.join(" \\\n  ");
}
