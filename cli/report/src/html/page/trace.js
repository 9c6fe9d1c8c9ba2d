// The report's data, unpacked and indexed. A slice is a number, its place in each of the columns.

/** As `Kind` in timeline/mod.rs. From SEND on, they take no time. */
export const [CALL, RUNNING, COLLECTION, LOAD, DROPS, SEND, ARRIVAL, SPAWN, INSTANT] = Array(9).keys();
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
    for (const group of groups) group.tracks.sort((a, b) => a.role - b.role || begin(a) - begin(b));
  }

  /** Sorts a track's slices into lanes, in each of which none overlap. */
  stack(track) {
    const { start, end, kind } = this;
    track.slices.sort((a, b) => start[a] - start[b] || end[b] - end[a] || b - a);
    Object.assign(track, { running: [], collections: [], instants: [], levels: [] });
    const open = [];
    for (const slice of track.slices) {
      if (kind[slice] >= SEND) track.instants.push(slice);
      else if (kind[slice] === COLLECTION) track.collections.push(slice);
      else if (kind[slice] === RUNNING || kind[slice] === DROPS) track.running.push(slice);
      else {
        while (open.length > 0 && open.at(-1) <= start[slice]) open.pop();
        track.levels[open.length] ??= [];
        track.levels[open.length].push(slice);
        open.push(end[slice]);
      }
    }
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

  /** The slices that have this text in their name, their details or their task's title, in order. */
  search(text) {
    const pattern = new RegExp(text.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"), "i");
    const isNamed = this.names.map((name) => pattern.test(name));
    const found = [];
    for (const track of this.groups.flatMap((group) => group.tracks)) {
      const isTask = pattern.test(track.title);
      for (const slice of track.slices) {
        if (isTask || isNamed[this.name[slice]] || pattern.test(this.details[slice])) found.push(slice);
      }
    }
    return found.sort((a, b) => this.start[a] - this.start[b]);
  }
}
