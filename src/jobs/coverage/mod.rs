//! gcov runs: each is made from files, from other runs, or from a run of another database.

mod files;
mod fill;
mod merge;
mod pool;
mod solved;

use anyhow::{Context, Result};
use rusqlite::Connection;

use crate::format::gcov::{Counts, Graph};
use crate::git::RepoFiles;
use crate::model::{Diagnostic, DiagnosticKind, Map};
use crate::store::coverage::{places, read};
use crate::store::runs::{self, RunId};
use crate::store::{copy, texts};
pub use files::ingest;
use fill::Text;
pub use merge::merge;
use solved::Solved;

/// Fills a run that was just added with a gcov run of another database.
pub fn copy(
    connection: &Connection,
    run: RunId,
    source: &Connection,
    source_run: RunId,
    with_source: bool,
) -> Result<()> {
    let objects = read::objects(source, source_run)?.into_iter();
    let objects = objects.map(|object| Ok((object.graph_id.map(|id| read::graph(source, id)).transpose()?, object)));
    let filled = fill::objects(connection, run, objects.collect::<Result<_>>()?, |(packed, object)| {
        let name = object.name.clone();
        let solve = || {
            let counts = object.gcda.as_deref().map(Counts::parse).transpose()?;
            let gcno = packed.map(|packed| packed.unpack()).transpose()?;
            let graph = gcno.as_deref().map(Graph::parse).transpose()?;
            Solved::new(object, counts.as_ref(), graph.as_ref())?.with_new_graph(gcno.as_deref(), graph.as_ref())
        };
        solve().context(name)
    })?;
    let ids: Map<_, _> = read::files(source, source_run)?.into_iter().filter(|_| with_source).collect();
    let text =
        |path: &str| ids.get(path).copied().flatten().map(|id| texts::text(source, id).map(Text::New)).transpose();
    let gaps = filled.finish(|paths| paths.iter().map(|path| text(path)).collect())?;
    places::save(connection, run, &places::of_run(source, source_run)?)?;
    let mut diagnostics = copy::diagnostics(source, source_run, false)?;
    if !with_source {
        let is_about_source =
            |found: &Diagnostic| matches!(found.kind, DiagnosticKind::NoSource | DiagnosticKind::SourceNewer);
        diagnostics.retain(|found| !is_about_source(found));
        diagnostics.extend(gaps.into_iter().filter(is_about_source));
    }
    runs::add_diagnostics(connection, run, &diagnostics, false)?;
    runs::set_metadata(connection, run, &runs::metadata(source, source_run)?)?;
    if with_source { Ok(()) } else { runs::hide_source(connection, run) }
}

/// Finds the run's source files in the repository, and their owners. Returns whether anything was new.
pub fn locate_files(connection: &Connection, run: RunId, repository: &RepoFiles) -> Result<bool> {
    let paths: Vec<String> = places::of_run(connection, run)?.into_iter().map(|(path, _)| path).collect();
    let found = repository.locate(&Vec::from_iter(paths.iter().map(String::as_str)));
    places::save(connection, run, &Vec::from_iter(paths.into_iter().zip(found)))
}
