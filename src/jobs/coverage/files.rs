//! Makes a run from the gcda and gcno files of a folder or archive.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::fill::{self, Text};
use super::solved::Solved;
use crate::binary::sources::SourceFinder;
use crate::binary::{files, packed};
use crate::format::gcov::{self, Counts, Graph, imports};
use crate::import::input::{Input, Member};
use crate::model::{DiagnosticKind, Map, Metadata, limits};
use crate::store::coverage::{Object, read};
use crate::store::runs::{self, RunId};

const GCNO_MAGICS: [&[u8]; 2] = [b"oncg", b"gcno"];

/// The files of one object.
#[derive(Clone, Copy, Default)]
struct Members<'a> {
    gcda: Option<&'a Member>,
    gcno: Option<&'a Member>,
    imports: Option<&'a Member>,
}

/// Fills a run that was just added, its metadata included.
pub fn ingest(connection: &Connection, run: RunId, input: &Input, sources: &SourceFinder) -> Result<()> {
    let mut objects = by_object(input)?;
    pair_across_folders(&mut objects);
    // Ignore the times of files from an archive, which only show when they were unpacked.
    let latest = |pick: for<'a> fn(&Members<'a>) -> Option<&'a Member>| {
        let members = objects.values().filter_map(pick).filter(|_| input.unpacked.is_none());
        members.filter_map(|member| member.path.metadata().ok()?.modified().ok()).max()
    };
    let (compiled, counted) = (latest(|members| members.gcno), latest(|members| members.gcda));
    let jobs = objects.into_iter().collect();
    let filled = fill::objects(connection, run, jobs, |(name, members)| solve(name, members, input))?;

    let mut edited = Vec::new();
    let mut diagnostics = filled.finish(|paths| find_texts(paths, sources, compiled, &mut edited))?;
    diagnostics.retain(|found| found.kind != DiagnosticKind::NoSource || !sources.is_disabled());
    let message = format!("{} changed after the build, so the text may not fit the counts", fill::some_of(&edited));
    diagnostics.extend(fill::diagnostic(DiagnosticKind::SourceNewer, edited.len(), message));
    let message = "the archive is cut short, so objects may be missing".to_owned();
    diagnostics.extend(fill::diagnostic(DiagnosticKind::PartialRecording, input.cut_short.into(), message));
    runs::add_diagnostics(connection, run, &diagnostics, false)?;

    let recorded_at = counted.and_then(|time| time.try_into().ok()).or(input.modified);
    let format = read::FORMAT.to_owned();
    runs::set_metadata(
        connection,
        run,
        &Metadata { format, recorded_at, partial: input.cut_short, ..Metadata::default() },
    )
}

fn by_object(input: &Input) -> Result<BTreeMap<String, Members<'_>>> {
    let mut objects: BTreeMap<String, Members<'_>> = BTreeMap::new();
    for member in &input.members {
        let name = member.name.to_str().with_context(|| format!("{}: its name is not UTF-8", member.name.display()))?;
        if let Some(name) = name.strip_suffix(".gcda.imports") {
            objects.entry(name.to_owned()).or_default().imports = Some(member);
        } else if let Some(name) = name.strip_suffix(".gcda") {
            objects.entry(name.to_owned()).or_default().gcda = Some(member);
        } else if let Some(name) = name.strip_suffix(".gcno") {
            objects.entry(name.to_owned()).or_default().gcno = Some(member);
        } else {
            // A lone file that was compressed, renamed or piped in.
            let object = objects.entry(input.stem.clone()).or_default();
            let is_gcno = GCNO_MAGICS.contains(&packed::head(&member.path, 4)?.as_slice());
            *(if is_gcno { &mut object.gcno } else { &mut object.gcda }) = Some(member);
        }
    }
    if let Some((name, _)) = objects.iter().find(|(_, members)| members.imports.is_some() && members.gcda.is_none()) {
        bail!("{name}.gcda.imports: has no {name}.gcda next to it");
    }
    Ok(objects)
}

