// The reader keeps their place: through the address, and in a narrow window.

import assert from "node:assert/strict";
import { box, focused, isInView, press, textOf } from "./page.mjs";

export const scenarios = {
  async address(page) {
    await page.setViewportSize({ width: 1400, height: 520 });
    await page.selectOption("#event", "instructions");
    await box(page, "middle, 100.0%").click();
    await page.locator(".line", { hasText: "INNER" }).click();
    const call = page.locator(".instruction", { hasText: "<leaf>" });
    await call.scrollIntoViewIfNeeded();
    const scrolled = () => page.locator(".listing").evaluate((list) => list.scrollTop);
    const place = async () => [
      await textOf(page, "#inspector"),
      await textOf(page, "#flame"),
      await page.inputValue("#event"),
    ];
    const [before, top] = [await place(), await scrolled()];
    await call.dispatchEvent("click");
    assert.equal(await textOf(page, "#inspector h2"), "leaf");
    await page.evaluate(() => history.back());
    await call.waitFor();
    assert.deepEqual([await place(), await scrolled()], [before, top]);

    const link = await page.evaluate(() => location.href);
    await page.goto("about:blank");
    await page.goto(link);
    assert.deepEqual(await place(), before);
    assert.ok(await page.getByRole("button", { name: "Zoom out" }).isVisible());
    await page.goto(`${link.split("#")[0]}#event=none&function=none&zoom=9.b0.x&ns=x&open=77.x`);
    await page.locator("#inspector h2", { hasText: "leaf" }).waitFor();
  },

  async long(page) {
    await page.locator(".line.chosen", { hasText: "leaf(n)" }).click();
    const call = page.locator(".instruction", { hasText: "<leaf>" });
    const { y } = await call.boundingBox();
    assert.ok((await page.locator(".line").count()) < 500, "only the rows near the view are drawn");
    // The driver's own click may scroll first.
    await call.dispatchEvent("click");
    await page.evaluate(() => history.back());
    assert.equal((await call.boundingBox()).y, y);
    await page.locator(".listing").evaluate((list) => list.scrollBy(0, -4000));
    await page.locator(".line", { hasText: "n += 290;" }).waitFor();
  },

  async folds(page) {
    const folds = page.locator(".fold");
    await folds.first().click();
    const line = page.locator(".line", { hasText: "n += 3;" });
    await line.scrollIntoViewIfNeeded();
    const left = await folds.count();
    await page.locator("#functions tbody tr", { hasText: "leaf" }).click();
    await page.evaluate(() => history.back());
    await line.waitFor();
    assert.equal(await folds.count(), left);
  },

  async stacked(page) {
    for (const width of [1024, 400]) {
      await page.setViewportSize({ width, height: 700 });
      const middle = box(page, "middle, 90.0%");
      await middle.evaluate((element) => element.scrollIntoView({ block: "center" }));
      const { y } = await page.locator("#flame").boundingBox();
      await middle.click();
      assert.equal((await page.locator("#flame").boundingBox()).y, y);
      await press(page, "n");
      assert.match(await focused(page), /INNER/);
      assert.ok(await isInView(page.locator(":focus")));
      await page.focus(".callees ul");
      await press(page, "ArrowDown", "Enter");
      assert.equal(await focused(page), "leaf");
      assert.ok(await isInView(page.locator(":focus")));
      assert.ok(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth));
      await page.getByRole("button", { name: "Zoom out" }).click();
    }
  },
};
