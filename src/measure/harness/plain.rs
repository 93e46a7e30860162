//! A command that does a fixed amount of work. It is one benchmark, and the kernel's counts are its values.

use anyhow::Result;

use super::interpreter::{self, Interpreter};
use super::{Benchmark, Recording, Request, Site};
use crate::compare::judge::{Cores, Reading};
use crate::measure::executor::{Finished, Invocation};
use crate::model::Metric;

pub struct PlainCommand {
    name: String,
    site: Site,
    interpreter: Option<Interpreter>,
}

impl PlainCommand {
    pub fn benchmark(name: &str, site: &Site) -> Box<dyn Benchmark> {
        Box::new(Self {
            name: name.to_owned(),
            site: site.clone(),
            interpreter: Interpreter::of(&site.command).filter(|_| !site.has_only_native_edits),
        })
    }
}

impl Benchmark for PlainCommand {
    fn name(&self) -> &str {
        &self.name
    }

    fn invocation(&self, request: Request) -> Result<Invocation> {
        match self.interpreter.filter(|_| request.is_sampled) {
            Some(interpreter) => interpreter.sampling(&self.site),
            None => Ok(self.site.command.clone()),
        }
    }

    fn samples_itself(&self) -> bool {
        self.interpreter.is_some()
    }

    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        match self.interpreter {
            Some(_) => interpreter::recording(&self.site),
            None => Ok(finished.recording.clone().map(Recording::whole)),
        }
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
