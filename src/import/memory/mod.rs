//! Profiles of a native program's heap. V8's, Go's and the JVM's are read with their profiles of time.

pub mod dhat;
pub mod heaptrack;
mod loaded;
pub mod massif;
mod sites;

use crate::model::{Metadata, benchmark_named};

fn describe_run(meta: &mut Metadata, format: &str, command: Option<&str>) {
    let mut words = command.unwrap_or_default().split_whitespace();
    meta.benchmark = words.next().map(|program| benchmark_named(program, words));
    (meta.format, meta.command) = (format.to_owned(), command.map(str::to_owned));
}
