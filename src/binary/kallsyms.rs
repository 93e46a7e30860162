//! The kernel's own list of its symbols.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Context, Result};

use super::files;
use super::symbol_entry::{Binding, Entry};
use super::symbols::SymbolTable;
use crate::model::{Address, limits, text_of};

/// The largest size given to a symbol. kallsyms has no sizes and may be an excerpt, so the next symbol can be far away.
const LONGEST_FUNCTION: u64 = 1 << 20;
pub const LIVE: &str = "/proc/kallsyms";

#[derive(Clone, Debug)]
pub struct Source {
    pub path: PathBuf,
    /// For a module: its name in the list, and where it was loaded on the recorded boot.
    pub module: Option<(String, Option<u64>)>,
}

pub struct Line<'a> {
    pub address: u64,
    pub kind: u8,
    pub name: &'a str,
    pub module: Option<&'a str>,
}

/// The lines of `ADDRESS KIND NAME [MODULE]`.
pub fn lines(text: &str) -> impl Iterator<Item = Line<'_>> {
    text.trim_start_matches('\u{feff}').lines().filter_map(|line| {
        let mut words = line.split_ascii_whitespace();
        let (address, kind) = (u64::from_str_radix(words.next()?, 16).ok()?, words.next()?.as_bytes()[0]);
        Some(Line {
            address,
            kind,
            name: words.next()?,
            module: words.next().map(|module| module.trim_matches(['[', ']'])),
        })
    })
}

/// The name and address of the symbol that the kernel's addresses count from. Many arm64 kernels list no `_text`.
///
/// It reads only the first lines of the list, as reading all of them would take tens of milliseconds.
pub fn anchor(list: impl Iterator<Item = String>) -> Option<(&'static str, u64)> {
    const SEARCHED_LINES: usize = 20_000;
    /// More names than the start of a kernel's code has.
    const MOST_ALIASES: usize = 16;
    let anchor_in = |text: String| {
        let line = lines(&text).next()?;
        ["_text", "_stext"].into_iter().find(|name| *name == line.name).map(|name| (name, line.address))
    };
    let from_first = list.take(SEARCHED_LINES).map(anchor_in).skip_while(Option::is_none);
    from_first.take(MOST_ALIASES).flatten().min_by_key(|(name, _)| *name != "_text")
}

impl Source {
    /// Addresses count from `_text`, or from the module's start, and so are the same on every boot.
    pub fn read(&self) -> Result<SymbolTable> {
        // The running kernel's own symbols never change, and it is slow to list them for each recording of a series.
        static RUNNING_KERNEL: OnceLock<Vec<u8>> = OnceLock::new();
        let read = || files::read_bounded(files::open_regular(&self.path)?, limits::RECORD);
        if self.module.is_some() || self.path != Path::new(LIVE) {
            return self.parse(&read()?);
        } else if let Some(bytes) = RUNNING_KERNEL.get() {
            return self.parse(bytes);
        }
        let bytes = read()?;
        self.parse(RUNNING_KERNEL.get_or_init(|| bytes))
    }

    fn parse(&self, bytes: &[u8]) -> Result<SymbolTable> {
        let text = text_of(bytes);
        let wanted = self.module.as_ref().map(|(name, _)| name.as_str());
        let ours = || lines(&text).filter(|line| line.module == wanted && line.address != 0);
        let is_code = |line: &Line<'_>| matches!(line.kind, b't' | b'T' | b'w' | b'W');
        let named = |name: &str| ours().find(|line| line.name == name).map(|line| line.address);
        let lowest = || ours().filter(is_code).map(|line| line.address).min();
        let base = match &self.module {
            // A module starts on a page, shortly before its first symbol, wherever this boot put it.
            Some((_, loaded)) => lowest().map(|lowest| {
                loaded.filter(|&at| lowest.wrapping_sub(at) < LONGEST_FUNCTION).unwrap_or(lowest & !0xfff)
            }),
            None => named("_text").or_else(|| named("_stext")),
        };
        let base =
            base.context("lists no addresses for it; only root may read them unless kernel.kptr_restrict is 0")?;
        let entries =
            ours().filter(is_code).filter(|line| line.address >= base && !line.name.starts_with('$')).map(|line| {
                let start = Address(line.address - base);
                let binding = match line.kind {
                    _ if matches!(line.name, "_text" | "_stext") || line.name.ends_with("_text_start") => {
                        Binding::Label
                    }
                    b'T' => Binding::Global,
                    b't' => Binding::Local,
                    _ => Binding::Weak,
                };
                Entry {
                    start,
                    size: 0,
                    limit: Some(start.plus(LONGEST_FUNCTION)),
                    name: line.name.into(),
                    binding,
                    file: None,
                }
            });
        let mut all = Vec::with_capacity(if wanted.is_none() { memchr::memchr_iter(b'\n', bytes).count() } else { 0 });
        all.extend(entries);
        let mut table = SymbolTable::choose(all);
        // These symbols only mark where the last function ends.
        table.symbols.retain(|symbol| !matches!(&*symbol.raw, "_etext" | "_einittext"));
        Ok(table)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_count_from_text_or_else_from_stext() {
        let anchor_of = |list: &str| anchor(list.lines().map(str::to_owned));
        assert_eq!(anchor_of("0 A fixed_percpu_data\n8100 T _stext\n8100 T _text"), Some(("_text", 0x8100)));
        assert_eq!(anchor_of("8000 T _text\n8100 T _stext"), Some(("_text", 0x8000)));
        assert_eq!(anchor_of("8100 t gic_handle_irq\n8100 T _stext\n8200 T vectors"), Some(("_stext", 0x8100)));
        assert_eq!(anchor_of("8200 T vectors"), None);
    }
}
