// Prints the milliseconds until a report has been drawn and has answered a search, and may save a picture of it:
// node picture.mjs FILE [PNG [light|dark]]

import { pathToFileURL } from "node:url";
import { launch } from "./chromium.mjs";

const [file, path, colorScheme] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1600, height: 1060 }, colorScheme });
await page.goto(pathToFileURL(file).href);
const elapsed = await page.evaluate(async () => {
  for (const text of ["a", ""]) {
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    Object.assign(document.getElementById("search"), { value: text }).dispatchEvent(new Event("input"));
  }
  return performance.now();
});
console.log(Math.round(elapsed));
if (path) await page.screenshot({ path });
await browser.close();
