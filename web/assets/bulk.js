// Actions on many jobs: those that are ticked, or all that match a filter.
"use strict";

const bulkWords = {
  requeue: { verb: "Requeue", past: "Requeued", effect: "Failed and cancelled jobs run again. A succeeded one is copied if you ticked it or chose that state." },
  run: { verb: "Run", past: "Started", effect: "Scheduled and retrying jobs stop waiting for their time." },
  cancel: { verb: "Cancel", past: "Cancelled", effect: "Unfinished jobs end, and running ones are told to stop." },
  delete: { verb: "Delete", past: "Deleted", effect: "Arguments, logs and results are erased for good." },
};

const endStates = ["succeeded", "failed", "cancelled", "skipped"];
const filterLabels = { q: "Text", child_of: "Child of", group: "Error" };

// A plan has the answer of a count, lines that say which jobs are meant, and steps.
// Each step yields how many jobs it changed, and perhaps why it left one out.
async function planForFilter(action, { filter, error, everything }) {
  const query = new URLSearchParams(filter);
  const count = await api("GET", `bulk/${action}?${query}&wait=1s`);
  const about = everything !== undefined ? [["Filter", "None: every state, kind and queue"]]
    : [...new Set(query.keys())].map((name) => [filterLabels[name] ?? sentence(name), (name === "group" && error) || query.getAll(name).join(", ")]);
  if (everything === undefined && !query.has("kind")) about.push(["Kind", "Any"]);
  async function* steps() {
    for (let { cursor } = count; cursor; ) {
      query.set("cursor", cursor);
      const step = await api("POST", `bulk/${action}?${query}`);
      cursor = step.cursor;
      yield { done: step.done, last: !cursor };
    }
  }
  // Jobs pass in and out of the states before their end, so a count of some of those states is only a snapshot.
  const moving = action === "run" || (everything === undefined && query.getAll("state").some((state) => !endStates.includes(state)));
  return { ...count, about, moving, steps };
}

// Each ticked job gets a request of its own, with the version that its row showed.
async function planForTicks(action) {
  const boxes = tickedFor(action);
  // A batch takes its members along, and would find one changed if that went first.
  const ids = new Set(action === "run" ? [] : boxes.map((box) => box.value));
  const targets = boxes.filter((box) => !ids.has(box.dataset.memberOf));
  const isBatch = (box) => action !== "run" && "batch" in box.dataset;
  const counts = await Promise.all(targets.filter(isBatch).map((box) => api("GET", `bulk/${action}?id=${box.value}&wait=1s`)));
  async function* steps() {
    for (const box of targets.toSorted((a, b) => isBatch(b) - isBatch(a))) {
      const [method, path] = action === "delete" ? ["DELETE", `jobs/${box.value}`] : ["POST", `jobs/${box.value}/${action}`];
      yield await api(method, ifVersion(path, box.dataset.version)).then(() => ({ done: 1 }), (error) => {
        if (error.status !== 404 && error.status !== 409) throw error;
        return { done: 0, refusal: error.message };
      });
    }
  }
  return {
    count: targets.length, batches: counts.length, members: counts.reduce((sum, c) => sum + c.members, 0), members_capped: counts.some((c) => c.members_capped),
    about: [["Ticked", boxes.slice(0, 5).map((box) => box.value.slice(-8)).join(", ") + (boxes.length > 5 ? ` and ${number(boxes.length - 5)} more` : "")]],
    steps,
  };
}

function questionOf(action, { count, capped, batches, members, members_capped: membersCapped, about, moving }) {
  const { verb, effect } = bulkWords[action];
  const total = plural(count + members, "job");
  const open = capped || (membersCapped && batches > 0);
  const what = !open ? total : count ? `at least ${total}` : "all jobs that match";
  const note = members ? `That includes ${plural(members, "member")} of ${plural(batches, "batch", "batches")} among them. `
    : membersCapped ? "Any batch among them takes its members along. " : "";
  const drift = moving ? " These jobs keep moving, so the number may differ." : "";
  return { title: `${verb} ${what}?`, text: note + effect + drift, about, yes: `${verb} ${what}`, destroys: action === "delete" };
}

async function carryOut(action, { count, capped, batches, members, steps }) {
  const { past } = bulkWords[action];
  const progress = Object.assign($("#ask-progress"), { hidden: false, max: count || 1 });
  progress.removeAttribute("value");
  $("#ask-yes").hidden = true;
  $("#ask-no").textContent = "Stop";
  $("#ask-no").focus();
  let [done, refusal, stopped] = [0];
  const soFar = () => `${past} ${capped || done >= count ? plural(done, "job") : `${number(done)} of ${plural(count, "job")}`}`;
  try {
    for await (const step of steps()) {
      done += step.done;
      refusal ??= step.refusal;
      $("#ask-text").textContent = `${soFar()} so far. Keep this page open.`;
      if (!capped) progress.value = done;
      stopped = !$("#ask").open && !step.last;
      if (stopped) break;
    }
    if (stopped) toast(`${soFar()}, then stopped`);
    else if (refusal) toast(`${soFar()}. ${sentence(refusal)}`, { failed: true });
    else if (done < count) toast(`${soFar()}. The rest no longer matched${batches ? ", or went with their batch" : ""}.`, { failed: !batches });
    else toast(soFar() + (members ? ` and ${plural(members, "member")}` : ""));
  } catch (error) {
    toast(`${soFar()}, then: ${error.message}`, { failed: true });
  }
  releaseList();
  await refresh(true);
}

onAction("[data-bulk]", async (button) => {
  const action = button.dataset.bulk;
  const plan = await (ticked().length ? planForTicks(action) : planForFilter(action, { ...button.closest("[data-filter]").dataset }));
  if (!plan.count && !plan.capped) return toast("That applies to none of these jobs");
  await ask(questionOf(action, plan), () => carryOut(action, plan));
});
