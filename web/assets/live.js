// Keeps the page current, and holds what the other scripts share.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const number = (n) => n.toLocaleString("en");

function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

function on(type, selector, handle) {
  document.addEventListener(type, (event) => {
    const target = event.target.closest?.(selector);
    if (target) handle(target, event);
  });
}

// body is a file, or JSON text: parsing arguments here would round their large numbers.
async function api(method, path, body) {
  const headers = body ? { "Content-Type": body instanceof File ? "application/octet-stream" : "application/json" } : {};
  const response = await fetch("api/v1/" + path, { method, body, headers });
  const answer = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(answer.detail ?? `the server answered ${response.status}`);
  return answer;
}

// poll repeats work while the page is in view and under no dialog. After slow work it waits longer, to spare a busy store.
async function poll(interval, work, wanted = () => true) {
  for (let first = true; wanted(); first = false) {
    const start = performance.now();
    if (!document.hidden && !$("dialog[open]")) await work().catch(() => {}); // the page's own refresh tells of trouble
    const pause = first ? interval : Math.max(interval, Math.min(30 * (performance.now() - start), 10000));
    await new Promise((resolve) => setTimeout(resolve, pause));
  }
}

const ticked = () => $$("#jobs input[name=id]:checked");
let listExtended = false;

// A refresh changes only what differs, and leaves alone what the user is working with.
Idiomorph.defaults.callbacks.beforeNodeMorphed = (old) =>
  !(old.matches?.("[data-keep], dialog[open]") || (old.id === "list" && (listExtended || ticked().length > 0)));
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => name !== "open";

let asked = false; // the refresh under way follows the user's own action
const selecting = () => !getSelection().isCollapsed;

function refresh(afterAction) {
  asked = afterAction;
  return new Promise((resolve) => {
    $("#app").addEventListener("htmx:afterRequest", resolve, { once: true });
    htmx.trigger("#app", "refresh");
  });
}

function showTrouble(text) {
  Object.assign($("#trouble"), { hidden: !text, textContent: text });
}

document.addEventListener("htmx:beforeSwap", (event) => {
  const { xhr, target } = event.detail;
  if (xhr.status === 401) return location.reload();
  if (xhr.status === 200) {
    showTrouble("");
    if (target.id === "app" && !asked && selecting()) event.detail.shouldSwap = false;
    return;
  }
  event.detail.isError = false;
  if ($("#problem")) return;
  const why = $("#problem", new DOMParser().parseFromString(xhr.response, "text/html"))?.textContent;
  showTrouble(`This page is out of date. ${why ?? `The server answered ${xhr.status}.`}`);
});

for (const type of ["htmx:sendError", "htmx:timeout"]) {
  document.addEventListener(type, () => showTrouble("This page is out of date. The dashboard's server is not answering."));
}

addEventListener("load", () => {
  for (const place of $$("[data-address]")) place.textContent = document.baseURI;
  for (const current of $$("nav [aria-current]")) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;
  setTimeout(poll, 2000, 2000, async () => {
    if ($("#app[data-live]") && !selecting()) await refresh(false);
  });
});
