//! Declares a dataset's relations as external tables of a Hive catalog.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::Trino;
use crate::engine::Engine;
use crate::engine::datafusion::layout;
use crate::engine::text::quoted;
use crate::model::Table;
use crate::store::catalog::{self, ColumnType, Relation};

impl Trino {
    /// `CATALOG.SCHEMA`
    pub fn schema_name(&self) -> String {
        format!("{}.{}", self.catalog, self.schema)
    }

    /// `root` is the dataset's URI as the cluster sees it. Never drops a table, which could delete someone's files.
    pub fn register(&self, root: &str) -> Result<()> {
        let schema = format!("\"{}\".\"{}\"", self.catalog, self.schema);
        self.rows(&format!("CREATE SCHEMA IF NOT EXISTS {schema}"))?;
        let existing = self.rows(&format!("SHOW TABLES FROM {schema}"))?.rows.concat();
        for relation in catalog::relations() {
            let table = format!("{schema}.\"{}\"", relation.name);
            let location = format!("{}/{}", root.trim_end_matches('/'), relation.name);
            if existing.contains(&relation.name.into()) {
                self.ensure_located(&table, &location)?;
            } else {
                self.rows(&declaration(&table, relation, &location)).context(location)?;
            }
        }
        Ok(())
    }

    fn ensure_located(&self, table: &str, location: &str) -> Result<()> {
        let declared = self.rows(&format!("SHOW CREATE TABLE {table}"))?.rows.concat().iter().join("");
        let plain = |text: &str| text.replace("file:///", "file:/");
        ensure!(
            plain(&declared).contains(&plain(&quoted(location))),
            "the table {table} exists, and reads other files than {location}; choose another schema"
        );
        Ok(())
    }

    fn rows(&self, statement: &str) -> Result<Table> {
        let mut table = Table::default();
        self.execute(statement, &mut table)?;
        Ok(table)
    }
}

fn declaration(table: &str, relation: &Relation, location: &str) -> String {
    let columns = relation.columns.iter().map(|column| {
        let kind = match layout::column_type(column) {
            ColumnType::Integer => "bigint",
            ColumnType::Real => "double",
            ColumnType::Text => "varchar",
        };
        format!("\"{}\" {kind} COMMENT {}", column.name, quoted(column.description))
    });
    format!(
        "CREATE TABLE IF NOT EXISTS {table} ({}) COMMENT {} WITH (format = 'PARQUET', external_location = {})",
        columns.format(", "),
        quoted(relation.description),
        quoted(location)
    )
}
