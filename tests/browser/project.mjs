// The page of `report --history`.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { press, textOf } from "./page.mjs";

export const scenarios = {
  async project(page) {
    const [demo, other] = [0, 1].map((at) => page.locator("#benchmarks .card").nth(at));
    assert.equal(await demo.locator("circle.step").count(), 1);
    assert.match(await textOf(page, ".steps"), /^\+200.0% [0-9a-f]{10}Mix <b>harder<\/b> The edit at .*demo.c:4/);
    assert.equal(await other.locator("circle.step").count(), 0);

    await other.locator("circle").last().click({ force: true });
    assert.match(
      await textOf(page, "#comparison"),
      /other · .* 1.00 k \(990 to 1.01 k in 2 runs\) No significant change/,
    );
    await demo.locator("circle.step").click({ force: true });
    const finding = execSync('"$PIPA" diff commit=HEAD~2,benchmark=demo commit=HEAD~1,benchmark=demo', {
      encoding: "utf8",
      stdio: "pipe",
    });
    assert.equal(await textOf(page, ".verdict h2"), finding.split("\n")[0]);
    assert.match(await textOf(page, ".verdict"), /- return x \* 31 \+ 7.* \+ return x \* 31 % 1009/);
    assert.equal(await page.locator("#comparison b").count(), 0);

    await demo.locator(".plot").focus();
    await press(page, "Home");
    assert.match(await textOf(page, "#comparison"), /No earlier commit/);
    await press(page, "n");
    await page.reload();
    assert.match(await textOf(page, "#comparison"), /Mix <b>harder.*Slower/);
  },
};
