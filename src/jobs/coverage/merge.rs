//! Makes a run that is the weighted sum of others: their counters are merged, and then solved anew.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rayon::prelude::*;
use rusqlite::Connection;

use super::fill::{self, Text};
use super::solved::Solved;
use crate::binary::names::stable_name;
use crate::format::gcov::{self, Counts, Graph, Weighted, imports};
use crate::model::{Map, Metadata, Set};
use crate::store::coverage::{Object, PackedGraph, places, read};
use crate::store::runs::{self, RunId};
use crate::store::texts;

/// An object as one input has it.
struct Part<'a> {
    origin: &'a str,
    weight: i64,
    object: Object,
    /// Loaded only if the merged object uses it, or if it must be compared because this part has no counters to check.
    graph: Option<PackedGraph>,
}

struct Merged {
    object: Object,
    counts: Option<Counts>,
    graph: Option<PackedGraph>,
}

/// Fills a run that was just added with the weighted sum of other gcov runs, its metadata included.
pub fn merge(connection: &Connection, run: RunId, inputs: &[(RunId, i64)]) -> Result<()> {
    let origins: Vec<String> = inputs.iter().map(|(input, _)| read::run_name(connection, *input)).try_collect()?;
    let objects = parts_by_object(connection, inputs, &origins)?;
    let merged: Vec<_> =
        objects.into_par_iter().map(|(name, parts)| merge_object(parts).context(name + ".gcda")).collect();
    let mut merged: Vec<Merged> = merged.into_iter().try_collect()?;
    gcov::rebuild_histograms(&mut merged.iter_mut().filter_map(|merged| merged.counts.as_mut()).collect_vec())?;
    let filled = fill::objects(connection, run, merged, |merged| {
        let name = format!("{}.gcda", merged.object.name);
        solve(merged).context(name)
    })?;

    let mut text_ids: Map<String, Vec<Option<i64>>> = Map::default();
    let mut benchmarks = Vec::new();
    let mut metadata = Metadata { format: read::FORMAT.to_owned(), ..Metadata::default() };
    for &(input, _) in inputs {
        read::files(connection, input)?.into_iter().for_each(|(path, id)| text_ids.entry(path).or_default().push(id));
        let Metadata { recorded_at, partial, benchmark, .. } = runs::metadata(connection, input)?;
        benchmarks.push(benchmark);
        metadata.recorded_at = metadata.recorded_at.max(recorded_at);
        metadata.partial |= partial;
    }
    metadata.benchmark = benchmarks.into_iter().all_equal_value().ok().flatten();
    let text = |path: &&str| first_text(connection, text_ids.get(*path).map_or(&[], Vec::as_slice));
    let diagnostics = filled.finish(|paths| paths.iter().map(text).collect())?;
    for &(input, _) in inputs {
        places::save(connection, run, &places::of_run(connection, input)?)?;
    }
    runs::add_diagnostics(connection, run, &diagnostics, false)?;
    runs::set_metadata(connection, run, &metadata)
}

fn parts_by_object<'a>(
    connection: &Connection,
    inputs: &[(RunId, i64)],
    origins: &'a [String],
) -> Result<BTreeMap<String, Vec<Part<'a>>>> {
    let mut objects: BTreeMap<String, Vec<Part<'_>>> = BTreeMap::new();
    for (&(_, weight), origin) in inputs.iter().zip(origins) {
        ensure!(weight >= 0, "the weight of {origin} is negative");
        let mut own = read::objects(connection, read::run(connection, origin)?)?;
        if !own.iter().any(|object| objects.contains_key(&object.name)) {
            align(&mut own, objects.values().map(|parts| &parts[0].object));
        }
        for object in own {
            objects.entry(object.name.clone()).or_default().push(Part { origin, weight, object, graph: None });
        }
    }
    for parts in objects.values_mut() {
        let chosen = graph_owner(parts).and_then(|owner| Some((owner, parts[owner].object.graph_id?)));
        let Some((owner, chosen)) = chosen else { continue };
        for (index, part) in parts.iter_mut().enumerate() {
            let needed = |id: &i64| index == owner || (*id != chosen && part.object.gcda.is_none());
            part.graph = part.object.graph_id.filter(needed).map(|id| read::graph(connection, id)).transpose()?;
        }
    }
    Ok(objects)
}

