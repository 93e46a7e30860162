// The function table, which sorts and follows the search.

import { arrowKeys, button, byId, cardHead, el, fill, fitNumbers, focusInView, item, meter } from "./dom.js";
import { amount, functionLabel, hasOwnSampleCount, moduleLabel, percent, signed } from "./format.js";
import { count } from "./numbers.js";
import { choose, figures, isFound, moduleOf, nameOf, on, report, state } from "./state.js";

const PAGE = 100;

/**
 * @typedef {object} Column
 * @property {string} title
 * @property {string} classes
 * @property {(row: CostRow) => number | string} key
 * @property {(row: CostRow) => Content[]} cell
 */

/**
 * @param {FunctionId} id
 * @param {FunctionId | undefined} host
 * @returns {host is FunctionId}
 */
function isInlined(id, host) {
  return host !== undefined && host !== id;
}

/** @param {CostRow} row */
function openRow([id, , , , host]) {
  if (isInlined(id, host)) choose(host, { inlined: nameOf(id) });
  else choose(id);
}

/** A search finds inlined functions too, whose cost is part of their hosts'. */
function foundRows() {
  const { costs, inlined } = figures();
  return [...costs, ...(state.search ? inlined : [])].filter(([id]) => isFound(id));
}

/** @returns {Column[]} */
function tableColumns() {
  const { name, costs, diff, hasTotals } = figures();
  const largest = Math.abs(costs[0]?.[2] ?? 0);
  const changes = new Map(diff?.functions.map((change) => [change.id, change]));
  /** @param {CostRow} row */
  const delta = ([id]) => (changes.get(id)?.head ?? 0) - (changes.get(id)?.base ?? 0);
  /** @type {(Column | false)[]} */
  const columns = [
    {
      title: "Function",
      classes: "wide",
      key: ([id]) => nameOf(id),
      cell: ([id, , , , host]) => [functionLabel(id), isInlined(id, host) && el("span", "tag", "inlined")],
    },
    { title: "Module", classes: "modules", key: ([id]) => moduleOf(id), cell: ([id]) => [moduleLabel(id)] },
    {
      title: "Self",
      classes: "number metered",
      key: (row) => Math.abs(row[2]),
      cell: (row) => [meter(row[2] / largest), percent(row[2])],
    },
    hasTotals && {
      title: "Total",
      classes: "number",
      key: (row) => row[3] ?? 0,
      cell: (row) => [percent(row[3] ?? 0)],
    },
    { title: name, classes: "number weights", key: (row) => row[2], cell: (row) => [amount(row[2])] },
    hasOwnSampleCount() && {
      title: report.kind === "coverage" ? "Calls" : "Samples",
      classes: "number counts faint",
      key: (row) => row[1],
      cell: (row) => [count(row[1])],
    },
    diff !== null && {
      title: "Change",
      classes: "number deltas",
      key: delta,
      cell: (row) => [delta(row) !== 0 && el("span", changes.get(row[0])?.verdict, signed(delta(row)))],
    },
  ];
  return columns.filter((column) => column !== false);
}

class FunctionTable {
  columns = tableColumns();
  sorted = this.columns[2];
  descending = true;
  limit = PAGE;
  /** @type {Map<CostRow, HTMLElement>} */
  rows = new Map();
  status = el("span", "hint");
  body = arrowKeys(el("tbody"));
  heads = this.columns.map((column) =>
    el(
      "th",
      column.classes,
      button("", () => this.sortBy(column), column.title),
    ),
  );
  more = button(
    "more",
    () => {
      this.limit *= 4;
      this.draw();
    },
    "Show more",
  );

  /** @param {Column} column */
  sortBy(column) {
    this.descending = column === this.sorted ? !this.descending : column.classes.includes("number");
    this.sorted = column;
    this.draw();
  }

  draw() {
    const { costs, functionCount } = figures();
    const sign = this.descending ? -1 : 1;
    const found = foundRows().map((row) => ({ row, key: this.sorted.key(row) }));
    found.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key ? -sign : sign));
    this.rows = new Map(found.slice(0, this.limit).map(({ row }) => [row, this.row(row)]));
    this.body.replaceChildren(...this.rows.values());
    fitNumbers(this.body);
    this.heads.forEach((head, index) => {
      head.ariaSort = this.columns[index] !== this.sorted ? null : this.descending ? "descending" : "ascending";
    });
    const all = costs.length < functionCount ? `the costliest ${count(costs.length)}` : count(costs.length);
    this.status.textContent = state.search ? `${count(found.length)} found among ${all}` : all;
    this.more.hidden = found.length <= this.limit;
    this.mark();
  }

  /** @param {CostRow} row */
  row(row) {
    const cells = this.columns.map(({ classes, cell }) => el("td", classes, ...cell(row)));
    return item(el("tr", "", ...cells), () => openRow(row));
  }

  mark() {
    for (const [[id], row] of this.rows) row.classList.toggle("chosen", id === state.chosen);
  }
}

/** @type {FunctionTable | undefined} */
let table;

/** Opens the first row of the table, and moves the focus to it. */
export function openFirstRow() {
  const row = table?.rows.values().next().value;
  row?.click();
  focusInView(row);
}

on("figures", () => {
  table = new FunctionTable();
  const grid = el("table", "", el("thead", "", el("tr", "", ...table.heads)), table.body);
  fill(byId("functions"), cardHead("Functions", table.status), grid, table.more);
  table.draw();
});
on("search", () => table?.draw());
on("chosen", () => table?.mark());