/// Pairs a lone gcda with the gcno of the same base name and stamp, if there is exactly one. `GCOV_PREFIX` and
/// `-fprofile-dir` put a gcda in another folder, and the latter spells its path with `#`.
fn pair_across_folders(objects: &mut BTreeMap<String, Members<'_>>) {
    if objects.values().all(|members| members.gcno.is_some()) {
        return;
    }
    let key = |name: &str, member: &Member| {
        let stamp = gcov::stamp(&packed::head(&member.path, gcov::HEADER_BYTES).ok()?)?;
        Some((name.rsplit(['/', '#']).next()?.to_owned(), stamp))
    };
    let graphs =
        objects.iter().filter_map(|(name, members)| Some((key(name, members.gcno?)?, (name.clone(), *members))));
    let graphs = graphs.into_group_map();
    let mut taken = Map::default();
    for (name, members) in objects.iter_mut().filter(|(_, members)| members.gcno.is_none()) {
        let candidates = members.gcda.and_then(|gcda| graphs.get(&key(name, gcda)?));
        if let Some([(other, found)]) = candidates.map(Vec::as_slice) {
            members.gcno = found.gcno;
            taken.insert(other, found.gcda.is_none());
        }
    }
    objects.retain(|name, _| taken.get(name) != Some(&true));
}

fn solve(name: String, members: Members<'_>, input: &Input) -> Result<Solved> {
    let named = |member: Option<&Member>| member.map(|member| member.name.display().to_string()).unwrap_or_default();
    let read = |member: Option<&Member>| {
        let bytes = member.map(|member| files::read_regular(&member.path, limits::WHOLE_PROFILE));
        bytes.transpose().with_context(|| named(member))
    };
    let (gcda, gcno, imports) = (read(members.gcda)?, read(members.gcno)?, read(members.imports)?);
    let counts = gcda.as_deref().map(Counts::parse).transpose().with_context(|| named(members.gcda))?;
    let graph = gcno.as_deref().map(Graph::parse).transpose().with_context(|| named(members.gcno))?;
    let imports = imports.map(|bytes| imports::unite([&*String::from_utf8_lossy(&bytes)]));
    let imports = imports.transpose().with_context(|| named(members.imports))?;
    let directory = graph.as_ref().zip(members.gcno).and_then(|(graph, gcno)| find_directory(graph, gcno, input));
    let object = Object { name, gcda, imports, graph_id: None, directory };
    let solved = Solved::new(object, counts.as_ref(), graph.as_ref());
    solved.with_context(|| named(members.gcda.or(members.gcno)))?.with_new_graph(gcno.as_deref(), graph.as_ref())
}

/// For a gcno that does not say where the compiler ran: the nearest folder, from its own upward, that has
/// its sources, or else the current one.
fn find_directory(graph: &Graph<'_>, gcno: &Member, input: &Input) -> Option<String> {
    let relative = graph.directory.is_none().then(|| graph.files().map(|file| PathBuf::from(&*file)))?;
    let relative = relative.filter(|file| file.is_relative()).collect_vec();
    let start = if input.unpacked.is_some() { input.origin.as_ref() } else { Some(&gcno.path) };
    let start = start.and_then(|path| path.canonicalize().ok()).unwrap_or_default();
    let current = std::env::current_dir().ok();
    let has_sources = |folder: &&Path| relative.iter().any(|file| folder.join(file).is_file());
    Some(start.ancestors().skip(1).chain(current.as_deref()).find(has_sources)?.to_str()?.to_owned())
}

/// Adds to `edited` the files that are newer than `compiled`.
fn find_texts(
    paths: &[&str],
    sources: &SourceFinder,
    compiled: Option<SystemTime>,
    edited: &mut Vec<String>,
) -> Result<Vec<Option<Text>>> {
    let found: Vec<_> = paths.par_iter().map(|path| sources.find(path)).collect();
    for (path, source) in paths.iter().zip(&found) {
        let modified = source.as_ref().and_then(|source| source.modified);
        if modified.zip(compiled).is_some_and(|(modified, compiled)| modified > compiled) {
            edited.push((*path).to_owned());
        }
    }
    Ok(found.into_iter().map(|source| source.map(|source| Text::New(source.text))).collect())
}
