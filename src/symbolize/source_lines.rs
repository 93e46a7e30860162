//! Chooses the source lines to keep, and reads their files.

use itertools::Itertools;
use rayon::prelude::*;

use super::{LazyDebug, Resolver};
use crate::model::facts::{FileIndex, SourceFile, SymbolIndex};
use crate::store::facts::NewText;
use crate::store::texts::Text;

/// Lines without code, such as comments, belong to a function if code follows within this many.
const LONGEST_GAP: u32 = 60;

impl Resolver<'_> {
    /// Keeps every line that a symbol's code came from, and those between them in its own body.
    pub(super) fn list_lines(&mut self, index: SymbolIndex, debug: &LazyDebug<'_>) {
        let symbol = &mut self.facts.symbols[index.index()];
        let (Some((start, size)), Some(function), false) = (symbol.extent, symbol.function, symbol.is_listed) else {
            return;
        };
        let Some(debug) = debug.get() else { return };
        symbol.is_listed = true;
        self.changes.symbols.push(index);
        let rows = debug.lines(start, size).dedup_by(|a, b| a.number == b.number && std::ptr::eq(a.file, b.file));
        let lines: Vec<_> = rows.map(|line| (self.file(line.file), line.number)).sorted_unstable().dedup().collect();
        let function = &self.facts.functions[function.index()];
        if let Some((file, mut reached)) = function.decl_file.clone().zip(function.decl_line) {
            let file = self.file(&file);
            for &(_, next) in
                lines.iter().skip_while(move |&&line| line < (file, reached)).take_while(|line| line.0 == file)
            {
                if next - reached > LONGEST_GAP {
                    break;
                }
                self.lines.extend((reached.max(1)..next).map(|line| (file, line)));
                reached = next;
            }
        }
        self.lines.extend(lines);
    }

    /// Reads the source files whose text is not stored. A stored text is replaced only if it was newer than the binary
    /// and the one found now is not.
    pub(super) fn add_source_lines(&mut self) -> Vec<NewText> {
        self.changes.lines = self.lines.drain().sorted_unstable().collect();
        let (sources, binary) = (self.request.sources, self.request.binary);
        let built = binary.dwarf.as_ref().or(binary.image.as_ref()).and_then(|file| file.modified);
        let stored_files = self.changes.stored.files;
        let read = |(index, file): (usize, &mut SourceFile)| {
            let found =
                (!file.has_text || (file.is_doubtful && built.is_some())).then(|| sources.find(&file.path))??;
            let is_doubtful = found.modified.zip(built).is_some_and(|(edited, built)| edited > built);
            if file.has_text && is_doubtful {
                return None;
            }
            (file.has_text, file.is_doubtful) = (true, is_doubtful);
            Some(NewText { file: FileIndex::new(index), text: Text::new(found.text) })
        };
        let texts: Vec<_> = self.facts.files.par_iter_mut().enumerate().filter_map(read).collect();
        self.changes.affects_stored_runs |= texts.iter().any(|text| text.file.index() < stored_files);
        texts
    }
}
