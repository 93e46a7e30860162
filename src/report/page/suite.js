// The benchmarks of a comparison: their table, and the outcome of the one that is open.

import { BenchmarkTable } from "./benchmarks.js";
import { byId, el, fill } from "./dom.js";
import { count, metricName } from "./numbers.js";
import { observationsOf } from "./observations.js";
import { changedRowsOf, changeOf, metricsOf, valueIn } from "./outcome.js";
import { announce, choose, findLine, measure, on, page, state } from "./state.js";
import { verdictOf } from "./verdict.js";

/** @type {Record<string, string>} */
const WORDS_FOR_OUTCOMES = { slower: "slower", inconclusive: "inconclusive", faster: "faster", noise: "unchanged" };

/** @param {ComparedBenchmark} benchmark */
function suiteCells({ outcome: found }) {
  if (!found) return [];
  const { outcome, gate, change } = found;
  const tags = [el("span", `tag ${outcome}`, WORDS_FOR_OUTCOMES[outcome]), " "];
  return [
    change && metricName(change.metric),
    change && valueIn(change.base, change.unit),
    change && valueIn(change.head, change.unit),
    change && changeOf(outcome, change.pct, change.low, change.high),
    el("span", "", ...tags, gate !== null && gate !== "passed" && el("span", `tag ${gate}`, gate)),
  ];
}

/** @param {number | null} position `null` is the table of all. */
export function openBenchmark(position) {
  const name = position === null ? {} : { benchmark: page.benchmarks[position].name };
  history.pushState(null, "", `#${new URLSearchParams(/** @type {Record<string, string>} */ (name))}`);
  announce("address");
}

export const suiteTable = new BenchmarkTable(
  {
    Metric: "metric faint",
    Base: "number sides faint",
    Head: "number sides",
    Change: "number changes",
    Result: "results",
  },
  suiteCells,
  (/** @type {ComparedBenchmark} */ benchmark) => openBenchmark(page.benchmarks.indexOf(benchmark)),
);

function drawSuite() {
  if (state.benchmark !== null) return;
  const counts = Object.entries(WORDS_FOR_OUTCOMES).flatMap(([outcome, word]) => {
    const having = page.benchmarks.filter((benchmark) => benchmark.outcome?.outcome === outcome);
    return having.length > 0 ? [`${count(having.length)} ${word}`] : [];
  });
  suiteTable.show(page.benchmarks, state.search, `${counts.join(", ")}; worst first`);
}

/** @param {Paragraph} paragraph */
function openerOf(paragraph) {
  const found = findLine(paragraph);
  if (!found) return;
  return () => {
    state.showsInstructions = false;
    choose(found.id, found.spot);
    announce("wanted");
  };
}

function drawOutcome() {
  const benchmark = state.benchmark === null ? null : page.benchmarks[state.benchmark];
  const outcome = (benchmark?.profile && measure().diff?.verdict) || benchmark?.outcome;
  byId("verdict").hidden = !outcome;
  if (!benchmark || !outcome) return fill(byId("verdict"));
  const { profile, command } = benchmark;
  const elsewhere = command
    ? ["This page has the code of the worst benchmarks only. For this one's, run ", el("code", "", command)]
    : ["This benchmark has no samples, so there are no functions or lines to show."];
  fill(
    byId("verdict"),
    verdictOf(outcome, profile ? openerOf : undefined),
    metricsOf(outcome),
    observationsOf(outcome),
    ...(profile ? [] : [...changedRowsOf(outcome), el("p", "aside", ...elsewhere)]),
  );
}

fill(byId("suite"), ...suiteTable.parts);
on("benchmark", drawSuite);
on("benchmark-search", drawSuite);
on("outcome", drawOutcome);
