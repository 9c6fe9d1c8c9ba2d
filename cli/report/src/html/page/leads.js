// Where the keys and buttons lead from a slice.

import { callsIn } from "./profile.js";
import { ARRIVAL, bisect, CALL, RUNNING, SPAWN } from "./trace.js";

/** How far back in a task's events its call's message is looked for. */
const MOST_EVENTS = 5000;

const words = (text = "") => new Set(text.match(/[\w.@]+/g));

/** The VM does not say which message a task has taken. This is the one that shares most with the call's arguments. */
function cause(trace, call) {
  const { start, end, kind } = trace;
  const { instants, levels } = trace.trackOf(call);
  const calls = levels.find((level) => kind[level[0]] === CALL) ?? [];
  const outermost = calls[bisect(calls, (other) => end[other] >= end[call])];
  const wanted = words([call, outermost ?? call].map((slice) => trace.detail(slice, "args")).join(" "));
  const place = bisect(instants, (slice) => start[slice] > start[call]);
  let [best, most] = [undefined, 0];
  for (const slice of instants.slice(Math.max(place - MOST_EVENTS, 0), place)) {
    if (kind[slice] !== ARRIVAL && !(kind[slice] === SPAWN && trace.title(slice) === "spawned")) continue;
    const shared = words(trace.detail(slice, "message")).intersection(wanted).size;
    if (shared >= most) [best, most] = [slice, shared];
  }
  const what = most > 0 ? "the message with its values" : "the last message before it";
  return [`[ To ${kind[best] === SPAWN ? "its task's spawn" : what}`, best];
}

/** Of a function's calls that begin in a range. */
export function slowestCall(trace, name, from, to) {
  const length = (slice) => trace.end[slice] - trace.start[slice];
  const calls = trace.groups
    .flatMap((group) => group.tracks)
    .flatMap((track) => callsIn(trace, track, from, to));
  const slower = (slowest, call) => (length(slowest) >= length(call) ? slowest : call);
  return calls.filter((call) => trace.title(call) === name).reduce(slower, undefined);
}

/** By key: a button's text, and the slice. */
export function leads(trace, slice) {
  const isLike = (other) => (trace.kind[other] === RUNNING) === (trace.kind[slice] === RUNNING);
  const slices = trace.trackOf(slice).slices.filter(isLike);
  const [place, tail, isCall] = [slices.indexOf(slice), trace.arrowAt(slice), trace.kind[slice] === CALL];
  const slowest = isCall ? slowestCall(trace, trace.title(slice), -Infinity, Infinity) : slice;
  return {
    ArrowLeft: ["← Previous", slices[place - 1]],
    ArrowRight: ["Next →", slices[place + 1]],
    "[": isCall ? cause(trace, slice) : ["[ To its sender", tail === slice - 1 ? tail : undefined],
    "]": ["To its arrival ]", tail === slice ? tail + 1 : undefined],
    "!": ["! Its slowest call", slowest === slice ? undefined : slowest],
  };
}
