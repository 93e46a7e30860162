//! Measures two programs against each other, round after round, until the verdict is sure or the time is spent.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::Result;

use super::Program;
use super::cache::{self, Folder};
use super::perf::Perf;
use super::round::{Recording, Runner};
use crate::binary::{Locator, SearchPaths};
use crate::compare::rounds::{Cores, Rounds};
use crate::compare::{Change, Verdict};
use crate::import::input::Input;
use crate::import::{self, OffCpuTime};
use crate::model::{Ending, Profile, ProfileBuilder, Timing};

/// Nanoseconds of CPU time between samples. It is a prime, so that no loop keeps in step with it.
const PERIOD: i64 = 333_331;
/// Each is tried if those before it leave stacks cut. Unwinding by tables comes first even where there are frame
/// pointers, since those skip the caller of a function such as `memmove`.
const CALL_GRAPHS: [&str; 3] = ["dwarf,8192", "fp", "dwarf,32768"];
const WHOLE_ENOUGH: f64 = 0.9;
/// Copies of stacks are large, so they get larger buffers and are compressed, if this perf and user may.
const FOR_LARGE_SAMPLES: [&str; 3] = ["-m", "8M", "-z"];

const FEWEST_ROUNDS: usize = 5;
/// Solo rounds get this share of the time that shared ones get, while those are still needed.
const SOLO_SHARE: f64 = 0.2;
/// Without a limit, no change is looked for below these percentages.
const FINEST_CPU_PCT: f64 = 0.25;
const FINEST_WALL_PCT: f64 = 4.0;
/// A slowdown has been sampled enough to find its line once it holds this many samples.
const SAMPLES_FOR_A_LINE: f64 = 250.0;
/// A round may take this many times the whole time, and at least this long, before its program is taken to hang.
const PATIENCE: (u32, Duration) = (3, Duration::from_secs(20));

#[derive(Clone, Copy)]
pub struct Plan {
    pub max_time: Duration,
    /// It is enough to know on which side of this percentage the change is.
    pub limit_pct: Option<f64>,
    /// The programs never run at the same time.
    pub is_solo: bool,
    /// Whether to go on until a slowdown's line can be found.
    pub wants_line: bool,
}

/// What is known so far.
pub struct Standing {
    pub rounds: usize,
    pub elapsed: Duration,
    pub cpu: Change,
    pub wall: Option<Change>,
}

/// The recordings exist for as long as this does.
pub struct Measurement {
    pub(super) rounds: Rounds<Recording>,
    /// Where their binaries are.
    pub(super) search: SearchPaths,
    _folder: Folder,
}

pub fn measure(
    programs: &[Program; 2],
    plan: Plan,
    mut search: SearchPaths,
    progress: &mut dyn FnMut(&Standing),
) -> Result<Measurement> {
    cache::sweep()?;
    let (folder, start) = (Folder::take(b"recordings")?, Instant::now());
    let period = PERIOD.to_string();
    let prepare = |more: &[&str]| {
        let flags =
            ["-e", "cpu-clock", "-c", &period, "-g", "--no-buildid-cache"].into_iter().chain(more.iter().copied());
        Perf::prepare(&flags.map(OsString::from).collect::<Vec<_>>(), &folder.join("trial.data"))
    };
    let perf = prepare(&FOR_LARGE_SAMPLES).or_else(|_| prepare(&FOR_LARGE_SAMPLES[2..])).or_else(|_| prepare(&[]))?;
    let runner =
        Runner { programs, perf, folder: &folder, patience: plan.max_time.saturating_mul(PATIENCE.0).max(PATIENCE.1) };
    search.kallsyms = search.kallsyms.or_else(|| kernel_symbols(&folder));
    let inspector = Inspector(Locator::new(search.clone())?);
    let call_graph = warm_up(&runner, &inspector, plan, start)?;

    let (mut rounds, mut tracker) =
        (Rounds::default(), Tracker { plan, timings: Rounds::default(), spent: [Duration::ZERO; 2] });
    while let Some(cores) = tracker.next_round() {
        if !tracker.has_time_for(cores, start.elapsed()) {
            rounds.is_timed_out = true;
            break;
        }
        let (began, number) = (Instant::now(), tracker.count(cores) + CALL_GRAPHS.len());
        let [base, head] = runner.round(number, cores, call_graph)?;
        let timing = |recording: &Recording| {
            let timing = if cores == Cores::All { inspector.read(recording)?.meta.timing } else { Timing::default() };
            anyhow::Ok(Timing { cpu_ns: Some(recording.usage.cpu_ns()), ..timing })
        };
        tracker.timings.add(cores, [timing(&base)?, timing(&head)?]);
        tracker.spent[cores as usize] += began.elapsed();
        rounds.add(cores, [base, head]);
        let timings = &tracker.timings;
        progress(&Standing {
            rounds: timings.shared.len() + timings.solo.len(),
            elapsed: start.elapsed(),
            cpu: timings.cpu(),
            wall: timings.wall(),
        });
    }
    Ok(Measurement { rounds, search, _folder: folder })
}

/// A copy, since the kernel takes as long to write its list as all the rest of a short run takes to ingest.
/// `None` where the addresses are hidden.
fn kernel_symbols(folder: &Folder) -> Option<PathBuf> {
    let (list, copy) = (std::fs::read_to_string("/proc/kallsyms").ok()?, folder.join("kallsyms"));
    let has_addresses = list.lines().any(|line| !line.starts_with("00000000"));
    (has_addresses && std::fs::write(&copy, list).is_ok()).then_some(copy)
}

