// Buttons, forms and keys. Every change is a call to the JSON API, with the version that the page showed.
"use strict";

function toast(text, { failed = false, job } = {}) {
  const note = element("div", failed ? "refused" : "", sentence(text));
  if (job) note.append(Object.assign(element("a", "", "View the job"), { href: "jobs/" + job }));
  $("#toast").replaceChildren(...$$("#toast > div").slice(-2), note);
  setTimeout(() => note.remove(), failed ? 12000 : 6000);
}

// By a double click's second half, the first may have put another button, a dialog or
// another page under the pointer. So for a moment, no click counts where a button was pressed.
addEventListener("click", (event) => {
  const doubleClickTime = 600;
  const now = performance.timeOrigin + event.timeStamp;
  const button = event.target.closest?.("[data-call], [data-bulk], [data-open], dialog button");
  const box = (button ?? event.target).getBoundingClientRect();
  const [x, y] = event.detail ? [event.clientX, event.clientY] : [box.x + box.width / 2, box.y + box.height / 2]; // a key has no place
  const last = JSON.parse(sessionStorage.getItem("errand-press"));
  const again = last && (now - last.time < doubleClickTime || event.detail > 1) &&
    x >= last.box.left && x <= last.box.right && y >= last.box.top && y <= last.box.bottom;
  if (again) {
    event.preventDefault();
    event.stopPropagation();
  }
  sessionStorage.setItem("errand-press", JSON.stringify(again || button ? { time: now, box: again ? last.box : box } : null));
}, true);

// Questions take turns, so that none changes while it is being read.
let questions = Promise.resolve();

// ask does the work after a yes, and keeps the dialog open until that is done.
function ask({ title, text, about = [], yes, destroys }, work) {
  const asked = questions.then(async () => {
    $("#ask-title").textContent = title;
    $("#ask-text").textContent = text;
    $("#ask-about").replaceChildren(...about.flatMap(([name, value]) => [element("dt", "", name), element("dd", "", value)]));
    $("#ask-no").textContent = "Back";
    $("#ask-progress").hidden = true;
    Object.assign($("#ask-yes"), { hidden: false, disabled: false, textContent: yes, className: destroys ? "primary delete" : "primary" });
    $("#ask").showModal();
    const agreed = await new Promise((resolve) => {
      $("#ask-yes").onclick = () => resolve(true);
      $("#ask").onclose = () => $("#ask").open || resolve(false);
    });
    $("#ask-yes").disabled = true;
    $("#ask-no").textContent = "Close"; // there is no way back now
    if (agreed) await work().finally(() => $("#ask").close());
  });
  questions = asked.catch(() => {});
  return asked;
}

// What is under way, by meaning. A refresh may replace the buttons meanwhile.
const pending = new Set();

function showPending() {
  for (const button of $$("[data-call], [data-bulk]")) button.ariaBusy = pending.has(meaningOf(button)) ? "true" : null;
}
onShown(showPending);

const failure = (error) => (error instanceof SignedOut ? `${error.message}, so that was not done` : error.message);

function onAction(selector, act) {
  on("click", selector, async (button) => {
    const meaning = meaningOf(button);
    if (pending.has(meaning)) return;
    const row = button.closest("#rows > tr");
    pending.add(meaning);
    showPending();
    try {
      await act(button);
    } catch (error) {
      toast(failure(error), { failed: true });
      await refresh(true); // a refusal mostly means that the page was out of date
    }
    await refreshRow(row);
    pending.delete(meaning);
    showPending();
  });
}

const ifVersion = (path, version) => (version === undefined ? path : `${path}${path.includes("?") ? "&" : "?"}if_version=${encodeURIComponent(version)}`);
const plural = (n, noun, nouns = noun + "s") => `${number(n)} ${n === 1 ? noun : nouns}`;

// A button with data-members counts a batch's members first, for the {members} in its question.
onAction("[data-call]", async (button) => {
  const { call, version, ask: question, warn, yes = button.textContent, members, done, then, follow } = button.dataset;
  const destroys = button.matches(".delete");
  const send = async () => {
    const [method, path] = call.split(" ");
    const { id } = await api(method, ifVersion(path, version));
    const other = id && !location.pathname.endsWith(id) ? id : undefined;
    // The action stays pending until the page has gone, so that nothing asks for what was deleted.
    if (then) return new Promise(() => location.replace(then));
    if (other && follow !== undefined) return location.assign("jobs/" + other);
    toast(done, { job: other });
    await refresh(true);
  };
  if (!question) return send();
  const count = members && (await api("GET", members + "&wait=1s"));
  const title = count ? question.replace("{members}", (count.members_capped ? "at least " : "") + plural(count.members, "member")) : question;
  await ask({ title, text: warn, yes, destroys }, send);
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
      Object.assign(alert, { hidden: false, textContent: failure(error) });
      if (!form.closest("dialog").open) toast(failure(error), { failed: true });
    }
    button.disabled = false;
  });
}

// jsonOf returns a field's text once it is known to be JSON.
function jsonOf(field) {
  try {
    JSON.parse(field.value);
  } catch {
    throw new Error(`the field “${field.closest("label").firstChild.textContent}” needs complete JSON, with text in double quotes`);
  }
  return field.value;
}

// Only what was changed is sent, so masked arguments stay as they are.
onForm("[data-put]", async (form) => {
  const members = $$("[name]", form)
    .filter((field) => field.value !== field.defaultValue)
    .map((field) => `"${field.name}":${"json" in field.dataset ? jsonOf(field) : JSON.stringify(field.value)}`);
  const { warning } = await api("PUT", ifVersion(form.dataset.put, form.dataset.version), `{${members}}`);
  toast(warning ? `Saved, but ${warning}` : "Saved", { failed: Boolean(warning) });
});

on("click", "[data-open=reschedule]", (button) => {
  $("#reschedule [name=at]").value = wallClock.format(new Date(button.dataset.time ?? Date.now())).replace(" ", "T");
});
onForm("[data-reschedule]", async (form) => {
  const at = new Date(form.elements.at.value + (ownZone ? "" : "Z"));
  await api("POST", ifVersion(form.dataset.reschedule, form.dataset.version), JSON.stringify({ at }));
  toast("Time changed");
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
