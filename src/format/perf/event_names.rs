//! Names for events that a recording does not name itself.

use std::sync::LazyLock;

use regex::bytes::Regex;

use super::Attribute;
use crate::model::Map;

const HARDWARE: [&str; 10] = [
    "cycles",
    "instructions",
    "cache-references",
    "cache-misses",
    "branches",
    "branch-misses",
    "bus-cycles",
    "stalled-cycles-frontend",
    "stalled-cycles-backend",
    "ref-cycles",
];
const SOFTWARE: [&str; 12] = [
    "cpu-clock",
    "task-clock",
    "page-faults",
    "context-switches",
    "cpu-migrations",
    "minor-faults",
    "major-faults",
    "alignment-faults",
    "emulation-faults",
    "dummy",
    "bpf-output",
    "cgroup-switches",
];
const CACHES: [&str; 7] = ["L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch", "node"];
const CACHE_ACCESSES: [[&str; 2]; 3] =
    [["loads", "load-misses"], ["stores", "store-misses"], ["prefetches", "prefetch-misses"]];
pub const TRACEPOINT: u32 = 2;

/// The type and configuration of a generic hardware or software event that can be sampled.
pub fn generic_event(name: &str) -> Option<(u32, u64)> {
    const SAMPLED_SOFTWARE: usize = 9;
    let mut kinds = (0..).zip([&HARDWARE[..], &SOFTWARE[..SAMPLED_SOFTWARE]]);
    kinds.find_map(|(kind, names)| Some((kind, names.iter().position(|known| *known == name)? as u64)))
}

/// The name that perf would print, from the attribute's type and configuration.
pub fn derived(attribute: &Attribute, tracepoints: &Map<u64, String>) -> String {
    // Hybrid CPUs put the PMU in the upper half.
    let config = attribute.config as u32 as usize;
    let cache = || {
        let access = CACHE_ACCESSES.get(config >> 8 & 0xff)?.get(config >> 16)?;
        Some(format!("{}-{access}", CACHES.get(config & 0xff)?))
    };
    let name = match attribute.kind {
        0 => HARDWARE.get(config).map(|&name| name.to_owned()),
        1 => SOFTWARE.get(config).map(|&name| name.to_owned()),
        TRACEPOINT => tracepoints.get(&attribute.config).cloned(),
        3 => cache(),
        4 => Some(format!("r{:x}", attribute.config)),
        _ => None,
    };
    let name = name.unwrap_or_else(|| format!("type{}-config{:#x}", attribute.kind, attribute.config));
    match (attribute.excludes_kernel, attribute.excludes_user) {
        (true, false) => name + ":u",
        (false, true) => name + ":k",
        _ => name,
    }
}

/// The tracepoints in perf's tracing data, by id. Each system is its name, a count, and then for
/// each event a size and the text of its `format` file.
pub fn tracepoints(data: &[u8]) -> Map<u64, String> {
    static FORMAT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s-u)(?:([\w-]+)\x00.{12})?name: ([\w.-]+)\nID: (\d+)\n").expect("the pattern is a constant")
    });
    let mut system = "ftrace".into();
    let mut names = Map::default();
    for found in FORMAT.captures_iter(data) {
        let text = |group: usize| found.get(group).map(|text| String::from_utf8_lossy(text.as_bytes()));
        system = text(1).unwrap_or(system);
        if let (Some(name), Some(Ok(id))) = (text(2), text(3).map(|id| id.parse())) {
            names.insert(id, format!("{system}:{name}"));
        }
    }
    names
}
