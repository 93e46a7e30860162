//! The symbols that simpleperf stores for each file that samples hit.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use prost::Message;

use crate::format::bytes::Cursor;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FileKind {
    #[default]
    Kernel,
    KernelModule,
    Elf,
    Dex,
    /// A runtime's list of the code that it generated.
    SymbolMap,
    Unknown,
}

impl FileKind {
    pub(super) fn of(number: u64) -> Self {
        let known = [Self::Kernel, Self::KernelModule, Self::Elf, Self::Dex, Self::SymbolMap];
        usize::try_from(number).ok().and_then(|number| known.get(number).copied()).unwrap_or(Self::Unknown)
    }
}

#[derive(Clone, Debug, Default)]
pub struct FileSymbols {
    pub kind: FileKind,
    /// Where the executable code starts.
    pub min_address: u64,
    /// Where that is in the file or, for a kernel module, in its memory. Older recordings do not say.
    pub min_offset: Option<u64>,
    pub symbols: Symbols,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Symbol {
    pub start: u64,
    pub size: u64,
    pub name: Arc<str>,
}

/// A file's symbols by start address. Of several at one address, the first is kept.
#[derive(Clone, Debug, Default)]
pub struct Symbols(BTreeMap<u64, Symbol>);

impl Symbols {
    pub fn at(&self, address: u64) -> Option<&Symbol> {
        let (_, symbol) = self.0.range(..=address).next_back()?;
        (address - symbol.start < symbol.size).then_some(symbol)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Symbol> {
        self.0.values()
    }

    pub(super) fn extend(&mut self, symbols: impl IntoIterator<Item = Symbol>) {
        for symbol in symbols.into_iter().filter(|symbol| !symbol.name.is_empty()) {
            self.0.entry(symbol.start).or_insert(symbol);
        }
    }
}

/// An entry of the older section.
pub(super) fn entry(mut body: Cursor<'_>) -> Result<(String, FileSymbols)> {
    let path = body.string().into_owned();
    let mut file =
        FileSymbols { kind: FileKind::of(body.u32()?.into()), min_address: body.u64()?, ..FileSymbols::default() };
    for _ in 0..body.u32()? {
        file.symbols.extend([Symbol { start: body.u64()?, size: body.u32()?.into(), name: body.string().into() }]);
    }
    if matches!(file.kind, FileKind::Elf | FileKind::KernelModule) {
        file.min_offset = body.u64().ok().filter(|&offset| offset != u64::MAX);
    }
    Ok((path, file))
}

#[derive(Message)]
struct FileMessage {
    #[prost(bytes, tag = "1")]
    path: Vec<u8>,
    #[prost(uint32, tag = "2")]
    kind: u32,
    #[prost(uint64, tag = "3")]
    min_address: u64,
    #[prost(message, repeated, tag = "4")]
    symbols: Vec<SymbolMessage>,
    #[prost(message, optional, tag = "6")]
    elf: Option<OffsetMessage>,
    #[prost(message, optional, tag = "7")]
    module: Option<OffsetMessage>,
}

#[derive(Message)]
struct SymbolMessage {
    #[prost(uint64, tag = "1")]
    start: u64,
    #[prost(uint32, tag = "2")]
    size: u32,
    #[prost(bytes, tag = "3")]
    name: Vec<u8>,
}

#[derive(Message)]
struct OffsetMessage {
    #[prost(uint64, tag = "1")]
    offset: u64,
}

/// An entry of the newer section.
pub(super) fn message(bytes: &[u8]) -> Result<(String, FileSymbols)> {
    let FileMessage { path, kind, min_address, symbols, elf, module } = FileMessage::decode(bytes)?;
    let min_offset = Some(elf.or(module).map_or(0, |message| message.offset)).filter(|&offset| offset != u64::MAX);
    let mut file =
        FileSymbols { kind: FileKind::of(kind.into()), min_address, min_offset, symbols: Symbols::default() };
    file.symbols.extend(symbols.into_iter().map(|SymbolMessage { start, size, name }| Symbol {
        start,
        size: size.into(),
        name: String::from_utf8_lossy(&name).into(),
    }));
    Ok((String::from_utf8_lossy(&path).into_owned(), file))
}

/// The functions in a copy of `/proc/kallsyms`, each lasting until the next symbol. Hidden addresses read as 0.
pub(super) fn kallsyms(text: &str) -> Vec<Symbol> {
    /// The last symbol has no next one to end it.
    const LAST_SIZE: u64 = 4096;
    let lines = text.lines().filter_map(|line| {
        let (address, kind, name) = line.split_whitespace().next_tuple()?;
        let address = u64::from_str_radix(address, 16).ok().filter(|&address| address != 0)?;
        // Sort `_text` before its aliases so that it is the one kept, because kernel positions count from it.
        Some((address, name != "_text", ["t", "T", "w", "W"].contains(&kind).then_some(name)))
    });
    let lines = lines.sorted_by_key(|&(address, is_other, name)| (address, is_other, name.is_none()));
    let lines = lines.dedup_by(|a, b| a.0 == b.0).collect_vec();
    let ends = lines.iter().skip(1).map(|(address, ..)| Some(*address)).chain([None]);
    let symbols = lines.iter().zip(ends).filter_map(|(&(start, _, name), end)| {
        Some(Symbol { start, size: end.map_or(LAST_SIZE, |end| end - start), name: name?.into() })
    });
    symbols.collect()
}
