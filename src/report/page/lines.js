// The hottest source lines, across functions.

import { arrowKeys, button, byId, cardHead, el, fill, item, meter, tableOf } from "./dom.js";
import { amount, functionLabel, percent } from "./format.js";
import { fileName } from "./numbers.js";
import { choose, figures, isFound, on, report, state } from "./state.js";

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

/** @type {(() => void) | undefined} */
let redrawLines;

on("figures", () => {
  const costs = (figures().sums?.lineCosts() ?? linesOfWholeRuns()).sort((a, b) => Math.abs(b[2]) - Math.abs(a[2]));
  let limit = FIRST_LINES;
  const body = arrowKeys(el("tbody"));
  const draw = () => {
    const isHostFound = new Map([...new Set(costs.map(([id]) => id))].map((id) => [id, isFound(id)]));
    const found = costs.filter(([id]) => isHostFound.get(id));
    fill(body, ...found.slice(0, limit).map((cost) => lineRow(cost, Math.abs(costs[0][2]))));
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
