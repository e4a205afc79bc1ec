// Pages come with times in UTC. This shows them in the viewer's own zone, if they choose that.
"use strict";

const ownZone = localStorage.getItem("errand-zone") === "own";
const timeZone = ownZone ? Intl.DateTimeFormat().resolvedOptions().timeZone : "UTC";

// Swedish writes dates and times as ISO 8601 does.
const wallClock = new Intl.DateTimeFormat("sv-SE", { timeZone, dateStyle: "short", timeStyle: "medium" });
const zoneNames = new Intl.DateTimeFormat("en", { timeZone, timeZoneName: "short" });
const zoneName = (date) => zoneNames.formatToParts(date).find((part) => part.type === "timeZoneName").value;

function showZone(page) {
  if (!ownZone) return;
  for (const place of $$("[data-zone]", page)) place.textContent = timeZone.replaceAll("_", " ");
  for (const time of $$("time[datetime]", page)) {
    const date = new Date(time.dateTime);
    time[time.title ? "title" : "textContent"] = `${wallClock.format(date)} ${zoneName(date)}`;
  }
}

showZone(document);
on("click", "[data-switch-zone]", () => {
  localStorage.setItem("errand-zone", ownZone ? "" : "own");
  location.reload();
});
