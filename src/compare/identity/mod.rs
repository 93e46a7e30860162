//! Gives a piece of code one identity in all the builds of a comparison.
//!
//! Each module has a reference build, the head's latest, and every other build of it is matched
//! with that one. Builds are read only where the sides differ.

mod build;
mod closures;
mod code;
mod functions;
mod lines;
mod modules;
mod unmet;

use std::collections::hash_map::Entry;
use std::rc::Rc;

use anyhow::{Context, Result};
use itertools::Itertools;

use build::Build;
pub use build::{BuildKey, shared_suffix};
pub use code::{CodeMatching, Counterpart};
use functions::Matching;
pub use lines::{FileLine, LineMatching, Partner};
pub use modules::Module;
use unmet::CommonSymbols;

use super::measured::Measured;
use super::statistics::Sides;
use super::{DiffRow, OrderedMap, Side, Status};
use crate::model::{Map, UNKNOWN, index_type, runtime};
use crate::snapshot::Selection;
use crate::store::Symbol;

index_type! {
    /// A build among those of a comparison.
    BuildIndex,
    /// A function, in whichever build.
    MatchedFunction,
}

struct Builds<'a> {
    selection: &'a Selection<'a>,
    known: OrderedMap<BuildKey, Option<Rc<Build<'a>>>>,
}

impl<'a> Builds<'a> {
    fn intern(&mut self, key: BuildKey) -> BuildIndex {
        let entry = self.known.entry(key);
        let id = BuildIndex::new(entry.index());
        entry.or_default();
        id
    }

    fn key(&self, id: BuildIndex) -> &BuildKey {
        self.known.get_index(id.index()).expect("the id was given out here").0
    }

    /// A build with all its symbols. A large one is not kept, as matching needs it without the common ones.
    fn load_whole(&mut self, id: BuildIndex) -> Result<Rc<Build<'a>>> {
        let build = self.load(id, &CommonSymbols::default())?;
        self.known[id.index()].take_if(|build| build.is_large);
        Ok(build)
    }

    fn load(&mut self, id: BuildIndex, common: &CommonSymbols) -> Result<Rc<Build<'a>>> {
        let (key, build) = self.known.get_index_mut(id.index()).context("no such build")?;
        Ok(Rc::clone(match build {
            Some(build) => build,
            None => build.insert(Rc::new(Build::load(self.selection, key, common)?)),
        }))
    }
}

/// The latest build that each side has cost of a function in, and its name there.
type LatestBuilds = [Option<(BuildIndex, String)>; 2];

pub struct Identity<'a> {
    sides: Sides<'a>,
    builds: Builds<'a>,
    pub modules: Vec<Module>,
    builds_of_runs: modules::BuildsOfRuns,
    module_of: Map<BuildIndex, usize>,
    /// By the build that is matched with its module's reference.
    matchings: Map<BuildIndex, Rc<Matching<'a>>>,
    /// By module.
    common_symbols: Map<usize, CommonSymbols>,
    /// By module and the reference's name.
    functions: OrderedMap<(usize, String), LatestBuilds>,
    ids: Map<(Side, BuildIndex), Map<String, MatchedFunction>>,
}

impl<'a> Identity<'a> {
    pub fn new(measured: &'a Measured<'a>, sides: Sides<'a>) -> Result<Self> {
        let mut builds = Builds { selection: &measured.selection, known: OrderedMap::default() };
        let (modules, builds_of_runs) = modules::find(measured, sides, &mut builds)?;
        let of_module =
            |(index, module): (usize, &Module)| module.builds.concat().into_iter().map(move |id| (id, index));
        let module_of = modules.iter().enumerate().flat_map(of_module).collect();
        let (matchings, common_symbols, functions, ids) = Default::default();
        Ok(Self { sides, builds, modules, builds_of_runs, module_of, matchings, common_symbols, functions, ids })
    }

    /// The build that a run's cost relations call `key`.
    pub fn build(&self, run: usize, key: &str) -> Result<BuildIndex> {
        let build = self.builds_of_runs[run].get(key).copied();
        build.with_context(|| {
            format!("run {} has cost in {key}, which is not among its binaries", self.sides.runs[run].name)
        })
    }

    pub fn module_index(&self, build: BuildIndex) -> usize {
        self.module_of[&build]
    }

    /// The reference's names for a function's module and for itself.
    pub fn names(&self, function: MatchedFunction) -> Symbol {
        Symbol { module: self.module(function).name.clone(), function: self.key(function).1.clone() }
    }

    fn module(&self, function: MatchedFunction) -> &Module {
        &self.modules[self.key(function).0]
    }

    fn key(&self, function: MatchedFunction) -> &(usize, String) {
        self.functions.get_index(function.index()).expect("the id was given out here").0
    }

    pub fn sighting(&self, function: MatchedFunction, side: Side) -> Option<&(BuildIndex, String)> {
        self.functions[function.index()][side].as_ref()
    }

