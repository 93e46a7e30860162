//! Turns CPU profiles into SQL tables.
//!
//! This is the library behind the `pipa-db` program. It stores profiles in a SQLite file and runs
//! SQL on them. `pipa-db schema` describes the relations.
//!
//! ```
//! use pipa_db::{Database, IngestOptions};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("pipa.db");
//! let database = Database::open(path)?;
//! let mut options = IngestOptions::default();
//! options.run = Some("before".to_owned());
//! database.ingest("examples/grid/grid.data", &options)?;
//!
//! let hottest = database.query("select function, self_pct from function_nodes order by self_weight desc limit 1")?;
//! assert_eq!(hottest.rows[0][0].as_str(), Some("sum_by_columns"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
#![warn(missing_docs)]

mod api;
mod binary;
mod cli;
mod compare;
mod disasm;
mod engine;
mod export;
mod format;
mod git;
mod import;
mod jobs;
mod measure;
mod model;
#[cfg(test)]
mod mutation;
#[cfg(feature = "python")]
mod python;
mod query;
mod report;
mod sampler;
mod snapshot;
mod store;
mod symbolize;
mod unwind;

pub use api::{
    Bisection, CompareOptions, Comparison, Database, Error, ErrorKind, ExportOptions, IngestOptions, MeasureOptions,
    Output, RecordOptions,
};
#[doc(hidden)]
pub use cli::run_command_line;
pub use compare::judge::{Gate, Limit};
pub use model::{Cancellation, Table, Value};
pub use snapshot::filter::Filters;
