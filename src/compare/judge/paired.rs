//! From the rounds of a paired measurement to the change of each metric.
//!
//! Shared rounds give CPU time closely, but sharing a core can change what a program does. Solo rounds are noisy, and
//! show it as it is really used. So the shared rounds speak only as far as the solo rounds bear them out.

use itertools::Itertools;

use super::bounds::{Ratio, Risk, mean, median};
use super::layouts::over_layouts;
use super::{Change, Cores, MetricChange, Round, is_mostly_waiting};
use crate::compare::Verdict;
use crate::model::Metric;

/// The chances that the bounds miss: at any time, and when the time is spent.
const CPU_RISKS: [f64; 2] = [0.03, 0.01];
const OTHER_RISKS: [f64; 2] = [0.01, 0.005];
/// That of the solo rounds' bounds, where they are only held against the shared rounds.
const CROSS_CHECK: Risk = Risk { at_any_time: 0.02, at_fixed_time: Some(0.02) };

// The figures below are logarithms of ratios, so 0.01 is about 1%.

/// Two copies of one program never measure exactly alike, as their pages lie in other places.
const TIME_FLOOR: f64 = 0.001;
/// The same for waiting, which depends on where their files lie. It applies to the share of the time that is blocked.
const WAITING_FLOOR: f64 = 0.01;
/// The kernel counts resident memory in batches, and maps in more or fewer pages of a file.
const MEMORY_FLOOR_BYTES: f64 = 262_144.0;
/// Shared and solo rounds disagree if their bounds lie further apart than this.
const DISAGREEMENT: f64 = 0.03;
/// Threads may hinder each other on several cores in ways that one core hides. For a program that runs threads side by
/// side, the bounds are never more than this much narrower than those of the solo rounds.
const UNSEEN_CONTENTION: f64 = 0.08;
/// A program runs threads side by side if it gets this many times as much CPU time as it spends running.
const PARALLEL: f64 = 1.1;
/// Sharing disturbs a program if it adds this share of the wall time as waiting, or makes the ratio scatter this much.
const DISTURBANCE: f64 = 0.2;
/// No machine makes one side of a solo round take twice the time, so such a round counts beside the shared ones.
const NO_MACHINE_DOES: f64 = std::f64::consts::LN_2;

/// When the bounds are taken.
#[derive(Clone, Copy, Debug)]
pub struct Analysis {
    /// The time is spent, so no further analysis follows.
    pub is_final: bool,
    /// The share of the usual chance of a false alarm that this benchmark may take, where several share it.
    pub risk_share: f64,
}

impl Analysis {
    fn risk(self, [at_any_time, at_the_end]: [f64; 2]) -> Risk {
        Risk {
            at_any_time: at_any_time * self.risk_share,
            at_fixed_time: self.is_final.then_some(at_the_end * self.risk_share),
        }
    }
}

/// What the rounds show.
#[derive(Clone, Debug, Default)]
pub struct Paired {
    /// CPU time comes first, and then wall time.
    pub changes: Vec<MetricChange>,
    /// For each change, the kind of round that would narrow its bounds most.
    pub narrowed_by: Vec<Cores>,
    /// The numbers of shared and of solo rounds.
    pub rounds: [usize; 2],
    /// The shared rounds were set aside, as the program behaves otherwise in them.
    pub is_sharing_misleading: bool,
    pub is_parallel: bool,
    /// Why the figures may not mean what they seem to, such as a head that skipped its work.
    pub doubt: Option<String>,
    /// How far layout alone moves the benchmark.
    pub layout_pct: Option<f64>,
}

