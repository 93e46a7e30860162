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
export function verdictOf({ finding, explanation, totals }) {
  const tone = finding.startsWith("Slower") ? "slower" : finding.startsWith("Faster") ? "faster" : "";
  const [headline, advice] = finding.split(/(?<=drift); /);
  const paragraphs = explanation.flatMap(([sentence, patch]) => [el("p", "", sentence), ...patch.map(patchLine)]);
  const more = el("p", "faint", totals, advice && ` To ${advice}`);
  return el("div", "verdict", el("h2", tone, headline), ...paragraphs, more);
}
