// What changed against the base, by line and by function.

import { arrowKeys, button, byId, cardHead, el, fill, fitNumbers, item, meter, tableOf, toggle } from "./dom.js";
import { amount, functionLabel, signed } from "./format.js";
import { fileName } from "./numbers.js";
import { choose, isFound, measure, on } from "./state.js";
import { patchLine } from "./verdict.js";

const FIRST_CHANGES = { least: 3, most: 8 };

/** @param {Change} change */
function whereChanged({ file, baseLine, headLine, source, oldSource, baseName }) {
  if (!file) return baseName && el("span", "faint", ` was ${baseName}`);
  const moved = baseLine !== null && headLine !== null && baseLine !== headLine ? ` (was ${baseLine})` : "";
  const place = el("span", "place", `${fileName(file)}:${headLine ?? baseLine}${moved}`);
  if (oldSource === null) return el("div", "snippet", place, el("code", "", source?.trim()));
  return el("div", "snippet", place, patchLine(`- ${oldSource}`), patchLine(`+ ${source}`));
}

/**
 * @param {Change} change
 * @param {number} largest
 */
function changeRow(change, largest) {
  const { id, status, verdict, base, head, low, high, file, baseLine, headLine } = change;
  const delta = el("td", `number metered ${verdict}`, meter((head - base) / largest), signed(head - base));
  if (low !== null && high !== null) delta.title = `between ${signed(low)} and ${signed(high)}`;
  const row = el(
    "tr",
    "",
    el(
      "td",
      "wide",
      functionLabel(id),
      status !== "same" && el("span", "tag", file ? `line ${status}` : status),
      whereChanged(change),
    ),
    el("td", "number weights faint", amount(base)),
    el("td", "number weights", amount(head)),
    delta,
    el("td", "verdicts", el("span", `tag ${verdict}`, verdict)),
  );
  return item(row, () => choose(id, { file, line: headLine ?? baseLine }));
}

/** @type {(() => void) | undefined} */
let redrawChanges;

function drawChanges() {
  const { diff } = measure();
  byId("changes").hidden = !diff?.functions.length;
  if (diff === null) return;
  const hasLines = diff.lines.some(({ file }) => file !== null);
  let changes = hasLines ? diff.lines : diff.functions;
  const significant = changes.filter(({ verdict }) => verdict !== "noise").length;
  let limit = Math.min(Math.max(significant, FIRST_CHANGES.least), FIRST_CHANGES.most);
  const body = arrowKeys(el("tbody"));
  const draw = () => {
    const found = changes.filter(({ id }) => isFound(id));
    found.sort((a, b) => Number(a.verdict === "noise") - Number(b.verdict === "noise"));
    const largest = Math.max(...changes.map(({ base, head }) => Math.abs(head - base)));
    fill(body, ...found.slice(0, limit).map((change) => changeRow(change, largest)));
    fitNumbers(body);
    more.hidden = found.length <= limit;
  };
  const showMore = () => {
    limit *= 4;
    draw();
  };
  const more = button("more", showMore, "Show more");
  const grouping = toggle(["By line", "By function"], "By line", (label) => {
    changes = label === "By line" ? diff.lines : diff.functions;
    draw();
  });
  const titles = {
    Where: "wide",
    Base: "number weights faint",
    Now: "number weights",
    Change: "number metered",
    Verdict: "verdicts",
  };
  const head = cardHead("Changes", el("span", "hint", "in self cost, of the whole runs"), hasLines && grouping);
  fill(byId("changes"), head, tableOf(titles, body), more);
  redrawChanges = draw;
  draw();
}

on("measure", drawChanges);
on("search", () => redrawChanges?.());
