// The profile of the whole trace, or of a range of it as `--from` and `--to` would give.
// It has `nodes`, parents first, and `functions`.

import { bisect, CALL } from "./trace.js";

/** Adds the totals to nodes that have a parent, a name and a self, and makes a line for each function. */
function complete(nodes, calls) {
  for (const node of nodes) Object.assign(node, { total: node.own, children: [] });
  for (const node of nodes.slice(1).reverse()) {
    node.parent.total += node.total;
    if (node.total > 0) node.parent.children.push(node);
  }
  const functions = new Map();
  const line = (name) =>
    functions.get(name) ?? functions.set(name, { name, own: 0, total: 0, calls: 0 }).get(name);
  for (const node of nodes.slice(1).filter((node) => node.total > 0)) {
    let caller = node.parent;
    while (caller && caller.name !== node.name) caller = caller.parent;
    line(node.name).own += node.own;
    if (!caller) line(node.name).total += node.total;
  }
  for (const [name, number] of calls) if (number > 0) line(name).calls += number;
  return { nodes, functions: [...functions.values()] };
}

function nodesOf({ stacks, functions }) {
  const nodes = [];
  for (const [parent, place, own] of stacks)
    nodes.push({ parent: nodes[parent], name: functions[place][0], own });
  return nodes;
}

export const wholeProfile = (profile) => complete(nodesOf(profile), profile.functions);

/** Makes nodes as they are called for. */
class Tree {
  nodes = [{ name: "[all]", own: 0, next: new Map() }];

  /** Frames that repeat at once show once, as in the other formats. */
  call(parent, name) {
    if (!parent.next.has(name)) {
      const path = [{ name }];
      for (let node = parent; node.parent; node = node.parent) path.push(node);
      const repeats = (_, run) =>
        run > 0 && path.slice(0, run).every((node, at) => node.name === path[run + at]?.name);
      const node =
        path.find(repeats) ?? this.nodes[this.nodes.push({ parent, name, own: 0, next: new Map() }) - 1];
      parent.next.set(name, node);
    }
    return parent.next.get(name);
  }
}

/** The calls of a track that begin in a range, outer ones first. */
export function callsIn(trace, { slices }, from, to) {
  const place = (time) => bisect(slices, (slice) => trace.start[slice] >= time);
  const hasBegun = (slice) => !trace.details[slice].includes("\tthis is its end;");
  return slices
    .slice(place(from), place(to))
    .filter((slice) => trace.kind[slice] === CALL && hasBegun(slice));
}

/** The last time in a range at which one of these slices begins or ends. */
function lastEvent({ start, end }, slices, to) {
  const before = (time) => (time < to ? time : -Infinity);
  return slices.reduce((last, slice) => Math.max(last, before(start[slice]), before(end[slice])), -Infinity);
}

function timeCalls(trace, tree, isRunning, from, to) {
  const { start, end } = trace;
  for (const { tracks, timesOpenCalls } of trace.groups) {
    const groupsLast = tracks.reduce(
      (last, { slices }) => Math.max(last, lastEvent(trace, slices, to)),
      from,
    );
    for (const track of tracks) {
      const [calls, open] = [callsIn(trace, track, from, to), []];
      const last = timesOpenCalls ? groupsLast : lastEvent(trace, calls, to);
      for (const call of calls) {
        const until = Math.min(end[call], last);
        const overlap = (sum, turn) =>
          sum + Math.max(Math.min(end[turn], until) - Math.max(start[turn], start[call]), 0);
        let time = until - start[call];
        if (isRunning)
          time =
            until < end[call]
              ? track.running.reduce(overlap, 0)
              : time - (trace.detail(call, "unscheduled_ns") ?? 0);
        while (open.length > 0 && open.at(-1).end <= start[call]) open.pop();
        const node = tree.call(open.at(-1)?.node ?? tree.nodes[0], trace.title(call));
        node.own += time;
        if (open.length > 0) open.at(-1).node.own -= time;
        open.push({ node, end: end[call] });
      }
    }
  }
}

export function rangeProfile(profile, trace, from, to) {
  const { moments, unit } = profile;
  const sums = new Map();
  const add = (key, amount) => sums.set(key, (sums.get(key) ?? 0) + amount);
  const isOfCalls = unit === "ns" || unit === "calls";
  for (let at = 0; at < moments.length; at += 3) {
    const [time, place] = [moments[at], moments[at + 1]];
    if (time >= from && time < to) add(isOfCalls ? profile.functions[place][0] : place, moments[at + 2]);
  }
  if (!isOfCalls)
    return complete(
      nodesOf(profile).map((node, place) => Object.assign(node, { own: sums.get(place) ?? 0 })),
      [],
    );
  for (const track of trace.groups.flatMap((group) => group.tracks)) {
    for (const call of callsIn(trace, track, from, to))
      add(trace.title(call), Number(trace.detail(call, "weight") ?? 1));
  }
  const tree = new Tree();
  if (unit === "ns") timeCalls(trace, tree, profile.isRunning, from, to);
  else for (const [name, number] of sums) tree.call(tree.nodes[0], name).own = number;
  return complete(tree.nodes, sums);
}
