//! Resolves and sums stored runs again, when better files are found for their binaries.

use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Connection;

use super::derive::{self, Subject, Upgraded};
use crate::binary::sources::SourceFinder;
use crate::binary::{Binary, Locator};
use crate::model::facts::{EpmScope, Evidence, Module};
use crate::model::{BuildId, DiagnosticKind, IdSource, LocationIndex, ModuleRef, RecordedId, Set};
use crate::store::modules::{self, RunModule};
use crate::store::profile::{self, StoredRun};
use crate::store::runs::{self, RunId};
use crate::store::{remove, sums};

/// Looks for the binaries of stored runs again. `scope` replaces the one that each was ingested with.
pub fn symbolize(
    connection: &Connection,
    names: &[String],
    locator: &Locator,
    sources: &SourceFinder,
    scope: Option<EpmScope>,
) -> Result<()> {
    for name in names {
        let (run, digest) = runs::find(connection, name)?.ok_or_else(|| anyhow::anyhow!("no run named {name}"))?;
        let stored = profile::load(connection, run)?;
        if stored.modules.is_empty() {
            continue;
        }
        let known: Vec<Module> =
            stored.modules.iter().map(|link| modules::by_id(connection, link.module)).collect::<Result<_>>()?;
        let wanted: Vec<ModuleRef> =
            stored.modules.iter().zip(&known).map(|(link, module)| pinned(&link.recorded, module)).collect();
        let found = stored.modules.iter().zip(&known).zip(derive::find_all(&wanted, locator));
        let subjects =
            found.map(|((link, module), binary)| subject(connection, link, module, binary, locator, &digest));
        let subjects: Vec<_> = subjects.collect::<Result<_>>()?;
        let scope = scope.map_or_else(|| profile::epm_scope(connection, run), Ok)?;
        let upgraded = derive_again(connection, run, stored, &subjects, sources, scope)?;
        runs_that_use(connection, &upgraded, run, sources)?;
    }
    remove::unused_binaries(connection)
}

/// Brings every run but `except` in line with binaries that were upgraded.
pub fn runs_that_use(
    connection: &Connection,
    upgraded: &Upgraded,
    except: RunId,
    sources: &SourceFinder,
) -> Result<()> {
    let users: Vec<Vec<RunId>> =
        upgraded.keys().map(|&module| modules::runs_using(connection, module)).collect::<Result<_>>()?;
    for run in users.into_iter().flatten().filter(|&run| run != except).sorted().dedup() {
        let stored = profile::load(connection, run)?;
        let subject = |link: &RunModule| match upgraded.get(&link.module).filter(|binary| binary.is_found()) {
            Some(binary) => Subject { link: found_again(link, binary), binary: binary.clone() },
            None => Subject::stored(link.clone()),
        };
        let subjects: Vec<_> = stored.modules.iter().map(subject).collect();
        derive_again(connection, run, stored, &subjects, sources, profile::epm_scope(connection, run)?)?;
    }
    Ok(())
}

fn derive_again(
    connection: &Connection,
    run: RunId,
    stored: StoredRun,
    subjects: &[Subject],
    sources: &SourceFinder,
    scope: EpmScope,
) -> Result<Upgraded> {
    let StoredRun { mut profile, modules, resolved } = stored;
    // If a module now maps to a different stored binary, pass its old names on as descriptions, so that none is lost.
    let moved: Set<usize> =
        (0..modules.len()).filter(|&index| modules[index].module != subjects[index].link.module).collect();
    for (index, location) in
        profile.locations.iter().enumerate().filter(|(_, location)| moved.contains(&location.module.index()))
    {
        let (binary, place) = resolved.place(LocationIndex::new(index));
        debug_assert_eq!(location.position, place.position);
        profile.descriptions.insert(LocationIndex::new(index), resolved.binaries[binary].describe(place));
    }
    sums::clear(connection, run)?;
    derive::derive(connection, run, &profile, subjects, sources, scope)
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

fn subject(
    connection: &Connection,
    link: &RunModule,
    module: &Module,
    binary: Binary,
    locator: &Locator,
    digest: &str,
) -> Result<Subject> {
    let cannot_be_matched = module.code_hash.is_some() && binary.code.is_none() && module.short_id.is_none();
    let is_other_code = cannot_be_matched || binary.differs_from(module);
    let is_keyed = module.id_source != IdSource::Recording;
    if is_other_code || (!binary.is_found() && (module.evidence > Evidence::None || module.has_code)) {
        Ok(Subject::stored(link.clone()))
    } else if is_keyed && module.code_hash.is_some() {
        Ok(Subject { link: found_again(link, &binary), binary: Arc::new(binary) })
    } else {
        Subject::identified(connection, &link.recorded, binary, locator, digest)
    }
}

/// Updates a link after its binary was found. Findings that doubt its identity are kept, and those about missing files
/// are dropped.
fn found_again(link: &RunModule, binary: &Binary) -> RunModule {
    use DiagnosticKind::{BadDebugInfo, BinaryReplaced, BuildIdClash, BuildIdUnverified, MtimeMismatch};
    let kept = link
        .findings
        .iter()
        .filter(|finding| matches!(finding.kind, BuildIdUnverified | BuildIdClash | BinaryReplaced | MtimeMismatch));
    let fresh = binary.findings.iter().filter(|finding| finding.kind == BadDebugInfo);
    RunModule { findings: kept.chain(fresh).cloned().collect(), ..link.clone() }
}
