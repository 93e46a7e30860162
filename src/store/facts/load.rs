//! A binary's facts, from its rows.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension, Row};

use super::{IS_DECODED, IS_LISTED, IS_LOOSE, form, row_id, split_row_id};
use crate::model::facts::*;
use crate::model::runtime::Tier;
use crate::model::{Address, FileOffset, Interner, Position};
use crate::store::shared;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    Whole,
    /// Enough to add a run. Functions that are decoded whole gain no instructions, so their outlines will do.
    CodeOutlined,
    /// Enough to sum a run's costs. A large binary's symbols take longer to read than all the rest.
    WithoutSymbols,
    /// Without instructions too.
    Places,
}

pub fn load(connection: &Connection, module: Module, depth: Depth) -> Result<Facts> {
    let reader = Reader { connection, module: module.id };
    let mut facts = Facts::new(module);
    facts.segments.0 = reader.owned("file_offset, address, size FROM _segments", |row| {
        Ok(Segment { offset: FileOffset(bits(row, 0)?), address: Address(bits(row, 1)?), size: bits(row, 2)? })
    })?;
    if matches!(depth, Depth::Whole | Depth::CodeOutlined) {
        let columns = "address, size, symbol, name, origin, code_hash, function_id, flags FROM _symbols";
        facts.symbols = reader.numbered(columns, &["placement_id", "listed_id"], symbol)?;
        facts.aliases = reader.owned("address, symbol, name FROM _aliases", |row| {
            Ok(Alias { address: Address(bits(row, 0)?), raw: row.get(1)?, name: row.get(2)? })
        })?;
        facts.blocks = super::symbol_blocks::load(connection, facts.module.id)?;
    }
    facts.functions = functions(connection, facts.module.id)?;
    facts.files = files(connection, facts.module.id)?;
    let mut chains: Interner<i64> = Interner::default();
    if depth != Depth::Places {
        let decoded = facts.symbols.iter().filter(|symbol| depth == Depth::CodeOutlined && symbol.is_decoded);
        let outlined = decoded.filter_map(|symbol| symbol.extent).sorted_unstable().collect_vec();
        (facts.instructions, facts.outlines) =
            shared::code_reader::load(connection, facts.module.id, &outlined, &mut chains)?;
    }
    let mut select = connection.prepare_cached("SELECT chain FROM _inline_chains WHERE id = ?")?;
    for id in chains {
        facts.inline_chains.extend(select.query_row([id], |row| row.get(0)).optional()?.map(InlineChain));
    }
    facts.instructions.sort_by_key(|instruction| instruction.decoded.address);
    facts.places =
        reader.numbered("form, position, anchor, address, file_offset, approximate FROM _locations", &["id"], place)?;
    let frames =
        reader.numbered("location_id, function_id, file_id, line, col FROM _frames", &["location_id"], |row| {
            Ok((
                split_row_id(row.get(0)?).1,
                Frame { function: FunctionIndex(split_row_id(row.get(1)?).1), line: line(row, 2)? },
            ))
        })?;
    for (place, frame) in frames {
        facts.places.get_mut(place as usize).into_iter().for_each(|place| place.frames.push(frame));
    }
    for (id, name) in
        reader.numbered::<(i64, String)>("id, tier FROM _location_tiers", &["id"], |row| row.try_into())?
    {
        let tier = Tier::ALL.into_iter().find(|tier| tier.as_str() == name);
        facts.places.get_mut(split_row_id(id).1 as usize).into_iter().for_each(|place| place.tier = tier);
    }
    ensure_consistent(&facts)?;
    Ok(facts)
}

pub fn ensure_consistent(facts: &Facts) -> Result<()> {
    ensure!(is_consistent(facts), "the database is damaged: the rows of {} refer to missing ones", facts.module.name);
    Ok(())
}

pub fn files(connection: &Connection, module: ModuleId) -> Result<Vec<SourceFile>> {
    let columns = "path, text_id IS NOT NULL, doubtful, repo_file, owners FROM _files";
    Reader { connection, module }.numbered(columns, &["id"], |row| {
        let (path, has_text, is_doubtful, repo_file, owners): (_, _, _, Option<_>, _) = row.try_into()?;
        Ok(SourceFile { path, has_text, is_doubtful, in_repository: repo_file.map(|path| RepoFile { path, owners }) })
    })
}

