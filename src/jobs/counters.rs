//! A file of counters becomes runs of its own, or joins stored ones.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::new_run::{Naming, Outcome, Settings, add_run, run_name};
use crate::format::detect::CounterFormat;
use crate::import::counters;
use crate::import::input::Input;
use crate::model::counters::Counters;
use crate::model::{Diagnostic, DiagnosticKind, Metadata};
use crate::snapshot::selector::SERIES;
use crate::store::counters::CounterWriter;
use crate::store::remove;
use crate::store::runs::{self, RunId};

/// Several reports become repeats, as `record --repeat` makes them.
pub fn add_runs(
    connection: &Connection,
    input: &Input,
    format: CounterFormat,
    naming: &Naming,
    settings: &Settings,
) -> Result<Vec<Outcome>> {
    let (count, name) = (
        counters::count_reports(input, format, settings.locale)?,
        run_name(connection, naming, &input.stem, &input.digest)?,
    );
    let snapshot = super::snapshot_of(connection);
    let repeats = snapshot.series(&name)?;
    if count > 1 || naming.replace {
        let stored = runs::find(connection, &name)?.map(|_| name.clone()).into_iter().chain(repeats).collect_vec();
        if !naming.replace && naming.run.is_none() && !stored.is_empty() {
            return Ok(stored.into_iter().map(Outcome::AlreadyThere).collect());
        }
        ensure!(
            naming.replace || stored.is_empty(),
            "a run named {name} is there already; choose another --run, or add --replace"
        );
        stored.iter().try_for_each(|old| remove::replaced_run(connection, old))?;
        remove::unused_binaries(connection)?;
    }
    let (mut outcomes, mut added) = (Vec::new(), Vec::new());
    for number in 1..=count {
        let mut naming = naming.clone();
        if count > 1 {
            naming.run = Some(format!("{name}-{number}"));
            naming.labels.insert(0, (SERIES.to_owned(), name.clone()));
        }
        outcomes.push(add_run(connection, &naming, &input.stem, &input.digest, |run| {
            added.push(run);
            Ok(())
        })?);
    }
    if !added.is_empty() {
        for (run, writer, report) in read(connection, input, format, &added, settings)? {
            let recorded_at = report.meta.recorded_at.or(input.modified).or_else(|| Some(jiff::Timestamp::now()));
            runs::set_metadata(
                connection,
                run,
                &Metadata { recorded_at, partial: report.meta.partial || input.cut_short, ..report.meta.clone() },
            )?;
            naming.apply(connection, run)?;
            writer.finish(&report, 0, false)?;
        }
    }
    Ok(outcomes)
}

/// Adds each report to one of the runs that `selector` chooses. `started` is when the counting began, if the caller saw it.
pub fn join(
    connection: &Connection,
    (input, format): (&Input, CounterFormat),
    selector: &str,
    naming: &Naming,
    settings: &Settings,
    started: Option<jiff::Timestamp>,
) -> Result<Vec<String>> {
    let names = super::snapshot_of(connection).runs(Some(selector))?;
    let count = counters::count_reports(input, format, settings.locale)?;
    ensure!(
        count == names.len(),
        "--into needs a run for each report, and {selector} chooses {} for {count}",
        names.len()
    );
    let ids: Vec<_> = names.iter().map(|name| runs::id(connection, name)).try_collect()?;
    for (run, writer, mut report) in read(connection, input, format, &ids, settings)? {
        if started.is_some() {
            (report.meta.recorded_at, report.clock_error_ns) = (started, 0);
        }
        let mut meta = runs::metadata(connection, run)?;
        let start_ns = start_within(&meta, &report).unwrap_or_else(|message| {
            let found = Diagnostic { kind: DiagnosticKind::UnalignedCounters, module: None, count: 0, message };
            report.diagnostics.extend((!report.intervals.is_empty()).then_some(found));
            0
        });
        writer.finish(&report, start_ns, naming.replace)?;
        meta.timing.duration_ns = meta.timing.duration_ns.or(report.meta.timing.duration_ns);
        runs::set_metadata(connection, run, &meta)?;
        runs::add_labels(connection, run, &naming.labels)?;
    }
    Ok(names)
}

fn read<'a>(
    connection: &'a Connection,
    input: &Input,
    format: CounterFormat,
    runs: &[RunId],
    settings: &Settings,
) -> Result<Vec<(RunId, CounterWriter<'a>, Counters)>> {
    const CHANGED: &str = "changed while it was read";
    let writers: Vec<_> = runs.iter().map(|&run| CounterWriter::new(connection, run)).try_collect()?;
    let write = |report: usize, block| anyhow::Context::context(writers.get(report), CHANGED)?.write(&block);
    let reports = counters::read(input, format, settings.locale, &write)?;
    ensure!(reports.len() == runs.len(), CHANGED);
    Ok(itertools::izip!(runs.iter().copied(), writers, reports).collect())
}

/// When the counting started, from the run's start. The error says why they are taken to have started together.
fn start_within(run: &Metadata, report: &Counters) -> Result<i64, String> {
    const TOGETHER: &str = "the counters are taken to have started with the run";
    // Without a clock that is tied to the calendar, a run's date is only that of its file.
    let is_dated =
        run.clock.as_ref().map_or(run.format != "folded" && run.format != "cpuprofile", |clock| clock != "perf");
    let Some(run_start) = run.recorded_at.filter(|_| is_dated) else {
        return Err(format!("the run has no time of day, so {TOGETHER}; `perf record -k mono` gives it one"));
    };
    let start = report.meta.recorded_at.ok_or(format!("the report has no time of day, so {TOGETHER}"))?;
    let offset = i64::try_from(start.as_nanosecond() - run_start.as_nanosecond()).unwrap_or(i64::MAX);
    let overlaps = offset.saturating_add(report.meta.timing.duration_ns.unwrap_or(0)) >= 0
        && run.timing.duration_ns.is_none_or(|duration| offset <= duration);
    match offset {
        _ if offset.saturating_abs() < report.clock_error_ns => Ok(0),
        _ if overlaps => Ok(offset),
        _ => Err(format!(
            "the report is of {start} and the run of {run_start}, so {TOGETHER}; TZ sets the zone of a report's local times"
        )),
    }
}
