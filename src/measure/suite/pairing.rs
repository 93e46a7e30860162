//! Pairs the benchmarks of the two sides by their names.

use indexmap::IndexMap;
use itertools::Itertools;

use crate::compare::suite::{Absence, SuiteNotes};
use crate::measure::harness::Benchmark;

type ByName = IndexMap<String, Box<dyn Benchmark>>;

/// The base's and the head's of each benchmark that is chosen. One that only one side has goes to `notes`.
pub fn pair(
    sides: [Vec<Box<dyn Benchmark>>; 2],
    is_chosen: impl Fn(&str) -> bool,
    notes: &mut SuiteNotes,
) -> Vec<[Box<dyn Benchmark>; 2]> {
    let [mut base, mut head] =
        sides.map(|side| side.into_iter().map(|it| (it.name().to_owned(), it)).collect::<ByName>());
    add_unlisted(&mut head, &base);
    add_unlisted(&mut base, &head);
    for side in [&mut base, &mut head] {
        side.retain(|name, _| is_chosen(name));
    }
    let mut pairs = Vec::new();
    for (name, of_head) in head {
        match base.swap_remove(&name) {
            Some(of_base) => pairs.push([of_base, of_head]),
            None => notes.absent.push((name, Absence::Added)),
        }
    }
    notes.absent.extend(base.into_keys().sorted().map(|name| (name, Absence::Removed)));
    pairs
}

/// A crash may have cut a listing short. What the other side has in its place is then not taken for added or removed.
fn add_unlisted(side: &mut ByName, other: &ByName) {
    let missing = other.keys().filter(|name| !side.contains_key(*name));
    let found =
        missing.filter_map(|name| side.iter().find_map(|(stand_in, it)| Some((stand_in.clone(), it.unlisted(name)?))));
    for (stand_in, benchmark) in found.collect_vec() {
        side.shift_remove(&stand_in);
        side.insert(benchmark.name().to_owned(), benchmark);
    }
}
