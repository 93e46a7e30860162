//! One function's source and instructions, with their costs.

mod function_rows;
pub mod lookup;
pub mod paired;
pub mod rows;
mod sources;

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::Row;

use super::cost::{Cost, Costs};
use super::scope::Scope;
use crate::model::Set;
use crate::snapshot::Kind;
use crate::store::Symbol;
pub use sources::Sources;

pub const NO_LINES: &str = "no line information: build with -g, or add it with `pipa-db symbolize --debug-dir DIR`";

/// A function of one build.
#[derive(Clone, Debug)]
pub struct Target {
    pub symbol: Symbol,
    pub build_id: String,
    /// It has no code of its own, and runs only inside other functions.
    pub only_inlined: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ListedLine {
    pub file: String,
    pub line: i64,
}

impl ListedLine {
    /// Reads the file at `column` and the line after it.
    fn read(row: &Row<'_>, column: usize) -> Result<Option<Self>> {
        let (file, line): (Option<String>, Option<i64>) = (row.get(column)?, row.get(column + 1)?);
        Ok(file.zip(line).map(|(file, line)| Self { file, line }))
    }
}

#[derive(Clone, Default)]
pub struct Code {
    pub mnemonic: String,
    pub operands: String,
    pub length: i64,
    pub target: Option<i64>,
    pub target_name: Option<String>,
    /// Innermost first.
    pub inline_chain: Vec<String>,
}

#[derive(Clone)]
pub struct Instruction {
    /// The symbol that holds it.
    pub function: String,
    pub address: Option<i64>,
    pub file_offset: Option<i64>,
    /// `None` without the binary's code.
    pub code: Option<Code>,
    pub place: Option<ListedLine>,
    /// It has no line of its own, and took the nearest before it.
    pub approximate: bool,
    /// By measure.
    pub costs: Vec<Cost>,
}

impl Instruction {
    pub fn is_sampled(&self) -> bool {
        self.costs.iter().any(|cost| !cost.is_zero())
    }

    pub fn follows(&self, previous: &Self) -> bool {
        let end = previous.address.zip(previous.code.as_ref()).and_then(|(start, code)| start.checked_add(code.length));
        end.is_some() && end == self.address
    }

    pub fn inline_chain(&self) -> &[String] {
        self.code.as_ref().map_or(&[], |code| &code.inline_chain)
    }

    /// Its address in hex, or `+` and its offset into the file.
    pub fn position(&self) -> String {
        self.address.map_or_else(|| format!("+{:x}", self.file_offset.unwrap_or(0)), |address| format!("{address:x}"))
    }
}

#[derive(Clone, Default)]
pub struct Line {
    pub source: Option<String>,
    /// By measure. Empty for a line that is shown only as context.
    pub costs: Vec<Costs>,
    pub approximate: bool,
}

impl Line {
    pub fn cost(&self, measure: usize) -> Costs {
        self.costs.get(measure).copied().unwrap_or_default()
    }
}

pub struct Listing {
    pub target: Target,
    pub declared: Option<ListedLine>,
    /// The function's own, by measure.
    pub costs: Vec<Cost>,
    /// By address.
    pub instructions: Vec<Instruction>,
    pub lines: BTreeMap<ListedLine, Line>,
    /// Its runs were stored with `--no-source`, so `symbolize` would add no text.
    is_source_withheld: bool,
}

impl Listing {
    pub fn read(scope: &Scope<'_>, target: Target, sources: &mut Sources) -> Result<Self> {
        let declared = declaration(scope, &target)?;
        let costs = vec![Cost::default(); scope.measures.len()];
        let is_source_withheld = scope.snapshot.hides_source(&scope.runs, &target.build_id)?;
        let mut listing =
            Self { target, declared, costs, instructions: Vec::new(), lines: BTreeMap::new(), is_source_withheld };
        if listing.target.only_inlined {
            listing.read_inlined(scope, sources)?;
        } else {
            listing.instructions =
                instructions(scope, &listing.target.build_id, &listing.target.symbol.function, sources)?;
            listing.read_line_costs(scope, sources)?;
        }
        for instruction in &listing.instructions {
            if let Some(place) = &instruction.place {
                let line = listing.lines.entry(place.clone()).or_default();
                line.costs.resize(scope.measures.len(), Costs::default());
                line.approximate |= instruction.approximate && instruction.is_sampled();
            }
        }
        sources.fill(scope, &mut listing)?;
        Ok(listing)
    }