/// Runs both programs without counting them, and returns the way to record stacks that gave most of them whole.
fn warm_up(runner: &Runner<'_>, inspector: &Inspector, plan: Plan, start: Instant) -> Result<&'static str> {
    let mut best = (f64::MIN, CALL_GRAPHS[0]);
    for (number, call_graph) in CALL_GRAPHS.into_iter().enumerate() {
        // One after the other, so that a program which fills a cache on its first run does that alone.
        let (mut whole, mut all) = (0.0, 0.0);
        for recording in runner.round(number, Cores::All, call_graph)? {
            let profile = inspector.read(&recording)?;
            let costs = profile.stacks.iter().zip(&profile.stack_costs);
            for (stack, cost) in costs.filter(|(stack, _)| profile.events[stack.event.index()].name == "cpu-clock") {
                all += cost.samples as f64;
                // A walk along frame pointers that finds no caller does not say so.
                whole += if stack.ending == Ending::Complete && profile.chains[stack.callers.index()].len() > 1 {
                    cost.samples as f64
                } else {
                    0.0
                };
            }
        }
        let share = if all > 0.0 { whole / all } else { 1.0 };
        // A later way must be clearly better.
        if share > best.0 + (1.0 - WHOLE_ENOUGH) {
            best = (share, call_graph);
        }
        if best.0 >= WHOLE_ENOUGH || start.elapsed() > plan.max_time / 4 {
            break;
        }
    }
    Ok(best.1)
}

/// Reads a recording without storing it.
struct Inspector(Locator);

impl Inspector {
    fn read(&self, recording: &Recording) -> Result<Profile> {
        let context = import::Context {
            off_cpu: OffCpuTime::AsRecorded,
            locator: &self.0,
            simpleperf: &Default::default(),
            progress: &|_| {},
        };
        let mut discard = |_| Ok(());
        let mut builder = ProfileBuilder::new(&mut discard);
        import::read(&Input::open(&recording.file)?, &context, &mut builder)?;
        builder.finish()
    }
}

/// Decides which kind of round is needed next.
struct Tracker {
    plan: Plan,
    timings: Rounds<Timing>,
    /// By `Cores`.
    spent: [Duration; 2],
}

impl Tracker {
    fn count(&self, cores: Cores) -> usize {
        if cores == Cores::Shared { self.timings.shared.len() } else { self.timings.solo.len() }
    }

    /// There is always time for one round of each kind.
    fn has_time_for(&self, cores: Cores, elapsed: Duration) -> bool {
        let usual = self.spent[cores as usize].checked_div(self.count(cores) as u32);
        usual.is_none_or(|usual| elapsed + usual <= self.plan.max_time)
    }

    /// `None` once enough is known.
    fn next_round(&self) -> Option<Cores> {
        let kinds = [Cores::Shared, Cores::All].into_iter().skip(self.plan.is_solo.into());
        if let Some(missing) = kinds.clone().find(|&cores| self.count(cores) == 0) {
            return Some(missing);
        }
        let (cpu, wall) = (self.timings.cpu(), self.timings.wall()?);
        let [is_cpu_sure, is_wall_sure] =
            [(cpu, FINEST_CPU_PCT), (wall, FINEST_WALL_PCT)].map(|(change, finest)| self.is_sure(change, finest));
        let fails = |change: Change| change.is_slower_by_more_than(self.plan.limit_pct.unwrap_or(0.0));
        let needs_cpu =
            !(is_cpu_sure && self.shows_line(cpu) || is_wall_sure && fails(wall) && wall.low_pct > 2.0 * cpu.high_pct);
        let is_faster =
            cpu.verdict == Verdict::Faster && wall.high_pct < self.plan.limit_pct.unwrap_or(0.0).max(FINEST_WALL_PCT);
        let needs_wall = !(is_wall_sure || is_cpu_sure && (fails(cpu) || is_faster));
        let [needs_shared, needs_solo] = [(Cores::Shared, needs_cpu), (Cores::All, needs_wall)]
            .map(|(cores, needs)| needs || self.count(cores) < FEWEST_ROUNDS);
        // Wall time that seems to go its own way gets as much time as CPU time.
        let share = if (wall.pct - cpu.pct).abs() > 2.0 * FINEST_WALL_PCT && needs_wall { 1.0 } else { SOLO_SHARE };
        let is_solos_turn = self.spent[Cores::All as usize] < self.spent[Cores::Shared as usize].mul_f64(share);
        Some(match (needs_shared, needs_solo) {
            _ if self.plan.is_solo => (needs_cpu || needs_solo).then_some(Cores::All)?,
            (false, false) => return None,
            (true, true) if !is_solos_turn => Cores::Shared,
            (true, false) => Cores::Shared,
            (_, true) => Cores::All,
        })
    }

    fn is_sure(&self, change: Change, finest_pct: f64) -> bool {
        let Change { verdict, pct, low_pct, high_pct } = change;
        let (margin, limit) = ((high_pct - low_pct) / 2.0, self.plan.limit_pct.filter(|limit| *limit > 0.0));
        match verdict {
            Verdict::Inconclusive => false,
            // A change that is not yet significant may be about to be.
            Verdict::Noise => {
                high_pct.max(-low_pct) <= finest_pct
                    || limit.is_some_and(|limit| high_pct < limit && pct.abs() <= margin / 3.0)
            }
            Verdict::Slower | Verdict::Faster => {
                margin <= finest_pct.max(pct.abs() / 2.0)
                    && limit.is_none_or(|limit| !(low_pct..high_pct).contains(&limit))
            }
        }
    }

    fn shows_line(&self, cpu: Change) -> bool {
        let base_ns: i64 = self.timings.for_cpu().iter().filter_map(|[base, _]| base.cpu_ns).sum();
        !self.plan.wants_line
            || cpu.verdict != Verdict::Slower
            || (base_ns / PERIOD) as f64 * cpu.pct / 100.0 >= SAMPLES_FOR_A_LINE
    }
}
