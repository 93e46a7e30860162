//! Matches another database's binaries to this one's, and stores the union of their facts.

use std::sync::Arc;

use anyhow::{Context, Result};
use itertools::Itertools;
use rusqlite::Connection;

use super::unite::{United, unite};
use crate::jobs::derive::{Sources, Upgraded};
use crate::jobs::refresh;
use crate::model::facts::{Changes, Counts, Evidence, Facts, FileIndex, Module, ModuleId};
use crate::model::{BuildId, DiagnosticKind, IdSource, Map, ModuleWarning, interrupt};
use crate::store::facts::{self, Depth, NewCode, NewText, StoredLists};
use crate::store::modules::{self, RunModule};
use crate::store::runs::RunId;
use crate::store::texts::Text;
use crate::store::{self, copy};
use crate::symbolize::identify::stored_with_id;

/// No run has this id.
const NO_RUN: RunId = RunId(0);

/// What became of the other database's binaries, by their ids there.
pub struct Binaries(Map<ModuleId, Taken>);

struct Taken {
    module: ModuleId,
    clash: Option<ModuleWarning>,
    /// Whether the binary's names, lines or source text here differ from those in the other database.
    differs: bool,
}

/// The row in this database, if any, that a binary of the other database matches.
struct Counterpart {
    stored: Option<Module>,
    /// The other database's row, under the key that it gets here.
    offered: Module,
    clash: Option<ModuleWarning>,
}

impl Binaries {
    /// Copies the binaries of `new` runs. Those of `known` runs are used only to improve binaries that this database
    /// has already.
    pub fn take(
        connection: &Connection,
        source: &Connection,
        new: &[RunId],
        known: &[RunId],
        with_source: bool,
    ) -> Result<Self> {
        let mut links = Vec::new();
        for (runs, is_needed) in [(new, true), (known, false)] {
            for &run in runs {
                links.extend(modules::of_run(source, run)?.into_iter().map(|link| (link, is_needed)));
            }
        }
        let (mut taken, mut upgraded) = (Map::default(), Upgraded::default());
        let links = links.into_iter().unique_by(|(link, _)| link.module).sorted_by_key(|(link, _)| link.module);
        for (link, is_needed) in links {
            interrupt::check()?;
            let original = modules::by_id(source, link.module)?;
            let Counterpart { stored, offered, clash } = counterpart(connection, original.clone())?;
            let ours = match stored {
                Some(ours) if !is_needed && !could_improve(connection, &ours, source, &original)? => continue,
                Some(module) => facts::load(connection, module, Depth::Whole)?,
                None if is_needed => Facts::new(Module { id: modules::next_id(connection)?, ..blank(&offered) }),
                None => continue,
            };
            let (module, stored_files) = (ours.module.id, ours.files.len());
            let mut theirs = Facts { module: offered, ..facts::load(source, original.clone(), Depth::Whole)? };
            theirs
                .files
                .iter_mut()
                .filter(|_| !with_source)
                .for_each(|file| (file.has_text, file.is_doubtful) = (false, false));
            let mut united = unite(ours, theirs, &link.recorded)?;
            save(connection, &mut united, stored_files, source, &original).with_context(|| original.name.clone())?;
            upgraded.extend(united.alters_ours.then(|| (module, Arc::default())));
            let differs =
                united.alters_theirs || clash.is_some() || !with_source || united.facts.module.name != original.name;
            taken.insert(link.module, Taken { module, clash, differs });
        }
        refresh::runs_that_use(connection, &upgraded, NO_RUN, Sources::default())?;
        Ok(Self(taken))
    }

    /// Translates a copied run's link to a binary into this database's ids.
    pub fn link(&self, theirs: &RunModule) -> RunModule {
        let Taken { module, clash, .. } = &self.0[&theirs.module];
        let warnings = theirs.warnings.iter().chain(clash).cloned().collect();
        RunModule { module: *module, warnings, recorded: theirs.recorded.clone() }
    }

    pub fn is_as_in_source(&self, theirs: &RunModule) -> bool {
        !self.0[&theirs.module].differs
    }
}

/// Whether their facts about a binary may give the runs that are here better names, code or source.
fn could_improve(connection: &Connection, ours: &Module, source: &Connection, theirs: &Module) -> Result<bool> {
    let texts = |connection, module: &Module| copy::files_with_text(connection, module.id);
    let qualities = |it: &Module| {
        [it.evidence as i64, it.has_code.into(), it.has_inlines.into(), it.has_lines.into(), it.settled.into()]
    };
    let mut pairs = qualities(theirs).into_iter().zip(qualities(ours));
    Ok(pairs.any(|(theirs, ours)| theirs > ours) || !texts(source, theirs)?.is_subset(&texts(connection, ours)?))
}

/// Matches by the rules of an ingest: a padded build-id matches the whole one, and different code under a stored
/// build-id gets a key of its own.
fn counterpart(connection: &Connection, offered: Module) -> Result<Counterpart> {
    let stored = match offered.short_id.as_ref().and_then(|_| BuildId::from_hex(&offered.key)) {
        Some(id) => stored_with_id(connection, &id, offered.evidence > Evidence::None || offered.has_code)?,
        None => modules::by_key(connection, &offered.key)?,
    };
    let stored_hash = stored.as_ref().and_then(|stored| stored.code_hash.as_ref());
    let Some(hash) = offered.code_hash.as_ref().filter(|&hash| stored_hash.is_some_and(|stored| stored != hash)) else {
        return Ok(Counterpart { stored, offered, clash: None });
    };
    let (name, id) = (offered.path.as_ref().unwrap_or(&offered.name), &offered.key);
    let message =
        format!("{name} has the build-id {id} of other code in this database, and is kept apart by a hash of its own");
    let offered = Module { key: format!("code:{hash}"), short_id: None, id_source: IdSource::Code, ..offered.clone() };
    let clash = Some(ModuleWarning::new(DiagnosticKind::BuildIdClash, message));
    Ok(Counterpart { stored: modules::by_key(connection, &offered.key)?, offered, clash })
}

/// The same binary, with nothing known about its contents.
fn blank(module: &Module) -> Module {
    Module {
        evidence: Evidence::None,
        has_symbols: false,
        has_lines: false,
        has_inlines: false,
        has_code: false,
        ..module.clone()
    }
}

fn save(
    connection: &Connection,
    united: &mut United,
    stored_files: usize,
    source: &Connection,
    original: &Module,
) -> Result<()> {
    if !united.adds_anything {
        return Ok(());
    }
    let text = |&file: &FileIndex| {
        let path = &united.facts.files[file.index()].path;
        let text = copy::text(source, original.id, path).with_context(|| format!("the text of {path} is missing"))?;
        anyhow::Ok(NewText { file, text: Text::new(text) })
    };
    let texts: Vec<_> = united.their_texts.iter().sorted().map(text).try_collect()?;
    let lines = copy::source_lines(source, original.id)?.into_iter();
    let lines =
        lines.filter_map(|(file, line)| Some((*united.their_files.get(file.index())?, line))).sorted().collect();
    let (stored, compilers) =
        (Counts { files: stored_files, ..Counts::default() }, copy::compilers(source, original.id)?);
    let code = NewCode::take(&mut united.facts, StoredLists::default());
    facts::save(
        connection,
        &united.facts,
        &Changes { is_reset: true, stored, lines, compilers, ..Changes::default() },
        &code,
        &texts,
    )?;
    store::save_repo_files(connection, &united.facts)
}
