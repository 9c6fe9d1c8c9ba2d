// The tables. A click on a heading sorts by it, and one on a row does what its table says.

import { byId, count, element } from "./text.js";

const MOST_ROWS = 200;

/** What is clicked can be reached by Tab too. */
function pressable(action) {
  const onkeydown = ({ key }) => key === "Enter" && action();
  return { tabIndex: 0, onclick: action, onkeydown };
}

/**
 * A table has a `title`; `columns`, each a name and how to write a value; and `rows()`, each with a `name`, its `values`,
 * and perhaps an action `open`. One that `isOrdered` stays as it is.
 */
export class Tables {
  by = 0;

  constructor(tables) {
    [this.tables, this.table] = [tables, tables[0]];
  }

  show(table = this.table, by = this.by) {
    Object.assign(this, { table, by });
    const rows = table.rows();
    if (!table.isOrdered) rows.sort((a, b) => b.values[by] - a.values[by]);
    const most = rows.reduce((most, row) => Math.max(most, row.values[by]), 1);
    const heading = ([name], place) =>
      element(
        "th",
        {
          ariaSort: place === by && !table.isOrdered ? "descending" : null,
          ...pressable(() => this.show(table, place)),
        },
        name,
      );
    const line = ({ name, values, open }) => {
      const cells = table.columns.map(([, write], place) =>
        element("td", {}, values[place] ? write(values[place]) : "–"),
      );
      const first = element("td", { title: name }, name);
      first.style.setProperty("--share", `${(100 * values[by]) / most}%`);
      return element("tr", open ? pressable(open) : {}, first, ...cells);
    };
    const caption =
      table.caption ?? (rows.length > MOST_ROWS ? `top ${MOST_ROWS} of ${count(rows.length)}` : "name");
    const head = element("tr", {}, element("th", {}, caption), ...table.columns.map(heading));
    const body = element("tbody", {}, ...rows.slice(0, MOST_ROWS).map(line));
    byId("table").replaceChildren(element("table", {}, element("thead", {}, head), body));
    const tab = (its) =>
      element("button", { ariaPressed: its === table, onclick: () => this.show(its, 0) }, its.title);
    byId("tabs").replaceChildren(...this.tables.map(tab));
  }
}
