//! A frame as valgrind prints it: `0x1091A5: keep (app.c:9)`, or `0x48417B4: malloc (in /lib/libc.so.6)`.

use std::sync::LazyLock;

use regex::Regex;

#[derive(Debug, Default, PartialEq)]
pub struct Frame<'a> {
    /// In the running process. For a caller, it lies within the call instruction.
    pub address: u64,
    pub function: Option<&'a str>,
    /// valgrind names either the binary or the source file.
    pub object: Option<&'a str>,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
}

impl<'a> Frame<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        static FRAME: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(concat!(
                r"^0x(?<address>[0-9A-Fa-f]+): (?<function>.*?)",
                r"(?: \((?:in (?<object>.+)|(?<file>[^()]*?):(?<line>[0-9]+)(?::[0-9]+)?)\))?$"
            ))
            .expect("the pattern is a constant")
        });
        let found = FRAME.captures(text)?;
        let known = |name: &str| found.name(name).map(|part| part.as_str()).filter(|part| !matches!(*part, "" | "???"));
        Some(Self {
            address: u64::from_str_radix(&found["address"], 16).ok()?,
            function: known("function"),
            object: known("object"),
            file: known("file"),
            line: known("line").and_then(|line| line.parse().ok()).filter(|&line| line > 0),
        })
    }
}
