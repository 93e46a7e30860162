//! Resolves and sums stored runs again, when better files are found for their binaries.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::derive::{self, LocatedModule, Sources, Upgraded};
use crate::binary::{Binary, Locator};
use crate::model::facts::{EpmScope, Evidence, Module, ModuleId};
use crate::model::{
    BuildId, DiagnosticKind, IdSource, LocationIndex, ModuleKind, ModuleRef, ModuleWarning, RecordedId, Set, interrupt,
};
use crate::store::modules::{self, RunModule};
use crate::store::profile::{self, StoredRun};
use crate::store::runs::{self, RunId};
use crate::store::{copy, facts, remove, sums};

/// Looks for the binaries of stored runs again. `scope` replaces the one that each was ingested with.
/// Returns the runs that something new was found for.
pub fn symbolize(
    connection: &Connection,
    names: &[String],
    locator: &Locator,
    sources: Sources<'_>,
    scope: Option<EpmScope>,
) -> Result<Set<String>> {
    let mut renewed = Set::default();
    // The links for which the files at hand are known to add nothing. Repeats have the same ones.
    let mut exhausted: Set<(ModuleId, ModuleRef, Vec<ModuleWarning>, bool)> = Set::default();
    let key = |link: &RunModule, no_source: bool| {
        let recorded = ModuleRef { recorded_before: None, load_address: None, ..link.recorded.clone() };
        (link.module, recorded, link.warnings.clone(), no_source)
    };
    for name in names {
        interrupt::check()?;
        let (run, digest) = runs::find(connection, name)?.ok_or_else(|| anyhow::anyhow!("no run named {name}"))?;
        let (links, stored_scope) = (modules::of_run(connection, run)?, profile::epm_scope(connection, run)?);
        let meta = runs::metadata(connection, run)?;
        if let Some(repository) = sources.repository.filter(|_| links.is_empty()) {
            renewed.extend(super::coverage::locate_files(connection, run, repository)?.then_some(run));
        }
        if links.is_empty() || meta.is_thinned {
            continue;
        }
        let sources = Sources { texts: sources.texts.filter(|_| !meta.no_source), ..sources };
        let (scope, locate_all) =
            (scope.unwrap_or(stored_scope), |links| located_modules(connection, links, locator, &digest));
        let open = links.iter().filter(|link| !exhausted.contains(&key(link, meta.no_source))).cloned().collect_vec();
        let mut is_renewed = scope != stored_scope;
        for (link, located) in open.iter().zip(locate_all(&open)?) {
            if adds_anything(connection, link, &located, sources)? {
                is_renewed = true;
            } else {
                exhausted.insert(key(link, meta.no_source));
            }
        }
        if is_renewed {
            let (stored, located_modules) = (profile::load(connection, run)?, locate_all(&links)?);
            let upgraded = derive_again(connection, run, stored, &located_modules, sources, scope)?;
            renewed.extend(runs_that_use(connection, &upgraded, run, sources)?.into_iter().chain([run]));
        }
    }
    remove::unused_binaries(connection)?;
    let renewed = copy::identities(connection)?.into_iter().filter(|(run, _)| renewed.contains(run));
    Ok(renewed.map(|(_, identity)| identity.name).collect())
}

fn located_modules(
    connection: &Connection,
    links: &[RunModule],
    locator: &Locator,
    digest: &str,
) -> Result<Vec<LocatedModule>> {
    let known: Vec<Module> = links.iter().map(|link| modules::by_id(connection, link.module)).try_collect()?;
    let wanted = links.iter().zip(&known).map(|(link, module)| pinned(&link.recorded, module)).collect_vec();
    let found = links.iter().zip(&known).zip(derive::find_all(&wanted, locator));
    found.map(|((link, module), binary)| located(connection, link, module, binary, locator, digest)).collect()
}

/// Whether the files that were found for a run's binary may change anything that is stored.
fn adds_anything(
    connection: &Connection,
    link: &RunModule,
    located: &LocatedModule,
    sources: Sources<'_>,
) -> Result<bool> {
    let (stored, binary) = (modules::by_id(connection, link.module)?, &located.binary);
    let (evidence, is_whole) = (binary.evidence(), stored.settled && (stored.has_inlines || !stored.has_lines));
    let is_better = evidence > stored.evidence
        || evidence == stored.evidence && evidence > Evidence::None && !is_whole
        || binary.code.is_some() && !stored.has_code
        || binary.all_symbols && evidence == stored.evidence && facts::symbol_blocks::exist(connection, link.module)?;
    let built = binary.dwarf.as_ref().or(binary.image.as_ref()).and_then(|file| file.modified);
    let has_text = |(path, is_doubtful): &(String, bool)| {
        sources
            .texts
            .and_then(|texts| texts.find(path))
            .is_some_and(|found| !is_doubtful || built.is_some_and(|built| found.modified <= Some(built)))
    };
    Ok(is_better
        || (located.link.module, &located.link.warnings) != (link.module, &link.warnings)
        || sources.place_in_repository(&mut facts::files(connection, link.module)?).is_some()
        || copy::files_wanting_text(connection, link.module)?.iter().any(has_text))
}

