//! The SQLite file: its schema, and all reading and writing of its private tables.

pub mod bulk;
pub mod catalog;
pub mod check;
pub mod copy;
pub mod coverage;
mod database;
pub mod facts;
mod migrations;
pub mod modules;
pub mod profile;
pub mod remove;
pub mod runs;
pub mod shadow;
pub mod sums;
pub mod texts;

pub use database::Database;
