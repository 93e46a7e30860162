// Prints the milliseconds until a report has been drawn and has answered a search, and then the median that a selection
// took to be drawn. It may also save a picture: node picture.mjs FILE [PNG [light|dark [WIDTH]]]

import { pathToFileURL } from "node:url";
import { launch } from "./browsers.mjs";

const [file, path, colorScheme, width = 1600] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: Number(width), height: 1060 }, colorScheme });
await page.goto(pathToFileURL(file).href);
const times = await page.evaluate(async () => {
  const drawn = () => new Promise((then) => requestAnimationFrame(() => setTimeout(then)));
  const [search, track] = [document.getElementById("search"), document.querySelector(".track[tabindex]")];
  for (const value of search ? ["a", ""] : []) {
    await drawn();
    Object.assign(search, { value }).dispatchEvent(new Event("input"));
  }
  const [usable, selections] = [performance.now(), []];
  for (let step = 0; track && step < 26; step++) {
    const start = performance.now();
    const before = document.querySelector(".tiles");
    track.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowRight", shiftKey: true, altKey: true }));
    do await drawn();
    while (before.isConnected);
    selections.push(performance.now() - start);
  }
  track?.dispatchEvent(new KeyboardEvent("keydown", { key: "Escape" }));
  // The first waits for the samples to be unpacked, which starts when a reader's pointer nears the timeline.
  return [usable, selections.slice(1).sort((a, b) => a - b)[12] ?? 0];
});
console.log(times.map(Math.round).join(" "));
if (path) await page.screenshot({ path });
await browser.close();
