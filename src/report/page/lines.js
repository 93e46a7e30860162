// The hottest source lines, across functions.

import { arrowKeys, button, byId, cardHead, el, fill, fitNumbers, item, meter, tableOf } from "./dom.js";
import { amount, functionLabel, percent } from "./format.js";
import { fileName } from "./numbers.js";
import { choose, figures, isFound, nameOf, on, report, state } from "./state.js";

const FIRST_LINES = 8;

/** @returns {LineCost[]} */
function linesOfWholeRuns() {
  return Object.entries(report.listings).flatMap(([id, listing]) =>
    (listing?.isOfBase === false ? listing.lines : []).flatMap(([, , , , self], line) =>
      self[state.measure] ? [/** @type {LineCost} */ ([Number(id), line, self[state.measure]])] : [],
    ),
  );
}

/**
 * @param {LineCost} cost
 * @param {number} largest
 */
function lineRow([id, index, weight], largest) {
  const [fileText, line, source] = /** @type {Listing} */ (report.listings[id]).lines[index];
  const file = report.texts[fileText];
  const snippet = el(
    "div",
    "snippet",
    el("span", "place", `${fileName(file)}:${line}`),
    el("code", "", source?.trim()),
  );
  const share = el("td", "number metered", meter(weight / largest), percent(weight));
  const row = el(
    "tr",
    "",
    el("td", "wide", snippet),
    el("td", "hosts", functionLabel(id)),
    share,
    el("td", "number", amount(weight)),
  );
  return item(row, () => choose(id, { file, line }));
}

/**
 * The lines of the functions that the search finds. Those of an inlined function are among its hosts' lines.
 * @param {LineCost[]} costs
 */
function foundLines(costs) {
  if (state.search === "") return costs;
  const inlined = figures().inlined.filter(([id]) => isFound(id));
  const [names, hosts] = [new Set(inlined.map(([id]) => nameOf(id))), new Set(inlined.map((row) => row[4]))];
  /** @returns {(line: number) => boolean} */
  const testOf = (/** @type {FunctionId} */ id) => {
    if (isFound(id) || names.size === 0) return () => isFound(id);
    const chained = (report.listings[id]?.instructions ?? []).filter((instruction) => instruction[5] !== null);
    // Without the binary, nothing says which of the host's lines they are.
    if (chained.length === 0) return () => hosts.has(id);
    const isCopy = (/** @type {Instruction} */ instruction) =>
      report.texts[instruction[5] ?? 0].split("\n").some((name) => names.has(name));
    const lines = new Set(chained.filter(isCopy).map((instruction) => instruction[4]));
    return (line) => lines.has(line);
  };
  const tests = new Map([...new Set(costs.map(([id]) => id))].map((id) => [id, testOf(id)]));
  return costs.filter(([id, line]) => tests.get(id)?.(line));
}

/** @type {(() => void) | undefined} */
let redrawLines;

on("figures", () => {
  const costs = (figures().sums?.lineCosts() ?? linesOfWholeRuns()).sort((a, b) => Math.abs(b[2]) - Math.abs(a[2]));
  let limit = FIRST_LINES;
  const body = arrowKeys(el("tbody"));
  const draw = () => {
    const found = foundLines(costs);
    fill(body, ...found.slice(0, limit).map((cost) => lineRow(cost, Math.abs(costs[0][2]))));
    fitNumbers(body);
    more.hidden = found.length <= limit;
  };
  const showMore = () => {
    limit *= 4;
    draw();
  };
  const more = button("more", showMore, "Show more");
  const titles = { Line: "wide", Function: "hosts", Self: "number metered", Weight: "number" };
  byId("lines").hidden = costs.length === 0;
  fill(byId("lines"), cardHead("Hottest lines"), tableOf(titles, body), more);
  redrawLines = draw;
  draw();
});
on("search", () => redrawLines?.());
