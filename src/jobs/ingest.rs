//! One profile becomes one run.

use std::path::Path;
use std::sync::mpsc;

use anyhow::{Context, Result, bail, ensure};
use rusqlite::Connection;

use super::derive::Sources;
use super::new_run::add_run;
pub use super::new_run::{Naming, Outcome, Settings, SideCounters};
use super::{counters, coverage, derive, pool, refresh, results};
use crate::binary::sources::SourceFinder;
use crate::binary::{Locator, SearchPaths};
use crate::format::detect::Format;
use crate::import::{self, input::Input};
use crate::model::{Diagnostic, DiagnosticKind, Profile, ProfileBuilder, Sample};
use crate::store::profile::{self, SampleWriter};
use crate::store::runs::{self, RunId};
use crate::store::{Database, commits, modules, remove};
use crate::symbolize;

const BATCHES_IN_FLIGHT: usize = 32;

/// How far an ingest has come.
pub enum Progress {
    /// This many further bytes of the input were read.
    Read(u64),
    Resolving,
}

pub fn ingest(
    database: &Database,
    input: &Input,
    naming: &Naming,
    settings: &Settings,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Vec<Outcome>> {
    let is_counters = matches!(input.format, Format::Counters(_));
    ensure!(is_counters || naming.into.is_none(), "is a profile, and --into takes only counters of perf stat or sar");
    if input.format == Format::Database {
        return pool::ingest(database, input, naming, settings);
    }
    let add = |connection: &Connection| match (input.format, &naming.into) {
        (Format::Counters(format), Some(selector)) => {
            let joined = counters::join(connection, (input, format), selector, naming, settings, None)?;
            Ok(joined.into_iter().map(Outcome::Added).collect())
        }
        (Format::Counters(format), None) => counters::add_runs(connection, input, format, naming, settings),
        (Format::Results(form), _) => results::add_runs(connection, input, form, naming),
        _ => {
            let outcome @ (Outcome::Added(run) | Outcome::AlreadyThere(run)) =
                &add_profile(connection, input, naming, settings, progress)?;
            for SideCounters { file, started } in &naming.side_counters {
                let side = Input::open(file).with_context(|| file.display().to_string())?;
                let Format::Counters(format) = side.format else { bail!("{} holds no counters", file.display()) };
                counters::join(connection, (&side, format), run, &Naming::default(), settings, *started)
                    .with_context(|| file.display().to_string())?;
            }
            Ok(vec![outcome.clone()])
        }
    };
    super::write(database, settings.commit_texts(), |connection| {
        let outcomes = add(connection);
        input.ensure_unchanged().and(outcomes)
    })
}

/// The same within a transaction, for anything but a database or counters.
pub fn add_profile(
    connection: &Connection,
    input: &Input,
    naming: &Naming,
    settings: &Settings,
    progress: &(dyn Fn(Progress) + Sync),
) -> Result<Outcome> {
    let sources = SourceFinder::new(settings.sources.clone());
    add_run(connection, naming, &input.stem, &input.digest, |run| {
        if naming.replace && sources.is_disabled() {
            remove::unused_source(connection)?;
            naming.commit.iter().try_for_each(|sha| commits::remove_author_and_subject(connection, sha))?;
        }
        if input.format == Format::Gcov {
            coverage::ingest(connection, run, input, &sources)?;
            coverage::locate_files(connection, run, &settings.repository)?;
            return if sources.is_disabled() { runs::hide_source(connection, run) } else { Ok(()) };
        }
        let locator = Locator::new(with_surroundings(&settings.search, input))?;
        let on_read = |bytes: u64| progress(Progress::Read(bytes));
        let context = import::Context {
            off_cpu: settings.off_cpu,
            timed: &settings.timed,
            locator: &locator,
            simpleperf: &settings.simpleperf,
            progress: &on_read,
        };
        let finders = Sources { texts: Some(&sources), repository: Some(&settings.repository) };
        let upgraded =
            locator.with_prefetch(&modules::short_keys_with_symbols(connection)?, symbolize::hash_ahead, || {
                let profile = write_profile(connection, run, |builder| {
                    read(input, &context, builder)?;
                    builder.meta().no_source = sources.is_disabled();
                    Ok(())
                })?;
                progress(Progress::Resolving);
                let located_modules = derive::located_modules(connection, &profile, &locator, &input.digest)?;
                derive::derive(connection, run, &profile, &located_modules, finders, settings.epm)
            })?;
        refresh::runs_that_use(connection, &upgraded, run, finders).map(drop)
    })
}

/// Binaries may have come along with the profile: beside it, in its archive, or in the one that `perf archive` made of it.
fn with_surroundings(search: &SearchPaths, input: &Input) -> SearchPaths {
    let mut search = search.clone();
    let archive = input.origin.as_ref().map(|path| path.with_added_extension("tar.bz2")).filter(|path| path.is_file());
    search.debug_dirs.extend(archive.into_iter().chain(input.unpacked.clone()));
    search.beside_profile = input.origin.as_deref().and_then(Path::parent).map(Path::to_owned);
    search
}

fn read(input: &Input, context: &import::Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    import::read(input, context, builder)?;
    let meta = builder.meta();
    meta.recorded_at = meta.recorded_at.or(input.modified).or_else(|| Some(jiff::Timestamp::now()));
    if input.cut_short && !std::mem::replace(&mut meta.partial, true) {
        builder.diagnose(
            DiagnosticKind::PartialRecording,
            None,
            0,
            "the compressed file is cut short; what came before that point was kept",
        );
    }
    Ok(())
}

/// Has `build` make a profile on another thread while this one writes its samples, then writes the
/// rest that needs no binary. [`derive::derive`] must follow.
pub fn write_profile(
    connection: &Connection,
    run: RunId,
    build: impl FnOnce(&mut ProfileBuilder<'_>) -> Result<()> + Send,
) -> Result<Profile> {
    let mut writer = SampleWriter::new(connection, run)?;
    let (sender, batches) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
    let mut profile = std::thread::scope(|threads| {
        let builder = threads.spawn(move || {
            let mut send = move |batch| sender.send(batch).context("the writer stopped");
            let mut builder = ProfileBuilder::new(&mut send);
            build(&mut builder)?;
            builder.finish()
        });
        let written = batches.into_iter().try_for_each(|batch: Vec<Sample>| writer.write(&batch));
        let built = builder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        written.and(built)
    })?;
    if profile.stacks.is_empty() && profile.diagnostics.iter().all(|known| known.kind != DiagnosticKind::NoSamples) {
        let message = "the profile has no samples".to_owned();
        profile.diagnostics.push(Diagnostic { kind: DiagnosticKind::NoSamples, module: None, count: 0, message });
    }
    writer.finish(&profile)?;
    profile::save_recorded(connection, run, &profile)?;
    Ok(profile)
}
