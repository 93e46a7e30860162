// The data of the history page, and the part of it that a testbed and a branch leave.

import { byId } from "./dom.js";

/** @type {ProjectData} */
export const project = JSON.parse(byId("data").textContent ?? "");

/** What the choice of a branch holds for the main line, and for all branches. Git allows neither as a name. */
export const [MAIN_LINE, ALL_BRANCHES] = ["", "*"];
/** A shorter search is not taken for the start of a hash. */
const SHORTEST_HASH = 4;

/** @param {CommitPoint} point */
export function commitOf({ commit }) {
  return project.commits[commit];
}

/**
 * A commit of no known branch is on the main line, as in `benchmark_history`.
 * @param {CommitPoint} point
 */
export function branchOf({ branch }) {
  return branch === null || project.branches[branch].isMain ? MAIN_LINE : project.branches[branch].name;
}

/** @param {CommitPoint} point */
export function isStep({ outcome, functionStep }) {
  return outcome?.outcome === "slower" || outcome?.outcome === "faster" || Boolean(functionStep);
}

/**
 * A benchmark along one branch, with the commits that led to it.
 * @param {Benchmark} benchmark
 * @param {string} branch
 * @returns {Trend}
 */
function trendOf(benchmark, branch) {
  const { name, points, metrics } = benchmark;
  const isShown = points.map((point) => branch === ALL_BRANCHES || branchOf(point) === branch);
  for (let at = points.length - 1; at >= 0; at--) {
    const { previous } = points[at];
    if (isShown[at] && previous !== null) isShown[previous] = true;
  }
  const line = [...points.keys()].filter((at) => isShown[at]);
  const steps = line.filter((at) => isStep(points[at]));
  const totals = metrics.map((series) => totalOf(series, line));
  // The first metric that has clearly changed, or else the one that stepped last.
  const stepped = points[steps.at(-1) ?? -1]?.outcome?.change?.metric;
  const total =
    totals.find(({ tone }) => tone === "slower") ??
    totals.find(({ tone }) => tone === "faster") ??
    totals.find(({ series }) => series.metric === stepped) ??
    totals[0];
  return { name, benchmark, line, steps, ...total };
}

/**
 * A metric's latest reading. As in `pipa-db history`, it has a colour if its bounds rule out zero.
 * @param {Series} series
 * @param {number[]} line
 */
function totalOf(series, line) {
  const latest = series.readings[line.findLast((at) => series.readings[at]) ?? -1] ?? null;
  const [, , low, high] = latest ?? [];
  const sign = ((low ?? 0) > 0 ? 1 : (high ?? 0) < 0 ? -1 : 0) * (series.isHigherBetter ? -1 : 1);
  return { series, latest, tone: ["faster", "noise", "slower"][sign + 1] };
}

/** @type {Map<string, Trend[]>} */
const knownTrends = new Map();

/**
 * The worst first: those that got slower, those that had a step, and then the rest.
 * @param {string} testbed
 * @param {string} branch
 */
export function trendsOn(testbed, branch) {
  const key = JSON.stringify([testbed, branch]);
  const known = knownTrends.get(key);
  if (known) return known;
  const benchmarks = project.benchmarks.filter((benchmark) => (benchmark.testbed ?? "") === testbed);
  const trends = benchmarks.map((benchmark) => trendOf(benchmark, branch)).filter(({ line }) => line.length > 0);
  const rank = (/** @type {Trend} */ { tone, steps }) =>
    tone === "slower" ? 0 : tone === "faster" || steps.length ? 1 : 2;
  const worsening = (/** @type {Trend} */ { latest, series }) => (latest?.[1] ?? 0) * (series.isHigherBetter ? -1 : 1);
  trends.sort((a, b) => rank(a) - rank(b) || (rank(a) < 2 ? worsening(b) - worsening(a) : 0));
  knownTrends.set(key, trends);
  return trends;
}

/**
 * The commits that a name, or a hash of any length, may mean.
 * @param {string} wanted
 */
export function commitsNamed(wanted) {
  const exact = project.commits.filter(({ id }) => id === wanted);
  const isHash = (/** @type {string} */ text) => text.length >= SHORTEST_HASH && /^[\da-f]+$/i.test(text);
  if (exact.length > 0 || !isHash(wanted)) return exact;
  const hash = wanted.toLowerCase();
  return project.commits.filter(({ id }) => isHash(id) && (id.toLowerCase().startsWith(hash) || hash.startsWith(id)));
}
