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
