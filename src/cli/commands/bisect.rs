//! `pipa-db bisect`

use std::ffi::OsString;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::ab::measuring::{self, MeasuringArgs};
use super::diff::outcome::Outcome;
use crate::cli::{Context, Status, catch_interrupts, terminal};
use crate::compare::{Change, Comparison, Diff, Verdict};
use crate::measure::Failed;
use crate::measure::ab::Plan;
use crate::measure::checkout::{Builder, Checkout};
use crate::model::{Table, Value};

const EXAMPLES: &str = "Examples:
  pipa-db bisect v1.4 main --build make -- ./bench
  pipa-db bisect HEAD~40 HEAD --build 'cargo build --release' --max-time 30s --format json -- target/release/app";

/// Find the commit that made a program slower, by measuring commits against a good one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A revision that is fast
    good: String,

    /// A later one that is slow
    bad: String,

    /// The program and its arguments. It runs in each commit's worktree
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,

    #[command(flatten)]
    measuring: MeasuringArgs,
}

struct Search<'a> {
    args: &'a Args,
    context: &'a Context,
    builder: Builder,
    good: Checkout,
    /// Each commit that was measured against the good one, in the order of measuring.
    measured: Vec<(String, Change)>,
    skipped: Vec<String>,
    /// Whether it is wall time that got slower, and not CPU time.
    is_by_wall: bool,
    /// A commit is taken for slow above this percentage, which is half of the whole slowdown.
    threshold_pct: f64,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    args.measuring.check(context)?;
    catch_interrupts();
    let builder = args.measuring.builder(context)?;
    let (good, bad) = (builder.repository.commit(&args.good)?, builder.repository.commit(&args.bad)?);
    let is_before = good != bad && builder.repository.text(&["merge-base", "--is-ancestor", &good, &bad]).is_ok();
    ensure!(is_before, "{} is not an ancestor of {}; give the older, faster revision first", args.good, args.bad);
    let good = measuring::build(&builder, &good)?;
    let mut search = Search {
        args: &args,
        context,
        builder,
        good,
        measured: Vec::new(),
        skipped: Vec::new(),
        is_by_wall: false,
        threshold_pct: 0.0,
    };

    let ends = search.compare(None, &bad, args.measuring.plan())?;
    let Diff { whole, wall, .. } = ends.diffs[0];
    search.is_by_wall = wall.is_some_and(|wall| {
        wall.verdict == Verdict::Slower && (whole.verdict != Verdict::Slower || wall.low_pct > 2.0 * whole.pct)
    });
    let slowdown = search.note(&bad, &ends);
    if !slowdown.is_slower_by_more_than(args.measuring.outcome.time_limit().unwrap_or(0.0)) {
        terminal::note(&format!(
            "{} is not slower than {} by enough to tell, so there is no commit to find",
            args.bad, args.good
        ));
        return search.print(None, &ends);
    }
    search.threshold_pct = slowdown.pct / 2.0;
    let (before, culprit) = search.narrow(&bad)?;
    let last = if (&before, &culprit) == (&search.good.sha, &bad) {
        ends
    } else {
        search.compare(Some(&before), &culprit, args.measuring.plan())?
    };
    let mut suspects = search.commits(&before, &culprit)?;
    suspects.retain(|sha| search.skipped.contains(sha));
    if !suspects.is_empty() {
        terminal::warn(&format!(
            "the culprit may also be a commit before it that could not be measured: {}",
            suspects.iter().map(|sha| short(sha)).join(", ")
        ));
    }
    if last.diffs[0].severity() < 0.0 {
        terminal::warn(
            "the culprit is not significantly slower than the commit before it; the slowdown may have come in small steps",
        );
    }
    search.print(Some(&culprit), &last)
}

fn short(sha: &str) -> &str {
    &sha[..12]
}

