// What is on show: the range of time, the rows, the matches and the selection.

import { bisect, LOST, SCHEDULER, TASK } from "./trace.js";

export const [GUTTER, RULER, LEVEL, STRIP] = [210, 22, 16, 16];
const [HEADING, FOLDED_LEVELS, LEAST_SPAN] = [22, 5, 50];
/** When no more tracks match than this, each has a row of its own. */
const FEW_MATCHED = 200;

export class View {
  /** In pixels, without the gutter and the ruler. */
  width = 1;
  height = 1;
  scroll = 0;
  matches = [];
  /** While there is a search: a flag for each slice, and the tracks that have a match. */
  isMatch = null;
  matchedTracks = null;
  hidesIdle = false;

  constructor(trace) {
    this.trace = trace;
    const margin = Math.max((trace.last - trace.first) * 0.02, LEAST_SPAN);
    this.whole = [trace.first - margin, trace.last + margin];
    this.show(...this.whole);
  }

  x(time) {
    return GUTTER + ((time - this.from) / this.span) * this.width;
  }

  time(x) {
    return this.from + ((x - GUTTER) / this.width) * this.span;
  }

  /** Where a row starts on the canvas. */
  y(row) {
    return RULER + row.top - this.scroll;
  }

  show(from, to) {
    const [first, last] = this.whole;
    this.span = Math.min(Math.max(to - from, LEAST_SPAN), last - first);
    this.from = Math.min(Math.max((from + to - this.span) / 2, first), last - this.span);
    this.to = this.from + this.span;
    if (this.hidesIdle || !this.rows) this.layOut();
  }

  pan(pixels) {
    const shift = (pixels / this.width) * this.span;
    this.show(this.from + shift, this.to + shift);
  }

  zoom(factor, x) {
    const [time, scale] = [this.time(x), Math.max(factor, LEAST_SPAN / this.span)];
    this.show(time - (time - this.from) * scale, time + (this.to - time) * scale);
  }

  /** Zooms to some slices, and the arrows that they have. */
  fit(slices) {
    const { trace } = this;
    let [from, to] = [Infinity, -Infinity];
    for (const slice of slices) {
      const tail = trace.arrowAt(slice);
      from = Math.min(from, trace.start[tail ?? slice]);
      to = Math.max(to, trace.end[tail === undefined ? slice : tail + 1]);
    }
    const margin = (to - from) * 0.06 || 5000;
    this.show(from - margin, to + margin);
  }

  /** Pans and scrolls, if the slice is out of sight. */
  reveal(slice) {
    const [start, track] = [this.trace.start[slice], this.trace.trackOf(slice)];
    if (start > this.to || this.trace.end[slice] < this.from) {
      this.show(start - this.span / 2, start + this.span / 2);
    }
    track.group.isFolded = false;
    this.layOut();
    const { top } = track.row;
    if (top < this.scroll || top + STRIP > this.scroll + this.height) this.scroll = top - this.height / 2;
  }

  /** Shows only these slices and their tasks; or with none given, all. */
  match(slices) {
    const { trace } = this;
    this.matches = slices ?? [];
    this.isMatch = slices ? new Uint8Array(trace.size) : null;
    this.matchedTracks = slices ? new Set() : null;
    this.matchedLanes = new Map();
    for (const slice of this.matches) {
      this.isMatch[slice] = 1;
      this.matchedTracks.add(trace.trackOf(slice));
    }
    this.layOut();
  }

  matchesIn(lane) {
    if (!this.matchedLanes.has(lane)) {
      const matches = lane.filter((slice) => this.isMatch[slice]);
      this.matchedLanes.set(lane, matches);
    }
    return this.matchedLanes.get(lane);
  }

  isShown(track) {
    const { trace } = this;
    const members = track.members ?? [track];
    if (this.selected !== undefined && members.includes(trace.trackOf(this.selected))) return true;
    if (track.role === LOST) return true;
    const isBusy = (lane) =>
      trace.start[lane[bisect(lane, (slice) => trace.end[slice] >= this.from)]] <= this.to;
    const lanes = () => [track.running, track.instants, track.collections, track.levels[0] ?? []];
    const isMatched =
      track.role === SCHEDULER || members.some((member) => this.matchedTracks?.has(member) ?? true);
    return isMatched && (!this.hidesIdle || lanes().some(isBusy));
  }

  layOut() {
    this.rows = [];
    this.extent = 0;
    const add = (row) => {
      this.rows.push(Object.assign(row, { top: this.extent }));
      this.extent += row.height;
      return row;
    };
    for (const group of this.trace.groups) {
      group.row = add({ group, height: HEADING, tasks: 0 });
      for (const track of group.tracks) track.row = null;
      for (const track of this.matchedTracks?.size <= FEW_MATCHED ? group.tracks : group.packed) {
        if (group.isFolded || !this.isShown(track)) continue;
        const levels = Math.min(track.levels.length, track.isUnfolded ? Infinity : FOLDED_LEVELS);
        track.row = add({ track, levels, height: STRIP + levels * LEVEL + 2 });
        for (const member of track.members ?? []) member.row = track.row;
        if (track.role === TASK) group.row.tasks += track.members?.length ?? 1;
      }
    }
  }

  /** The place in `rows` of the one at this height on the canvas. */
  placeAt(y) {
    return bisect(this.rows, (row) => this.y(row) + row.height > y);
  }

  /** The slice under the pointer, or within a few pixels of it. */
  sliceAt(x, y) {
    const { start, end } = this.trace;
    const row = this.rows[this.placeAt(y)];
    if (!row?.track || x < GUTTER || y < RULER) return undefined;
    const { track } = row;
    const level = Math.floor((y - this.y(row) - STRIP) / LEVEL);
    const lanes =
      level < 0 ? [track.instants, track.collections, track.running] : [track.levels[level] ?? []];
    const time = this.time(x);
    const distance = (slice) =>
      (Math.max(start[slice] - time, time - end[slice], 0) / this.span) * this.width;
    for (const lane of this.isMatch ? [...lanes.map((lane) => this.matchesIn(lane)), ...lanes] : lanes) {
      const place = bisect(lane, (slice) => end[slice] >= time);
      const near = [lane[place], lane[place - 1]].filter((slice) => distance(slice) <= 4);
      if (near.length > 0) return near.sort((a, b) => distance(a) - distance(b))[0];
    }
    return undefined;
  }
}
