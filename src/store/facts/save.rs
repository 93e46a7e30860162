//! Writes the part of a binary's facts that is new.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::{IS_DECODED, IS_LISTED, IS_LOOSE, form, row_id};
use crate::model::Position;
use crate::model::facts::{Changes, Counts, Facts, FileIndex, Line, PlaceIndex};
use crate::store::bulk::{self, row};
use crate::store::texts::{self, PackedText};
use crate::store::{modules, remove};

/// A source file that was found.
pub struct NewText {
    pub file: FileIndex,
    pub text: String,
    pub packed: PackedText,
}

pub fn save(connection: &Connection, facts: &Facts, changes: &Changes, texts: &[NewText]) -> Result<()> {
    let writer = Writer { connection, facts, changes };
    modules::save(connection, &facts.module)?;
    if changes.is_reset {
        remove::names_of_module(connection, facts.module.id.0)?;
    }
    bulk::insert_new(
        connection,
        "_compilers",
        changes.compilers.iter().map(|it| row![facts.module.id.0, it.as_str()]),
    )?;
    writer.symbols()?;
    writer.functions()?;
    writer.places()?;
    writer.instructions()?;
    writer.sources(texts)
}

/// Writes some stored places again, and nothing else.
pub fn replace_places(connection: &Connection, facts: &Facts, places: Vec<PlaceIndex>) -> Result<()> {
    let stored = Counts { places: facts.places.len(), ..Counts::default() };
    Writer { connection, facts, changes: &Changes { stored, places, ..Changes::default() } }.places()
}

struct Writer<'a> {
    connection: &'a Connection,
    facts: &'a Facts,
    changes: &'a Changes,
}

