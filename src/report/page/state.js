// The report's data, and what the reader has chosen in it.

import { byId } from "./dom.js";

/** @type {ReportData} */
export const report = JSON.parse(byId("data").textContent ?? "");

/** @returns {State} */
export function firstState() {
  return {
    measure: 0,
    chosen: null,
    spot: {},
    opened: [],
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
 * `measure` is a new event, and `figures` is that or a new selection. `moved` is a step that Back undoes, and
 * `adjusted` a smaller one.
 * @typedef {"measure" | "figures" | "selection" | "chosen" | "zoom" | "search" | "moved" | "adjusted"} Topic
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
  Object.assign(state, { chosen: id, spot, opened: [] });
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
