// The data that src/report/html writes. Weights are means over the repeats.

/** A position in `ReportData.functions`. */
type FunctionId = number;

interface ReportData {
  version: string;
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
  /** `null` where the samples are too many to keep. */
  packed: Packed | null;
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

interface Verdict {
  outcome: "slower" | "faster" | "noise" | "inconclusive";
  headline: string;
  explanation: [sentence: string, patch: string[]][];
  totals: string;
}

interface Diff {
  verdict: (Verdict & { landing: Change | null }) | null;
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
  /** A position in `report.measures`. */
  measure: number;
  chosen: FunctionId | null;
  spot: Spot;
  /** The lines of the listing whose instructions are open. */
  opened: number[];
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
  most: number;
  unit: string;
  title: string;
}

/** The data of `report --history`. */
interface ProjectData {
  version: string;
  warnings: string[];
  texts: string[];
  benchmarks: Benchmark[];
}

interface Benchmark {
  name: string;
  event: string;
  unit: string;
  points: CommitPoint[];
}

/** The last five are of the comparison with `previous`. */
interface CommitPoint {
  label: string;
  subject: string | null;
  date: string | null;
  runs: number;
  mean: number;
  low: number;
  high: number;
  previous: number | null;
  isStep?: boolean;
  changePct?: number | null;
  verdict?: Verdict;
  functions?: ChangeRow[];
  lines?: ChangeRow[];
}

/** All but the weights and the line are positions in `ProjectData.texts`. */
type ChangeRow = [
  name: number,
  module: number,
  status: number,
  verdict: number,
  base: number,
  head: number,
  file: number | null,
  line: number | null,
  source: number | null,
  oldSource: number | null,
];
