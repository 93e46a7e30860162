// A line over commits, with labelled axes, on either page.

import { svg } from "./dom.js";

const MARGINS = { left: 62, right: 14, top: 10, bottom: 34 };
const LABEL_WIDTH = 100;

/**
 * Round numbers from at most `least` to at least `most`; never fewer than two.
 * @param {number} least
 * @param {number} most
 * @param {number} wanted
 */
export function levelsBetween(least, most, wanted) {
  // Labels have three digits, so closer levels would read alike.
  const range = Math.max(most - least, 0.03 * Math.abs(most)) || 1;
  const power = 10 ** Math.floor(Math.log10(range / wanted));
  const step = power * ([1, 2, 5].find((digit) => digit * power * wanted >= range) ?? 10);
  const first = Math.floor(least / step);
  const length = Math.max(2, Math.ceil(most / step) - first + 1);
  return Array.from({ length }, (_, index) => (first + index) * step);
}

/** @param {ChartFrame} frame */
export function commitChart({ width, height, labels, range, format, title }) {
  const { left, right, top, bottom } = MARGINS;
  const heights = levelsBetween(range[0], range[1], height > 120 ? 5 : 2);
  const [least, most] = [heights[0], heights[heights.length - 1]];
  const x = (/** @type {number} */ at) => left + ((at + 0.5) * (width - left - right)) / labels.length;
  /** What lies beyond the axis is drawn at its end. */
  const y = (/** @type {number} */ value) =>
    height - bottom - Math.max(0, Math.min(1, (value - least) / (most - least))) * (height - top - bottom);
  const rules = heights.flatMap((level) => [
    svg("line", { class: "rule", x1: left, x2: width - right, y1: y(level), y2: y(level) }),
    svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, format(level)),
  ]);
  const every = Math.ceil(labels.length / Math.max(1, Math.floor((width - left - right) / LABEL_WIDTH)));
  const names = labels.flatMap((label, at) => {
    const place = { x: Math.min(x(at), width - 34), y: height - bottom + 15, "text-anchor": "middle" };
    return at % every === 0 ? [svg("text", place, label.slice(0, 10))] : [];
  });
  const caption = svg(
    "text",
    { x: (left + width) / 2, y: height - 3, "text-anchor": "middle" },
    "commit, oldest first",
  );
  const shape = { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": title };
  /** The commit nearest to a distance from the chart's left edge. */
  const at = (/** @type {number} */ offset) =>
    Math.max(0, Math.min(labels.length - 1, Math.floor(((offset - left) / (width - left - right)) * labels.length)));
  return { chart: svg("svg", shape, ...rules, ...names, caption), x, y, at };
}
