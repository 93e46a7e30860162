// The page of `report --base`. tests/it/views/report_comparisons.rs has the figures.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { assertNothingIsCut, focused, isInView, listed, press, rowsOf, textOf } from "./page.mjs";

const headlinesOfDiff = () =>
  execSync('"$PIPA" diff commit=aaaa1111 commit=bbbb2222', { encoding: "utf8", stdio: "pipe" }).split("\n");

export const scenarios = {
  async sampledSuite(page) {
    const rows = await rowsOf(page, "#suite tbody tr");
    assert.match(rows[0], /^mixing cycles 100 k 300 k \+200.0% \+.* slower$/);
    assert.match(rows[1], /^calm cycles 100 k 100 k 0.00% .* (unchanged|inconclusive)$/);
    assert.equal(await page.locator("#flame").isVisible(), false);

    await press(page, "ArrowDown", "ArrowDown", "Enter");
    assert.ok(headlinesOfDiff().includes(await textOf(page, ".verdict h2")));
    assert.match(await textOf(page, ".verdict h2"), / in calm: /);
    assert.match(await textOf(page, ".tiles"), /^cycles 100 k/);
    await press(page, "[");
    assert.ok(headlinesOfDiff().includes(await textOf(page, ".verdict h2")));
    assert.match(await textOf(page, ".tiles"), /^cycles 300 k/);
    await press(page, "n");
    assert.match(await focused(page), /MIX/);
    await press(page, "/", "c", "e", "n", "Enter");
    assert.deepEqual(await listed(page), ["centre"]);
    await page.reload();
    assert.match(await textOf(page, "h1"), /^mixing /);
    assert.equal(await textOf(page, "#inspector h2"), "centre");
    await press(page, "b");
    assert.match(await focused(page), /^mixing/);
    await page.evaluate(() => history.back());
    await page.locator("#inspector h2", { hasText: "centre" }).waitFor();
  },

  async showTheLine(page) {
    await page.locator("#suite tbody tr").first().click();
    assert.match(await textOf(page, ".hunk .removed"), /^- return x \* 31 \+ 7; .* 60.0 k$/);
    assert.match(await textOf(page, ".hunk .blamed"), /^4 \+ return x \* 31 % 1009 .* 260 k$/);
    for (const width of [1400, 400]) {
      await page.setViewportSize({ width, height: 800 });
      await page.locator("#functions tbody tr", { hasText: "main" }).click();
      await page.getByRole("button", { name: "Show the line" }).click();
      assert.match(await textOf(page, ".line.chosen"), / 4 \+ return x \* 31 % 1009/);
      assert.ok(await isInView(page.locator(".line.chosen")));
    }
  },

  async wholeLines(page) {
    await page.locator("#suite tbody tr").first().click();
    for (const width of [1400, 1100, 400]) {
      await page.setViewportSize({ width, height: 800 });
      await assertNothingIsCut(page, ".listing code, .hunk code, .snippet code");
      assert.ok((await page.locator(".line code").first().boundingBox()).width > 250);
    }
  },

  async gated(page) {
    assert.match(await textOf(page, ".verdict"), /^Slower in mixing: cycles \+200.0%.* gate failed .*stored as gate/);
    assert.match(await textOf(page, ".hunk .blamed"), /1009 .* 260 k$/);
    assert.match(await textOf(page, ".line.chosen"), /1009/);
  },

  async storedSuite(page) {
    assert.equal(await textOf(page, "#suite .hint"), "2 slower, 1 faster, 497 unchanged; worst first");
    assert.deepEqual((await rowsOf(page, "#suite tbody tr")).slice(0, 3), [
      "sort/317, <i> CPU time 1.00 ms 2.17 ms +117.0% +115.0% to +119.0% slower failed",
      "sort/42, <i> wall time 1.00 ms 1.80 ms +80.0% +70.0% to +90.0% slower failed",
      "sort/7, <i> CPU time 1.00 ms 800 µs −20.0% −21.0% to −19.0% faster",
    ]);
    await press(page, "/", "4", "2", ",");
    assert.equal(await textOf(page, "#suite .hint"), "5 found among 500");
    await press(page, "Enter");
    assert.match(
      await textOf(page, ".verdict"),
      /^Stored as slower: wall time \+80% gate failed The edit at app.c:11 .* Undoing it takes away 97% of/,
    );
    assert.equal(await page.locator(".observations circle").count(), 12);
    assert.equal(await page.locator("main i, .hunk b").count(), 0);
    await page.setViewportSize({ width: 400, height: 800 });
    await assertNothingIsCut(page, ".hunk code, .metrics td");
    await page.evaluate(() => history.back());
    await page.locator("#suite").waitFor();
    assert.equal(await page.inputValue("#search"), "42,");
    await assertNothingIsCut(page, "#suite td");
    await page.goto(`${page.url().split("#")[0]}#benchmark=none`);
    await page.locator("#warnings", { hasText: "no benchmark named none" }).waitFor();
  },

  async results(page) {
    assert.match((await rowsOf(page, "#suite tbody tr"))[0], /Slow .* 103 ns 303 ns \+195.1% .* slower$/);
    await press(page, "n");
    const values = await page.locator(".observations title").allTextContents();
    assert.deepEqual([values.length, values[0], values[11]], [12, "base: 100 ns", "head: 305 ns"]);
  },

  async owners(page) {
    assert.deepEqual(await rowsOf(page, "#owners tbody tr"), ["@acme/mixing 100.0% 100.0% 300 k +200 k"]);
  },

  async filteredOwners(page) {
    assert.deepEqual(await rowsOf(page, "#owners tbody tr"), ["@acme/mixing 100.0% 100.0% 10.0 k"]);
  },

  async waits(page) {
    const points = await page.locator(".history title").allTextContents();
    assert.deepEqual(
      points.map((text) => text.split(",")[0]),
      ["aaaa1111: 3.00 ms", "bbbb2222: 0", "cccc3333: 5.00 ms"],
    );
  },
};