impl Search<'_> {
    /// Measures a commit against `base`, or else against the good one.
    fn compare(&self, base: Option<&str>, head: &str, plan: Plan) -> Result<Comparison> {
        let base =
            base.filter(|sha| *sha != self.good.sha).map(|sha| measuring::build(&self.builder, sha)).transpose()?;
        let (measuring, head) = (&self.args.measuring, measuring::build(&self.builder, head)?);
        measuring.compare(
            measuring.pair_of_checkouts(
                &self.builder,
                [base.as_ref().unwrap_or(&self.good), &head],
                &self.args.command,
            )?,
            plan,
            self.context,
        )
    }

    fn note(&mut self, sha: &str, comparison: &Comparison) -> Change {
        let Diff { whole, wall, .. } = comparison.diffs[0];
        let change = wall.filter(|_| self.is_by_wall).unwrap_or(whole);
        terminal::note(&format!("{}: {change}", short(sha)));
        self.measured.push((sha.to_owned(), change));
        change
    }

    /// The first parents from `new` back to what `old` has, oldest first.
    fn commits(&self, old: &str, new: &str) -> Result<Vec<String>> {
        let listed =
            self.builder.repository.text(&["rev-list", "--first-parent", "--reverse", new, &format!("^{old}")])?;
        Ok(listed.lines().map(str::to_owned).collect())
    }

    /// Whether a commit is slow; `None` if it cannot be built or run. The nearer it is to the threshold, the longer this takes.
    fn is_slow(&mut self, sha: &str) -> Result<Option<bool>> {
        let plan = Plan { limit_pct: Some(self.threshold_pct), wants_line: false, ..self.args.measuring.plan() };
        match self.compare(None, sha, plan) {
            Ok(comparison) => Ok(Some(self.note(sha, &comparison).pct > self.threshold_pct)),
            Err(error) if error.is::<Failed>() => {
                terminal::note(&format!("{}: skipped, as {error}", short(sha)));
                self.skipped.push(sha.to_owned());
                Ok(None)
            }
            Err(error) => Err(error),
        }
    }

    /// The last commit that was found fast, and the first slow one after it. A merge is followed into its branch.
    fn narrow(&mut self, bad: &str) -> Result<(String, String)> {
        let (mut fast, mut slow) = (self.good.sha.clone(), bad.to_owned());
        loop {
            let mut open = self.commits(&fast, &slow)?;
            open.retain(|sha| *sha != slow && !self.skipped.contains(sha));
            let branch_tip = self
                .builder
                .repository
                .commit(&format!("{slow}^2"))
                .ok()
                .filter(|tip| *tip != fast && !self.skipped.contains(tip));
            let next = open.get(open.len() / 2).cloned();
            let Some(sha) = next.clone().or(branch_tip) else { return Ok((fast, slow)) };
            match self.is_slow(&sha)? {
                Some(true) => slow = sha,
                Some(false) if next.is_some() => fast = sha,
                Some(false) => return Ok((fast, slow)),
                None => {}
            }
        }
    }

    /// The commits in order, and for people the last comparison after them.
    fn print(&self, culprit: Option<&str>, last: &Comparison) -> Result<Status> {
        let (args, repository) = (&self.args.measuring.outcome, &self.builder.repository);
        let order = repository.text(&[
            "rev-list",
            "--topo-order",
            "--reverse",
            &self.measured[0].0,
            &format!("^{}", self.good.sha),
        ])?;
        let mut table =
            Table::new(&["commit_sha", "verdict", "delta_pct", "culprit", "low_pct", "high_pct", "subject"]);
        for (sha, change) in self.measured.iter().sorted_by_key(|(sha, _)| order.find(sha)) {
            let [pct, low, high] = [change.pct, change.low_pct, change.high_pct]
                .map(|pct| Value::from(Some(pct).filter(|pct| pct.is_finite())));
            let (is_culprit, subject) = (
                i64::from(culprit == Some(sha)),
                repository.text(&["log", "-1", "--no-show-signature", "--format=%s", sha])?,
            );
            let sha = if args.is_for_people() { short(sha) } else { sha };
            table.rows.push(vec![
                sha.into(),
                change.verdict.name().into(),
                pct,
                is_culprit.into(),
                low,
                high,
                subject.into(),
            ]);
        }
        let outcome = Outcome::new(&self.context.snapshot()?, last, args)?;
        outcome.print_with(|out| {
            args.output.write(&table, out)?;
            if let Some(sha) = culprit.filter(|_| args.is_for_people()) {
                writeln!(out, "\nThe culprit is {sha}.\n")?;
                outcome.write_for_people(out)?;
            }
            Ok(())
        })
    }
}
