//! Gives an empty file today's schema, several times faster than the migrations one by one would.
//!
//! SQLite parses the whole schema again at each `ALTER TABLE`. So a table is created with the columns that are added to
//! it later, and the views come last, and only in their final form. Statements that carry an old file's rows over are
//! left out.

use std::ffi::CString;

use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use rusqlite::{Connection, ffi};

pub fn create_schema<'a>(connection: &Connection, scripts: impl Iterator<Item = &'a str>) -> Result<()> {
    let statements = scripts.flat_map(statements).collect_vec();
    let added_columns = statements.iter().filter_map(|statement| added_column(statement)).into_group_map();
    let mut views = IndexMap::new();
    for statement in statements {
        let first_line = statement.lines().next().unwrap_or_default();
        match first_line.split([' ', ';']).collect::<Vec<_>>()[..] {
            ["CREATE", "VIEW", name, ..] => _ = views.insert(name, statement),
            ["DROP", "VIEW", name, ..] => _ = views.shift_remove(name),
            ["CREATE", "TABLE", name, ..] if let Some(columns) = added_columns.get(name) => {
                connection.execute_batch(&with_columns(statement, columns))?;
            }
            ["ALTER", "TABLE", _, "ADD", ..] => {}
            ["INSERT" | "UPDATE" | "DELETE", ..] if !first_line.contains(" VALUES") => {}
            _ => connection.execute_batch(statement)?,
        }
    }
    Ok(views.values().try_for_each(|view| connection.execute_batch(view))?)
}

/// The table and the column's definition, of a statement that adds one.
fn added_column(statement: &str) -> Option<(&str, &str)> {
    statement.strip_prefix("ALTER TABLE ")?.split(';').next()?.split_once(" ADD COLUMN ")
}

/// A table's definition as `ALTER TABLE` leaves it: the new columns come before the table's own constraints.
fn with_columns(definition: &str, columns: &[&str]) -> String {
    let constraints = [",\n  PRIMARY KEY (", ",\n  UNIQUE ("].iter().filter_map(|start| definition.find(start)).min();
    let (old_columns, rest) = definition.split_at(constraints.or(definition.rfind(')')).unwrap_or_default());
    format!("{old_columns}, {}{rest}", columns.join(", "))
}

/// Each statement of a script, without the comments before it. A statement must start a line and end one.
fn statements(script: &str) -> Vec<&str> {
    // SAFETY: the function only reads the text, which ends with a NUL.
    let is_complete =
        |sql: &str| CString::new(sql).is_ok_and(|sql| unsafe { ffi::sqlite3_complete(sql.as_ptr()) } != 0);
    let (mut statements, mut start, mut end) = (Vec::new(), 0, 0);
    for line in script.split_inclusive('\n') {
        let is_between = start == end && (line.starts_with("--") || line.trim().is_empty());
        end += line.len();
        if is_between {
            start = end;
        } else if line.contains(';') && is_complete(&script[start..end]) {
            statements.push(&script[std::mem::replace(&mut start, end)..end]);
        }
    }
    statements
}

#[cfg(test)]
mod tests {
    use rusqlite::types::Value;

    use super::super::{FORMAT_VERSION, bring_up_to_date, take_step};
    use super::*;

    /// Every definition, and every row of every table.
    fn content(connection: &Connection) -> Vec<Vec<Value>> {
        let rows = |sql: &str| -> Vec<Vec<Value>> {
            let mut select = connection.prepare(sql).unwrap();
            let columns = select.column_count();
            select.query_map([], |row| (0..columns).map(|at| row.get(at)).collect()).unwrap().try_collect().unwrap()
        };
        let mut content = rows("SELECT name, type, sql FROM sqlite_schema ORDER BY name");
        for table in rows("SELECT 'SELECT * FROM ' || name FROM sqlite_schema WHERE type = 'table' ORDER BY name") {
            let Value::Text(select) = &table[0] else { unreachable!() };
            content.extend(rows(select));
        }
        content
    }

    #[test]
    fn a_new_file_is_as_the_migrations_would_make_it() {
        let [new, migrated] = [(); 2].map(|()| Connection::open_in_memory().unwrap());
        bring_up_to_date(&new).unwrap();
        (1..=FORMAT_VERSION).for_each(|version| take_step(&migrated, version).unwrap());
        content(&new).into_iter().zip_eq(content(&migrated)).for_each(|(new, migrated)| assert_eq!(new, migrated));
    }
}
