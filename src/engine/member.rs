//! The things that a dataset or a PostgreSQL schema holds. Each row there belongs to one of them.

use serde::Serialize;

use crate::model::{Map, Set};
use crate::store::catalog::{self, Owner, Relation};

/// The relations that `thin` empties, each after the one that it refers to.
pub const SAMPLE_RELATIONS: [&str; 3] = ["stacks", "stack_frames", "samples"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub enum Member {
    Run(String),
    Binary(String),
    /// All comparisons of one name, whatever their benchmarks and testbeds.
    Comparison(String),
    /// One benchmark's history.
    History(Option<String>),
    Commits,
    /// A whole source file, by the hash of its text.
    Text(String),
    /// The hashes of a source file's lines, by the hash of its text.
    Outline(String),
}

impl Member {
    /// The run, binary or comparison of this name, whichever the relation's rows belong to.
    #[cfg(feature = "datafusion")]
    pub fn owning(relation: &Relation, name: &str) -> Self {
        match relation.owner() {
            Owner::Binary => Self::Binary(name.to_owned()),
            Owner::Comparison => Self::Comparison(name.to_owned()),
            _ => Self::Run(name.to_owned()),
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Run(_) => "run",
            Self::Binary(_) => "binary",
            Self::Comparison(_) => "comparison",
            Self::History(_) => "history",
            Self::Commits => "commits",
            Self::Text(_) => "text",
            Self::Outline(_) => "outline",
        }
    }

    /// Datasets store it, so it must never change.
    pub fn id(&self) -> u64 {
        let name = match self {
            Self::Run(name) | Self::Binary(name) | Self::Comparison(name) => Some(name),
            Self::Text(hash) | Self::Outline(hash) => Some(hash),
            Self::History(benchmark) => benchmark.as_ref(),
            Self::Commits => None,
        };
        let name = name.map_or(String::new(), |name| format!(" {name}"));
        xxhash_rust::xxh3::xxh3_64(format!("{}{name}", self.kind()).as_bytes())
    }

    /// The public relations in which it can have rows.
    pub fn relations(&self) -> impl Iterator<Item = &'static Relation> {
        catalog::relations().iter().filter(move |relation| match (self, relation.owner()) {
            // An observation belongs to its comparison or, if it has none, to its run.
            (Self::Run(_), Owner::Comparison) => relation.name == "observations",
            (Self::History(_), Owner::History) => relation.has_column("benchmark"),
            (Self::Commits, Owner::History) => !relation.has_column("benchmark"),
            (Self::Run(_), Owner::Run | Owner::Stack)
            | (Self::Binary(_), Owner::Binary)
            | (Self::Comparison(_), Owner::Comparison) => true,
            _ => false,
        })
    }
}

/// Some of a member's rows in a relation of the history, by the columns that tell them apart.
pub struct RowKeys {
    /// The columns besides `commit_sha`, all of text.
    pub columns: &'static [&'static str],
    /// By their values in those columns, the commits.
    pub commits: Map<Vec<Option<String>>, Set<String>>,
}

impl RowKeys {
    pub fn new(columns: &'static [&'static str]) -> Self {
        Self { columns, commits: Map::default() }
    }

    pub fn add(&mut self, values: Vec<Option<String>>, commit: String) {
        self.commits.entry(values).or_default().insert(commit);
    }
}
