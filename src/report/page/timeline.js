// Samples over time, a row for each thread and counter. A thread and a stretch of time are chosen here.

import { button, byId, cardHead, el, fill, hideTip, showTip, svg } from "./dom.js";
import { amount, percent } from "./format.js";
import { inUnit, sumOf } from "./numbers.js";
import { samplesOfMeasure } from "./selection.js";
import { announce, measure, on, report, state } from "./state.js";

const TICK_WIDTH = 72;
/** With Ctrl or Alt, an arrow key goes this many steps. */
const LONG_STRIDE = 10;

/**
 * With every digit, and as `--time` takes it.
 * @param {number} ns
 */
function moment(ns) {
  const [size, unit] = ns >= 1e9 ? [1e9, "s"] : ns >= 1e6 ? [1e6, "ms"] : ns >= 1e3 ? [1e3, "µs"] : [1, "ns"];
  return ns === 0 ? "0" : `${ns / size}${unit}`;
}

class TimeCharts {
  status = el("div", "selection");
  band = el("div", "band");
  axis = el("div", "axis");
  /** Where a drag or a Shift-selection began, and where it has got to. Both are edges of slices. */
  anchor = 0;
  edge = 0;

  /** @param {Timeline} timeline */
  constructor(timeline) {
    this.timeline = timeline;
    this.slices = timeline.threads[0].weights.length;
    this.grain = timeline.packed?.grain ?? 0;
    const tallest = Math.max(1, ...timeline.threads.flatMap(({ weights }) => weights));
    this.threads = timeline.threads.map((thread, index) => this.threadRow(thread, index, tallest));
    this.counters = timeline.counters.map((counter) => this.counterRow(counter));
    this.track = el("div", "track", this.band);
    this.rows = el("div", "lanes", ...[...this.threads, ...this.counters].map(({ row }) => row), this.track);
    if (this.grain === 0) return;
    this.track.tabIndex = 0;
    this.track.role = "group";
    this.track.ariaLabel = "Time. Shift and the arrows choose a stretch, the arrows move it, and Escape clears it";
    this.track.addEventListener("keydown", (event) => this.press(event));
    this.track.addEventListener("pointerdown", (event) => this.drag(event));
    this.track.addEventListener("mousemove", (event) => this.describe(event));
    this.track.addEventListener("mouseleave", hideTip);
  }

  /** @param {number} edge */
  timeAt(edge) {
    return this.timeline.startNs + edge * this.timeline.sliceNs;
  }

  /**
   * @param {string} name
   * @param {string} outline
   */
  lane(name, outline) {
    const shape = { viewBox: `0 0 ${this.slices} 1`, preserveAspectRatio: "none", role: "img", "aria-label": name };
    return svg("svg", shape, svg("path", { d: outline }));
  }

  /**
   * @param {Thread} thread
   * @param {number} index
   * @param {number} tallest
   */
  threadRow({ name, tids, weights }, index, tallest) {
    const outline = weights.map((weight, slice) => `V${1 - Math.max(0, weight) / tallest}H${slice + 1}`).join("");
    const pick = () => this.select({ ...state.selection, thread: state.selection.thread === index ? null : index });
    const who = button("who", pick, name, tids.length === 1 && tids[0] >= 0 && el("small", "", ` ${tids[0]}`));
    who.disabled = this.grain === 0;
    const figure = el("span", "number");
    return { who, figure, row: el("div", "thread", who, figure, this.lane(name, `M0 1${outline}V1Z`)) };
  }

  /** @param {Counter} counter */
  counterRow({ name, unit, points }) {
    const tallest = unit === "percent" ? 100 : Math.max(...points.map((point) => point[2]));
    const x = (/** @type {number} */ ns) => (ns - this.timeline.startNs) / this.timeline.sliceNs;
    const bars = points.map(([start, end, value]) => `M${x(start)} 1V${1 - value / tallest}H${x(end)}V1Z`);
    const [who, figure] = [el("span", "who", name), el("span", "number")];
    who.title = `${name}, in ${unit}`;
    return { figure, row: el("div", "counter", who, figure, this.lane(name, bars.join(""))) };
  }

