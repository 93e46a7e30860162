//! Sums a run's stacks by the folders and the owners of the repository's files.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::facts::{Frame, RepoFile};
use crate::model::sums::{Area, AreaCost, Resolved};
use crate::model::{Cost, Interner, LocationIndex, Map, Profile};

const ROOT: &str = "./";

/// Where a frame's code is written; `None` is outside the repository.
type File<'a> = Option<&'a RepoFile>;

/// The costs of each event. There are none if no file of the run is known to be in a repository.
pub fn sum<'a>(profile: &Profile, resolved: &'a Resolved) -> Vec<BTreeMap<Area<'a>, AreaCost>> {
    if resolved.binaries.iter().flat_map(|facts| &facts.files).all(|file| file.in_repository.is_none()) {
        return Vec::new();
    }
    // Many locations and stacks pass through the same areas, so each set of areas gets a number.
    let (mut files, mut areas, mut sets) =
        (Interner::<File<'a>>::default(), Interner::default(), Interner::<Vec<usize>>::default());
    let (mut areas_of_files, mut of_locations): (Vec<Vec<usize>>, Vec<(usize, usize)>) = Default::default();
    for location in (0..resolved.places.len()).map(LocationIndex::new) {
        let (binary, place) = resolved.place(location);
        let file_of = |frame: &Frame| resolved.binaries[binary].files[frame.line?.file.index()].in_repository.as_ref();
        let frames = place.frames.iter().map(|frame| files.insert_full(file_of(frame)).0).collect_vec();
        for &file in files.iter().skip(areas_of_files.len()) {
            areas_of_files.push(areas_of(file).into_iter().map(|area| areas.insert_full(area).0).collect());
        }
        let set = frames.iter().flat_map(|&file| &areas_of_files[file]).copied().sorted_unstable().dedup().collect();
        of_locations.push((frames[0], sets.insert_full(set).0));
    }
    let mut unions: Map<(usize, usize), usize> = Map::default();
    let mut unite = |a: usize, b: usize| {
        *unions.entry((a, b)).or_insert_with(|| {
            let union = sets[a].iter().merge(&sets[b]).dedup().copied().collect();
            sets.insert_full(union).0
        })
    };
    let of_chain =
        |chain: &[LocationIndex]| chain.iter().map(|it| of_locations[it.index()].1).dedup().reduce(&mut unite);
    let of_chains = profile.chains.iter().map(|chain| &chain[..]).map(of_chain).collect_vec();
    let mut grouped: Map<(usize, usize, usize), Cost> = Map::default();
    for (stack, cost) in profile.stacks.iter().zip(&profile.stack_costs).filter(|(_, cost)| cost.samples > 0) {
        let (file, set) = of_locations[stack.leaf.index()];
        let whole = of_chains[stack.callers.index()].map_or(set, |callers| unite(callers, set));
        *grouped.entry((stack.event.index(), file, whole)).or_default() += *cost;
    }
    let mut costs = vec![BTreeMap::<_, AreaCost>::new(); profile.events.len()];
    for ((event, file, set), cost) in grouped {
        let costs = &mut costs[event];
        costs.entry(areas[areas_of_files[file][0]]).or_default().own += cost;
        areas_of_files[file].iter().for_each(|&area| costs.entry(areas[area]).or_default().within += cost);
        sets[set].iter().for_each(|&area| costs.entry(areas[area]).or_default().total += cost);
    }
    costs
}

/// The file's own folder, then the folders above it, and then its owners.
fn areas_of(file: File<'_>) -> Vec<Area<'_>> {
    let Some(RepoFile { path, owners }) = file else { return vec![Area::Folder(None), Area::Owner(None)] };
    let folders = path.rmatch_indices('/').map(|(at, _)| &path[..=at]).chain([ROOT]);
    let owners = owners.iter().flat_map(|owners| owners.split_whitespace()).map(Some).pad_using(1, |_| None);
    folders.map(|folder| Area::Folder(Some(folder))).chain(owners.map(Area::Owner)).collect()
}
