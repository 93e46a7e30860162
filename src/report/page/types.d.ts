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

type CostRow = [id: FunctionId, samples: number, self: number, total: number | null];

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
  edges: [caller: FunctionId, callee: FunctionId, weight: number][];
  /** Or why there is none. */
  flames: { down: Flame; up: Flame; notes: string[] } | string;
  timeline: Timeline | string;
  history: CostHistory | null;
  diff: Diff | null;
}

interface Flame {
  weight: number;
  base: number;
  /** Each box is followed by those below it. */
  boxes: [id: FunctionId, depth: number, weight: number, base: number, inlined: number][];
}

interface Timeline {
  run: string;
  sliceNs: number;
  threads: Thread[];
}

interface Thread {
  name: string;
  tid: number | null;
  weights: number[];
  hottest: (FunctionId | null)[];
}

interface CostHistory {
  commits: string[];
  series: Record<FunctionId, { weights: (number | null)[]; steps: number[] } | undefined>;
}

interface Diff {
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
  lines: SourceLine[];
  instructions: Instruction[];
}

/** What to show first in a function's code. */
interface Spot {
  inlined?: string;
  file?: string | null;
  line?: number | null;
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
