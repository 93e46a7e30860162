// The figures of one thread and stretch of time, added up as the command line does.

import { Samples } from "./samples.js";
import { announce, measure, on, report, selected, state } from "./state.js";

export class Sums {
  /**
   * @param {Samples} samples
   * @param {Choice} selection
   */
  constructor(samples, selection) {
    const { counts, weights } = samples.within(selection);
    this.samples = samples;
    this.counts = counts;
    this.weights = weights;
    /** With all that each node calls. */
    this.totals = weights.slice();
    this.totalCounts = counts.slice();
    for (let node = samples.size - 1; node > 0; node--) {
      this.totals[samples.parents[node]] += this.totals[node];
      this.totalCounts[samples.parents[node]] += this.totalCounts[node];
    }
  }

  /**
   * Visits the nodes that have samples in or below them, callers first.
   * @param {(node: number) => void} visit
   */
  eachNode(visit) {
    const { size, ends } = this.samples;
    for (let node = 1; node < size; ) {
      if (this.totalCounts[node] === 0) node = ends[node];
      else visit(node++);
    }
  }

  /**
   * Adds up totals by key, for nodes in the order of `eachNode`. A sample counts once however often its stack has the key.
   * @returns {[sums: Map<number, number>, add: (key: number, node: number) => void]}
   */
  totalsByKey() {
    const [sums, countedUntil] = [new Map(), new Map()];
    /** @type {(key: number, node: number) => void} */
    const add = (key, node) => {
      if (node < (countedUntil.get(key) ?? 0)) return;
      countedUntil.set(key, this.samples.ends[node]);
      sums.set(key, (sums.get(key) ?? 0) + this.totals[node]);
    };
    return [sums, add];
  }

  /** The rows of the symbols that ran, and those of inlined functions. */
  costs() {
    const { functions, hosts, ends } = this.samples;
    /** @type {(InlinedRow & {until?: number})[][]} */
    const [symbols, inlined] = [Array(report.functions.length), Array(report.functions.length)];
    this.eachNode((node) => {
      const [id, host] = [functions[node], functions[hosts[node]]];
      if (host >= 0) symbols[host] ??= [host, 0, 0, 0, host];
      const rows = hosts[node] === node ? symbols : inlined;
      if (id >= 0 && host >= 0) {
        rows[id] ??= [id, 0, 0, 0, host];
        if (node >= (rows[id].until ?? 0)) {
          rows[id].until = ends[node];
          rows[id][3] += this.totals[node];
        }
        if (rows === inlined) rows[id][1] += this.counts[node];
        if (rows === inlined) rows[id][2] += this.weights[node];
      }
      if (host < 0) return;
      symbols[host][1] += this.counts[node];
      symbols[host][2] += this.weights[node];
    });
    /** @param {InlinedRow[]} rows */
    const ranked = (rows) => rows.filter(Boolean).sort((a, b) => Math.abs(b[2]) - Math.abs(a[2]) || b[3] - a[3]);
    return { costs: ranked(symbols), inlined: ranked(inlined) };
  }

  /**
   * A function's calls, and the weights of its listing.
   * @param {FunctionId} id
   * @returns {FunctionFigures}
   */
  ofFunction(id) {
    const { functions, hosts, parents, lines, instructions } = this.samples;
    const [[callers, addCaller], [callees, addCallee], [lineTotals, addLine]] = [0, 0, 0].map(() => this.totalsByKey());
    /** @type {Map<number, number>[]} */
    const [ofLines, ofInstructions] = [new Map(), new Map()];
    let self = 0;
    this.eachNode((node) => {
      const caller = hosts[node] === node && parents[node] > 0 ? functions[hosts[parents[node]]] : -1;
      if (caller === id && functions[node] >= 0) addCallee(functions[node], node);
      if (functions[hosts[node]] !== id) return;
      if (caller >= 0) addCaller(caller, node);
      addLine(lines[node], node);
      self += this.weights[node];
      ofLines.set(lines[node], (ofLines.get(lines[node]) ?? 0) + this.weights[node]);
      ofInstructions.set(instructions[node], (ofInstructions.get(instructions[node]) ?? 0) + this.weights[node]);
    });
    return {
      callers: [...callers],
      callees: [...callees],
      self,
      lineSelf: (line) => ofLines.get(line) ?? 0,
      lineTotal: (line) => lineTotals.get(line) ?? 0,
      instructionSelf: (instruction) => ofInstructions.get(instruction) ?? 0,
    };
  }

  /** @returns {LineCost[]} */
  lineCosts() {
    const { functions, hosts, lines } = this.samples;
    /** @type {Map<number, LineCost>} */
    const found = new Map();
    this.eachNode((node) => {
      if (this.counts[node] === 0 || lines[node] < 0) return;
      const id = functions[hosts[node]];
      const key = lines[node] * report.functions.length + id;
      const cost = found.get(key) ?? [id, lines[node], 0];
      cost[2] += this.weights[node];
      found.set(key, cost);
    });
    return [...found.values()];
  }
}

/**
 * The same for the whole runs.
 * @param {FunctionId} id
 * @returns {FunctionFigures}
 */
export function wholeFigures(id) {
  const [{ edges }, listing] = [measure(), report.listings[id]];
  /** @param {number[] | undefined} byMeasure */
  const weight = (byMeasure) => byMeasure?.[state.measure] ?? 0;
  return {
    callers: edges.filter((edge) => edge[1] === id).map(([caller, , weight]) => [caller, weight]),
    callees: edges.filter((edge) => edge[0] === id).map(([, callee, weight]) => [callee, weight]),
    self: weight(listing?.self),
    lineSelf: (line) => weight(listing?.lines[line][4]),
    lineTotal: (line) => weight(listing?.lines[line][5]),
    instructionSelf: (instruction) => weight(listing?.instructions[instruction][7]),
  };
}

/** @type {Map<Timeline, Promise<Samples>>} */
const unpacked = new Map();

/** Starts to unpack the event's samples, if nothing has yet. */
export function samplesOfMeasure() {
  const { timeline } = measure();
  if (typeof timeline === "string" || timeline.packed === null) return null;
  if (!unpacked.has(timeline)) unpacked.set(timeline, Samples.unpack(timeline, timeline.packed));
  return unpacked.get(timeline);
}

on("selection", async () => {
  const { selection } = state;
  const samples = selection.thread === null && selection.slices === null ? null : await samplesOfMeasure();
  if (selection !== state.selection) return;
  selected.figures = null;
  if (samples) {
    const sums = new Sums(samples, selection);
    const rows = sums.costs();
    const totals = { weight: sums.totals[0], samples: sums.totalCounts[0], functionCount: rows.costs.length };
    selected.figures = { ...measure(), ...rows, ...totals, complete: null, diff: null, sums };
  }
  announce("figures");
});
