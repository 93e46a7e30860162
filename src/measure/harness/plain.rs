//! A command that does a fixed amount of work. It is one benchmark, and the kernel's counts are its values.

use anyhow::Result;

use super::{Benchmark, Harness};
use crate::compare::judge::{Cores, Reading};
use crate::measure::executor::{Finished, Invocation, RoundRequest};
use crate::model::Metric;

pub struct PlainCommand {
    /// The name of its one benchmark.
    pub benchmark: String,
}

struct WholeCommand {
    name: String,
    command: Invocation,
}

impl Harness for PlainCommand {
    fn benchmarks(&self, command: &Invocation) -> Result<Vec<Box<dyn Benchmark>>> {
        Ok(vec![Box::new(WholeCommand { name: self.benchmark.clone(), command: command.clone() })])
    }
}

impl Benchmark for WholeCommand {
    fn name(&self) -> &str {
        &self.name
    }

    fn invocation(&self, _: RoundRequest) -> Invocation {
        self.command.clone()
    }

    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading> {
        let Finished { usage, elapsed, wall, blocked, .. } = finished;
        let mut values = vec![(Metric::CPU_TIME, usage.cpu_ns()), (Metric::BLOCKED_TIME, blocked.as_nanos() as i64)];
        // On a shared core, these would tell of the sharing more than of the command.
        if cores == Cores::All {
            values.extend([
                (Metric::WALL_TIME, wall.as_nanos() as i64),
                (Metric::ELAPSED_TIME, elapsed.as_nanos() as i64),
                (Metric::USER_TIME, usage.user_ns),
                (Metric::SYSTEM_TIME, usage.system_ns),
                (Metric::MINOR_FAULTS, usage.minor_faults),
                (Metric::MAJOR_FAULTS, usage.major_faults),
                (Metric::VOLUNTARY_SWITCHES, usage.voluntary_switches),
                (Metric::INVOLUNTARY_SWITCHES, usage.involuntary_switches),
            ]);
            values.extend(usage.peak_bytes.map(|bytes| (Metric::PEAK_MEMORY, bytes)));
        }
        Ok(Reading {
            values: values.into_iter().map(|(metric, value)| (metric, value as f64)).collect(),
            iterations: None,
        })
    }
}
