// Tries the imported dashboard in a running Superset, and saves a picture of it: node superset.mjs URL PNG

import assert from "node:assert/strict";
import { launch } from "./browsers.mjs";

const [address, path] = process.argv.slice(2);
const browser = await launch();
const page = await browser.newPage({ viewport: { width: 1500, height: 1500 } });
try {
  await page.goto(`${address}/login/`);
  await page.fill("#username", "admin");
  await page.fill("#password", "admin");
  await page.keyboard.press("Enter");
  await page.waitForURL(/welcome/);
  await page.goto(`${address}/superset/dashboard/pipa-db/?expand_filters=0`);
  const chart = (title) => page.locator(".dashboard-component-chart-holder", { hasText: title });
  for (const title of ["Change since the first commit", "Change of each function", "Cost by commit"]) {
    await chart(title).locator("canvas").waitFor({ timeout: 90_000 });
  }
  await chart("Latest regressions").getByText("Sum the rows in another order").first().waitFor();
  await chart("Their lines").getByText("grid.c:28").first().waitFor();

  await chart("Functions at").getByText("sum_by_rows").first().click();
  await chart("Their lines").getByText("grid.c:28").first().waitFor({ state: "detached" });
  await chart("Their lines").getByText("sum += grid[column][row];").first().waitFor();
  await page.waitForLoadState("networkidle");
  assert.equal(await page.getByRole("alert").count(), 0);
} finally {
  await page.waitForTimeout(2000);
  await page.screenshot({ path });
  await browser.close();
}
