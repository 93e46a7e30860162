// A comparison's verdict, bounds and cause, on either page.

import { el } from "./dom.js";

/**
 * A line of source, marked as in a patch.
 * @param {string} line
 */
export function patchLine(line) {
  return el("code", `patch ${line.startsWith("+") ? "added" : line.startsWith("-") ? "removed" : ""}`, line);
}

/** @param {Verdict} verdict */
export function verdictOf({ outcome, headline, explanation, totals }) {
  const paragraphs = explanation.flatMap(([sentence, patch]) => [el("p", "", sentence), ...patch.map(patchLine)]);
  return el("div", "verdict", el("h2", outcome, headline), ...paragraphs, el("p", "faint", totals));
}
