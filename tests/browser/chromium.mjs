// Starts the system's Chromium, with the driver that scripts/setup/browser installs.

import { execSync } from "node:child_process";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../target/browser/", import.meta.url));

export function launch() {
  const executablePath = process.env.CHROMIUM ?? execSync("command -v chromium", { encoding: "utf8" }).trim();
  return require("playwright-core").chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
