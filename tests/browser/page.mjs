// Reading a page as its user does.

import assert from "node:assert/strict";

export const words = (text) => text.trim().split(/\s+/).join(" ");
export const textOf = async (page, selector) => words(await page.locator(selector).first().innerText());
export const listed = (page) => page.locator("#functions tbody .name").allInnerTexts();
export const box = (page, name) => page.locator("#flame").getByRole("button", { name, exact: true });
export const focused = (page) =>
  page.evaluate(() => document.activeElement.ariaLabel ?? document.activeElement.textContent);
export const press = async (page, ...keys) => {
  for (const key of keys) await page.keyboard.press(key);
};

/** Whether any of it is in the window, and not under the bar. */
export const isInView = (locator) =>
  locator.evaluate((element) => {
    const { top, bottom } = element.getBoundingClientRect();
    return bottom > document.querySelector(".bar").getBoundingClientRect().bottom && top < innerHeight;
  });

export const cellsOf = (page, rows) =>
  page.locator(rows).evaluateAll((all) => all.map((row) => [...row.children].map((cell) => cell.textContent)));

export const rowsOf = async (page, rows) => (await page.locator(rows).allInnerTexts()).map(words);

/** All of these must show all their text, within the window and within each box around them. */
export async function assertNothingIsCut(page, selector) {
  const { count, cut } = await page.locator(selector).evaluateAll((all) => {
    const isCut = (element) => {
      const text = document.createRange();
      text.selectNodeContents(element);
      const { right } = text.getBoundingClientRect();
      for (let box = element; box; box = box.parentElement)
        if (getComputedStyle(box).overflowX !== "visible" && right > box.getBoundingClientRect().right + 1) return true;
      return right > innerWidth;
    };
    return { count: all.length, cut: all.filter(isCut).map((element) => element.textContent) };
  });
  assert.ok(count > 0, selector);
  assert.deepEqual(cut, []);
}
