//! Sums the cost of each piece of code in each run.

mod edges;
mod inlining;
mod instructions;
mod lines;

use anyhow::{Result, ensure};

use super::identity::{Identity, MatchedFunction};
use super::measured::{Cost, Measured};
use super::statistics::{DECISIVE_SAMPLES, Sides};
use super::{By, DiffRow, OrderedMap, Status};
use crate::model::Map;

/// A weight for each run, by key, in order of arrival.
pub type Sums<K> = OrderedMap<K, Vec<f64>>;

/// What a row's verdict is based on.
pub enum Basis {
    Weights,
    /// The weights had both sides been inlined alike.
    LikeForLike(Vec<f64>),
    /// Inlining changed, and there is nothing to hold the row against.
    Nothing,
}

/// A row before it is judged.
pub struct Tally {
    pub row: DiffRow,
    pub weights: Vec<f64>,
    pub basis: Basis,
    /// The function that the row is, or is part of.
    pub owner: Option<MatchedFunction>,
}

pub struct Tallier<'a> {
    measured: &'a Measured<'a>,
    sides: Sides<'a>,
    pub identity: Identity<'a>,
    /// Each symbol's own cost.
    pub own_costs: Sums<MatchedFunction>,
    inlining: inlining::Inlining,
    described: Map<MatchedFunction, DiffRow>,
    /// Where rows had to be matched by less than they should be.
    pub fallbacks: Vec<String>,
}

impl<'a> Tallier<'a> {
    pub fn new(measured: &'a Measured<'a>, sides: Sides<'a>) -> Result<Self> {
        let identity = Identity::new(measured, sides)?;
        let (own_costs, inlining, described, fallbacks) = Default::default();
        let mut tallier = Self { measured, sides, identity, own_costs, inlining, described, fallbacks };
        tallier.own_costs = tallier.function_sums("function_nodes", Cost::Own)?;
        tallier.inlining = tallier.find_inlining()?;
        Ok(tallier)
    }

    pub fn tallies(&mut self, by: By, cost: Cost) -> Result<Vec<Tally>> {
        let has_rows = !self.measured.is_exact() || !matches!(by, By::Instruction | By::Edge);
        ensure!(has_rows, "gcov runs have no instructions or call edges; compare them by function, line or module");
        match by {
            By::Function => self.functions(cost),
            By::Inline => self.source_functions(cost),
            By::Line => self.lines(cost),
            By::Instruction => {
                ensure!(cost == Cost::Own, "instructions have no total cost; leave out --cost total");
                self.instructions()
            }
            By::Module => self.modules(cost),
            By::Edge => self.edges(),
            By::Counter => Ok(Vec::new()),
        }
    }

    fn add<K: Eq + std::hash::Hash>(runs: usize, sums: &mut Sums<K>, key: K, run: usize, weight: f64) {
        sums.entry(key).or_insert_with(|| vec![0.0; runs])[run] += weight;
    }

    fn function_sums(&mut self, relation: &str, cost: Cost) -> Result<Sums<MatchedFunction>> {
        let mut sums = Sums::default();
        self.measured.each_function(relation, cost, |run, weight, key, function| {
            Self::add(self.sides.runs.len(), &mut sums, self.identity.function(run, key, function)?, run, weight);
            Ok(())
        })?;
        Ok(sums)
    }

    fn is_decisive(&self, weights: &[f64]) -> bool {
        self.measured.samples(weights) >= DECISIVE_SAMPLES
    }

    /// A row with the names and status of a symbol.
    pub fn describe(&mut self, id: MatchedFunction) -> Result<DiffRow> {
        if !self.described.contains_key(&id) {
            let is_decisive = self.own_costs.get(&id).is_some_and(|weights| self.is_decisive(weights));
            let mut row = self.identity.describe(id, is_decisive, false)?;
            if self.inlining.has(id) {
                row.status = Status::Inlined;
            }
            self.described.insert(id, row);
        }
        Ok(self.described[&id].clone())
    }

    fn functions(&mut self, cost: Cost) -> Result<Vec<Tally>> {
        let sums = match cost {
            Cost::Own => self.own_costs.clone(),
            Cost::Total => self.function_sums("function_nodes", cost)?,
        };
        // A function may be met on both sides only now, as a caller.
        self.described.clear();
        let mut evened =
            if cost == Cost::Own { self.inlining.like_for_like(&sums, self.sides) } else { Sums::default() };
        let tally = |(id, weights)| {
            let row = self.describe(id)?;
            let unevened = if row.status == Status::Inlined { Basis::Nothing } else { Basis::Weights };
            let basis = evened.swap_remove(&id).map_or(unevened, Basis::LikeForLike);
            Ok(Tally { row, weights, basis, owner: Some(id) })
        };
        sums.into_iter().map(tally).collect()
    }

    fn source_functions(&mut self, cost: Cost) -> Result<Vec<Tally>> {
        let sums = self.function_sums("inline_nodes", cost)?;
        let tally = |(id, weights): (MatchedFunction, Vec<f64>)| {
            let row = self.identity.describe(id, self.is_decisive(&weights), true)?;
            Ok(Tally { row, weights, basis: Basis::Weights, owner: Some(id) })
        };
        sums.into_iter().map(tally).collect()
    }

    fn modules(&mut self, cost: Cost) -> Result<Vec<Tally>> {
        // Only the module counts a sample once that several of its binaries have in their stack.
        let by_module = "SELECT total_weight, module FROM module_costs WHERE run = ?1 AND event = ?2";
        let by_binary = "SELECT self_weight, build_id FROM function_nodes WHERE run = ?1 AND event = ?2";
        let modules = self.identity.modules.iter().enumerate();
        let by_name: Map<&str, usize> = modules
            .flat_map(|(index, module)| {
                module.base_name.iter().chain([&module.name]).map(move |name| (name.as_str(), index))
            })
            .collect();
        let mut sums = Sums::default();
        self.measured.each_cost(if cost == Cost::Own { by_binary } else { by_module }, |run, weight, row| {
            let key = row.get_ref(1)?.as_str()?;
            let index = match by_name.get(key).filter(|_| cost == Cost::Total) {
                Some(&index) => index,
                None => self.identity.module_index(self.identity.build(run, key)?),
            };
            Self::add(self.sides.runs.len(), &mut sums, index, run, weight);
            Ok(())
        })?;
        let tally = |(index, weights): (usize, Vec<f64>)| {
            let status = self.identity.module_status(index, self.is_decisive(&weights))?;
            let module = &self.identity.modules[index];
            let row = DiffRow {
                module: module.name.clone(),
                base_module: module.base_name.clone(),
                status,
                ..DiffRow::default()
            };
            Ok(Tally { row, weights, basis: Basis::Weights, owner: None })
        };
        sums.into_iter().map(tally).collect()
    }
}
