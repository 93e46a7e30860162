//! What a run holds, how much of it has names, and what would raise that.

use anyhow::Result;
use indicatif::HumanCount;
use itertools::Itertools;

use super::terminal;
use crate::jobs::ingest::Outcome;
use crate::model::EvidenceKind;
use crate::report::advice::{self, Advice};
use crate::report::text::units::amount;
use crate::snapshot::{BEST_EVENT_FIRST, Snapshot};

const MOST_ADVICE: usize = 6;

/// `done` says what happened to the run.
pub fn print(snapshot: &Snapshot<'_>, run: &str, done: &str) -> Result<()> {
    let events: Vec<(String, i64)> =
        snapshot.select("SELECT event, samples FROM events WHERE run = ? ORDER BY samples DESC, event", [run])?;
    let samples: i64 = events.iter().map(|(_, samples)| samples).sum();
    let (files, lines, executed): (i64, i64, i64) = snapshot.one(
        "SELECT count(*), coalesce(sum(lines), 0), coalesce(sum(lines_executed), 0) FROM coverage_files WHERE run = ?",
        [run],
    )?;
    let (counters, values): (i64, i64) = snapshot
        .one("SELECT count(DISTINCT counter), coalesce(sum(points), 0) FROM counter_totals WHERE run = ?", [run])?;
    let counted = format!("{} values of {} counters", count(values), count(counters));
    if events.is_empty() && files == 0 && values > 0 {
        terminal::note(&format!("{run}: {counted}, {done}"));
    } else if files > 0 {
        terminal::note(&format!(
            "{run}: {} of {} lines executed in {} files, {done}",
            count(executed),
            count(lines),
            count(files)
        ));
    } else if let Some(totals) = unsampled_totals(snapshot, run)? {
        terminal::note(&format!("{run}: {totals}, {done}"));
    } else {
        let listed = match events.as_slice() {
            [] => String::new(),
            [(only, _)] if only == "samples" => String::new(),
            [(only, _)] => format!(" of {only}"),
            _ => format!(
                " ({})",
                events.iter().take(8).map(|(event, samples)| format!("{} {event}", count(*samples))).join(", ")
            ),
        };
        let beside = if values > counters { format!(" and {counted}") } else { String::new() };
        terminal::note(&format!("{run}: {} samples{listed}{beside}, {done}", count(samples)));
    }
    if samples > 0 {
        print_shares(snapshot, run, samples)?;
    }
    print_advice(snapshot, run)
}

/// The runs of one result file, which may be thousands, get one line together.
pub fn print_results(snapshot: &Snapshot<'_>, outcomes: &[Outcome]) -> Result<()> {
    let Some(outcome @ (Outcome::Added(first) | Outcome::AlreadyThere(first))) = outcomes.first() else {
        return Ok(());
    };
    let series = first.rsplit_once('-').map_or(first.as_str(), |(series, _)| series);
    let done =
        if matches!(outcome, Outcome::Added(_)) { "stored" } else { "already there; --replace ingests it again" };
    let plural = if outcomes.len() == 1 { "" } else { "s" };
    terminal::note(&format!("{series}: the results of {} benchmark{plural}, {done}", outcomes.len()));
    print_advice(snapshot, first)
}

/// The first events with their weights, if the run was counted or timed and so has no samples to speak of.
fn unsampled_totals(snapshot: &Snapshot<'_>, run: &str) -> Result<Option<String>> {
    const SHOWN: usize = 4;
    let sql = format!(
        "SELECT event, weight, unit, coalesce(evidence, '') FROM events WHERE run = ? ORDER BY {BEST_EVENT_FIRST}"
    );
    let events: Vec<(String, f64, String, String)> = snapshot.select(&sql, [run])?;
    let is_unsampled = events.first().is_some_and(|(.., evidence)| !EvidenceKind::named(evidence, None).has_samples());
    let mut totals =
        events.iter().take(SHOWN).map(|(event, weight, unit, _)| format!("{} {event}", amount(*weight, unit)));
    Ok(is_unsampled.then(|| totals.join(", ")))
}

fn print_shares(snapshot: &Snapshot<'_>, run: &str, samples: i64) -> Result<()> {
    let (named, with_line): (i64, i64) = snapshot.one(
        "SELECT (SELECT coalesce(sum(self_samples), 0) FROM function_nodes WHERE run = ?1 AND function <> '[unknown]'),
                (SELECT coalesce(sum(self_samples), 0) FROM line_costs WHERE run = ?1 AND line IS NOT NULL)",
        [run],
    )?;
    terminal::note(&format!("  {} have a function, {} a line", percent(named, samples), percent(with_line, samples)));
    Ok(())
}

fn print_advice(snapshot: &Snapshot<'_>, run: &str) -> Result<()> {
    let advice = advice::of_run(snapshot, run)?;
    for Advice { is_warning, text } in advice.iter().take(MOST_ADVICE) {
        terminal::note(&format!("  {}{text}", if *is_warning { "warning: " } else { "" }));
    }
    if advice.len() > MOST_ADVICE {
        terminal::note(&format!("  {} more are in the `diagnostics` relation", advice.len() - MOST_ADVICE));
    }
    Ok(())
}

fn count(number: i64) -> HumanCount {
    HumanCount(number.unsigned_abs())
}

/// Rounded down, so that 100% means all.
fn percent(part: i64, whole: i64) -> String {
    format!("{:.1}%", (1000.0 * part as f64 / whole as f64).floor() / 10.0)
}
