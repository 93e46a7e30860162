//! The program, driven as a user drives it.

mod compare;
mod counters;
mod coverage;
mod fleet;
mod formats;
mod ingest;
mod query;
mod record;
mod release;
mod runtimes;
mod storage;
mod suites;
mod support;
mod views;
