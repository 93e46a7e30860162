//! Two builds of a function, line against line and instruction against instruction.

use anyhow::Result;
use itertools::Itertools;

use super::lookup::targets;
use super::{Instruction, Line, ListedLine, Listing, Sources, Target};
use crate::compare::{self, Operation};
use crate::model::{Table, Value};
use crate::report::cost::Cost;
use crate::report::renames::Renames;
use crate::report::scope::Scope;
use crate::report::text::names::file_name;

/// The base's and the head's; either may have no partner.
pub type Pair<T> = [Option<T>; 2];
pub type PlacedLine<'a> = (&'a ListedLine, &'a Line);

/// The base's, then the head's.
pub struct Paired<'a> {
    pub scopes: [Scope<'a>; 2],
    pub listings: [Listing; 2],
}

impl<'a> Paired<'a> {
    /// Where the base never met the function, its listing is empty.
    pub fn read(base: &Scope<'a>, head: &Scope<'a>, listing: Listing, sources: &mut Sources) -> Result<Self> {
        let (base, target) = match partner(base, head, &listing.target)? {
            Some(target) => (super::lookup::runs_with_build(base, &target)?, target),
            None => (base.clone(), Target { build_id: String::new(), ..listing.target.clone() }),
        };
        let listings = [Listing::read(&base, target, sources)?, listing];
        Ok(Self { scopes: [base, head.clone()], listings })
    }

    /// The mean weights of a pair, 0 where there is no partner.
    pub fn means(&self, costs: Pair<Cost>) -> [f64; 2] {
        [0, 1].map(|side| self.scopes[side].mean(costs[side].unwrap_or_default().weight))
    }

    pub fn lines(&self) -> Vec<Pair<PlacedLine<'_>>> {
        // A checkout's folder may differ between the builds, and the function's own file may have been renamed.
        let files = self.listings.each_ref().map(|listing| {
            let home = listing.declared.as_ref().map(|place| place.file.as_str());
            let key = |file| if Some(file) == home { "" } else { file_name(file) };
            listing.lines.iter().into_group_map_by(|(place, _)| key(place.file.as_str()))
        });
        let mut pairs = Vec::new();
        for name in files.iter().flat_map(|files| files.keys()).sorted().dedup() {
            let sides = files.each_ref().map(|files| files.get(name).map_or(&[][..], Vec::as_slice));
            let has_text = sides.iter().copied().flatten().all(|(_, line)| line.source.is_some());
            let text = |(place, line): &PlacedLine<'_>| {
                line.source.clone().filter(|_| has_text).unwrap_or(place.line.to_string())
            };
            let texts = sides.map(|lines| lines.iter().map(text).collect_vec());
            let [base, head] = texts.each_ref().map(|texts| texts.iter().map(String::as_str).collect_vec());
            let found = compare::pair_lines(&base, &head).into_iter();
            pairs.extend(found.map(|(base, head)| [base.map(|at| sides[0][at]), head.map(|at| sides[1][at])]));
        }
        pairs
    }

    pub fn instructions(&self) -> Vec<Pair<&Instruction>> {
        let [base, head] = self.listings.each_ref().map(|listing| &listing.instructions);
        let operations = [base, head].map(|side| side.iter().map(operation).collect_vec());
        let found = compare::pair_instructions(&operations[0], &operations[1]).into_iter();
        found.map(|(old, new)| [old.map(|at| &base[at]), new.map(|at| &head[at])]).collect()
    }

    pub fn line_table(&self) -> Table {
        let pairs =
            self.lines().into_iter().filter(|pair| pair.iter().flatten().any(|(_, line)| !line.costs.is_empty()));
        self.table(&["file", "line", "source"], pairs, |(place, line)| {
            (vec![place.file.as_str().into(), place.line.into(), line.source.as_deref().into()], line.cost(0).own)
        })
    }

    pub fn instruction_table(&self) -> Table {
        let columns = ["address", "mnemonic", "operands", "target_name", "file", "line"];
        self.table(&columns, self.instructions().into_iter(), |instruction| {
            let cells = [&super::rows::code_cells(instruction)[..], &super::rows::place_cells(instruction)].concat();
            (std::iter::once(instruction.address.into()).chain(cells).collect(), instruction.costs[0])
        })
    }

    fn table<T: Copy>(
        &self,
        columns: &[&str],
        pairs: impl Iterator<Item = Pair<T>>,
        describe: impl Fn(T) -> (Vec<Value>, Cost),
    ) -> Table {
        let mut table = Table::default();
        let of_side = |side| columns.iter().chain(&["weight"]).map(move |column| format!("{side}_{column}"));
        table.columns.extend(of_side("base").chain(of_side("head")).chain(["delta".to_owned()]));
        for pair in pairs {
            let sides = pair.map(|side| side.map(&describe));
            let means = self.means(sides.each_ref().map(|side| side.as_ref().map(|(_, cost)| *cost)));
            let cells = sides.into_iter().zip(means).flat_map(|(side, mean)| match side {
                Some((cells, _)) => [cells, vec![mean.into()]].concat(),
                None => vec![Value::Null; columns.len() + 1],
            });
            table.rows.push(cells.chain([(means[1] - means[0]).into()]).collect());
        }
        table
    }
}

fn operation(instruction: &Instruction) -> Operation<'_> {
    let code = instruction.code.as_ref();
    Operation {
        mnemonic: code.map_or("", |code| &code.mnemonic),
        operands: code.map_or("", |code| &code.operands),
        is_branch: code.is_some_and(|code| code.target.is_some()),
    }
}

/// The base's function of the same name, or the one that was renamed, or its inlined copies.
fn partner(base: &Scope<'_>, head: &Scope<'_>, target: &Target) -> Result<Option<Target>> {
    let mut known = targets(base, false)?;
    if let Some(same) = known.iter().find(|other| other.symbol == target.symbol) {
        return Ok(Some(same.clone()));
    }
    known.extend(targets(base, true)?);
    let renames = Renames::find(base, head)?;
    let renamed = known.iter().find(|other| renames.in_head(&other.symbol) == target.symbol);
    Ok(renamed.or_else(|| known.iter().find(|other| other.symbol.function == target.symbol.function)).cloned())
}
