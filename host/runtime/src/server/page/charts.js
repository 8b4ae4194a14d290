// Plots, offset maps and bars, as SVG.

import { WINDOW_MS } from "./history.js";

function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

const [WIDTH, HEIGHT, LEFT, TOP, BOTTOM] = [360, 104, 44, 8, 88];
const SHORTEST_SPAN_MS = 30_000;

/** Each line is `{ tone, value }`, where `value` reads a point, and may give `null` for a gap. */
export function plot(label, points, lines, format) {
  const values = lines.flatMap((line) => points.map(line.value));
  const top = roundUp(Math.max(0, ...values) || 1);
  const end = points.at(-1)?.time ?? 0;
  const span = Math.min(WINDOW_MS, Math.max(SHORTEST_SPAN_MS, end - (points[0]?.time ?? 0)));
  const x = (time) => WIDTH - 1 - ((WIDTH - 1 - LEFT) * (end - time)) / span;
  const y = (value) => BOTTOM - ((BOTTOM - TOP) * value) / top;

  const grid = [0, top / 2, top].flatMap((value) => [
    shape("line", { x1: LEFT, x2: WIDTH, y1: y(value), y2: y(value) }),
    shape("text", { x: LEFT - 6, y: y(value) + 3, "text-anchor": "end" }, value ? format(value) : "0"),
  ]);
  const path = ({ tone, value }) => {
    const step = (point, at) => {
      if (value(point) == null) return "";
      const place = `${x(point.time).toFixed(1)} ${y(value(point)).toFixed(1)}`;
      return at > 0 && value(points[at - 1]) != null ? `L${place}` : `M${place}h0`;
    };
    return shape("path", { class: tone, d: points.map(step).join("") });
  };
  return shape(
    "svg",
    { class: "plot", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label },
    ...grid,
    shape("text", { x: LEFT, y: HEIGHT - 2 }, `${Math.round(span / 1000)} s ago`),
    shape("text", { x: WIDTH, y: HEIGHT - 2, "text-anchor": "end" }, "now"),
    ...lines.map(path),
  );
}

function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * [1, 2, 4, 6, 8, 10].find((step) => step * power >= value * 0.999);
}

const stretched = (classes, ...shapes) =>
  shape("svg", { class: classes, viewBox: "0 0 1 1", preserveAspectRatio: "none" }, ...shapes);
const block = (tone, from, to) => shape("rect", { class: tone, x: from, width: Math.max(0, to - from), height: 1 });

/** A partition's offsets, from its oldest unfinished record to the end of its log. */
export function strip({ oldest, position, log_end, backlog, done }) {
  if (position == null || log_end == null) return stretched("strip", block("rest", 0, 1));
  if (!oldest && backlog === 0) return stretched("strip", block("good", 0, 1));
  const start = oldest?.offset ?? position;
  const end = Math.max(log_end, done.at(-1)?.[1] ?? 0, start + 1);
  const at = (offset) => Math.max(0, offset - start) / (end - start);
  return stretched(
    "strip",
    shape("title", {}, `offsets ${start} to ${end}`),
    block("rest", 0, 1),
    block("warn", 0, at(position)),
    ...done.map(([from, to]) => block("good", at(from), at(to))),
    // One record in a million is no pixel wide.
    ...(oldest?.error ? [shape("line", { class: "bad", y2: 1 })] : []),
  );
}

export const bar = (share) => stretched("bar", block("rest", 0, 1), block("accent", 0, share));
