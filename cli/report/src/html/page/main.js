// Puts the page together.

import { Controls, onDrag } from "./controls.js";
import { Panel } from "./panel.js";
import { byId, counted, element } from "./text.js";
import { Trace, unpack } from "./trace.js";
import { View } from "./view.js";

const LEGEND = [
  ["■", "running", "running"],
  ["■", "faint", "awaiting"],
  ["■", "collection", "GC"],
  ["■", "load", "load"],
  ["■", "drops", "events lost"],
  ["●", "accent", "send"],
  ["○", "accent", "arrival"],
  ["▪", "accent", "spawn"],
  ["❙", "faint", "other event"],
];

function introduce({ groups, events, began, messages, notes, profile }) {
  const recorded =
    groups.length > 3 ? counted(groups.length, "recording") : groups.map((its) => its.name).join(", ");
  const samples = Math.round(profile.stacks.reduce((sum, [, , own]) => sum + own, 0));
  const names = recorded || profile.about?.[0];
  const facts = recorded
    ? [counted(events, "event"), messages, `from ${began.replace("T", " ").slice(0, 23)} UTC`]
    : [names, counted(samples, "sample"), profile.about?.[1]];
  const about = facts.filter(Boolean).join(" · ");
  document.title = `${names || "Profile"} – tracetap`;
  Object.assign(byId("about"), { textContent: about, title: about });
  byId("notes").append(...notes.map((note) => element("li", {}, note)));
  for (const [sign, colour, meaning] of LEGEND) {
    byId("legend").append(element("i", { style: `color: var(--${colour})` }, sign), meaning);
  }
}

async function open() {
  const data = await unpack(byId("data").textContent);
  const trace = new Trace(data);
  introduce(data);
  document.body.classList.toggle("profile", trace.groups.length === 0);
  const panel = new Panel(trace, data);
  const controls = new Controls(new View(trace), panel);
  panel.controls = controls;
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
