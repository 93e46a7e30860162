//! A frame, `address symbol+offset (path)`, and the lines that may follow it.

use std::sync::LazyLock;

use regex::Regex;

use super::header::{ADDRESS_WIDTH, Header, words};
use crate::model::UNKNOWN;

/// Registers, branches and instruction bytes, which come after the frame or the call chain.
static LATER_COLUMNS: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(^|[ \t]+)(ABI:[0-9]|ilen: |insn: |IPC: |metric: |[^ ]+/[PM-]N?/[X-]/[A-]/[0-9])";
    Regex::new(pattern).expect("the pattern is a constant")
});

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Frame {
    /// A file offset or a run-time address, depending on the sample and on perf's version.
    pub address: u64,
    pub symbol: Option<String>,
    pub symbol_offset: Option<u64>,
    /// `[unknown]` outside every mapping. None for an inlined frame, or without the `dso` column.
    pub path: Option<String>,
    /// From the `dsoff` column.
    pub file_offset: Option<u64>,
    /// What simpleperf prints in place of a missing symbol.
    pub elf_address: Option<u64>,
    pub inlined: bool,
    pub source: Option<(String, u32)>,
}

impl Frame {
    pub fn parse(text: &str) -> Option<Self> {
        let word = words(text).next().filter(|word| word.text.bytes().all(|byte| byte.is_ascii_hexdigit()))?;
        let mut frame = Self { address: hex(word.text)?, ..Self::default() };
        let rest = frame.without_inlined_mark(&text[word.end()..]);
        let (symbol, path) = split_path(rest);
        if let Some(path) = path {
            let (path, file_offset) = split_offset(path);
            (frame.path, frame.file_offset) = (Some(path.to_owned()), file_offset);
        }
        let (symbol, offset) = split_offset(symbol.trim());
        let unnamed = symbol.strip_suffix(']').and_then(|symbol| hex(symbol.rsplit_once("[+")?.1));
        if unnamed.is_some() {
            frame.elf_address = unnamed;
        } else if !["", UNKNOWN, "unknown"].contains(&symbol) {
            // Some versions of perf subtract a run-time address from an offset.
            frame.symbol_offset = offset.filter(|&offset| offset <= u32::MAX.into());
            frame.symbol = Some(symbol.to_owned());
        }
        Some(frame)
    }

    /// Takes in a line of the `srcline` column: `  file:line`, or `  path[address]` where there is none.
    pub fn with_source(&self, line: &str) -> Option<Self> {
        let mut frame = self.clone();
        let text = frame.without_inlined_mark(without_later_columns(line.strip_prefix("  ")?));
        let text = text.split(" (discriminator ").next()?;
        match text.rsplit_once(':').and_then(|(file, line)| Some((file, line.parse::<u32>().ok()?))) {
            Some(("??" | "", _) | (_, 0)) => {}
            Some((file, line)) => frame.source = Some((file.to_owned(), line)),
            None if text.ends_with([']', '?']) || text.rsplit_once('+').is_some_and(|(_, at)| hex(at).is_some()) => {}
            None => return None,
        }
        Some(frame)
    }

    fn without_inlined_mark<'a>(&mut self, text: &'a str) -> &'a str {
        let unmarked = text.strip_suffix(" (inlined)");
        self.inlined |= unmarked.is_some();
        unmarked.unwrap_or(text)
    }

    pub fn has_full_path(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.starts_with(['/', '[']))
    }
}

/// Whether a line is laid out as perf lays out the frames of a call chain.
pub(super) fn is_chain_line(line: &str) -> bool {
    line.starts_with('\t') && words(line).next().is_some_and(|word| word.is_address() && word.width == ADDRESS_WIDTH)
}

/// Whether a line goes on with the sample or record above it, and holds nothing that is stored.
pub(super) fn is_detail(line: &str) -> bool {
    let is_source_code = line.strip_prefix('|').is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    let is_payload = line.starts_with("\t\t") || line == "\ttracing data:";
    is_source_code || is_payload || LATER_COLUMNS.find(line).is_some_and(|found| found.start() == 0)
}

/// The frame on a sample's own line. It is the last thing aligned like one: a data address comes before it.
pub(super) fn in_header<'a>(header: &Header<'a>) -> Option<&'a str> {
    let rest = without_later_columns(header.rest);
    let is_frame = |text: &&str| !text.contains("  ") || text.ends_with(')');
    let aligned = words(rest).filter(|word| word.is_address() && word.width >= ADDRESS_WIDTH).last();
    let unaligned = || words(rest).next().filter(|word| word.is_address() && split_path(rest).1.is_some());
    aligned.or_else(unaligned).map(|word| &rest[word.start..]).filter(is_frame)
}

fn without_later_columns(text: &str) -> &str {
    let has_none = text.ends_with(')') || text.is_empty();
    let text = if has_none { text } else { LATER_COLUMNS.find(text).map_or(text, |found| &text[..found.start()]) };
    // Physical addresses and page sizes have no mark of their own.
    match text.rfind(')') {
        Some(end) if !has_none && (text[..end].contains(" (/") || text[..end].contains(" ([")) => &text[..=end],
        _ => text,
    }
}

/// Both a symbol and a path may hold parentheses, so the path's are balanced from the right.
fn split_path(text: &str) -> (&str, Option<&str>) {
    let Some(inside) = text.strip_suffix(')') else { return (text, None) };
    let mut depth = 1_usize;
    let balanced = inside.rfind(|c| {
        depth = depth + usize::from(c == ')') - usize::from(c == '(');
        depth == 0
    });
    let balanced = balanced.filter(|&open| inside[..open].ends_with([' ', '\t']));
    let open = balanced
        .filter(|&open| inside[open + 1..].starts_with(['/', '[']))
        .or_else(|| inside.rfind(" (/").map(|blank| blank + 1))
        .or(balanced.filter(|&open| !inside[open..].contains([' ', '*', '&', ':'])));
    open.map_or((text, None), |open| (&inside[..open], Some(&inside[open + 1..])))
}

fn split_offset(text: &str) -> (&str, Option<u64>) {
    let split = text.rsplit_once("+0x").and_then(|(name, digits)| Some((name, Some(hex(digits)?))));
    split.unwrap_or((text, None))
}

pub(super) fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x").unwrap_or(text), 16).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parentheses_fall_on_the_right_side() {
        for (symbol, path) in [
            ("f(int (*)(char)) const", "/opt/my app (x86)/lib.so"),
            ("main.(*T).run", "/tmp/a (deleted)"),
            ("operator()", "/tmp/odd(name"),
            ("g", "/tmp/odd)name"),
            ("g", "/tmp/odd (name"),
            ("JS:*tick (/srv/app.js:3)", "/tmp/perf-7.map"),
            ("bpf_prog_1_x", "bpf_prog_1_x"),
        ] {
            let frame = Frame::parse(&format!("\t  1a2b {symbol}+0x10 ({path})")).unwrap();
            assert_eq!((frame.symbol.as_deref(), frame.symbol_offset), (Some(symbol), Some(16)));
            assert_eq!(frame.path.as_deref(), Some(path));
        }
        assert_eq!(Frame::parse("1a2b f(int)").unwrap().path, None);
    }
}