impl Paired {
    /// Where benchmarks share the chance of a false alarm, calling a change significant takes the wider bounds of their
    /// share. Ruling one out does not: that a slowdown is missed in one benchmark is no likelier for there being others.
    pub fn of(rounds: &[Round], analysis: Analysis) -> Self {
        let mut paired = Self::at_one_risk(rounds, Analysis { risk_share: 1.0, ..analysis });
        let is_significant = |change: &Change| matches!(change.verdict, Verdict::Slower | Verdict::Faster);
        if analysis.risk_share < 1.0 && paired.changes.iter().any(|found| is_significant(&found.change)) {
            let strict = Self::at_one_risk(rounds, analysis);
            // Wall time that follows a sure change of CPU time raises no alarm of its own.
            let of_cpu = strict.change_of(&Metric::CPU_TIME).map(|cpu| cpu.change.verdict);
            for (found, strict) in paired.changes.iter_mut().zip(strict.changes) {
                let Change { pct, low_pct, high_pct, verdict } = found.change;
                let follows_cpu = found.is_wall_time() && of_cpu == Some(verdict);
                if is_significant(&found.change) && !is_significant(&strict.change) && !follows_cpu {
                    let (low_pct, high_pct) =
                        if pct > 0.0 { (strict.change.low_pct, high_pct) } else { (low_pct, strict.change.high_pct) };
                    found.change = Change::paired(pct, low_pct, high_pct);
                }
            }
        }
        paired
    }

    fn at_one_risk(rounds: &[Round], analysis: Analysis) -> Self {
        let (shared, solo): (Vec<&Round>, Vec<&Round>) = rounds.iter().partition(|round| round.cores == Cores::Shared);
        let times = |rounds: &[&Round]| rounds.iter().filter_map(|round| Times::of(round)).collect_vec();
        let kinds = Kinds::new(times(&shared), times(&solo));
        let mut paired = Self {
            rounds: [shared.len(), solo.len()],
            is_sharing_misleading: kinds.is_sharing_misleading,
            is_parallel: kinds.is_parallel,
            ..Self::default()
        };
        let mut add = |metric: Metric, pairs: &[[f64; 2]], (ratio, narrowed_by): (Ratio, Cores)| {
            let [pct, low, high] = [ratio.centre, ratio.low, ratio.high].map(|logarithm| 100.0 * logarithm.exp_m1());
            let mut change = Change::paired(pct, low, high);
            if metric.is_higher_better() {
                change.verdict = change.verdict.opposite();
            }
            let values = [0, 1].map(|side| mean(&pairs.iter().map(|pair| pair[side]).collect_vec()));
            paired.changes.push(MetricChange::new(metric, values, change));
            paired.narrowed_by.push(narrowed_by);
        };
        let for_cpu = if kinds.uses_shared() { &kinds.shared } else { &kinds.solo };
        if !for_cpu.is_empty() {
            let (cpu, narrowed_by) = kinds.cpu(analysis.risk(CPU_RISKS));
            add(Metric::CPU_TIME, &cpu_times(for_cpu), (cpu.widened(TIME_FLOOR), narrowed_by));
        }
        let walls = solo.iter().filter_map(|round| round.pair(&Metric::WALL_TIME)).collect_vec();
        if !walls.is_empty() {
            add(Metric::WALL_TIME, &walls, kinds.wall(&walls, analysis.risk(OTHER_RISKS)));
        }
        let others = solo.iter().chain(&shared).flat_map(|round| &round.readings[0].values).map(|(metric, _)| metric);
        for metric in others.unique().filter(|metric| ![Metric::CPU_TIME, Metric::WALL_TIME].contains(metric)) {
            // What the program itself counts, such as allocations, is the same in either kind of round.
            let is_of_program = [Metric::ALLOCATIONS, Metric::ALLOCATED_BYTES].contains(metric) && kinds.uses_shared();
            let counted = rounds.iter().filter(|round| round.cores == Cores::All || is_of_program);
            let pairs = counted.filter_map(|round| round.pair(metric)).collect_vec();
            if let Some([base, _]) = pairs.first() {
                let floor = if *metric == Metric::PEAK_MEMORY { MEMORY_FLOOR_BYTES / base } else { 0.0 };
                add(metric.clone(), &pairs, (Ratio::of(&pairs, analysis.risk(OTHER_RISKS)).widened(floor), Cores::All));
            }
        }
        paired
    }

    pub fn change_of(&self, metric: &Metric) -> Option<&MetricChange> {
        self.changes.iter().find(|change| change.metric == *metric)
    }

