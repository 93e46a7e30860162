//! The cost of each piece of code in two sets of runs, with a verdict on the difference.

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::counters::Counters;
use super::estimating::{estimate, estimator_of, tests};
use super::judge::{MetricChange, Paired};
use super::measured::{Cost, Measure, Measured, Scale};
use super::rounds::{self, SampledRounds};
use super::rows::{Tallier, Tally};
use super::statistics::{Estimate, PairedEstimator, Sides};
use super::whole::{self, SpeedReference};
use super::{Change, DiffRow, OrderedMap, Side, Verdict, wall, warnings};
use crate::snapshot::filter::FILTERS;
use crate::snapshot::selector::DIRTY;
use crate::snapshot::{Selection, Snapshot};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum By {
    /// The symbol that ran
    #[default]
    Function,
    /// The source function, wherever it was inlined
    Inline,
    Line,
    Instruction,
    Module,
    /// A call from one function to another
    Edge,
    /// A counter of perf stat, sar or the kernel, or a metric made of those
    Counter,
}

#[derive(Clone)]
pub struct DiffRequest<'a> {
    pub base: &'a [String],
    pub head: &'a [String],
    pub by: By,
    pub measure: Measure,
}

impl<'a> DiffRequest<'a> {
    /// By function, on absolute self cost.
    pub fn new(base: &'a [String], head: &'a [String], event: Option<&str>) -> Self {
        Self { base, head, by: By::Function, measure: Measure::of(event) }
    }
}

pub struct Diff {
    /// The base's runs, and the head's.
    pub runs: [Vec<String>; 2],
    pub by: By,
    pub measure: Measure,
    /// The commit of each side, where its runs share one.
    pub commits: [Option<String>; 2],
    /// That of the head's latest run.
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
    pub branch: Option<String>,
    /// The recorder's command line in that run.
    pub recorder_command: Option<String>,
    pub event: String,
    pub unit: String,
    /// Means over the repeats.
    pub base_total: f64,
    pub head_total: f64,
    /// The net change of the event's weight. It is the same whatever the rows are by.
    pub whole: Change,
    /// The change of wall time, where the runs tell it.
    pub wall: Option<MetricChange>,
    pub is_higher_better: bool,
    /// Whether the machine's speed can be why the whole changed.
    pub may_drift: bool,
    /// The runs of each round, if `ab` sampled the sides against each other.
    pub rounds: Option<SampledRounds>,
    /// What `ab` observed, which `whole` and `wall` then come from.
    pub paired: Option<Paired>,
    /// How much longer unchanged code took in the head, where that was put down to the machine.
    pub machine_factor: Option<f64>,
    /// Why the totals of runs that were recorded apart cannot be compared, if they cannot.
    pub doubt: Option<String>,
    /// Whether both sides ran the very same files, and no generated code.
    pub has_same_binaries: bool,
    /// By the size of their delta.
    pub rows: Vec<DiffRow>,
    pub warnings: Vec<String>,
    /// Whether the runs could be compared on total cost too.
    pub has_totals: bool,
    /// If not, the runs have only counters, and the whole is one of those.
    pub has_samples: bool,
}

impl Diff {
    /// What `ab` observed, with the rows of its sampled rounds if there are any.
    pub fn of_paired(paired: Paired, sampled: Option<Self>, by: By) -> Self {
        let MetricChange { metric, label, values, change, is_higher_better } = paired.changes[0].clone();
        let rows = sampled.unwrap_or_else(|| Self {
            runs: Default::default(),
            by,
            measure: Measure::default(),
            commits: [None, None],
            benchmark: None,
            testbed: None,
            branch: None,
            recorder_command: None,
            event: label,
            unit: metric.unit.into(),
            base_total: values[Side::Base],
            head_total: values[Side::Head],
            whole: change,
            wall: None,
            is_higher_better,
            may_drift: false,
            rounds: None,
            paired: None,
            machine_factor: None,
            doubt: None,
            has_same_binaries: false,
            rows: Vec::new(),
            warnings: Vec::new(),
            has_totals: false,
            has_samples: false,
        });
        let wall = paired.changes[1..].iter().find(|change| change.is_wall_time()).cloned();
        Self { whole: change, wall, paired: Some(paired), ..rows }
    }

