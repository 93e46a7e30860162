// The history of a project: a table of its benchmarks, the chart of one, and the comparison of the chosen commit.
// The address holds all that the reader has chosen, and the page is drawn from it.

import { BenchmarkTable } from "./benchmarks.js";
import { byId, el, fill, isTyping, offerThemes } from "./dom.js";
import { count, metricName } from "./numbers.js";
import { observationsOf } from "./observations.js";
import { changedRowsOf, changeOf, metricsOf, valueIn } from "./outcome.js";
import { functionStepInWords, heightOf, readingInWords, sparklineOf, TrendCard } from "./trend-card.js";
import { ALL_BRANCHES, branchOf, commitOf, commitsNamed, isStep, MAIN_LINE, project, trendsOn } from "./trends.js";
import { verdictOf } from "./verdict.js";

/** A sparkline spans at least so many percentage points, so that noise looks flat. */
const LEAST_SPARKLINE_RANGE = 10;

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const [testbedList, branchList] = ["testbed", "branch"].map((id) => /** @type {HTMLSelectElement} */ (byId(id)));
const testbeds = [...new Set(project.benchmarks.map(({ testbed }) => testbed ?? ""))];

/** @param {Trend} trend */
function trendCells({ series, latest, tone, line, steps }) {
  const [value, chained, low, high] = latest ?? [null, null, null, null];
  const heights = line.map((at) => heightOf(series, at));
  return [
    sparklineOf(heights, series.isChained ? LEAST_SPARKLINE_RANGE : Math.abs(value ?? 0) / LEAST_SPARKLINE_RANGE),
    metricName(series.metric),
    series.isChained && chained !== null ? changeOf(tone, chained, low, high) : valueIn(value, series.unit),
    steps.length > 0 && count(steps.length),
  ];
}

const table = new BenchmarkTable(
  { Trend: "trends", Metric: "metric faint", "Since the start": "number changes", Steps: "number few" },
  trendCells,
  (/** @type {Trend} */ { name }) => go({ benchmark: name, metric: null, commit: null }),
);

/** @type {TrendCard | undefined} */
let card;

function addressFields() {
  return new URLSearchParams(location.hash.slice(1));
}

/**
 * Changes some fields of the address; `null` takes one out.
 * @param {Record<string, string | null>} changes
 * @param {boolean} isNewEntry Whether Back undoes it.
 */
function go(changes, isNewEntry = true) {
  const fields = addressFields();
  for (const [name, value] of Object.entries(changes)) {
    if (value) fields.set(name, value);
    else fields.delete(name);
  }
  history[isNewEntry ? "pushState" : "replaceState"](null, "", `#${fields}`);
  showAddress();
}

/**
 * A step opens with the metric that made it, and any other commit with the metric that is shown.
 * @param {{at?: number, metric?: string}} change
 */
function goWithin({ at, metric }, isNewEntry = true) {
  if (!card) return;
  const point = card.trend.benchmark.points[at ?? card.at];
  const ofStep = point && isStep(point) ? point.outcome?.change?.metric : undefined;
  const commit = point ? commitOf(point).id : null;
  go({ benchmark: card.trend.name, metric: metric ?? ofStep ?? card.series.metric, commit }, isNewEntry);
}

/**
 * The commit that the address names, or else why it names none.
 * @param {string} wanted
 */
function commitAsked(wanted) {
  const named = commitsNamed(wanted);
  if (named.length === 1) return named[0];
  const ids = named.map(({ id }) => id).join(", ");
  return named.length > 1 ? `${wanted} is the start of several commits: ${ids}.` : `This page has no commit ${wanted}.`;
}

/**
 * What the address leaves open is chosen so that its benchmark and commit are shown, if they can be.
 * @param {URLSearchParams} fields
 * @param {Commit | undefined} commit
 */
