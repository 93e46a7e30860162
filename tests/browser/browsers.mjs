// Starts the system's Chromium or Firefox, with the driver that scripts/setup/browser installs.

import { execSync } from "node:child_process";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../target/browser/", import.meta.url));
const find = (program) => execSync(`command -v ${program}`, { encoding: "utf8" }).trim();

export function launch(name = "chromium") {
  const { chromium, firefox } = require("playwright-core");
  if (name === "firefox") return firefox.launch({ channel: "moz-firefox", executablePath: find("firefox-esr") });
  const executablePath = process.env.CHROMIUM ?? find("chromium");
  return chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
}
