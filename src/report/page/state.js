// The report's data, and what the reader has chosen in it.

import { byId } from "./dom.js";

/** @type {PageData} */
export const page = JSON.parse(byId("data").textContent ?? "");

/**
 * The profile of the benchmark that is open. Nothing reads it unless `hasProfile()`.
 * @type {ReportData}
 */
export let report;

/** @returns {State} */
export function firstState() {
  return {
    benchmark: null,
    measure: 0,
    chosen: null,
    spot: {},
    opened: [],
    unfolded: [],
    showsInstructions: false,
    leavesFirst: false,
    zoom: "",
    selection: { thread: null, slices: null },
    search: "",
  };
}

export const state = firstState();

/** The figures of the chosen thread and time, once they are added up. */
export const selected = { figures: /** @type {Figures | null} */ (null) };

/**
 * `address` is an address that the page has yet to follow. `benchmark` is another benchmark or their table, and
 * `outcome` is that or a new event. `measure` is a new event of a profile, and `figures` is that or a new selection.
 * `wanted` asks for the chosen code to be brought into view. `moved` is a step that Back undoes, and `adjusted` a
 * smaller one.
 * @typedef {"address" | "benchmark" | "benchmark-search" | "outcome" | "measure" | "figures" | "selection" | "chosen"
 *   | "wanted" | "zoom" | "search" | "moved" | "adjusted"} Topic
 */

const announcer = new EventTarget();

/**
 * @param {Topic} topic
 * @param {() => void} react
 */
export function on(topic, react) {
  announcer.addEventListener(topic, react);
}

/** @param {Topic} topic */
export function announce(topic) {
  announcer.dispatchEvent(new Event(topic));
}

/** @param {number | null} position */
export function setBenchmark(position) {
  state.benchmark = position;
  report = page.benchmarks[position ?? -1]?.profile ?? report;
}

export function hasProfile() {
  return Boolean(page.benchmarks[state.benchmark ?? -1]?.profile);
}

/**
 * Where the report has the line that a paragraph is about. Of the functions that it was inlined into, it is the one where it costs most.
 * @param {Paragraph} paragraph
 * @returns {{id: FunctionId, spot: Spot} | undefined}
 */
export function findLine({ place, lines: quoted }) {
  if (place === null) return;
  const [file, line] = place;
  // A cause names a file as the repository does, and the code as the compiler saw it.
  const isFile = (/** @type {string} */ path) => path === file || path.endsWith(`/${file}`);
  // Two folders may have a file of one name, so the line must also read as it is quoted. Long lines are cut differently.
  const start = (/** @type {string} */ text) => text.replace(/\s/g, "").slice(0, 80);
  const isQuoted = (/** @type {string | null} */ source) =>
    source === null || quoted.length === 0 || quoted.some(([, text]) => start(text) === start(source));
  const found = Object.entries(report.listings).flatMap(([id, listing]) => {
    const own = listing?.isOfBase ? [] : (listing?.lines ?? []);
    const copies = own.filter(
      ([path, number, source]) => number === line && isFile(report.texts[path]) && isQuoted(source),
    );
    return copies.map(([path, , , , , total]) => ({
      id: Number(id),
      spot: { file: report.texts[path], line },
      // A listing also has the lines around its own, which have no code in it.
      cost: total.length > 0 ? Math.abs(total[state.measure]) : -1,
    }));
  });
  return found.sort((a, b) => b.cost - a.cost)[0];
}

export function measure() {
  return report.measures[state.measure];
}

/** @returns {Figures} */
export function figures() {
  return selected.figures ?? measure();
}

/**
 * @param {FunctionId} id
 * @param {Spot} spot
 */
export function choose(id, spot = {}) {
  Object.assign(state, { chosen: id, spot, opened: [], unfolded: [] });
  announce("moved");
  announce("chosen");
}

/** @param {FunctionId} id */
export function nameOf(id) {
  return report.functions[id][0];
}

/** @param {FunctionId} id */
export function moduleOf(id) {
  return report.modules[report.functions[id][1]];
}

/** @param {string} text */
function plain(text) {
  return text.toLowerCase().replaceAll("(anonymous namespace)::", "");
}

let searched = { text: "", pieces: [""] };

/**
 * An ellipsis stands for anything, so that a name is found as it is printed.
 * @param {FunctionId} id
 */
export function isFound(id) {
  if (state.search === "") return true;
  if (searched.text !== state.search) searched = { text: state.search, pieces: plain(state.search).split(/…|\.{3}/) };
  const text = plain(`${nameOf(id)}${nameOf(id) === "[unknown]" ? " in " : "\n"}${moduleOf(id)}`);
  let from = 0;
  return searched.pieces.every((piece) => {
    const at = text.indexOf(piece, from);
    from = at + piece.length;
    return at >= 0;
  });
}

const HUES = [52, 240, 160, 300, 200, 15, 130, 270, 340];

/**
 * A module keeps its hue throughout the page. Modules are numbered by cost, so the costliest differ most.
 * @param {FunctionId} id
 */
export function hueOf(id) {
  return HUES[report.functions[id][1] % HUES.length];
}
