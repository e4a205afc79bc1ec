// Lists of jobs and of schedules: their filter, their ticks, and a search that goes on by itself.
"use strict";

const ticked = () => $$("#jobs input[name=id]:checked");
const tickedFor = (action) => ticked().filter((box) => box.dataset.actions.split(" ").includes(action));
const shownRows = () => $$("#rows > tr[id]").length;
let listExtended = false;

// showList makes the toolbar agree with the rows and ticks, and keeps refreshes off a list in use.
function showList() {
  if (!$("#rows")) return;
  const n = ticked().length;
  const held = $("#list").toggleAttribute("data-held", n > 0 || listExtended) && $("#app[data-live]");
  $("#held").textContent = [n && `${number(n)} ticked`, held && "List held still"].filter(Boolean).join(" · ");
  if (!$("#bulk")) return;
  Object.assign($("#tick-all"), { checked: n > 0, indeterminate: n > 0 && n < shownRows() });
  for (const button of $$("#bulk button")) {
    const applies = n ? tickedFor(button.dataset.bulk).length : shownRows();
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

const partOf = new WeakMap(); // the address from which a row was added

// A list that was extended is left alone by refreshes, so a row's own button has to bring it up to date.
async function refreshRow(row) {
  if (!row || !$("#list[data-held]")) return;
  const page = await readPage(partOf.get(row) ?? location.href).catch(showTrouble);
  const current = page?.getElementById(row.id);
  if (current) Idiomorph.morph(row, current);
}

// The server answers a search in short parts. extendList reads them until the list has this many rows.
async function extendList(wanted) {
  const [turn, list] = [++searches, $("#list")];
  listExtended = true;
  list.classList.add("searching");
  showList();
  try {
    while ($(".more a") && shownRows() < wanted) {
      const address = $(".more a").href;
      const page = await readPage(address);
      if (turn !== searches) break;
      const rows = $$("#rows > tr", page).filter((row) => !document.getElementById(row.id));
      for (const row of rows) partOf.set(row, address);
      $("#rows").append(...rows);
      if ($(".more a", page)) Idiomorph.morph($(".more"), $(".more", page));
      else if (shownRows()) $(".more").replaceChildren();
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
  extendList(shownRows() + pageSize);
});
on("click", ".more button", () => {
  searches++;
  $("#list").classList.remove("searching");
});

onShown(() => {
  showList();
  if (!listExtended && $(".more [data-partial]")) extendList(pageSize);
});
