// A function's annotated source and instructions.

import { keepScroll, keptScroll } from "./address.js";
import { arrowKeys, el, focusInView, item, toggle } from "./dom.js";
import { amount, percent, signed } from "./format.js";
import { fileName, shortName } from "./numbers.js";
import { Sheet } from "./sheet.js";
import { announce, choose, figures, nameOf, report, state } from "./state.js";

/** A line's change that may be noise is shown only above this part of the function's self cost. */
const LEAST_NOISE = 0.01;
/** Calls below this part of the function's total are mostly interrupts, and are not shown. */
const LEAST_CALLS = 0.005;
const TOKENS =
  /(\/\/.*|\/\*.*?(?:\*\/|$)|^\s*\*+(?:\s.*|\/|$))|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])'|\b\d[\w.]*)|\b(if|else|for|while|do|loop|match|switch|case|default|return|break|continue|goto|fn|func|def|let|mut|pub|impl|struct|class|enum|static|const|inline|unsafe|template|typedef|sizeof|new|in|as)\b/g;

/** @param {string} source */
function highlighted(source) {
  const code = el("code");
  let end = 0;
  for (const token of source.matchAll(TOKENS)) {
    const kind = token[1] ? "comment" : token[2] ? "literal" : "keyword";
    code.append(source.slice(end, token.index), el("span", kind, token[0]));
    end = token.index + token[0].length;
  }
  code.append(source.slice(end));
  return code;
}

export class CodeView {
  list = arrowKeys(el("div", "listing"));
  /** @type {Sheet | undefined} */
  sheet;
  /**
   * Positions of lines or instructions, the hottest first.
   * @type {number[]}
   */
  costly = [];
  /** @type {Map<number, HTMLElement>} */
  drawn = new Map();
  visited = -1;

  /**
   * @param {FunctionId} id
   * @param {Listing} listing
   * @param {FunctionFigures} own
   */
  constructor(id, listing, own) {
    this.listing = listing;
    this.own = own;
    this.whole = own.self;
    const changes = (figures().diff?.lines ?? []).filter(
      (change) =>
        change.id === id &&
        (change.verdict !== "noise" || Math.abs(change.head - change.base) > LEAST_NOISE * this.whole),
    );
    this.changes = new Map(
      changes.map((change) => [`${change.file}:${listing.isOfBase ? change.baseLine : change.headLine}`, change]),
    );
    this.modes = [listing.lines.length > 0 && "Source", listing.instructions.length > 0 && "Instructions"].filter(
      (mode) => mode !== false,
    );
    this.current = this.lineToOpen();
    const weights = [
      ...listing.lines.map((_, at) => own.lineSelf(at)),
      ...listing.instructions.map((_, at) => own.instructionSelf(at)),
    ];
    this.largest = weights.reduce((most, weight) => Math.max(most, Math.abs(weight)), 0);
    const widest = listing.lines.reduce((most, _, at) => Math.max(most, Math.abs(own.lineTotal(at))), this.largest);
    this.list.style.setProperty("--figure", `${amount(widest).length}ch`);
    this.leastCalls = LEAST_CALLS * Math.abs(figures().costs.find((row) => row[0] === id)?.[3] ?? 0);
    this.list.addEventListener("scrollend", () => keepScroll(this.sheet?.scroll()));
  }

  /** @param {number} line */
  inCalls(line) {
    const weight = this.own.lineTotal(line) - this.own.lineSelf(line);
    return Math.abs(weight) > this.leastCalls ? weight : 0;
  }

  /** The line that was asked for, or the hottest of the inlined function that was, or else the hottest. */
  lineToOpen() {
    const { lines, instructions } = this.listing;
    const { inlined, file, line } = state.spot;
    const asked = lines.findIndex((one) => report.texts[one[0]] === file && one[1] === line);
    if (asked >= 0) return asked;
    const copies = instructions.filter(
      ([, , , , , chain]) => chain !== null && report.texts[chain].split("\n").includes(inlined ?? ""),
    );
    const within = new Set(copies.map((instruction) => instruction[4]));
    const candidates = [...lines.keys()].filter((index) => within.size === 0 || within.has(index));
    /** @param {number} index */
    const heat = (index) => Math.abs(this.whole === 0 ? this.own.lineTotal(index) : this.own.lineSelf(index));
    return candidates.reduce((best, index) => (heat(index) > heat(best) ? index : best), candidates[0]);
  }