/// Renames objects that differ from `earlier` ones only in their first folders, as those of a zip of a
/// folder do. A shared stamp shows that they are the same.
fn align<'a>(objects: &mut [Object], earlier: impl Iterator<Item = &'a Object>) {
    let key = |object: &Object| Some((object.name.rsplit('/').next()?.to_owned(), gcov::stamp(object.gcda.as_ref()?)?));
    let earlier = earlier.filter_map(|object| Some((key(object)?, object.name.as_str()))).into_group_map();
    let twins = objects.iter().find_map(|object| Some((object.name.clone(), earlier.get(&key(object)?)?)));
    let Some((name, twins)) = twins else { return };
    let shared_end = |twin: &str| {
        let parts = name.rsplit('/').zip(twin.rsplit('/')).take_while(|(a, b)| a == b);
        parts.map(|(part, _)| part.len() + 1).sum::<usize>() - 1
    };
    let Some(twin) = twins.iter().max_by_key(|twin| shared_end(twin)) else { return };
    let [old, new] = [name.as_str(), twin].map(|name| &name[..name.len() - shared_end(twin)]);
    if objects.iter().all(|object| object.name.starts_with(old)) {
        objects.iter_mut().for_each(|object| object.name.replace_range(..old.len(), new));
    }
}

/// The part whose graph the merged object gets: the first that has one.
fn graph_owner(parts: &[Part<'_>]) -> Option<usize> {
    parts.iter().position(|part| part.object.graph_id.is_some())
}

fn merge_object(mut parts: Vec<Part<'_>>) -> Result<Merged> {
    let graphs = parts.iter().filter_map(|part| Some((part.origin, part.graph.as_ref()?))).collect_vec();
    graphs.iter().tuple_windows().try_for_each(|(a, b)| check_same_code([*a, *b]))?;
    let describe = |ident: u32| {
        let name = graphs.first().and_then(|(_, graph)| function_name(graph, ident));
        format!("function {}", name.unwrap_or_else(|| ident.to_string()))
    };
    let counted = parts.iter().filter_map(|Part { origin, weight, object, .. }| {
        Some(Counts::parse(object.gcda.as_ref()?).map(|counts| Weighted { origin, counts, weight: *weight }))
    });
    let counted: Vec<_> = counted.try_collect()?;
    let counts = (!counted.is_empty()).then(|| gcov::merge(&counted, &describe)).transpose()?;
    let imports = parts.iter().filter_map(|part| part.object.imports.as_deref()).collect_vec();
    let imports = (!imports.is_empty()).then(|| imports::unite(imports)).transpose()?;
    let Part { object, graph, .. } = parts.swap_remove(graph_owner(&parts).unwrap_or(0));
    Ok(Merged { object: Object { gcda: None, imports, ..object }, counts, graph })
}

fn function_name(graph: &PackedGraph, ident: u32) -> Option<String> {
    let gcno = graph.unpack().ok()?;
    let functions = Graph::parse(&gcno).ok()?.functions;
    functions.iter().find(|function| function.key.ident == ident).map(|function| stable_name(&function.symbol))
}

fn check_same_code([(a, a_graph), (b, b_graph)]: [(&str, &PackedGraph); 2]) -> Result<()> {
    let (a_gcno, b_gcno) = (a_graph.unpack()?, b_graph.unpack()?);
    let (a_graph, b_graph) = (Graph::parse(&a_gcno)?, Graph::parse(&b_gcno)?);
    let (a_version, b_version) = (a_graph.header.version, b_graph.header.version);
    ensure!(a_version == b_version, "has version {a_version} in {a} but {b_version} in {b}");
    for (one, other) in [(&a_graph, &b_graph), (&b_graph, &a_graph)] {
        let keys: Set<_> = other.functions.iter().map(|function| function.key).collect();
        if let Some(function) = one.functions.iter().find(|function| !keys.contains(&function.key)) {
            bail!("function {}: its checksums differ between {a} and {b}", stable_name(&function.symbol));
        }
    }
    Ok(())
}

fn solve(Merged { mut object, mut counts, graph }: Merged) -> Result<Solved> {
    let gcno = graph.map(|graph| graph.unpack()).transpose()?;
    let graph = gcno.as_deref().map(Graph::parse).transpose()?;
    // Builds of the same code have different stamps, and gcov requires the gcda's to match the gcno's.
    if let (Some(counts), Some(graph)) = (&mut counts, &graph) {
        counts.header.stamp = graph.header.stamp;
    }
    object.gcda = counts.as_ref().map(Counts::to_bytes);
    Solved::new(object, counts.as_ref(), graph.as_ref())
}

/// The text of a merged file: the first of the inputs' texts `ids`. It is reused as stored only if all inputs agree, as
/// only then are all the needed lines stored.
fn first_text(connection: &Connection, ids: &[Option<i64>]) -> Result<Option<Text>> {
    let text = |&id: &i64| {
        if ids.iter().all_equal() { Ok(Text::Stored(id)) } else { texts::text(connection, id).map(Text::New) }
    };
    ids.iter().flatten().next().map(text).transpose()
}
