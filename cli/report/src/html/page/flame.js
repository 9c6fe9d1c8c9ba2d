// The flame graph, with its root at the top. A click zooms to a frame, and one above that back out.

import { byId, card, colourOf, counted, element, percent, showTip } from "./text.js";

const FRAME_HEIGHT = 18;
/** A frame that is narrower than this part of the graph is left out. */
const NARROWEST = 0.002;

export class Flame {
  constructor(amount) {
    this.amount = amount;
    byId("flame").onpointerleave = (pointer) => showTip(pointer);
  }

  show(nodes) {
    [this.nodes, this.focus] = [nodes, nodes[0]];
    this.draw();
  }

  /** Dims the functions that fail a test, or with none, no function. Says how much the others have. */
  mark(isFunction) {
    this.isFunction = isFunction;
    this.draw();
    const isMatch = (node) => node.parent && node.total > 0 && isFunction?.(node.name);
    const spent = (node) =>
      isMatch(node) ? node.total : node.children.reduce((sum, child) => sum + spent(child), 0);
    const names = new Set(this.nodes.filter(isMatch).map((node) => node.name));
    return names.size > 0
      ? `${counted(names.size, "function")}, ${percent(spent(this.nodes[0]), this.nodes[0].total)}`
      : "0 found";
  }

  zoomOut(levels) {
    for (let left = levels; left > 0 && this.focus?.parent; left--) this.focus = this.focus.parent;
    this.draw();
  }

  draw() {
    const { nodes, focus } = this;
    if (!focus?.total) return byId("flame").replaceChildren("There are no calls and no stacks here.");
    const path = [focus];
    while (path[0].parent) path.unshift(path[0].parent);
    const isMatch = (node) => this.isFunction?.(node.name);
    this.isDim = nodes.some(isMatch) ? (node) => !isMatch(node) : () => false;
    const frames = document.createDocumentFragment();
    for (const [depth, node] of path.slice(0, -1).entries()) frames.append(this.frame(node, 0, 1, depth));
    const pending = [[focus, 0, path.length - 1]];
    for (const [node, left, depth] of pending) {
      frames.append(this.frame(node, left, node.total / focus.total, depth));
      let next = left;
      for (const child of node.children.sort((a, b) => b.total - a.total)) {
        if (child.total >= focus.total * NARROWEST) pending.push([child, next, depth + 1]);
        next += child.total / focus.total;
      }
    }
    byId("flame").replaceChildren(frames);
  }

  frame(node, left, width, depth) {
    const share = (part) => `${this.amount(part)} (${percent(part, this.nodes[0].total)})`;
    const facts = () => Object.entries({ total: share(node.total), self: share(node.own) });
    const frame = element("div", { className: this.isDim(node) ? "dim" : "" }, node.name);
    Object.assign(frame.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    Object.assign(frame.style, { top: `${depth * FRAME_HEIGHT}px` });
    frame.style.setProperty("--colour", colourOf(node.name));
    frame.onpointermove = (pointer) => showTip(pointer, card(node.name, facts()));
    frame.onclick = () => {
      this.focus = node;
      this.draw();
    };
    return frame;
  }
}
