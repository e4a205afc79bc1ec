// Buttons, forms and keys. Every change is a call to the JSON API.
"use strict";

let toastTimer;
function toast(text, { failed = false, job } = {}) {
  const note = element("div", failed ? "refused" : "", text[0].toUpperCase() + text.slice(1));
  if (job) note.append(Object.assign(element("a", "", "View the job"), { href: "jobs/" + job }));
  $("#toast").replaceChildren(note);
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => note.remove(), failed ? 12000 : 6000);
}

// ask opens the dialog, and leaves it open after a yes.
function ask(title, text, label) {
  $("#ask-title").textContent = title;
  $("#ask-text").textContent = text;
  $("#ask-no").textContent = "Back";
  $("#ask-progress").hidden = true;
  Object.assign($("#ask-yes"), { hidden: false, textContent: label, className: label === "Delete" ? "primary delete" : "primary" });
  $("#ask").showModal();
  return new Promise((resolve) => {
    $("#ask-yes").onclick = () => resolve(true);
    $("#ask").onclose = () => $("#ask").open || resolve(false);
  });
}

// A second click while the first is under way would trigger or copy a job twice.
let acting = false;
function onAction(selector, act) {
  on("click", selector, async (button) => {
    if (acting) return;
    acting = true;
    await act(button).catch((error) => toast(error.message, { failed: true }));
    $("#ask").close();
    acting = false;
  });
}

onAction("[data-call]", async (button) => {
  const { call, ask: question, warn, done, then, follow } = button.dataset;
  if (question && !(await ask(question, warn, button.textContent))) return;
  const { id } = await api(...call.split(" "));
  const other = id && !location.pathname.endsWith(id) ? id : undefined;
  // The dialog stays open until the page has gone, so that nothing asks for what was deleted.
  if (then) return new Promise(() => location.replace(then));
  if (other && follow !== undefined) return location.assign("jobs/" + other);
  toast(done, { job: other });
  refresh(true);
});

const jobs = (n) => `${number(n)} job${n === 1 ? "" : "s"}`;
const bulkWords = {
  requeue: ["Requeued", "Failed and cancelled jobs run again. A succeeded one is copied if you ticked it or chose that state."],
  run: ["Started", "Scheduled and retrying jobs stop waiting for their time."],
  cancel: ["Cancelled", "Unfinished jobs end, and running ones are told to stop."],
  delete: ["Deleted", "Arguments, logs and results are erased for good."],
};

onAction("[data-bulk]", async (button) => {
  const { bulk, label } = button.dataset;
  const [past, effect] = bulkWords[bulk];
  const ids = ticked().map((box) => box.value);
  // A ticked job that has since left the tab's state is passed over.
  const filter = [...new URLSearchParams(button.closest("[data-filter]").dataset.filter)];
  const query = new URLSearchParams(filter.filter(([name]) => !ids.length || name === "state"));
  let { count, capped, cursor } = ids.length ? { count: ids.length } : await api("GET", `bulk/${bulk}?${query}`);
  if (!count && !capped) return toast("That applies to none of these jobs");
  const what = !capped ? jobs(count) : count ? `all that match, at least ${jobs(count)}` : "all jobs that match";
  if (!(await ask(`${label === "Run now" ? "Run" : label} ${what}?`, effect, label))) return;

  const progress = Object.assign($("#ask-progress"), { hidden: false, max: count || 1 });
  progress.removeAttribute("value");
  $("#ask-yes").hidden = true;
  $("#ask-no").textContent = "Stop";
  $("#ask-no").focus();
  let done = 0;
  try {
    do {
      $("#ask-text").textContent = `${past} ${number(done)}${capped ? "" : " of " + number(count)} so far. Keep this page open.`;
      if (cursor) query.set("cursor", cursor);
      const step = await api("POST", `bulk/${bulk}?${query}`, ids.length ? JSON.stringify({ ids }) : undefined);
      done += step.done;
      cursor = step.cursor;
      if (!capped) progress.value = done;
    } while (cursor && $("#ask").open);
    toast(`${past} ${jobs(done)}${cursor ? ", then stopped" : ""}`);
  } catch (error) {
    toast(`${past} ${jobs(done)}, then: ${error.message}`, { failed: true });
  }
  listExtended = false;
  tickAll(false);
  refresh(true);
});