pub fn functions(connection: &Connection, module: ModuleId) -> Result<Vec<Function>> {
    let columns = "function, name, base_name, origin, decl_file, decl_line FROM _functions";
    Reader { connection, module }.numbered(columns, &["id"], |row| {
        let (label, name, base_name, origin, decl_file, decl_line) = row.try_into()?;
        Ok(Function { label, name, base_name, origin, decl_file, decl_line })
    })
}

/// Whether all indexes in the facts are in range. Other code relies on that, and would panic on a damaged database.
fn is_consistent(facts: &Facts) -> bool {
    let has_function = |function: FunctionIndex| function.index() < facts.functions.len();
    let has_file = |line: Option<Line>| line.is_none_or(|line| line.file.index() < facts.files.len());
    let has_frame = |frame: &Frame| has_function(frame.function) && has_file(frame.line);
    let has_instruction = |instruction: &Instruction| {
        has_function(instruction.function)
            && has_file(instruction.line)
            && instruction.inlined.is_none_or(|chain| chain.index() < facts.inline_chains.len())
    };
    facts.places.iter().all(|place| !place.frames.is_empty() && place.frames.iter().all(has_frame))
        && facts.symbols.iter().filter_map(|symbol| symbol.function).all(has_function)
        && facts.instructions.iter().all(has_instruction)
        && facts.outlines.iter().all(|outline| has_function(outline.function) && has_file(outline.line))
}

struct Reader<'a> {
    connection: &'a Connection,
    module: ModuleId,
}

impl Reader<'_> {
    /// The rows of a table whose key starts with the module.
    fn owned<T>(&self, columns: &str, read: impl FnMut(&Row<'_>) -> rusqlite::Result<T>) -> Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(&format!("SELECT {columns} WHERE module_id = ?"))?;
        Ok(statement.query_map([self.module.0], read)?.collect::<Result<_, _>>()?)
    }

    /// The rows of a table whose key starts with an id in the module's range.
    fn numbered<T>(
        &self,
        columns: &str,
        key: &[&str],
        read: impl Fn(&Row<'_>) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        let sql = format!("SELECT {columns} WHERE {} BETWEEN ? AND ? ORDER BY {}", key[0], key.join(", "));
        let mut statement = self.connection.prepare_cached(&sql)?;
        Ok(statement
            .query_map([row_id(self.module, 0), row_id(self.module, u32::MAX)], read)?
            .collect::<Result<_, _>>()?)
    }
}

pub fn bits(row: &Row<'_>, at: usize) -> rusqlite::Result<u64> {
    row.get(at).map(i64::cast_unsigned)
}

pub fn optional_bits(row: &Row<'_>, at: usize) -> rusqlite::Result<Option<u64>> {
    Ok(row.get::<_, Option<i64>>(at)?.map(i64::cast_unsigned))
}

fn index(row: &Row<'_>, at: usize) -> rusqlite::Result<Option<u32>> {
    Ok(row.get::<_, Option<i64>>(at)?.map(|id| split_row_id(id).1))
}

/// From the three columns of a file, line and column.
pub fn line(row: &Row<'_>, at: usize) -> rusqlite::Result<Option<Line>> {
    let column = row.get(at + 2)?;
    Ok(index(row, at)?.zip(row.get(at + 1)?).map(|(file, number)| Line { file: FileIndex(file), number, column }))
}

fn symbol(row: &Row<'_>) -> rusqlite::Result<Symbol> {
    let flags: u8 = row.get(7)?;
    Ok(Symbol {
        extent: optional_bits(row, 0)?.map(Address).zip(optional_bits(row, 1)?),
        raw: row.get(2)?,
        name: row.get(3)?,
        origin: row.get(4)?,
        code_hash: row.get(5)?,
        function: index(row, 6)?.map(FunctionIndex),
        is_loose: flags & IS_LOOSE != 0,
        is_decoded: flags & IS_DECODED != 0,
        is_listed: flags & IS_LISTED != 0,
    })
}

fn place(row: &Row<'_>) -> rusqlite::Result<Place> {
    let number = bits(row, 1)?;
    let position = match row.get(0)? {
        form::OFFSET => Position::Offset(FileOffset(number)),
        form::ADDRESS => Position::Address(Address(number)),
        form::SYMBOL => Position::Symbol { name: row.get(2)?, offset: number },
        form::DESCRIBED => Position::Described(number),
        _ => Position::Unknown,
    };
    let (address, offset) = (optional_bits(row, 3)?.map(Address), optional_bits(row, 4)?.map(FileOffset));
    Ok(Place { position, address, offset, frames: Vec::new(), is_approximate: row.get(5)?, tier: None })
}