    /// Matches a build, as the base, with its module's reference. For the reference itself, that is the
    /// base's latest build. Also returns the side that `build` is on. `None` if there is nothing to match.
    pub fn matching(&mut self, build: BuildIndex) -> Result<Option<(Rc<Matching<'a>>, Side)>> {
        let module = &self.modules[self.module_index(build)];
        let reference = module.reference();
        let (old, side) = match module.latest(Side::Base) {
            Some(old) if build == reference => (old, Side::Head),
            _ => (build, Side::Base),
        };
        let are_known = || [old, reference].iter().all(|&build| self.builds.key(build).is_lasting());
        // A perf map lists a process's generated code as a binary does. A jitdump file makes a build of each function.
        let is_whole = || [old, reference].iter().all(|&build| !self.builds.key(build).is_lasting());
        let can_match = if module.is_generated() { is_whole() } else { !module.is_ambient() || are_known() };
        if old == reference || !can_match {
            return Ok(None);
        }
        if !self.matchings.contains_key(&old) {
            let common = match self.common_symbols.entry(self.module_of[&build]) {
                Entry::Occupied(known) => known.into_mut(),
                Entry::Vacant(new) => {
                    let builds = module.builds.iter().flatten().unique().map(|&build| self.builds.key(build));
                    new.insert(CommonSymbols::of(self.builds.selection.snapshot.connection(), builds)?)
                }
            };
            let matching = Matching::new([self.builds.load(old, common)?, self.builds.load(reference, common)?])?;
            self.matchings.insert(old, Rc::new(matching));
        }
        Ok(Some((Rc::clone(&self.matchings[&old]), side)))
    }

    /// The function that a run's cost relations call `name`, in the build that they call `key`.
    pub fn function(&mut self, run: usize, key: &str, name: &str) -> Result<MatchedFunction> {
        let (side, build) = (self.sides.side(run), self.build(run, key)?);
        if let Some(&id) = self.ids.get(&(side, build)).and_then(|ids| ids.get(name)) {
            return Ok(id);
        }
        let matching = self.matching(build)?;
        let matched =
            matching.as_ref().and_then(|(matching, at)| Some(matching.name(matching.group(*at, name)?, Side::Head)));
        let entry = self.functions.entry((self.module_of[&build], without_runtime_marks(matched.unwrap_or(name))));
        let id = MatchedFunction::new(entry.index());
        entry.or_default()[side] = Some((build, name.to_owned()));
        self.ids.entry((side, build)).or_default().insert(name.to_owned(), id);
        Ok(id)
    }

    /// A row with a function's names and status. `is_decisive` says that it has too many samples to
    /// be missing from a side by luck. With `by_source`, inlining is no change.
    pub fn describe(&mut self, id: MatchedFunction, is_decisive: bool, by_source: bool) -> Result<DiffRow> {
        let module = self.module(id);
        let mut row = DiffRow {
            module: module.name.clone(),
            base_module: module.base_name.clone(),
            function: self.key(id).1.clone(),
            ..DiffRow::default()
        };
        let latest = self.functions[id.index()].clone();
        let side = if latest[Side::Base].is_some() { Side::Base } else { Side::Head };
        let is_one_sided = latest[side.other()].is_none();
        let (build, name) = latest[side].as_ref().context("a function comes from a run")?;
        if module.builds[side.other()].is_empty() {
            row.status = self.module_status(self.module_index(*build), is_decisive)?;
            return Ok(row);
        } else if module.builds[side.other()].contains(build) || name == UNKNOWN {
            return Ok(row);
        }
        let (is_ambient, build) = (module.is_ambient(), if side == Side::Head { module.reference() } else { *build });
        let Some((matching, at)) = self.matching(build)? else { return Ok(row) };
        if let Some(group) = matching.group(at, name) {
            row.status = matching.status(group, by_source)?;
            row.base_function = Some(matching.name(group, Side::Base).to_owned()).filter(|old| *old != row.function);
        } else if is_one_sided {
            // The kernel's functions, and inlined ones, are known only where they were sampled.
            let function = matching.builds[at].functions.get(name).filter(|_| matching.builds[at].is_complete);
            let is_in_both_sources = || match matching.builds[at].functions.get(name) {
                Some(function) => matching.is_declared_opposite(at, function).map(|found| found == Some(true)),
                None => Ok(false),
            };
            let is_sure = match function.filter(|function| function.symbols.is_empty()) {
                Some(inlined) => is_decisive || matching.is_declared_opposite(at, inlined)? == Some(false),
                // A profile without a binary lists only what it sampled, but its source may show that the rest is there.
                None if !matching.builds[at].key.is_lasting() && is_in_both_sources()? => false,
                None => is_decisive || !is_ambient,
            };
            row.status = if is_sure { Status::only_on(side) } else { Status::Same };
        }
        Ok(row)
    }

