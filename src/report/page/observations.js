// A plot of the values that each side measured, with a column for each layout of the code.

import { levelsBetween } from "./chart.js";
import { el, fill, onResize, svg, toggle } from "./dom.js";
import { count, inUnit, metricName } from "./numbers.js";

const PLOT = { height: 150, left: 66, right: 10, top: 8, bottom: 20 };
/** With less room for a column, only the layout's number is written under it. */
const LAYOUT_LABEL_WIDTH = 60;
/** @type {Record<string, string | undefined>} */
const WORDS_FOR_CORES = { shared: "on one shared core", all: "on all cores" };

/**
 * @param {Plot} plot
 * @param {number} width
 */
function drawPlot({ metric, unit, groups }, width) {
  const { height, left, right, top, bottom } = PLOT;
  const values = groups.flatMap(([, base, head]) => [...base, ...head]);
  const levels = levelsBetween(Math.min(...values), Math.max(...values), 3);
  const [least, most] = [levels[0], levels[levels.length - 1]];
  const y = (/** @type {number} */ value) =>
    height - bottom - ((value - least) / (most - least)) * (height - top - bottom);
  const rules = levels.flatMap((level) => [
    svg("line", { class: "rule", x1: left, x2: width - right, y1: y(level), y2: y(level) }),
    svg("text", { x: left - 6, y: y(level) + 4, "text-anchor": "end" }, inUnit(level, unit)),
  ]);
  const room = (width - left - right) / groups.length;
  const columns = groups.flatMap(([layout, ...sides], column) => {
    const middle = left + (column + 0.5) * room;
    const spread = Math.min(0.3 * room, 90);
    const dots = sides.flatMap((side, isHead) =>
      side.map((value, at) => {
        // A side's values stand side by side in the order of their rounds, so that equal ones do not hide each other.
        const x = middle + (isHead ? 0.1 : -1.1) * spread + ((at + 0.5) / side.length) * spread;
        const name = isHead ? "head" : "base";
        const title = svg("title", {}, `${name}: ${inUnit(value, unit)}`);
        return svg("circle", { class: name, cx: x, cy: y(value), r: 3 }, title);
      }),
    );
    const label = layout === null ? "as built" : `${room < LAYOUT_LABEL_WIDTH ? "" : "layout "}${layout}`;
    const isLabelled = column % Math.ceil(18 / room) === 0;
    const caption = svg("text", { x: middle, y: height - 5, "text-anchor": "middle" }, isLabelled ? label : "");
    return [...dots, caption];
  });
  const shape = { class: "chart", viewBox: `0 0 ${width} ${height}`, role: "img" };
  return svg("svg", { ...shape, "aria-label": `Each side's ${metricName(metric)}` }, ...rules, ...columns);
}

/**
 * It starts with the metric that the outcome is due to.
 * @param {Outcome} outcome
 */
export function observationsOf({ details, change }) {
  const plots = details?.plots ?? [];
  let plot = plots.find(({ metric }) => metric === change?.metric) ?? plots[0];
  if (!plot) return null;
  const [picture, caption] = [el("div"), el("span", "hint")];
  const draw = () => {
    const hasLayouts = plot.groups.some(([layout]) => layout !== null);
    const how = [WORDS_FOR_CORES[plot.cores ?? ""], hasLayouts && "by code layout"].filter(Boolean).join(", ");
    const keys = ["base", "head"].map((side) => el("span", `key ${side}`, side));
    fill(caption, ...keys, `${count(plot.count)} values ${how}`);
    if (picture.clientWidth > 0) fill(picture, drawPlot(plot, picture.clientWidth));
  };
  const names = plots.map(({ metric }) => metricName(metric));
  const choice = toggle(names, metricName(plot.metric), (name) => {
    plot = plots[names.indexOf(name)];
    draw();
  });
  picture.style.height = `${PLOT.height}px`;
  onResize(picture, draw);
  draw();
  return el("section", "observations", el("div", "card-head", el("h3", "", "Observations"), caption, choice), picture);
}
