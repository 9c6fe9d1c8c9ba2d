// The flame graph, with its root at the top. A click zooms to a frame, and one above that back out.

import { byId, card, colourOf, element, showTip } from "./text.js";

const FRAME_HEIGHT = 18;
/** A frame that is narrower than this part of the graph is left out. */
const NARROWEST = 0.002;

export class Flame {
  /** `stacks` has each node's parent, name, self and total, parents first. */
  constructor({ stacks, title }, amount) {
    this.nodes = stacks.map(([parent, name, own, total]) => ({ parent, name, own, total, children: [] }));
    for (const node of this.nodes.slice(1)) this.nodes[node.parent].children.push(node);
    Object.assign(this, { amount, focus: this.nodes[0], searched: "" });
    byId("flame-about").textContent = title;
    byId("flame").onpointerleave = (pointer) => showTip(pointer);
    this.draw();
  }

  search(text) {
    this.searched = text.toLowerCase();
    this.draw();
  }

  draw() {
    const { nodes, focus } = this;
    if (!focus) return byId("flame").replaceChildren("This trace has no calls and no stacks.");
    const path = [focus];
    while (path[0] !== nodes[0]) path.unshift(nodes[path[0].parent]);
    const isMatch = (node) => node.name.toLowerCase().includes(this.searched);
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
    const share = (part) => `${this.amount(part)} (${((100 * part) / this.nodes[0].total).toFixed(1)}%)`;
    const facts = () => Object.entries({ total: share(node.total), self: share(node.own) });
    const frame = element("div", { className: this.isDim(node) ? "dim" : "" }, node.name);
    Object.assign(frame.style, { left: `${100 * left}%`, width: `${100 * width}%` });
    Object.assign(frame.style, { top: `${depth * FRAME_HEIGHT}px`, background: colourOf(node.name) });
    frame.onpointermove = (pointer) => showTip(pointer, card(node.name, facts()));
    frame.onclick = () => {
      this.focus = node;
      this.draw();
    };
    return frame;
  }
}
