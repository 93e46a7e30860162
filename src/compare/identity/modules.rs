//! Which module of one side is which of the other: by name, and else by the functions that they hold.

use anyhow::Result;
use itertools::Itertools;

use super::build::{BuildKey, shared_suffix};
use super::{BuildIndex, Builds};
use crate::compare::measured::Measured;
use crate::compare::statistics::Sides;
use crate::compare::{OrderedMap, Side};
use crate::model::{Map, Set, UNKNOWN};

/// The share of the larger one's function names that two modules must have in common to be one.
const LIKE_ENOUGH: f64 = 0.5;

#[derive(Default)]
pub struct Module {
    /// The head's name, if it has the module.
    pub name: String,
    /// The base's name, where that differs.
    pub base_name: Option<String>,
    /// On each side, the latest last.
    pub builds: [Vec<BuildIndex>; 2],
}

impl Module {
    pub fn latest(&self, side: Side) -> Option<BuildIndex> {
        self.builds[side].last().copied()
    }

    /// The build whose names and line numbers the others' are turned into.
    pub fn reference(&self) -> BuildIndex {
        self.latest(Side::Head).or(self.latest(Side::Base)).expect("a module comes from a build")
    }

    pub fn is_rebuilt(&self) -> bool {
        let [base, head] = self.builds.each_ref().map(|builds| builds.iter().collect::<Set<_>>());
        !base.is_empty() && !head.is_empty() && base != head
    }

    /// The kernel, generated code and the like: every process may meet them, and only their sampled part is known.
    pub fn is_ambient(&self) -> bool {
        self.name.ends_with(".ko") || matches!(self.name.as_str(), "[kernel]" | "[vdso]") || self.is_generated()
    }

    /// Code that is made as the program runs has no builds to match, only names.
    pub fn is_generated(&self) -> bool {
        matches!(self.name.as_str(), "[jit]" | "[anon]")
    }
}

/// For each run, its builds by the key that its cost relations have: a build-id, or gcov's source file.
pub type BuildsOfRuns = Vec<Map<String, BuildIndex>>;

pub fn find(measured: &Measured<'_>, sides: Sides<'_>, builds: &mut Builds<'_>) -> Result<(Vec<Module>, BuildsOfRuns)> {
    let mut modules: OrderedMap<String, Module> = OrderedMap::default();
    let mut of_runs = Vec::new();
    for position in 0..sides.runs.len() {
        let mut of_run = Map::default();
        for (key, name, build) in builds_of(measured, position)? {
            let build = builds.intern(build);
            let module = modules.entry(name.clone()).or_insert_with(|| Module { name, ..Module::default() });
            module.builds[sides.side(position)].push(build);
            of_run.insert(key, build);
        }
        of_runs.push(of_run);
    }
    let mut modules = modules.into_values().collect_vec();
    for builds in modules.iter_mut().flat_map(|module| &mut module.builds) {
        *builds = builds.iter().rev().copied().unique().collect();
        builds.reverse();
    }
    join_renamed(&mut modules, builds)?;
    Ok((modules, of_runs))
}

/// The key, module name and build of each binary of a run.
fn builds_of(measured: &Measured<'_>, position: usize) -> Result<Vec<(String, String, BuildKey)>> {
    let (selection, mut found) = (measured.selection.part(&[position]), Vec::<(String, String)>::new());
    selection.each_row(
        "SELECT build_id, module FROM run_modules WHERE run = ?1 ORDER BY build_id",
        &[],
        |_, row| {
            found.push(row.try_into()?);
            Ok(())
        },
    )?;
    if !measured.is_exact() {
        // Of a run's namesakes, the one with most cost comes last, and so stands for the module.
        if !found.iter().map(|(_, module)| module).all_unique() {
            let mut weights = Map::<String, f64>::default();
            let sql = "SELECT build_id, total(self_weight) FROM function_nodes WHERE run = ?1 GROUP BY build_id";
            selection.each_row(sql, &[], |_, row| {
                weights.insert(row.get(0)?, row.get(1)?);
                Ok(())
            })?;
            let weight = |id: &String| weights.get(id).copied().unwrap_or(0.0);
            found.sort_by(|a, b| weight(&a.0).total_cmp(&weight(&b.0)));
        }
        return Ok(found.into_iter().map(|(id, module)| (id.clone(), module, BuildKey::Binary(id))).collect());
    }
    // A gcov run's modules are source files, and those of one name get as much of their path as tells them apart.
    let namesakes = found.iter().map(|(file, name)| (name, file)).into_group_map();
    let named = |(file, name): &(String, String)| {
        let others = namesakes[name].iter().filter(|other| **other != file);
        let needed = others.map(|other| shared_suffix(file, other)).max().unwrap_or(0) + 1;
        let name = file.rsplit('/').take(needed).collect_vec().into_iter().rev().join("/");
        (file.clone(), name, BuildKey::Counted { run: selection.latest_run().to_owned(), file: file.clone() })
    };
    Ok(found.iter().map(named).collect())
}

/// People keep two builds side by side as `app-old` and `app-new`.
fn join_renamed(modules: &mut Vec<Module>, builds: &mut Builds<'_>) -> Result<()> {
    let is_lone = |module: &Module, side: Side| module.builds[side.other()].is_empty() && !module.is_ambient();
    let lone = Side::BOTH.map(|side| modules.iter().positions(|module| is_lone(module, side)).collect_vec());
    if lone.iter().any(Vec::is_empty) {
        return Ok(());
    }
    let mut names: Map<usize, Set<String>> = Map::default();
    for &index in lone.iter().flatten() {
        let build = builds.load_whole(modules[index].reference())?;
        let functions = build.functions.values().filter(|function| function.name != UNKNOWN);
        names.insert(index, functions.map(|function| function.base_name().to_owned()).collect());
    }
    let likeness = |(&base, &head): (&usize, &usize)| {
        let shared = names[&base].intersection(&names[&head]).count();
        (shared as f64 / names[&base].len().max(names[&head].len()).max(1) as f64, base, head)
    };
    let scored = lone[Side::Base].iter().cartesian_product(&lone[Side::Head]).map(likeness);
    for (_, base, head) in scored.filter(|(score, ..)| *score >= LIKE_ENOUGH).sorted_by(|a, b| b.0.total_cmp(&a.0)) {
        if !modules[base].builds[Side::Base].is_empty() && modules[head].base_name.is_none() {
            let old = std::mem::take(&mut modules[base]);
            modules[head].builds[Side::Base].clone_from(&old.builds[Side::Base]);
            modules[head].base_name = Some(old.name);
        }
    }
    modules.retain(|module| module.builds.iter().any(|builds| !builds.is_empty()));
    Ok(())
}