/// Brings every run but `except` in line with binaries that were upgraded, and returns those runs.
pub fn runs_that_use(
    connection: &Connection,
    upgraded: &Upgraded,
    except: RunId,
    sources: Sources<'_>,
) -> Result<Vec<RunId>> {
    let users: Vec<Vec<RunId>> =
        upgraded.keys().map(|&module| modules::runs_using(connection, module)).collect::<Result<_>>()?;
    let users = users.into_iter().flatten().filter(|&run| run != except).sorted().dedup().collect_vec();
    for &run in &users {
        if runs::metadata(connection, run)?.is_thinned {
            continue;
        }
        let stored = profile::load(connection, run)?;
        let located = |link: &RunModule| match upgraded.get(&link.module).filter(|binary| binary.is_found()) {
            Some(binary) => LocatedModule { link: found_again(link, binary), binary: binary.clone() },
            None => LocatedModule::stored(link.clone()),
        };
        let located_modules: Vec<_> = stored.modules.iter().map(located).collect();
        derive_again(connection, run, stored, &located_modules, sources, profile::epm_scope(connection, run)?)?;
    }
    Ok(users)
}

fn derive_again(
    connection: &Connection,
    run: RunId,
    stored: StoredRun,
    located_modules: &[LocatedModule],
    sources: Sources<'_>,
    scope: EpmScope,
) -> Result<Upgraded> {
    let StoredRun { mut profile, modules, resolved } = stored;
    // If a module now maps to a different stored binary, pass its old names on as descriptions, so that none is lost.
    let moved: Set<usize> =
        (0..modules.len()).filter(|&index| modules[index].module != located_modules[index].link.module).collect();
    for (index, location) in
        profile.locations.iter().enumerate().filter(|(_, location)| moved.contains(&location.module.index()))
    {
        let (binary, place) = resolved.place(LocationIndex::new(index));
        debug_assert_eq!(location.position, place.position);
        profile.descriptions.insert(LocationIndex::new(index), resolved.binaries[binary].describe(place));
    }
    sums::clear(connection, run)?;
    derive::derive(connection, run, &profile, located_modules, sources, scope)
}

/// The module to search for. If its build-id was read from the file at ingest, the file found now must have that id
/// too.
fn pinned(recorded: &ModuleRef, module: &Module) -> ModuleRef {
    let stored_id = module.short_id.as_ref().and_then(|_| BuildId::from_hex(&module.key));
    let is_other = |id: &BuildId| recorded.id.as_ref().is_none_or(|own| !own.id.matches(id));
    match stored_id.filter(is_other) {
        Some(id) => ModuleRef { id: Some(RecordedId { id, source: IdSource::File }), ..recorded.clone() },
        None => recorded.clone(),
    }
}

fn located(
    connection: &Connection,
    link: &RunModule,
    module: &Module,
    binary: Binary,
    locator: &Locator,
    digest: &str,
) -> Result<LocatedModule> {
    let cannot_be_matched = module.code_hash.is_some() && binary.code.is_none() && module.short_id.is_none();
    let is_other_code = cannot_be_matched || binary.differs_from(module);
    let is_keyed = module.id_source != IdSource::Recording;
    // Its key may be a hash of its names, which only the recording has.
    let is_only_names = link.recorded.kind == ModuleKind::Described && !binary.is_found();
    if is_other_code || is_only_names || (!binary.is_found() && (module.evidence > Evidence::None || module.has_code)) {
        Ok(LocatedModule::stored(link.clone()))
    } else if is_keyed && module.code_hash.is_some() {
        Ok(LocatedModule { link: found_again(link, &binary), binary: Arc::new(binary) })
    } else {
        LocatedModule::identified(connection, &link.recorded, binary, locator, digest)
    }
}

/// Updates a link after its binary was found. Warnings that doubt its identity are kept, and those about missing files
/// are dropped.
fn found_again(link: &RunModule, binary: &Binary) -> RunModule {
    use DiagnosticKind::{BadDebugInfo, BinaryReplaced, BuildIdClash, BuildIdUnverified, MtimeMismatch};
    let kept = link
        .warnings
        .iter()
        .filter(|warning| matches!(warning.kind, BuildIdUnverified | BuildIdClash | BinaryReplaced | MtimeMismatch));
    let fresh = binary.warnings.iter().filter(|warning| warning.kind == BadDebugInfo);
    RunModule { warnings: kept.chain(fresh).cloned().collect(), ..link.clone() }
}
