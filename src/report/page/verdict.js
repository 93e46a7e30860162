// A comparison's headline, gate and cause, on either page.

import { button, el } from "./dom.js";
import { inUnit } from "./numbers.js";

/** @type {Record<string, string | undefined>} */
const TONES_OF_MARKS = { "+": "added", "-": "removed" };

/**
 * A line of source, marked as in a patch.
 * @param {string} line
 */
export function patchLine(line) {
  return el("code", `patch ${TONES_OF_MARKS[line[0]] ?? ""}`, line);
}

/**
 * @param {PatchLine} line
 * @param {string} unit
 */
function costOfLine([mark, , [base, head]], unit) {
  if (!base && !head) return null;
  const [before, after] = [base, head].map((cost) => inUnit(cost ?? 0, unit));
  return mark === "-" ? before : mark === "+" ? after : `${before} → ${after}`;
}

/**
 * The lines are numbered as in the head, and the one that is blamed stands out.
 * @param {Paragraph} paragraph
 * @param {string} unit
 */
function hunkOf({ place, header, lines }, unit) {
  let next = Number(header?.match(/ \+(\d+)/)?.[1] ?? place?.[1]);
  const rows = lines.map((line) => {
    const [mark, text] = line;
    const number = mark === "-" ? null : next++;
    return el(
      "div",
      `patch ${TONES_OF_MARKS[mark] ?? ""}${number === place?.[1] ? " blamed" : ""}`,
      el("span", "faint number", number ? String(number) : null),
      el("code", "", `${mark} `),
      el("code", "", text),
      el("span", "faint number", costOfLine(line, unit)),
    );
  });
  return rows.length > 0 && el("div", "hunk", ...rows);
}

/**
 * @param {Outcome} found
 * @param {(paragraph: Paragraph) => (() => void) | undefined} [openerOf] What shows a line, where the page has its code.
 */
export function verdictOf({ outcome, headline, gate, gateReason, details }, openerOf) {
  const paragraphs = (details?.explanation ?? []).flatMap((paragraph, at, all) => {
    const open = openerOf?.(paragraph);
    const label = all.findIndex(({ place }) => place) === at ? "Show the line" : `Show line ${paragraph.place?.[1]}`;
    const sentence = el("p", "", paragraph.sentence, open && " ", open && button("quiet", open, label));
    return [sentence, hunkOf(paragraph, details?.unit ?? "")];
  });
  return el(
    "div",
    "verdict",
    el("h2", outcome, headline),
    gate && el("p", "gate", el("span", `tag ${gate}`, `gate ${gate}`), " ", gateReason),
    ...paragraphs,
    details && el("p", "faint", details.totals),
  );
}