    /// In reading order: the function's own file, then those of what was inlined into it.
    pub fn ordered_lines(&self) -> impl Iterator<Item = (&ListedLine, &Line)> {
        let home = self.declared.as_ref().map(|place| &place.file);
        self.lines.iter().sorted_by_key(move |(place, _)| Some(&place.file) != home)
    }

    /// What is missing or doubtful, and what would help.
    pub fn gaps(&self, kind: Kind) -> Vec<&'static str> {
        let decoded = self.instructions.iter().filter(|instruction| instruction.code.is_some()).count();
        let is_unbroken = self.instructions.iter().tuple_windows().all(|(first, second)| second.follows(first));
        let is_excerpt = decoded > 0 && !is_unbroken && self.instructions.iter().all(Instruction::is_sampled);
        let lacks_source = !self.lines.is_empty() && self.lines.values().all(|line| line.source.is_none());
        let source_advice = match kind {
            Kind::Coverage => "no source text: ingest again with --replace --source-dir DIR",
            _ if self.is_source_withheld => "no source text: the run was stored with --no-source",
            _ => "no source text: add it with `pipa-db symbolize --source-dir DIR`",
        };
        let gaps = [
            (self.lines.is_empty(), NO_LINES),
            (lacks_source, source_advice),
            (
                decoded == 0 && !self.instructions.is_empty(),
                "no machine code: it is stored only for functions with samples of their own; if this one has some, \
                 add it with `pipa-db symbolize --epm all --debug-dir DIR`, where DIR holds the binary",
            ),
            (
                is_excerpt,
                "only the sampled instructions of this function are stored: add the rest with `pipa-db symbolize --epm all`",
            ),
            (
                self.lines.values().any(|line| line.approximate),
                "~ marks code with no line of its own, billed to the nearest before it",
            ),
        ];
        gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, text)| text).collect()
    }

    fn bill(&mut self, measure: usize, place: Option<ListedLine>, costs: Costs) -> Option<&mut Line> {
        self.costs[measure] += costs.own;
        let line = self.lines.entry(place?).or_default();
        line.costs.resize(self.costs.len(), Costs::default());
        line.costs[measure] += costs;
        Some(line)
    }

    fn read_line_costs(&mut self, scope: &Scope<'_>, sources: &mut Sources) -> Result<()> {
        let sql =
            "SELECT file, line, source, self_samples, self_weight, total_samples, total_weight, build_id, function
                   FROM line_costs WHERE run = ?1 AND event = ?2";
        let read = |row: &Row<'_>| {
            Ok(LineRow { place: ListedLine::read(row, 0)?, source: row.get(2)?, costs: Costs::read(row, 3)? })
        };
        let Target { build_id, symbol, .. } = self.target.clone();
        for (index, measure) in scope.measures.iter().enumerate() {
            for row in sources.line_rows.get((scope, measure), sql, [&build_id, &symbol.function], read)? {
                if let Some(line) = self.bill(index, row.place, row.costs) {
                    line.source = row.source;
                }
            }
        }
        Ok(())
    }

    /// Gathers every copy of an inlined function from the symbols that hold one.
    fn read_inlined(&mut self, scope: &Scope<'_>, sources: &mut Sources) -> Result<()> {
        let Target { build_id, symbol, .. } = self.target.clone();
        let sql = "SELECT DISTINCT function FROM instructions WHERE build_id = ?1
                   AND instr(char(10) || inline_chain || char(10), char(10) || ?2 || char(10))";
        for host in scope.snapshot.column::<String>(sql, [&build_id, &symbol.function])? {
            let mut copy = instructions(scope, &build_id, &host, sources)?;
            copy.retain(|instruction| instruction.inline_chain().contains(&symbol.function));
            if copy.iter().any(Instruction::is_sampled) {
                self.instructions.append(&mut copy);
            }
        }
        for instruction in self.instructions.clone() {
            for (measure, own) in instruction.costs.into_iter().enumerate() {
                self.bill(measure, instruction.place.clone(), Costs { own, total: None });
            }
        }
        match scope.require_stacks() {
            Err(why) if self.instructions.is_empty() => Err(why),
            Ok(()) if scope.kind == Kind::Samples => self.read_frames(scope),
            _ => Ok(()),
        }
    }

    /// Only the stacks tell what an inlined function's lines call and, without machine code, what they cost themselves.
    fn read_frames(&mut self, scope: &Scope<'_>) -> Result<()> {
        let sql = "SELECT f.file, f.line, s.samples, s.weight, f.depth, s.stack_id
                   FROM stacks s CROSS JOIN stack_frames f ON f.stack_id = s.stack_id
                   WHERE s.run = ?1 AND s.event = ?2 AND f.build_id = ?3 AND f.function = ?4";
        let Target { build_id, symbol, .. } = self.target.clone();
        let mut counted: Set<(i64, Option<ListedLine>)> = Set::default();
        for (index, measure) in scope.measures.iter().enumerate() {
            scope.each_row(measure, sql, &[&build_id, &symbol.function], |row| {
                let (place, cost) = (ListedLine::read(row, 0)?, Cost::read(row, 2)?);
                let own =
                    if row.get::<_, i64>(4)? == 0 && self.instructions.is_empty() { cost } else { Cost::default() };
                let total = counted.insert((row.get(5)?, place.clone())).then_some(cost);
                self.bill(index, place, Costs { own, total });
                Ok(())
            })?;
        }
        // The lines of what was inlined into it in turn have no frame of this function.
        for costs in self.lines.values_mut().flat_map(|line| &mut line.costs) {
            costs.total.get_or_insert(costs.own);
        }
        Ok(())
    }
}

