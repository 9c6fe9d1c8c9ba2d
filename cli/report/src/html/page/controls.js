// The timeline's pointer, keys and search.

import { leads } from "./leads.js";
import { Painter } from "./paint.js";
import { byId, card, count, duration, element, showTip } from "./text.js";
import { SEND } from "./trace.js";
import { GUTTER, RULER } from "./view.js";

/** Calls `move` while the pointer is dragged from a target, and then `drop`, with whether it moved. */
export function onDrag(target, move, drop) {
  target.addEventListener("pointerdown", (down) => {
    if (down.button !== 0) return;
    let hasMoved = false;
    const ending = new AbortController();
    const follow = (pointer) => {
      hasMoved ||= Math.hypot(pointer.clientX - down.clientX, pointer.clientY - down.clientY) > 3;
      if (hasMoved) move(pointer, down, last);
      last = pointer;
    };
    let last = down;
    target.setPointerCapture(down.pointerId);
    target.addEventListener("pointermove", follow, ending);
    target.addEventListener("pointerup", (up) => drop?.(up, hasMoved), ending);
    target.addEventListener("lostpointercapture", () => ending.abort(), ending);
  });
}

export class Controls {
  /** `panel` is what lies under the timeline. */
  constructor(view, panel) {
    Object.assign(this, { view, panel, trace: view.trace, painter: new Painter(view) });
    this.listenToTimeline(byId("timeline"), byId("scroller"));
    this.listenToOverview(byId("overview"));
    this.listenToKeys(byId("search"));
    byId("fit").onclick = () => this.fit();
    byId("busy").onchange = ({ target }) => {
      view.hidesIdle = target.checked;
      view.layOut();
      this.redraw();
    };
    matchMedia("(prefers-color-scheme: dark)").onchange = () => {
      this.painter.readTheme();
      this.redraw();
    };
    new ResizeObserver(() => this.draw()).observe(byId("scroller"));
  }

  redraw() {
    this.frame ||= requestAnimationFrame(() => this.draw());
  }

  draw() {
    const { view, painter } = this;
    const canvas = byId("timeline");
    this.frame = 0;
    [view.width, view.height] = [Math.max(canvas.clientWidth - GUTTER, 1), canvas.clientHeight - RULER];
    const spare = Math.max(view.extent - view.height, 0);
    view.scroll = Math.round(Math.min(Math.max(view.scroll, 0), spare));
    byId("extent").style.height = `${spare}px`;
    if (Math.abs(byId("scroller").scrollTop - view.scroll) >= 1) byId("scroller").scrollTop = view.scroll;
    painter.overview(byId("overview"));
    const { merged, drawn, arrows } = painter.timeline(canvas);
    const thinned = [
      merged > 0 && `${count(merged)} too small to tell apart`,
      drawn < arrows && `${count(drawn)} of ${count(arrows)} arrows drawn`,
    ].filter(Boolean);
    byId("status").value = thinned.length > 0 ? `Thinned: ${thinned.join(", ")}. Zoom in to see all.` : "";
    this.panel.follow(view);
  }

  describe(slice) {
    const { trace } = this;
    const place = (slice) => `${trace.trackOf(slice).title} on ${trace.trackOf(slice).group.name}`;
    const [start, tail] = [trace.start[slice], trace.arrowAt(slice)];
    const facts = [
      ["where", place(slice)],
      ["at", duration(start, 1)],
    ];
    if (trace.kind[slice] < SEND) facts.push(["lasts", duration(trace.end[slice] - start)]);
    if (tail !== undefined) facts.push(tail === slice ? ["to", place(tail + 1)] : ["from", place(tail)]);
    if (tail !== undefined) facts.push(["under way", duration(trace.start[tail + 1] - trace.start[tail])]);
    const details = trace.details[slice].split("\n").filter(Boolean);
    return card(trace.title(slice), [...facts, ...details.map((line) => line.split("\t"))]);
  }

  select(slice) {
    const panel = byId("selection");
    this.view.selected = slice;
    this.leads = slice === undefined ? {} : leads(this.trace, slice);
    [panel.hidden, byId("tops").hidden] = [slice === undefined, slice !== undefined];
    if (slice === undefined) this.view.layOut();
    else {
      const ways = Object.values(this.leads).filter(([, other]) => other !== undefined);
      const buttons = ways.map(([text, other]) =>
        element("button", { onclick: () => this.select(other) }, text),
      );
      const close = element("button", { onclick: () => this.select(undefined) }, "Close");
      const [title, facts] = this.describe(slice);
      panel.replaceChildren(title, element("p", {}, ...buttons, close), facts);
      this.view.reveal(slice);
    }
    this.redraw();
  }

  fit() {
    const { view } = this;
    const slices = view.selected === undefined ? view.matches : [view.selected];
    if (slices.length > 0) view.fit(slices);
    else view.show(...view.whole);
    this.redraw();
  }

  search(text) {
    clearTimeout(this.typing);
    if (text === this.searched) return;
    const wanted = text.trim().toLowerCase();
    this.show(text, wanted ? this.trace.search(text.trim()) : undefined, (name) =>
      name.toLowerCase().includes(wanted),
    );
  }

  /** Shows only some slices, under this text; and in the flame graph, the functions that pass a test. */
  show(text, slices, isFunction = () => false) {
    [this.searched, byId("search").value, this.match] = [text, text, undefined];
    this.view.match(slices);
    const inProfile = this.panel.mark(slices && isFunction);
    byId("found").value = slices ? (this.trace.size > 0 ? `${count(slices.length)} found` : inProfile) : "";
    this.select(undefined);
  }

