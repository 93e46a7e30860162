//! Takes in the runs of another database, with all that it knows of their binaries.

mod binaries;
mod rename;
mod unite;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::new_run::{Naming, Outcome, Settings};
use super::{CommitTexts, coverage, derive};
use crate::import::input::Input;
use crate::model::{Map, interrupt};
use crate::store::coverage::read::FORMAT as GCOV;
use crate::store::identity::{RunKey, stem_of_default_name};
use crate::store::profile::{self, SampleWriter, StoredRun};
use crate::store::runs::{self, RunId, RunIdentity};
use crate::store::{self, Database, check, commits, comparisons, copy, counters, observations, remove, thinned};
use binaries::Binaries;

const SAMPLES_PER_BATCH: usize = 8192;

/// All runs and comparisons are taken in, or none.
pub fn ingest(database: &Database, input: &Input, naming: &Naming, settings: &Settings) -> Result<Vec<Outcome>> {
    ensure!(!input.cut_short, "is cut short");
    if database.is_at(&input.file().path) {
        // This migrates a file of an earlier format, and changes nothing else.
        let names = super::write(database, CommitTexts::LikeSource, runs::names)?;
        return Ok(names.into_iter().map(Outcome::AlreadyThere).collect());
    }
    let source = Database::read_only(&input.file().path)?;
    super::write(database, settings.commit_texts(), |connection| {
        // It is held only while this writer has its turn, and not through its commit, so that two
        // databases can take in each other's runs at once.
        let source = source.connection().unchecked_transaction()?;
        let with_source = !settings.sources.disabled;
        commits::learn(connection, commits::all(&source)?, with_source)?;
        let (outcomes, renamed) = take_all(connection, &source, naming, with_source)?;
        let options = comparisons::CopyOptions {
            replace: naming.replace,
            with_source,
            testbed: naming.host.clone(),
            benchmark: naming.benchmark.clone(),
        };
        for name in comparisons::names(&source)? {
            comparisons::copy(connection, &source, &name, &renamed, &options)?;
        }
        Ok(outcomes)
    })
}

/// Also returns the new name of each run that got one.
fn take_all(
    connection: &Connection,
    source: &Connection,
    naming: &Naming,
    with_source: bool,
) -> Result<(Vec<Outcome>, Map<String, String>)> {
    let offered = copy::identities(source)?;
    ensure!(naming.run.is_none() || offered.len() == 1, "--run names one run, but it holds {}", offered.len());
    let (mut new, mut known, mut outcomes) = (Vec::new(), Vec::new(), Vec::new());
    let (mut new_names, mut renamed) = (Vec::new(), Map::default());
    for (source_run, identity) in offered {
        let source_name = identity.name.clone();
        let key = key_as_named(RunKey::of(source, &source_name)?, naming);
        let mut identity = named(identity, naming)?;
        if naming.run.is_none() {
            identity.name = name_here(connection, &identity, &key)?;
        }
        let name = identity.name.clone();
        renamed.extend((name != source_name).then(|| (source_name.clone(), name.clone())));
        if let Some((run, _)) = runs::find(connection, &name)? {
            match (key.difference(&RunKey::of(connection, &name)?), naming.replace) {
                (None, true) => remove::run(connection, run)?,
                (Some(_), true) => remove::replaced_run(connection, &name)?,
                (None, false) => {
                    counters::copy(connection, run, source, source_run)?;
                    known.push(source_run);
                    outcomes.push(Outcome::AlreadyThere(name));
                    continue;
                }
                (Some(other), false) => {
                    bail!("a different run named {name} is there already ({other}); add --replace to replace it")
                }
            }
        }
        new.push((source_run, identity));
        new_names.push(source_name);
        outcomes.push(Outcome::Added(name));
    }
    let new_runs = new.iter().map(|(run, _)| *run).collect_vec();
    // A database that was taken in before was checked whole then, and that costs as much as the rest of the job.
    let faults = if known.is_empty() { check::faults(source)? } else { check::faults_of_runs(source, &new_names)? };
    if let Some(fault) = faults.first() {
        bail!("is damaged: {fault}");
    }
    let binaries = Binaries::take(connection, source, &new_runs, &known, with_source)?;
    for (source_run, identity) in new {
        interrupt::check()?;
        let run = runs::insert(connection, &identity)?;
        copy::provenance(connection, run, source, source_run)?;
        counters::copy(connection, run, source, source_run)?;
        observations::save(connection, run, &observations::load(source, source_run)?)?;
        let copied = match runs::metadata(source, source_run)?.format.as_str() {
            GCOV => coverage::copy(connection, run, source, source_run, with_source),
            _ => copy_sampled(connection, run, source, source_run, &binaries, with_source),
        };
        copied.and_then(|()| naming.apply(connection, run)).with_context(|| format!("run {}", identity.name))?;
    }
    remove::unused_binaries(connection)?;
    Ok((outcomes, renamed))
}

