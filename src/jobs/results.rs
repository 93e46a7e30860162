//! A harness's result file becomes one run for each benchmark.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::new_run::{Naming, Outcome, add_run, run_name};
use crate::format::results::{Form, Results, Round};
use crate::import::input::Input;
use crate::import::results;
use crate::model::{Diagnostic, DiagnosticKind, Metadata};
use crate::snapshot::selector::SERIES;
use crate::store::observations::{self, RunObservation};
use crate::store::{remove, runs};

/// The runs of one file are a series, so that the file's name chooses all of them.
pub fn add_runs(connection: &Connection, input: &Input, form: Form, naming: &Naming) -> Result<Vec<Outcome>> {
    let results = results::read(input, form)?;
    let (series, count) = (run_name(connection, naming, &input.stem, &input.digest)?, results.benchmarks.len());
    ensure!(
        naming.benchmark.is_none() || count == 1,
        "has {count} benchmarks with names of their own, so --benchmark cannot name them; use --label to mark them"
    );
    let mut stored = super::snapshot_of(connection).series(&series)?;
    stored.extend(runs::find(connection, &series)?.map(|_| series.clone()));
    if !naming.replace && naming.run.is_none() && !stored.is_empty() {
        return Ok(stored.into_iter().map(Outcome::AlreadyThere).collect());
    }
    ensure!(
        naming.replace || stored.is_empty(),
        "a run named {series} is there already; choose another --run, or add --replace"
    );
    stored.iter().try_for_each(|old| remove::replaced_run(connection, old))?;

    let meta = Metadata {
        format: results.format.to_owned(),
        recorded_at: results.recorded_at.or(input.modified).or_else(|| Some(jiff::Timestamp::now())),
        arch: results.arch.clone(),
        partial: input.cut_short,
        ..Metadata::default()
    };
    let add = |(position, (benchmark, rounds)): (usize, (&String, &Vec<Round>))| {
        let mut naming = naming.clone();
        naming.run = Some(format!("{series}-{}", position + 1));
        naming.labels.insert(0, (SERIES.to_owned(), series.clone()));
        naming.commit = naming.commit.or(results.commit.clone());
        add_run(connection, &naming, &input.stem, &input.digest, |run| {
            runs::set_metadata(connection, run, &Metadata { benchmark: Some(benchmark.clone()), ..meta.clone() })?;
            // What was left out belongs to the file, and is counted once.
            if position == 0 {
                runs::add_diagnostics(connection, run, &losses(&results), false)?;
            }
            observations::save(connection, run, &observed(rounds))
        })
    };
    results.benchmarks.iter().enumerate().map(add).collect()
}

fn observed(rounds: &[Round]) -> Vec<RunObservation> {
    let values = (1..).zip(rounds).flat_map(|(number, round)| {
        round.values.iter().map(move |(metric, value)| RunObservation {
            round: Some(number),
            metric: metric.name.to_string(),
            value: *value,
            unit: metric.unit.to_string(),
            iterations: round.iterations.and_then(|count| count.try_into().ok()),
        })
    });
    values.collect()
}

fn losses(results: &Results) -> Vec<Diagnostic> {
    let loss = |kind, count: usize, message| Diagnostic { kind, module: None, count: count as i64, message };
    let failures = results.failures.iter().unique().collect_vec();
    let failed = failures.first().map(|(benchmark, reason)| {
        let message =
            format!("the harness reports benchmarks as failed or skipped; the first is {benchmark}: {reason}");
        loss(DiagnosticKind::FailedBenchmark, failures.len(), message)
    });
    let rejected = results.rejected_lines.first().map(|first| {
        let message = format!("lines that name a benchmark but have no values were skipped; the first is line {first}");
        loss(DiagnosticKind::RejectedLine, results.rejected_lines.len(), message)
    });
    failed.into_iter().chain(rejected).collect()
}
