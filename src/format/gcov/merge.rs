//! The weighted sum of several gcda files of one object.

use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use super::combine;
use super::counters::{Kind, Values};
use super::gcda::{Counts, FunctionCounts, Module};
use super::histogram::Histogram;
use super::summary::Summary;
use crate::model::{Map, Set};

pub struct Weighted<'a> {
    /// What to call the input in an error.
    pub origin: &'a str,
    pub counts: Counts,
    /// An input with weight 0 adds nothing, but must still be compatible with the others.
    pub weight: i64,
}

/// Merges one or more inputs under the first one's header. `describe` names the function with an ident.
pub fn merge(inputs: &[Weighted<'_>], describe: &dyn Fn(u32) -> String) -> Result<Counts> {
    let (first, others) = inputs.split_first().context("there is nothing to merge")?;
    others.iter().try_for_each(|other| check_outline(first, other, describe))?;
    let mut merged = Counts {
        summaries: summaries(inputs).context("the summary")?,
        modules: modules(inputs),
        unknown: inputs.iter().flat_map(|input| &input.counts.unknown).unique().cloned().collect(),
        long_ending: first.counts.long_ending,
        ..Counts::empty(first.counts.header)
    };
    for position in 0..first.counts.functions.len() {
        let held = inputs.iter().filter_map(|input| Some((input.counts.functions[position].as_ref()?, input)));
        let held: Vec<_> = held.collect();
        let sum = held.first().map(|(first, _)| function(&held, &merged).with_context(|| describe(first.key.ident)));
        merged.functions.push(sum.transpose()?);
    }
    // The header's checksum covers those of the functions. It is checked last, so that an error names the function
    // where possible.
    if let Some(other) = others.iter().find(|other| other.counts.header.checksum != merged.header.checksum) {
        bail!("its checksum differs between {} and {}", first.origin, other.origin);
    }
    Ok(merged)
}

fn check_outline(a: &Weighted<'_>, b: &Weighted<'_>, describe: &dyn Fn(u32) -> String) -> Result<()> {
    let (a_header, b_header) = (a.counts.header, b.counts.header);
    let (a_version, b_version) = (a_header.version, b_header.version);
    ensure!(a_version == b_version, "has version {a_version} in {} but {b_version} in {}", a.origin, b.origin);
    ensure!(a_header.endian == b_header.endian, "its byte order differs between {} and {}", a.origin, b.origin);
    let (fewer, more) = if a.counts.functions.len() <= b.counts.functions.len() { (a, b) } else { (b, a) };
    if fewer.counts.functions.len() == more.counts.functions.len() {
        return Ok(());
    }
    let shared: Set<u32> = fewer.counts.functions().map(|function| function.key.ident).collect();
    let extra = more.counts.functions().map(|function| function.key.ident).find(|ident| !shared.contains(ident));
    bail!("{} is in {} but not in {}", extra.map_or("a function".to_owned(), describe), more.origin, fewer.origin)
}

fn function(held: &[(&FunctionCounts, &Weighted<'_>)], merged: &Counts) -> Result<FunctionCounts> {
    let (key, origin) = (held[0].0.key, held[0].1.origin);
    for (other, input) in held {
        ensure!(other.key.ident == key.ident, "is in {origin}, but {} has another in its place", input.origin);
        ensure!(
            other.key == key,
            "its checksums differ between {origin} and {}, which built different code",
            input.origin
        );
    }
    let indexes = held.iter().flat_map(|(function, _)| function.records.iter().map(|record| record.0));
    let records = indexes.sorted_unstable().dedup().map(|index| {
        let records = held.iter().filter_map(|(function, input)| Some((function.record(index)?, input.weight)));
        Ok((index, record(merged.kind(index), &records.collect_vec())?))
    });
    Ok(FunctionCounts { key, records: records.collect::<Result<_>>()? })
}

fn record(kind: Kind, records: &[(&Values, i64)]) -> Result<Values> {
    let site_count = kind.site_count(records[0].0)?;
    for (other, _) in &records[1..] {
        ensure!(kind.site_count(other)? == site_count, "the runs have different numbers of {} counters", kind.name());
    }
    if records.iter().all(|(values, _)| matches!(values, Values::Zeros(_))) {
        return Ok(records[0].0.clone());
    }
    let counted = records.iter().filter(|(values, weight)| *weight != 0 && matches!(values, Values::Stored(_)));
    let mut readers = counted.map(|(values, weight)| (kind.sites(values.stored()), *weight)).collect_vec();
    if readers.is_empty() {
        return Ok(Values::Stored(vec![0; site_count * kind.width()]));
    }
    let (mut merged, mut sites) = (Vec::with_capacity(site_count), Vec::with_capacity(readers.len()));
    for _ in 0..site_count {
        sites.clear();
        sites.extend(readers.iter_mut().filter_map(|(reader, weight)| Some((reader.next()?, *weight))));
        combine::site(kind, &sites, &mut merged)?;
    }
    Ok(Values::Stored(merged))
}

fn summaries(inputs: &[Weighted<'_>]) -> Result<Vec<Summary>> {
    let mut merged = IndexMap::new();
    for input in inputs {
        for summary in &input.counts.summaries {
            let sum = merged.entry(summary.identity()).or_insert_with(|| summary.cleared());
            if input.weight != 0 {
                sum.add(summary, input.weight)?;
            }
        }
    }
    Ok(merged.into_values().collect())
}

fn modules(inputs: &[Weighted<'_>]) -> Vec<Module> {
    let mut merged = IndexMap::new();
    for module in inputs.iter().flat_map(|input| &input.counts.modules) {
        merged.entry(module.id).or_insert_with(|| module.clone()).flags |= module.flags;
    }
    merged.into_values().collect()
}

/// Gives each program's summaries the histogram of the arcs of that program's objects.
pub fn rebuild_histograms(objects: &mut [&mut Counts]) -> Result<()> {
    let mut programs: Map<u32, Histogram> = Map::default();
    for counts in objects.iter_mut() {
        let checksums: Vec<u32> =
            counts.summaries.iter_mut().filter_map(|summary| Some(summary.histogram()?.0)).collect();
        if checksums.is_empty() {
            continue;
        }
        let own = Histogram::of(counts.functions().flat_map(|function| function.arcs().stored()).copied())?;
        for checksum in checksums {
            programs.entry(checksum).or_default().include(&own)?;
        }
    }
    let summaries = objects.iter_mut().flat_map(|counts| &mut counts.summaries);
    for (checksum, histogram) in summaries.filter_map(Summary::histogram) {
        histogram.clone_from(&programs[&checksum]);
    }
    Ok(())
}
