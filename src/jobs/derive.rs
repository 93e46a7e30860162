//! Writes all of a run that depends on its binaries: their facts, its stacks, its sums and its diagnostics.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result};
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::resolving::{ResolvedBinary, Resolving};
use crate::binary::sources::SourceFinder;
use crate::binary::{Binary, Locator};
use crate::git::RepoFiles;
use crate::model::facts::{EpmScope, Facts, ModuleId, SourceFile};
use crate::model::sums::Resolved;
use crate::model::{Location, LocationIndex, Map, ModuleKind, ModuleRef, Position, Profile};
use crate::store::modules::{self, RunModule};
use crate::store::profile::save_stacks;
use crate::store::runs::RunId;
use crate::store::texts;
use crate::symbolize::costs::RunCosts;
use crate::symbolize::identify::{ModuleDescription, identify};
use crate::symbolize::{Request, WantedPosition};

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
    for (binary, (id, group)) in groups.iter().enumerate() {
        group.iter().for_each(|&(module, _)| binary_of[module] = binary);
        let best = group
            .iter()
            .rev()
            .map(|(_, located)| located)
            .max_by_key(|located| (located.binary.evidence(), located.binary.code.is_some()));
        let Some(LocatedModule { link, binary }) = best else { continue };
        let (wants, sampled) = Default::default();
        let request = Request {
            reference: &link.recorded,
            binary,
            wants,
            sampled,
            event_weights: &event_weights,
            scope,
            sources: texts,
        };
        requests.push((*id, request));
    }
    let wants = share_out(profile, &binary_of, &mut requests);
    let resolving = Resolving::new(&requests, sources);

    // This thread is the only one that can write, and has most to do. So another works out the costs as soon as the
    // binaries are resolved, while this one still saves them.
    let (linked_once, costs_once) = (OnceLock::new(), OnceLock::new());
    let linked = || {
        let binaries = resolving.results().context("a binary was not resolved")?;
        anyhow::Ok(linked_once.get_or_init(|| link(&binaries, &wants, located_modules, &binary_of)))
    };
    let costs =
        || linked().map(|(resolved, links)| costs_once.get_or_init(|| RunCosts::new(profile, resolved, links, scope)));
    let start_costs = || _ = costs();
    rayon::in_place_scope_fifo(|threads| {
        resolving.run(connection, threads, &start_costs)?;
        let (resolved, links) = linked()?;
        modules::set_of_run(connection, run, links)?;
        save_stacks(connection, run, profile, resolved)
    })?;
    costs()?.save(connection, run)?;

    let binaries = resolving.results().unwrap_or_default();
    let changed = located_modules.iter().zip(&binary_of).filter(|&(located, &binary)| {
        binaries[binary].affects_stored_runs && std::ptr::eq(&*located.binary, requests[binary].1.binary)
    });
    let upgraded = changed.map(|(located, _)| (located.link.module, located.binary.clone())).collect();
    // Freeing a large binary's facts takes long enough to be worth another thread, which must hold them last.
    let facts: Vec<Arc<Facts>> = binaries.iter().map(|binary| binary.facts.clone()).collect();
    drop(costs_once);
    drop((linked_once, resolving));
    rayon::spawn(move || drop(facts));
    Ok(upgraded)
}

/// Links each of a profile's locations to its place, and each module to its binary.
fn link(
    binaries: &[&ResolvedBinary],
    wants: &[(usize, usize)],
    located_modules: &[LocatedModule],
    binary_of: &[usize],
) -> (Resolved, Vec<RunModule>) {
    let places = wants.iter().map(|&(binary, want)| (binary, binaries[binary].places[want])).collect();
    let links = located_modules.iter().zip(binary_of).map(|(located, &binary)| {
        let warnings = located.link.warnings.iter().chain(&binaries[binary].warnings).unique().cloned().collect();
        RunModule { warnings, ..located.link.clone() }
    });
    (Resolved { binaries: binaries.iter().map(|binary| binary.facts.clone()).collect(), places }, links.collect())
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
fn share_out<'a>(
    profile: &'a Profile,
    binary_of: &[usize],
    requests: &mut [(ModuleId, Request<'a>)],
) -> Vec<(usize, usize)> {
    let want = |(index, location): (usize, &'a Location)| {
        let binary = binary_of[location.module.index()];
        let description = profile.descriptions.get(&LocationIndex::new(index));
        requests[binary].1.wants.push(WantedPosition { position: &location.position, description });
        (binary, requests[binary].1.wants.len() - 1)
    };
    let wants: Vec<_> = profile.locations.iter().enumerate().map(want).collect();
    let mut weights: Map<_, i64> = Map::default();
    for (stack, cost) in profile.stacks.iter().zip(&profile.stack_costs) {
        *weights.entry((stack.leaf, stack.event)).or_default() += cost.weight;
    }
    for ((leaf, event), weight) in weights {
        let (binary, want) = wants[leaf.index()];
        requests[binary].1.sampled.push((want, event, weight));
    }
    wants
}
