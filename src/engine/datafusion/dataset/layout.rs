//! Where things lie in a dataset, and the manifest that says which files make up its present revision.
//!
//! A *shard* is a group of members of one kind, such as 200 small runs, that share one file in each relation's folder.
//! A member never moves to another shard, and a file is only ever replaced in one step. So a tool that reads
//! `RELATION/*.parquet`, and knows nothing of the manifest, sees each row once.
//!
//! All else is under `_pipa`, which SQL engines pass over.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use crate::engine::member::Member;
use crate::store::catalog::{Column, ColumnType, Relation};

const FORMAT: &str = "pipa-db dataset";
const FORMAT_VERSION: u64 = 3;

pub const PRIVATE: &str = "_pipa";
pub const MANIFEST: &str = "_pipa/format.json";
pub const LOCK: &str = "_pipa/lock";
pub const STAGING: &str = "_pipa/staging";

/// One row for a member: what an exporter must know of it besides its rows.
pub static STATES: LazyLock<Relation> = LazyLock::new(|| private_relation("_pipa/states", "state"));
/// One row for each line of a source file or of its outline.
pub static LINES: LazyLock<Relation> = LazyLock::new(|| private_relation("_pipa/lines", "line"));

fn private_relation(name: &'static str, column: &'static str) -> Relation {
    Relation { name, description: "", columns: vec![Column { name: column, kind: ColumnType::Text, description: "" }] }
}

/// Replacing this one file is what commits a change.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    format: String,
    version: u64,
    /// Counts the commits.
    pub revision: u64,
    /// A random number, by which a writer knows its own commit.
    pub writer: u64,
    /// Whether the history is still to be worked out from the runs.
    pub lacks_history: bool,
    pub shards: Vec<Shard>,
    /// What the last commit does to the files. Until a move is done, readers find its file in the staging folder.
    pub moves: Vec<Move>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Shard {
    pub number: u64,
    pub kind: String,
    /// Whether further members may join it. A large member has a shard to itself.
    pub is_open: bool,
    /// Their ids.
    pub members: Vec<u64>,
    /// By relation. One in which no member has a row has no file.
    pub files: BTreeMap<String, ShardFile>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ShardFile {
    pub rows: usize,
    pub bytes: u64,
    /// The revision that first wrote it. It is part of the name, so that a deleted file's name is never used again.
    pub created: u64,
    /// The revision that last wrote it.
    pub written: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Move {
    pub path: String,
    /// The file that takes its place. Without one, it is deleted.
    pub staged: Option<String>,
    /// On S3, the ETag of the file that is replaced. It keeps a writer that stalled from undoing a later commit.
    pub replaces: Option<String>,
}

impl Manifest {
    pub fn empty() -> Self {
        Self { format: FORMAT.to_owned(), version: FORMAT_VERSION, ..Self::default() }
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Header {
            format: String,
            version: u64,
        }
        let whole = serde_json::from_slice::<Self>(bytes);
        let Header { format, version } = match &whole {
            Ok(manifest) => Header { format: manifest.format.clone(), version: manifest.version },
            Err(_) => serde_json::from_slice(bytes).context(MANIFEST)?,
        };
        ensure!(format == FORMAT, "is not a pipa-db dataset");
        ensure!(
            version <= FORMAT_VERSION,
            "has format version {version}, and this pipa-db reads up to {FORMAT_VERSION}; upgrade pipa-db"
        );
        whole.context(MANIFEST)
    }

    pub fn is_older(&self) -> bool {
        self.version < FORMAT_VERSION
    }

    pub fn shard_of(&self, member: &Member) -> Option<&Shard> {
        let (kind, id) = (member.kind(), member.id());
        self.shards.iter().rev().find(|shard| shard.kind == kind && shard.members.contains(&id))
    }

    pub fn file(&self, shard: u64, relation: &Relation) -> Option<ShardFile> {
        let position = self.shards.binary_search_by_key(&shard, |it| it.number).ok()?;
        self.shards[position].files.get(relation.name).copied()
    }

    pub fn staged(&self, path: &str) -> Option<&str> {
        self.moves.iter().find(|it| it.path == path)?.staged.as_deref()
    }
}

impl Shard {
    pub fn path(&self, relation: &str, file: ShardFile) -> String {
        format!("{relation}/part-{:06}-{}.parquet", self.number, file.created)
    }

    pub fn rows(&self) -> usize {
        self.files.values().map(|file| file.rows).sum()
    }
}

/// A file with no rows, from which other tools learn the columns of a relation that is still empty.
pub fn schema_file(relation: &Relation) -> String {
    format!("{}/empty.parquet", relation.name)
}

/// A stack's id is the text `RUN:N`, as databases number their stacks independently.
pub fn column_type(column: &Column) -> ColumnType {
    if column.name == "stack_id" { ColumnType::Text } else { column.kind }
}
