//! Writes all of a run that depends on its binaries: their facts, its stacks, its sums and its diagnostics.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, mpsc};

use anyhow::Result;
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use crate::binary::sources::SourceFinder;
use crate::binary::{Binary, Locator};
use crate::git::RepoFiles;
use crate::model::facts::{EpmScope, Facts, ModuleId, PlaceIndex, SourceFile};
use crate::model::sums::Resolved;
use crate::model::{Location, LocationIndex, Map, ModuleKind, ModuleRef, Position, Profile};
use crate::store;
use crate::store::facts::{self, Depth};
use crate::store::modules::{self, RunModule};
use crate::store::runs::RunId;
use crate::store::texts;
use crate::symbolize::costs::save_costs_after;
use crate::symbolize::identify::{ModuleDescription, identify};
use crate::symbolize::{self, Request, Update, WantedPosition};

/// A binary with more instructions than this is saved before the costs are summed, to free their memory for that.
const MANY_INSTRUCTIONS: usize = 200_000;

/// One of a profile's modules, with its row in the store and the files that were found for it.
pub struct LocatedModule {
    pub link: RunModule,
    pub binary: Arc<Binary>,
}

/// The binaries whose facts changed in a way that affects other stored runs, each with the files that were found for
/// it.
pub type Upgraded = Map<ModuleId, Arc<Binary>>;

impl LocatedModule {
    /// A stored module, with no files: its stored facts are all there is.
    pub fn stored(link: RunModule) -> Self {
        Self { link, binary: Arc::default() }
    }

    pub fn identified(
        connection: &Connection,
        reference: &ModuleRef,
        binary: Binary,
        locator: &Locator,
        digest: &str,
    ) -> Result<Self> {
        let recorded = locator.recorded_id(reference);
        let (module, clash) = identify(
            connection,
            &ModuleDescription { reference, recorded: recorded.clone(), binary: &binary, recording_digest: digest },
        )?;
        let warnings = binary.warnings.iter().cloned().chain(clash).collect();
        let link = RunModule { module: module.id, recorded: ModuleRef { id: recorded, ..reference.clone() }, warnings };
        Ok(Self { link, binary: Arc::new(binary) })
    }
}

/// Finds and identifies a new run's modules.
pub fn located_modules(
    connection: &Connection,
    profile: &Profile,
    locator: &Locator,
    digest: &str,
) -> Result<Vec<LocatedModule>> {
    // Give small binaries the lowest ids. They are resolved and written first, so SQLite can then append the rows of
    // the large ones. The sort is stable, so of two binaries with one build-id the first keeps it.
    let size_class = |binary: &Binary| {
        binary.code.as_ref().map_or(0, |code| (code.size() >> 20).checked_ilog2().map_or(0, |log| log + 1))
    };
    let found =
        find_all(&profile.modules, locator).into_iter().enumerate().sorted_by_key(|(_, binary)| size_class(binary));
    let by_module = (0..profile.locations.len()).into_group_map_by(|&at| profile.locations[at].module.index());
    let identify = |(index, binary): (usize, Binary)| {
        let names = by_module.get(&index).and_then(|locations| digest_of_names(profile, index, locations));
        Ok((
            index,
            LocatedModule::identified(
                connection,
                &profile.modules[index],
                binary,
                locator,
                names.as_deref().unwrap_or(digest),
            )?,
        ))
    };
    let located_modules: Vec<_> = found.map(identify).collect::<Result<_>>()?;
    Ok(located_modules.into_iter().sorted_by_key(|(index, _)| *index).map(|(_, located)| located).collect())
}

/// A module that is nothing but names is the same in every recording with those names, so their hash can key it.
/// Not so if its frames have files, whose text may differ.
fn digest_of_names(profile: &Profile, module: usize, locations: &[usize]) -> Option<String> {
    let hash = |&at: &usize| {
        let frames = &profile.descriptions.get(&LocationIndex::new(at))?.frames;
        let is_bare = frames.iter().all(|frame| frame.with_position_in_name().file.is_none());
        let Position::Described(hash) = profile.locations[at].position else { return None };
        (is_bare && profile.modules[module].kind == ModuleKind::Described).then_some(hash.to_le_bytes())
    };
    let hashes: Vec<_> = locations.iter().map(hash).collect::<Option<_>>()?;
    Some(texts::hash(&hashes.into_iter().sorted_unstable().flatten().collect_vec()))
}

/// Looks for each module's files.
pub fn find_all(modules: &[ModuleRef], locator: &Locator) -> Vec<Binary> {
    let find = |module: &ModuleRef| {
        let binary = locator.find(module);
        // Compute and cache both hashes now, while the work is parallel.
        rayon::join(|| binary.code.as_ref().map(|code| code.hash()), || binary.names_hash());
        binary.release();
        binary
    };
    modules.par_iter().map(find).collect()
}

