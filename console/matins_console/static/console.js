// Keeps a page current, and sends its forms without leaving it. All else works without a script.
import { layOutGraphs } from "./graph.js";
import { morph } from "./morph.js";

const EVERY_MS = 3000;
const PATIENCE_MS = 10000;
const byId = (id) => document.getElementById(id);
let sent = 0; // How many forms. What was fetched before the last one's answer is out of date.
let sending = false;

async function pageIn(response) {
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  await layOutGraphs(page);
  return page;
}

const isConsole = (page) => Boolean(page.getElementById("page"));

// A page that has stopped updating must not pass for a quiet night.
function warn(id) {
  for (const banner of byId("warnings").children) banner.hidden = banner.id !== id;
}

async function refresh() {
  const before = sent;
  try {
    const source = byId("page").dataset.source ?? location.href;
    const response = await fetch(source, { signal: AbortSignal.timeout(PATIENCE_MS) });
    if (response.status === 401) return warn("signed-out");
    const page = await pageIn(response);
    if (!isConsole(page)) return warn("stale");
    if (before === sent && !sending && !response.redirected) morph(page);
    warn(null);
  } catch {
    warn("stale");
  }
}

async function keepCurrent() {
  if (!document.hidden) await refresh();
  setTimeout(keepCurrent, EVERY_MS);
}

function refuse(text) {
  const banner = Object.assign(document.createElement("p"), { className: "banner bad" });
  banner.append(text);
  byId("refusal").replaceChildren(banner);
}

async function send(form, button) {
  const fields = new FormData(form, button);
  fields.set("proof", byId("page").dataset.proof); // The person may have signed in anew.
  const address = form.getAttribute("action") ?? location.pathname + location.search;
  const [body, signal] = [new URLSearchParams(fields), AbortSignal.timeout(2 * PATIENCE_MS)];
  const response = await fetch(address, { method: "POST", body, signal });
  if (response.status === 401) {
    warn("signed-out");
    return refuse("Not done: your sign-in has ended. What you typed is still here.");
  }
  if (response.redirected && new URL(response.url).pathname !== location.pathname) {
    for (const typed of document.querySelectorAll("form")) delete typed.dataset.typed;
    location.assign(response.url);
    return new Promise((back) => addEventListener("pageshow", back));
  }
  const page = await pageIn(response);
  if (isConsole(page)) return morph(page, form, response.redirected);
  refuse(page.querySelector("main #why")?.textContent ?? `The answer was HTTP ${response.status}.`);
}

addEventListener("submit", async (event) => {
  const { target: form, submitter: button } = event;
  if (!form.matches("main form[method=post]")) return;
  event.preventDefault();
  if (sending || (button?.dataset.confirm && !confirm(button.dataset.confirm))) return;
  sending = true;
  form.ariaBusy = "true";
  try {
    await send(form, button);
  } catch {
    form.toggleAttribute("data-typed", true); // So that it keeps its nonce.
    refuse("No answer came, so that may or may not be done. Sending it again cannot do it twice.");
  }
  sent += 1;
  sending = false;
  form.ariaBusy = null;
  if (byId("refusal").children.length) byId("refusal").focus();
});

function reveal() {
  const target = byId(decodeURIComponent(location.hash.slice(1)));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

addEventListener("input", ({ target }) => target.closest("form")?.toggleAttribute("data-typed", true));
addEventListener("beforeunload", (event) => {
  if (document.querySelector("#editor [data-typed]")) event.preventDefault();
});
addEventListener("hashchange", reveal);
document.addEventListener("visibilitychange", () => document.hidden || refresh());
reveal();
await layOutGraphs(document);
if (byId("editor")) await import("./editor.js");
if (!byId("page").hasAttribute("data-still")) setTimeout(keepCurrent, EVERY_MS);