    /// Whether a function's machine code is known to be the same on both sides. Where code cannot be seen, it is not.
    pub fn is_known_unchanged(&mut self, id: MatchedFunction) -> Result<bool> {
        let module = self.module(id);
        let Some((side, (build, name))) =
            Side::BOTH.into_iter().find_map(|side| Some((side, self.sighting(id, side)?.clone())))
        else {
            return Ok(false);
        };
        if module.is_generated() {
            return Ok(false);
        } else if module.builds[side.other()].contains(&build) {
            return Ok(self.builds.key(build).is_lasting());
        }
        let build = if side == Side::Head { module.reference() } else { build };
        let Some((matching, at)) = self.matching(build)? else { return Ok(false) };
        Ok(matching.group(at, &name).is_some_and(|group| matching.has_same_code(group)))
    }

    /// A run lists only the binaries that it has samples of, so a side may lack one by luck.
    pub fn module_status(&self, index: usize, is_decisive: bool) -> Result<Status> {
        let module = &self.modules[index];
        let Some(side) = Side::BOTH.into_iter().find(|side| module.builds[side.other()].is_empty()) else {
            let is_changed = module.is_rebuilt() && !module.is_generated() && self.contents_differ(module)?;
            return Ok(if module.base_name.is_some() { Status::Renamed } else { Status::changed_if(is_changed) });
        };
        let own = || self.modules.iter().filter(|module| !module.is_ambient() && module.name != UNKNOWN);
        let is_shared = |module: &Module| module.builds.iter().all(|builds| !builds.is_empty());
        let lacks = |side: Side| own().any(|module| module.builds[side].is_empty());
        let is_one_program = own().any(is_shared) && !own().any(Module::is_rebuilt) && !lacks(side);
        let is_sure = is_decisive && !module.is_ambient() && module.name != UNKNOWN && !is_one_program;
        Ok(if is_sure { Status::only_on(side) } else { Status::Same })
    }

    /// Keys that hold for one run differ whether or not the code does.
    fn contents_differ(&self, module: &Module) -> Result<bool> {
        let mut contents = Vec::new();
        for build in Side::BOTH.into_iter().filter_map(|side| module.latest(side)) {
            contents.push(match self.builds.key(build) {
                key @ BuildKey::Binary(id) => key.is_lasting().then(|| id.clone()),
                key @ BuildKey::Counted { file, .. } => key.text_hash(self.builds.selection, file)?,
            });
        }
        Ok(matches!(&contents[..], [Some(base), Some(head)] if base != head))
    }

    /// Whether both sides ran the very same files, and no generated code.
    pub fn has_same_binaries(&self) -> bool {
        let is_lasting = |build: &BuildIndex| self.builds.key(*build).is_lasting();
        // A few stray addresses are in most recordings.
        let mut known = self.modules.iter().filter(|module| module.name != UNKNOWN).peekable();
        let is_same = |module: &Module| {
            !module.is_generated()
                && !module.is_rebuilt()
                && (module.is_ambient() || module.builds.iter().flatten().all(is_lasting))
        };
        known.peek().is_some() && known.all(is_same)
    }

    /// A module that a side's runs have different binaries of.
    pub fn mixed_module(&self, side: Side) -> Option<&str> {
        let is_lasting = |build: &&BuildIndex| self.builds.key(**build).is_lasting();
        let of_runs = self.sides.split(&self.builds_of_runs)[side];
        let is_mixed = |module: &&Module| {
            let builds: Vec<_> = module.builds[side].iter().filter(is_lasting).collect();
            let has_all = |of_run: &Map<String, BuildIndex>| builds.iter().all(|build| of_run.values().contains(build));
            builds.len() > 1 && !of_runs.iter().any(has_all)
        };
        self.modules.iter().filter(|module| !module.is_ambient()).find(is_mixed).map(|module| module.name.as_str())
    }

    /// What the head calls a module of the base.
    pub fn head_name<'n>(&'n self, module: &'n str) -> &'n str {
        self.modules.iter().find(|known| known.base_name.as_deref() == Some(module)).map_or(module, |known| &known.name)
    }

    /// Whether the functions of a rebuilt module are known only by their samples.
    pub fn lacks_symbol_tables(&self) -> bool {
        let has_names = |build: &Rc<Build<'_>>| build.functions.keys().any(|name| name != UNKNOWN);
        let mut builds = self.matchings.values().flat_map(|matching| &matching.builds);
        builds.any(|build| !build.is_complete && has_names(build))
    }
}

/// Format 1 stored a runtime's names as they were written, with tiers and positions.
fn without_runtime_marks(name: &str) -> String {
    let frame = runtime::Frame::parse(name);
    if runtime::is_anonymous(&frame.name) { name.to_owned() } else { frame.name.into_owned() }
}
