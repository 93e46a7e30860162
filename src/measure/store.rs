//! Stores a measurement as ordinary runs, with their comparison.

use anyhow::{Result, ensure};

use super::ab::Measurement;
use crate::binary::sources::SourcePaths;
use crate::compare::rounds::{CORES, Cores, ROUND, TIMED_OUT};
use crate::compare::{self, By, Comparison, DiffRequest, EditedFile};
use crate::import::OffCpuTime;
use crate::import::input::Input;
use crate::jobs::ingest::{self, Naming, Settings};
use crate::jobs::{self};
use crate::snapshot::Snapshot;
use crate::snapshot::selector::SERIES;
use crate::store::{Database, comparisons, remove, runs};

pub struct Names {
    /// The comparison's. By default it is made from the time.
    pub name: Option<String>,
    pub replace: bool,
    /// What the runs of each side have in common.
    pub sides: [Naming; 2],
}

/// The series that hold a comparison's runs.
fn series(name: &str) -> [String; 2] {
    [format!("{name}-base"), format!("{name}-head")]
}

fn is_taken(snapshot: &Snapshot<'_>, name: &str) -> Result<bool> {
    let sql = "SELECT 1 FROM comparisons WHERE comparison = ?1 UNION ALL SELECT 1 FROM runs WHERE series IN (?2, ?3) OR run IN (?2, ?3)";
    let [base, head] = series(name);
    snapshot.exists(sql, [name, &base, &head])
}

pub fn ensure_name_is_free(snapshot: &Snapshot<'_>, name: &str) -> Result<()> {
    ensure!(!is_taken(snapshot, name)?, "the name {name} is taken; choose another --save, or add --replace");
    Ok(())
}

/// All of it lands in one transaction. Returns the comparison and its name.
pub fn store(
    database: &Database,
    measurement: &Measurement,
    names: &Names,
    sources: SourcePaths,
    edited_files: Vec<EditedFile>,
    by: By,
) -> Result<(Comparison, String)> {
    let settings = Settings { search: measurement.search.clone(), sources, ..Settings::default() };
    jobs::write(database, settings.commit_texts(), |connection| {
        let snapshot = jobs::snapshot_of(connection);
        let name = names.name.clone().map_or_else(|| free_name(&snapshot), Ok)?;
        let series = series(&name);
        if names.replace {
            for old in [snapshot.series(&series[0])?, snapshot.series(&series[1])?].concat() {
                remove::run(connection, runs::id(connection, &old)?)?;
            }
        } else {
            ensure_name_is_free(&snapshot, &name)?;
        }
        let mut sides: [Vec<String>; 2] = Default::default();
        let shared = measurement.rounds.shared.iter().map(|round| (Cores::Shared, OffCpuTime::AsRecorded, round));
        let solo = measurement.rounds.solo.iter().map(|round| (Cores::All, OffCpuTime::Waits, round));
        // The shared rounds go last, so that the latest run is one whose only event is CPU time.
        for (number, (cores, off_cpu, round)) in (1..).zip(solo.chain(shared)) {
            for (side, recording) in round.iter().enumerate() {
                let (mut naming, run) = (names.sides[side].clone(), format!("{}-{number}", series[side]));
                let labels = [
                    (SERIES, series[side].clone()),
                    (ROUND, format!("{name}-{number}")),
                    (CORES, cores.name().to_owned()),
                ];
                naming.labels.extend(labels.map(|(key, value)| (key.to_owned(), value)));
                if measurement.rounds.is_timed_out {
                    naming.labels.extend([(TIMED_OUT.0.to_owned(), TIMED_OUT.1.to_owned())]);
                }
                (naming.run, naming.usage) = (Some(run.clone()), Some(recording.usage));
                ingest::add_profile(
                    connection,
                    &Input::open(&recording.file)?,
                    &naming,
                    &Settings { off_cpu, ..settings.clone() },
                    &|_| {},
                )?;
                sides[side].push(run);
            }
        }
        if names.replace {
            remove::unused_binaries(connection)?;
        }
        let request = DiffRequest { by, ..DiffRequest::new(&sides[0], &sides[1], None) };
        let edited_files = if settings.sources.disabled { Vec::new() } else { edited_files };
        let comparison =
            Comparison { edited_files, ..compare::compare(&snapshot, [&series[0], &series[1]], &request)? };
        comparisons::save(connection, &name, &comparison.stored(&snapshot)?, true)?;
        Ok((comparison, name))
    })
}

fn free_name(snapshot: &Snapshot<'_>) -> Result<String> {
    let mut time = jiff::Timestamp::now();
    loop {
        let name = time.strftime("ab-%Y%m%d-%H%M%S").to_string();
        if !is_taken(snapshot, &name)? {
            return Ok(name);
        }
        time += std::time::Duration::from_secs(1);
    }
}
