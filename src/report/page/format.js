// The figures and names of the event and the functions that are shown.

import { el } from "./dom.js";
import { inUnit, shareOf, shortName, signedInUnit } from "./numbers.js";
import { figures, hueOf, moduleOf, nameOf } from "./state.js";

/** @param {number} weight */
export function amount(weight) {
  return inUnit(weight, figures().unit);
}

/** @param {number} delta */
export function signed(delta) {
  return signedInUnit(delta, figures().unit);
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function percent(part, whole = figures().weight) {
  return shareOf(part, whole);
}

/** In a profile of bare counts, such as folded stacks, the weight is the number of samples. */
export function hasOwnSampleCount() {
  return figures().name !== "samples";
}

/** @param {FunctionId} id */
export function displayName(id) {
  const isUnknown = nameOf(id) === "[unknown]" && moduleOf(id) !== "[unknown]";
  return isUnknown ? `[unknown] in ${moduleOf(id)}` : shortName(nameOf(id));
}

/** @param {FunctionId} id */
export function functionLabel(id) {
  const label = el("span", "name", displayName(id));
  label.title = nameOf(id);
  return label;
}

/** @param {FunctionId} id */
export function moduleLabel(id) {
  const label = el("span", "module", moduleOf(id));
  label.style.setProperty("--hue", String(hueOf(id)));
  return label;
}
