//! One wording, on every engine, for a name that is not there.

use anyhow::{Error, anyhow};
use itertools::Itertools;

use super::text;
use crate::model::suggestion;
use crate::store::catalog;

pub fn relation(name: &str) -> Error {
    catalog::relation(unqualified(name)).err().unwrap_or_else(|| anyhow!("no relation named {name}"))
}

/// Suggests from the relations that `sql` mentions.
pub fn column(name: &str, sql: &str) -> Error {
    let columns =
        text::relations(sql).into_iter().flat_map(|relation| &relation.columns).map(|column| column.name).collect_vec();
    match unqualified(name) {
        bare if columns.is_empty() || columns.contains(&bare) => {
            anyhow!("no column named {name} here; `pipa-db schema` lists each relation's columns")
        }
        bare => anyhow!("no column named {name}; {}", suggestion(bare, "columns", &columns)),
    }
}

fn unqualified(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
