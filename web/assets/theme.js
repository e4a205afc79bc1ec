// Runs before the first paint, so that a chosen theme does not flash.
"use strict";

document.documentElement.dataset.theme = localStorage.getItem("errand-theme") ?? "";

document.addEventListener("click", (event) => {
  if (!event.target.closest("[data-switch-theme]")) return;
  const root = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (root.dataset.theme || system) === "dark" ? "light" : "dark";
  root.dataset.theme = next === system ? "" : next;
  localStorage.setItem("errand-theme", root.dataset.theme);
  document.dispatchEvent(new Event("theme"));
});
