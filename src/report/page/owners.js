// The cost of each owner's code, by CODEOWNERS.

import { byId, cardHead, el, fill, meter, tableOf } from "./dom.js";
import { amount, percent, signed } from "./format.js";
import { measure, on } from "./state.js";

on("measure", () => {
  const { owners, weight, hasTotals } = measure();
  const isCompared = owners.some(([, , , base]) => base !== null);
  const rows = owners.map(([owner, self, total, base]) =>
    el(
      "tr",
      "",
      el("td", `wide${owner === null ? " faint" : ""}`, owner ?? "no owner"),
      el("td", "number metered", meter(self / owners[0][1]), percent(self, weight)),
      hasTotals && el("td", "number", percent(total ?? 0, weight)),
      el("td", "number weights", amount(self)),
      base !== null && el("td", "number", signed(self - base)),
    ),
  );
  const titles = {
    Owner: "wide",
    Self: "number metered",
    ...(hasTotals && { Total: "number" }),
    Weight: "number weights",
    ...(isCompared && { Change: "number" }),
  };
  const head = cardHead("Owners", el("span", "hint", "by CODEOWNERS, of the whole runs"));
  byId("owners").hidden = rows.length === 0;
  fill(byId("owners"), head, tableOf(titles, el("tbody", "", ...rows)));
});
