// The list of jobs: its filter, its ticks, and a search that goes on by itself.
"use strict";

const ticked = () => $$("#jobs input[name=id]:checked");
const tickedFor = (action) => ticked().filter((box) => box.dataset.actions.split(" ").includes(action));
const shownJobs = () => $$("#jobs tr[id]").length;
let listExtended = false;

// showList makes the toolbar agree with the rows and ticks, and keeps refreshes off a list in use.
function showList() {
  if (!$("#jobs")) return;
  const n = ticked().length;
  const held = $("#list").toggleAttribute("data-held", n > 0 || listExtended) && $("#app[data-live]");
  $("#held").textContent = [n && `${number(n)} ticked`, held && "List held still"].filter(Boolean).join(" · ");
  if (!$("#bulk")) return;
  Object.assign($("#tick-all"), { checked: n > 0, indeterminate: n > 0 && n < shownJobs() });
  for (const button of $$("#bulk button")) {
    const applies = n ? tickedFor(button.dataset.bulk).length : shownJobs();
    button.hidden = !applies;
    $(".scope", button).textContent = n ? number(applies) : "all";
  }
}

function tickAll(checked) {
  for (const box of $$("#jobs input")) box.checked = checked;
  showList();
}

function releaseList() {
  listExtended = false;
  searches++;
  tickAll(false);
}

on("change", "#tick-all", (box) => tickAll(box.checked));
on("change", "#jobs input[name=id]", showList);

// A browser that goes back to a page may keep a choice that was made to leave it.
addEventListener("pageshow", () => $("#filter")?.reset());
on("change", "#filter select", (select) => select.form.requestSubmit());
on("submit", "#filter", (form, event) => {
  event.preventDefault();
  location.assign("jobs?" + new URLSearchParams([...new FormData(form)].filter(([, value]) => value.trim())));
});

const pageSize = 50;
let searches = 0; // a search stops when this moves on

// The server answers a search in short parts. extendList reads them until the list has this many jobs.
async function extendList(wanted) {
  const [turn, list] = [++searches, $("#list")];
  listExtended = true;
  list.classList.add("searching");
  showList();
  try {
    while ($(".more a") && shownJobs() < wanted) {
      const page = await readPage($(".more a").href);
      if (turn !== searches) break;
      $("#rows").append(...$$("#rows > tr", page).filter((row) => !document.getElementById(row.id)));
      if ($(".more a", page)) Idiomorph.morph($(".more"), $(".more", page));
      else if (shownJobs()) $(".more").replaceChildren();
      else list.replaceChildren($(".empty", page));
      showList();
    }
  } catch (error) {
    showTrouble(error);
  }
  if (turn === searches) list.classList.remove("searching");
}

on("click", ".more a", (_, event) => {
  event.preventDefault();
  extendList(shownJobs() + pageSize);
});
on("click", ".more button", () => {
  searches++;
  $("#list").classList.remove("searching");
});

onShown(() => {
  showList();
  if (!listExtended && $(".more [data-partial]")) extendList(pageSize);
});
