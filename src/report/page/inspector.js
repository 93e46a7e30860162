// All about the chosen function: its cost, history, callers, callees and code.

import { CodeView } from "./code.js";
import { arrowKeys, byId, el, fill, item, meter, svg, tile } from "./dom.js";
import { amount, count, functionLabel, growth, moduleLabel, percent, signed } from "./format.js";
import { choose, measure, nameOf, on, report, state } from "./state.js";

const NEIGHBOURS = 200;
const CHART = { width: 480, height: 44, margin: 5 };

/** @type {CodeView | null} */
export let codeView = null;

/**
 * @param {string} title
 * @param {[id: FunctionId, weight: number][]} calls
 * @param {number} whole
 */
function neighbours(title, calls, whole) {
  const largestFirst = calls.toSorted((a, b) => Math.abs(b[1]) - Math.abs(a[1])).slice(0, NEIGHBOURS);
  const rows = largestFirst.map(([id, weight]) => {
    const row = el("li", "", el("span", "number", percent(weight, whole)), meter(weight / whole), functionLabel(id));
    return item(row, () => choose(id));
  });
  const list = rows.length > 0 ? arrowKeys(el("ul", "", ...rows)) : el("p", "faint", "none recorded");
  return el(
    "section",
    title.toLowerCase(),
    el("h3", "", title, calls.length > 0 && el("small", "", count(calls.length))),
    list,
  );
}

/**
 * @param {FunctionId} id
 * @param {number} self
 * @param {number | null} total
 */
function callsOf(id, self, total) {
  const { edges } = measure();
  if (edges.length === 0) return null;
  /** @type {[FunctionId, number][]} */
  const callers = edges.filter((edge) => edge[1] === id).map(([caller, , weight]) => [caller, weight]);
  /** @type {[FunctionId, number][]} */
  const callees = edges.filter((edge) => edge[0] === id).map(([, callee, weight]) => [callee, weight]);
  /** @param {[FunctionId, number][]} calls */
  const sum = (calls) => calls.reduce((all, [, weight]) => all + weight, 0);
  const above = neighbours("Callers", callers, total ?? sum(callers));
  return el("div", "calls-pair", above, neighbours("Callees", callees, total ?? sum(callees) + self));
}

/** @param {FunctionId} id */
function historyOf(id) {
  const past = measure().history;
  const series = past?.series[id];
  if (!past || !series) return null;
  const { width, height, margin } = CHART;
  const tallest = Math.max(1, ...series.weights.map((weight) => Math.abs(weight ?? 0)));
  const points = series.weights.flatMap((weight, at) => {
    const x = margin + (at * (width - 2 * margin)) / (past.commits.length - 1);
    return weight === null
      ? []
      : [{ at, weight, x, y: height - margin - (Math.abs(weight) / tallest) * (height - 2 * margin) }];
  });
  if (points.length === 0) return null;
  const line = points.map(({ x, y }) => `${x},${y}`).join(" ");
  const dots = points.map(({ at, weight, x, y }) => {
    const isStep = series.steps.includes(at);
    const label = svg("title", {}, `${past.commits[at]}: ${amount(weight)}${isStep ? ", a step" : ""}`);
    return svg("circle", { cx: x, cy: y, r: isStep ? 4 : 2.5, class: isStep ? "step" : "" }, label);
  });
  const area = svg("polygon", { points: `${points[0].x},${height} ${line} ${points[points.length - 1].x},${height}` });
  const shape = { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Self cost by commit" };
  const steps = series.steps.map((at) => past.commits[at]).join(", ");
  const title = el(
    "h3",
    "",
    "History",
    el("small", "", `self cost over ${past.commits.length} commits${steps && `; stepped at ${steps}`}`),
  );
  return el("section", "history", title, svg("svg", shape, area, svg("polyline", { points: line }), ...dots));
}

/** @param {FunctionId} id */
function codeOf(id) {
  const listing = report.listings[id];
  const hasCode = listing !== undefined && listing.lines.length + listing.instructions.length > 0;
  codeView = hasCode ? new CodeView(id, listing) : null;
  const absent = ["This report holds the code of the costliest functions only: `pipa-db annotate` shows any other."];
  const notes = (listing?.notes ?? absent).map((note) => el("p", "note", note));
  const hint =
    hasCode &&
    el("small", "", report.kind === "samples" ? "share of self cost; ↳ spent in calls" : "share of the function");
  return el(
    "section",
    "code",
    el("div", "code-head", el("h3", "", "Code", hint), codeView?.controls()),
    ...notes,
    codeView?.list,
  );
}

function drawInspector() {
  const id = state.chosen;
  if (id === null) return;
  const { costs, diff, flames } = measure();
  const [, samples, self, total] = costs.find((row) => row[0] === id) ?? [id, 0, 0, null];
  const change = diff?.functions.find((one) => one.id === id);
  const tiles = el(
    "div",
    "tiles",
    tile("self", amount(self), percent(self)),
    total !== null && typeof flames !== "string" && tile("total", amount(total), percent(total)),
    change
      ? tile(change.verdict, signed(change.head - change.base), growth(change.base, change.head), change.verdict)
      : tile(report.kind === "coverage" ? "calls" : "samples", count(samples)),
  );
  const declared = report.listings[id]?.declared;
  const where = el("p", "where", moduleLabel(id), declared && el("span", "faint", declared));
  const head = el("div", "inspector-head", el("h2", "name", nameOf(id)), where, tiles);
  fill(byId("inspector"), head, historyOf(id), callsOf(id, self, total), codeOf(id));
  codeView?.draw();
}

on("measure", drawInspector);
on("chosen", () => {
  drawInspector();
  // In a narrow window the panes are stacked.
  byId("inspector").scrollIntoView({ block: "nearest", behavior: "smooth" });
});
