//! Harnesses: what turns a command into benchmarks, and a finished run into values. A plain command is the simplest.

mod plain;

use anyhow::Result;
pub use plain::PlainCommand;

use super::executor::{Finished, Invocation, RoundRequest};
use crate::compare::judge::{Cores, Reading};

pub trait Harness {
    /// The benchmarks that the user's command has on one side. Those of both sides are paired by their names.
    fn benchmarks(&self, command: &Invocation) -> Result<Vec<Box<dyn Benchmark>>>;
}

/// One benchmark of one side.
pub trait Benchmark {
    fn name(&self) -> &str;

    /// The command that runs it for one round.
    fn invocation(&self, round: RoundRequest) -> Invocation;

    /// What that run measured.
    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading>;
}