    /// The change of CPU time, if that is a slowdown.
    pub fn added_work(&self) -> Option<&MetricChange> {
        self.change_of(&Metric::CPU_TIME).filter(|cpu| cpu.change.verdict == Verdict::Slower)
    }

    pub fn is_mostly_waiting(&self) -> bool {
        let [cpu, wall] = [Metric::CPU_TIME, Metric::WALL_TIME].map(|metric| Some(&self.change_of(&metric)?.change));
        is_mostly_waiting(cpu, wall)
    }

    /// Takes back that the times are slower: as far as is known, they may not have changed at all.
    pub fn doubt_slowdown(&mut self) {
        let is_time = |found: &&mut MetricChange| [Metric::CPU_TIME, Metric::WALL_TIME].contains(&found.metric);
        for MetricChange { change, .. } in self.changes.iter_mut().filter(is_time).filter(|it| it.change.low_pct > 0.0)
        {
            *change = Change::paired(change.pct, 0.0, change.high_pct);
        }
    }
}

/// The times of one round, each for the base and the head.
#[derive(Clone, Copy)]
struct Times {
    cpu: [f64; 2],
    blocked: [f64; 2],
    wall: [f64; 2],
    layout: Option<usize>,
}

impl Times {
    fn of(round: &Round) -> Option<Self> {
        let cpu = round.pair(&Metric::CPU_TIME)?.map(|time| time.max(f64::MIN_POSITIVE));
        let wall = round.pair(&Metric::WALL_TIME);
        // Where a harness does not tell waiting apart, what is not CPU time is taken for it.
        let unexplained = || wall.map_or([0.0; 2], |wall| [0, 1].map(|side| (wall[side] - cpu[side]).max(0.0)));
        let blocked = round.pair(&Metric::BLOCKED_TIME).unwrap_or_else(unexplained);
        Some(Self {
            cpu,
            blocked,
            wall: wall.unwrap_or([0, 1].map(|side| cpu[side] + blocked[side])),
            layout: round.layouts.map(|[layout, _]| layout),
        })
    }

    fn cpu_ratio(&self) -> f64 {
        (self.cpu[1] / self.cpu[0]).ln()
    }

    /// The wall times, had the machine run the head at the speed at which its CPU time is `work` times the base's.
    fn steadied(&self, work: f64) -> [f64; 2] {
        let speed = self.cpu[0] * work / self.cpu[1];
        [self.wall[0], self.blocked[1] + (self.wall[1] - self.blocked[1]) * speed]
    }
}

fn cpu_times(rounds: &[Times]) -> Vec<[f64; 2]> {
    rounds.iter().map(|times| times.cpu).collect()
}

/// The ratio of the CPU times, with bounds over the layouts too.
fn cpu_ratio(rounds: &[Times], risk: Risk) -> Ratio {
    let by_layout = rounds.iter().filter_map(|times| Some((times.layout?, times.cpu_ratio()))).collect_vec();
    over_layouts(Ratio::of(&cpu_times(rounds), risk), &by_layout, risk)
}

/// The rounds by their kind, and how far the kinds agree.
struct Kinds {
    shared: Vec<Times>,
    solo: Vec<Times>,
    is_parallel: bool,
    is_sharing_misleading: bool,
}

