// The top tables. A click on a heading sorts by it, and one on a row searches for it.

import { byId, count, duration, element } from "./text.js";
import { ARRIVAL, COLLECTION, SEND } from "./trace.js";
import { TASK } from "./view.js";

const MOST_ROWS = 200;

function taskRows(trace) {
  const time = (lane) => lane.reduce((sum, slice) => sum + trace.end[slice] - trace.start[slice], 0);
  const number = (lane, kind) => lane.reduce((sum, slice) => sum + (trace.kind[slice] === kind), 0);
  const row = ({ title, group, running, collections, instants }) => ({
    name: trace.groups.length > 1 ? `${title} on ${group.name}` : title,
    search: title,
    values: [time(running), time(collections), number(instants, SEND), number(instants, ARRIVAL)],
  });
  return trace.tracks.filter((track) => track.role === TASK && track.running).map(row);
}

function eventRows(trace) {
  const counts = new Uint32Array(trace.names.length);
  trace.kind.forEach((kind, slice) => {
    if (kind >= COLLECTION) counts[trace.name[slice]]++;
  });
  return trace.names.map((name, place) => ({ name, values: [counts[place]] })).filter((row) => row.values[0]);
}

export function showTables(trace, functions, amount, search) {
  const tables = [
    {
      title: "Functions",
      columns: Object.entries({ self: amount, total: amount, calls: count }),
      rows: () => functions.map(([name, ...values]) => ({ name, values })),
    },
    {
      title: "Tasks",
      columns: Object.entries({ running: duration, GC: duration, sends: count, arrivals: count }),
      rows: () => taskRows(trace),
    },
    { title: "Events", columns: [["count", count]], rows: () => eventRows(trace) },
  ];
  const show = (table, by) => {
    const rows = table.rows().sort((a, b) => b.values[by] - a.values[by]);
    const heading = ([name], place) =>
      element(
        "th",
        { ariaSort: place === by ? "descending" : null, onclick: () => show(table, place) },
        name,
      );
    const line = (row) => {
      const cells = table.columns.map(([, write], place) =>
        row.values[place] ? write(row.values[place]) : "–",
      );
      const first = element("td", { title: row.name }, row.name);
      first.style.setProperty("--share", `${(100 * row.values[by]) / (rows[0].values[by] || 1)}%`);
      const onclick = () => search(row.search ?? row.name);
      return element("tr", { onclick }, first, ...cells.map((cell) => element("td", {}, cell)));
    };
    const caption = rows.length > MOST_ROWS ? `top ${MOST_ROWS} of ${count(rows.length)}` : "name";
    const head = element("tr", {}, element("th", {}, caption), ...table.columns.map(heading));
    const body = element("tbody", {}, ...rows.slice(0, MOST_ROWS).map(line));
    byId("table").replaceChildren(element("table", {}, element("thead", {}, head), body));
    const tab = (its) =>
      element("button", { ariaPressed: its === table, onclick: () => show(its, 0) }, its.title);
    byId("tabs").replaceChildren(...tables.slice(0, trace.size > 0 ? undefined : 1).map(tab));
  };
  show(tables[functions.length > 0 ? 0 : 1], 0);
}
