// Choosing a thread and a stretch of time. The figures must be those of the command line under the same filters.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { box, cellsOf, press, textOf } from "./page.mjs";

const rowsOf = (command) => JSON.parse(execSync(`"$PIPA" ${command} --format json`, { stdio: "pipe" }));
const share = (percent) => `${percent.toFixed(percent < 9.995 ? 2 : 1)}%`;

/** Waits for the selection, and holds the page against the command that it shows. */
async function assertAsCommandLine(page, flags) {
  await page.locator(".selection code", { hasText: flags }).waitFor();
  const selection = (await textOf(page, ".selection code")).replace("pipa-db top ", "");
  const top = rowsOf(`top ${selection}`);
  const samples = top.reduce((sum, row) => sum + row.self_samples, 0);
  await page.locator(".tiles", { hasText: new RegExp(`selected.*samples${samples}functions`) }).waitFor();
  const shown = await cellsOf(page, "#functions tbody tr");
  assert.deepEqual(
    shown.map(([name, , self, total, , count]) => [name, self, total, count].join(" ")).sort(),
    top.map((row) => [row.function, share(row.self_pct), share(row.total_pct), row.self_samples].join(" ")).sort(),
  );
  const main = top.find((row) => row.function === "main");
  assert.equal(await box(page, `main, ${share(main.total_pct)}`).count(), 1);

  const lines = rowsOf(`top ${selection} --by line`).filter((row) => row.self_samples > 0);
  assert.deepEqual(
    (await cellsOf(page, "#lines tbody tr")).map(([line, , self]) => `${line.match(/:(\d+)/)[1]} ${self}`).sort(),
    lines.map((row) => `${row.line} ${share(row.self_pct)}`).sort(),
  );
  await page.locator("#functions tbody tr").first().click();
  const name = await textOf(page, "#inspector h2");
  const costly = rowsOf(`annotate ${name} ${selection} --by line`).filter((row) => row.self_samples > 0);
  assert.deepEqual(
    (await cellsOf(page, ".line")).filter(([self]) => self).map(([self, , , , line]) => `${line} ${self}`),
    costly.map((row) => `${row.line} ${share(row.self_pct)}`),
  );
}

export const scenarios = {
  async dragging(page) {
    const { x, y, width } = await page.locator(".track").boundingBox();
    await page.mouse.move(x + 0.7 * width, y + 8);
    await page.mouse.down();
    await page.mouse.move(x + 0.2 * width, y + 8, { steps: 3 });
    await page.mouse.up();
    await assertAsCommandLine(page, /--time \d+ms..\d+ms/);
    await page.getByRole("button", { name: "worker" }).click();
    await assertAsCommandLine(page, "--tid 101 --time");
    const before = await textOf(page, "main");
    await page.reload();
    await page.locator(".tiles", { hasText: "selected" }).waitFor();
    assert.equal(await textOf(page, "main"), before);
    await page.getByRole("button", { name: "Bottom up" }).click();
    assert.ok((await page.locator(".box").count()) > 3);
    await page.getByRole("button", { name: "Show all" }).click();
    assert.match(await textOf(page, ".tiles"), /samples 1,000/);
  },

  async stretching(page) {
    assert.match(await textOf(page, ".counter"), /^cycles 2.00 M\/s/);
    await page.focus(".track");
    await press(page, "Shift+ArrowRight", "Shift+ArrowRight", "Shift+Alt+ArrowRight", "ArrowRight");
    await assertAsCommandLine(page, "--time 5ms..65ms");
    assert.match(await textOf(page, ".counter"), /^cycles 1.00 M\/s/);
    await page.focus(".track");
    await press(page, "Escape");
    assert.match(await textOf(page, ".tiles"), /samples 1,000/);
  },

  /** The report is of `--time 100ms..300ms --time 420ms..811ms --tid 100-101 --remove-method middle --db other.db`. */
  async keptFilters(page) {
    await page.getByRole("button", { name: "worker" }).click();
    await assertAsCommandLine(page, "--db other.db --remove-method middle --tid 101 --time 100ms..300ms");
    const { x, y, width } = await page.locator(".track").boundingBox();
    await page.mouse.move(x + 0.1 * width, y + 8);
    await page.mouse.down();
    await page.mouse.move(x + width + 5, y + 8, { steps: 3 });
    await page.mouse.up();
    await assertAsCommandLine(page, /--tid 101 --time 1\d\dms..300ms --time 420ms..811ms$/);
  },

  /** For each event and each row of the timeline, the command must choose as many samples as the page has. */
  async everyCommand(page) {
    for (const event of await page.locator("#event option").allTextContents()) {
      await page.locator("#event").evaluate((list, event) => {
        Object.assign(list, { value: event }).dispatchEvent(new Event("change"));
      }, event);
      for (const thread of await page.locator("button.who").all()) {
        await thread.click();
        const top = rowsOf((await textOf(page, ".selection code")).replace("pipa-db ", ""));
        const samples = top.reduce((sum, row) => sum + row.self_samples, 0);
        await page.locator(".tiles", { hasText: new RegExp(`selected.*samples${samples}functions`) }).waitFor();
      }
    }
  },

  async filtered(page) {
    assert.match(await textOf(page, ".axis"), /^500 ms .*520 ms$/);
  },
};
