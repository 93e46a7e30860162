//! The samples by thread, slice of time and stack, packed for the page to add up. `samples.js` reads them.
//!
//! The bytes are deflated varints, in three parts:
//! - the places: for each its function, line and instruction, each plus 1 or else 0, and whether it is inlined;
//! - the tree of all stacks, callers first: how many levels each node is above a child of the last, and its place;
//! - for each thread and slice, its stacks: the node less the one before, the samples, and the weight less the usual.

use std::io::Write;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use itertools::Itertools;
use prost::encoding::encode_varint;
use serde_json::{Value as Json, json};

use super::catalog::Catalog;
use super::code::Code;
use super::timeline::Timeline;
use crate::model::{Interner, Map};
use crate::report::cost::Cost;
use crate::report::scope::Scope;
use crate::store::Symbol;

/// How many slices of the picture are chosen together. Coarser ones are tried until the samples fit.
const GRAINS: [usize; 4] = [1, 5, 25, 250];

/// A frame. Its line and instruction are positions in the listing of the symbol that ran.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Place {
    function: Option<usize>,
    line: Option<usize>,
    instruction: Option<usize>,
    inlined: bool,
}

/// `None` if the samples take more than `room` bytes at any grain.
pub fn pack(
    scope: &Scope<'_>,
    timeline: &Timeline,
    code: &Code,
    catalog: &Catalog,
    room: usize,
) -> Result<Option<Json>> {
    let mut places = Interner::default();
    let stacks = read_stacks(scope, code, catalog, &mut places)?;
    let (mut tree, nodes) = (Vec::new(), &mut Map::default());
    write_places(&places, &mut tree);
    write_tree(&stacks, nodes, &mut tree);
    let weights = timeline.threads.iter().flat_map(|thread| &thread.samples).map(|sample| sample.weight);
    let mut counts: Map<i64, usize> = Map::default();
    weights.dedup_with_count().for_each(|(count, weight)| *counts.entry(weight).or_default() += count);
    let usual_weight = counts.into_iter().max_by_key(|&(weight, count)| (count, weight)).map_or(0, |it| it.0);
    for grain in GRAINS {
        let mut packer = flate2::write::DeflateEncoder::new(Vec::new(), flate2::Compression::default());
        packer.write_all(&tree)?;
        packer.write_all(&cells(timeline, grain, nodes, usual_weight))?;
        let bytes = BASE64_STANDARD.encode(packer.finish()?);
        if bytes.len() <= room {
            return Ok(Some(json!({"grain": grain, "usualWeight": usual_weight, "bytes": bytes})));
        }
    }
    Ok(None)
}

/// Each stack's places, outermost first.
fn read_stacks(
    scope: &Scope<'_>,
    code: &Code,
    catalog: &Catalog,
    places: &mut Interner<Place>,
) -> Result<Map<i64, Vec<u32>>> {
    type Frame = (Option<usize>, bool, Option<(usize, i64)>, Option<i64>);
    let (mut frames, mut stacks) = (Interner::<Frame>::default(), Map::<i64, Vec<u32>>::default());
    let mut symbol = Symbol { module: String::new(), function: String::new() };
    for (run, event) in scope.narrowed(&[scope.runs.len() - 1])?.runs_and_events(scope.leading_measure())? {
        stacks.extend(scope.snapshot.stack_frames(run, &event, |row| {
            row.get_ref(0)?.as_str()?.clone_into(&mut symbol.module);
            row.get_ref(1)?.as_str()?.clone_into(&mut symbol.function);
            let file = row.get_ref(3)?.as_str_or_null()?.and_then(|file| catalog.texts.get_index_of(file));
            let position = row.get::<_, Option<i64>>(5)?.or(row.get(6)?);
            Ok(frames.insert_full((catalog.find(&symbol), row.get(2)?, file.zip(row.get(4)?), position)).0 as u32)
        })?);
    }
    // By the frame, the symbol that it ran in, and whether it is the innermost.
    let mut known: Map<(u32, Option<usize>, bool), u32> = Map::default();
    for (_, stack) in stacks.iter_mut().sorted_by_key(|(id, _)| **id) {
        let mut host = None;
        for (depth, frame) in stack.iter_mut().enumerate().rev() {
            let (function, inlined, line, position) = frames[*frame as usize];
            host = if inlined { host } else { function };
            *frame = *known.entry((*frame, host, depth == 0)).or_insert_with(|| {
                let (listed, position) =
                    (host.and_then(|host| code.positions.get(&host)), position.filter(|_| depth == 0));
                let line = listed.zip(line).and_then(|(listed, line)| listed.lines.get(&line).copied());
                let instruction = listed.zip(position).and_then(|(listed, at)| listed.instructions.get(&at).copied());
                places.insert_full(Place { function, line, instruction, inlined }).0 as u32
            });
        }
        stack.reverse();
    }
    Ok(stacks)
}

fn write_places(places: &Interner<Place>, out: &mut Vec<u8>) {
    let fields: [fn(&Place) -> Option<usize>; 4] =
        [|it| it.function, |it| it.line, |it| it.instruction, |it| it.inlined.then_some(0)];
    encode_varint(places.len() as u64, out);
    for field in fields {
        places.iter().for_each(|place| encode_varint(field(place).map_or(0, |index| index as u64 + 1), out));
    }
}

/// Fills `nodes` with the node at which each stack ends. The root is node 0.
fn write_tree(stacks: &Map<i64, Vec<u32>>, nodes: &mut Map<i64, usize>, out: &mut Vec<u8>) {
    let (mut climbs, mut places, mut count) = (Vec::new(), Vec::new(), 0);
    let mut previous: &[u32] = &[];
    for (&id, stack) in stacks.iter().sorted_unstable_by_key(|(_, stack)| *stack) {
        let shared = previous.iter().zip(stack).take_while(|(a, b)| a == b).count();
        for (depth, &place) in stack.iter().enumerate().skip(shared) {
            encode_varint(if depth == shared { (previous.len() - shared) as u64 } else { 0 }, &mut climbs);
            encode_varint(place.into(), &mut places);
            count += 1;
        }
        // In this order a stack comes before those that it is the start of, so it ends at the newest node.
        nodes.insert(id, count);
        previous = stack;
    }
    encode_varint(count as u64, out);
    out.extend(climbs.into_iter().chain(places));
}

fn cells(timeline: &Timeline, grain: usize, nodes: &Map<i64, usize>, usual_weight: i64) -> Vec<u8> {
    let [mut sizes, mut steps, mut counts, mut weights] = [const { Vec::new() }; 4];
    for thread in &timeline.threads {
        let mut cells: Vec<Map<usize, Cost>> = vec![Map::default(); timeline.slices.div_ceil(grain)];
        for sample in &thread.samples {
            let node = nodes.get(&sample.stack_id).copied().unwrap_or(0);
            *cells[timeline.slice_of(sample) / grain].entry(node).or_default() +=
                Cost { samples: 1, weight: sample.weight };
        }
        for cell in cells {
            encode_varint(cell.len() as u64, &mut sizes);
            let mut previous = 0;
            for (node, cost) in cell.into_iter().sorted_unstable_by_key(|(node, _)| *node) {
                encode_varint((node - std::mem::replace(&mut previous, node)) as u64, &mut steps);
                encode_varint(cost.samples as u64, &mut counts);
                // The lowest bit is the sign.
                let excess = cost.weight.saturating_sub(cost.samples.saturating_mul(usual_weight));
                encode_varint(excess.unsigned_abs() << 1 | u64::from(excess < 0), &mut weights);
            }
        }
    }
    [sizes, steps, counts, weights].concat()
}
