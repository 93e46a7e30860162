//! Writes a run from its objects, which other threads solve meanwhile.

use std::sync::mpsc;

use anyhow::{Context, Result};
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::pool::Pool;
use super::solved::{Seen, Solved};
use crate::format::gcov::Observation;
use crate::model::{Diagnostic, DiagnosticKind, interrupt};
use crate::store::coverage::write::{self, File};
use crate::store::runs::RunId;
use crate::store::texts;

/// How many objects or source files are in hand at once.
const BATCH: usize = 64;
const EXAMPLES_IN_MESSAGE: usize = 3;

pub enum Text {
    New(String),
    /// The id of a text whose executable lines are stored too.
    Stored(i64),
}

/// A run whose objects are written, and whose source files are still to come.
pub struct Filled<'a> {
    connection: &'a Connection,
    run: RunId,
    pool: Pool,
    gaps: Gaps,
}

#[derive(Default)]
struct Gaps {
    without_graph: Vec<String>,
    contradictory: Vec<String>,
    unknown_records: usize,
}

pub fn objects<J: Send>(
    connection: &Connection,
    run: RunId,
    jobs: Vec<J>,
    solve: impl Fn(J) -> Result<Solved> + Sync,
) -> Result<Filled<'_>> {
    let pool = Pool::new(write::next_file_id(connection)?);
    let mut filled = Filled { connection, run, pool, gaps: Gaps::default() };
    std::thread::scope(|scope| {
        let (sender, batches) = mpsc::sync_channel(1);
        let solve = &solve;
        scope.spawn(move || {
            let batches = jobs.into_iter().chunks(BATCH);
            let mut solved =
                batches.into_iter().map(|jobs| jobs.collect_vec().into_par_iter().map(solve).collect::<Vec<_>>());
            // This ends early if the writer has failed.
            solved.try_for_each(|batch| sender.send(batch)).ok();
        });
        batches.into_iter().flatten().try_for_each(|solved| filled.add(solved?))
    })?;
    Ok(filled)
}

impl Filled<'_> {
    fn add(&mut self, mut solved: Solved) -> Result<()> {
        interrupt::check()?;
        if let Some(graph) = &solved.new_graph {
            solved.object.graph_id = Some(graph.store(self.connection)?);
        }
        let id = write::object(self.connection, self.run, &solved.object, &solved.version, solved.runs)?;
        let functions = self.pool.add(solved.code).with_context(|| format!("{}.gcda", solved.object.name))?;
        let arc_counts =
            solved.arc_counts.iter().filter_map(|(function, counts)| Some((functions[*function]?, counts)));
        write::arc_counts(self.connection, id, arc_counts)?;
        let values = solved.values.into_iter().map(|Seen { ident, function, kind, observation }| {
            let Observation { site, value, count, total } = observation;
            let function_id = function.and_then(|function| functions[function]);
            write::Value { ident, function_id, kind: kind.name(), site, value, count, total }
        });
        write::values(self.connection, id, values)?;
        self.gaps.contradictory.extend(solved.contradictory);
        self.gaps.unknown_records += solved.unknown_records;
        if solved.object.graph_id.is_none() {
            self.gaps.without_graph.push(format!("{}.gcda", solved.object.name));
        }
        Ok(())
    }

    /// Writes the source files, whose texts `find` supplies in batches. Returns diagnostics for what the run lacks.
    pub fn finish(self, mut find: impl FnMut(&[&str]) -> Result<Vec<Option<Text>>>) -> Result<Vec<Diagnostic>> {
        let mut files = self.pool.into_files()?;
        for batch in files.chunks_mut(BATCH) {
            interrupt::check()?;
            let texts = find(&batch.iter().map(|file| file.path.as_str()).collect_vec())?;
            for (file, text) in batch.iter_mut().zip(texts) {
                file.text_id = text.map(|text| store_text(self.connection, file, text)).transpose()?;
            }
        }
        write::files(self.connection, self.run, &files)?;
        let textless = files.into_iter().filter(|file| file.text_id.is_none()).map(|file| file.path).collect_vec();
        Ok(self.gaps.diagnostics(&textless))
    }
}

impl Gaps {
    fn diagnostics(&self, textless: &[String]) -> Vec<Diagnostic> {
        let no_graph =
            format!("no .gcno for {}: the counts can be merged, but have no lines", some_of(&self.without_graph));
        let no_source = format!("no source text for {}; --source-dir or --source-map would find it", some_of(textless));
        let unknown = "gcda records of an unknown kind are kept as they are, and a merge does not add them".to_owned();
        let contradiction = format!(
            "the counters of {} contradict each other; if threads share them, build with -fprofile-update=atomic",
            some_of(&self.contradictory)
        );
        let found = [
            diagnostic(DiagnosticKind::NoGraph, self.without_graph.len(), no_graph),
            diagnostic(DiagnosticKind::NoSource, textless.len(), no_source),
            diagnostic(DiagnosticKind::UnknownRecord, self.unknown_records, unknown),
            diagnostic(DiagnosticKind::MalformedRecord, self.contradictory.len(), contradiction),
        ];
        found.into_iter().flatten().collect()
    }
}

fn store_text(connection: &Connection, file: &File, text: Text) -> Result<i64> {
    match text {
        Text::Stored(id) => Ok(id),
        Text::New(text) => {
            let text = texts::Text::new(text);
            let id = texts::store(connection, &[&text], || Ok(()))?[0];
            write::source_lines(connection, id, text.as_str(), &file.lines)?;
            Ok(id)
        }
    }
}

pub fn diagnostic(kind: DiagnosticKind, count: usize, message: String) -> Option<Diagnostic> {
    (count > 0).then_some(Diagnostic { kind, module: None, count: count as i64, message })
}

pub fn some_of(names: &[String]) -> String {
    let examples = names.iter().take(EXAMPLES_IN_MESSAGE).join(", ");
    match names.len().saturating_sub(EXAMPLES_IN_MESSAGE) {
        0 => examples,
        more => format!("{examples} and {more} more"),
    }
}
