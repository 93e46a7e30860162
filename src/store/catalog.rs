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

impl Column {
    /// Whether its text is a moment in ISO 8601, for tools that have a type for that.
    pub fn is_time(&self) -> bool {
        self.name.ends_with("_at")
    }
}

#[derive(Debug)]
pub struct Relation {
    pub name: &'static str,
    pub description: &'static str,
    pub columns: Vec<Column>,
}

/// What a relation's rows belong to, which decides how they are split for scans and exports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Run,
    /// A stack, and through it a run.
    Stack,
    Binary,
    /// A row of `observations` that has no comparison belongs to its run.
    Comparison,
    /// The rows follow from all runs together.
    History,
}

impl Owner {
    /// The column that names the owner.
    pub fn column(self) -> &'static str {
        match self {
            Self::Run => "run",
            Self::Stack => "stack_id",
            Self::Binary => "build_id",
            Self::Comparison => "comparison",
            Self::History => "commit_sha",
        }
    }
}

impl Relation {
    pub fn owner(&self) -> Owner {
        let owners = [Owner::Comparison, Owner::Run, Owner::Stack, Owner::Binary];
        owners.into_iter().find(|owner| self.has_column(owner.column())).unwrap_or(Owner::History)
    }

    pub fn has_column(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column.name == name)
    }
}

pub fn owned_by(owners: &[Owner]) -> impl Iterator<Item = &'static Relation> {
    relations().iter().filter(|relation| owners.contains(&relation.owner()))
}

pub fn relations() -> &'static [Relation] {
    static RELATIONS: LazyLock<Vec<Relation>> = LazyLock::new(|| {
        let mut relations = Vec::new();
        migrations::scripts().for_each(|script| read_views(script, &mut relations));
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

/// A view that a later version defines again takes the place of the earlier one.
fn read_views(script: &'static str, relations: &mut Vec<Relation>) {
    for (start, keywords) in script.match_indices("\nCREATE VIEW ") {
        let rest = &script[start + keywords.len()..];
        let definition = rest.split_once(";\n").map_or(rest, |(definition, _)| definition);
        let relation = Relation {
            name: definition.split(' ').next().unwrap_or_default(),
            description: script[..start].lines().last().unwrap_or_default().trim_start_matches("-- "),
            columns: definition.lines().filter_map(read_column).collect(),
        };
        match relations.iter_mut().find(|known| known.name == relation.name) {
            _ if relation.name.starts_with('_') => {}
            Some(earlier) => *earlier = relation,
            None => relations.push(relation),
        }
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
