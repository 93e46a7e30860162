// The data that src/report/html writes. Weights are means over the repeats.

/** A position in `ReportData.functions`. */
type FunctionId = number;

/** The data of `report`, with or without `--base`. */
interface PageData {
  version: string;
  title: string;
  baseTitle: string | null;
  warnings: string[];
  /** The worst first. Without a base there is one, which has no outcome. */
  benchmarks: ComparedBenchmark[];
}

interface ComparedBenchmark {
  name: string;
  outcome: Outcome | null;
  profile: ReportData | null;
  /** What writes a report of this benchmark alone, if it has samples. */
  command: string | null;
}

interface ReportData {
  title: string;
  baseTitle: string | null;
  kind: "samples" | "histogram" | "coverage";
  facts: [label: string, value: string][];
  warnings: Warning[];
  modules: string[];
  functions: [name: string, module: number][];
  /** File names and inline chains, which listings refer to by position. */
  texts: string[];
  measures: Measure[];
  listings: Record<FunctionId, Listing | undefined>;
}

interface Warning {
  kind: string;
  module: string | null;
  count: number | null;
  message: string;
}

type CostRow = [id: FunctionId, samples: number, self: number, total: number | null, host?: FunctionId];

/** `host` is the symbol in which an inlined function costs most. */
type InlinedRow = [id: FunctionId, samples: number, self: number, total: number, host: FunctionId];

interface Measure {
  name: string;
  unit: string;
  samples: number;
  weight: number;
  /** The percentage of samples whose stack reaches its root. */
  complete: number | null;
  functionCount: number;
  hasTotals: boolean;
  owners: [owner: string | null, self: number, total: number | null, base: number | null][];
  /** Costliest first. */
  costs: CostRow[];
  inlined: InlinedRow[];
  edges: [caller: FunctionId, callee: FunctionId, weight: number][];
  /** Or why there is none. */
  flames: { down: Flame; up: Flame; notes: string[] } | string;
  timeline: Timeline | string;
  history: CostHistory | null;
  diff: Diff | null;
}

/** A measure's figures, of the whole runs or, with `sums`, of a selection. */
type Figures = Measure & { sums?: import("./selection.js").Sums };

/** One function's part of them. Lines and instructions are positions in its listing. */
interface FunctionFigures {
  callers: [id: FunctionId, weight: number][];
  callees: [id: FunctionId, weight: number][];
  self: number;
  lineSelf(line: number): number;
  lineTotal(line: number): number;
  instructionSelf(instruction: number): number;
}

type LineCost = [id: FunctionId, line: number, self: number];

interface Flame {
  weight: number;
  base: number;
  /** Each box is followed by those below it. */
  boxes: [id: FunctionId, depth: number, weight: number, base: number, inlined: number][];
}

interface Timeline {
  run: string;
  startNs: number;
  sliceNs: number;
  threads: Thread[];
  counters: Counter[];
  top: TopCommand;
  /** `null` where the samples are too many to keep. */
  packed: Packed | null;
}

/** The parts of the `top` command for a selection. `allThreads` and `allTime` are the report's own filters. */
interface TopCommand {
  start: string;
  allThreads: string | null;
  /** The flags for each row of the timeline; `null` where none choose it. */
  threads: (string | null)[];
  allTime: string | null;
  times: [startNs: number, endNs: number][];
}

interface Packed {
  /** How many slices are chosen together. */
  grain: number;
  usualWeight: number;
  bytes: string;
}

interface Thread {
  name: string;
  tids: number[];
  weights: number[];
}

interface Counter {
  name: string;
  unit: string;
  points: [startNs: number, endNs: number, value: number][];
}

interface CostHistory {
  commits: string[];
  /** The position of the report's commit, and whether the report's runs count towards it. */
  own: number | null;
  hasOwnRuns: boolean;
  series: Record<FunctionId, { weights: number[]; steps: number[] } | undefined>;
}

/** What a comparison found: a row of `comparisons`, with its rows of the other relations. */
interface Outcome {
  outcome: "slower" | "faster" | "noise" | "inconclusive";
  headline: string;
  gate: "passed" | "failed" | "undecided" | null;
  gateReason: string | null;
  /** Of the metric that the outcome is due to. */
  change: MetricRow | null;
  details: Details | null;
}

interface Details {
  explanation: Paragraph[];
  totals: string;
  metrics: MetricRow[];
  plots: Plot[];
  /** Of the rows, and of the costs in a hunk. */
  unit: string;
  functions: ChangedRow[];
  lines: ChangedRow[];
}

interface MetricRow {
  metric: string;
  unit: string;
  verdict: string;
  base: number | null;
  head: number | null;
  pct: number | null;
  low: number | null;
  high: number | null;
  isJudged: boolean;
}

type Place = [file: string, line: number];

type PatchLine = [mark: string, text: string, costs: [base: number | null, head: number | null]];

interface Paragraph {
  sentence: string;
  place: Place | null;
  header: string | null;
  lines: PatchLine[];
}

