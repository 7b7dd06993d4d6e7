// Makes the page match a fresh copy, and moves, closes or discards nothing that is in use.
//
// An element with `data-item` and an id is one thing that a person can act on, such as a question.
import { Idiomorph } from "./vendor/idiomorph.js";

const CONTROLS = "a, button, summary, input, select, textarea, code-editor";
const FIELDS = "input, select, textarea";
const IN_USE = ":hover, :focus-within, [data-typed], :has([data-typed]), .opens[open]";
// A press that was on its way must not land on a button that has just come there.
const SETTLE_MS = 700;

// `sent` is the form that `fresh` is the answer to, and `done` says that it was not refused.
export function morph(fresh, sent = null, done = false) {
  const [page, next] = [document, fresh].map((root) => root.getElementById("page"));
  const places = new Map([...page.querySelectorAll("button")].map((b) => [b, placeOf(b)]));
  const anchor = anchorIn(page, done && sent);
  const top = anchor?.getBoundingClientRect().top;

  for (const item of page.querySelectorAll("[data-item]")) {
    const isOver = done && (item.contains(sent) || sent.contains(item));
    if (!isOver && item.matches(IN_USE)) holdIfGone(item, fresh);
  }
  if (done) delete sent.dataset.typed;
  document.title = fresh.title;
  Idiomorph.morph(page, next, {
    callbacks: {
      beforeNodeMorphed: (node) => mayChange(node, sent),
      beforeAttributeUpdated: (name) => !["open", "data-typed"].includes(name),
    },
  });
  if (sent) dispatchEvent(new Event("answered"));

  keepStill(page, anchor, top);
  for (const button of page.querySelectorAll("main button:enabled")) {
    if (places.get(button) !== placeOf(button)) settle(button);
  }
}

// A form in use keeps its hidden fields too: they say which version the person saw.
function mayChange(node, sent) {
  if (!(node instanceof Element) || sent?.contains(node)) return true;
  if (node.matches("#refusal, #editor")) return Boolean(sent);
  if (!node.matches(FIELDS)) return true;
  return !(node.form?.matches(IN_USE) || node.closest(".opens[open]"));
}

// It stays where it was, with what was typed in it, and can no longer be sent.
function holdIfGone(item, fresh) {
  if (fresh.getElementById(item.id)) return;
  let parent = item.parentElement;
  while (!fresh.getElementById(parent.id)) [item, parent] = [parent, parent.parentElement];
  const copy = item.cloneNode(true);
  copy.toggleAttribute("data-gone", true);
  for (const button of copy.querySelectorAll("button")) button.disabled = true;
  const place = fresh.getElementById(parent.id);
  place.insertBefore(copy, place.children[[...parent.children].indexOf(item)] ?? null);
}

// What the pointer rests on, or else what has the focus and is in view.
function anchorIn(page, besides) {
  const hovered = [...page.querySelectorAll(`main :is(${CONTROLS}, [data-item]):hover`)].pop();
  const focused = page.querySelector(`main :is(${CONTROLS}):focus`);
  const box = focused?.getBoundingClientRect();
  const anchor = hovered ?? (box?.bottom > 0 && box.top < innerHeight ? focused : null);
  return besides && besides.contains(anchor) ? null : anchor;
}

// By scrolling or, where the page is too short for that, by padding it.
function keepStill(page, anchor, top) {
  const { style } = document.body;
  style.paddingTop = style.minHeight = "";
  if (!anchor || !page.contains(anchor)) return;
  const wanted = scrollY + anchor.getBoundingClientRect().top - top;
  if (wanted < 0) style.paddingTop = `${-wanted}px`;
  else style.minHeight = `${wanted + innerHeight}px`;
  scrollTo(scrollX, wanted);
}

function placeOf(element) {
  const { left, top } = element.getBoundingClientRect();
  return `${Math.round(left / 4)} ${Math.round(top / 4)} ${element.value}`;
}

function settle(button) {
  if (button.matches(":focus")) return;
  button.disabled = true;
  setTimeout(() => (button.disabled = Boolean(button.closest("[data-gone]"))), SETTLE_MS);
}