    /// What this is the answer to.
    pub fn request(&self) -> DiffRequest<'_> {
        DiffRequest { base: &self.runs[0], head: &self.runs[1], by: self.by, measure: self.measure.clone() }
    }

    /// The counters of its runs. Of `ab`'s, those that ran undisturbed.
    pub fn counters(&self, snapshot: &Snapshot<'_>) -> Result<Counters> {
        let paired =
            self.rounds.as_ref().map(|all| rounds::sides(if all.solo.is_empty() { &all.shared } else { &all.solo }));
        let [base, head] = paired.as_ref().unwrap_or(&self.runs);
        Counters::compare(snapshot, [base, head], paired.is_some(), &self.measure)
    }

    /// The changes in percent of the number of instructions and of the cycles that each took, by counters or by samples.
    pub fn instructions_and_speed(&self, snapshot: &Snapshot<'_>) -> Result<Option<[f64; 2]>> {
        if self.measure.scale != Scale::Absolute {
            return Ok(None);
        }
        let mean = |event: &str, runs: &[String]| -> Result<Option<f64>> {
            let sql = "SELECT weight FROM events WHERE run = ? AND event = ?";
            let weights: Vec<f64> =
                runs.iter().map(|run| snapshot.column::<f64>(sql, [run, event])).flatten_ok().try_collect()?;
            Ok((weights.len() == runs.len())
                .then(|| weights.iter().sum::<f64>() / runs.len() as f64)
                .filter(|mean| *mean > 0.0))
        };
        let ratio = |event| {
            anyhow::Ok(mean(event, &self.runs[1])?.zip(mean(event, &self.runs[0])?).map(|(head, base)| head / base))
        };
        let sampled = ratio("instructions")?.zip(ratio("cycles")?).map(|(work, cycles)| [work, cycles / work]);
        Ok(self
            .counters(snapshot)?
            .instructions_and_speed()
            .or(sampled.map(|ratios| ratios.map(|ratio| 100.0 * (ratio - 1.0)))))
    }

    /// The rows that got slower, the worst first.
    pub fn slowdowns(&self) -> Vec<&DiffRow> {
        let slower = self.rows.iter().filter(|row| row.verdict == Verdict::Slower);
        slower.sorted_by(|a, b| b.net_delta.total_cmp(&a.net_delta)).collect()
    }

    /// A weight as a percentage of the base's total; infinite if that is nothing.
    pub fn percent_of_base(&self, weight: f64) -> f64 {
        if weight == 0.0 { 0.0 } else { 100.0 * weight / self.base_total }
    }
}

pub fn diff(snapshot: &Snapshot<'_>, request: &DiffRequest<'_>) -> Result<Diff> {
    let has_only_counters = Selection::new(snapshot, [request.base, request.head].concat())?.has_only_counters();
    let mut found = if has_only_counters { of_counters(snapshot, request)? } else { of_samples(snapshot, request)? };
    if found.by == By::Counter {
        found.rows = found.counters(snapshot)?.rows();
        ensure!(!found.rows.is_empty(), "the runs have no counter in common; `record` and `ingest --into` add some");
    }
    if let Some(run) = first_partial_run(snapshot, &found)? {
        found.doubt = Some(format!(
            "run {run} was cut short, so its total is too low; record it again, or compare shares with --normalize"
        ));
        found.whole.verdict = Verdict::Inconclusive;
        found.wall = None;
    } else if found.has_samples && found.paired.is_none() && found.measure.scale != Scale::Share {
        // A slowdown that shows in spite of the loss still stands.
        let lost = warnings::lost_share(snapshot, &found.runs[Side::Head])?;
        found.doubt = (lost > warnings::TOLERATED_LOSS).then(|| {
            format!(
                "the head's recorder lost {:.0}% of its samples, so its total is too low; record it again with a lower -F",
                100.0 * lost
            )
        });
    }
    Ok(found)
}

/// A run that lacks its end would make its side seem faster. That affects neither shares nor what `ab` observed.
fn first_partial_run(snapshot: &Snapshot<'_>, diff: &Diff) -> Result<Option<String>> {
    if diff.measure.scale == Scale::Share || diff.paired.is_some() {
        return Ok(None);
    }
    for run in diff.runs.iter().flatten() {
        if snapshot.exists("SELECT 1 FROM runs WHERE run = ? AND partial", [run])? {
            return Ok(Some(run.clone()));
        }
    }
    Ok(None)
}