/// Where to learn more about source files than is stored. By default, nowhere.
#[derive(Clone, Copy, Default)]
pub struct Sources<'a> {
    pub texts: Option<&'a SourceFinder>,
    pub repository: Option<&'a RepoFiles>,
}

impl Sources<'_> {
    /// Gives a binary's files their paths and owners in the repository. Returns the first file for which that is news.
    pub fn place_in_repository(&self, files: &mut [SourceFile]) -> Option<usize> {
        let found = self.repository?.locate(&files.iter().map(|file| file.path.as_str()).collect_vec());
        files.iter_mut().zip(found).map(|(file, found)| file.place(found)).positions(|is_news| is_news).min()
    }
}

/// Resolves a run's locations, and writes all that depends on them. `located_modules` has one entry for each of the
/// profile's modules. The run's recorded rows must already be stored, and its derived rows must not.
pub fn derive(
    connection: &Connection,
    run: RunId,
    profile: &Profile,
    located_modules: &[LocatedModule],
    sources: Sources<'_>,
    scope: EpmScope,
) -> Result<Upgraded> {
    let no_texts = SourceFinder::disabled();
    let texts = sources.texts.filter(|_| !profile.meta.no_source).unwrap_or(&no_texts);
    // Several modules may be the same binary. It is resolved once, with the best files found for any of them.
    let by_binary = located_modules.iter().enumerate().into_group_map_by(|(_, located)| located.link.module);
    let groups: Vec<_> = by_binary.into_iter().sorted_by_key(|(id, _)| *id).collect();
    let event_weights: Vec<i64> = profile.event_costs().iter().map(|cost| cost.weight).collect();
    let mut binary_of = vec![0; located_modules.len()];
    let mut requests = Vec::new();
    for (binary, (_, group)) in groups.iter().enumerate() {
        group.iter().for_each(|&(module, _)| binary_of[module] = binary);
        let best = group
            .iter()
            .rev()
            .map(|(_, located)| located)
            .max_by_key(|located| (located.binary.evidence(), located.binary.code.is_some()));
        let Some(LocatedModule { link, binary }) = best else { continue };
        let (wants, sampled) = Default::default();
        requests.push(Request {
            reference: &link.recorded,
            binary,
            wants,
            sampled,
            event_weights: &event_weights,
            scope,
            sources: texts,
        });
    }
    let wants = share_out(profile, &binary_of, &mut requests);
    let (mut updates, unsaved) = resolve_all(connection, groups.iter().map(|(id, _)| *id), &requests)?;
    let mut placed = Vec::new();
    for (binary, Update { facts, changes, .. }) in updates.iter_mut().enumerate() {
        if let Some(first) = sources.place_in_repository(&mut facts.files) {
            changes.affects_stored_runs |= first < changes.stored.files;
            placed.push(binary);
        }
    }

    let links = located_modules.iter().zip(&binary_of).map(|(located, &binary)| {
        let warnings = located.link.warnings.iter().chain(&updates[binary].warnings).unique().cloned().collect();
        RunModule { warnings, ..located.link.clone() }
    });
    let links: Vec<_> = links.collect();
    modules::set_of_run(connection, run, &links)?;
    let changed = located_modules.iter().zip(&binary_of).filter(|&(located, &binary)| {
        updates[binary].changes.affects_stored_runs && std::ptr::eq(&*located.binary, requests[binary].binary)
    });
    let upgraded = changed.map(|(located, _)| (located.link.module, located.binary.clone())).collect();
    let places: Vec<(usize, PlaceIndex)> =
        wants.into_iter().map(|(binary, want)| (binary, updates[binary].places[want])).collect();
    let (binaries, changes): (Vec<_>, Vec<_>) =
        updates.into_iter().map(|update| (update.facts, (update.changes, update.texts))).unzip();
    let resolved = Resolved { binaries, places };
    let save_facts = || {
        unsaved.iter().try_for_each(|&binary| {
            facts::save(connection, &resolved.binaries[binary], &changes[binary].0, &changes[binary].1)
        })?;
        placed.iter().try_for_each(|&binary| store::save_repo_files(connection, &resolved.binaries[binary]))
    };
    save_costs_after(save_facts, connection, run, profile, &resolved, &links, scope)?;
    // Freeing a large binary's facts takes long enough to be worth another thread.
    rayon::spawn(move || drop(resolved));
    Ok(upgraded)
}

