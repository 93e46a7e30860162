// One benchmark's history: the chart of a metric, the list of its steps, and its cost by owner.

import { commitChart } from "./chart.js";
import { arrowKeys, cardHead, el, fill, hideTip, item, onResize, showTip, svg, tableOf, toggle } from "./dom.js";
import { inUnit, metricName, shortName, signedInUnit, signedPercent } from "./numbers.js";
import { changeOf, valueIn } from "./outcome.js";
import { branchOf, commitOf, isStep, MAIN_LINE } from "./trends.js";

const CHART_HEIGHT = 220;
/** More points than this are a line without dots. */
const MOST_DOTS = 80;
const SPARKLINE = { width: 90, height: 18 };

/**
 * What a chart shows of a reading: its chained change or, where there is no chain, its value.
 * @param {Series} series
 * @param {number} at
 */
export function heightOf({ isChained, readings }, at) {
  return readings[at]?.[isChained ? 1 : 0] ?? null;
}

/**
 * @param {(number | null)[]} all
 * @param {number} leastRange Smaller differences than this look small.
 */
export function sparklineOf(all, leastRange) {
  const { width, height } = SPARKLINE;
  const values = all.filter((value) => value !== null);
  const [least, most] = [Math.min(...values), Math.max(...values)];
  const y = (/** @type {number} */ value) =>
    height / 2 - ((value - (least + most) / 2) / (Math.max(most - least, leastRange) || 1)) * (height - 3);
  const points = values.map((value, at) => `${(at * width) / Math.max(1, values.length - 1)},${y(value)}`);
  const shape = { class: "chart sparkline", viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" };
  return svg("svg", shape, svg("polyline", { points: points.join(" ") }));
}

/**
 * @param {Series} series
 * @param {number} at
 */
export function readingInWords({ metric, unit, isChained, readings }, at) {
  const [value, chained, low, high] = readings[at] ?? [null, null, null, null];
  const bounds =
    low !== null && high !== null && low < high ? ` (${signedPercent(low)} to ${signedPercent(high)})` : "";
  const change = isChained && chained !== null ? `, ${signedPercent(chained)}${bounds} since the first commit` : "";
  return `${metricName(metric)} ${valueIn(value, unit) || "not measured"}${change}`;
}

/** @param {FunctionStep} step */
export function functionStepInWords({ name, before, after, unit }) {
  const change = `from ${inUnit(before, unit)} to ${inUnit(after, unit)}`;
  return `Over the commits around this one, ${shortName(name)} steps ${change}.`;
}

/**
 * A step of a single function has no figure for the whole, and so no bounds.
 * @param {CommitPoint} point
 */
function stepSummary({ outcome, functionStep }) {
  const change = outcome?.change;
  if (functionStep) return [el("b", "faint", "function"), functionStepInWords(functionStep)];
  if (!outcome || !change) return [el("b", outcome?.outcome, outcome?.outcome), outcome?.headline];
  const figure = changeOf(outcome.outcome, change.pct, change.low, change.high);
  return [
    el("div", "", el("div", "faint", metricName(change.metric)), figure),
    outcome.details?.explanation[0]?.sentence,
  ];
}

export class TrendCard {
  plot = el("div", "plot");
  cursor = svg("line", { class: "cursor", y1: 0, y2: CHART_HEIGHT - 34 });
  owners = el("section", "owners");
  ownerRows = el("div");
  ownerHint = el("span", "hint");
  /** An owner's cost is with all that its code calls, unless the reader asks for its own. */
  showsOwnCost = false;
  /** The position of the chosen point, and where the chart has each point. */
  at = -1;
  x = (/** @type {number} */ at) => at;

  /**
   * @param {Trend} trend
   * @param {Series} series
   * @param {(change: {at?: number, metric?: string}) => void} go
   */
  constructor(trend, series, go) {
    const { name, steps, benchmark } = trend;
    this.trend = trend;
    this.series = series;
    this.go = go;
    this.steps = new Map(steps.toReversed().map((at) => [at, this.stepRow(at)]));
    Object.assign(this.plot, { tabIndex: 0, role: "group", ariaLabel: `${name}. The arrows choose a commit` });
    this.plot.style.height = `${CHART_HEIGHT}px`;
    onResize(this.plot, () => this.draw());
    const names = benchmark.metrics.map(({ metric }) => metricName(metric));
    const pick = (/** @type {string} */ label) => go({ metric: benchmark.metrics[names.indexOf(label)].metric });
    this.metrics = toggle(names, metricName(series.metric), pick);
    this.hint = el("span", "hint");
    const list = steps.length > 0 ? arrowKeys(el("ul", "steps", ...this.steps.values())) : el("p", "empty", "No step.");
    const hasTotals = benchmark.owners?.rows.every(([, , totals]) => !totals.includes(null));
    const chooseCost = (/** @type {string} */ label) => {
      this.showsOwnCost = label === "Self";
      this.drawOwners();
    };
    this.showsOwnCost = !hasTotals;
    const costs = hasTotals && toggle(["Total", "Self"], "Total", chooseCost);
    fill(this.owners, el("div", "card-head", el("h3", "", "Owners"), this.ownerHint, costs), this.ownerRows);
    this.parts = [cardHead(name, this.hint, this.metrics), this.plot, list, this.owners];
  }

  /** @param {number} at */
  stepRow(at) {
    const point = this.trend.benchmark.points[at];
    const [{ label, subject }, [figure, cause]] = [commitOf(point), stepSummary(point)];
    const what = el("div", "", el("code", "place", label), subject, el("div", "faint", cause));
    return item(el("li", "", figure, what), () => this.go({ at }));
  }

  /**
   * The axis fits the line, and as much of the bounds as leaves the line a third of it.
   * @param {Series} series
   * @returns {[number, number]}
   */
  rangeOf(series) {
    const heights = [0, ...this.trend.line.map((at) => heightOf(series, at) ?? 0)];
    const [least, most] = [Math.min(...heights), Math.max(...heights)];
    if (!series.isChained) return [least, most];
    const bounds = this.trend.line.flatMap((at) => series.readings[at]?.slice(2).map((bound) => bound ?? 0) ?? []);
    const margin = Math.max(most - least, 50);
    return [
      Math.max(least - margin, Math.min(least, -1, ...bounds)),
      Math.min(most + margin, Math.max(most, 1, ...bounds)),
    ];
  }

  draw() {
    const { series } = this;
    const { name, line, benchmark } = this.trend;
    const { points } = benchmark;
    const { chart, x, y, at } = commitChart({
      width: this.plot.clientWidth,
      height: CHART_HEIGHT,
      labels: line.map((index) => commitOf(points[index]).label),
      range: this.rangeOf(series),
      format: (level) => (series.isChained ? signedPercent(level, true) : inUnit(level, series.unit)),
      title: name,
    });
    const columns = new Map(line.map((index, column) => [index, x(column)]));
    this.x = (index) => columns.get(index) ?? -9;
    chart.append(...this.paths(y), this.cursor);
    for (const index of line) {
      const [point, height] = [points[index], heightOf(series, index)];
      const hasStepped = isStep(point);
      // A step has its colour only in the chart of the metric that made it.
      const isOwn = !point.functionStep && [series.metric, undefined].includes(point.outcome?.change?.metric);
      const tone = hasStepped ? `step ${isOwn ? point.outcome?.outcome : "other"}` : "";
      if (height !== null && (hasStepped || line.length <= MOST_DOTS))
        chart.append(svg("circle", { cx: this.x(index), cy: y(height), r: hasStepped ? 5 : 2.5, class: tone }));
    }
    /** A step is easier to hit than its neighbours, which may be less than a pixel away. */
    const under = (/** @type {MouseEvent} */ { clientX }) => {
      const offset = clientX - chart.getBoundingClientRect().left;
      const distance = (/** @type {number} */ index) => Math.abs(this.x(index) - offset);
      const nearest = this.trend.steps.toSorted((a, b) => distance(a) - distance(b))[0];
      return distance(nearest) < 6 ? nearest : line[at(offset)];
    };
    chart.addEventListener("click", (event) => this.go({ at: under(event) }));
    chart.addEventListener("mousemove", (event) => {
      const { label, subject } = commitOf(points[under(event)]);
      showTip(event, el("div", "", el("code", "place", label), subject), readingInWords(series, under(event)));
    });
    chart.addEventListener("mouseleave", hideTip);
    fill(this.plot, chart);
    this.hint.textContent = series.isChained ? "change since the first commit, with its bounds" : "as measured";
    for (const one of this.metrics.children) one.ariaPressed = String(one.textContent === metricName(series.metric));
    this.moveCursor();
  }

  /**
   * The band of the bounds, the main line, and the lines of other branches. Each commit is joined to its ancestor.
   * @param {(value: number) => number} y
   */
  paths(y) {
    const { series, x } = this;
    const { points } = this.trend.benchmark;
    const outlines = { spread: "", mean: "", "mean branch": "" };
    for (const end of this.trend.line) {
      let start = points[end].previous;
      while (start !== null && heightOf(series, start) === null) start = points[start].previous;
      const [from, to] = [heightOf(series, start ?? -1), heightOf(series, end)];
      if (start === null || from === null || to === null) continue;
      outlines[branchOf(points[end]) === MAIN_LINE ? "mean" : "mean branch"] +=
        `M${x(start)} ${y(from)}L${x(end)} ${y(to)}`;
      const [[, , lowBefore, highBefore], [, , low, high]] = [start, end].map((at) => series.readings[at] ?? []);
      if (typeof low !== "number" || typeof high !== "number") continue;
      outlines.spread += `M${x(start)} ${y(lowBefore ?? from)}V${y(highBefore ?? from)}L${x(end)} ${y(high)}V${y(low)}Z`;
    }
    return Object.entries(outlines).map(([classes, d]) => svg("path", { class: classes, d }));
  }

  moveCursor() {
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, String(this.x(this.at)));
  }

  /**
   * @param {Series} series
   * @param {number} at -1 for no point.
   */
  show(series, at) {
    const isOtherSeries = series !== this.series;
    Object.assign(this, { series, at });
    if (isOtherSeries || !this.plot.hasChildNodes()) this.draw();
    this.moveCursor();
    for (const [step, row] of this.steps) row.classList.toggle("chosen", step === at);
    this.drawOwners();
  }

  /** Each owner's cost at the first commit that was sampled, and at the last one up to the chosen commit. */
  drawOwners() {
    const { line, benchmark } = this.trend;
    const { owners, points } = benchmark;
    const isShown = new Set(line);
    const columns = owners?.points.flatMap((at, column) => (isShown.has(at) ? [column] : [])) ?? [];
    this.owners.hidden = columns.length === 0;
    if (!owners || columns.length === 0) return;
    const [first, last] = [columns[0], columns.findLast((column) => owners.points[column] <= this.at) ?? columns[0]];
    const costs = owners.rows.map(([owner, own, totals]) => ({
      owner,
      weights: this.showsOwnCost ? own : totals.map((total) => total ?? 0),
    }));
    const growthOf = (/** @type {number[]} */ weights) => weights[last] - weights[first];
    const largest = Math.max(...costs.map(({ weights }) => Math.max(...weights)));
    costs.sort(({ weights: a }, { weights: b }) => growthOf(b) - growthOf(a) || b[last] - a[last]);
    const rows = costs.map(({ owner, weights }) => {
      const shown = columns.map((column) => weights[column]);
      return el(
        "tr",
        "",
        el("td", `wide${owner === null ? " faint" : ""}`, owner ?? "no owner"),
        el("td", "trends", sparklineOf(shown, largest / 2)),
        el("td", "number sides faint", inUnit(weights[first], owners.unit)),
        el("td", "number", inUnit(weights[last], owners.unit)),
        el("td", "number", signedInUnit(growthOf(weights), owners.unit)),
      );
    });
    const [from, to] = [first, last].map((column) => commitOf(points[owners.points[column]]).label);
    this.ownerHint.textContent = `${this.showsOwnCost ? "in their own lines" : "with all that they call"}, from ${from} to ${to}`;
    const titles = { Owner: "wide", Trend: "trends", From: "number sides", To: "number", Change: "number" };
    fill(this.ownerRows, tableOf(titles, el("tbody", "", ...rows)));
  }
}
