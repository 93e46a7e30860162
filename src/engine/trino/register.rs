//! Declares a dataset's relations as external tables of a Hive catalog.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::Trino;
use crate::engine::datafusion::layout;
use crate::engine::text::quoted;
use crate::engine::{Engine, Statement};
use crate::model::{Table, Value, interrupt};
use crate::store::catalog::{self, Column, ColumnType, Relation};

impl Trino {
    /// `CATALOG.SCHEMA`
    pub fn schema_name(&self) -> String {
        format!("{}.{}", self.catalog, self.schema)
    }

    /// `root` is the dataset's URI as the cluster sees it.
    pub fn register(&self, root: &str) -> Result<()> {
        let schema = format!("\"{}\".\"{}\"", self.catalog, self.schema);
        self.rows(&format!("CREATE SCHEMA IF NOT EXISTS {schema}"))?;
        let existing = self.rows(&format!("SHOW TABLES FROM {schema}"))?.rows.concat();
        for relation in catalog::relations() {
            let table = format!("{schema}.\"{}\"", relation.name);
            let location = format!("{}/{}", root.trim_end_matches('/'), relation.name);
            if existing.contains(&relation.name.into()) {
                self.ensure_reads(&table, &location)?;
                self.update(&table, relation, &location).with_context(|| {
                    format!(
                        "{table} is of an older format, and cannot be updated; register the dataset in a new schema"
                    )
                })?;
            } else {
                self.rows(&declaration(&table, relation, &location)).context(location)?;
            }
        }
        Ok(())
    }

    fn ensure_reads(&self, table: &str, location: &str) -> Result<()> {
        let declared = self.rows(&format!("SHOW CREATE TABLE {table}"))?.rows.concat().iter().join("");
        let plain = |text: &str| text.replace("file:///", "file:/");
        ensure!(
            plain(&declared).contains(&plain(&format!("external_location = {}", quoted(location)))),
            "the table {table} exists, and reads other files than {location}; choose another schema"
        );
        Ok(())
    }

    /// An external table that was declared for an older format gets the columns that it lacks, and their types.
    fn update(&self, table: &str, relation: &Relation, location: &str) -> Result<()> {
        let described = self.rows(&format!("DESCRIBE {table}"))?.rows;
        let is_time = |name: &Value| relation.columns.iter().any(|it| it.is_time() && name.as_str() == Some(it.name));
        if described.iter().any(|row| is_time(&row[0]) && !row[1].to_string().starts_with("timestamp")) {
            // Hive cannot change a column's type. Dropping an external table leaves its files.
            self.rows(&format!("DROP TABLE {table}"))?;
            return self.rows(&declaration(table, relation, location)).map(drop);
        }
        let columns = described.iter().map(|row| row[0].to_string()).collect_vec();
        for column in relation.columns.iter().filter(|column| !columns.iter().any(|name| name == column.name)) {
            self.rows(&format!("ALTER TABLE {table} ADD COLUMN IF NOT EXISTS {}", column_declaration(column)))?;
        }
        Ok(())
    }

    fn rows(&self, statement: &str) -> Result<Table> {
        let mut table = Table::default();
        self.execute(Statement::new(statement, &interrupt::cancellation()), &mut table)?;
        Ok(table)
    }
}

fn column_declaration(column: &Column) -> String {
    let kind = match layout::column_type(column) {
        _ if column.is_time() => "timestamp",
        ColumnType::Integer => "bigint",
        ColumnType::Real => "double",
        ColumnType::Text => "varchar",
    };
    format!("\"{}\" {kind} COMMENT {}", column.name, quoted(column.description))
}

fn declaration(table: &str, relation: &Relation, location: &str) -> String {
    let columns = relation.columns.iter().map(column_declaration);
    format!(
        "CREATE TABLE IF NOT EXISTS {table} ({}) COMMENT {} WITH (format = 'PARQUET', external_location = {})",
        columns.format(", "),
        quoted(relation.description),
        quoted(location)
    )
}
