// The history of a project: a chart for each benchmark, and the comparison of the chosen commit.

import { commitChart } from "./chart.js";
import { arrowKeys, byId, cardHead, el, fill, hideTip, item, offerThemes, showTip, svg, tableOf } from "./dom.js";
import { growth, inUnit, shortName, signedInUnit } from "./numbers.js";
import { patchLine, verdictOf } from "./verdict.js";

/** @type {ProjectData} */
const project = JSON.parse(byId("data").textContent ?? "");

const CHART_HEIGHT = 190;
/** More points than this are a line without dots. */
const MOST_DOTS = 80;

/** @param {number | null} position */
function textAt(position) {
  return position === null ? null : project.texts[position];
}

/** @param {CommitPoint} point */
function netChange({ changePct }) {
  if (typeof changePct !== "number") return el("span");
  return el("span", changePct > 0 ? "slower" : "faster", growth(100, 100 + changePct));
}

/**
 * @param {Benchmark} benchmark
 * @param {CommitPoint} point
 */
function spreadOf({ unit }, { runs, mean, low, high }) {
  const range = `${inUnit(low, unit)} to ${inUnit(high, unit)} in ${runs} runs`;
  return `${inUnit(mean, unit)} (${runs > 1 ? range : "one run"})`;
}

/**
 * @param {string} title
 * @param {ChangeRow[] | undefined} rows
 * @param {string} unit
 */
function changeTable(title, rows, unit) {
  if (!rows?.length) return null;
  const cells = rows.map(([name, module, status, verdict, base, head, file, line, source, oldSource]) => {
    const label = el("span", "name", shortName(textAt(name) ?? ""));
    label.title = `${textAt(name)} in ${textAt(module)}`;
    const code =
      oldSource === null
        ? [el("code", "", textAt(source))]
        : [`- ${textAt(oldSource)}`, `+ ${textAt(source)}`].map(patchLine);
    const snippet =
      file !== null && el("div", "snippet", el("span", "place", `${textAt(file)}:${line ?? "gone"}`), ...code);
    return el(
      "tr",
      "",
      el("td", "wide", label, textAt(status) !== "same" && el("span", "tag", textAt(status)), snippet),
      el("td", "number faint", inUnit(base, unit)),
      el("td", `number ${textAt(verdict)}`, signedInUnit(head - base, unit)),
    );
  });
  return tableOf({ [title]: "wide", Before: "number", Change: "number" }, el("tbody", "", ...cells));
}

class BenchmarkCard {
  plot = el("div", "plot");
  cursor = svg("line", { class: "cursor", y1: 0, y2: CHART_HEIGHT - 34 });
  x = (/** @type {number} */ at) => at;

  /** @param {Benchmark} benchmark */
  constructor(benchmark) {
    const { name, event, points } = benchmark;
    this.benchmark = benchmark;
    this.steps = new Map(
      [...points.keys()]
        .filter((at) => points[at].isStep)
        .reverse()
        .map((at) => [at, this.stepRow(at)]),
    );
    Object.assign(this.plot, { tabIndex: 0, role: "group", ariaLabel: `${name}. The arrows choose a commit` });
    this.plot.addEventListener("keydown", (event) => this.press(event));
    const hint = el("span", "hint", `${event}; the band is the range of the repeats`);
    const list =
      this.steps.size > 0 ? arrowKeys(el("ul", "steps", ...this.steps.values())) : el("p", "empty", "No step.");
    this.element = el("section", "card", cardHead(name, hint), this.plot, list);
  }

  /** @param {number} at */
  stepRow(at) {
    const point = this.benchmark.points[at];
    const cause = el("div", "faint", point.verdict?.explanation[0]?.[0]);
    const what = el("div", "", el("code", "place", point.label), point.subject, cause);
    return item(el("li", "", netChange(point), what), () => go(this, at, true));
  }

