// Figures and names as people read them, on either page.

/** @type {Record<string, [step: number, suffixes: string[]] | undefined>} */
const SCALES = {
  nanoseconds: [1000, [" ns", " µs", " ms", " s"]],
  microseconds: [1000, [" µs", " ms", " s"]],
  milliseconds: [1000, [" ms", " s"]],
  seconds: [1000, [" s"]],
  bytes: [1024, [" B", " KiB", " MiB", " GiB", " TiB"]],
};

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });

/** @param {number} number */
export function count(number) {
  return WHOLE.format(number);
}

/**
 * @param {number} weight
 * @param {string} unit
 */
export function inUnit(weight, unit) {
  if (unit === "executions" || weight === 0) return count(weight);
  // A harness's weights are in "nanoseconds per iteration".
  const [step, suffixes] = SCALES[unit.split(" per ")[0]] ?? [1000, ["", " k", " M", " G", " T", " P"]];
  let [value, scale] = [weight, 0];
  while (Math.abs(value) >= step - 0.5 && scale + 1 < suffixes.length) [value, scale] = [value / step, scale + 1];
  const isWhole = Math.abs(value) >= 99.95 || (scale === 0 && Number.isInteger(value));
  return (isWhole ? count(value) : value.toPrecision(3)) + suffixes[scale];
}

/**
 * @param {number} delta
 * @param {string} unit
 */
export function signedInUnit(delta, unit) {
  return `${delta > 0 ? "+" : delta < 0 ? "−" : ""}${inUnit(Math.abs(delta), unit)}`;
}

/**
 * @param {number} part
 * @param {number} whole
 */
export function shareOf(part, whole) {
  if (whole === 0) return "";
  const share = (100 * part) / whole;
  return share > 0 && share < 0.005 ? "<0.01%" : `${share.toFixed(Math.abs(share) < 9.995 ? 2 : 1)}%`;
}

/**
 * @param {number} base
 * @param {number} head
 */
export function growth(base, head) {
  return base === 0 ? "" : `${head >= base ? "+" : "−"}${shareOf(Math.abs(head - base), Math.abs(base))}`;
}

/**
 * @param {number} pct
 * @param {boolean} isRound Whether to leave out decimals that are zero, as on an axis.
 */
export function signedPercent(pct, isRound = false) {
  const digits = Math.abs(pct).toFixed(Math.abs(pct) < 1 ? 2 : 1);
  const sign = Number(digits) === 0 ? "" : pct > 0 ? "+" : "−";
  return `${sign}${isRound ? Number(digits) : digits}%`;
}

/** @param {string} metric */
export function metricName(metric) {
  return metric === "cpu_time" ? "CPU time" : metric.replaceAll("_", " ");
}

/** @param {string} path */
export function fileName(path) {
  return path.split(/[/\\]/).pop() ?? path;
}

/**
 * A long name without its nested arguments or its path.
 * @param {string} name
 */
export function shortName(name) {
  let short = name.replaceAll("(anonymous namespace)::", "");
  // Go's names start with their package's whole path.
  if (short.length > 32) short = short.replace(/^(?:[\w.~%-]+\/)+/, "…/");
  for (let pass = 0; pass < 16 && short.length > 48; pass++) {
    short = short.replace(/(?<=\w|::)(?<!operator)<[^<>]+>/g, "‹…›").replace(/(?<=[\w›])\([^()]{2,}\)/g, "(…)");
  }
  return short.replaceAll("‹…›", "<…>");
}

/** @param {number[]} numbers */
export function sumOf(numbers) {
  return numbers.reduce((sum, number) => sum + number, 0);
}
