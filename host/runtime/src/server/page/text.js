// Makes elements, and words for numbers. A string only ever becomes a text node.

/** An element with these classes and children. `false`, `null` and `undefined` are left out. */
export function element(tag, classes, ...children) {
  const made = document.createElement(tag);
  if (classes) made.className = classes;
  made.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return made;
}

const NONE = "–";
const whole = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const count = (number) => (number == null ? NONE : whole.format(number));
export const roughly = (number) => (number == null ? NONE : compact.format(number));

const TIMES = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"], [1e-3, "ms"], [1e-6, "µs"]];
const SIZES = [[2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];

function inUnits(units, number) {
  if (number == null) return NONE;
  const [size, unit] = units.find(([size]) => number >= size) ?? units.at(-1);
  const amount = number / size;
  return `${Number(amount.toFixed(amount < 10 ? 1 : 0))} ${unit}`;
}

export const duration = (seconds) => inUnits(TIMES, seconds);
export const bytes = (number) => inUnits(SIZES, number);
