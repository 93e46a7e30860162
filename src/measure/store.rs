//! Stores a measurement: its observations, its sampled rounds as ordinary runs, and the comparison.

use anyhow::{Result, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::ab::{Settings, Stored};
use super::trial::Trial;
use crate::compare::judge::{Cores, Round};
use crate::compare::rounds::{CORES, ROUND};
use crate::compare::suite::SuiteNotes;
use crate::compare::{self, Comparison, Diff, DiffRequest, EditedFile, Question, Scale};
use crate::import::OffCpuTime;
use crate::import::input::Input;
use crate::jobs;
use crate::jobs::ingest::{self, Naming};
use crate::model::{Table, Value, interrupt};
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::snapshot::{Location, Snapshot};
use crate::store::{Database, comparisons, remove};

/// The label, with its value, of the runs of a measurement that went on until its time was spent.
const OUT_OF_TIME: (&str, &str) = ("stopped_by", "max-time");
/// The label that says how many iterations a sampled run of a harness's benchmark stands for.
const ITERATION: &str = "iteration";
const SIDES: [&str; 2] = ["base", "head"];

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
    pub edited_files: Vec<EditedFile>,
    pub warnings: Vec<String>,
    /// `None` for a plain command.
    pub notes: Option<SuiteNotes>,
}

impl Measurement {
    pub fn of(trials: Vec<Trial>, warnings: Vec<String>, settings: &Settings) -> Self {
        let namings = [Naming { branch: None, ..settings.naming.clone() }, settings.naming.clone()];
        Self { trials, namings, edited_files: Vec::new(), warnings, notes: None }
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
            diffs.push(writer.diff(trial, &writer.add_runs(trial)?, settings)?);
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
        Ok(Stored { name, comparison })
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
        let name_of =
            |series: &str, position: usize| format!("{series}-{tag:08x}-{}", trial.rounds.len() + position + 1);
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
        let namings = &self.measurement.namings;
        // Uncommitted changes are of no commit.
        let commit =
            |naming: &Naming| naming.commit.clone().filter(|_| naming.labels.iter().all(|(key, _)| key != DIRTY));
        Ok(Diff {
            commits: namings.each_ref().map(commit),
            benchmark: Some(trial.name().to_owned()),
            testbed: Some(self.testbed.to_owned()),
            branch: namings[1].branch.clone(),
            ..Diff::of_paired(trial.paired.clone(), rows, settings.by)
        })
    }
}

/// The samples of all of a benchmark's runs are weighed for this many iterations.
fn iterations(trial: &Trial) -> Option<u64> {
    trial.sampled.first()?.round.readings[0].iterations
}

/// `runs` are those of the sampled rounds.
fn observations(trial: &Trial, runs: &[Vec<String>; 2]) -> Table {
    let columns = ["run", "side", "round", "cores", "metric", "value", "unit", "iterations", "judged"];
    let mut table = Table::new(&columns);
    let unsampled = trial.rounds.iter().map(|round| (round, None));
    let sampled = trial.sampled.iter().enumerate().map(|(position, sampled)| (&sampled.round, Some(position)));
    for (number, (Round { cores, readings }, position)) in (1_i64..).zip(unsampled.chain(sampled)) {
        let is_judged = position.is_none() && !(*cores == Cores::Shared && trial.paired.is_sharing_misleading);
        for (side, reading) in readings.iter().enumerate() {
            table.rows.extend(reading.values.iter().map(|(metric, value)| {
                vec![
                    position.map(|position| runs[side][position].as_str()).into(),
                    SIDES[side].into(),
                    number.into(),
                    cores.name().into(),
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
