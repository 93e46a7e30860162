// The rows of a listing. Stretches without cost are folded, and rows are drawn only as they come near the view.

import { el, fill, item } from "./dom.js";

/** In a listing longer than this, long stretches without cost are folded. */
const SHORT_LISTING = 120;
const KEPT_AROUND = 4;
const BLOCK_ROWS = 40;
const LINE_HEIGHT = 19;

/**
 * @typedef {object} CodeRow
 * @property {boolean} matters Whether it is never folded.
 * @property {() => HTMLElement[]} draw
 */

export class Sheet {
  /**
   * What the blocks that are not drawn yet will hold.
   * @type {Map<Element, CodeRow["draw"][]>}
   */
  waiting = new Map();

  /**
   * @param {HTMLElement} list The element that scrolls.
   * @param {CodeRow[]} rows
   * @param {number[][]} unfolded The first row of each fold that was opened, and the row after its last.
   * @param {(rows: number[]) => void} unfold
   */
  constructor(list, rows, unfolded, unfold) {
    this.list = list;
    this.blocks = Array.from({ length: Math.ceil(rows.length / BLOCK_ROWS) }, () => el("div"));
    for (const block of this.blocks) this.waiting.set(block, []);
    /** @param {number} at */
    const isKept = (at) =>
      unfolded.some(([first, end]) => first <= at && at < end) ||
      rows.slice(Math.max(0, at - KEPT_AROUND), at + KEPT_AROUND + 1).some((row) => row.matters);
    for (let at = 0; at < rows.length; ) {
      let end = at;
      while (rows.length > SHORT_LISTING && end < rows.length && !isKept(end)) end++;
      const [first, isFolded] = [at, end - at > KEPT_AROUND];
      const fold = () => [item(el("div", "fold", `⋯ ${end - first} more without cost`), () => unfold([first, end]))];
      this.waiting.get(this.blockOf(at))?.push(isFolded ? fold : rows[at].draw);
      at = isFolded ? end : at + 1;
    }
    const drawNear = (/** @type {IntersectionObserverEntry[]} */ changes) => {
      for (const { target, isIntersecting } of changes) if (isIntersecting) this.draw(target);
    };
    const watcher = new IntersectionObserver(drawNear, { root: list, rootMargin: "400px 0px" });
    for (const block of this.blocks) {
      block.style.height = `${(this.waiting.get(block)?.length ?? 0) * LINE_HEIGHT}px`;
      watcher.observe(block);
    }
    // Home and End lead to these.
    for (const block of [...this.blocks.slice(0, 1), ...this.blocks.slice(-1)]) this.draw(block);
    fill(list, el("div", "sheet", ...this.blocks));
  }

  /** @param {number} row */
  blockOf(row) {
    return this.blocks[Math.floor(row / BLOCK_ROWS)];
  }

  /** @param {Element} block */
  draw(block) {
    const parts = this.waiting.get(block);
    if (!parts) return;
    this.waiting.delete(block);
    block.removeAttribute("style");
    block.append(...parts.flatMap((part) => part()));
  }

  /**
   * The block at the top of the view, and how far into it. Unlike a distance, that holds whichever blocks are drawn.
   * @returns {Scroll}
   */
  scroll() {
    const block = Math.max(
      0,
      this.blocks.findLastIndex(({ offsetTop }) => offsetTop <= this.list.scrollTop),
    );
    return [block, this.list.scrollTop - this.blocks[block].offsetTop];
  }

  /** @param {Scroll} scroll */
  scrollTo([block, offset]) {
    for (const near of this.blocks.slice(block, block + 3)) this.draw(near);
    this.list.scrollTop = (this.blocks[block]?.offsetTop ?? 0) + offset;
  }
}
