// What lies under the timeline: the flame graph and the tables, for the range of time that is on show.

import { Flame } from "./flame.js";
import { slowestCall } from "./leads.js";
import { rangeProfile, wholeProfile } from "./profile.js";
import { Tables } from "./tables.js";
import { byId, count, counted, duration, percent } from "./text.js";
import { ARRIVAL, CALL, COLLECTION, RUNNING, SEND, TASK } from "./trace.js";

const PARTS = ["queued", "running", "GC", "waiting"].map((name) => [name, duration]);
const WHOLE = [-Infinity, Infinity];

export class Panel {
  range = WHOLE;

  constructor(trace, { profile, requests, requestCount }) {
    Object.assign(this, { trace, profile });
    const { unit, period } = profile;
    this.amount = unit === "ns" ? duration : period ? (samples) => duration(samples * period) : count;
    this.flame = new Flame(
      period
        ? (samples) => `${this.amount(samples)}, ${counted(Math.round(samples), "sample")}`
        : this.amount,
    );
    const tables = [
      requests.length > 0 && this.requestTable(requests, requestCount),
      profile.stacks.length > 0 && this.functionTable(),
      ...(trace.size > 0 ? [this.taskTable(), this.eventTable()] : []),
    ];
    this.tables = new Tables(tables.filter(Boolean));
    this.show();
  }

  /** Goes to the view's range, once that has come to rest. */
  follow({ from, to, span, whole }) {
    const range = span >= whole[1] - whole[0] ? WHOLE : [Math.round(from), Math.round(to)];
    if (range.every((time, place) => time === (this.coming ?? this.range)[place])) return;
    clearTimeout(this.timer);
    this.coming = range;
    byId("flame-about").textContent = "…";
    this.timer = setTimeout(() => {
      this.range = range;
      this.show();
    }, 150);
  }

  show() {
    const { profile, range } = this;
    const isRange = range !== WHOLE && profile.moments;
    this.shown = isRange ? rangeProfile(profile, this.trace, ...range) : wholeProfile(profile);
    const flags = `--from ${Math.max(range[0], 0)}ns --to ${range[1]}ns`;
    const scope = isRange
      ? `the ${duration(range[1] - range[0])} on show (${flags})`
      : this.trace.size > 0 && "the whole trace";
    const about = [scope, profile.title, ...(isRange ? [] : (profile.notes ?? []))]
      .filter(Boolean)
      .join("; ");
    Object.assign(byId("flame-about"), { textContent: about, title: about });
    this.flame.show(this.shown.nodes);
    if (this.tables.table) this.tables.show();
  }

  mark(isFunction) {
    return this.flame.mark(isFunction);
  }

  /** Whether all of a slice is in the range. */
  has(slice) {
    return this.trace.start[slice] >= this.range[0] && this.trace.end[slice] < this.range[1];
  }

  functionTable() {
    const { trace } = this;
    const share = (part) =>
      `${this.amount(part)}  ${percent(part, this.shown.nodes[0].total).padStart(6, "\u2007")}`;
    const open = (name) => {
      const calls = trace.filter((slice) => trace.kind[slice] === CALL && trace.title(slice) === name);
      this.controls.show(name, calls.length > 0 ? calls : trace.search(name), (other) => other === name);
      this.controls.select(slowestCall(trace, name, ...this.range));
    };
    const row = ({ name, own, total, calls }) => ({
      name,
      values: [own, total, calls],
      open: () => open(name),
    });
    const columns = Object.entries({
      self: share,
      total: share,
      ...(this.profile.period ? {} : { calls: count }),
    });
    return { title: "Functions", columns, rows: () => this.shown.functions.map(row) };
  }

  taskTable() {
    const { trace } = this;
    const within = (lane, kind) => lane.filter((slice) => trace.kind[slice] === kind && this.has(slice));
    const time = (slices) => slices.reduce((sum, slice) => sum + trace.end[slice] - trace.start[slice], 0);
    const row = ({ title, group, running, collections, instants, slices }) => ({
      name: trace.groups.length > 1 ? `${title} on ${group.name}` : title,
      values: [
        time(within(running, RUNNING)),
        time(within(collections, COLLECTION)),
        within(instants, SEND).length,
        within(instants, ARRIVAL).length,
      ],
      open: () => this.controls.show(title, slices),
    });
    const isShown = ({ role, slices }) =>
      role === TASK &&
      slices.some((slice) => trace.start[slice] < this.range[1] && trace.end[slice] >= this.range[0]);
    const columns = Object.entries({ running: duration, GC: duration, sends: count, arrivals: count });
    return { title: "Tasks", columns, rows: () => trace.tracks.filter(isShown).map(row) };
  }

  eventTable() {
    const { trace } = this;
    const isEvent = (slice) => trace.kind[slice] >= COLLECTION && this.has(slice);
    const rows = () => {
      const counts = new Uint32Array(trace.names.length);
      for (let slice = 0; slice < trace.size; slice++) if (isEvent(slice)) counts[trace.name[slice]]++;
      const row = (name, place) => ({
        name,
        values: [counts[place]],
        open: () =>
          this.controls.show(
            name,
            trace.filter((slice) => trace.name[slice] === place && isEvent(slice)),
          ),
      });
      return trace.names.map(row).filter((row) => row.values[0]);
    };
    return { title: "Events", columns: [["count", count]], rows };
  }

  /** They are of the whole trace, since opening one changes the range. */
  requestTable(requests, number) {
    const sum = ({ hops }, part) => hops.reduce((sum, hop) => sum + (hop.isAwaited ? hop.parts[part] : 0), 0);
    const row = (request, place) => ({
      name: `${place + 1}. ${request.hops[0].what}`,
      values: [request.duration, ...PARTS.map((_, part) => sum(request, part))],
      open: () => this.openRequest(request, `request ${place + 1}`),
    });
    const caption = `the slowest of ${counted(number, "request")} in the whole trace`;
    return {
      title: "Requests",
      caption,
      columns: [["took", duration], ...PARTS],
      rows: () => requests.map(row),
    };
  }

  openRequest(request, title) {
    const { controls, trace } = this;
    controls.show(title, trace.ofRequest(request));
    controls.fit();
    const row = ({ id, depth, what, task, parts }) => ({
      name: `${"\u2003".repeat(depth)}${what} · ${task}`,
      values: parts,
      open: () => controls.select(trace.hop(id)),
    });
    const caption = `${title}, ${duration(request.duration)}`;
    this.tables.show({ caption, columns: PARTS, isOrdered: true, rows: () => request.hops.map(row) }, 0);
  }
}
