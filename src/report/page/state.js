// The report's data, and what the reader has chosen in it.

import { byId } from "./dom.js";

/** @type {ReportData} */
export const report = JSON.parse(byId("data").textContent ?? "");

export const state = {
  /** A position in `report.measures`. */
  measure: 0,
  /** @type {FunctionId | null} */
  chosen: null,
  /** @type {Spot} */
  spot: {},
  /** In lower case. */
  search: "",
};

/** @typedef {"measure" | "chosen" | "search"} Topic */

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

/**
 * @param {FunctionId} id
 * @param {Spot} spot
 */
export function choose(id, spot = {}) {
  if (id !== state.chosen) history.pushState(null, "", `#${id}`);
  state.chosen = id;
  state.spot = spot;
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

/** @param {FunctionId} id */
export function isFound(id) {
  return nameOf(id).toLowerCase().includes(state.search) || moduleOf(id).toLowerCase().includes(state.search);
}

const HUES = [52, 240, 160, 300, 200, 15, 130, 270, 340];

/**
 * A module keeps its hue throughout the page. Modules are numbered by cost, so the costliest differ most.
 * @param {FunctionId} id
 */
export function hueOf(id) {
  return HUES[report.functions[id][1] % HUES.length];
}