function viewOf(fields, commit) {
  const isAsked = (/** @type {CommitPoint} */ point) => commitOf(point) === commit;
  const named = project.benchmarks.filter(({ name }) => name === (fields.get("benchmark") ?? name));
  const likeliest = named.find(({ points }) => points.some(isAsked)) ?? named[0] ?? project.benchmarks[0];
  const testbed = testbeds.find((one) => one === fields.get("testbed")) ?? likeliest?.testbed ?? "";
  const onTestbed = project.benchmarks.filter((benchmark) => (benchmark.testbed ?? "") === testbed);
  const points = onTestbed.flatMap((benchmark) => benchmark.points);
  const branches = [...new Set(points.map(branchOf))].sort();
  const asked = points.find(isAsked);
  const hasMainLine = points.some((point) => branchOf(point) === MAIN_LINE && point.previous !== null);
  const usual = asked && branchOf(asked) !== MAIN_LINE ? branchOf(asked) : hasMainLine ? MAIN_LINE : ALL_BRANCHES;
  const wanted = fields.get("branch");
  const isMain = project.branches.some(({ name, isMain }) => isMain && name === wanted) || wanted === "main";
  const branch = isMain ? MAIN_LINE : ([...branches, ALL_BRANCHES].find((one) => one === wanted) ?? usual);
  const trends = trendsOn(testbed, branch);
  const pointOf = (/** @type {Trend} */ trend) => trend.line.find((at) => isAsked(trend.benchmark.points[at]));
  const candidates = trends.filter(({ name }) => name === (fields.get("benchmark") ?? name));
  const trend =
    candidates.find((one) => one.steps.includes(pointOf(one) ?? -1)) ??
    candidates.find((one) => pointOf(one) !== undefined) ??
    candidates.at(0);
  const at = trend && (commit ? pointOf(trend) : (trend.steps.at(-1) ?? trend.line.at(-1)));
  return { testbed, branches, branch, trends, trend, at };
}

/**
 * @param {HTMLSelectElement} list
 * @param {[label: string, value: string][]} options
 * @param {string} chosen
 */
function offer(list, options, chosen) {
  fill(list, ...options.map(([label, value]) => new Option(label, value, false, value === chosen)));
  list.hidden = options.length < 2;
}

/**
 * @param {Trend} trend
 * @param {Series} series
 * @param {number} at
 */
function comparisonOf({ name, benchmark }, series, at) {
  const point = benchmark.points[at];
  const { outcome, functionStep, base, previous, branch } = point;
  const { label, subject, date } = commitOf(point);
  const against = base !== undefined && ` against ${project.commits[base].label}`;
  const facts = [name, project.branches[branch ?? -1]?.name, date?.slice(0, 10), readingInWords(series, at)];
  const title = el("h2", "", el("code", "place", label, against), subject);
  const head = el("div", "commit", title, el("p", "faint", facts.filter(Boolean).join(" · ")));
  if (!outcome) {
    const why = previous === null ? "No earlier commit is on this page." : "No comparison has this commit as its head.";
    return [head, el("p", "aside", why)];
  }
  const sides = `commit=${label} --base commit=${project.commits[base ?? -1]?.label}`;
  const command = el("code", "", `pipa-db report ${sides}`);
  return [
    head,
    verdictOf(outcome),
    functionStep && el("p", "aside", functionStepInWords(functionStep)),
    metricsOf(outcome),
    observationsOf(outcome),
    ...changedRowsOf(outcome),
    !outcome.details && el("p", "aside", "This page has no room for the details. They are in ", command),
  ];
}

