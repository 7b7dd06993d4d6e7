// Keeps each part of a page that is marked `data-live` current. All else works without a script.
"use strict";

const EVERY_MS = 3000;
const PATIENCE_MS = 10000;
const parts = (page) => [...page.querySelectorAll("[data-live]")];
const served = new Map(parts(document).map((part) => [part.id, part.innerHTML]));

function inUse(part) {
  const selection = getSelection();
  return (
    part.querySelector("[data-typed], :is(input, textarea, select):focus, :active") ||
    (!selection.isCollapsed && selection.containsNode(part, true))
  );
}

function replace(part, fresh) {
  served.set(part.id, fresh.innerHTML);
  const open = new Map([...part.querySelectorAll("details[id]")].map((d) => [d.id, d.open]));
  for (const d of fresh.querySelectorAll("details[id]")) d.open = open.get(d.id) ?? d.open;
  const all = (root) => [...root.querySelectorAll("*")];
  const held = all(part).map((e) => [e.scrollTop, e.scrollLeft, e === document.activeElement]);
  part.replaceWith(fresh);
  all(fresh).slice(0, held.length).forEach((e, index) => {
    const [top, left, focused] = held[index];
    if (top || left) e.scrollTo(left, top);
    // Never a button: it may no longer be the one that had the focus.
    if (focused && e.matches("a, summary")) e.focus({ preventScroll: true });
  });
}

async function refresh() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(PATIENCE_MS) });
  if (response.status === 401) return location.reload();
  if (!response.ok) throw new Error(response.statusText);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = page.title;
  for (const fresh of parts(page)) {
    const part = document.getElementById(fresh.id);
    if (part && fresh.innerHTML !== served.get(part.id) && !inUse(part)) replace(part, fresh);
  }
}

// A page that has stopped updating must not pass for a quiet night.
async function keepCurrent() {
  if (!document.hidden) {
    document.getElementById("stale").hidden = await refresh().then(() => true, () => false);
  }
  setTimeout(keepCurrent, EVERY_MS);
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}

addEventListener("input", (event) => event.target.setAttribute("data-typed", ""));
addEventListener("hashchange", reveal);
addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});
reveal();
if (document.querySelector("main[data-updates]")) setTimeout(keepCurrent, EVERY_MS);
