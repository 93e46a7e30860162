// The totals, where the runs came from, and how far to trust them.

import { byId, el, fill, tile } from "./dom.js";
import { amount, hasOwnSampleCount, signed } from "./format.js";
import { count, growth } from "./numbers.js";
import { figures, measure, on, report } from "./state.js";

/** @param {Warning} warning */
function warningRow({ kind, module, count: affected, message }) {
  const subject = el("div", "", el("span", "tag", kind.replaceAll("_", " ")));
  const extent = el("span", "number", affected ? count(affected) : null);
  extent.title = "samples affected";
  return el("li", "", subject, extent, el("span", "", module && el("b", "", `${module}: `), message));
}

function trust() {
  const compared = (measure().diff?.warnings ?? []).map((message) => ({
    kind: "comparison",
    module: null,
    count: null,
    message,
  }));
  const warnings = [...compared, ...report.warnings];
  if (warnings.length === 0) return el("p", "trust clean", "No warnings: nothing was lost, cut or left unnamed.");
  const kinds = [...new Set(warnings.map(({ kind }) => kind.replaceAll("_", " ")))].join(", ");
  const title = el("b", "", warnings.length === 1 ? "1 warning" : `${warnings.length} warnings`);
  return el(
    "details",
    "trust",
    el("summary", "", title, el("span", "", kinds)),
    el("ul", "", ...warnings.map(warningRow)),
  );
}

function drawSummary() {
  const { name, weight, samples, complete, functionCount, diff, sums } = figures();
  const tiles = el(
    "div",
    "tiles",
    tile(sums ? `${name}, selected` : name, amount(weight)),
    diff && tile("change in the samples", signed(weight - diff.baseWeight), growth(diff.baseWeight, weight)),
    hasOwnSampleCount() && tile(report.kind === "coverage" ? "calls" : "samples", count(samples)),
    tile("functions", count(functionCount)),
    complete !== null && tile("whole stacks", `${complete.toFixed(1)}%`),
  );
  // A selection is of one run, and no mean.
  const applying = report.facts.filter(([label]) => !(sums && ["weights", "base"].includes(label)));
  const facts = applying.map(([label, value]) => {
    const fact = el("div", "", el("dt", "", label), el("dd", "", value));
    fact.title = value;
    return fact;
  });
  fill(byId("summary"), tiles, el("dl", "facts", ...facts), trust());
}

on("figures", drawSummary);
