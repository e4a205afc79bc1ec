// Forms that make a job. Arguments stay text all the way, since parsing them would round large numbers.
"use strict";

const nanoseconds = { ms: 1_000_000n, s: 1_000_000_000n, m: 60_000_000_000n, h: 3_600_000_000_000n };

function valueOf(field) {
  if ("json" in field.dataset) return jsonOf(field);
  if (!("duration" in field.dataset)) return JSON.stringify(field.value);
  const [, count, unit] = field.value.match(/(\d+)(\w+)/);
  return String(BigInt(count) * nanoseconds[unit]);
}

// One key lasts until a job is known to be stored, so sending the same form again after a lost answer makes no second job.
let unanswered;

onForm("[data-enqueue]", async (form) => {
  const filled = $$("[data-member]", form).filter((field) => field.value !== "");
  const args = "whole" in form.dataset ? filled.map(valueOf)[0] ?? "null"
    : `{${filled.map((field) => `${JSON.stringify(field.dataset.member)}:${valueOf(field)}`)}}`;
  if (unanswered?.args !== args) unanswered = { args, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
  const { id } = await api("POST", "jobs", `{"kind":${JSON.stringify(form.dataset.enqueue)},"idempotency_key":"${unanswered.key}","args":${args}}`);
  unanswered = undefined;
  form.reset();
  toast("Enqueued", { job: id });
});

addEventListener("load", () => {
  if (location.hash !== "#enqueue" || !$("#enqueue")) return;
  history.replaceState(null, "", location.pathname + location.search);
  $("#enqueue").showModal();
});

onForm("[data-requeue-with]", async (form) => {
  const { id } = await api("POST", ifVersion(form.dataset.requeueWith, form.dataset.version), `{"args":${jsonOf(form.elements.args)}}`);
  location.assign("jobs/" + id);
});
