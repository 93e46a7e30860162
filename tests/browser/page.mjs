// Reading a page as its user does.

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
