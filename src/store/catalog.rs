//! The public relations, read from the comments in `schema/`.

use std::sync::LazyLock;

use anyhow::{Context, Result};

use super::migrations;
use crate::model::suggestion;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ColumnType {
    Integer,
    Real,
    Text,
}

impl ColumnType {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Integer => "INTEGER",
            Self::Real => "REAL",
            Self::Text => "TEXT",
        }
    }
}

#[derive(Debug)]
pub struct Column {
    pub name: &'static str,
    pub kind: ColumnType,
    pub description: &'static str,
}

#[derive(Debug)]
pub struct Relation {
    pub name: &'static str,
    pub description: &'static str,
    pub columns: Vec<Column>,
}

pub fn relations() -> &'static [Relation] {
    static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
        let mut relations = Vec::new();
        migrations::scripts_after(0).for_each(|script| read_views(script, &mut relations));
        relations
    });
    &RELATIONS
}

pub fn relation(name: &str) -> Result<&'static Relation> {
    relations().iter().find(|relation| relation.name.eq_ignore_ascii_case(name)).with_context(|| {
        let names: Vec<_> = relations().iter().map(|relation| relation.name).collect();
        format!("no relation named {name}; {}", suggestion(name, "relations", &names))
    })
}

/// A view that a later version defines again replaces the earlier one.
fn read_views(script: &'static str, relations: &mut Vec<Relation>) {
    let mut previous = "";
    for line in script.lines() {
        if let Some(name) = line.strip_prefix("CREATE VIEW ").and_then(|rest| rest.split(' ').next()) {
            relations.retain(|relation| relation.name != name);
            let description = previous.trim_start_matches("-- ");
            relations.push(Relation { name, description, columns: Vec::new() });
        } else if let (Some(column), Some(relation)) = (read_column(line), relations.last_mut()) {
            relation.columns.push(column);
        }
        previous = line;
    }
}

/// Reads `EXPRESSION AS name, -- TYPE: description`.
fn read_column(line: &'static str) -> Option<Column> {
    let (code, comment) = line.split_once(" -- ")?;
    let (_, name) = code.trim_end_matches(',').rsplit_once(" AS ")?;
    let (kind, description) = comment.split_once(": ")?;
    let kinds = [ColumnType::Integer, ColumnType::Real, ColumnType::Text];
    let kind = kinds.into_iter().find(|known| known.as_str() == kind)?;
    Some(Column { name, kind, description })
}
