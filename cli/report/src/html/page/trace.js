// The report's data, unpacked and indexed. A slice is a number, its place in each of the columns.

import { counted } from "./text.js";

/** As `Kind` in timeline/mod.rs. From SEND on, they take no time. */
export const [CALL, RUNNING, HOP, WAIT, COLLECTION, LOAD, DROPS, SEND, ARRIVAL, SPAWN, INSTANT] =
  Array(11).keys();
/** As `Role` there. */
export const [LOST, SCHEDULER, TASK] = Array(3).keys();
/** With more than so many, the tasks that last less than this part of the trace share rows. */
const [FEW_TASKS, SHORT_LIFE] = [30, 0.1];
const MEMBERS = 6;

/** The first place in a list from which `isPast` holds. */
export function bisect(list, isPast, from = 0) {
  let [low, high] = [from, list.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (isPast(list[middle])) high = middle;
    else low = middle + 1;
  }
  return low;
}

export async function unpack(base64) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = letters.charCodeAt(at);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

export class Trace {
  constructor({ slices, arrows, tracks, groups, names }) {
    const size = slices.length / MEMBERS;
    Object.assign(this, {
      size,
      groups,
      names,
      tracks: [],
      details: new Array(size),
      first: Infinity,
      last: 0,
    });
    [this.start, this.end] = [new Float64Array(size), new Float64Array(size)];
    [this.track, this.name, this.kind] = [new Uint32Array(size), new Uint32Array(size), new Uint8Array(size)];
    for (const group of groups) group.tasks = new Map();
    for (const track of tracks) {
      const title = track.name ? `${track.name} ${track.label}` : track.label;
      this.tracks[track.id] = { ...track, title, group: groups[track.group], slices: [] };
      groups[track.group].tasks.set(track.label, this.tracks[track.id]);
    }
    for (let slice = 0, at = 0; slice < size; slice++, at += MEMBERS) {
      const track = this.tracks[slices[at]];
      this.track[slice] = slices[at];
      this.kind[slice] = slices[at + 1];
      this.name[slice] = slices[at + 2];
      this.start[slice] = slices[at + 3] + track.group.offset;
      this.end[slice] = this.start[slice] + slices[at + 4];
      this.details[slice] = slices[at + 5];
      this.first = Math.min(this.first, this.start[slice]);
      this.last = Math.max(this.last, this.end[slice]);
      track.slices.push(slice);
    }
    this.first = Math.min(this.first, this.last);
    /** Each arrow's tail. Its head is the next slice. */
    this.arrows = Uint32Array.from(arrows);
    this.isTail = new Uint8Array(size);
    for (const tail of arrows) this.isTail[tail] = 1;
    for (const group of groups) group.tracks = [];
    for (const track of this.tracks.filter((track) => track.slices.length > 0)) this.stack(track);
    const begin = (track) => this.start[track.slices[0]];
    for (const group of groups) {
      group.tracks.sort((a, b) => a.role - b.role || begin(a) - begin(b));
      group.packed = this.pack(group);
    }
  }

  /** A group's tracks, where the short-lived tasks of one name follow one another in as few as will hold them. */
  pack(group) {
    const last = (track) => track.slices.reduce((last, slice) => Math.max(last, this.end[slice]), -Infinity);
    const first = (track) => this.start[track.slices[0]];
    const isShort = (track) =>
      track.role === TASK && last(track) - first(track) < SHORT_LIFE * (this.last - this.first);
    const { true: short = [], false: others = [] } = Object.groupBy(group.tracks, isShort);
    if (short.length <= FEW_TASKS) return group.tracks;
    const named = Map.groupBy(short, (track) => track.name);
    const kinds = Map.groupBy(short, ({ name }) => (named.get(name).length > 3 && name) || "short-lived");
    const packed = [];
    for (const [name, tracks] of kinds) {
      const rows = [];
      for (const track of tracks) {
        const row = rows.find((row) => row.last < first(track)) ?? rows[rows.push({ members: [] }) - 1];
        row.members.push(track);
        row.last = last(track);
      }
      for (const { members } of rows) {
        const lane = (of) => members.flatMap((member) => of(member) ?? []);
        const depth = members.reduce((most, member) => Math.max(most, member.levels.length), 0);
        const label = counted(members.length, "task");
        const track = { group, role: TASK, name, label, title: `${name}, ${label}`, members };
        for (const key of ["running", "collections", "instants"]) track[key] = lane((member) => member[key]);
        track.levels = Array.from({ length: depth }, (_, level) => lane((member) => member.levels[level]));
        packed.push(track);
      }
    }
    return [...others, ...packed];
  }

