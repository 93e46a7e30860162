//! Writes the part of a binary's facts that is new.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::{form, row_id, symbol_blocks};
use crate::model::Position;
use crate::model::facts::{Changes, Counts, Facts, FileIndex, Line, PlaceIndex};
use crate::store::bulk::{self, row};
use crate::store::shared::{code::NewCode, lines, names, symbols};
use crate::store::{modules, remove, texts, thinned};

/// A source file that was found.
pub struct NewText {
    pub file: FileIndex,
    pub text: texts::Text,
}

pub fn save(
    connection: &Connection,
    facts: &Facts,
    changes: &Changes,
    code: &NewCode,
    texts: &[NewText],
) -> Result<()> {
    let writer = Writer { connection, facts, changes };
    modules::save(connection, &facts.module)?;
    let thinned_runs = changes.is_reset.then(|| thinned::ThinnedRuns::find(connection, facts.module.id)).transpose()?;
    if changes.is_reset {
        remove::names_of_module(connection, facts.module.id.0)?;
    }
    bulk::insert_new(
        connection,
        "_compilers",
        changes.compilers.iter().map(|it| row![facts.module.id.0, it.as_str()]),
    )?;
    let text_ids = texts::store(connection, &texts.iter().map(|new| &new.text).collect_vec(), || {
        writer.symbols()?;
        writer.functions()?;
        writer.places()?;
        code.save(connection, facts)?;
        names::save_files(connection, facts, changes.stored.files)?;
        writer.source_lines(texts)
    })?;
    let mut update = connection.prepare_cached("UPDATE _module_files SET text_id = ?, doubtful = ? WHERE id = ?")?;
    for (new, id) in texts.iter().zip(text_ids) {
        update.execute((id, facts.files[new.file.index()].is_doubtful, writer.id(new.file.0)))?;
    }
    thinned_runs.map_or(Ok(()), |runs| runs.remap_function_ids(connection))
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
            symbol_blocks::save(self.connection, facts.module.id, &facts.blocks)?;
        }
        // A large binary gains aliases as runs meet its symbols.
        if self.changes.is_reset || !facts.blocks.is_empty() && facts.symbols.len() > self.changes.stored.symbols {
            let aliases = facts.aliases.iter().map(|alias| row![module, alias.address, &*alias.raw, &*alias.name]);
            bulk::insert_new(self.connection, "_aliases", aliases)?;
        }
        let changed = self.changes.symbols.iter().map(|symbol| symbol.index());
        symbols::save(self.connection, facts, self.changes.stored.symbols, changed)
    }

    fn functions(&self) -> Result<()> {
        let (all, stored) = (&self.facts.functions, self.changes.stored.functions);
        let changed = self.changes.functions.iter().map(|function| function.index()).filter(|&index| index < stored);
        let functions = changed.chain(stored..all.len()).map(|index| (index, &all[index]));
        names::save_functions(self.connection, self.facts.module.id, functions)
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
        let tiers = new.clone().filter_map(|(index, place)| Some(row![self.id(index), place.tier?.as_str()]));
        // A filter writes places again with the tiers that they had, on a connection that cannot change the file.
        bulk::insert_new(self.connection, "_location_tiers", tiers.filter(|_| self.facts.places.len() > stored))?;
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

    fn source_lines(&self, texts: &[NewText]) -> Result<()> {
        let connection = self.connection;
        let mut added = self.changes.lines.iter().copied().into_group_map();
        for file in added.keys().copied().chain(texts.iter().map(|new| new.file)).sorted().dedup().collect_vec() {
            let found = texts.binary_search_by_key(&file, |new| new.file).ok().map(|at| texts[at].text.as_str());
            let kept = lines::numbers(connection, self.id(file.0))?;
            let numbers = kept.iter().copied().merge(added.remove(&file).unwrap_or_default()).dedup().collect_vec();
            if found.is_some() || numbers.len() > kept.len() {
                let stored = if found.is_none() { self.stored_text(file)? } else { None };
                lines::save(connection, self.id(file.0), &numbers, found.or(stored.as_deref()))?;
            }
        }
        Ok(())
    }

    fn stored_text(&self, file: FileIndex) -> Result<Option<String>> {
        let mut select = self.connection.prepare_cached("SELECT text_id FROM _files WHERE id = ?")?;
        let id: Option<i64> = select.query_row([self.id(file.0)], |row| row.get(0))?;
        id.map(|id| texts::text(self.connection, id)).transpose()
    }
}
