//! Stores a measurement: its observations, its sampled rounds as ordinary runs, and the comparison.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::ab::{Settings, Stored};
use super::trial::Trial;
use super::workspace::layout::{self, Linking};
use crate::compare::judge::{self, Cores, Gate, Round};
use crate::compare::rounds::{CORES, ROUND};
use crate::compare::suite::SuiteNotes;
use crate::compare::{self, Comparison, Diff, DiffRequest, EditedFile, Question, Scale};
use crate::import::OffCpuTime;
use crate::import::input::Input;
use crate::jobs;
use crate::jobs::ingest::{self, Naming};
use crate::model::{Metric, Table, Value, interrupt};
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::snapshot::{Location, Snapshot};
use crate::store::comparisons::SIDES;
use crate::store::{Database, comparisons, remove};

/// The label, with its value, of the runs of a measurement that went on until its time was spent.
const OUT_OF_TIME: (&str, &str) = ("stopped_by", "max-time");
/// The label that says how many iterations a sampled run of a harness's benchmark stands for.
const ITERATION: &str = "iteration";
/// Where the sides were measured as built, layout alone may explain a slowdown of up to this percentage.
const LAYOUT_AT_MOST_PCT: f64 = 8.0;
/// The same for a harness's benchmark, which is often one tight loop and so depends far more on where it lies.
const LAYOUT_IN_HARNESS_AT_MOST_PCT: f64 = 25.0;

/// Under which name a comparison is stored.
#[derive(Clone, Default)]
pub struct Saving {
    /// By default it is made from the time.
    pub name: Option<String>,
    pub replace: bool,
}

/// The recordings that it names exist for as long as the executor does.
pub struct Measurement {
    pub trials: Vec<Trial>,
    /// What the runs of each side have in common.
    pub namings: [Naming; 2],
    /// Those that can be the cause.
    pub edited_files: Vec<EditedFile>,
    pub linking: Linking,
    pub warnings: Vec<String>,
    /// `None` for a plain command.
    pub notes: Option<SuiteNotes>,
}

impl Measurement {
    pub fn of(trials: Vec<Trial>, warnings: Vec<String>, settings: &Settings) -> Self {
        let namings = [Naming { branch: None, ..settings.naming.clone() }, settings.naming.clone()];
        Self { trials, namings, edited_files: Vec::new(), linking: Linking::Irrelevant, warnings, notes: None }
    }
}

/// The series that hold a comparison's runs.
fn series(name: &str) -> [String; 2] {
    SIDES.map(|side| format!("{name}-{side}"))
}

fn testbed(settings: &Settings) -> String {
    settings.naming.host.clone().unwrap_or_else(|| std::env::consts::ARCH.to_owned())
}

/// Each testbed has names of its own.
fn is_taken(snapshot: &Snapshot<'_>, name: &str, testbed: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM comparisons WHERE comparison = ?1 AND coalesce(testbed, ?4) = ?4 UNION ALL
               SELECT 1 FROM runs WHERE series IN (?2, ?3) AND coalesce(testbed, ?4) = ?4 OR run IN (?2, ?3)";
    let [base, head] = series(name);
    snapshot.exists(sql, [name, &base, &head, testbed])
}

fn refuse_taken(snapshot: &Snapshot<'_>, name: &str, testbed: &str) -> Result<()> {
    ensure!(!is_taken(snapshot, name, testbed)?, "the name {name} is taken; choose another --save, or add --replace");
    Ok(())
}

/// A taken name is better refused before the measuring than after it.
pub fn ensure_name_is_free(settings: &Settings, saving: &Saving) -> Result<()> {
    let Some(name) = saving.name.as_ref().filter(|_| !saving.replace && settings.database.exists()) else {
        return Ok(());
    };
    let snapshot = Snapshot::open(&Location::Database(settings.database.clone()), interrupt::cancellation())?;
    refuse_taken(&snapshot, name, &testbed(settings))
}

fn free_name(snapshot: &Snapshot<'_>, testbed: &str) -> Result<String> {
    let mut time = jiff::Timestamp::now();
    loop {
        let name = time.strftime("ab-%Y%m%d-%H%M%S").to_string();
        if !is_taken(snapshot, &name, testbed)? {
            return Ok(name);
        }
        time += std::time::Duration::from_secs(1);
    }
}

