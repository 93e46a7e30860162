//! heaptrack's text: one record a line, a letter and then hexadecimal numbers.
//!
//! A raw file has the addresses that the program ran at, and its mappings. heaptrack usually interprets that at once,
//! into a file with names, in which records refer to each other by position. Positions count from 1, and 0 is none.

use anyhow::{Result, ensure};

const FILE_VERSIONS: std::ops::RangeInclusive<u64> = 1..=3;

pub enum Record<'a> {
    Command(&'a str),
    String(&'a str),
    /// An address with its binary's path, and then function, file and line for each frame there, innermost first.
    Instruction {
        address: u64,
        module: u64,
        frames: &'a [u64],
    },
    /// A stack. Its innermost frame is an `Instruction`, or in a raw file an address.
    Trace {
        leaf: u64,
        parent: u64,
    },
    /// A size and a stack that allocations share. Unlike the others, these count from 0.
    AllocationKind {
        size: u64,
        trace: u64,
    },
    Allocated {
        kind: u64,
    },
    /// The kind of the allocation, or in a raw file its pointer.
    Freed(u64),
    RawAllocated {
        size: u64,
        trace: u64,
        pointer: u64,
    },
    RawProgram(&'a str),
    /// `segments` has the address and size of each, before `bias` is added. The program's path is `x`.
    RawModule {
        path: &'a str,
        bias: u64,
        segments: &'a [u64],
    },
    RawModulesCleared,
    Milliseconds(u64),
    /// A pattern for leaks that are known and harmless.
    Suppression(&'a str),
    /// The comment that an interpreted file ends with.
    End,
    Nothing,
}

#[derive(Default)]
pub struct Parser {
    has_sized_strings: bool,
    numbers: Vec<u64>,
}

impl Parser {
    /// `None` for a line that is no record.
    pub fn line<'a>(&'a mut self, line: &'a str) -> Result<Option<Record<'a>>> {
        let (letter, rest) = line.split_once(' ').unwrap_or((line, ""));
        if letter == "v" {
            let version = rest.split(' ').nth(1).and_then(hexadecimal).unwrap_or(0);
            let (first, last) = FILE_VERSIONS.into_inner();
            ensure!(
                FILE_VERSIONS.contains(&version),
                "is a heaptrack file of version {version}, and this pipa-db reads versions {first} to {last}"
            );
            self.has_sized_strings = version >= 3;
            return Ok(Some(Record::Nothing));
        }
        Ok(self.record(letter, rest))
    }

    fn record<'a>(&'a mut self, letter: &str, rest: &'a str) -> Option<Record<'a>> {
        Some(match letter {
            "X" => Record::Command(rest),
            "s" if self.has_sized_strings => Record::String(rest.split_once(' ').map_or("", |(_, text)| text)),
            "s" => Record::String(rest),
            "S" => Record::Suppression(rest.strip_prefix("leak:")?),
            "x" => Record::RawProgram(self.split_string(rest)?.0),
            "m" => match self.split_string(rest)? {
                ("-", _) => Record::RawModulesCleared,
                (path, rest) => {
                    let (&bias, segments) = self.numbers(rest)?.split_first()?;
                    Record::RawModule { path, bias, segments }
                }
            },
            "#" if rest.starts_with("strings:") => Record::End,
            "" | "#" | "A" | "I" | "R" => Record::Nothing,
            _ => match (letter, self.numbers(rest)?) {
                ("+", &[kind]) => Record::Allocated { kind },
                ("+", &[size, trace, pointer]) => Record::RawAllocated { size, trace, pointer },
                ("-", &[which]) => Record::Freed(which),
                ("t", &[leaf, parent]) => Record::Trace { leaf, parent },
                ("a", &[size, trace]) => Record::AllocationKind { size, trace },
                ("i", &[address, module, ref frames @ ..]) => Record::Instruction { address, module, frames },
                ("c", &[time]) => Record::Milliseconds(time),
                _ => return None,
            },
        })
    }

    /// Newer versions put a string's length before it, so that it may hold spaces.
    fn split_string<'a>(&self, text: &'a str) -> Option<(&'a str, &'a str)> {
        let (word, rest) = text.split_once(' ').unwrap_or((text, ""));
        if self.has_sized_strings {
            rest.split_at_checked(hexadecimal(word)?.try_into().ok()?)
        } else {
            Some((word, rest))
        }
    }

    fn numbers(&mut self, text: &str) -> Option<&[u64]> {
        self.numbers.clear();
        for word in text.split_ascii_whitespace() {
            self.numbers.push(hexadecimal(word)?);
        }
        Some(&self.numbers)
    }
}

fn hexadecimal(word: &str) -> Option<u64> {
    u64::from_str_radix(word, 16).ok()
}

/// A file starts with the versions of heaptrack and of the format, and goes on with the program.
pub fn recognises(lines: &[String]) -> bool {
    let mut lines = lines.iter().filter(|line| !line.is_empty());
    let versions = lines.next().and_then(|first| first.strip_prefix("v "));
    versions.is_some_and(|versions| versions.split(' ').all(|word| hexadecimal(word).is_some()))
        && lines.next().is_some_and(|second| ["X ", "x ", "I ", "s "].iter().any(|start| second.starts_with(start)))
}
