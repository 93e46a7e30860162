//! Fills the shared tables from plain ones, which have a row for each symbol, instruction and line of each binary.
//!
//! The plain tables have the names and columns of the private views that put shared rows together again, such as
//! `_symbols` and `_instructions`, and stand in their place for the while.

use anyhow::Result;
use itertools::Itertools;
use rusqlite::{Connection, OptionalExtension, Row};

use super::code::{NewCode, StoredLists};
use super::{lines, names, symbols};
use crate::model::facts::{Facts, FunctionIndex, InlineChain, InlineChainIndex, Instruction, ModuleId};
use crate::model::instruction::Decoded;
use crate::model::{Address, Interner, interrupt};
use crate::store::facts::load::{bits, line, optional_bits};
use crate::store::facts::{self, Depth, row_id, split_row_id};
use crate::store::modules;

pub fn share(connection: &Connection) -> Result<()> {
    let ids: Vec<i64> =
        connection.prepare("SELECT id FROM _modules")?.query_map([], |row| row.get(0))?.try_collect()?;
    for id in ids {
        interrupt::check()?;
        share_binary(connection, ModuleId(id))?;
    }
    Ok(())
}

fn share_binary(connection: &Connection, module: ModuleId) -> Result<()> {
    let mut facts = facts::load(connection, modules::by_id(connection, module)?, Depth::Whole)?;
    load_instructions(connection, &mut facts)?;
    symbols::save(connection, &facts, 0, std::iter::empty())?;
    names::save_functions(connection, module, facts.functions.iter().enumerate())?;
    names::save_files(connection, &facts, 0)?;
    names::save_repo_files(connection, &facts)?;
    NewCode::take(&mut facts, StoredLists::default()).save(connection, &facts)?;
    let mut link_text = connection.prepare_cached(
        "UPDATE _module_files SET (text_id, doubtful) = (SELECT text_id, doubtful FROM _files WHERE id = ?1) WHERE id = ?1",
    )?;
    let mut select =
        connection.prepare_cached("SELECT line, source FROM _source_lines WHERE file_id = ? ORDER BY line")?;
    for file in (0..facts.files.len() as u32).map(|index| row_id(module, index)) {
        link_text.execute([file])?;
        let kept: Vec<(u32, Option<String>)> = select.query_map([file], |row| row.try_into())?.try_collect()?;
        lines::save_lines(
            connection,
            file,
            &kept.iter().map(|(number, text)| (*number, text.as_deref())).collect_vec(),
        )?;
    }
    Ok(())
}

fn load_instructions(connection: &Connection, facts: &mut Facts) -> Result<()> {
    let mut select = connection.prepare_cached(
        "SELECT address, size, mnemonic, operands, target, function_id, target_name, chain_id, file_id, line, col
         FROM _instructions WHERE module_id = ?",
    )?;
    let mut chains = Interner::default();
    facts.instructions = select.query_map([facts.module.id.0], |row| instruction(row, &mut chains))?.try_collect()?;
    facts.instructions.sort_by_key(|instruction| instruction.decoded.address);
    let mut select = connection.prepare_cached("SELECT chain FROM _inline_chains WHERE id = ?")?;
    for id in chains {
        facts.inline_chains.extend(select.query_row([id], |row| row.get(0)).optional()?.map(InlineChain));
    }
    facts::load::ensure_consistent(facts)
}

/// `chains` are the ids of the inline chains met so far.
fn instruction(row: &Row<'_>, chains: &mut Interner<i64>) -> rusqlite::Result<Instruction> {
    let (address, text) = (Address(bits(row, 0)?), [row.get_ref(2)?.as_str()?, row.get_ref(3)?.as_str()?]);
    Ok(Instruction {
        decoded: Decoded::new(address, row.get(1)?, text, optional_bits(row, 4)?.map(Address)),
        function: FunctionIndex(split_row_id(row.get(5)?).1),
        target_name: row.get(6)?,
        inlined: row.get::<_, Option<i64>>(7)?.map(|id| InlineChainIndex::new(chains.insert_full(id).0)),
        line: line(row, 8)?,
        is_stored: false,
    })
}
