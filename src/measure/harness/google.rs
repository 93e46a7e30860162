//! Google Benchmark. It times CPU by itself, so it is watched only to learn which samples were timed.

use std::path::Path;
use std::rc::Rc;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::clock_log::{self, ClockProbe};
use super::{Benchmark, Harness, Listing, Recording, Request, Site, Skipped, exactly, has_word, read_text};
use crate::compare::judge::{Cores, Reading};
use crate::format::results;
use crate::measure::executor::{Finished, Invocation};
use crate::model::Metric;

const RESULTS: &str = "results.json";

pub struct GoogleBenchmark;

struct Program {
    site: Site,
    probe: ClockProbe,
    /// From version 1.8 on.
    can_fix_iterations: bool,
}

struct Registered {
    name: String,
    program: Rc<Program>,
}

impl Harness for GoogleBenchmark {
    fn list(&self, site: &Site) -> Result<Listing> {
        let listing =
            site.command.clone().with_arguments(["--benchmark_list_tests=true", "--benchmark_format=console"]);
        let names = site.output_of(&listing)?;
        // An older version complains about this flag, and its `main` may go on all the same.
        let trial = site.output_of(&listing.with_arguments(["--benchmark_min_time=1x"]));
        let can_fix_iterations = trial.is_ok() && !read_text(&site.scratch.join("log"))?.contains("1x");
        let program = Rc::new(Program { site: site.clone(), probe: ClockProbe::build(site), can_fix_iterations });
        let benchmark = |name: &str| Box::new(Registered { name: name.to_owned(), program: program.clone() }) as _;
        let benchmarks = names.lines().filter(|name| !name.trim().is_empty()).unique().map(benchmark).collect();
        Ok(Listing { benchmarks, ..Listing::default() })
    }
}

impl Benchmark for Registered {
    fn name(&self) -> &str {
        &self.name
    }

    fn invocation(&self, request: Request) -> Result<Invocation> {
        let Program { site, probe, can_fix_iterations } = &*self.program;
        let amount = match can_fix_iterations {
            true => format!("{}x", request.iterations),
            false => request.time.as_secs_f64().to_string(),
        };
        // These come after the user's flags, and so replace those of the same name.
        let command = site.command.clone().with_arguments([
            format!("--benchmark_filter={}", exactly(&self.name)),
            format!("--benchmark_min_time={amount}"),
            "--benchmark_repetitions=1".to_owned(),
            "--benchmark_out_format=json".to_owned(),
            format!("--benchmark_out={}", site.fresh(RESULTS).display()),
        ]);
        Ok(match request.is_sampled {
            true => probe.watching(command, site).with_variable("PIPA_DB_FOLLOW_CPU_CLOCK", "1"),
            false => command,
        })
    }

    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading> {
        let text = read_text(&self.program.site.scratch.join(RESULTS)).unwrap_or_default();
        // What a program's own `main` prints is listed as if it were a benchmark.
        anyhow::ensure!(!text.trim().is_empty(), Skipped { reason: "it gave no result".into(), is_error: true });
        let mut results = results::parse_json(&text)?;
        if let Some((_, reason)) = results.failures.pop() {
            return Err(Skipped { reason, is_error: true }.into());
        }
        let rounds = results.benchmarks.into_values().flatten().collect_vec();
        let mean = |metric: &Metric| {
            let values: Vec<f64> = rounds.iter().map(|round| round.value(metric)).collect::<Option<_>>()?;
            (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
        };
        let (wall_ns, cpu_ns) = mean(&Metric::WALL_TIME).zip(mean(&Metric::CPU_TIME)).context("it gave no times")?;
        // These parts of a name say that the work is not on the thread whose CPU time is counted.
        let has = |part: &str| self.name.split('/').any(|own| own == part);
        let is_counted = !has("manual_time") && (!has("real_time") || has("process_time"));
        let iterations = rounds.iter().filter_map(|round| round.iterations).max().unwrap_or(1).max(1);
        let mut reading = super::timed_reading(iterations, wall_ns, is_counted.then_some(cpu_ns), finished, cores);
        let of_memory = [Metric::ALLOCATIONS, Metric::PEAK_MEMORY];
        reading.values.extend(of_memory.into_iter().filter_map(|metric| mean(&metric).map(|value| (metric, value))));
        Ok(reading)
    }

    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        Ok(clock_log::recording(finished, &clock_log::alternating(&clock_log::read(&self.program.site))))
    }

    /// A name is `FUNCTION<TYPES>/ARGUMENTS` or `FIXTURE/METHOD/ARGUMENTS`.
    fn is_defined_at(&self, _: &Path, _: &str, line: &str) -> bool {
        let mut parts = self.name.split('/').map(|part| part.split('<').next().unwrap_or(part));
        let is_method = line.contains("_F(");
        parts.next().is_some_and(|function| has_word(line, function))
            && line.contains("State")
            && (!is_method || parts.next().is_some_and(|method| has_word(line, method)))
    }
}
