// What the tests ask of a report's page.

/** Each slice, as its node, task, name, start, length and details, and the task at its arrow's head. */
globalThis.slices = async () => {
  const { trace } = await tracetap;
  const task = (slice) => `${trace.trackOf(slice).title} on ${trace.trackOf(slice).group.name}`;
  return Array.from(trace.start, (start, slice) => ({
    task: task(slice),
    name: trace.names[trace.name[slice]],
    length: trace.end[slice] - start,
    details: trace.details[slice],
    arrow: trace.isTail[slice] ? { to: task(slice + 1), length: trace.start[slice + 1] - start } : null,
  }));
};

/** Waits until all that has been done is drawn. */
globalThis.drawn = async () => {
  await new Promise(requestAnimationFrame);
  await new Promise(requestAnimationFrame);
  return tracetap;
};

/** Where the selection, which must take no time, is on the screen. */
globalThis.selectedPoint = async () => {
  const { view, trace, painter } = await globalThis.drawn();
  const { top } = document.getElementById("timeline").getBoundingClientRect();
  return [view.x(trace.start[view.selected]), top + painter.middle(view.selected)];
};

/** Shows a range of time, and waits until the panel has followed. */
globalThis.showRange = async (from, to) => {
  const controls = await tracetap;
  controls.view.show(from, to);
  controls.draw();
  while (document.getElementById("flame-about").textContent === "…") await globalThis.drawn();
  return controls.panel.shown.functions
    .filter((line) => line.total > 0)
    .map(({ name, own, total }) => [name, own, total]);
};

/** Presses the tab, or the row of the table, that starts with this text. */
globalThis.choose = async (text) => {
  await globalThis.drawn();
  const all = [...document.querySelectorAll("#tabs button, #table tbody tr")];
  const chosen =
    all.find((it) => (it.cells?.[0] ?? it).textContent === text) ??
    all.find((it) => it.textContent.startsWith(text));
  chosen.focus();
  chosen.click();
};
