// Keeps a page up to date by fetching it again, and swapping the parts of <main> that differ, by their ids.
"use strict";

const INTERVAL_MS = 3000;
const main = document.querySelector("main");
const stale = document.getElementById("stale");
const served = new WeakMap([...main.children].map((part) => [part, part.outerHTML]));
const touched = new WeakSet();
let updatedAt = new Date();

main.addEventListener("input", (event) => touched.add(event.target.closest("main > *")));

// Going back can bring a page as it was left, with the next page's filter above its own rows.
addEventListener("pageshow", (event) => {
  if (event.persisted) document.getElementById("filter")?.reset();
});

// What a person has typed, opened or selected is never taken from under them.
function isInUse(part) {
  const selection = getSelection();
  const isTypedIn = part.contains(document.activeElement) && document.activeElement.matches("input, select");
  const isSelected = !selection.isCollapsed && selection.containsNode(part, true);
  return touched.has(part) || isTypedIn || isSelected || part.querySelector("details[open]") !== null;
}

function swap(part, fresh) {
  const focused = part.contains(document.activeElement) && document.activeElement;
  const isTwin = (other) => other.tagName === focused.tagName && other.href === focused.href;
  part.replaceWith(fresh);
  if (focused) [...fresh.querySelectorAll("a, button, summary")].find(isTwin)?.focus({ preventScroll: true });
}

function merge(parts) {
  const ids = new Set(parts.map((part) => part.id));
  [...main.children].filter((part) => !ids.has(part.id) && !isInUse(part)).forEach((part) => part.remove());
  let previous = null;
  for (const fresh of parts) {
    const part = [...main.children].find((own) => own.id === fresh.id);
    served.set(fresh, fresh.outerHTML);
    if (!part) previous ? previous.after(fresh) : main.prepend(fresh);
    else if (served.get(part) !== served.get(fresh) && !isInUse(part)) swap(part, fresh);
    previous = part?.isConnected ? part : fresh;
  }
}

async function update() {
  const response = await fetch(location.href, { signal: AbortSignal.timeout(10 * INTERVAL_MS) });
  if (response.redirected && new URL(response.url).pathname === "/sign-in") throw new Error("your session has ended");
  if (!response.ok) throw new Error(`the server answers ${response.status}`);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  merge([...page.querySelector("main").children]);
  updatedAt = new Date();
  stale.hidden = true;
}

async function keepUpdating() {
  if (!document.hidden) {
    await update().catch((cause) => {
      const why = cause instanceof TypeError || cause instanceof DOMException ? "the server cannot be reached" : cause.message;
      stale.textContent = `This page is as of ${updatedAt.toISOString().slice(11, 19)} UTC, since ${why}.`;
      stale.hidden = false;
    });
  }
  setTimeout(keepUpdating, INTERVAL_MS);
}

setTimeout(keepUpdating, INTERVAL_MS);
