//! Finds the commit that made a program slower, by measuring commits against an earlier one.

use std::ffi::OsString;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::Failed;
use super::ab::{Event, Saving, Session, Settings};
use super::project::{Pattern, Suite};
use super::schedule::Plan;
use super::suite::{Kept, Revisions};
use super::workspace::Builder;
use crate::compare::judge::{Gate, Limit, MetricChange};
use crate::compare::{Comparison, Verdict};
use crate::model::{Metric, Table, Value};

pub struct Bisection {
    /// A row for each commit that was measured, in the order of their ancestry.
    pub commits: Table,
    pub culprit: Option<String>,
    /// The culprit against the commit before it or, if there is none, the two ends.
    pub last: Comparison,
    /// Why it cannot be told whether there is a culprit, or which it is.
    pub undecided: Option<String>,
    pub warnings: Vec<String>,
}

pub fn short(sha: &str) -> &str {
    &sha[..12]
}

pub fn bisect(
    settings: &Settings,
    [good, bad]: [&str; 2],
    command: &[OsString],
    progress: &mut dyn FnMut(Event<'_>),
) -> Result<Bisection> {
    let (settings, suites) = settings.suites(command)?;
    let settings = &settings;
    let (mut session, builder) = (Session::new(settings, progress)?, settings.builder()?);
    session.is_bisecting = true;
    let [first, last] = [builder.repository.commit(good)?, builder.repository.commit(bad)?];
    let is_before = first != last && builder.repository.merge_base(&first, &last).as_ref() == Some(&first);
    ensure!(is_before, "{good} is not an ancestor of {bad}; give the older, faster revision first");
    let mut search = Search {
        session,
        builder,
        settings,
        suites,
        newest: last.clone(),
        measured: Vec::new(),
        skipped: Vec::new(),
        close_calls: Vec::new(),
    };

    let mut ends = search.compare(&first, &last, None)?;
    search.follow_worst(&mut ends);
    let judgement = &ends.parts[0].judgement;
    let slowdown = judgement.followed();
    search.note(&first, &last, slowdown);
    let is_slower = judgement.gate.map_or(judgement.outcome == Verdict::Slower, |gate| gate == Gate::Failed);
    if !is_slower {
        let is_open = judgement.gate.map_or(judgement.outcome == Verdict::Inconclusive, |gate| gate == Gate::Undecided);
        let why = judgement.gate_reason.as_ref().or(judgement.advice.as_ref()).filter(|_| is_open);
        let undecided =
            why.map(|why| format!("cannot tell whether {bad} is slower than {good}: {}", why.trim_end_matches('.')));
        if undecided.is_none() {
            let by = judgement.limit_pct().map(|limit| format!(" by more than {limit}%")).unwrap_or_default();
            (search.session.progress)(Event::Step(format!(
                "{bad} is not slower than {good}{by}, so there is no commit to find"
            )));
        }
        return Ok(Bisection {
            commits: search.table(&first, None)?,
            culprit: None,
            last: ends,
            undecided,
            warnings: Vec::new(),
        });
    }

    let (before, culprit) = search.narrow(&first, &last, slowdown)?;
    let last = if [&before, &culprit] == [&first, &last] { ends } else { search.compare(&before, &culprit, None)? };
    let mut suspects = search.builder.repository.commits_between(&before, &culprit)?;
    suspects.retain(|sha| search.skipped.contains(sha));
    let mut warnings = Vec::from_iter((!suspects.is_empty()).then(|| {
        let suspects = suspects.iter().map(|sha| short(sha)).join(", ");
        format!("the culprit may also be a commit before it that could not be measured: {suspects}")
    }));
    let mut undecided = None;
    match last.parts[0].judgement.outcome {
        Verdict::Slower => {}
        Verdict::Noise if search.close_calls.is_empty() => warnings.push(
            "the culprit is not significantly slower than the commit before it; the slowdown may have come in small steps".into(),
        ),
        _ => {
            undecided = Some(format!(
                "the search ended at {}, but that is not clearly slower than the commit before it; a longer --max-time would decide it",
                short(&culprit)
            ));
        }
    }
    let culprit = Some(culprit).filter(|_| undecided.is_none());
    Ok(Bisection { commits: search.table(&first, culprit.as_deref())?, culprit, last, undecided, warnings })
}

/// A commit lacks the benchmark that is followed, or that fails there.
#[derive(Debug)]
struct NothingCompared(String);

impl std::fmt::Display for NothingCompared {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for NothingCompared {}

struct Step {
    base: String,
    head: String,
    found: MetricChange,
}

struct Search<'a, 'p> {
    session: Session<'p>,
    builder: Builder,
    settings: &'a Settings,
    suites: Vec<Suite>,
    /// The revision that `--from-head` takes its files from.
    newest: String,
    measured: Vec<Step>,
    /// The commits that could not be built or run.
    skipped: Vec<String>,
    /// The commits whose bounds still held the threshold when their time was spent.
    close_calls: Vec<String>,
}

impl Search<'_, '_> {
    /// With a `threshold`, it measures only until it is sure on which side of that the change is.
    fn compare(&mut self, base: &str, head: &str, threshold: Option<Limit>) -> Result<Comparison> {
        let settings =
            Settings { plan: Plan { is_brief: threshold.is_some(), ..self.settings.plan }, ..self.settings.clone() };
        let (mut suites, mut kept) = (self.suites.clone(), Kept::default());
        for suite in suites.iter_mut().filter(|_| threshold.is_some()) {
            (suite.limits, suite.limits_by_benchmark) = (Vec::from_iter(threshold.clone()), Vec::new());
        }
        let measured = self.session.measure_revisions(
            &self.builder,
            Revisions { base, head, newest: &self.newest, base_patch: None },
            &suites,
            &settings,
            &mut kept,
        )?;
        self.builder.reuse(base);
        self.builder.reuse(head);
        let mut stored = self.session.store(&measured, &settings, &Saving::default())?;
        drop((measured, kept));
        if settings.confirm && threshold.is_none() && self.builder.repository.parents(head)?.iter().any(|it| it == base)
        {
            let revisions = Revisions { base, head, newest: &self.newest, base_patch: None };
            self.session.confirm(&mut stored, &self.builder, revisions, &suites, &settings)?;
        }
        let comparison = stored.comparison;
        let crash = comparison.suite.as_ref().and_then(|suite| suite.crashes());
        let why =
            crash.unwrap_or_else(|| format!("no chosen benchmark runs in both {} and {}", short(base), short(head)));
        ensure!(!comparison.parts.is_empty(), NothingCompared(why));
        Ok(comparison)
    }

    /// Of a suite, only the benchmark that is worst at the ends is measured from here on. It is put first in `ends`.
    fn follow_worst(&mut self, ends: &mut Comparison) {
        ends.parts.sort_by(|a, b| a.judgement.worst_first(&b.judgement));
        if let Some(name) = ends.parts[0].diff.benchmark.as_ref().filter(|_| ends.suite.is_some()) {
            self.suites.iter_mut().for_each(|suite| suite.filter = Some(Pattern::exactly(name)));
            (self.session.progress)(Event::Step(format!("following {name}")));
        }
    }

    fn note(&mut self, base: &str, head: &str, found: &MetricChange) {
        (self.session.progress)(Event::Step(format!("{}: {found}", short(head))));
        self.measured.push(Step { base: base.to_owned(), head: head.to_owned(), found: found.clone() });
    }

    /// Measures until it is sure on which side of `threshold_pct` a metric's change is. `None` if the commit cannot be
    /// built or run.
    fn probe(&mut self, base: &str, head: &str, metric: &Metric, threshold_pct: f64) -> Result<Option<MetricChange>> {
        let reason = match self.compare(base, head, Some(Limit::on(metric.name.clone(), threshold_pct))) {
            Ok(comparison) => {
                let part = &comparison.parts[0];
                let found = part.judgement.metrics.iter().map(|it| &it.found).find(|it| it.metric == *metric);
                match (found, part.diff.paired.as_ref().and_then(|paired| paired.doubt.clone())) {
                    (Some(found), None) => {
                        self.note(base, head, found);
                        return Ok(Some(found.clone()));
                    }
                    (_, doubt) => doubt.unwrap_or_else(|| format!("it has no {}", metric.name)),
                }
            }
            Err(error) if error.is::<Failed>() || error.is::<NothingCompared>() => error.to_string(),
            Err(error) => return Err(error),
        };
        (self.session.progress)(Event::Step(format!("{}: skipped, as {reason}", short(head))));
        self.skipped.push(head.to_owned());
        Ok(None)
    }

    /// The last commit that is as fast as `good`, and the first after it that has half of `slowdown`.
    ///
    /// Only descendants of `good` are measured against it: any other commit lacks some of its changes, and may be slower for that.
    fn narrow(&mut self, good: &str, bad: &str, slowdown: &MetricChange) -> Result<(String, String)> {
        let threshold_pct = slowdown.worsening().pct.min(f64::MAX) / 2.0;
        let mut open = self.builder.repository.line_of_descent(good, bad)?;
        let (mut fast, mut slow) = (good.to_owned(), bad.to_owned());
        open.pop();
        while let Some(sha) = open.get(open.len() / 2).cloned() {
            let middle = open.len() / 2;
            let Some(change) = self.probe(good, &sha, &slowdown.metric, threshold_pct)?.map(|found| found.worsening())
            else {
                open.remove(middle);
                continue;
            };
            self.close_calls.extend((change.low_pct..change.high_pct).contains(&threshold_pct).then(|| sha.clone()));
            if change.pct > threshold_pct {
                open.truncate(middle);
                slow = sha;
            } else {
                open.drain(..=middle);
                fast = sha;
            }
        }
        Ok(self.narrow_in_branches(&fast, &slow, slowdown)?.unwrap_or((fast, slow)))
    }

    /// Follows a guilty merge into the branch that has the slowdown, measured from where that branch forked.
    /// `None` if no branch has it, so that the merge itself is to blame.
    fn narrow_in_branches(
        &mut self,
        fast: &str,
        merge: &str,
        slowdown: &MetricChange,
    ) -> Result<Option<(String, String)>> {
        // A branch that forked long ago may start from another level, so amounts are compared and not percentages.
        let excess = |found: &MetricChange| found.values[0] * found.worsening().pct / 100.0;
        for tip in self.builder.repository.parents(merge)? {
            let fork = self
                .builder
                .repository
                .merge_base(fast, &tip)
                .filter(|fork| *fork != tip && !self.skipped.contains(&tip));
            let Some(fork) = fork else { continue };
            let found = self.probe(&fork, &tip, &slowdown.metric, 0.0)?;
            if let Some(found) =
                found.filter(|found| found.change.verdict == Verdict::Slower && excess(found) > excess(slowdown) / 3.0)
            {
                return self.narrow(&fork, &tip, &found).map(Some);
            }
        }
        Ok(None)
    }

    fn table(&self, good: &str, culprit: Option<&str>) -> Result<Table> {
        let order = self.builder.repository.commits_between(good, &self.measured[0].head)?;
        let row = |Step { base, head, found }: &Step| {
            let [pct, low, high] = found.change.cells();
            anyhow::Ok(Table::of_one_row([
                ("commit_sha", head.as_str().into()),
                ("verdict", found.change.verdict.name().into()),
                ("delta_pct", pct),
                ("culprit", Value::from(i64::from(culprit == Some(head)))),
                ("low_pct", low),
                ("high_pct", high),
                ("subject", self.builder.repository.subject(head)?.into()),
                ("base_commit", base.as_str().into()),
            ]))
        };
        let steps = self.measured.iter().sorted_by_key(|step| order.iter().position(|sha| *sha == step.head));
        steps.map(row).process_results(|rows| Table::concat(rows))
    }
}
