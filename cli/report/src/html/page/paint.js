// Draws a view. The work depends on the pixels and not on the events: of all the slices that share a
// pixel, one is drawn and the rest are leapt over.

import { colourOf, count, counted, duration } from "./text.js";
import { ARRIVAL, bisect, CALL, HOP, INSTANT, RUNNING, SEND, SPAWN, TASK } from "./trace.js";
import { GUTTER, LEVEL, RULER, STRIP } from "./view.js";

const MOST_ARROWS = 300;
const FONT = "11px system-ui, sans-serif";
const DIM = 0.25;
/** By a slice's kind. */
const COLOURS = [
  "",
  "running",
  "",
  "faint",
  "collection",
  "load",
  "drops",
  "accent",
  "accent",
  "accent",
  "faint",
];

/** A context that measures in CSS pixels, on a canvas that has all the screen's. */
function prepare(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) =>
    Math.round(size * devicePixelRatio),
  );
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = canvas.getContext("2d", { alpha: false });
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  return Object.assign(pen, { font: FONT, textBaseline: "middle" });
}

export class Painter {
  constructor(view) {
    this.view = view;
    this.trace = view.trace;
    this.nameColours = [];
    this.readTheme();
    this.density = new Float64Array(600);
    const [first, last] = view.whole;
    for (const start of this.trace.start)
      this.density[Math.floor(((start - first) / (last - first)) * 600)]++;
  }

  readTheme() {
    const style = getComputedStyle(document.documentElement);
    const names = ["paper", "panel", "line", "ink", ...COLOURS];
    this.theme = Object.fromEntries(names.map((name) => [name, style.getPropertyValue(`--${name}`)]));
  }

  box(colour, x, y, width, height, alpha = 1) {
    this.pen.fillStyle = colour;
    this.pen.globalAlpha = alpha;
    this.pen.fillRect(x, y, width, height);
  }

  /** Returns how wide it came out. */
  write(colour, text, x, y, room, alpha = 1) {
    const { pen } = this;
    let [shown, { width }] = [text, pen.measureText(text)];
    if (width > room) {
      shown = `${text.slice(0, Math.max(0, Math.floor((text.length * room) / width) - 2))}…`;
      width = room;
    }
    Object.assign(pen, { fillStyle: colour, globalAlpha: alpha }).fillText(shown, x, y, room);
    return width;
  }

  overview(canvas) {
    const { view, theme, density } = this;
    this.pen = prepare(canvas);
    const [[first, last], height] = [view.whole, canvas.clientHeight];
    const x = (time) => GUTTER + ((time - first) / (last - first)) * view.width;
    this.box(theme.panel, 0, 0, canvas.clientWidth, height);
    const [most, step] = [Math.max(1, ...density), view.width / density.length];
    density.forEach((events, place) => {
      const tall = Math.sqrt(events / most) * (height - 6);
      this.box(theme.faint, GUTTER + place * step, height - tall, step, tall, 0.55);
    });
    const [left, width] = [x(view.from), Math.max(x(view.to) - x(view.from), 1)];
    this.box(theme.accent, left, 0, width, height, 0.12);
    for (const edge of [left, left + width - 1]) this.box(theme.accent, edge, 0, 1.5, height);
    this.box(theme.line, 0, height - 1, canvas.clientWidth, 1);
    this.write(theme.faint, `${duration(view.span)} of ${duration(last - first)}`, 12, height / 2, GUTTER);
  }

  /** Returns what was thinned: the slices merged, and the arrows drawn and in view. */
  timeline(canvas) {
    const { view, theme } = this;
    this.pen = prepare(canvas);
    this.merged = 0;
    const [right, bottom] = [GUTTER + view.width, RULER + view.height];
    this.box(theme.paper, 0, 0, right, bottom);
    const rows = view.rows.slice(view.placeAt(RULER), view.placeAt(bottom) + 1);
    const ticks = this.ticks();
    for (const [x] of ticks) this.box(theme.line, x, 0, 1, bottom, 0.6);
    for (const row of rows) this.row(row);
    const arrows = this.arrows();
    for (const slice of [view.hovered, view.selected]) if (slice !== undefined) this.highlight(slice);
    this.box(theme.paper, 0, 0, GUTTER, bottom);
    for (const row of rows) this.label(row);
    this.box(theme.paper, 0, 0, right, RULER);
    this.box(theme.line, 0, RULER - 1, right, 1);
    for (const [x, text] of ticks) {
      this.box(theme.line, x, 4, 1, RULER - 4);
      this.write(theme.faint, text, x + 4, RULER / 2, 120);
    }
    if (view.range) {
      const [from, to] = view.range;
      this.box(theme.accent, view.x(from), 0, view.x(to) - view.x(from), bottom, 0.15);
      this.write(theme.accent, duration(to - from), 12, RULER / 2, GUTTER);
    }
    return { merged: this.merged, ...arrows };
  }

