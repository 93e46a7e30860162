//! Shows or brings the tables that format 2 published as those of this format. Nothing else knows that format.

use anyhow::Result;
use itertools::Itertools;
use postgres::Client;

use super::dialect::identifier;
use super::{FORMAT, FORMAT_TABLE, copy, select};
use crate::engine::text::quoted;
use crate::model::Table;
use crate::store::catalog::{self, Column, Owner, Relation};
use crate::store::{self, cells};

/// Whether the migration works out a relation's rows. In the others, new columns are NULL.
fn is_rewritten(relation: &Relation) -> bool {
    ["runs", "events"].contains(&relation.name) || relation.owner() == Owner::Comparison
}

fn columns_in(client: &mut Client, schema: &str, relation: &Relation) -> Result<Vec<String>> {
    let sql =
        "SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped";
    Ok(client.query(sql, &[&format!("{schema}.{}", relation.name)])?.iter().map(|row| row.get(0)).collect())
}

/// Makes temporary tables, which hide the schema's own, with the migrated rows of the relations that are rewritten.
fn copy_rewritten(client: &mut Client, schema: &str) -> Result<()> {
    let upgraded = store::upgrade_rows(|relation| {
        let mut table = Table::default();
        select(client, &format!("SELECT * FROM {schema}.{relation}"), &mut table)?;
        Ok(table)
    })?;
    // A table with an open cursor cannot be altered.
    client.batch_execute("CLOSE ALL")?;
    for relation in catalog::relations().iter().filter(|relation| is_rewritten(relation)) {
        let columns = relation.columns.iter().map(copy::column_definition).join(", ");
        client.batch_execute(&format!("CREATE TEMP TABLE {} ({columns})", relation.name))?;
        copy::rows(client, relation, cells::table(&upgraded, &format!("SELECT * FROM {}", relation.name), [])?.rows)?;
    }
    Ok(())
}

/// For a reader: gives the session's temporary schema every relation, and leaves the published tables as they are.
pub fn show(client: &mut Client, schema: &str) -> Result<()> {
    let schema = identifier(schema);
    copy_rewritten(client, &schema)?;
    for relation in catalog::relations().iter().filter(|relation| !is_rewritten(relation)) {
        let present = columns_in(client, &schema, relation)?;
        let column = |column: &Column| match present.iter().any(|name| name == column.name) {
            true => identifier(column.name),
            false => format!("NULL::{} AS {}", copy::column_type(column), identifier(column.name)),
        };
        let source = match present.is_empty() {
            true if crate::engine::member::SAMPLE_RELATIONS.contains(&relation.name) => continue,
            true => "WHERE false".to_owned(),
            false => format!("FROM {schema}.{}", relation.name),
        };
        let columns = relation.columns.iter().map(column).join(", ");
        client.batch_execute(&format!("CREATE TEMP VIEW {} AS SELECT {columns} {source}", relation.name))?;
    }
    Ok(())
}

/// For a writer, which has created the new tables, and must work the history out again. The old tables are altered in
/// place, so that the views and grants on them stay.
pub fn migrate(client: &mut Client, schema: &str) -> Result<()> {
    let schema = identifier(schema);
    copy_rewritten(client, &schema)?;
    for relation in catalog::relations() {
        let (name, present) = (relation.name, columns_in(client, &schema, relation)?);
        let is_new = |column: &&Column| !present.is_empty() && !present.iter().any(|name| name == column.name);
        let (table, columns) = (format!("{schema}.{name}"), copy::column_list(relation));
        for column in relation.columns.iter().filter(is_new) {
            client.batch_execute(&format!(
                "ALTER TABLE {table} ADD COLUMN {}; COMMENT ON COLUMN {table}.{} IS {}",
                copy::column_definition(column),
                identifier(column.name),
                quoted(column.description)
            ))?;
        }
        let rewrite = match name {
            // Deleting a row of `runs` would delete the whole run.
            "runs" => format!("UPDATE {table} r SET ({columns}) = (SELECT * FROM pg_temp.runs n WHERE n.run = r.run)"),
            _ => format!("DELETE FROM {table}; INSERT INTO {table} ({columns}) SELECT * FROM pg_temp.{name}"),
        };
        if is_rewritten(relation) {
            client.batch_execute(&format!("CREATE INDEX ON pg_temp.{name} ({})", relation.owner().column()))?;
            client.batch_execute(&format!("{rewrite}; DROP TABLE pg_temp.{name}"))?;
        }
    }
    Ok(client.batch_execute(&format!(
        "DROP TABLE _pending;
         DELETE FROM _published WHERE kind NOT IN ('run', 'binary') OR state IS NULL;
         UPDATE _published SET state = '{{\"fingerprint\":' || state || '}}' WHERE kind = 'run';
         UPDATE {FORMAT_TABLE} SET format = {FORMAT}"
    ))?)
}
