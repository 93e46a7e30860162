// The figures behind a comparison's outcome, on either page: its metrics, and its functions and lines.

import { el, tableOf } from "./dom.js";
import { inUnit, metricName, shortName, signedInUnit, signedPercent } from "./numbers.js";
import { patchLine } from "./verdict.js";

/**
 * A change in percent, with its bounds if it has any.
 * @param {string} tone
 * @param {number | null} pct
 * @param {number | null} low
 * @param {number | null} high
 */
export function changeOf(tone, pct, low, high) {
  const bounds = low !== null && high !== null && `${signedPercent(low)} to ${signedPercent(high)}`;
  const estimate = el("b", tone, pct === null ? "new" : signedPercent(pct));
  return el("span", "change", estimate, bounds && " ", bounds && el("small", "bounds", bounds));
}

/**
 * @param {number | null} value
 * @param {string} unit
 */
export function valueIn(value, unit) {
  return value === null ? "" : inUnit(value, unit);
}

/** @param {MetricRow[]} metrics */
function metricTable(metrics) {
  const rows = metrics.map(({ metric, unit, verdict, base, head, pct, low, high }) =>
    el(
      "tr",
      "",
      el("td", "wide", metricName(metric)),
      el("td", "number sides faint", valueIn(base, unit)),
      el("td", "number sides", valueIn(head, unit)),
      el("td", "number changes", changeOf(verdict, pct, low, high)),
    ),
  );
  const titles = { Metric: "wide", Base: "number sides", Head: "number sides", Change: "number changes" };
  return tableOf(titles, el("tbody", "", ...rows));
}

/**
 * The metrics that have no part in the outcome are folded. A single metric is all in the headline.
 * @param {Outcome} outcome
 */
export function metricsOf({ details }) {
  const all = details?.metrics ?? [];
  if (all.length < 2) return null;
  const [judged, others] = [true, false].map((wanted) => all.filter(({ isJudged }) => isJudged === wanted));
  const title = el(
    "summary",
    "",
    `Measured, but not judged: ${others.map(({ metric }) => metricName(metric)).join(", ")}`,
  );
  return el(
    "section",
    "metrics",
    metricTable(judged),
    others.length > 0 && el("details", "", title, metricTable(others)),
  );
}

/**
 * @param {string} title
 * @param {ChangedRow[]} rows
 * @param {string} unit
 */
function changeTable(title, rows, unit) {
  const cells = rows.map(({ name, status, verdict, base, head, place, source, oldSource }) => {
    const label = el("span", "name", shortName(name));
    label.title = name;
    const isEdited = oldSource !== null && source !== null;
    const code = isEdited ? [`- ${oldSource}`, `+ ${source}`].map(patchLine) : [el("code", "", source ?? oldSource)];
    const snippet = place !== null && el("div", "snippet", el("span", "place", place), ...code);
    return el(
      "tr",
      "",
      el("td", "wide", label, status !== "same" && el("span", "tag", status), snippet),
      el("td", "number sides faint", inUnit(base, unit)),
      el("td", `number ${verdict}`, signedInUnit(head - base, unit)),
    );
  });
  const titles = { [title]: "wide", Base: "number sides", Change: "number" };
  return rows.length > 0 && el("section", "rows", tableOf(titles, el("tbody", "", ...cells)));
}

/** @param {Outcome} outcome */
export function changedRowsOf({ details }) {
  if (!details) return [];
  return [changeTable("Line", details.lines, details.unit), changeTable("Function", details.functions, details.unit)];
}