  /**
   * A counter's mean between two edges.
   * @param {Counter} counter
   * @param {Slices} slices
   */
  meanOf({ unit, points }, slices) {
    const [from, to] = slices.map((edge) => this.timeAt(edge));
    const overlaps = points.map(([start, end]) => Math.max(0, Math.min(end, to) - Math.max(start, from)));
    const mean = sumOf(points.map((point, at) => point[2] * overlaps[at])) / sumOf(overlaps);
    if (Number.isNaN(mean)) return "";
    if (unit === "percent") return `${mean.toFixed(1)}%`;
    return inUnit(mean, unit.replace(/\/s$/, "")) + (unit.endsWith("/s") ? "/s" : "");
  }

  /** @param {Choice} selection */
  select(selection) {
    state.selection = selection;
    announce("moved");
    announce("selection");
  }

  /** @returns {Slices | null} */
  stretch() {
    const [first, end] = [this.anchor, this.edge].map((edge) => Math.min(this.slices, edge)).sort((a, b) => a - b);
    return first < end ? [first, end] : null;
  }

  /** @param {MouseEvent} event */
  positionOf({ clientX }) {
    const { left, width } = this.track.getBoundingClientRect();
    return Math.max(0, Math.min(1, (clientX - left) / width)) * this.slices;
  }

