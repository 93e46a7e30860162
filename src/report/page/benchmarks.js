// A table of benchmarks that follows a search, on either page. It draws only its first rows, as there may be thousands.

import { arrowKeys, button, cardHead, el, fill, focusInView, item, tableOf } from "./dom.js";
import { count } from "./numbers.js";

const FIRST_BENCHMARKS = 100;

/** @template {{name: string}} Entry */
export class BenchmarkTable {
  limit = FIRST_BENCHMARKS;
  search = "";
  /** @type {Entry[]} */
  entries = [];
  /** @type {Entry | undefined} */
  chosen;
  /** @type {Map<Entry, HTMLElement>} */
  rows = new Map();
  status = el("span", "hint");
  body = arrowKeys(el("tbody"));
  more = button("more", () => this.showMore(), "Show more");

  /**
   * @param {Record<string, string>} titles The classes of each column after the name, by its title.
   * @param {(entry: Entry) => Content[]} cellsOf
   * @param {(entry: Entry) => void} open
   */
  constructor(titles, cellsOf, open) {
    this.classes = Object.values(titles);
    this.cellsOf = cellsOf;
    this.open = open;
    const rows = el("div", "scroller", tableOf({ Benchmark: "wide", ...titles }, this.body), this.more);
    this.parts = [cardHead("Benchmarks", this.status), rows];
  }

  /** The name must hold each word of the search. */
  found() {
    const words = this.search.toLowerCase().split(/\s+/);
    return this.entries.filter(({ name }) => words.every((word) => name.toLowerCase().includes(word)));
  }

  /**
   * @param {Entry[]} entries
   * @param {string} search
   * @param {string} summary
   */
  show(entries, search, summary) {
    const isSame = search === this.search && entries === this.entries;
    Object.assign(this, { entries, search });
    this.status.textContent = search ? `${count(this.found().length)} found among ${count(entries.length)}` : summary;
    if (!isSame) this.draw();
  }

  showMore() {
    this.limit *= 4;
    this.draw();
  }

  draw() {
    const found = this.found();
    const row = (/** @type {Entry} */ entry) => {
      const cells = this.cellsOf(entry).map((content, column) => el("td", this.classes[column], content));
      return item(el("tr", "", el("td", "wide", el("span", "name", entry.name)), ...cells), () => this.open(entry));
    };
    this.rows = new Map(found.slice(0, this.limit).map((entry) => [entry, row(entry)]));
    fill(this.body, ...this.rows.values());
    this.more.hidden = found.length <= this.limit;
    this.mark(this.chosen);
  }

  /** @param {Entry | undefined} chosen */
  mark(chosen) {
    this.chosen = chosen;
    for (const [entry, row] of this.rows) row.classList.toggle("chosen", entry === chosen);
  }

  /** Moves the focus to the chosen row, or else to the first. */
  focus() {
    focusInView((this.chosen && this.rows.get(this.chosen)) ?? this.rows.values().next().value);
  }
}
