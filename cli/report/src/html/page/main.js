// Puts the page together.

import { Controls, onDrag } from "./controls.js";
import { Flame } from "./flame.js";
import { showTables } from "./tables.js";
import { byId, count, counted, duration, element } from "./text.js";
import { Trace, unpack } from "./trace.js";
import { View } from "./view.js";

const LEGEND = [
  ["■", "running", "running"],
  ["■", "collection", "GC"],
  ["■", "load", "load"],
  ["■", "drops", "events lost"],
  ["●", "accent", "send"],
  ["○", "accent", "arrival"],
  ["▪", "accent", "spawn"],
  ["❙", "faint", "other event"],
];

function introduce({ groups, events, began, messages, notes }) {
  const names =
    groups.length > 3 ? counted(groups.length, "recording") : groups.map((its) => its.name).join(", ");
  const about = [counted(events, "event"), messages, `from ${began.replace("T", " ").slice(0, 23)} UTC`]
    .filter(Boolean)
    .join(" · ");
  document.title = `${names || "Profile"} – tracetap`;
  Object.assign(byId("about"), { textContent: names && about, title: about });
  byId("notes").append(...notes.map((note) => element("li", {}, note)));
  for (const [sign, colour, meaning] of LEGEND) {
    byId("legend").append(element("i", { style: `color: var(--${colour})` }, sign), meaning);
  }
}

async function open() {
  const data = await unpack(byId("data").textContent);
  const [trace, { profile }] = [new Trace(data), data];
  introduce(data);
  const amount = profile.unit === "ns" ? duration : count;
  const flame = new Flame(profile, amount);
  document.body.classList.toggle("profile", trace.groups.length === 0);
  const controls = new Controls(new View(trace), (text) => flame.search(text));
  showTables(trace, profile.functions, amount, (text) => controls.search(text));
  onDrag(byId("divider"), ({ clientY }) => {
    document.querySelector("aside").style.height = `${Math.max(innerHeight - clientY, 0)}px`;
  });
  controls.draw();
  return controls;
}

/** A promise of the page's controls, for the browser's console. */
globalThis.tracetap = open();
tracetap.catch((error) => {
  byId("about").textContent = `This report cannot be shown; it may be cut off. ${error}`;
});
