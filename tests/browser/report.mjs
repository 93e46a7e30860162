// Drives a report in Chromium: node report.mjs SCENARIO[,SCENARIO...] FILE
// tests/it/views makes each scenario's file; demo.rs there has the figures.

import assert from "node:assert/strict";
import { pathToFileURL } from "node:url";
import { launch } from "./chromium.mjs";

const words = (text) => text.trim().split(/\s+/).join(" ");
const textOf = async (page, selector) => words(await page.locator(selector).first().innerText());
const listed = (page) => page.locator("#functions tbody .name").allInnerTexts();
const box = (page, name) => page.locator("#flame").getByRole("button", { name, exact: true });
const focused = (page) => page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
const press = async (page, ...keys) => {
  for (const key of keys) await page.keyboard.press(key);
};

const scenarios = {
  async mouse(page) {
    assert.match(await textOf(page, "#summary"), /cycles 100 k samples 100 functions 3/);
    await page.click(".trust summary");
    assert.match(await textOf(page, ".trust ul"), /build id unverified 115 demo:/);

    await box(page, "middle, 90.0%").click();
    assert.equal(await textOf(page, "#inspector h2"), "middle");
    assert.equal(await box(page, "leaf, 10.0%").count(), 0, "the zoom hides other branches");
    assert.equal(await textOf(page, ".callers ul"), "100.0% main");
    await page.click(".callees li");
    assert.equal(await textOf(page, ".callers ul"), "88.9% middle 11.1% main");
    await page.goBack();
    assert.equal(await textOf(page, "#inspector h2"), "middle");

    await box(page, "mix, 60.0%").click();
    assert.equal(await textOf(page, "#inspector h2"), "leaf");
    assert.equal(await textOf(page, ".line.chosen"), "66.7% 2 return x * 31 + 7; /* MIX */");
    await page.click(".line.chosen");
    assert.match(await textOf(page, ".drawer"), /^inlined: mix 66.7% 401\w+ mov/);
    assert.match(await textOf(page, ".listing"), /<b id="injected">bold<\/b>/);
    assert.equal(await page.locator("#injected").count(), 0);
    await page.getByRole("button", { name: "Instructions" }).click();
    assert.equal(await page.locator(".instruction.hot").count(), 2);

    assert.deepEqual(await listed(page), ["leaf", "middle", "main"]);
    await page.getByRole("button", { name: "Total" }).click();
    assert.equal((await listed(page))[0], "main");
    await page.getByRole("button", { name: "Function", exact: true }).click();
    assert.deepEqual(await listed(page), ["leaf", "main", "middle"]);
    await page.getByRole("button", { name: "Function", exact: true }).click();
    assert.deepEqual(await listed(page), ["middle", "main", "leaf"]);

    await page.getByRole("button", { name: "Zoom out" }).click();
    await page.fill("#search", "LEA");
    assert.deepEqual(await listed(page), ["leaf"]);
    assert.equal(await page.locator(".box.found").count(), 2);
    assert.equal(await textOf(page, "#flame .hint"), "90.0% found");
    await page.getByRole("button", { name: "Bottom up" }).click();
    assert.equal(await box(page, "leaf, 30.0%").count(), 1);

    assert.deepEqual((await page.locator(".thread").allInnerTexts()).map(words), [
      "demo 100 90.0%",
      "worker 101 10.0%",
    ]);
    await page.selectOption("#event", "instructions");
    assert.match(await textOf(page, "#summary"), /^instructions 30.0 k samples 15/);
  },

  async keyboard(page) {
    await press(page, "/", "m", "i", "d", "Enter");
    assert.equal(await textOf(page, "#inspector h2"), "middle");
    await press(page, "/", "Backspace");
    for (let stop = 0; stop < 12 && (await focused(page)) !== "all, 100.0%"; stop++) await press(page, "Tab");
    await press(page, "ArrowDown", "ArrowDown", "ArrowLeft");
    assert.equal(await focused(page), "leaf, 10.0%");
    await press(page, "Enter");
    assert.equal(await textOf(page, "#inspector h2"), "leaf");
    await press(page, "Escape");
    assert.equal(await box(page, "middle, 90.0%").count(), 1);
    await press(page, "n", "n", "Enter");
    assert.match(await focused(page), /ADD/);
    assert.match(await textOf(page, ".drawer"), /33.3%/);
    await page.focus("#functions tbody");
    await press(page, "ArrowDown", "End", "Enter");
    assert.equal(await textOf(page, "#inspector h2"), "main");
  },

  async themes(page) {
    const isLight = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] > 128);
    assert.equal(await isLight(), true);
    await page.emulateMedia({ colorScheme: "dark" });
    assert.equal(await isLight(), false);
    await page.click("#theme");
    assert.equal(await isLight(), true);
  },

  async compared(page) {
    assert.equal(await textOf(page, "h1"), "after against before");
    assert.match(await textOf(page, "#changes tbody tr"), /demo.c:4 \(was 2\).*1009.* 60.0 k 260 k \+200 k slower$/);
    await page.click("#functions tbody tr:last-child");
    await page.click("#changes tbody tr");
    assert.match(await textOf(page, ".line.chosen"), /\+200 k 4 return x \* 31 % 1009/);
    assert.deepEqual(
      await page
        .locator(".history title")
        .allTextContents()
        .then((all) => all.map((one) => one.split(",")[0])),
      ["aaaa1111: 90.0 k", "bbbb2222: 290 k"],
    );
    await page.getByRole("button", { name: "By function" }).click();
    assert.match(await textOf(page, "#changes tbody"), /centre\s*renamed was middle/);
  },

  async hostile(page) {
    assert.equal(await textOf(page, "h1"), '<img src=y>"DATA"');
    assert.match(await textOf(page, "#inspector h2"), /^=<\/script><img src=x onerror=alert\(1\)>/);
    await page.locator(".box").last().hover();
    await box(page, "<!--<script>, 33.3%").click();
    assert.equal(await page.locator("img, i").count(), 0);
    assert.match(await textOf(page, "#timeline"), /no timestamps/);
    assert.match(await textOf(page, "#inspector"), /no line information/);
  },

  async narrow(page) {
    await box(page, "500 narrower, 10.0%").click();
    assert.equal(await page.locator(".box").count(), 2 + 1, "equal boxes that are still too narrow stay bundled");
    await page.fill("#search", "tiny49");
    assert.equal(await textOf(page, "#flame .hint"), "0.22% found");
    await page.fill("#search", "");
    await page.getByRole("button", { name: "Show more" }).click();
    assert.equal((await listed(page)).length, 400);
  },

  async histogram(page) {
    assert.match(await textOf(page, "#flame"), /is a histogram/);
    assert.equal(await textOf(page, "#inspector h2"), "churn");
    assert.equal(await textOf(page, ".callers li"), "65.6% heavy");
  },

  async coverage(page) {
    await page.locator("#functions tbody tr", { hasText: "unused" }).click();
    assert.match(await textOf(page, ".unexecuted"), /^0 20 int unused/);
  },

  async negative(page) {
    assert.deepEqual(await listed(page), ["shrank", "grew", "[u8; 4] 2"]);
    assert.match(await textOf(page, "#flame"), /negative weight/);
  },
};

const [names, file] = process.argv.slice(2);
const address = pathToFileURL(file).href;
const browser = await launch();
try {
  for (const name of names.split(",")) {
    const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
    const faults = [];
    page.on("console", (message) => faults.push(`console: ${message.text()}`));
    page.on("pageerror", (error) => faults.push(error.stack));
    page.on("dialog", (dialog) => faults.push(`dialog: ${dialog.message()}`) && dialog.dismiss());
    page.on("request", (request) => request.url() === address || faults.push(`request: ${request.url()}`));
    await page.goto(address);
    assert.deepEqual(faults, []);
    await scenarios[name](page);
    assert.deepEqual(faults, []);
  }
} finally {
  await browser.close();
}
