"use strict";
// Asks for this page again, and swaps in the parts that changed.
const REFRESH_MS = 3000;
const TYPING_MS = 250;
const filter = document.getElementById("filter");
let timer, pending;

function refresh() {
  clearTimeout(timer);
  pending?.abort();
  const request = (pending = new XMLHttpRequest()); // Unlike fetch, it parses a document that runs no script.
  request.open("GET", location.href);
  request.responseType = "document";
  request.timeout = 20000;
  request.onload = request.onerror = request.ontimeout = () => {
    const page = request.status === 200 ? request.response : null;
    document.getElementById("offline").hidden = Boolean(page);
    page?.querySelectorAll("[data-live]").forEach(swap);
    timer = setTimeout(tick, REFRESH_MS);
  };
  request.send();
}

function swap(fresh) {
  const old = document.getElementById(fresh.id);
  const selection = getSelection();
  const beingCopied = old && !selection.isCollapsed && selection.containsNode(old, true);
  if (!old || beingCopied || old.isEqualNode(fresh)) return;
  const scrolled = [...old.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
  const focused = [...old.querySelectorAll("a")].indexOf(document.activeElement);
  old.replaceWith(fresh);
  fresh.querySelectorAll(".scroll").forEach((box, index) => (box.scrollLeft = scrolled[index] ?? 0));
  fresh.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
}

function tick() {
  if (document.hidden) timer = setTimeout(tick, REFRESH_MS);
  else refresh();
}

filter.addEventListener("input", () => {
  history.replaceState(null, "", filter.value ? `?q=${encodeURIComponent(filter.value)}` : location.pathname);
  clearTimeout(timer);
  pending?.abort();
  timer = setTimeout(refresh, TYPING_MS);
});
timer = setTimeout(tick, REFRESH_MS);