/// All of it lands in one transaction.
pub fn store(measurements: &[Measurement], settings: &Settings, saving: &Saving) -> Result<Stored> {
    let reading =
        ingest::Settings { search: settings.search.clone(), sources: settings.sources.clone(), ..Default::default() };
    let testbed = testbed(settings);
    jobs::write(&Database::open_or_create(&settings.database)?, reading.commit_texts(), |connection| {
        let snapshot = jobs::snapshot_of(connection);
        let name = saving.name.clone().map_or_else(|| free_name(&snapshot, &testbed), Ok)?;
        if saving.replace {
            let [base, head] = series(&name);
            let sql = "SELECT run FROM runs WHERE series IN (?1, ?2) AND coalesce(testbed, ?3) = ?3";
            for old in snapshot.column::<String>(sql, [&base, &head, &testbed])? {
                remove::replaced_run(connection, &old)?;
            }
            comparisons::remove_on_testbed(connection, &name, &testbed)?;
        } else {
            refuse_taken(&snapshot, &name, &testbed)?;
        }
        let all = measurements
            .iter()
            .flat_map(|measurement| measurement.trials.iter().map(move |trial| (measurement, trial)));
        let twice = all.clone().map(|(_, trial)| trial.name()).duplicates().next();
        ensure!(twice.is_none(), "two suites have the benchmark {}; give each suite a name", twice.unwrap_or_default());
        let mut diffs = Vec::new();
        for (measurement, trial) in all.clone() {
            let writer = Writer { connection, measurement, name: &name, testbed: &testbed, reading: &reading };
            let layouts = measurement.linking.layouts().filter(|_| !trial.sampled.is_empty());
            // The samples are of these files, and name them by their paths.
            layouts.map(|layouts| layouts.install([layout::SAMPLED; 2])).transpose()?;
            let mut diff = writer.diff(trial, &writer.add_runs(trial)?, settings)?;
            layouts.map(|layouts| layouts.restore()).transpose()?;
            writer.allow_for_layout(trial, &mut diff)?;
            diffs.push(diff);
        }
        if saving.replace {
            remove::unused_binaries(connection)?;
        }
        let question = Question {
            selectors: series(&name),
            filters: None,
            limits: settings.limits.clone(),
            limits_by_benchmark: all.clone().map(|(_, trial)| (trial.name.clone(), trial.limits.clone())).collect(),
        };
        let warnings = measurements.iter().flat_map(|measurement| measurement.warnings.clone()).collect();
        let mut comparison = Comparison::of(&snapshot, question, diffs, warnings, notes(measurements))?;
        for (part, (measurement, _)) in comparison.parts.iter_mut().zip(all.clone()) {
            part.explain(&snapshot, if reading.sources.disabled { &[] } else { &measurement.edited_files })?;
        }
        let mut parts = comparison.stored(&snapshot)?;
        for (part, (_, trial)) in parts.iter_mut().zip(all) {
            part.observations = observations(trial, &part.runs);
        }
        comparisons::save(connection, &name, &parts, true)?;
        Ok(Stored { name, comparison, saved: parts })
    })
}

/// Saves a comparison again, as its causes have changed.
pub fn update_causes(stored: &mut Stored, settings: &Settings) -> Result<()> {
    for (saved, part) in stored.saved.iter_mut().zip(&stored.comparison.parts) {
        (saved.summary, saved.causes) = (stored.comparison.summary(part), compare::relations::causes(part));
    }
    jobs::write(&Database::open_or_create(&settings.database)?, jobs::CommitTexts::LikeSource, |connection| {
        comparisons::save(connection, &stored.name, &stored.saved, true)
    })
}

/// Several plain commands are a suite too.
fn notes(measurements: &[Measurement]) -> Option<SuiteNotes> {
    let all = || measurements.iter().filter_map(|measurement| measurement.notes.clone());
    (measurements.len() > 1 || all().next().is_some()).then(|| SuiteNotes {
        absent: all().flat_map(|notes| notes.absent).collect(),
        edited: all().flat_map(|notes| notes.edited).collect(),
        has_limit: all().any(|notes| notes.has_limit),
    })
}

struct Writer<'a> {
    connection: &'a Connection,
    measurement: &'a Measurement,
    name: &'a str,
    testbed: &'a str,
    reading: &'a ingest::Settings,
}