/// A default name may be taken by another run of the same bytes, where the flags or an earlier format tell them apart
/// and their names do not. Nobody chose that name, so the newcomer gets the one that its whole key gives.
fn name_here(connection: &Connection, identity: &RunIdentity, key: &RunKey) -> Result<String> {
    let name = &identity.name;
    let has_same_bytes = runs::find(connection, name)?.is_some_and(|(_, digest)| digest == key.digest);
    match stem_of_default_name(name) {
        Some(stem) if has_same_bytes && RunKey::of(connection, name)? != *key => {
            Ok(key.default_name(stem, &identity.labels))
        }
        _ => Ok(name.clone()),
    }
}

fn key_as_named(stored: RunKey, naming: &Naming) -> RunKey {
    let RunKey { digest, commit, branch, benchmark, host } = naming.key(&stored.digest);
    RunKey {
        digest,
        commit: commit.or(stored.commit),
        branch: branch.or(stored.branch),
        benchmark: benchmark.or(stored.benchmark),
        host: host.or(stored.host),
    }
}

/// What the flags say holds for every run, over what the other database says.
fn named(stored: RunIdentity, naming: &Naming) -> Result<RunIdentity> {
    let Naming { run, commit, branch, labels, .. } = naming.clone();
    let name = run.unwrap_or(stored.name);
    ensure!(!name.trim().is_empty(), "a run's name cannot be empty");
    Ok(RunIdentity {
        name,
        digest: stored.digest,
        commit: commit.or(stored.commit),
        branch: branch.or(stored.branch),
        labels: [stored.labels, labels].concat(),
    })
}

fn copy_sampled(
    connection: &Connection,
    run: RunId,
    source: &Connection,
    source_run: RunId,
    binaries: &Binaries,
    with_source: bool,
) -> Result<()> {
    let StoredRun { mut profile, modules, .. } = profile::load(source, source_run)?;
    profile.meta.no_source |= !with_source;
    let (mut writer, mut batch) = (SampleWriter::new(connection, run)?, Vec::with_capacity(SAMPLES_PER_BATCH));
    profile::for_each_sample(source, &runs::ranges(source, source_run)?, |sample| {
        batch.push(sample);
        if batch.len() == SAMPLES_PER_BATCH {
            interrupt::check()?;
            writer.write(&batch)?;
            batch.clear();
        }
        Ok(())
    })?;
    writer.write(&batch)?;
    writer.finish(&profile)?;
    profile::save_recorded(connection, run, &profile)?;
    let links = modules.iter().map(|link| binaries.link(link)).collect_vec();
    if profile.meta.is_thinned {
        let ids = modules.iter().zip(&links).map(|(theirs, ours)| [theirs.module, ours.module]).unique().collect_vec();
        store::modules::set_of_run(connection, run, &links)?;
        profile::set_epm_scope(connection, run, profile::epm_scope(source, source_run)?)?;
        copy::replace_derived_diagnostics(connection, run, &copy::diagnostics(source, source_run, true)?)?;
        return thinned::copy(source, connection, [source_run, run], &ids);
    }
    derive::from_stored(connection, run, &profile, links, profile::epm_scope(source, source_run)?)?;
    // A stored run no longer tells which mapping of a binary each sample was in, and its first diagnosis did.
    if modules.iter().all(|link| binaries.is_as_in_source(link)) {
        copy::replace_derived_diagnostics(connection, run, &copy::diagnostics(source, source_run, true)?)?;
    }
    Ok(())
}
