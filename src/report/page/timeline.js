// Samples over time, a row for each thread.

import { byId, cardHead, el, fill, hideTip, showTip, svg } from "./dom.js";
import { amount, percent, shortName } from "./format.js";
import { choose, measure, nameOf, on, report } from "./state.js";

const TICKS = 4;

/** @param {number[]} weights */
function sumOf(weights) {
  return weights.reduce((sum, weight) => sum + weight, 0);
}

/**
 * @param {Thread} thread
 * @param {number} sliceNs
 * @param {number} tallest
 */
function threadChart({ name, weights, hottest }, sliceNs, tallest) {
  const outline = weights.map((weight, slice) => `V${1 - Math.max(0, weight) / tallest}H${slice + 1}`).join("");
  const shape = { viewBox: `0 0 ${weights.length} 1`, preserveAspectRatio: "none", role: "img", "aria-label": name };
  const chart = svg("svg", shape, svg("path", { d: `M0 1${outline}V1Z` }));
  /** @param {MouseEvent} event */
  const sliceAt = ({ clientX }) => {
    const { left, width } = chart.getBoundingClientRect();
    return Math.max(0, Math.min(weights.length - 1, Math.floor(((clientX - left) / width) * weights.length)));
  };
  chart.addEventListener("mousemove", (event) => {
    const slice = sliceAt(event);
    const [id, from] = [hottest[slice], amount(slice * sliceNs, "nanoseconds")];
    const when = el(
      "div",
      "",
      el("b", "", amount(weights[slice])),
      ` in ${amount(sliceNs, "nanoseconds")} from ${from}`,
    );
    showTip(event, when, id !== null && el("div", "name", `most in ${shortName(nameOf(id))}`));
  });
  chart.addEventListener("mouseleave", hideTip);
  chart.addEventListener("click", (event) => {
    const id = hottest[sliceAt(event)];
    if (id !== null) choose(id);
  });
  return chart;
}

function drawTimeline() {
  const { timeline } = measure();
  byId("timeline").hidden = report.kind === "coverage";
  if (typeof timeline === "string") {
    fill(byId("timeline"), cardHead("Over time"), el("p", "empty", timeline));
    return;
  }
  const { run, sliceNs, threads } = timeline;
  const tallest = Math.max(1, ...threads.flatMap(({ weights }) => weights));
  const all = sumOf(threads.map(({ weights }) => sumOf(weights)));
  const rows = threads.map((thread) =>
    el(
      "div",
      "thread",
      el("span", "who", thread.name, thread.tid !== null && el("small", "", ` ${thread.tid}`)),
      el("span", "number", percent(sumOf(thread.weights), all)),
      threadChart(thread, sliceNs, tallest),
    ),
  );
  const span = sliceNs * threads[0].weights.length;
  const ticks = Array.from({ length: TICKS + 1 }, (_, tick) =>
    el("span", "", amount((span * tick) / TICKS, "nanoseconds")),
  );
  const head = cardHead("Over time", el("span", "hint", run === report.title ? "by thread" : `by thread, in ${run}`));
  fill(byId("timeline"), head, el("div", "threads", ...rows), el("div", "axis", ...ticks));
}

on("measure", drawTimeline);
