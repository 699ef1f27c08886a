"use strict";
// Asks for this page again, and changes only the nodes that differ. So the focus and any selected text stay put.
const REFRESH_MS = 3000;
const TYPING_MS = 250;
const PATIENCE_MS = 2500; // Or twice as long as the last answer took, if that is longer.
const TIMEOUT_MS = 30000;
const filter = document.getElementById("filter");
const offline = document.getElementById("offline");
let timer, overdue, pending;
let took = 0;

function cancel() {
  clearTimeout(timer);
  clearTimeout(overdue);
  pending?.abort();
}

function refresh() {
  cancel();
  const asked = performance.now();
  const request = (pending = new XMLHttpRequest()); // Unlike fetch, it parses a document that runs no script.
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = TIMEOUT_MS;
  request.onload = request.onerror = request.ontimeout = () => {
    clearTimeout(overdue);
    const page = request.status === 200 ? request.response : null;
    if (page) took = performance.now() - asked;
    offline.hidden = Boolean(page);
    const focused = document.activeElement;
    page?.querySelectorAll("[data-live]").forEach((fresh) => update(document.getElementById(fresh.id), fresh));
    if (focused !== document.activeElement) focused.focus({ preventScroll: true }); // Its row has changed places.
    timer = setTimeout(tick, REFRESH_MS);
  };
  overdue = setTimeout(() => (offline.hidden = false), Math.max(PATIENCE_MS, 2 * took));
  request.send();
}

// Two nodes stand for the same thing if they agree in this. A link never turns into another.
function identity(node) {
  return `${node.nodeName} ${node.id || node.dataset?.key || node.getAttribute?.("href") || ""}`;
}

function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeType === Node.TEXT_NODE) {
    old.data = fresh.data;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const spare = new Map();
  for (const child of old.childNodes) spare.set(identity(child), [...(spare.get(identity(child)) ?? []), child]);
  const children = [...fresh.childNodes].map((child) => {
    const same = spare.get(identity(child))?.shift();
    if (same) update(same, child);
    return same ?? child;
  });
  for (const gone of [...spare.values()].flat()) gone.remove();
  // Moving a node ends a selection in it, so the others move around the one that has it.
  const anchor = children.find((child) => child.contains(getSelection().anchorNode));
  let next = old.firstChild;
  for (const child of children) {
    if (child === next || child === anchor) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

function tick() {
  if (document.hidden) timer = setTimeout(tick, REFRESH_MS);
  else refresh();
}

if ("instant" in filter.dataset) {
  filter.addEventListener("input", () => {
    const url = new URL(location);
    url.searchParams.delete("page");
    if (filter.value) url.searchParams.set("q", filter.value);
    else url.searchParams.delete("q");
    history.replaceState(null, "", url);
    cancel();
    timer = setTimeout(refresh, TYPING_MS);
  });
}
timer = setTimeout(tick, REFRESH_MS);