  ticks() {
    const { view } = this;
    const least = Math.max((view.span / view.width) * 110, 1);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((times) => times * power >= least);
    const first = Math.ceil(view.from / step);
    const times = Array.from(
      { length: Math.floor(view.to / step) - first + 1 },
      (_, n) => (first + n) * step,
    );
    return times.map((time) => [Math.round(view.x(time)), duration(time, step)]);
  }

  row({ track, levels, group, height }) {
    const { view, theme } = this;
    const y = view.y((track ?? group).row);
    this.box(
      group ? theme.panel : theme.line,
      GUTTER,
      group ? y : y + height - 1,
      view.width,
      group ? height : 1,
      group ? 1 : 0.5,
    );
    if (group) return;
    const [top, tall] = track.role === TASK ? [y + 5, 7] : [y + 1, STRIP - 1];
    this.lane(track.running, top, tall);
    this.lane(track.collections, top, tall);
    this.lane(track.instants, y + 3, 11);
    const first = Math.max(0, Math.floor((RULER - y - STRIP) / LEVEL));
    for (let level = first; level < Math.min(levels, first + view.height / LEVEL + 1); level++) {
      this.lane(track.levels[level], y + STRIP + level * LEVEL, LEVEL - 1);
    }
  }

  lane(lane, y, height) {
    const { view } = this;
    this.slices(lane, y, height, view.isMatch ? DIM : 1);
    if (view.isMatch) this.slices(view.matchesIn(lane), y, height, 1);
  }

  slices(lane, y, height, alpha) {
    const { view, trace } = this;
    const { start, end, kind } = trace;
    let place = bisect(lane, (slice) => end[slice] >= view.from);
    while (place < lane.length && start[lane[place]] <= view.to) {
      const slice = lane[place];
      const left = Math.max(view.x(start[slice]), GUTTER);
      const width = Math.min(view.x(end[slice]), GUTTER + view.width) - left;
      const edge = view.time(Math.floor(left) + 2);
      const next = width < 2 ? bisect(lane, (other) => end[other] >= edge, place + 1) : place + 1;
      const isCrowded = next > place + 1 || view.x(start[lane[next]]) - left < 3;
      const colour = this.colour(slice, height);
      if (kind[slice] >= SEND) this.mark(kind[slice], colour, left, y, isCrowded, alpha);
      else if (width < 2) this.box(colour, Math.floor(left), y, next > place + 1 ? 2 : 1, height, alpha);
      else this.box(colour, left, y, width - 0.5, height, alpha);
      if (width > 28 && height > 12) {
        this.write(
          alpha < 1 ? this.theme.ink : "#1c2330",
          trace.title(slice),
          left + 4,
          y + height / 2 + 0.5,
          width - 7,
          alpha < 1 ? 0.75 : 1,
        );
      }
      if (alpha < 1 || !view.isMatch) this.merged += next - place - 1;
      place = next;
    }
  }

  colour(slice, height) {
    const [kind, name] = [this.trace.kind[slice], this.trace.name[slice]];
    if (kind !== CALL && kind !== HOP && !(kind === RUNNING && height > 12)) return this.theme[COLOURS[kind]];
    this.nameColours[name] ??= colourOf(this.trace.names[name]);
    return this.nameColours[name];
  }

  /** An event that takes no time. */
  mark(kind, colour, x, y, isCrowded, alpha) {
    const { pen } = this;
    if (isCrowded || kind === INSTANT)
      return this.box(colour, Math.floor(x), y, isCrowded ? 1 : 2, 11, alpha);
    pen.beginPath();
    if (kind === SPAWN) pen.rect(x - 3, y + 2.5, 6, 6);
    else pen.arc(x, y + 5.5, 3, 0, 2 * Math.PI);
    const fillStyle = kind === ARRIVAL ? this.theme.paper : colour;
    Object.assign(pen, { fillStyle, strokeStyle: colour, lineWidth: 1.3, globalAlpha: alpha }).fill();
    pen.stroke();
  }

  /** Where a slice's row is on the canvas. That of a task in a folded group is the heading. */
  middle(slice) {
    return this.middles[this.trace.track[slice]];
  }