interface Plot {
  metric: string;
  unit: string;
  cores: string | null;
  count: number;
  groups: [layout: number | null, base: number[], head: number[]][];
}

interface ChangedRow {
  name: string;
  status: string;
  verdict: string;
  base: number;
  head: number;
  place: string | null;
  source: string | null;
  oldSource: string | null;
}

interface Diff {
  /** Where this event has an outcome of its own, in place of the benchmark's. */
  verdict: Outcome | null;
  baseWeight: number;
  warnings: string[];
  functions: Change[];
  lines: Change[];
}

interface Change {
  id: FunctionId;
  status: string;
  verdict: string;
  base: number;
  head: number;
  low: number | null;
  high: number | null;
  baseName: string | null;
  file: string | null;
  baseLine: number | null;
  headLine: number | null;
  source: string | null;
  oldSource: string | null;
}

/** `self` and `total` are by measure, and empty for a line without code. */
type SourceLine = [
  file: number,
  line: number,
  source: string | null,
  approximate: number,
  self: number[],
  total: number[],
];

/** `line` is a position in the listing's lines. `self` is empty for an instruction without samples. */
type Instruction = [
  position: string,
  mnemonic: string,
  operands: string,
  target: FunctionId | string | null,
  line: number | null,
  chain: number | null,
  afterGap: number,
  self: number[],
];

interface Listing {
  declared: string | null;
  self: number[];
  notes: string[];
  /** Whether only the base met the function. */
  isOfBase: boolean;
  /** By position in `lines`. `removed` stood before the line. */
  edits: Record<number, { isAdded: boolean; oldText: string | null; removed: string[] } | undefined>;
  lines: SourceLine[];
  instructions: Instruction[];
}

/** What to show first in a function's code. */
interface Spot {
  inlined?: string | null;
  file?: string | null;
  line?: number | null;
}

/** A block of a listing's rows, and the pixels into it. */
type Scroll = [block: number, offset: number];

/** The first slice, and the one after the last. */
type Slices = [first: number, end: number];

/** `thread` is a position in the timeline. `null` is all threads, or all the time. */
interface Choice {
  thread: number | null;
  slices: Slices | null;
}

/** What the reader has chosen. The address holds it. */
interface State {
  /** A position in `page.benchmarks`; `null` while their table is shown. */
  benchmark: number | null;
  /** A position in `report.measures`. */
  measure: number;
  chosen: FunctionId | null;
  spot: Spot;
  /** The lines of the listing whose instructions are open. */
  opened: number[];
  /** The folds of the listing that were opened: the first row of each, and the row after its last. */
  unfolded: number[][];
  showsInstructions: boolean;
  leavesFirst: boolean;
  zoom: string;
  selection: Choice;
  search: string;
}

interface FlameNode {
  /** `null` at the root, and for a bundle of boxes that are too narrow to draw. */
  id: FunctionId | null;
  weight: number;
  base: number;
  inlined: boolean;
  parent: FlameNode | null;
  children: FlameNode[];
}

/** Where a node is drawn. `start` and `width` are fractions of the graph's width. */
interface FlameBox {
  node: FlameNode;
  row: number;
  start: number;
  width: number;
  isAboveZoom: boolean;
}

type Content = Node | string | null | false | undefined;

interface ChartFrame {
  width: number;
  height: number;
  /** One for each commit. */
  labels: string[];
  range: [least: number, most: number];
  format(level: number): string;
  title: string;
}

/** The data of `report --history`. */
interface ProjectData {
  version: string;
  warnings: string[];
  commits: Commit[];
  branches: { name: string; isMain: boolean }[];
  benchmarks: Benchmark[];
}

/** For runs of no commit, `id` is a run's name. */
interface Commit {
  id: string;
  label: string;
  subject: string | null;
  date: string | null;
}

interface Benchmark {
  name: string;
  testbed: string | null;
  points: CommitPoint[];
  metrics: Series[];
  /** Each owner has a weight for each of `points`, which are positions in the benchmark's. */
  owners: {
    unit: string;
    points: number[];
    rows: [owner: string | null, self: number[], total: (number | null)[]][];
  } | null;
}

/** `commit`, `base` and `branch` are positions in the lists of `ProjectData`, and `previous` in the benchmark's points. */
interface CommitPoint {
  commit: number;
  branch: number | null;
  previous: number | null;
  base?: number;
  outcome?: Outcome;
  functionStep?: FunctionStep | null;
}

interface FunctionStep {
  name: string;
  before: number;
  after: number;
  unit: string;
}

/** From `benchmark_history`. All but the value are in percent, since the first commit. */
type Reading = [value: number | null, chained: number | null, low: number | null, high: number | null];

interface Series {
  metric: string;
  unit: string;
  isHigherBetter: boolean;
  isChained: boolean;
  /** One for each point. */
  readings: (Reading | null)[];
}

/** A benchmark along a branch. `line` and `steps` are positions in its points, and the rest is of its most telling metric. */
interface Trend {
  name: string;
  benchmark: Benchmark;
  line: number[];
  steps: number[];
  series: Series;
  latest: Reading | null;
  tone: string;
}
