//! Proves a cause: builds the head with the blamed hunk undone, and measures the head against that.

use std::path::PathBuf;

use anyhow::Result;
use itertools::Itertools;

use super::ab::{Event, Session, Settings, Stored};
use super::project::{Pattern, Suite};
use super::schedule::Plan;
use super::suite::{Kept, Revisions};
use super::workspace::{Builder, Patch};
use super::{Failed, store};
use crate::compare::judge::{Gate, Limit, MetricChange};
use crate::compare::{Blame, Cause, Proof, Verdict};

/// So many of the slower benchmarks get a proof, the worst first.
const MOST_BENCHMARKS: usize = 3;
/// A hunk that explains this percentage of the slowdown is its cause, and no further one is tried.
const CONVINCING_PCT: f64 = 50.0;

/// What one benchmark is measured with again.
struct Rerun<'a> {
    builder: &'a Builder,
    revisions: Revisions<'a>,
    suites: Vec<Suite>,
    settings: Settings,
    slowdown: MetricChange,
}

impl Session<'_> {
    pub fn confirm(
        &mut self,
        stored: &mut Stored,
        builder: &Builder,
        revisions: Revisions<'_>,
        suites: &[Suite],
        settings: &Settings,
    ) -> Result<()> {
        let is_of_suite = stored.comparison.suite.is_some();
        let slower = stored.comparison.parts.iter_mut().filter(|part| {
            part.judgement.outcome == Verdict::Slower && (!is_of_suite || part.judgement.gate != Some(Gate::Passed))
        });
        for part in slower.sorted_by(|a, b| a.judgement.worst_first(&b.judgement)).take(MOST_BENCHMARKS) {
            let Some(cause) = &mut part.cause else { continue };
            let slowdown = part.judgement.followed().clone();
            // Measuring stops once it is clear whether the hunk has most of the slowdown.
            let limit = Limit::on(slowdown.metric.name.clone(), slowdown.worsening().pct.min(f64::MAX) / 4.0);
            let only = part.diff.benchmark.as_deref().filter(|_| is_of_suite).map(Pattern::exactly);
            let narrowed = |suite: &Suite| Suite {
                filter: only.clone(),
                limits: vec![limit.clone()],
                limits_by_benchmark: Vec::new(),
                ..suite.clone()
            };
            let settings = Settings { plan: Plan { is_brief: true, ..settings.plan }, ..settings.clone() };
            let rerun = Rerun { builder, revisions, suites: suites.iter().map(narrowed).collect(), settings, slowdown };
            for blame in &mut cause.blamed {
                (self.progress)(Event::Step(format!("measuring the head without the hunk at {}", blame.place())));
                blame.proof = Some(self.prove(blame, &rerun)?);
                if explained_pct(blame) >= Some(CONVINCING_PCT) {
                    break;
                }
            }
            conclude(cause);
        }
        store::update_causes(stored, settings)
    }

    /// A hunk that cannot be undone alone takes its file with it.
    fn prove(&mut self, blame: &Blame, rerun: &Rerun<'_>) -> Result<Proof> {
        let (file, [old, new]) = &blame.edited;
        let [base, head] = file.texts.each_ref().map(|text| text.split_inclusive('\n').collect_vec());
        let without_hunk = [&head[..new.start], &base[old.clone()], &head[new.end..]].concat().concat();
        let mut failure = String::new();
        for (attempt, text) in [without_hunk, file.texts[0].clone()].into_iter().dedup().enumerate() {
            match self.explained_by(&Patch { path: PathBuf::from(&blame.file), text }, rerun) {
                Ok(Some(explained_pct)) => return Ok(Proof::Measured { explained_pct, is_whole_file: attempt > 0 }),
                Ok(None) => failure = "the benchmark does not run".to_owned(),
                Err(error) if error.is::<Failed>() => failure = error.to_string(),
                Err(error) => return Err(error),
            }
        }
        Ok(Proof::Impossible(failure))
    }

    /// How much of the slowdown goes with the patch, in percent and with bounds.
    fn explained_by(&mut self, patch: &Patch, rerun: &Rerun<'_>) -> Result<Option<[f64; 3]>> {
        let Rerun { builder, revisions, suites, settings, slowdown } = rerun;
        let (revisions, mut kept) =
            (Revisions { base: revisions.head, base_patch: Some(patch), ..*revisions }, Kept::default());
        let measured = self.measure_revisions(builder, revisions, suites, settings, &mut kept)?;
        let trial = measured.iter().flat_map(|measurement| &measurement.trials).next();
        let change = trial.and_then(|trial| trial.paired.change_of(&slowdown.metric)).map(MetricChange::worsening);
        // Both are taken as shares of the head's time, which the two measurements have in common.
        let of_head = |pct: f64| 1.0 - 1.0 / (1.0 + pct / 100.0);
        let explained = |pct: f64| 100.0 * of_head(pct) / of_head(slowdown.worsening().pct);
        Ok(change.map(|change| [change.pct, change.low_pct, change.high_pct].map(explained)))
    }
}

fn explained_pct(blame: &Blame) -> Option<f64> {
    if let Some(Proof::Measured { explained_pct: [estimate, ..], .. }) = blame.proof { Some(estimate) } else { None }
}

/// What was measured takes the place of what the samples suggested.
fn conclude(cause: &mut Cause) {
    let tried = cause.blamed.iter().filter_map(explained_pct).collect_vec();
    let Some(best) = tried.iter().copied().reduce(f64::max) else { return };
    let rank = |blame: &Blame| explained_pct(blame).unwrap_or(CONVINCING_PCT / 2.0);
    cause.blamed.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
    cause.blamed.iter_mut().for_each(|blame| blame.is_strong = explained_pct(blame) >= Some(CONVINCING_PCT));
    let (first, place) = (&cause.blamed[0], cause.blamed[0].place());
    cause.sentence = match first.proof {
        Some(Proof::Measured { is_whole_file: false, .. }) if first.is_strong => {
            format!("The edit at {place} is confirmed as the cause.")
        }
        Some(Proof::Measured { .. }) if first.is_strong => {
            format!(
                "The edits of {} are confirmed as the cause, most likely the one at line {}.",
                first.file, first.line
            )
        }
        _ => format!(
            "No cause is confirmed: of the hunks that were undone, none explains more than {:.0}% of the slowdown.",
            best.max(0.0)
        ),
    };
    cause.doubt = None;
}