fn of_counters(snapshot: &Snapshot<'_>, request: &DiffRequest<'_>) -> Result<Diff> {
    let DiffRequest { base, head, by, measure } = request.clone();
    ensure!(
        matches!(by, By::Counter | By::Function),
        "some of the runs have counters and no samples; compare them --by counter"
    );
    let counters = Counters::compare(snapshot, [base, head], false, &measure)?;
    let (testbed, branch) = testbed_and_branch(snapshot, &head[head.len() - 1])?;
    let (name, [base_total, head_total], whole) = counters.leading(measure.event.as_deref())?;
    Ok(Diff {
        runs: [base.to_vec(), head.to_vec()],
        commits: [shared_commit(snapshot, base)?, shared_commit(snapshot, head)?],
        by: By::Counter,
        benchmark: snapshot.benchmark(&head[head.len() - 1])?,
        recorder_command: snapshot.recorder_command(&head[head.len() - 1])?,
        event: name.counter.clone(),
        unit: name.unit.clone(),
        wall: counters
            .metric_change("wall_time")
            .ok()
            .filter(|wall| wall.metric.name != name.counter && name.unit != "percent"),
        is_higher_better: name.is_higher_better(),
        may_drift: name.max_drift(&measure) > 0.0,
        paired: None,
        testbed,
        branch,
        measure,
        base_total,
        head_total,
        whole,
        rounds: None,
        machine_factor: None,
        doubt: None,
        has_same_binaries: false,
        rows: Vec::new(),
        warnings: Vec::new(),
        has_totals: false,
        has_samples: false,
    })
}

fn of_samples(snapshot: &Snapshot<'_>, request: &DiffRequest<'_>) -> Result<Diff> {
    let rounds = SampledRounds::find(snapshot, [request.base, request.head])?;
    let paired_runs = rounds.as_ref().map(|rounds| runs_for_rows(snapshot, rounds, &request.measure)).transpose()?;
    let [base, head] = paired_runs.as_ref().map_or([request.base, request.head], |[base, head]| [base, head]);
    let measured = Measured::new(snapshot, [base, head].concat(), &request.measure)?;
    let sides = Sides { runs: &measured.runs, base_count: base.len() };
    let totals = measured.runs.iter().map(|run| run.total).collect_vec();
    let mut tallier = Tallier::new(&measured, sides)?;
    let reference = SpeedReference::find(&mut tallier, sides, measured.max_drift)?;
    let functions = tallier.tallies(By::Function, Cost::Own)?;
    let is_all_time = is_all_cpu_time(&measured, &request.measure)?;
    let commits = [shared_commit(snapshot, base)?, shared_commit(snapshot, head)?];
    let (whole, wall) = match &rounds {
        Some(_) => {
            let change = Change::new(Verdict::Noise, &PairedEstimator::new(sides, 1).estimate(&totals));
            (Change::paired(change.pct, change.low_pct, change.high_pct), None)
        }
        None => {
            let has_two_commits = matches!(&commits, [Some(base), Some(head)] if base != head);
            let whole = whole::change(&measured, sides, &tallier, &functions, &reference, has_two_commits);
            (whole, if is_all_time { wall::of_runs_apart(&measured, sides, whole)? } else { None })
        }
    };

    let is_by_own_function = request.by == By::Function && request.measure.cost == Cost::Own;
    let tallies = if is_by_own_function { functions } else { tallier.tallies(request.by, request.measure.cost)? };
    let estimator = estimator_of(&measured, sides, &tallies);
    let paired_estimator = rounds.as_ref().map(|_| PairedEstimator::new(sides, tests(&measured, &tallies)));
    let judged = |tally: Tally| {
        let estimate = estimate(&tally, sides, |weights| match &paired_estimator {
            Some(estimator) => estimator.estimate(weights),
            None => estimator.estimate(weights, Some(&reference.beside(&tallier, &tally))),
        });
        let Estimate { means: [base_weight, head_weight], net: net_delta, low: delta_low, high: delta_high } = estimate;
        let (verdict, delta) = (estimate.verdict(), estimate.delta());
        DiffRow { verdict, base_weight, head_weight, delta, delta_low, delta_high, net_delta, ..tally.row }
    };
    let mut rows = tallies.into_iter().map(judged).collect_vec();
    if matches!(request.by, By::Line | By::Instruction) && request.measure.cost == Cost::Own {
        net_within_functions(&mut rows);
    }
    rows.sort_by(|a, b| b.delta.abs().total_cmp(&a.delta.abs()).then_with(|| place(a).cmp(&place(b))));

    let mut warnings = warnings::about(&measured, sides, &tallier.identity, rounds.is_some())?;
    warnings.append(&mut tallier.fallbacks);
    let unpaired =
        rounds.as_ref().map_or(0, |it| request.base.len() + request.head.len() - 2 * (it.shared.len() + it.solo.len()));
    warnings.extend((unpaired > 0).then(|| {
        format!("left out {unpaired} of the runs, as `ab` measured the others in pairs and these have no partner")
    }));
    let [base_total, head_total] = sides.means(&totals);
    let (testbed, branch) = testbed_and_branch(snapshot, measured.selection.latest_run())?;
    // Samples say where the time went. Whether it changed was observed in other rounds.
    let paired =
        rounds.as_ref().filter(|_| is_all_time).map(|rounds| rounds.stored_measurement(snapshot)).transpose()?;
    let found = Diff {
        testbed,
        branch,
        is_higher_better: false,
        may_drift: measured.max_drift > 0.0,
        paired: None,
        runs: [request.base.to_vec(), request.head.to_vec()],
        commits,
        by: request.by,
        measure: request.measure.clone(),
        benchmark: snapshot.benchmark(measured.selection.latest_run())?,
        recorder_command: snapshot.recorder_command(measured.selection.latest_run())?,
        event: measured.event.clone(),
        unit: measured.unit.clone(),
        base_total,
        head_total,
        whole,
        wall,
        machine_factor: estimator
            .machine_factor(&reference.yardstick.levels)
            .filter(|_| reference.is_known_unchanged && rounds.is_none()),
        doubt: None,
        has_same_binaries: tallier.identity.has_same_binaries(),
        rounds,
        rows,
        warnings,
        has_totals: measured.has_totals,
        has_samples: true,
    };
    Ok(match paired.flatten() {
        Some(paired) => Diff::of_paired(paired, Some(found), request.by),
        None => found,
    })
}