  arrows() {
    const { from, to, isMatch, height } = this.view;
    const { start, kind, track, tracks, arrows } = this.trace;
    const middle = ({ row, group }) =>
      row || group.isFolded ? this.view.y(row ?? group.row) + STRIP / 2 + 0.5 : Number.NaN;
    const middles = Float64Array.from(tracks, middle);
    const inSight = (time, y) => time >= from && time <= to && y > RULER && y < RULER + height;
    const tails = [];
    this.middles = middles;
    for (let place = 0; place < arrows.length; place++) {
      const tail = arrows[place];
      const y0 = middles[track[tail]];
      const y1 = middles[track[tail + 1]];
      if (Number.isNaN(y0 + y1) || !(inSight(start[tail], y0) || inSight(start[tail + 1], y1))) continue;
      if (!isMatch || isMatch[tail] || isMatch[tail + 1] || kind[tail] === SPAWN) tails.push(tail);
    }
    const drawn = Math.min(tails.length, MOST_ARROWS);
    const alpha = Math.max(0.16, Math.min(0.85, 25 / drawn));
    for (let n = 0; n < drawn; n++) this.arrow(tails[Math.floor((n * tails.length) / drawn)], 1.2, alpha);
    return { drawn, arrows: tails.length };
  }

  arrow(tail, lineWidth, globalAlpha) {
    const { view, trace, pen } = this;
    const point = (slice) => [view.x(trace.start[slice]), this.middle(slice)];
    const [[x0, y0], [x1, y1]] = [point(tail), point(tail + 1)];
    // A message to oneself arches over its row.
    const [viaX, viaY] = [(x0 + x1) / 2, y0 === y1 ? y0 - 14 : (y0 + y1) / 2];
    const angle = Math.atan2(y1 - viaY, x1 - viaX);
    const back = (far, turn = 0) => [x1 - far * Math.cos(angle + turn), y1 - far * Math.sin(angle + turn)];
    const { accent } = this.theme;
    Object.assign(pen, { strokeStyle: accent, fillStyle: accent, lineWidth, globalAlpha });
    pen.beginPath();
    pen.moveTo(x0, y0);
    pen.quadraticCurveTo(viaX, viaY, ...back(9));
    pen.stroke();
    pen.beginPath();
    for (const corner of [back(3), back(11, 0.32), back(11, -0.32)]) pen.lineTo(...corner);
    pen.fill();
  }

  highlight(slice) {
    const { view, trace, pen } = this;
    const [{ row, levels }, tail] = [trace.trackOf(slice), trace.arrowAt(slice)];
    if (tail !== undefined) this.arrow(tail, 2.2, 1);
    if (!row) return;
    const has = (lane) => lane[bisect(lane, (other) => trace.start[other] >= trace.start[slice])] === slice;
    const level = levels.findIndex(has);
    const [left, right] = [Math.max(view.x(trace.start[slice]), 0), Math.min(view.x(trace.end[slice]), 1e5)];
    const spare = right - left < 2 ? 5 : 0;
    Object.assign(pen, { strokeStyle: this.theme.ink, lineWidth: 1.5, globalAlpha: 1 });
    const y = view.y(row) + (level < 0 ? 1 : STRIP + level * LEVEL);
    if (level < row.levels) pen.strokeRect(left - spare, y, right - left + 2 * spare, LEVEL - 1);
  }

  label(row) {
    const { view, theme, pen } = this;
    const { track, group, height } = row;
    const y = view.y(row);
    if (group) {
      const tasks = group.tracks.filter((track) => track.role === TASK).length;
      const shown = row.tasks < tasks && !group.isFolded ? `${count(row.tasks)} of ` : "";
      this.box(theme.panel, 0, y, GUTTER, height);
      pen.font = "bold 12px system-ui, sans-serif";
      const width = this.write(
        theme.ink,
        `${group.isFolded ? "▸" : "▾"} ${group.name}`,
        8,
        y + height / 2,
        500,
      );
      pen.font = FONT;
      this.write(
        theme.faint,
        `${group.about} · ${shown}${counted(tasks, "task")}`,
        width + 18,
        y + height / 2,
        600,
      );
      return;
    }
    const middle = Math.min(Math.max(y, RULER), y + height - STRIP) + STRIP / 2 + 1;
    const width = track.name ? this.write(theme.ink, track.name, 22, middle, GUTTER - 96) + 6 : 0;
    const colour = track.name || track.role !== TASK ? theme.faint : theme.ink;
    this.write(colour, track.label, 22 + width, middle, GUTTER - 28 - width);
    const hidden = track.levels.length - row.levels;
    if (hidden > 0)
      this.write(theme.accent, `+ ${counted(hidden, "deeper level")}`, 22, y + height - 10, GUTTER);
    this.box(theme.line, 0, y + height - 1, GUTTER, 1, 0.5);
    this.box(theme.line, GUTTER - 1, y, 1, height);
  }
}
