//! A gcov run as an lcov tracefile, with functions, branches and lines.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::model::printable;
use crate::snapshot::{Kind, Selection, Snapshot};

// Threads that race on a counter can make a count negative, which genhtml refuses.
const FUNCTIONS: &str =
    "SELECT file, symbol, start_line, max(calls, 0) FROM coverage_functions WHERE run = ? ORDER BY start_line, symbol";
const LINES: &str = "SELECT file, line, max(count, 0) FROM coverage_lines WHERE run = ? ORDER BY line";
const ARCS: &str = "SELECT object, function, from_block, file, line, max(count, 0) FROM coverage_arcs
    WHERE run = ? AND NOT fake AND line IS NOT NULL ORDER BY object, arc";

#[derive(Default)]
struct Record {
    /// Symbol, first line and calls.
    functions: Vec<(String, i64, i64)>,
    /// The counts of the ways out of each block that has several, by line, function and block.
    forks: BTreeMap<(i64, String, i64), Vec<i64>>,
    lines: Vec<(i64, i64)>,
}

pub fn write(snapshot: &Snapshot<'_>, run: &str, out: &mut dyn Write) -> Result<()> {
    let Selection { kind, formats, .. } = Selection::of_run(snapshot, run)?;
    ensure!(kind == Kind::Coverage, "{run} is a {} run, and has no execution counts", formats[0]);
    let mut records: BTreeMap<String, Record> = BTreeMap::new();
    for (file, line, count) in snapshot.select(LINES, [run])? {
        records.entry(file).or_default().lines.push((line, count));
    }
    ensure!(!records.is_empty(), "{run} has no lines; ingest its .gcda files together with their .gcno files");
    for (file, symbol, line, calls) in snapshot.select(FUNCTIONS, [run])? {
        records.entry(file).or_default().functions.push((symbol, line, calls));
    }
    add_forks(snapshot, run, &mut records)?;
    records.iter().filter(|(_, record)| !record.lines.is_empty()).try_for_each(|(file, record)| record.write(file, out))
}

/// The copies of a function in several objects add up.
fn add_forks(snapshot: &Snapshot<'_>, run: &str, records: &mut BTreeMap<String, Record>) -> Result<()> {
    type Block = (String, String, i64, String, i64);
    let mut add = |((_, function, block, file, line), counts): (Block, Vec<i64>)| {
        if counts.len() > 1 {
            let sums = records.entry(file).or_default().forks.entry((line, function, block)).or_default();
            sums.resize(sums.len().max(counts.len()), 0);
            sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum = sum.saturating_add(count));
        }
    };
    let mut current: (Block, Vec<i64>) = Default::default();
    snapshot.each_row(ARCS, [run], |row| {
        let block = Block::try_from(row)?;
        if block != current.0 {
            add(std::mem::replace(&mut current, (block, Vec::new())));
        }
        current.1.push(row.get(5)?);
        Ok(())
    })?;
    add(current);
    Ok(())
}

impl Record {
    fn write(&self, file: &str, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "TN:\nSF:{}", printable(file))?;
        for (symbol, line, _) in &self.functions {
            writeln!(out, "FN:{line},{}", printable(symbol))?;
        }
        for (symbol, _, calls) in &self.functions {
            writeln!(out, "FNDA:{calls},{}", printable(symbol))?;
        }
        write_tally(out, "FN", self.functions.iter().map(|function| function.2))?;
        for (line, forks) in &self.forks.iter().chunk_by(|((line, ..), _)| line) {
            for (block, (_, counts)) in forks.enumerate() {
                let reached = counts.iter().any(|&count| count > 0);
                for (branch, count) in counts.iter().enumerate() {
                    writeln!(
                        out,
                        "BRDA:{line},{block},{branch},{}",
                        if reached { count.to_string() } else { "-".into() }
                    )?;
                }
            }
        }
        write_tally(out, "BR", self.forks.values().flatten().copied())?;
        for (line, count) in &self.lines {
            writeln!(out, "DA:{line},{count}")?;
        }
        write_tally(out, "L", self.lines.iter().map(|line| line.1))?;
        Ok(writeln!(out, "end_of_record")?)
    }
}

/// How many were found, and how many of them hit.
fn write_tally(out: &mut dyn Write, kind: &str, counts: impl Iterator<Item = i64> + Clone) -> Result<()> {
    Ok(writeln!(out, "{kind}F:{}\n{kind}H:{}", counts.clone().count(), counts.filter(|&count| count > 0).count())?)
}
