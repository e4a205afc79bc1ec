// Keeps the page current, and holds what the other scripts share.
"use strict";

const $ = (selector, within = document) => within.querySelector(selector);
const $$ = (selector, within = document) => [...within.querySelectorAll(selector)];
const number = (n) => n.toLocaleString("en");
const sentence = (text) => text[0].toUpperCase() + text.slice(1);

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

// onShown calls handle for the page as it was loaded, and again after each refresh.
const onShown = (handle) => document.addEventListener("shown", handle);

class SignedOut extends Error {
  message = "your sign-in has expired";
}

// request follows no redirect. The dashboard sends none here, so one comes from a sign-in in front of it.
async function request(url, options) {
  const reads = options.method === "GET";
  let response, text;
  try {
    response = await fetch(url, { ...options, redirect: "manual", signal: reads ? AbortSignal.timeout(20000) : undefined });
    text = await response.text();
  } catch {
    throw new Error(reads ? "the dashboard's server is not answering" : "the dashboard's server did not answer, so the change may not have been made");
  }
  if (response.type === "opaqueredirect" || response.status === 401) throw new SignedOut();
  return { response, text };
}

// body is a file, or JSON text: parsing arguments here would round their large numbers.
async function api(method, path, body) {
  const headers = body ? { "Content-Type": body instanceof File ? "application/octet-stream" : "application/json" } : {};
  const { response, text } = await request("api/v1/" + path, { method, body, headers });
  if (response.status === 204) return {};
  const answer = response.headers.get("Content-Type")?.includes("json") && text ? JSON.parse(text) : undefined;
  if (!response.ok) throw Object.assign(new Error(answer?.detail ?? `the server answered ${response.status}`), { status: response.status });
  if (!answer) throw new SignedOut(); // a sign-in page in the answer's place
  return answer;
}

async function readPage(url) {
  const { response, text } = await request(url, { method: "GET" });
  const page = new DOMParser().parseFromString(text, "text/html");
  if (!response.ok) throw new Error($("#problem", page)?.textContent ?? `the server answered ${response.status}`);
  if (!$("#app", page)) throw new SignedOut();
  showZone(page);
  return page;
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

// A refresh changes only what differs, and leaves alone what the user is working with.
Idiomorph.defaults.callbacks.beforeNodeMorphed = (old) => !old.matches?.("[data-keep], [data-held], dialog[open]");
Idiomorph.defaults.callbacks.beforeAttributeUpdated = (name) => name !== "open";

// A double click on a dialog's button can leave a selection that holds no text.
const selecting = () => getSelection().toString().trim() !== "";

// meaningOf says what a button or a link does, and to what.
const meaningOf = (control) =>
  control.dataset.call ?? (control.dataset.bulk ? `${control.dataset.bulk} ${control.closest("[data-filter]")?.dataset.filter}` : control.getAttribute("href"));

let refreshes = 0;

async function refresh(afterAction) {
  const turn = ++refreshes;
  let page;
  try {
    page = await readPage(location.href);
  } catch (error) {
    if (turn === refreshes && (error instanceof SignedOut || !$("#problem"))) showTrouble(error);
    return;
  }
  if (turn !== refreshes) return;
  showTrouble(undefined);
  if (!afterAction && (selecting() || $("dialog[open]"))) return;

  // A refresh reuses elements, so the focused button may come out as another one.
  const meant = meaningOf(document.activeElement);
  Idiomorph.morph($("#app"), $("#app", page));
  document.title = page.title;
  if (meant && meaningOf(document.activeElement) !== meant) {
    document.activeElement.blur();
    $$("#app :is(a, button)").find((control) => meaningOf(control) === meant)?.focus({ preventScroll: true });
  }
  document.dispatchEvent(new Event("shown"));
}

function showTrouble(error) {
  $("#trouble").hidden = !error;
  $("#trouble span").textContent = error ? `This page is out of date. ${sentence(error.message)}.` : "";
  $("#trouble button").hidden = !(error instanceof SignedOut);
}

on("click", "#trouble button", () => location.reload());
document.addEventListener("selectionchange", () => {
  $("#frozen").hidden = !selecting() || !$("#app[data-live]");
});

addEventListener("load", () => {
  for (const place of $$("[data-address]")) place.textContent = document.baseURI;
  for (const current of $$("nav [aria-current]")) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 3;
  document.dispatchEvent(new Event("shown"));
  setTimeout(poll, 2000, 2000, async () => {
    if ($("#app[data-live]") && !selecting()) await refresh(false);
  });
});