impl Kinds {
    fn new(shared: Vec<Times>, solo: Vec<Times>) -> Self {
        let parallelism = |side: usize| median(solo.iter().map(|it| it.cpu[side] / (it.wall[side] - it.blocked[side])));
        let is_parallel = parallelism(0).max(parallelism(1)) > PARALLEL;

        let [on_one, on_all] = [&shared, &solo].map(|rounds| Ratio::of(&cpu_times(rounds), CROSS_CHECK));
        let disagree = on_all.low > on_one.high + DISAGREEMENT || on_all.high < on_one.low - DISAGREEMENT;
        // One side waits for a lock that the other holds.
        let waiting = |rounds: &[Times]| median(rounds.iter().map(|it| it.blocked[0] + it.blocked[1]));
        let added_waiting =
            (waiting(&shared) - waiting(&solo)) / median(solo.iter().map(|it| it.wall[0].min(it.wall[1])));
        // Whichever side comes second finds the other there, and does less.
        let scatter = |rounds: &[Times]| {
            let steps = rounds.iter().map(Times::cpu_ratio).tuple_windows().map(|(one, next)| (next - one).abs());
            median(steps)
        };
        let is_disturbed = added_waiting > DISTURBANCE || scatter(&shared) > DISTURBANCE.max(3.0 * scatter(&solo));
        let is_sharing_misleading = shared.len() >= 3 && solo.len() >= 3 && (disagree || is_disturbed);
        Self { shared, solo, is_parallel, is_sharing_misleading }
    }

    fn uses_shared(&self) -> bool {
        !self.shared.is_empty() && !self.is_sharing_misleading
    }

    fn cpu(&self, risk: Risk) -> (Ratio, Cores) {
        if !self.uses_shared() {
            return (cpu_ratio(&self.solo, risk), Cores::All);
        }
        let usual = median(self.shared.iter().map(Times::cpu_ratio));
        let unusual = self.solo.iter().filter(|times| (times.cpu_ratio() - usual).abs() > NO_MACHINE_DOES);
        let ratio = cpu_ratio(&self.shared.iter().chain(unusual).copied().collect_vec(), risk);
        // Solo rounds that point far from the shared ones count even before they are sure.
        let on_all = Ratio::of(&cpu_times(&self.solo), CROSS_CHECK);
        if !self.is_parallel && (on_all.centre - ratio.centre).abs() < DISTURBANCE || self.solo.is_empty() {
            return (ratio, Cores::Shared);
        }
        let (low, high) =
            (ratio.low.min(on_all.low + UNSEEN_CONTENTION), ratio.high.max(on_all.high - UNSEEN_CONTENTION));
        (Ratio { low, high, ..ratio }, if (low, high) == (ratio.low, ratio.high) { Cores::Shared } else { Cores::All })
    }

    /// `walls` are the solo rounds' wall times as they were measured.
    fn wall(&self, walls: &[[f64; 2]], risk: Risk) -> (Ratio, Cores) {
        let blocked_share = median(self.solo.iter().map(|it| it.blocked[1] / it.wall[1].max(f64::MIN_POSITIVE)));
        let floor = TIME_FLOOR + WAITING_FLOOR * blocked_share;
        if !self.uses_shared() {
            let by_layout = self.solo.iter().filter_map(|it| Some((it.layout?, (it.wall[1] / it.wall[0]).ln())));
            let by_layout = by_layout.filter(|(_, ratio)| ratio.is_finite()).collect_vec();
            return (over_layouts(Ratio::of(walls, risk), &by_layout, risk).widened(floor), Cores::All);
        }
        // The machine's speed differs between the two runs of a solo round. Their CPU times tell by how much.
        let (work, work_is_narrowed_by) = self.cpu(risk);
        let steadied = |rounds: &mut dyn Iterator<Item = &Times>| {
            Ratio::of(&rounds.map(|times| times.steadied(work.centre.exp())).collect_vec(), risk)
        };
        let of_solo = steadied(&mut self.solo.iter());
        // There are more shared rounds than solo ones, so they are where a rare long wait shows first.
        let of_all = steadied(&mut self.solo.iter().chain(&self.shared));
        let shape =
            if !self.is_parallel && of_all.has_heavy_tail && of_all.high > of_solo.high { of_all } else { of_solo };
        let running_share = (1.0 - blocked_share).max(f64::MIN_POSITIVE);
        let low = shape.centre - (shape.centre - shape.low).hypot(running_share * (work.centre - work.low));
        let high = shape.centre + (shape.high - shape.centre).hypot(running_share * (work.high - work.centre));
        let narrowed_by = if shape.width() >= running_share * work.width() { Cores::All } else { work_is_narrowed_by };
        (Ratio { low, high, ..shape }.widened(floor), narrowed_by)
    }
}