fn testbed_and_branch(snapshot: &Snapshot<'_>, run: &str) -> Result<(Option<String>, Option<String>)> {
    snapshot.one("SELECT testbed, branch FROM runs WHERE run = ?", [run])
}

/// Runs of uncommitted changes are of no commit.
fn shared_commit(snapshot: &Snapshot<'_>, runs: &[String]) -> Result<Option<String>> {
    let sql =
        "SELECT iif(EXISTS (SELECT 1 FROM run_labels WHERE run = ?1 AND key = ?2 AND value = 'yes'), NULL, commit_sha)
               FROM runs WHERE run = ?1";
    let commits = runs.iter().map(|run| snapshot.one::<(Option<String>,)>(sql, [run, DIRTY]));
    commits.process_results(|mut commits| commits.all_equal_value().ok().and_then(|(sha,)| sha))
}

/// Only solo rounds record time off the CPU.
fn runs_for_rows(snapshot: &Snapshot<'_>, rounds: &SampledRounds, measure: &Measure) -> Result<[Vec<String>; 2]> {
    let has_event =
        Selection::of_run(snapshot, &rounds.for_cpu()[0][Side::Base])?.event(measure.event.as_deref()).is_ok();
    Ok(rounds::sides(if has_event || rounds.solo.is_empty() { rounds.for_cpu() } else { &rounds.solo }))
}

/// Whether the weights stand for all the time that the runs spent on a CPU, so that the runs' own times belong with them.
fn is_all_cpu_time(measured: &Measured<'_>, measure: &Measure) -> Result<bool> {
    let sql = "SELECT 1 FROM run_labels WHERE run = ? AND key = ?";
    let is_filtered = measured.snapshot().exists(sql, [measured.selection.latest_run(), FILTERS])?;
    let is_time = matches!(measured.unit.as_str(), "nanoseconds" | "cycles") && measured.event != "off-cpu";
    Ok(is_time && !is_filtered && measure.scale == Scale::Absolute)
}

/// Cost that only went from one line of a function to another is no change. So a row keeps its verdict only
/// if it still has one after what the function's other rows gained the other way is taken off.
fn net_within_functions(rows: &mut [DiffRow]) {
    let mut functions: OrderedMap<(String, String), Vec<&mut DiffRow>> = OrderedMap::default();
    rows.iter_mut().for_each(|row| functions.entry((row.module.clone(), row.function.clone())).or_default().push(row));
    for rows in functions.values_mut() {
        let net: f64 = rows.iter().map(|row| row.net_delta).sum();
        for (verdict, sign) in [(Verdict::Slower, 1.0), (Verdict::Faster, -1.0)] {
            let claimed: f64 = rows.iter().filter(|row| row.verdict == verdict).map(|row| row.net_delta).sum();
            let kept = if claimed * sign > 0.0 { (net / claimed).clamp(0.0, 1.0) } else { 1.0 };
            for row in rows.iter_mut().filter(|row| row.verdict == verdict) {
                let moved = row.net_delta * (1.0 - kept);
                row.net_delta -= moved;
                (row.delta_low, row.delta_high) = (row.delta_low - moved.max(0.0), row.delta_high - moved.min(0.0));
                if row.delta_low <= 0.0 && row.delta_high >= 0.0 {
                    row.verdict = Verdict::Noise;
                }
            }
        }
    }
}

/// Orders rows of equal delta.
fn place(row: &DiffRow) -> impl Ord {
    (&row.module, &row.function, &row.caller, &row.file, row.head_line, row.head_address)
}