  draw() {
    const { name, unit, points } = this.benchmark;
    const [labels, most] = [points.map(({ label }) => label), Math.max(...points.map(({ high }) => Math.abs(high)))];
    const { chart, x, y, at } = commitChart({
      width: this.plot.clientWidth,
      height: CHART_HEIGHT,
      labels,
      most,
      unit,
      title: name,
    });
    // Each commit is joined to the one that it is compared with, so branches show as such.
    const joined = points.flatMap((to, end) =>
      to.previous === null ? [] : [{ from: points[to.previous], to, x1: x(to.previous), x2: x(end) }],
    );
    const band = joined.map(
      ({ from, to, x1, x2 }) => `M${x1} ${y(from.low)}V${y(from.high)}L${x2} ${y(to.high)}V${y(to.low)}Z`,
    );
    const line = joined.map(({ from, to, x1, x2 }) => `M${x1} ${y(from.mean)}L${x2} ${y(to.mean)}`);
    chart.append(
      svg("path", { class: "spread", d: band.join("") }),
      svg("path", { class: "mean", d: line.join("") }),
      this.cursor,
    );
    for (const [index, { mean, isStep, changePct }] of points.entries()) {
      const tone = (changePct ?? 0) < 0 ? "step down" : "step";
      const dot = svg("circle", { cx: x(index), cy: y(mean), r: isStep ? 5 : 2.5, class: isStep ? tone : "" });
      if (isStep || points.length <= MOST_DOTS) chart.append(dot);
    }
    /** A step is easier to hit than its neighbours, which may be less than a pixel away. */
    const under = (/** @type {MouseEvent} */ { clientX }) => {
      const offset = clientX - chart.getBoundingClientRect().left;
      const nearest = [...this.steps.keys()].sort((a, b) => Math.abs(x(a) - offset) - Math.abs(x(b) - offset))[0];
      return Math.abs(x(nearest) - offset) < 6 ? nearest : at(offset);
    };
    chart.addEventListener("click", (event) => go(this, under(event), true));
    chart.addEventListener("mousemove", (event) => {
      const point = points[under(event)];
      showTip(event, el("div", "", el("code", "place", point.label), point.subject), spreadOf(this.benchmark, point));
    });
    chart.addEventListener("mouseleave", hideTip);
    this.x = x;
    fill(this.plot, chart);
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const last = this.benchmark.points.length - 1;
    const [at, steps] = [shown.card === this ? shown.at : last, [...this.steps.keys()]];
    /** @type {Record<string, number | undefined>} */
    const goals = {
      ArrowLeft: Math.max(0, at - 1),
      ArrowRight: Math.min(last, at + 1),
      Home: 0,
      End: last,
      Enter: at,
      n: steps.findLast((step) => step > at),
      p: steps.find((step) => step < at),
    };
    const goal = goals[event.key];
    if (goal === undefined || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    go(this, goal, shown.card !== this);
  }

  /** @param {number | null} at */
  mark(at) {
    for (const end of ["x1", "x2"]) this.cursor.setAttribute(end, String(at === null ? -9 : this.x(at)));
    for (const [step, row] of this.steps) row.classList.toggle("chosen", step === at);
  }
}

const cards = project.benchmarks.map((benchmark) => new BenchmarkCard(benchmark));
let shown = { card: cards[0], at: 0 };

/**
 * @param {BenchmarkCard} card
 * @param {number} at
 * @param {boolean} isNewEntry Whether Back undoes it.
 */
function go({ benchmark }, at, isNewEntry) {
  const address = `#${new URLSearchParams({ benchmark: benchmark.name, commit: benchmark.points[at].label })}`;
  history[isNewEntry ? "pushState" : "replaceState"](null, "", address);
  showAddress();
}

/** Without an address, the latest step of the first benchmark that has one. */
function showAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const named = cards.find(({ benchmark }) => benchmark.name === fields.get("benchmark"));
  const card = named ?? cards.find(({ steps }) => steps.size > 0) ?? cards[0];
  if (!card) return;
  const { benchmark } = card;
  const asked = benchmark.points.findIndex(({ label }) => label === fields.get("commit"));
  shown = { card, at: asked >= 0 ? asked : ([...card.steps.keys()][0] ?? benchmark.points.length - 1) };
  for (const other of cards) other.mark(other === card ? shown.at : null);
  const point = benchmark.points[shown.at];
  const against = point.previous !== null && ` against ${benchmark.points[point.previous].label}`;
  const facts = [benchmark.name, point.date?.slice(0, 10), spreadOf(benchmark, point)].filter(Boolean).join(" · ");
  const title = el("h2", "", el("code", "place", point.label, against), point.subject);
  const comparison = byId("comparison");
  fill(
    comparison,
    el("div", "", title, el("p", "faint", facts)),
    point.verdict ? verdictOf(point.verdict) : el("p", "faint", "No earlier commit was measured."),
    changeTable("Line", point.lines, benchmark.unit),
    changeTable("Function", point.functions, benchmark.unit),
  );
  // In a narrow window it stands under its own chart.
  if (matchMedia("(width < 1100px)").matches) card.element.after(comparison);
  else document.querySelector(".panes")?.append(comparison);
}

function drawAll() {
  for (const card of cards) card.draw();
  showAddress();
}

const cautions = project.warnings.map((warning) => el("p", "trust", warning));
fill(byId("benchmarks"), ...cautions, ...cards.map(({ element }) => element));
byId("version").textContent = `pipa-db ${project.version}`;
offerThemes();
addEventListener("popstate", showAddress);
addEventListener("resize", drawAll);
drawAll();