function tickAll(checked) {
  for (const box of $$("#jobs input")) box.checked = checked;
  showTicks();
}

function showTicks() {
  const n = ticked().length;
  const all = $("#tick-all");
  if (all) Object.assign(all, { checked: n > 0, indeterminate: n > 0 && n < $$("#jobs input[name=id]").length });
  for (const scope of $$("#bulk .scope")) scope.textContent = n ? number(n) : "all";
  if ($("#held")) $("#held").textContent = n ? `${number(n)} ticked · list held still` : listExtended ? "List held still" : "";
}

addEventListener("pageshow", showTicks);
on("change", "#tick-all", (box) => tickAll(box.checked));
on("change", "#jobs input[name=id]", showTicks);

// A search answers in short parts. One click goes on through them until there is a screenful more.
let searchUntil = 0;
const shownJobs = () => $$("#jobs tr[id]").length;
on("click", ".more a", (_, event) => {
  if (event.isTrusted) searchUntil = searchUntil ? 0 : shownJobs() + 20;
  listExtended = true;
});
document.addEventListener("htmx:afterSettle", (event) => {
  if (!event.target.matches("tbody.more")) return;
  showTicks();
  const next = $(".more [data-partial]");
  if (!next || shownJobs() >= searchUntil) return void (searchUntil = 0);
  next.previousSibling.textContent = "Searching older jobs… ";
  next.textContent = "Stop";
  next.click();
});

on("change", "#filter select", (select) => select.form.requestSubmit());
on("submit", "#filter", (form, event) => {
  event.preventDefault();
  const text = form.elements.q.value.trim();
  if (/^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i.test(text) && text[14] === "7") return location.assign("jobs/" + text);
  location.assign("jobs?" + new URLSearchParams([...new FormData(form)].filter(([, value]) => value)));
});

on("click", "[data-open]", (button) => document.getElementById(button.dataset.open).showModal());
on("click", "[data-close]", (button) => button.closest("dialog").close());

// A dialog's form is sent once at a time, and stays open to show a refusal.
function onForm(selector, send) {
  on("submit", selector, async (form, event) => {
    event.preventDefault();
    const [button, alert] = [$(".primary", form), $("[role=alert]", form)];
    button.disabled = alert.hidden = true;
    try {
      await send(form);
      form.closest("dialog").close();
      refresh(true);
    } catch (error) {
      Object.assign(alert, { hidden: false, textContent: error.message });
      if (!form.closest("dialog").open) toast(error.message, { failed: true });
    }
    button.disabled = false;
  });
}

// Only what was changed is sent, so masked arguments stay as they are.
onForm("[data-put]", async (form) => {
  const members = $$("[name]", form)
    .filter((field) => field.value !== field.defaultValue)
    .map((field) => {
      if ("json" in field.dataset) JSON.parse(field.value);
      return `"${field.name}":${"json" in field.dataset ? field.value : JSON.stringify(field.value)}`;
    });
  await api("PUT", form.dataset.put, `{${members}}`);
  toast("Saved");
});

on("click", "[data-copy]", async (button) => {
  const text = $("pre", button.parentElement);
  try {
    await navigator.clipboard.writeText(text.textContent);
    toast("Copied");
  } catch {
    getSelection().selectAllChildren(text); // plain HTTP has no clipboard
    toast("Selected, ready to copy");
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input:not([type=checkbox]), textarea, select") || !$("[type=search]")) return;
  event.preventDefault();
  $("[type=search]").focus();
});
