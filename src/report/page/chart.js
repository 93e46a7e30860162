// A line over commits, with labelled axes, on either page.

import { svg } from "./dom.js";
import { inUnit } from "./numbers.js";

const MARGINS = { left: 62, right: 14, top: 10, bottom: 34 };
const LABEL_WIDTH = 100;

/**
 * Round numbers from zero to at least `most`.
 * @param {number} most
 * @param {number} wanted
 */
function levels(most, wanted) {
  const power = 10 ** Math.floor(Math.log10(most / wanted));
  const step = power * ([1, 2, 5].find((digit) => digit * power * wanted >= most) ?? 10);
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/** @param {ChartFrame} frame */
export function commitChart({ width, height, labels, most, unit, title }) {
  const { left, right, top, bottom } = MARGINS;
  const heights = levels(most || 1, height > 120 ? 4 : 2);
  const x = (/** @type {number} */ at) => left + ((at + 0.5) * (width - left - right)) / labels.length;
  const y = (/** @type {number} */ weight) =>
    height - bottom - (Math.abs(weight) / heights[heights.length - 1]) * (height - top - bottom);
  const rules = heights.flatMap((level) => [
    svg("line", { class: "rule", x1: left, x2: width - right, y1: y(level), y2: y(level) }),
    svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, inUnit(level, unit)),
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