function showAddress() {
  const fields = addressFields();
  const [wanted, search] = [fields.get("commit"), fields.get("search") ?? ""];
  const commit = wanted === null ? undefined : commitAsked(wanted);
  const { testbed, branches, branch, trends, trend, at } = viewOf(
    fields,
    typeof commit === "string" ? undefined : commit,
  );
  offer(
    testbedList,
    testbeds.map((one) => [one || "unknown testbed", one]),
    testbed,
  );
  /** @type {[string, string][]} */
  const lines = branches.map((one) => [one || "main line", one]);
  offer(branchList, lines.length > 1 ? [...lines, ["all branches", ALL_BRANCHES]] : [], branch);
  if (searchBox.value.trim() !== search) searchBox.value = search;
  table.show(trends, search, `${count(trends.length)}${testbed && ` on ${testbed}`}, worst first`);
  table.mark(trend);
  byId("trend").hidden = !trend;
  if (!trend) {
    card = undefined;
    const message = `This testbed and branch have no benchmark ${fields.get("benchmark") ?? ""}.`;
    return fill(byId("comparison"), el("p", "trust", message));
  }
  const point = typeof commit === "string" ? undefined : at;
  const stepped = trend.steps.includes(point ?? -1) && trend.benchmark.points[point ?? -1].outcome?.change?.metric;
  const series =
    trend.benchmark.metrics.find(({ metric }) => metric === (fields.get("metric") ?? stepped)) ?? trend.series;
  if (card?.trend !== trend) {
    card = new TrendCard(trend, series, goWithin);
    fill(byId("trend"), ...card.parts);
  }
  card.show(series, point ?? -1);
  const message = typeof commit === "string" ? commit : `${trend.name} was not measured at ${wanted} here.`;
  fill(byId("comparison"), ...(point === undefined ? [el("p", "trust", message)] : comparisonOf(trend, series, point)));
}

/** @param {KeyboardEvent} event */
function pressAnywhere(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || isTyping(event)) return;
  const { line, steps } = card?.trend ?? { line: [], steps: [] };
  const at = card?.at ?? -1;
  /** @type {Record<string, number | undefined>} */
  const goals = {
    ArrowLeft: line.findLast((other) => other < at),
    ArrowRight: line.find((other) => other > at),
    Home: line[0],
    End: line.at(-1),
    n: steps.find((step) => step > at),
    p: steps.findLast((step) => step < at),
  };
  const found = table.found();
  const neighbour = found[(card ? found.indexOf(card.trend) : -1) + (event.key === "]" ? 1 : -1)];
  if (goals[event.key] !== undefined) goWithin({ at: goals[event.key] }, !addressFields().has("commit"));
  else if (event.key === "/") searchBox.select();
  else if ((event.key === "]" || event.key === "[") && neighbour) table.open(neighbour);
  else if (event.key === "b" || (event.key === "ArrowDown" && event.target === document.body)) table.focus();
  else return;
  event.preventDefault();
}

/** Opens the first benchmark that the search finds, or else the commit that it names. */
function openFound() {
  const [first, text] = [table.found().at(0), searchBox.value.trim()];
  if (first) table.open(first);
  else if (text) go({ commit: text, search: null, benchmark: null, metric: null, branch: null });
  card?.plot.focus();
}

searchBox.addEventListener("input", () => go({ search: searchBox.value.trim() }, false));
searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Enter") openFound();
  if (event.key === "ArrowDown") table.focus();
  if (event.key === "Escape") searchBox.blur();
});
for (const list of [testbedList, branchList]) {
  list.addEventListener("change", () => {
    const branch = list === branchList ? branchList.value || "main" : null;
    const trends = trendsOn(testbedList.value, list === branchList ? branchList.value : ALL_BRANCHES);
    const benchmark = trends.find(({ name }) => name === addressFields().get("benchmark"))?.name ?? null;
    go({ testbed: testbedList.value, branch, benchmark, commit: null });
  });
}

byId("warnings").hidden = project.warnings.length === 0;
fill(byId("warnings"), ...project.warnings.map((warning) => el("p", "", warning)));
fill(byId("benchmarks"), ...table.parts);
byId("version").textContent = `pipa-db ${project.version}`;
offerThemes();
addEventListener("keydown", pressAnywhere);
addEventListener("popstate", showAddress);
showAddress();
