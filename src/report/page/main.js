// The bar at the top, the keys that work anywhere, and the first drawing.

import "./changes.js";
import "./flame.js";
import "./functions.js";
import "./summary.js";
import "./timeline.js";
import { byId, el, fill } from "./dom.js";
import { codeView } from "./inspector.js";
import { announce, choose, isFound, measure, report, state } from "./state.js";

const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const eventList = /** @type {HTMLSelectElement} */ (byId("event"));

/** Takes the function from the address, so that Back and a shared link work. */
function followAddress() {
  const named = /^#\d+$/.test(location.hash) ? Number(location.hash.slice(1)) : null;
  const guilty = measure().diff?.lines.find(({ verdict }) => verdict === "slower");
  const isNamed = named !== null && named < report.functions.length;
  state.chosen = isNamed ? named : (guilty?.id ?? measure().costs[0]?.[0] ?? null);
  state.spot = isNamed ? {} : { file: guilty?.file, line: guilty?.headLine };
}

function switchTheme() {
  const root = document.documentElement;
  const isDark = (root.dataset.theme ?? (matchMedia("(prefers-color-scheme: dark)").matches && "dark")) === "dark";
  root.dataset.theme = isDark ? "light" : "dark";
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
byId("theme").addEventListener("click", switchTheme);
addEventListener("keydown", pressAnywhere);

eventList.append(...report.measures.map(({ name }) => new Option(name)));
eventList.hidden = report.measures.length < 2;
eventList.addEventListener("change", () => {
  state.measure = eventList.selectedIndex;
  announce("measure");
});

searchBox.addEventListener("input", () => {
  state.search = searchBox.value.trim().toLowerCase();
  announce("search");
});
searchBox.addEventListener("keydown", ({ key }) => {
  const first = key === "Enter" && measure().costs.find(([id]) => isFound(id));
  if (first) choose(first[0]);
  if (first || key === "Escape") searchBox.blur();
});

addEventListener("popstate", () => {
  followAddress();
  announce("chosen");
});
followAddress();
announce("measure");