fn declaration(scope: &Scope<'_>, target: &Target) -> Result<Option<ListedLine>> {
    let sql = match scope.kind {
        Kind::Coverage => {
            "SELECT file, start_line FROM coverage_functions WHERE run = ?1 AND file = ?2 AND function = ?3 LIMIT 1"
        }
        _ => "SELECT decl_file, decl_line FROM source_functions WHERE build_id = ?2 AND function = ?3 LIMIT 1",
    };
    let mut found = None;
    scope.part(&[scope.runs.len() - 1]).each_row(sql, &[&target.build_id, &target.symbol.function], |_, row| {
        found = ListedLine::read(row, 0)?;
        Ok(())
    })?;
    Ok(found)
}

/// A row of `line_costs`.
#[derive(Clone)]
struct LineRow {
    place: Option<ListedLine>,
    source: Option<String>,
    costs: Costs,
}

/// A row of `epm`.
#[derive(Clone)]
struct AddressRow {
    address: Option<i64>,
    file_offset: Option<i64>,
    place: Option<ListedLine>,
    approximate: bool,
    cost: Cost,
}

fn instructions(scope: &Scope<'_>, build_id: &str, function: &str, sources: &mut Sources) -> Result<Vec<Instruction>> {
    let sql = "SELECT address, file_offset, file, line, approximate, samples, weight, build_id, function FROM epm
               WHERE run = ?1 AND event = ?2 AND (address IS NOT NULL OR file_offset IS NOT NULL)";
    let read = |row: &Row<'_>| {
        let (place, cost) = (ListedLine::read(row, 2)?, Cost::read(row, 5)?);
        Ok(AddressRow { address: row.get(0)?, file_offset: row.get(1)?, place, approximate: row.get(4)?, cost })
    };
    let mut found: BTreeMap<(Option<i64>, Option<i64>), Instruction> = BTreeMap::new();
    for (index, measure) in scope.measures.iter().enumerate() {
        for row in sources.address_rows.get((scope, measure), sql, [build_id, function], read)? {
            let AddressRow { address, file_offset, place, approximate, cost } = row;
            let (function, costs) = (function.to_owned(), vec![Cost::default(); scope.measures.len()]);
            let fresh = Instruction { function, address, file_offset, code: None, place, approximate, costs };
            let key = (address, file_offset.filter(|_| address.is_none()));
            found.entry(key).or_insert(fresh).costs[index] += cost;
        }
    }
    let sql = "SELECT mnemonic, operands, length, target, target_name, inline_chain, address FROM instructions
               WHERE build_id = ? AND function = ? AND address IN (SELECT value FROM json_each(?))";
    let addresses = serde_json::to_string(&found.keys().filter_map(|(address, _)| *address).collect_vec())?;
    scope.snapshot.each_row(sql, (build_id, function, addresses), |row| {
        let code = read_code(row)?;
        found.entry((row.get(6)?, None)).and_modify(|instruction| instruction.code = Some(code));
        Ok(())
    })?;
    Ok(found.into_values().collect())
}

fn read_code(row: &Row<'_>) -> rusqlite::Result<Code> {
    let chain: Option<String> = row.get(5)?;
    Ok(Code {
        mnemonic: row.get(0)?,
        operands: row.get(1)?,
        length: row.get(2)?,
        target: row.get(3)?,
        target_name: row.get(4)?,
        inline_chain: chain.unwrap_or_default().lines().map(str::to_owned).collect(),
    })
}
