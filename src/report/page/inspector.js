// All about the chosen function: its cost, history, callers, callees and code.

import { CodeView } from "./code.js";
import { arrowKeys, byId, el, fill, focusInView, item, tile } from "./dom.js";
import { amount, displayName, functionLabel, hasOwnSampleCount, moduleLabel, percent, signed } from "./format.js";
import { count, growth, sumOf } from "./numbers.js";
import { historyOf } from "./past.js";
import { wholeFigures } from "./selection.js";
import { choose, figures, measure, nameOf, on, report, state } from "./state.js";

const NEIGHBOURS = 200;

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
    const row = el(
      "li",
      "",
      el("span", "number", percent(weight, whole)),
      el("span", "number faint", amount(weight)),
      functionLabel(id),
    );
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
 * @param {FunctionFigures} own
 * @param {number} self
 * @param {number | null} total
 */
function callsOf({ callers, callees }, self, total) {
  if (measure().edges.length === 0) return null;
  const [called, calling] = [callers, callees].map((calls) => sumOf(calls.map(([, weight]) => weight)));
  const above = neighbours("Callers", callers, total ?? called);
  return el("div", "calls-pair", above, neighbours("Callees", callees, total ?? calling + self));
}

/**
 * @param {FunctionId} id
 * @param {FunctionFigures} own
 */
function codeOf(id, own) {
  const listing = report.listings[id];
  const hasCode = listing !== undefined && listing.lines.length + listing.instructions.length > 0;
  codeView = hasCode ? new CodeView(id, listing, own) : null;
  const isOnlyInBase = measure().diff?.functions.some((change) => change.id === id && change.head === 0);
  const command = `pipa-db annotate NAME ${isOnlyInBase ? report.baseTitle : report.title}`;
  const absent = [`This report holds the code of the costliest functions only: \`${command}\` shows any other.`];
  const ofBase = listing?.isOfBase
    ? [`Only ${report.baseTitle} met this function. This is its code and cost there.`]
    : [];
  const notes = [...ofBase, ...(listing?.notes ?? absent)].map((note) => el("p", "note", note));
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
  if (id === null) return fill(byId("inspector"));
  const { costs, diff, hasTotals, sums } = figures();
  const own = sums && !report.listings[id]?.isOfBase ? sums.ofFunction(id) : wholeFigures(id);
  const [, samples, self, total] = costs.find((row) => row[0] === id) ?? [id, 0, 0, null];
  const change = diff?.functions.find((one) => one.id === id);
  const tiles = el(
    "div",
    "tiles",
    tile("self", amount(self), percent(self)),
    total !== null && hasTotals && tile("total", amount(total), percent(total)),
    change
      ? tile(change.verdict, signed(change.head - change.base), growth(change.base, change.head), change.verdict)
      : hasOwnSampleCount() && tile(report.kind === "coverage" ? "calls" : "samples", count(samples)),
  );
  const declared = report.listings[id]?.declared;
  const where = el("p", "where", moduleLabel(id), declared && el("span", "faint", declared));
  const title = el("h2", "name", nameOf(id));
  title.tabIndex = -1;
  const hadFocus = byId("inspector").contains(document.activeElement);
  fill(
    byId("inspector"),
    el("div", "inspector-head", title, where, tiles),
    historyOf(id),
    callsOf(own, self, total),
    codeOf(id, own),
  );
  codeView?.draw();
  if (hadFocus) focusInView(title);
  byId("jump").textContent = `↓ ${displayName(id)}`;
}

on("figures", drawInspector);
on("chosen", drawInspector);
on("wanted", () => focusInView(codeView?.drawn.get(codeView.current)));

// In a narrow window the panes are stacked. A button leads down, so that the page never moves by itself.
byId("jump").addEventListener("click", () => {
  byId("inspector").scrollIntoView();
  focusInView(byId("inspector").querySelector("h2"));
});
const watchInspector = (/** @type {IntersectionObserverEntry[]} */ changes) => {
  byId("jump").hidden = changes[changes.length - 1].isIntersecting;
};
new IntersectionObserver(watchInspector).observe(byId("inspector"));
