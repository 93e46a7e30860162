//! Where things lie in a dataset.
//!
//! `RELATION/OWNER.parquet` holds the rows of one run, binary, comparison or benchmark.
//! All else is under `_pipa`, which SQL engines pass over.

use crate::store::catalog::{Column, ColumnType, Relation};

pub const FORMAT: &str = "pipa-db dataset";
pub const FORMAT_VERSION: u64 = 2;

pub const PRIVATE: &str = "_pipa";
pub const MARKER: &str = "_pipa/format.json";
pub const LOCK: &str = "_pipa/lock";
pub const STAGING: &str = "_pipa/staging";

/// A run is whole once its file of this relation is there.
pub const RUNS: &str = "runs";

const READABLE_LENGTH: usize = 48;

/// A name that is safe on any file system, and differs for owners that differ only in case.
fn stem(owner: &str) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() { c.to_ascii_lowercase() } else { '-' };
    let readable: String = owner.chars().take(READABLE_LENGTH).map(safe).collect();
    format!("part-{readable}-{:016x}", xxhash_rust::xxh3::xxh3_64(owner.as_bytes()))
}

pub fn rows_file(relation: &str, owner: &str) -> String {
    format!("{relation}/{}.parquet", stem(owner))
}

/// A file with no rows, from which other tools learn the columns of a relation that is still empty.
pub fn schema_file(relation: &Relation) -> String {
    format!("{}/empty.parquet", relation.name)
}

/// Says which recording has a run's name.
pub fn claim_file(run: &str) -> String {
    format!("{PRIVATE}/runs/{}.json", stem(run))
}

/// A whole source file, compressed with zstd.
pub fn text_file(hash: &str) -> String {
    format!("{PRIVATE}/texts/{}.zst", hash.replace(|c: char| !c.is_ascii_hexdigit(), "-"))
}

/// A stack's id is the text `RUN:N`, as databases number their stacks independently.
pub fn column_type(column: &Column) -> ColumnType {
    if column.name == "stack_id" { ColumnType::Text } else { column.kind }
}

pub fn is_rows_file(name: &str) -> bool {
    name.starts_with("part-") && name.ends_with(".parquet")
}
