//! The SQLite file: its schema, and all reading and writing of its private tables.

pub mod bulk;
pub mod catalog;
pub mod coverage;
mod database;
mod migrations;
pub mod remove;
pub mod runs;
pub mod texts;

pub use database::Database;
