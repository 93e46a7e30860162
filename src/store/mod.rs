//! The SQLite file: its schema, and all reading and writing of its private tables.

pub mod benchmark_points;
pub mod bulk;
pub mod catalog;
pub mod cells;
pub mod check;
pub mod commits;
pub mod comparisons;
pub mod copy;
pub mod counters;
pub mod coverage;
mod database;
pub mod facts;
pub mod identity;
mod migrations;
pub mod modules;
pub mod observations;
pub mod outdated_histories;
pub mod points;
pub mod profile;
pub mod remove;
pub mod runs;
pub mod shadow;
mod shared;
pub mod sums;
mod tables;
pub mod texts;
pub mod thinned;

pub use cells::Symbol;
pub use database::{Database, is_out_of_room};
pub use migrations::published::upgrade_rows;
pub use shared::names::save_repo_files;
pub use shared::plain::share as share_plain_tables;