  /** @param {PointerEvent} start */
  drag(start) {
    if (start.button !== 0) return;
    const nearestEdge = (/** @type {MouseEvent} */ event) => {
      const position = this.positionOf(event);
      return (position < this.slices ? Math.round : Math.ceil)(position / this.grain) * this.grain;
    };
    const dragging = new AbortController();
    const listen = (
      /** @type {"pointermove" | "pointerup" | "pointercancel"} */ type,
      /** @type {() => void} */ then,
    ) => {
      const follow = (/** @type {PointerEvent} */ event) => {
        this.edge = nearestEdge(event);
        if (type !== "pointermove") dragging.abort();
        then();
      };
      addEventListener(type, follow, { signal: dragging.signal });
    };
    this.anchor = nearestEdge(start);
    listen("pointermove", () => this.paint({ ...state.selection, slices: this.stretch() }));
    listen("pointerup", () => this.select({ ...state.selection, slices: this.stretch() }));
    listen("pointercancel", () => this.paint(state.selection));
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { slices } = state.selection;
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction === undefined && event.key !== "Escape") return;
    event.preventDefault();
    if (direction === undefined) return this.select({ thread: null, slices: null });
    const last = Math.ceil(this.slices / this.grain) * this.grain;
    if (String(this.stretch()) !== String(slices)) [this.anchor, this.edge] = slices ?? [0, 0];
    const step = direction * this.grain * (event.ctrlKey || event.altKey ? LONG_STRIDE : 1);
    if (event.shiftKey || slices === null) this.edge = Math.max(0, Math.min(last, this.edge + step));
    else {
      const shift = Math.max(-slices[0], Math.min(last - Math.max(this.anchor, this.edge), step));
      [this.anchor, this.edge] = [this.anchor + shift, this.edge + shift];
    }
    state.selection = { ...state.selection, slices: this.stretch() };
    // Back undoes a whole selection, and not each key of it.
    announce(slices === null ? "moved" : "adjusted");
    announce("selection");
  }

  /** @param {MouseEvent} event */
  describe(event) {
    const slice = Math.min(this.slices - 1, Math.floor(this.positionOf(event)));
    const row = [...this.threads, ...this.counters].findIndex(
      ({ row }) => event.clientY < row.getBoundingClientRect().bottom,
    );
    if (row < 0) return hideTip();
    const [thread, counter] = [this.timeline.threads[row], this.timeline.counters[row - this.threads.length]];
    const figure = thread ? amount(thread.weights[slice]) : this.meanOf(counter, [slice, slice + 1]);
    showTip(event, el("b", "", figure), ` from ${moment(this.timeAt(slice))} to ${moment(this.timeAt(slice + 1))}`);
  }

  /**
   * The `top` command that gives the figures of a selection, if there is one.
   * @param {Choice} selection
   */
  commandFor({ thread, slices }) {
    const { start, allThreads, threads, allTime, times } = this.timeline.top;
    if (thread !== null && threads[thread] === null) return null;
    const [from, to] = slices?.map((edge) => this.timeAt(edge)) ?? [];
    const overlaps = (times.length > 0 ? times : [[from, to]])
      .map(([first, end]) => [Math.max(first, from), Math.min(end, to)])
      .filter(([first, end]) => first < end);
    if (slices && overlaps.length === 0) return null;
    const ofTime = slices ? overlaps.map((range) => `--time ${range.map(moment).join("..")}`) : [allTime];
    return [start, thread === null ? allThreads : threads[thread], ...ofTime].filter(Boolean).join(" ");
  }

  /** @param {Choice} selection */
  paint({ thread, slices }) {
    const shown = slices ?? [0, this.slices];
    const sums = this.timeline.threads.map(({ weights }) => sumOf(weights.slice(...shown)));
    this.threads.forEach(({ who, figure, row }, index) => {
      who.ariaPressed = String(index === thread);
      row.classList.toggle("left-out", thread !== null && index !== thread);
      figure.textContent = percent(sums[index], sumOf(sums));
    });
    this.counters.forEach(({ figure }, index) => {
      figure.textContent = this.meanOf(this.timeline.counters[index], shown);
    });
    this.band.hidden = slices === null;
    const [left, right] = shown.map((edge) => (100 * edge) / this.slices);
    Object.assign(this.band.style, { left: `${left}%`, width: `${right - left}%` });
    const typed = this.commandFor({ thread, slices });
    const command = typed ? el("code", "", typed) : el("span", "faint", "No filters of `top` choose just this.");
    const clear = button(
      "quiet",
      () => {
        this.track.focus({ preventScroll: true });
        this.select({ thread: null, slices: null });
      },
      "Show all",
    );
    const hint = this.grain
      ? "Drag across the chart, or click a thread."
      : "Too many stacks to choose among here; use --time and --tid.";
    if (thread === null && slices === null) fill(this.status, el("span", "faint", hint));
    else fill(this.status, command, clear);
  }

  drawAxis() {
    const wanted = Math.max(2, Math.floor(this.track.clientWidth / TICK_WIDTH));
    const round = [1, 2, 5, 10, 20, 50, 100, 200];
    const every = round.find((step) => this.slices / step <= wanted) ?? this.slices;
    const edges = Array.from({ length: this.slices + 1 }, (_, edge) => edge);
    const ticks = edges.filter((edge) => (this.timeAt(edge) / this.timeline.sliceNs) % every === 0);
    const label = (/** @type {number} */ edge) => {
      const tick = el("span", "", moment(this.timeAt(edge)).replace(/(?<=\d)(?=[^\d.])/, " "));
      const place = (100 * edge) / this.slices;
      Object.assign(tick.style, { left: `${place}%`, translate: `-${place < 4 ? 0 : place > 96 ? 100 : 50}%` });
      return tick;
    };
    fill(this.axis, el("div", "", ...(ticks.length > 1 ? ticks : [0, this.slices]).map(label)));
  }
}

/** @type {TimeCharts | null} */
let charts = null;

on("measure", () => {
  const { timeline } = measure();
  byId("timeline").hidden = report.kind === "coverage";
  charts = typeof timeline === "string" ? null : new TimeCharts(timeline);
  if (charts === null) return fill(byId("timeline"), cardHead("Over time"), el("p", "empty", String(timeline)));
  const { run } = charts.timeline;
  const head = cardHead("Over time", el("span", "hint", run === report.title ? "by thread" : `by thread, in ${run}`));
  fill(byId("timeline"), head, el("div", "threads", charts.rows), charts.axis, charts.status);
  charts.drawAxis();
  for (const type of ["pointerenter", "focusin"]) charts.rows.addEventListener(type, samplesOfMeasure);
});
on("selection", () => charts?.paint(state.selection));
addEventListener("resize", () => charts?.drawAxis());
