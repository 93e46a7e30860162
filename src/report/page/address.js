// Keeps the state in the page's address, so that Back, a reload and a pasted link return to the same place.

import {
  findLine,
  firstState,
  hasProfile,
  measure,
  moduleOf,
  nameOf,
  on,
  page,
  report,
  setBenchmark,
  state,
} from "./state.js";

/** The leading event. Where the outcome is due to wall time and not to CPU time, it is the time off the CPU. */
function usualMeasure() {
  const isOfWallTime = page.benchmarks[state.benchmark ?? 0].outcome?.change?.metric === "wall_time";
  return isOfWallTime
    ? Math.max(
        0,
        report.measures.findIndex(({ name }) => name === "off-cpu"),
      )
    : 0;
}

function fieldsOfProfile() {
  const { chosen, spot, opened, selection } = state;
  const { timeline } = measure();
  const hasTimes = typeof timeline !== "string";
  const times = hasTimes ? selection.slices?.map((slice) => timeline.startNs + slice * timeline.sliceNs) : null;
  return {
    event: state.measure !== usualMeasure() && measure().name,
    function: chosen !== null && nameOf(chosen),
    module: chosen !== null && moduleOf(chosen),
    inlined: spot.inlined,
    file: spot.file,
    line: spot.line,
    open: opened.join("."),
    unfold: state.unfolded.map((rows) => rows.join("-")).join("."),
    code: state.showsInstructions && "instructions",
    flame: state.leavesFirst && "up",
    zoom: state.zoom,
    thread: hasTimes && selection.thread !== null && String(timeline.threads[selection.thread].tids[0]),
    ns: times?.join("-"),
  };
}

function addressOfState() {
  const benchmark = page.benchmarks.length > 1 && page.benchmarks[state.benchmark ?? -1]?.name;
  const fields = { benchmark, ...(hasProfile() && fieldsOfProfile()), search: state.search };
  const given = Object.entries(fields).filter(([, value]) => value);
  return `#${new URLSearchParams(given.map(([name, value]) => [name, String(value)]))}`;
}

/** @param {URLSearchParams} fields */
function selectionIn(fields) {
  const { timeline } = measure();
  if (typeof timeline === "string" || timeline.packed === null) return firstState().selection;
  const { threads, startNs, sliceNs, packed } = timeline;
  const thread = threads.findIndex(({ tids }) => String(tids[0]) === fields.get("thread"));
  const [from, to] = (fields.get("ns") ?? "")
    .split("-")
    .map((time) => (Number(time) - startNs) / sliceNs / packed.grain);
  const first = Math.max(0, Math.floor(from) * packed.grain);
  const end = Math.min(threads[0].weights.length, Math.ceil(to) * packed.grain);
  return { thread: thread < 0 ? null : thread, slices: first < end ? /** @type {Slices} */ ([first, end]) : null };
}

/** The line that the outcome blames, or else the first that got slower. */
function guiltyLine() {
  const { diff } = measure();
  const { details } = diff?.verdict ?? page.benchmarks[state.benchmark ?? 0].outcome ?? {};
  const blamed = details?.explanation.map(findLine).find(Boolean);
  const slower = diff?.lines.find(({ verdict }) => verdict === "slower");
  return blamed ?? (slower && { id: slower.id, spot: { file: slower.file, line: slower.headLine } });
}

/** What the address lacks, or names in vain, is as the page starts. */
export function readAddress() {
  const fields = new URLSearchParams(location.hash.slice(1));
  const asked = page.benchmarks.findIndex(({ name }) => name === fields.get("benchmark"));
  Object.assign(state, firstState(), { search: fields.get("search") ?? "" });
  setBenchmark(page.benchmarks.length === 1 ? 0 : asked < 0 ? null : asked);
  if (hasProfile()) readPlaceInProfile(fields);
}

/** @param {URLSearchParams} fields */
function readPlaceInProfile(fields) {
  const event = report.measures.findIndex(({ name }) => name === fields.get("event"));
  state.measure = event < 0 ? usualMeasure() : event;
  const isNamed = (/** @type {unknown} */ _, /** @type {FunctionId} */ id) =>
    fields.has(String(id)) ||
    (nameOf(id) === fields.get("function") && moduleOf(id) === (fields.get("module") ?? moduleOf(id)));
  const named = report.functions.findIndex(isNamed);
  const [{ costs }, guilty] = [measure(), named < 0 ? guiltyLine() : undefined];
  const asked = { inlined: fields.get("inlined"), file: fields.get("file"), line: Number(fields.get("line")) };
  state.chosen = named >= 0 ? named : (guilty?.id ?? costs[0]?.[0] ?? null);
  state.spot = named >= 0 ? asked : (guilty?.spot ?? {});
  state.opened = fields.get("open")?.split(".").map(Number) ?? [];
  state.unfolded = (fields.get("unfold")?.split(".") ?? []).map((rows) => rows.split("-").map(Number));
  state.showsInstructions = fields.get("code") === "instructions";
  state.leavesFirst = fields.get("flame") === "up";
  state.zoom = fields.get("zoom") ?? "";
  state.selection = selectionIn(fields);
}

/**
 * How far the code was scrolled. It is kept with the entry of the browser's history, as it is no use in a link.
 * @returns {Scroll | undefined}
 */
export function keptScroll() {
  return history.state?.scroll;
}

/** @param {Scroll | undefined} scroll */
export function keepScroll(scroll) {
  history.replaceState({ scroll }, "");
}

on("moved", () => {
  if (addressOfState() === location.hash) keepScroll(undefined);
  else history.pushState(null, "", addressOfState());
});
on("adjusted", () => history.replaceState(history.state, "", addressOfState()));
