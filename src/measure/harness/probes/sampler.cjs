// Required before a node program, this samples it with V8's profiler. The stacks are appended to the file in
// PIPA_DB_STACKS, one JSON object a line, so that every process of a command can add its own.
const { appendFileSync } = require("node:fs");
const { Session } = require("node:inspector");
const { fileURLToPath } = require("node:url");

const PAUSE_MICROSECONDS = 500;

/** @param {import("node:inspector").Profiler.Profile} profile @param {number} cpuNs @returns {string[]} */
function stackLines(profile, cpuNs) {
  const nodes = new Map(profile.nodes.map((node) => [node.id, node]));
  const stacks = [];
  const open = (profile.nodes[0].children ?? []).map((id) => ({ id, callers: [] }));
  for (let next = open.pop(); next; next = open.pop()) {
    const { callFrame, children = [], positionTicks, hitCount = 0 } = nodes.get(next.id);
    if (callFrame.functionName === "(idle)" || callFrame.url.endsWith(__filename)) continue;
    const file = callFrame.url.startsWith("file:") ? fileURLToPath(callFrame.url) : callFrame.url;
    // V8 knows the line of a stack's innermost frame only. A caller gets the line on which its function starts.
    const at = (line) => [...next.callers, [callFrame.functionName || "(anonymous)", file, line]];
    for (const { line, ticks } of positionTicks ?? [{ line: callFrame.lineNumber + 1, ticks: hitCount }]) {
      if (ticks > 0) stacks.push({ frames: at(line), ticks });
    }
    open.push(...children.map((id) => ({ id, callers: at(callFrame.lineNumber + 1) })));
  }
  // V8 samples by the wall clock, which also runs while another program has the core.
  const tickNs = cpuNs / stacks.reduce((sum, { ticks }) => sum + ticks, 0);
  return stacks.map(({ frames, ticks }) => `${JSON.stringify({ frames, samples: ticks, weight: Math.round(ticks * tickNs) })}\n`);
}

if (require("node:worker_threads").isMainThread) {
  const session = new Session();
  session.connect();
  session.post("Profiler.enable");
  session.post("Profiler.setSamplingInterval", { interval: PAUSE_MICROSECONDS });
  session.post("Profiler.start");
  const before = process.cpuUsage();
  process.on("exit", () => {
    const { user, system } = process.cpuUsage(before);
    session.post("Profiler.stop", (error, result) => {
      if (!error) appendFileSync(process.env.PIPA_DB_STACKS, stackLines(result.profile, (user + system) * 1e3).join(""));
    });
  });
}
