// The bar at the top, the keys that work anywhere, and the first drawing.

import "./changes.js";
import "./flame.js";
import "./lines.js";
import "./summary.js";
import "./timeline.js";
import { readAddress } from "./address.js";
import { byId, el, fill, offerThemes } from "./dom.js";
import { openFirstRow } from "./functions.js";
import { codeView } from "./inspector.js";
import { announce, firstState, report, selected, state } from "./state.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const eventList = /** @type {HTMLSelectElement} */ (byId("event"));

function showMeasure() {
  selected.figures = null;
  eventList.selectedIndex = state.measure;
  announce("measure");
  announce("selection");
}

/** Redraws only what differs, so that Back leaves the tables as they were sorted. */
function followAddress() {
  const before = { ...state };
  readAddress();
  searchBox.value = state.search;
  if (state.measure !== before.measure) return showMeasure();
  if (state.search !== before.search) announce("search");
  if (JSON.stringify(state.selection) !== JSON.stringify(before.selection)) return announce("selection");
  if (state.zoom !== before.zoom || state.leavesFirst !== before.leavesFirst) announce("zoom");
  announce("chosen");
}

/** @param {KeyboardEvent} event */
function pressAnywhere(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target === searchBox || event.target === eventList)
    return;
  if (event.key === "/") searchBox.select();
  else if (event.key === "n" || event.key === "p") codeView?.visitHotRow(event.key === "n" ? 1 : -1, true);
  else return;
  event.preventDefault();
}

document.title = `${report.title} · pipa-db`;
fill(byId("title"), report.title, report.baseTitle && el("span", "faint", " against "), report.baseTitle);
byId("version").textContent = `pipa-db ${report.version}`;
offerThemes();
addEventListener("keydown", pressAnywhere);

eventList.append(...report.measures.map(({ name }) => new Option(name)));
eventList.hidden = report.measures.length < 2;
eventList.addEventListener("change", () => {
  // Each event has threads and slices of its own.
  Object.assign(state, { measure: eventList.selectedIndex, selection: firstState().selection });
  announce("moved");
  showMeasure();
});

searchBox.addEventListener("input", () => {
  state.search = searchBox.value.trim();
  announce("adjusted");
  announce("search");
});
searchBox.addEventListener("keydown", (event) => {
  if (event.key === "Enter") openFirstRow();
  if (event.key === "Escape") searchBox.blur();
});

addEventListener("popstate", followAddress);
readAddress();
searchBox.value = state.search;
showMeasure();
