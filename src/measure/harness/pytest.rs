//! pytest-benchmark. A plugin lists the tests, fixes their iterations and times them. pytest takes long to start, so
//! one process runs many tests.

use std::path::Path;

use anyhow::{Result, anyhow};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Value, json};

use super::interpreter::{self, PYTHON_SAMPLER};
use super::{Benchmark, Harness, Listing, Recording, Request, Site, Skipped, clock_log, has_word, read_text};
use crate::compare::judge::{Cores, Reading};
use crate::measure::executor::{Finished, Invocation};

const REPORT: &str = "report";
/// The file by whose size a side tells the other how far it has come.
const POSITION: &str = "position";

pub struct Pytest;

struct Test {
    id: String,
    site: Site,
}

/// A line of the plugin's report.
#[derive(Deserialize)]
struct Line {
    test: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
enum Outcome {
    Listed,
    Measured { iterations: u64, wall_ns: f64, cpu_ns: f64 },
    Skipped { reason: String },
    Failed { reason: String },
}

impl Harness for Pytest {
    fn list(&self, site: &Site) -> Result<Listing> {
        site.write("python/pipa_db_pytest.py", include_str!("probes/pipa_db_pytest.py"))?;
        site.write(PYTHON_SAMPLER.0, PYTHON_SAMPLER.1)?;
        crate::measure::executor::run_to_end(&with_plugin(site, Value::Null, None)?, &site.scratch.join("log"))?;
        let test = |line: Line| Box::new(Test { id: line.test, site: site.clone() }) as _;
        let benchmarks = report(site)?.into_iter().map(test).collect_vec();
        Ok(Listing { is_plain: benchmarks.is_empty(), benchmarks, ..Listing::default() })
    }
}

fn with_plugin(site: &Site, iterations: Value, request: Option<Request>) -> Result<Invocation> {
    let (is_shared, is_sampled) = request.map_or((false, false), |it| (it.cores == Cores::Shared, it.is_sampled));
    let plan = json!({
        "iterations": iterations,
        "tree": site.tree,
        "checkout": site.checkout,
        "report": site.write(REPORT, "")?,
        "stacks": (is_sampled && !site.has_only_native_edits).then(|| site.fresh(interpreter::STACKS)),
        "clock_log": is_sampled.then(|| site.fresh(clock_log::FILE)),
        "meeting": is_shared.then(|| [site.fresh(POSITION), site.other_scratch.join(POSITION)]),
    });
    let command = site.command.clone().with_variable("PIPA_DB_PLAN", site.write("plan.json", plan.to_string())?);
    let command = command.with_first_in("PYTHONPATH", ":", site.scratch.join("python"));
    Ok(command.with_first_in("PYTEST_PLUGINS", ",", "pipa_db_pytest"))
}

fn report(site: &Site) -> Result<Vec<Line>> {
    Ok(read_text(&site.scratch.join(REPORT))?.lines().map(serde_json::from_str).try_collect()?)
}

impl Benchmark for Test {
    fn name(&self) -> &str {
        &self.id
    }

    fn invocation(&self, request: Request) -> Result<Invocation> {
        with_plugin(&self.site, json!({&self.id: request.iterations}), Some(request))
    }

    fn runs_jointly(&self) -> bool {
        true
    }

    fn joint_invocation(&self, benchmarks: &[(&str, u64)], request: Request) -> Result<Invocation> {
        with_plugin(&self.site, benchmarks.iter().copied().collect(), Some(request))
    }

    /// A test may fail after it was measured, so its last line counts.
    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading> {
        let last = report(&self.site)?.into_iter().rfind(|line| line.test == self.id);
        match last.map(|line| line.outcome) {
            Some(Outcome::Measured { iterations, wall_ns, cpu_ns }) => {
                let [wall_ns, cpu_ns] = [wall_ns, cpu_ns].map(|total| total / iterations as f64);
                Ok(super::timed_reading(iterations, wall_ns, Some(cpu_ns), finished, cores))
            }
            Some(Outcome::Skipped { reason }) => Err(Skipped { reason, is_error: false }.into()),
            Some(Outcome::Failed { reason }) => Err(anyhow!(reason)),
            Some(Outcome::Listed) | None => Err(anyhow!("pytest did not run it")),
        }
    }

    fn samples_itself(&self) -> bool {
        !self.site.has_only_native_edits
    }

    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        let windows = clock_log::alternating(&clock_log::read(&self.site));
        match self.samples_itself() {
            true => interpreter::recording(&self.site),
            false => Ok(clock_log::recording(finished, &windows)),
        }
    }

    /// An id is `FILE::CLASS::FUNCTION[PARAMETERS]`.
    fn is_defined_at(&self, path: &Path, _: &str, line: &str) -> bool {
        let mut parts = self.id.split('[').next().unwrap_or_default().split("::");
        parts.next().is_some_and(|file| path.ends_with(file))
            && parts.last().is_some_and(|function| has_word(line, &format!("def {function}")))
    }
}