  /** The value of a line of a slice's details. */
  detail(slice, name) {
    return this.details[slice]
      .split("\n")
      .find((line) => line.startsWith(`${name}\t`))
      ?.slice(name.length + 1);
  }

  /** Sorts a track's slices into lanes, in each of which none overlap. */
  stack(track) {
    const { start, end, kind } = this;
    track.slices.sort((a, b) => start[a] - start[b] || end[b] - end[a] || b - a);
    Object.assign(track, { running: [], collections: [], instants: [], levels: [], hops: [] });
    const open = [];
    for (const slice of track.slices) {
      if (kind[slice] >= SEND) track.instants.push(slice);
      else if (kind[slice] === COLLECTION) track.collections.push(slice);
      else if (kind[slice] === HOP) track.hops.push(slice);
      else if ([RUNNING, WAIT, DROPS].includes(kind[slice])) track.running.push(slice);
      else {
        while (open.length > 0 && open.at(-1) <= start[slice]) open.pop();
        track.levels[open.length] ??= [];
        track.levels[open.length].push(slice);
        open.push(end[slice]);
      }
    }
    if (track.hops.length > 0) track.levels.unshift(track.hops);
    track.group.tracks.push(track);
  }

  trackOf(slice) {
    return this.tracks[this.track[slice]];
  }

  /** A scheduler's slices go by the task that ran. */
  title(slice) {
    const name = this.names[this.name[slice]];
    return (this.kind[slice] === RUNNING && this.trackOf(slice).group.tasks.get(name)?.title) || name;
  }

  /** The tail of the arrow that starts or ends at a slice. */
  arrowAt(slice) {
    return [slice, slice - 1].find((tail) => this.isTail[tail]);
  }

  /** The slices that pass a test, in order. */
  filter(test) {
    const found = [];
    for (let slice = 0; slice < this.size; slice++) if (test(slice)) found.push(slice);
    return found.sort((a, b) => this.start[a] - this.start[b]);
  }

  /** The slices that have this text in their name, their details or their task's title. */
  search(text) {
    const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const isNamed = this.names.map((name) => pattern.test(name));
    const isTask = this.tracks.map((track) => pattern.test(track.title));
    return this.filter(
      (slice) => isTask[this.track[slice]] || isNamed[this.name[slice]] || pattern.test(this.details[slice]),
    );
  }

  /** The slice of a hop, by its id. */
  hop(id) {
    this.hops ??= new Map(
      this.tracks
        .flatMap((track) => track.hops ?? [])
        .filter((hop) => this.detail(hop, "way") !== "remote")
        .map((hop) => [this.detail(hop, "id"), hop]),
    );
    return this.hops.get(String(id));
  }

  /** What the tasks did in a request's hops, and the messages that passed between them. */
  ofRequest({ hops }) {
    const { start, end, kind } = this;
    const found = new Set();
    for (const hop of hops.map(({ id }) => this.hop(id)).filter((hop) => hop !== undefined)) {
      const { slices } = this.trackOf(hop);
      for (
        let at = bisect(slices, (slice) => start[slice] >= start[hop]);
        start[slices[at]] <= end[hop];
        at++
      ) {
        const slice = slices[at];
        // What comes to a server meanwhile may be any request's.
        if (kind[slice] !== ARRIVAL && (kind[slice] !== HOP || end[slice] <= end[hop])) found.add(slice);
        if (this.isTail[slice]) found.add(slice + 1);
      }
    }
    return [...found].sort((a, b) => start[a] - start[b]);
  }
}
