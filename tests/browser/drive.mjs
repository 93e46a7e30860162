// Drives a report: node drive.mjs BROWSER SCENARIO[,SCENARIO...] FILE
// tests/it/views makes each scenario's file, and sets PIPA to the program that its figures are compared with.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { launch } from "./browsers.mjs";
import { scenarios as ofComparison } from "./comparison.mjs";
import { scenarios as ofPlaces } from "./places.mjs";
import { scenarios as ofProject } from "./project.mjs";
import { scenarios as ofReport } from "./report.mjs";
import { scenarios as ofSelection } from "./selection.mjs";

const scenarios = { ...ofReport, ...ofSelection, ...ofPlaces, ...ofComparison, ...ofProject };
const [browserName, names, file] = process.argv.slice(2);
const address = pathToFileURL(file).href;
const browser = await launch(browserName);
try {
  for (const name of names.split(",")) {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
    const faults = [];
    page.on("console", (message) => faults.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on(
      "request",
      (request) =>
        [address, "data:,"].includes(request.url().split("#")[0]) || faults.push(`request: ${request.url()}`),
    );
    await page.goto(address);
    assert.deepEqual(faults, []);
    await scenarios[name](page);
    assert.deepEqual(faults, []);
  }
} finally {
  await browser.close();
}