  step(by) {
    const { matches } = this.view;
    if (matches.length === 0) return;
    this.match = ((this.match ?? Math.min(-by, 0)) + by + matches.length) % matches.length;
    byId("found").value = `${count(this.match + 1)} of ${count(matches.length)}`;
    this.select(matches[this.match]);
  }

  /** Marks a range of time, or with none zooms to the one that was marked. */
  range(...times) {
    const { view } = this;
    if (times.length === 0 && view.range) view.show(...view.range);
    view.range = times.length > 0 ? times.sort((a, b) => a - b) : undefined;
    this.redraw();
  }

  click({ offsetX: x, offsetY: y }) {
    const { view } = this;
    const row = y > RULER && view.rows[view.placeAt(y)];
    if (row?.group) row.group.isFolded = !row.group.isFolded;
    else if (row && x < GUTTER) row.track.isUnfolded = !row.track.isUnfolded;
    else this.select(view.sliceAt(x, y));
    view.layOut();
  }

  hover(pointer, slice) {
    const { view } = this;
    const isOnName = pointer.type === "pointermove" && pointer.offsetX < GUTTER && pointer.offsetY > RULER;
    const { track } = (isOnName && view.rows[view.placeAt(pointer.offsetY)]) || {};
    showTip(pointer, track ? card(track.title, []) : slice !== undefined && this.describe(slice));
    if (slice !== this.view.hovered) this.redraw();
    this.view.hovered = slice;
  }

  listenToTimeline(canvas, scroller) {
    const { view } = this;
    const drag = (pointer, down, last) => {
      if (down.shiftKey) return this.range(view.time(down.clientX), view.time(pointer.clientX));
      view.pan(last.clientX - pointer.clientX);
      view.scroll += last.clientY - pointer.clientY;
      this.redraw();
    };
    onDrag(canvas, drag, (pointer, hasMoved) => {
      if (!hasMoved) this.click(pointer);
      this.range();
    });
    canvas.ondblclick = () => view.selected !== undefined && this.fit();
    canvas.onpointermove = (pointer) => {
      this.pointerX = Math.max(pointer.offsetX, GUTTER);
      this.hover(pointer, pointer.buttons ? undefined : view.sliceAt(pointer.offsetX, pointer.offsetY));
      canvas.style.cursor = view.hovered !== undefined || pointer.offsetX < GUTTER ? "pointer" : "grab";
    };
    canvas.onpointerleave = (pointer) => this.hover(pointer, undefined);
    const turn = (wheel) => {
      const { deltaX, deltaY } = wheel;
      this.hover(wheel, undefined);
      if (wheel.ctrlKey || wheel.metaKey) {
        view.zoom(Math.exp(Math.max(-40, Math.min(40, deltaY)) / 100), Math.max(wheel.offsetX, GUTTER));
      } else if (wheel.shiftKey || Math.abs(deltaX) > Math.abs(deltaY)) view.pan(deltaX || deltaY);
      else return;
      wheel.preventDefault();
      this.redraw();
    };
    canvas.addEventListener("wheel", turn, { passive: false });
    scroller.onscroll = () => {
      view.scroll = scroller.scrollTop;
      this.redraw();
    };
  }

  listenToOverview(canvas) {
    const { view } = this;
    const [first, last] = view.whole;
    const time = (pointer) => first + ((pointer.clientX - GUTTER) / view.width) * (last - first);
    const drag = (pointer, down) => {
      view.show(Math.min(time(down), time(pointer)), Math.max(time(down), time(pointer)));
      this.redraw();
    };
    onDrag(canvas, drag, (pointer, hasMoved) => {
      if (!hasMoved) view.show(time(pointer) - view.span / 2, time(pointer) + view.span / 2);
      this.redraw();
    });
  }

  listenToKeys(search) {
    const { view } = this;
    const help = byId("help");
    const zoom = (factor) => view.zoom(factor, this.pointerX ?? GUTTER + view.width / 2);
    const keys = {
      w: () => zoom(1 / 1.4),
      s: () => zoom(1.4),
      a: () => view.pan(-view.width / 8),
      d: () => view.pan(view.width / 8),
      f: () => this.fit(),
      0: () => {
        view.show(...view.whole);
        this.panel.flame.zoomOut(Infinity);
      },
      Backspace: () => this.panel.flame.zoomOut(1),
      "/": () => search.select(),
      "?": () => help.togglePopover(),
      Enter: ({ shiftKey }) => this.step(shiftKey ? -1 : 1),
      Escape: () => {
        if (help.matches(":popover-open")) help.hidePopover();
        else if (view.selected !== undefined) this.select(undefined);
        else if (this.searched) this.search("");
        else this.panel.flame.zoomOut(Infinity);
      },
    };
    addEventListener("keydown", (press) => {
      if (press.target === search || press.ctrlKey || press.metaKey || press.altKey) return;
      if (press.key === "Enter" && press.target.matches("button, [tabindex='0']")) return;
      const action = keys[press.key] ?? keys[press.key.toLowerCase()];
      const neighbour = action ? undefined : this.leads?.[press.key]?.[1];
      if (action) action(press);
      else if (neighbour !== undefined) this.select(neighbour);
      else return;
      press.preventDefault();
      this.redraw();
    });
    search.oninput = () => {
      clearTimeout(this.typing);
      this.typing = setTimeout(() => this.search(search.value), 150);
    };
    search.onkeydown = (press) => {
      if (press.key === "Escape") {
        press.preventDefault();
        search.blur();
      } else if (press.key === "Enter") {
        this.search(search.value);
        this.step(press.shiftKey ? -1 : 1);
        search.blur();
      }
    };
  }
}
