// The report of a run. tests/it/views/demo.rs has the figures.

import assert from "node:assert/strict";
import { assertNothingIsCut, box, cellsOf, focused, listed, press, textOf, words } from "./page.mjs";

export const scenarios = {
  async mouse(page) {
    assert.match(await textOf(page, "#summary"), /cycles 100 k samples 100 functions 3/);
    await page.click(".trust summary");
    assert.match(await textOf(page, ".trust ul"), /build id unverified 115 demo:/);

    await box(page, "middle, 90.0%").click();
    assert.equal(await textOf(page, "#inspector h2"), "middle");
    assert.equal(await box(page, "leaf, 10.0%").count(), 0, "the zoom hides other branches");
    assert.equal(await textOf(page, ".callers ul"), "100.0% 90.0 k main");
    await page.click(".callees li");
    assert.equal(await textOf(page, ".callers ul"), "88.9% 80.0 k middle 11.1% 10.0 k main");
    await page.goBack();
    assert.equal(await textOf(page, "#inspector h2"), "middle");

    await box(page, "mix, 60.0%").click();
    assert.equal(await textOf(page, "#inspector h2"), "leaf");
    assert.equal(await textOf(page, ".line.chosen"), "66.7% 60.0 k 2 return x * 31 + 7; /* MIX */");
    await page.click(".line.chosen");
    assert.match(await textOf(page, ".drawer"), /^inlined: mix 66.7% 60.0 k 401\w+ mov/);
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
    assert.match(await focused(page), /^middle/);
    await press(page, "/", "Backspace");
    for (let stop = 0; stop < 20 && (await focused(page)) !== "all, 100.0%"; stop++) await press(page, "Tab");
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
    assert.match(
      await textOf(page, "#changes tbody tr"),
      /demo.c:4 \(was 2\) - return x \* 31 \+ 7.* \+ .*1009.* 60.0 k 260 k \+200 k slower$/,
    );
    assert.match(
      await textOf(page, "main > :not([hidden], #suite)"),
      /^Slower: cycles \+200.0% \(\+.* to \+.*\) The edit at .*demo.c:4/,
    );
    await page.click("#functions tbody tr:last-child");
    await page.click("#changes tbody tr");
    assert.match(await textOf(page, ".line.chosen"), /\+200 k 4 \+ return x \* 31 % 1009/);
    assert.match(await textOf(page, ".row.removed"), /^− return x \* 31 \+ 7/);
    assert.match(await textOf(page, ".row.added"), /^2 \+ .*more/);
    assert.equal(await page.locator(".history .own").count(), 1);
    const labels = await page.locator(".history text").allTextContents();
    assert.deepEqual(labels, ["0", "200 k", "400 k", "aaaa1111", "bbbb2222", "commit, oldest first"]);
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

  async lines(page) {
    const shown = await cellsOf(page, "#lines tbody tr");
    assert.deepEqual(
      shown.map(([line, ...rest]) => [line.match(/^demo.c:\d+/)[0], ...rest].join(" ")),
      ["demo.c:2 leaf 60.0% 60.0 k", "demo.c:8 leaf 30.0% 30.0 k", "demo.c:13 middle 10.0% 10.0 k"],
    );
    await page.focus("#lines tbody");
    await press(page, "End", "Enter");
    assert.match(await textOf(page, ".line.chosen"), /INNER/);
    await press(page, "/", "m", "i", "x", "Enter");
    assert.match(await textOf(page, "#functions tbody"), /^mix\s*inlined demo 60.0% 60.0%/);
    assert.match(await textOf(page, ".line.chosen"), /MIX/);
    assert.deepEqual(await page.locator("#lines .place").allInnerTexts(), ["demo.c:2"]);
  },

  async thinned(page) {
    const [, middle] = await cellsOf(page, "#functions tbody tr");
    assert.deepEqual(middle.slice(0, 4), ["middle", "demo", "10.0%", "90.0%"]);
    assert.match(await textOf(page, "#inspector .tiles"), /total 90.0 k/);
  },

  async millions(page) {
    assert.match(await textOf(page, "#functions tbody"), /123,456,789|246,913,578/);
    for (const width of [1800, 1400, 400]) {
      await page.setViewportSize({ width, height: 800 });
      await assertNothingIsCut(page, "td.number, .row > span");
      const overflowing = (all) =>
        all.filter((cell) => cell.scrollWidth > cell.clientWidth).map((it) => it.textContent);
      assert.deepEqual(await page.locator("td.number, .row > span").evaluateAll(overflowing), []);
    }
  },

  async removed(page) {
    await page.getByRole("button", { name: "By function" }).click();
    await page.locator("#changes tbody tr", { hasText: "removed" }).click();
    assert.match(await textOf(page, ".code"), /Only before met this function.* 100.0% .*return leaf\(n\) \+ 1/);
  },

  async dirty(page) {
    const points = await page.locator(".history title").allTextContents();
    assert.deepEqual(
      points.map((text) => text.split(",")[0]),
      ["aaaa1111: 90.0 k", "bbbb2222: 290 k"],
    );
    assert.match(await textOf(page, ".history"), /this report, left out of the line/);
  },

  async names(page) {
    assert.match(await textOf(page, ".tiles"), /^samples 200 functions/);
    await page.setViewportSize({ width: 1280, height: 800 });
    const [scale, go] = await listed(page);
    assert.deepEqual([scale, go], ["scale(…)", "…/store.(*Index).Lookup"]);
    assert.ok(await page.locator("#functions td.modules").first().isVisible());
    for (const name of [scale, go]) {
      await page.fill("#search", name);
      assert.deepEqual(await listed(page), [name]);
    }
  },

  async unnamed(page) {
    assert.deepEqual(await listed(page), ["[unknown] in one", "[unknown] in two"]);
  },

  async svg(page) {
    const matched = (term) =>
      page.evaluate((term) => [search(term), document.getElementById("matched").textContent][1], term);
    assert.equal(await matched("operator<<(int"), "Matched: 75.0%");
    assert.equal(await matched("^oth.r"), "Matched: 25.0%");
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
    assert.match(await textOf(page, ".callers li"), /^65.6% .* heavy$/);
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
