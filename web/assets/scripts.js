// The forms that upload and run scripts.
"use strict";

// Only the fields that suit the type and the file are shown, and sent.
function fitUploadForm(form) {
  const { type, file } = form.elements;
  const upload = type.value + (/\.zip$/i.test(file.value) ? " zip" : "");
  for (const part of $$("[data-for]", form)) part.hidden = part.dataset.for !== upload;
}

on("click", "[data-open=upload]", () => fitUploadForm($("[data-upload]")));
on("change", "[data-upload]", (form, event) => {
  const { script, file } = form.elements;
  if (event.target === file && !script.value) script.value = file.files[0]?.name.replace(/\.[^.]*$/, "") ?? "";
  fitUploadForm(form);
});

onForm("[data-upload]", async (form) => {
  const { script, type, file: { files: [file] } } = form.elements;
  const path = `scripts/${type.value}/${encodeURIComponent(script.value.trim())}`;
  if ("new" in form.dataset && (await api("GET", path).catch(() => ({}))).current) {
    throw new Error("A script of this name and type exists. To replace it, use Deploy on its page.");
  }
  const settings = $$("[data-for]:not([hidden]) [name]", form).map((field) => [field.name, field.value.trim()]);
  const query = new URLSearchParams([["file", file.name], ["keep_settings", settings.length > 0], ...settings]);
  const { changed } = await api("PUT", ifVersion(`${path}?${query}`, form.dataset.version), file);
  if ("new" in form.dataset) return new Promise(() => location.assign(path));
  toast(changed ? "Deployed" : "That is the current version already");
});

onForm("[data-run]", async (form) => {
  const { id } = await api("POST", form.dataset.run, JSON.stringify({ arguments: form.elements.arguments.value }));
  toast("Sent to run", { job: id });
});
