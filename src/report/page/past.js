// A function's cost over the commits.

import { commitChart } from "./chart.js";
import { byId, el, svg } from "./dom.js";
import { amount } from "./format.js";
import { measure } from "./state.js";

const PAST_HEIGHT = 96;
const PANE_PADDING = 32;

/** @param {FunctionId} id */
export function historyOf(id) {
  const { history: past, costs } = measure();
  const series = past?.series[id];
  if (!past || !series) return null;
  const { weights, steps } = series;
  // Runs of uncommitted changes are no part of the history, and are shown beside their commit.
  const own = past.hasOwnRuns && past.own !== null ? weights[past.own] : (costs.find((row) => row[0] === id)?.[2] ?? 0);
  const { chart, x, y } = commitChart({
    width: byId("inspector").clientWidth - PANE_PADDING,
    height: PAST_HEIGHT,
    labels: past.commits,
    range: [Math.min(0, own, ...weights), Math.max(0, own, ...weights)],
    format: amount,
    title: "Self cost by commit",
  });
  chart.append(svg("polyline", { points: weights.map((weight, at) => `${x(at)},${y(weight)}`).join(" ") }));
  for (const [at, weight] of weights.entries()) {
    const isStep = steps.includes(at);
    const label = svg("title", {}, `${past.commits[at]}: ${amount(weight)}${isStep ? ", a step" : ""}`);
    chart.append(svg("circle", { cx: x(at), cy: y(weight), r: isStep ? 4 : 2.5, class: isStep ? "step" : "" }, label));
  }
  if (past.own !== null) chart.append(svg("circle", { cx: x(past.own), cy: y(own), r: 7, class: "own" }));
  const stepped = steps.length > 0 && `stepped at ${steps.map((at) => past.commits[at]).join(", ")}`;
  const marked = past.own !== null && (past.hasOwnRuns ? "○ this report" : "○ this report, left out of the line");
  const words = [`self cost over ${past.commits.length} commits`, stepped, marked].filter(Boolean).join("; ");
  return el("section", "history", el("h3", "", "History", el("small", "", words)), chart);
}
