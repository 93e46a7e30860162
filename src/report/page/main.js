// The bar at the top, the keys that work anywhere, and the first drawing.

import "./changes.js";
import "./flame.js";
import "./lines.js";
import "./owners.js";
import "./summary.js";
import "./timeline.js";
import { readAddress } from "./address.js";
import { byId, el, fill, isTyping, offerThemes } from "./dom.js";
import { openFirstRow } from "./functions.js";
import { codeView } from "./inspector.js";
import { announce, firstState, hasProfile, on, page, report, selected, state } from "./state.js";
import { openBenchmark, suiteTable } from "./suite.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const eventList = /** @type {HTMLSelectElement} */ (byId("event"));
const isSuite = page.benchmarks.length > 1;

function showMeasure() {
  selected.figures = null;
  eventList.selectedIndex = state.measure;
  announce("outcome");
  if (!hasProfile()) return;
  announce("measure");
  announce("selection");
}

/** The table of a suite, a benchmark that has only its outcome, or one with a profile. The styles hide the rest. */
function showBenchmark() {
  const benchmark = state.benchmark === null ? null : page.benchmarks[state.benchmark];
  document.body.dataset.view = hasProfile() ? "profile" : benchmark ? "outcome" : "suite";
  const sides = [page.title, page.baseTitle && el("span", "faint", " against "), page.baseTitle];
  fill(byId("title"), ...(isSuite && benchmark ? [benchmark.name, " ", el("small", "", ...sides)] : sides));
  byId("all").hidden = !isSuite || !benchmark;
  searchBox.placeholder = searchBox.ariaLabel = `Search ${benchmark ? "functions" : "benchmarks"}`;
  fill(eventList, ...(hasProfile() ? report.measures : []).map(({ name }) => new Option(name)));
  eventList.hidden = eventList.length < 2;
  if (benchmark) suiteTable.mark(benchmark);
  announce("benchmark");
  showMeasure();
}

function showWarnings() {
  const asked = new URLSearchParams(location.hash.slice(1)).get("benchmark");
  const isUnknown = asked !== null && isSuite && state.benchmark === null;
  const warnings = [...(isUnknown ? [`This report has no benchmark named ${asked}.`] : []), ...page.warnings];
  byId("warnings").hidden = warnings.length === 0 || (isSuite && state.benchmark !== null);
  fill(byId("warnings"), ...warnings.map((warning) => el("p", "", warning)));
}

/** Redraws only what differs, so that Back leaves the tables as they were sorted. */
function followAddress() {
  const before = { ...state };
  readAddress();
  searchBox.value = state.search;
  showWarnings();
  if (state.benchmark !== before.benchmark) {
    showBenchmark();
    if (state.benchmark === null) return suiteTable.focus();
    byId("verdict").focus({ preventScroll: true });
    for (const scroller of [document.documentElement, document.querySelector("main")]) scroller?.scrollTo(0, 0);
    return;
  }
  if (!hasProfile()) return announce("benchmark-search");
  if (state.measure !== before.measure) return showMeasure();
  if (state.search !== before.search) announce("search");
  if (JSON.stringify(state.selection) !== JSON.stringify(before.selection)) return announce("selection");
  if (state.zoom !== before.zoom || state.leavesFirst !== before.leavesFirst) announce("zoom");
  announce("chosen");
}

/** @param {number} step */
function stepThroughSuite(step) {
  const next = (state.benchmark ?? -1) + step;
  if (next in page.benchmarks) openBenchmark(next);
}

/** @param {KeyboardEvent} event */
function pressAnywhere(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented || isTyping(event)) return;
  const { key } = event;
  const step = key === "n" || key === "]" ? 1 : -1;
  if (key === "/") {
    if (isSuite && state.benchmark !== null && !hasProfile()) openBenchmark(null);
    searchBox.select();
  } else if ((key === "n" || key === "p") && hasProfile()) codeView?.visitHotRow(step, true);
  else if (!isSuite) return;
  else if (["n", "p", "]", "["].includes(key)) stepThroughSuite(step);
  else if (state.benchmark === null && key === "ArrowDown") suiteTable.focus();
  else if (state.benchmark !== null && key === "b") openBenchmark(null);
  else return;
  event.preventDefault();
}

document.title = `${page.title} · pipa-db`;
document.body.classList.toggle("of-suite", isSuite);
byId("version").textContent = `pipa-db ${page.version}`;
byId("all").addEventListener("click", () => openBenchmark(null));
offerThemes();
addEventListener("keydown", pressAnywhere);

eventList.addEventListener("change", () => {
  // Each event has threads and slices of its own.
  Object.assign(state, { measure: eventList.selectedIndex, selection: firstState().selection });
  announce("moved");
  showMeasure();
});

searchBox.addEventListener("input", () => {
  state.search = searchBox.value.trim();
  announce("adjusted");
  announce(hasProfile() ? "search" : "benchmark-search");
});
searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Escape") searchBox.blur();
  else if (hasProfile()) event.key === "Enter" && openFirstRow();
  else if (event.key === "Enter") suiteTable.rows.values().next().value?.click();
  else if (event.key === "ArrowDown") suiteTable.focus();
});

addEventListener("popstate", followAddress);
on("address", followAddress);
readAddress();
searchBox.value = state.search;
showWarnings();
showBenchmark();