  controls() {
    const switchTo = (/** @type {string} */ mode) => {
      Object.assign(state, { showsInstructions: mode === "Instructions", unfolded: [] });
      announce("adjusted");
      keepScroll(undefined);
      this.draw();
    };
    return this.modes.length > 1 && toggle(this.modes, this.modes[Number(state.showsInstructions)], switchTo);
  }

  draw() {
    const { lines, instructions } = this.listing;
    const isSource = (this.modes[Number(state.showsInstructions)] ?? this.modes[0]) === "Source";
    const heats = (isSource ? lines : instructions).map((_, at) =>
      Math.abs(isSource ? this.own.lineSelf(at) : this.own.instructionSelf(at)),
    );
    this.costly = [...heats.keys()].filter((at) => heats[at] > 0).sort((a, b) => heats[b] - heats[a]);
    [this.drawn, this.visited] = [new Map(), -1];
    const rows = isSource
      ? lines.map((_, index) => ({
          matters:
            [this.current, ...state.opened].includes(index) ||
            index in this.listing.edits ||
            report.kind === "coverage" ||
            this.own.lineSelf(index) !== 0 ||
            this.own.lineTotal(index) !== 0,
          draw: () => this.sourceRows(index),
        }))
      : instructions.map((_, index) => ({
          matters: this.own.instructionSelf(index) !== 0,
          draw: () => this.interleavedRows(index),
        }));
    this.list.classList.toggle(
      "calling",
      report.kind === "coverage" || lines.some((_, line) => this.inCalls(line) !== 0),
    );
    this.list.classList.toggle("compared", isSource && this.changes.size > 0);
    this.sheet = new Sheet(this.list, rows, state.unfolded, (fold) => this.unfold(fold));
    const kept = keptScroll();
    if (kept) this.sheet.scrollTo(kept);
    else if (isSource) this.reveal(this.current);
    else this.visitHotRow(1, false);
  }

  /** @param {number[]} fold */
  unfold(fold) {
    state.unfolded = [...state.unfolded, fold];
    this.keepPlace(null);
    this.list.focus({ preventScroll: true });
    this.draw();
  }

  /** @param {number} index */
  reveal(index) {
    this.sheet?.draw(this.sheet.blockOf(index));
    const row = this.drawn.get(index);
    if (row) this.list.scrollTop = row.offsetTop - this.list.clientHeight / 3;
    return row;
  }

  /**
   * Steps through the rows from the hottest down.
   * @param {number} step
   * @param {boolean} takeFocus
   */
  visitHotRow(step, takeFocus) {
    if (this.costly.length === 0) return;
    this.visited = (Math.max(this.visited + step, -1) + this.costly.length) % this.costly.length;
    const row = this.reveal(this.costly[this.visited]);
    if (takeFocus) focusInView(row);
  }

  /**
   * @param {string} classes
   * @param {number} weight
   * @param {Content[]} content
   */
  costRow(classes, weight, ...content) {
    const share = el("span", "share", weight !== 0 && percent(weight, this.whole));
    const row = el("div", `row ${classes}`, share, el("span", "weight", weight !== 0 && amount(weight)), ...content);
    row.tabIndex = -1;
    if (weight === 0) return row;
    share.title = amount(weight);
    row.style.setProperty("--heat", String(Math.min(1, Math.abs(weight / this.largest)) ** 0.7));
    row.classList.toggle("hot", Math.abs(weight) >= 0.05 * Math.abs(this.whole));
    return row;
  }