/// [`derive`] for a profile whose every location is stored already, so that no file is needed.
pub fn from_stored(
    connection: &Connection,
    run: RunId,
    profile: &Profile,
    links: Vec<RunModule>,
    scope: EpmScope,
) -> Result<()> {
    let located_modules = links.into_iter().map(LocatedModule::stored).collect_vec();
    derive(connection, run, profile, &located_modules, Sources::default(), scope).map(drop)
}

/// Adds each location to the request of its binary. Returns, for each location, the index of that request and of its
/// want there.
fn share_out<'a>(profile: &'a Profile, binary_of: &[usize], requests: &mut [Request<'a>]) -> Vec<(usize, usize)> {
    let want = |(index, location): (usize, &'a Location)| {
        let binary = binary_of[location.module.index()];
        let description = profile.descriptions.get(&LocationIndex::new(index));
        requests[binary].wants.push(WantedPosition { position: &location.position, description });
        (binary, requests[binary].wants.len() - 1)
    };
    let wants: Vec<_> = profile.locations.iter().enumerate().map(want).collect();
    let mut weights: Map<_, i64> = Map::default();
    for (stack, cost) in profile.stacks.iter().zip(&profile.stack_costs) {
        *weights.entry((stack.leaf, stack.event)).or_default() += cost.weight;
    }
    for ((leaf, event), weight) in weights {
        let (binary, want) = wants[leaf.index()];
        requests[binary].sampled.push((want, event, weight));
    }
    wants
}

/// Resolves the binaries on rayon's threads, and meanwhile saves on this one those that are done.
/// Returns the updates, and which of them are not saved yet.
fn resolve_all(
    connection: &Connection,
    ids: impl Iterator<Item = ModuleId>,
    requests: &[Request<'_>],
) -> Result<(Vec<Update>, Vec<usize>)> {
    let (sender, receiver) = mpsc::channel();
    let done = AtomicUsize::new(0);
    let resolve = |binary: usize, stored: Facts, sender: &mpsc::Sender<_>| {
        let update = symbolize::resolve(stored, &requests[binary]);
        done.fetch_add(1, Ordering::Relaxed);
        // The receiver is gone only after an error, which is then the one to report.
        _ = sender.send((binary, update));
    };
    let load = |binary: usize, id: ModuleId| {
        let module = modules::by_id(connection, id)?;
        let is_needed_whole = symbolize::may_start_afresh(&module, requests[binary].binary);
        facts::load(connection, module, if is_needed_whole { Depth::Whole } else { Depth::CodeOutlined })
    };
    let (large, mut small): (Vec<_>, Vec<_>) =
        ids.enumerate().partition(|&(binary, _)| has_much_code(requests[binary].binary));
    small.sort_by_key(|&(binary, _)| Reverse(requests[binary].wants.len()));
    let (queue, queued) = mpsc::channel();
    rayon::in_place_scope_fifo(|threads| {
        let in_turn = sender.clone();
        threads.spawn_fifo(move |_| queued.into_iter().for_each(|(binary, stored)| resolve(binary, stored, &in_turn)));
        // Each binary is resolved while the facts of the next are loaded.
        let queue = queue;
        for (binary, id) in large {
            _ = queue.send((binary, load(binary, id)?));
        }
        drop(queue);
        for (binary, id) in small {
            let (sender, stored) = (sender.clone(), load(binary, id)?);
            threads.spawn_fifo(move |_| resolve(binary, stored, &sender));
        }
        drop(sender);
        let (mut updates, mut unsaved) = (Vec::new(), Vec::new());
        for (binary, update) in receiver {
            let mut update: Update = update?;
            let is_bulky = update.facts.instructions.len() > MANY_INSTRUCTIONS;
            if is_bulky || done.load(Ordering::Relaxed) < requests.len() {
                facts::save(connection, &update.facts, &update.changes, &std::mem::take(&mut update.texts))?;
                let instructions = update.facts.take_instructions();
                rayon::spawn(move || drop(instructions));
            } else {
                unsaved.push(binary);
            }
            updates.push((binary, update));
        }
        updates.sort_by_key(|(binary, _)| *binary);
        unsaved.sort_unstable();
        Ok((updates.into_iter().map(|(_, update)| update).collect(), unsaved))
    })
}

/// Whether resolving a binary keeps all threads busy by itself, as a large one without DWARF does. Those are resolved
/// one at a time, so that the writer can start on the first early.
fn has_much_code(binary: &Binary) -> bool {
    const LARGE_CODE: u64 = 16 << 20;
    binary.dwarf.is_none() && binary.code.as_ref().is_some_and(|code| code.size() > LARGE_CODE)
}
