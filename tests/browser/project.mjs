// The page of `report --history`. tests/it/views/report.rs and report_comparisons.rs have the figures.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { assertNothingIsCut, press, rowsOf, textOf } from "./page.mjs";

const shownCommit = (page) => textOf(page, ".commit .place");
const shownMetric = (page) => textOf(page, "#trend [aria-pressed=true]");
const axisOf = (page) => page.locator(".plot text[text-anchor=end]").allTextContents();

async function open(page, fields) {
  const file = page.url().split("#")[0];
  await page.goto("about:blank");
  await page.goto(`${file}#${fields}`);
}

export const scenarios = {
  async project(page) {
    assert.equal(await page.locator("circle.step").count(), 1);
    assert.match(
      await textOf(page, ".steps"),
      /^cycles \+200.0% .* [0-9a-f]{10}Mix <b>harder<\/b> The edit at .*demo.c:4/,
    );
    const finding = execSync('"$PIPA" diff commit=HEAD~2,benchmark=demo commit=HEAD~1,benchmark=demo', {
      encoding: "utf8",
      stdio: "pipe",
    });
    assert.equal(await textOf(page, ".verdict h2"), finding.split("\n")[0]);
    assert.match(await textOf(page, ".verdict"), /- return x \* 31 \+ 7.* \+ return x \* 31 % 1009/);
    assert.equal(await page.locator("#comparison h2 b").count(), 0);

    await page.locator("#benchmarks tbody tr", { hasText: "other" }).click();
    assert.equal(await page.locator("circle.step").count(), 0);
    await page.locator(".plot circle").nth(1).click({ force: true });
    assert.match(await textOf(page, "#comparison"), /Tidy other · .* 1.00 k, 0.00% .* No significant change/);
    await page.evaluate(() => history.go(-2));
    await page.locator("#trend h2", { hasText: "demo" }).waitFor();
    await press(page, "Home");
    assert.match(await textOf(page, "#comparison"), /No earlier commit/);
    await press(page, "n");
    await page.reload();
    assert.match(await textOf(page, "#comparison"), /Mix <b>harder.*Slower/);
  },

  async sleeps(page) {
    assert.deepEqual(await rowsOf(page, ".steps li"), [
      "wall time +30.0% 5555eeee11",
      "wall time −44.0% −49.0% to −39.0% abcdef0123",
      "wall time +80.0% +70.0% to +90.0% abcdef0123 The edit at app.c:11 makes the program wait. Undoing it takes away 97% of the slowdown.",
    ]);
    const tones = (selector) => page.locator(selector).evaluateAll((all) => all.map((it) => it.getAttribute("class")));
    assert.deepEqual(await tones(".steps b"), ["slower", "faster", "slower"]);
    assert.equal(await shownMetric(page), "wall time");
    assert.deepEqual(await tones("circle.step"), ["step slower", "step faster", "step slower"]);
    assert.deepEqual(await rowsOf(page, ".metrics tbody tr"), [
      "CPU time 1.00 ms 996 µs −0.40% −1.4% to +0.60%",
      "wall time 1.00 ms 1.30 ms +30.0%",
    ]);
    await page.getByRole("button", { name: "CPU time" }).click();
    assert.deepEqual(await tones("circle.step"), ["step other", "step other", "step other"]);
    await page.locator(".steps li").nth(1).click();
    assert.equal(await shownMetric(page), "wall time");
    assert.equal(await textOf(page, ".verdict h2.faster"), "Stored as faster: wall time -44%");
  },

  async hashes(page) {
    for (const [hash, headline] of [
      ["2222", "noise"],
      ["ABCDEF0123A", "slower: wall time +80%"],
      ["abcdef0123bbbb00", "faster"],
      ["7777", "slower: cpu-clock +10%"],
    ]) {
      await open(page, `commit=${hash}`);
      assert.ok((await textOf(page, ".verdict h2")).startsWith(`Stored as ${headline}`), hash);
    }
    for (const [fields, message] of [
      ["commit=abcdef", /several commits: abcdef0123aaaa00, abcdef0123bbbb00/],
      ["commit=9999", /no commit 9999/],
      ["benchmark=alone&commit=5555", /alone was not measured at 5555/],
      ["benchmark=none", /no benchmark none/],
    ]) {
      await open(page, fields);
      assert.match(await textOf(page, "#comparison"), message);
      assert.equal(await page.locator(".verdict").count(), 0);
    }
    await press(page, "/", ..."2222b", "Enter");
    assert.match(await shownCommit(page), /^2222bbbb11 against 1111aaaa11/);
  },

  async branches(page) {
    assert.equal(await page.locator(".plot circle").count(), 5);
    assert.equal((await page.locator(".plot .spread").getAttribute("d")).match(/Z/g).length, 4);
    assert.equal(await page.locator(".plot .branch").getAttribute("d"), "");
    await page.selectOption("#branch", "topic");
    assert.equal(await page.locator(".plot circle").count(), 2);
    assert.match(
      await textOf(page, ".commit"),
      /topic · CPU time 1.10 ms, \+10.0% \(\+9.0% to \+11.0%\) since the first/,
    );
    await page.selectOption("#branch", "all branches");
    assert.equal(await page.locator(".plot circle").count(), 6);
    await page.selectOption("#testbed", "riscv");
    assert.match(await textOf(page, "#benchmarks tbody"), /^app CPU time \+70.0% \+69.0% to \+71.0% 1$/);
    assert.equal(await page.locator("#branch").isVisible(), false);
  },

  async observations(page) {
    await open(page, "commit=abcdef0123a");
    const labels = await page.locator(".observations text[text-anchor=middle]").allTextContents();
    assert.deepEqual(labels, ["layout 1", "layout 2", "layout 3"]);
    const values = await page.locator(".observations title").allTextContents();
    assert.deepEqual(values.slice(0, 4), ["base: 1.03 ms", "base: 1.06 ms", "head: 1.83 ms", "head: 1.86 ms"]);
    assert.equal(values.length, 12);
    assert.match(await textOf(page, ".hunk"), /^10 void flush\(\) \{ - sched_yield\(\); 11 \+ usleep.* 12 \}$/);
    assert.match(await textOf(page, ".hunk .blamed"), /^11 /);
  },

  async narrowHistory(page) {
    await page.setViewportSize({ width: 400, height: 800 });
    await open(page, "commit=abcdef0123a");
    await assertNothingIsCut(page, ".hunk code, .metrics td, #benchmarks td, .steps li, .bar > *");
  },

  async historyKeys(page) {
    await press(page, "p");
    assert.match(await textOf(page, ".verdict h2"), /faster/);
    await press(page, "ArrowLeft", "ArrowLeft");
    assert.match(await shownCommit(page), /^2222bbbb11/);
    await press(page, "n");
    assert.match(await textOf(page, ".verdict h2"), /\+80%/);
    await press(page, "]");
    assert.equal(await textOf(page, "#trend h2"), "alone");
    await press(page, "b", "ArrowUp", "Enter");
    assert.equal(await textOf(page, "#trend h2"), "app");
    await press(page, "/", "l", "o", "n", "Enter", "Home");
    assert.match(await textOf(page, "#comparison"), /^1111aaaa11 alone .* No earlier commit/);
  },

  async manyTrends(page) {
    const names = () => page.locator("#benchmarks tbody .name").allInnerTexts();
    assert.deepEqual((await names()).slice(0, 3), ["sort/317, <i>", "sort/42, <i>", "sort/7, <i>"]);
    assert.match(await textOf(page, "#benchmarks .hint"), /^500 on ci/);
    await page.fill("#search", "/499");
    assert.deepEqual(await names(), ["sort/499, <i>"]);
    await press(page, "Enter");
    assert.match(await textOf(page, "#comparison"), /sort\/499.* Stored as noise/);
  },

  async resultTrends(page) {
    assert.match(await textOf(page, "#trend h2"), /Slow/);
    assert.match(await textOf(page, ".steps"), /\+195.1%/);
    assert.equal(await page.locator(".observations circle").count(), 12);
  },

  async waitTrend(page) {
    assert.equal(await page.locator(".plot circle").count(), 3);
    assert.equal((await axisOf(page))[0], "0");
    await open(page, "commit=bbbb2222");
    assert.match(await textOf(page, ".commit"), /off-cpu 0$/);
  },

  async ownerTrends(page) {
    assert.deepEqual(await rowsOf(page, ".owners tbody tr"), ["@acme/mixing 100 k 300 k +200 k"]);
    await page.getByRole("button", { name: "Self" }).click();
    await press(page, "Home");
    assert.deepEqual(await rowsOf(page, ".owners tbody tr"), ["@acme/mixing 100 k 100 k 0"]);
  },
};
