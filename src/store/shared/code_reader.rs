//! Reads a binary's instructions from their lists. The view `_instructions` gives the same, five times slower.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, Row};

use crate::model::facts::{CodeOutline, FileIndex, FunctionIndex, InlineChainIndex, Instruction, Line, ModuleId};
use crate::model::instruction::{Decoded, Number, Spelling};
use crate::model::{Address, Interner, Map};
use crate::store::facts::split_row_id;

const DAMAGED: &str = "the database is damaged: its instructions are not whole; see `pipa-db check`";
const PLACEMENTS: &str =
    "SELECT address, reach, function_id, first_row, width, numbers FROM _code_placements WHERE module_id = ?";
/// One character for each instruction, as fetching a row for each takes twice as long.
const SIZES: &str = "SELECT group_concat(char(size), '') FROM _listed_instructions WHERE id BETWEEN ?1 AND ?1 + ?2";
const LISTED: &str = "SELECT id - ?1, size, mnemonic_id, operands_id, slot, jump, has_target, target_name_id, file_slot, line, col, chain_id
    FROM _listed_instructions WHERE id BETWEEN ?1 AND ?1 + ?2";

/// The code within the extents `outlined`, which are in order, comes as outlines, and the rest as instructions.
/// `chains` gets the ids of the inline chains that those refer to by position.
pub fn load(
    connection: &Connection,
    module: ModuleId,
    outlined: &[(Address, u64)],
    chains: &mut Interner<i64>,
) -> Result<(Vec<Instruction>, Vec<CodeOutline>)> {
    let (mut placements, mut listed) = (connection.prepare_cached(PLACEMENTS)?, connection.prepare_cached(LISTED)?);
    let mut select_text = connection.prepare_cached("SELECT text FROM _strings WHERE id = ?")?;
    let mut text = |id: i64| select_text.query_row([id], |row| row.get::<_, String>(0)).context(DAMAGED);
    let mut spellings: Map<[i64; 2], Arc<Spelling>> = Map::default();
    let mut names: Map<i64, Arc<str>> = Map::default();
    let (mut instructions, mut outlines) = (Vec::new(), Vec::new());
    let mut select_sizes = connection.prepare_cached(SIZES)?;
    for placement in placements.query_map([module.0], |row| row.try_into())? {
        let (start, reach, function, first_row, width, numbers): (i64, i64, i64, i64, u32, Vec<u8>) = placement?;
        let parse = |digits: &[u8]| str::from_utf8(digits).ok()?.trim_start().parse().ok();
        let numbers: Vec<i64> =
            numbers.chunks(width.max(1) as usize).map(parse).collect::<Option<_>>().context(DAMAGED)?;
        let in_slot = |slot: u16| numbers.get(usize::from(slot)).copied().context(DAMAGED);
        let at = |distance: i64| start.wrapping_add(distance).cast_unsigned();
        let function = FunctionIndex(split_row_id(function).1);
        let line_of = |row: &Row<'_>| {
            let line = row.get::<_, Option<u16>>(8)?.map(|slot| {
                let number = in_slot(slot.saturating_add(1))?.wrapping_add(row.get(9)?);
                anyhow::Ok(Line { file: FileIndex(in_slot(slot)? as u32), number: number as u32, column: row.get(10)? })
            });
            line.transpose()
        };
        let around = outlined[..outlined.partition_point(|extent| extent.0.0 <= at(0))].last();
        if around.is_some_and(|(first, size)| at(reach) < first.plus(*size).0) {
            let first = Address(at(0));
            let follows = |last: &CodeOutline| (last.function, last.end) == (function, first);
            if !outlines.last().is_some_and(follows) {
                let line = line_of(listed.query([first_row, 0])?.next()?.context(DAMAGED)?)?;
                outlines.push(CodeOutline { function, addresses: Vec::new(), end: first, line });
            }
            let outline = outlines.last_mut().context(DAMAGED)?;
            let sizes: String = select_sizes.query_row([first_row, reach], |row| row.get(0)).context(DAMAGED)?;
            for size in sizes.chars() {
                outline.addresses.push(outline.end);
                outline.end = outline.end.plus(size.into());
            }
            ensure!(outline.addresses.last() == Some(&Address(at(reach))), DAMAGED);
            continue;
        }
        let mut rows = listed.query([first_row, reach])?;
        while let Some(row) = rows.next()? {
            let spelling = match spellings.entry([row.get(2)?, row.get(3)?]) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => {
                    let [mnemonic, operands] = *new.key();
                    new.insert(Spelling::new(&text(mnemonic)?, &text(operands)?)).clone()
                }
            };
            let number = row.get::<_, Option<u16>>(4)?.map(in_slot).transpose()?.map(i64::cast_unsigned);
            let number = match number.or(row.get::<_, Option<i64>>(5)?.map(at)) {
                Some(target) if row.get(6)? => Number::Target(Address(target)),
                Some(operand) => Number::Operand(operand),
                None => Number::None,
            };
            let target_name = row.get::<_, Option<i64>>(7)?.map(|id| match names.entry(id) {
                Entry::Occupied(known) => anyhow::Ok(known.get().clone()),
                Entry::Vacant(new) => Ok(new.insert(text(id)?.into()).clone()),
            });
            instructions.push(Instruction {
                decoded: Decoded { address: Address(at(row.get(0)?)), size: row.get(1)?, spelling, number },
                function,
                target_name: target_name.transpose()?,
                line: line_of(row)?,
                inlined: row.get::<_, Option<i64>>(11)?.map(|id| InlineChainIndex::new(chains.insert_full(id).0)),
                is_stored: true,
            });
        }
    }
    outlines.sort_by_key(|outline| outline.addresses[0]);
    Ok((instructions, outlines))
}
