// Numbers as words, and text into the page. Nothing anywhere is parsed as HTML.

export const byId = (id) => document.getElementById(id);

/** An element. A child that is a string stays text. */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

const NUMBERS = new Intl.NumberFormat("en");
export const count = (number) => NUMBERS.format(Math.round(number));
export const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;

export const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;

const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
  [1, "ns"],
];

/** Nanoseconds, exact to `step`, or else to three figures. */
export function duration(time, step = Math.max(1, Math.abs(time) / 100)) {
  const [size, unit] = UNITS.find(([size]) => Math.max(Math.abs(time), step) >= size) ?? UNITS[3];
  const decimals = Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9));
  return `${(time / size).toFixed(decimals)} ${unit}`;
}

const HUES = [212, 188, 232, 48, 340, 168, 254, 12, 96, 200];
const hash = (text) => [...text].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) >>> 0, 7);

/** A colour that is light enough for dark text, and is always the same for a name. */
export function colourOf(name) {
  const number = hash(name);
  return `hsl(${HUES[number % HUES.length]} 78% ${79 + ((number >> 8) % 3) * 3}%)`;
}

/** A heading, and a list of names and values. */
export function card(title, facts) {
  const rows = facts.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return [element("h3", {}, title), element("dl", {}, ...rows)];
}

/** Shows these elements beside the pointer, or with none hides the tip. */
export function showTip(pointer, contents) {
  const tip = byId("tip");
  tip.hidden = !contents;
  if (!contents) return;
  tip.replaceChildren(...contents);
  const place = (at, size, room) => `${Math.max(0, at + 14 + size > room ? at - 14 - size : at + 14)}px`;
  tip.style.left = place(pointer.clientX, tip.offsetWidth, innerWidth);
  tip.style.top = place(pointer.clientY, tip.offsetHeight, innerHeight);
}
