//! Moves the binaries of a format 1 file into the shared tables.

use anyhow::{Context, Result};
use itertools::Itertools;
use rusqlite::Connection;

use super::{code, lines, names, symbols};
use crate::model::facts::ModuleId;
use crate::model::interrupt;
use crate::store::facts::{self, Depth, row_id};
use crate::store::{modules, texts};

const TABLES: &str = include_str!("../../../schema/v2/shared/tables.sql");
const VIEWS: &str = include_str!("../../../schema/v2/shared/views.sql");

pub fn share(connection: &Connection) -> Result<()> {
    connection.execute_batch(TABLES)?;
    let ids: Vec<i64> =
        connection.prepare("SELECT id FROM _modules")?.query_map([], |row| row.get(0))?.try_collect()?;
    for id in ids {
        interrupt::check()?;
        share_binary(connection, ModuleId(id)).context("cannot bring the database to format 2")?;
    }
    Ok(connection.execute_batch(VIEWS)?)
}

fn share_binary(connection: &Connection, module: ModuleId) -> Result<()> {
    let mut facts = facts::load(connection, modules::by_id(connection, module)?, Depth::Whole)?;
    facts.instructions.iter_mut().for_each(|instruction| instruction.is_stored = false);
    symbols::save(connection, &facts, 0, std::iter::empty())?;
    names::save_functions(connection, module, facts.functions.iter().enumerate())?;
    names::save_files(connection, &facts, 0)?;
    code::save(connection, &facts)?;
    let mut copy = connection.prepare_cached(
        "UPDATE _module_files SET (text_id, doubtful) = (SELECT text_id, doubtful FROM _files WHERE id = ?1) WHERE id = ?1
         RETURNING text_id",
    )?;
    for file in (0..facts.files.len() as u32).map(|index| row_id(module, index)) {
        let text = copy.query_row([file], |row| row.get::<_, Option<i64>>(0))?.map(|id| texts::text(connection, id));
        lines::save(connection, file, &lines::numbers(connection, file)?, text.transpose()?.as_deref())?;
    }
    Ok(())
}