impl Writer<'_> {
    /// Returns each side's runs, in the order of their rounds.
    fn add_runs(&self, trial: &Trial) -> Result<[Vec<String>; 2]> {
        // Jobs that save under one name, for other benchmarks or on other machines, must not clash when they are pooled.
        let tag = xxhash_rust::xxh3::xxh3_64(format!("{}\0{}", trial.name(), self.testbed).as_bytes()) >> 32;
        let name_of = |series: &str, position: usize| {
            format!("{series}-{tag:08x}-{}", trial.rounds.len() + trial.crossed.len() + position + 1)
        };
        // The shared rounds go last, so that the latest run is one whose only event is CPU time.
        for (position, sampled) in
            trial.sampled.iter().enumerate().sorted_by_key(|(_, it)| it.round.cores == Cores::Shared)
        {
            let cores = sampled.round.cores;
            for (side, series) in series(self.name).into_iter().enumerate() {
                let mut naming = self.measurement.namings[side].clone();
                (naming.run, naming.usage) =
                    (Some(name_of(&series, position)), sampled.usages.map(|usages| usages[side]));
                naming.labels.extend(iterations(trial).map(|count| (ITERATION.to_owned(), count.to_string())));
                naming.benchmark = Some(trial.name().to_owned());
                let labels =
                    [(SERIES, series), (ROUND, name_of(self.name, position)), (CORES, cores.name().to_owned())];
                naming.labels.extend(labels.map(|(key, value)| (key.to_owned(), value)));
                naming
                    .labels
                    .extend(trial.is_out_of_time.then(|| (OUT_OF_TIME.0.to_owned(), OUT_OF_TIME.1.to_owned())));
                let off_cpu = if cores == Cores::All { OffCpuTime::Waits } else { OffCpuTime::AsRecorded };
                let reading =
                    ingest::Settings { off_cpu, timed: sampled.recordings[side].timed.clone(), ..self.reading.clone() };
                ingest::add_profile(
                    self.connection,
                    &Input::open(&sampled.recordings[side].file)?,
                    &naming,
                    &reading,
                    &|_| {},
                )?;
            }
        }
        Ok(series(self.name)
            .map(|series| (0..trial.sampled.len()).map(|position| name_of(&series, position)).collect()))
    }

    /// The rows come from the samples, and the change of the whole from the observations.
    fn diff(&self, trial: &Trial, [base, head]: &[Vec<String>; 2], settings: &Settings) -> Result<Diff> {
        let mut request = DiffRequest { by: settings.by, ..DiffRequest::new(base, head, None) };
        request.measure.scale = Scale::of(iterations(trial).map(|_| ITERATION));
        let rows =
            (!base.is_empty()).then(|| compare::diff(&jobs::snapshot_of(self.connection), &request)).transpose()?;
        let (namings, mut paired) = (&self.measurement.namings, trial.paired.clone());
        paired.layout_pct = judge::layout_effect_pct(&trial.rounds, &trial.crossed);
        // Uncommitted changes are of no commit.
        let commit =
            |naming: &Naming| naming.commit.clone().filter(|_| naming.labels.iter().all(|(key, _)| key != DIRTY));
        Ok(Diff {
            commits: namings.each_ref().map(commit),
            benchmark: Some(trial.name().to_owned()),
            testbed: Some(self.testbed.to_owned()),
            branch: namings[1].branch.clone(),
            ..Diff::of_paired(paired, rows, settings.by)
        })
    }

    /// Where the sides could not be given the same layouts, a small slowdown in code that only moved proves nothing.
    fn allow_for_layout(&self, trial: &Trial, diff: &mut Diff) -> Result<()> {
        let Linking::AsBuilt(why) = &self.measurement.linking else { return Ok(()) };
        let most_pct = if iterations(trial).is_some() { LAYOUT_IN_HARNESS_AT_MOST_PCT } else { LAYOUT_AT_MOST_PCT };
        let is_small = trial.paired.added_work().is_some_and(|cpu| cpu.change.pct < most_pct);
        let is_work = is_small && !trial.paired.is_mostly_waiting() && diff.has_samples;
        if !is_work || !compare::lies_in_moved_code(&jobs::snapshot_of(self.connection), diff)? {
            return Ok(());
        }
        let Some(paired) = &mut diff.paired else { return Ok(()) };
        // A slowdown that is within the limit passes whatever its cause.
        if trial.judgement().gate != Some(Gate::Passed) {
            paired.doubt = Some(format!(
                "the {:.1}% lies in machine code that only moved, so it may be due to layout, which was not varied because \
                 {why}; --as-built takes the figure as it is",
                diff.whole.pct
            ));
        }
        paired.doubt_slowdown();
        diff.whole = paired.changes[0].change;
        diff.wall = paired.change_of(&Metric::WALL_TIME).cloned();
        Ok(())
    }
}

/// The samples of all of a benchmark's runs are weighed for this many iterations.
fn iterations(trial: &Trial) -> Option<u64> {
    trial.sampled.first()?.round.readings[0].iterations
}

/// `runs` are those of the sampled rounds.
fn observations(trial: &Trial, runs: &[Vec<String>; 2]) -> Table {
    let columns = ["run", "side", "round", "cores", "layout", "metric", "value", "unit", "iterations", "judged"];
    let mut table = Table::new(&columns);
    let unsampled = trial.rounds.iter().chain(&trial.crossed).map(|round| (round, None));
    let sampled = trial.sampled.iter().enumerate().map(|(position, sampled)| (&sampled.round, Some(position)));
    for (number, (Round { cores, readings, layouts }, position)) in (1_i64..).zip(unsampled.chain(sampled)) {
        let is_judged =
            number as usize <= trial.rounds.len() && !(*cores == Cores::Shared && trial.paired.is_sharing_misleading);
        for (side, reading) in readings.iter().enumerate() {
            table.rows.extend(reading.values.iter().map(|(metric, value)| {
                vec![
                    position.map(|position| runs[side][position].as_str()).into(),
                    SIDES[side].into(),
                    number.into(),
                    cores.name().into(),
                    layouts.map(|layouts| layouts[side] as i64 + 1).into(),
                    metric.name.as_ref().into(),
                    Value::finite(*value),
                    metric.unit.as_ref().into(),
                    reading.iterations.map(|count| count as i64).into(),
                    i64::from(is_judged).into(),
                ]
            }));
        }
    }
    table
}