impl Writer<'_> {
    fn id(&self, index: impl TryInto<u32>) -> i64 {
        row_id(self.facts.module.id, index.try_into().unwrap_or(u32::MAX))
    }

    fn line(&self, line: Option<Line>) -> (Option<i64>, Option<u32>, Option<u32>) {
        (line.map(|line| self.id(line.file.0)), line.map(|line| line.number), line.and_then(|line| line.column))
    }

    fn symbols(&self) -> Result<()> {
        let (facts, module) = (self.facts, self.facts.module.id.0);
        if self.changes.is_reset {
            let segments = facts.segments.0.iter().enumerate();
            bulk::insert(
                self.connection,
                "_segments",
                segments.map(|(at, part)| row![module, at, part.offset, part.address, part.size]),
            )?;
            let aliases = facts.aliases.iter().map(|alias| row![module, alias.address, &*alias.raw, &*alias.name]);
            bulk::insert_new(self.connection, "_aliases", aliases)?;
        }
        let row_of = |index: usize| {
            let symbol = &facts.symbols[index];
            let flags = [(symbol.is_loose, IS_LOOSE), (symbol.is_decoded, IS_DECODED), (symbol.is_listed, IS_LISTED)];
            let flags: u8 = flags.into_iter().map(|(is_set, bit)| if is_set { bit } else { 0 }).sum();
            let ((address, size), function) =
                (symbol.extent.unzip(), symbol.function.map(|function| self.id(function.0)));
            row![
                self.id(index),
                address,
                size,
                &*symbol.raw,
                &*symbol.name,
                symbol.origin.as_deref(),
                symbol.code_hash,
                function,
                flags
            ]
        };
        let stored = self.changes.stored.symbols;
        let changed = self.changes.symbols.iter().map(|symbol| symbol.index()).filter(|&index| index < stored);
        bulk::replace(self.connection, "_symbols", changed.map(row_of))?;
        bulk::insert(self.connection, "_symbols", (stored..facts.symbols.len()).map(row_of))
    }

    fn functions(&self) -> Result<()> {
        let row_of = |index: usize| {
            let function = &self.facts.functions[index];
            let (origin, decl_file) = (function.origin.as_deref(), function.decl_file.as_deref());
            let (label, name, base_name) = (&*function.label, &*function.name, &*function.base_name);
            row![self.id(index), self.facts.module.id.0, label, name, base_name, origin, decl_file, function.decl_line]
        };
        let stored = self.changes.stored.functions;
        let changed = self.changes.functions.iter().map(|function| function.index()).filter(|&index| index < stored);
        bulk::replace(self.connection, "_functions", changed.map(row_of))?;
        bulk::insert(self.connection, "_functions", (stored..self.facts.functions.len()).map(row_of))
    }

    fn places(&self) -> Result<()> {
        let stored = self.changes.stored.places;
        let changed = self.changes.places.iter().map(|place| place.index()).filter(|&index| index < stored).unique();
        for index in changed.clone() {
            self.connection.prepare_cached("DELETE FROM _locations WHERE id = ?")?.execute([self.id(index)])?;
            self.connection.prepare_cached("DELETE FROM _frames WHERE location_id = ?")?.execute([self.id(index)])?;
        }
        let new = changed.chain(stored..self.facts.places.len()).map(|index| (index, &self.facts.places[index]));
        let locations = new.clone().map(|(index, place)| {
            let (form, number, anchor) = match &place.position {
                Position::Offset(offset) => (form::OFFSET, offset.0, None),
                Position::Address(address) => (form::ADDRESS, address.0, None),
                Position::Symbol { name, offset } => (form::SYMBOL, *offset, Some(&**name)),
                Position::Described(hash) => (form::DESCRIBED, *hash, None),
                Position::Unknown => (form::UNKNOWN, 0, None),
            };
            let (module, function) = (self.facts.module.id.0, self.id(place.function().0));
            row![
                self.id(index),
                module,
                form,
                number,
                anchor,
                place.address,
                place.offset,
                function,
                place.is_approximate
            ]
        });
        bulk::insert(self.connection, "_locations", locations)?;
        let frames = new.flat_map(|(index, place)| {
            place.frames.iter().enumerate().map(move |(level, frame)| {
                let (file, line, column) = self.line(frame.line);
                row![
                    self.id(index),
                    level,
                    self.id(frame.function.0),
                    file,
                    line,
                    column,
                    level + 1 < place.frames.len()
                ]
            })
        });
        bulk::insert(self.connection, "_frames", frames)
    }

    fn instructions(&self) -> Result<()> {
        let chains = self.facts.inline_chains.iter().enumerate().skip(self.changes.stored.inline_chains);
        let chains =
            chains.map(|(index, chain)| row![self.id(index), chain.0.lines().next().unwrap_or_default(), &*chain.0]);
        bulk::insert(self.connection, "_inline_chains", chains)?;
        let rows = self.facts.instructions.iter().filter(|instruction| !instruction.is_stored).map(|instruction| {
            let (decoded, (file, line, column)) = (&instruction.decoded, self.line(instruction.line));
            row![
                self.facts.module.id.0,
                decoded.address,
                decoded.size,
                self.id(instruction.function.0),
                decoded.spelling.mnemonic(),
                decoded.spelling.operands(),
                decoded.target,
                instruction.target_name.as_deref(),
                file,
                line,
                column,
                instruction.inlined.map(|chain| self.id(chain.0)),
            ]
        });
        bulk::insert(self.connection, "_instructions", rows)
    }

    fn sources(&self, texts: &[NewText]) -> Result<()> {
        let new = self.facts.files.iter().enumerate().skip(self.changes.stored.files);
        let rows =
            new.map(|(index, file)| row![self.id(index), self.facts.module.id.0, &*file.path, None::<i64>, false]);
        bulk::insert(self.connection, "_files", rows)?;
        for new in texts {
            let mut update =
                self.connection.prepare_cached("UPDATE _files SET text_id = ?, doubtful = ? WHERE id = ?")?;
            update.execute((
                new.packed.store(self.connection)?,
                self.facts.files[new.file.index()].is_doubtful,
                self.id(new.file.0),
            ))?;
            let mut select = self.connection.prepare_cached("SELECT line FROM _source_lines WHERE file_id = ?")?;
            let waiting: Vec<u32> =
                select.query_map([self.id(new.file.0)], |row| row.get(0))?.collect::<Result<_, _>>()?;
            self.connection
                .prepare_cached("DELETE FROM _source_lines WHERE file_id = ?")?
                .execute([self.id(new.file.0)])?;
            self.source_lines(new.file, waiting.into_iter(), Some(&new.text))?;
        }
        for lines in self.changes.lines.chunk_by(|a, b| a.0 == b.0) {
            let file = lines[0].0;
            let found = texts.binary_search_by_key(&file, |new| new.file).ok().map(|at| texts[at].text.as_str());
            let stored =
                if found.is_none() && self.facts.files[file.index()].has_text { self.stored_text(file)? } else { None };
            self.source_lines(file, lines.iter().map(|&(_, line)| line), found.or(stored.as_deref()))?;
        }
        Ok(())
    }

    fn stored_text(&self, file: FileIndex) -> Result<Option<String>> {
        let id: Option<i64> =
            self.connection
                .query_row("SELECT text_id FROM _files WHERE id = ?", [self.id(file.0)], |row| row.get(0))?;
        id.map(|id| texts::text(self.connection, id)).transpose()
    }

    /// `numbers` ascend.
    fn source_lines(&self, file: FileIndex, numbers: impl Iterator<Item = u32>, text: Option<&str>) -> Result<()> {
        let text = text.unwrap_or_default();
        let unended = (!text.is_empty() && !text.ends_with('\n')).then_some(text.len());
        let mut ends = memchr::memchr_iter(b'\n', text.as_bytes()).chain(unended);
        let (mut next, mut start) = (1, 0);
        let rows = numbers.filter_map(|number| {
            let skipped = number.checked_sub(std::mem::replace(&mut next, number.saturating_add(1)))?;
            start = ends.by_ref().take(skipped as usize).last().map_or(start, |end| end + 1);
            let line = ends.next().map(|end| &text[std::mem::replace(&mut start, end + 1)..end]);
            Some(row![self.id(file.0), number, line.map(|line| line.strip_suffix('\r').unwrap_or(line))])
        });
        bulk::insert_new(self.connection, "_source_lines", rows)
    }
}