  /** @param {number} index */
  sourceRows(index) {
    const { lines } = this.listing;
    const [file, number, source, approximate, self] = lines[index];
    const [weight, before] = [this.own.lineSelf(index), lines[index - 1]];
    const inCalls = this.inCalls(index);
    const edit = this.listing.edits[index];
    const mark = edit?.isAdded ? "added" : typeof edit?.oldText === "string" ? "edited" : "";
    const change = this.changes.get(`${report.texts[file]}:${number}`);
    const isCounted = report.kind === "coverage" && self.length > 0;
    const row = this.costRow(
      `line ${mark}${isCounted && weight === 0 ? " unexecuted" : ""}`,
      weight,
      el(
        "span",
        `delta ${change?.verdict ?? ""}`,
        change && change.head !== change.base && signed(change.head - change.base),
      ),
      el("span", "calls", isCounted ? weight === 0 && "0" : inCalls !== 0 && `↳ ${amount(inCalls)}`),
      el("span", "at", `${approximate ? "~" : ""}${number}`),
      el("span", "mark", mark && "+"),
      highlighted(source ?? ""),
    );
    this.drawn.set(index, row);
    if (self.length > 0) item(row, () => this.toggleInstructions(row, index));
    row.classList.toggle("chosen", index === this.current);
    const gone = [...(edit?.removed ?? []), edit?.oldText].filter((text) => typeof text === "string");
    const drawer = state.opened.includes(index) ? this.drawer(index) : [];
    if (self.length > 0) row.ariaExpanded = String(drawer.length > 0);
    const rows = [...gone.map((text) => this.removedRow(text)), row, ...drawer];
    if (before?.[0] !== file) return [el("div", "file", report.texts[file]), ...rows];
    return before[1] + 1 === number ? rows : [el("div", "gap"), ...rows];
  }

  /** @param {string} text */
  removedRow(text) {
    const blanks = ["delta", "calls", "at"].map((classes) => el("span", classes));
    return this.costRow("removed", 0, ...blanks, el("span", "mark", "−"), el("code", "", text));
  }

  /**
   * A line's instructions, if it has any.
   * @param {number} line
   */
  drawer(line) {
    const { instructions } = this.listing;
    const own = [...instructions.keys()].filter((index) => instructions[index][4] === line);
    const rows = own.flatMap((index, at) => [
      this.chainRow(instructions[index], instructions[own[at - 1]]),
      this.instructionRow(index),
    ]);
    return own.length > 0 ? [el("div", "drawer", ...rows)] : [];
  }

  /**
   * Opens or closes a line's instructions beneath it.
   * @param {HTMLElement} row
   * @param {number} line
   */
  toggleInstructions(row, line) {
    const drawer = row.ariaExpanded === "true" ? [] : this.drawer(line);
    if (row.ariaExpanded === "true") row.nextElementSibling?.remove();
    row.after(...drawer);
    row.ariaExpanded = String(drawer.length > 0);
    state.opened = [...state.opened.filter((other) => other !== line), ...drawer.map(() => line)];
    this.list.querySelector(".chosen")?.classList.remove("chosen");
    row.classList.add("chosen");
    this.current = line;
    this.keepPlace(line);
  }

  /**
   * Notes where the reader is, for Back to return to.
   * @param {number | null} line
   */
  keepPlace(line) {
    const place = line !== null && this.listing.lines[line];
    if (place) state.spot = { file: report.texts[place[0]], line: place[1] };
    announce("adjusted");
    keepScroll(this.sheet?.scroll());
  }

  /**
   * @param {Instruction} instruction
   * @param {Instruction | undefined} before
   */
  chainRow([, , , , , chain], before) {
    if (chain === null || chain === before?.[5]) return null;
    return el("div", "chain", `inlined: ${report.texts[chain].split("\n").map(shortName).join(" ← ")}`);
  }

  /** @param {number} index */
  instructionRow(index) {
    const [position, mnemonic, operands, target, line] = this.listing.instructions[index];
    const name = typeof target === "number" ? nameOf(target) : target;
    const goal = name !== null && el("span", typeof target === "number" ? "link" : "", ` <${shortName(name)}>`);
    const code = el("code", "", el("span", "keyword", mnemonic.padEnd(7)), ` ${operands}`, goal);
    const row = this.costRow("instruction", this.own.instructionSelf(index), el("span", "at", position), code);
    return item(row, () => {
      if (typeof target !== "number") return;
      this.keepPlace(line);
      choose(target);
    });
  }

  /** @param {number} index */
  interleavedRows(index) {
    const [instruction, before] = [this.listing.instructions[index], this.listing.instructions[index - 1]];
    const [, , , , line, , afterGap] = instruction;
    const row = this.instructionRow(index);
    this.drawn.set(index, row);
    const source = line !== null && line !== before?.[4] && this.listing.lines[line];
    const place =
      source && el("span", "place", `${source[3] ? "~" : ""}${fileName(report.texts[source[0]])}:${source[1]}`);
    const heading = source && el("div", "snippet", place, el("code", "", source[2]?.trim()));
    const rows = [afterGap === 1 && el("div", "gap"), this.chainRow(instruction, before), heading, row];
    return rows.filter((one) => one !== false && one !== null);
  }
}
