//! How to get names, lines and whole stacks, in the words of the language that a program is written in.

use crate::model::facts::Facts;
use crate::model::sums::Resolved;
use crate::model::{Metadata, Profile};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Language {
    Go,
    Rust,
    Other,
}

/// A module of each runtime, and what makes that runtime name its generated code for perf.
const PERF_MAP_FLAGS: [(&str, &str); 7] = [
    ("node", "--perf-basic-prof"),
    ("libnode.so", "--perf-basic-prof"),
    ("libjvm.so", "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"),
    ("libcoreclr.so", "DOTNET_PerfMapEnabled=1"),
    ("libruby", "--yjit-perf"),
    ("python", "-X perf"),
    ("libpython", "-X perf"),
];

fn language(facts: &Facts) -> Language {
    let names = || facts.symbols.iter().map(|symbol| &*symbol.name).chain(facts.functions.iter().map(|it| &*it.name));
    if names().any(|name| name == "runtime.main" || name == "runtime.goexit") {
        Language::Go
    } else if names().any(|name| name.starts_with("std::rt::lang_start") || name == "rust_eh_personality") {
        Language::Rust
    } else {
        Language::Other
    }
}

pub fn for_lines(facts: &Facts) -> &'static str {
    match language(facts) {
        Language::Go => "link without -ldflags=-w",
        Language::Rust => "set `debug = true` in Cargo's profile",
        Language::Other => "build with -g",
    }
}

pub fn for_frame_pointers(resolved: &Resolved, profile: &Profile) -> String {
    let has_module = |name: &str| resolved.binaries.iter().any(|facts| facts.module.name == name);
    let flag = if has_module("libjvm.so") {
        ("run java with", "-XX:+PreserveFramePointer")
    } else if resolved
        .binaries
        .iter()
        .any(|facts| !facts.module.name.ends_with(".so") && language(facts) == Language::Rust)
    {
        ("build with", "-C force-frame-pointers=yes")
    } else {
        ("build with", "-fno-omit-frame-pointer")
    };
    // Go always keeps frame pointers, so the code without them is a C library's.
    let is_go = resolved.binaries.iter().any(|facts| language(facts) == Language::Go);
    if is_go || was_given(&profile.meta, flag.1) {
        return "record with --call-graph dwarf".to_owned();
    }
    format!("{} {}, or record with --call-graph dwarf", flag.0, flag.1)
}

pub fn for_generated_code(resolved: &Resolved, meta: &Metadata) -> String {
    let has_module = |start: &str| resolved.binaries.iter().any(|facts| facts.module.name.starts_with(start));
    match PERF_MAP_FLAGS.iter().find(|(module, _)| has_module(module)) {
        Some((_, flags)) if was_given(meta, flags) || was_given(meta, "--perf-prof") => {
            "keep the process's perf-PID.map or jit-PID.dump beside the recording".to_owned()
        }
        Some((_, flags)) => format!("run the program with {flags}"),
        None => "have the runtime write a perf map or a jitdump file".to_owned(),
    }
}

pub fn for_deep_stacks(meta: &Metadata) -> &'static str {
    match meta.format.as_str() {
        "jfr" => " (raise it with -XX:FlightRecorderOptions:stackdepth=2048)",
        "perf.data" | "perf-script" | "simpleperf" => " (raise kernel.perf_event_max_stack, or use --call-graph dwarf)",
        _ => "",
    }
}

fn was_given(meta: &Metadata, flags: &str) -> bool {
    let last = flags.rsplit(" -").next().unwrap_or(flags);
    meta.command.as_ref().is_some_and(|command| command.contains(last))
}
