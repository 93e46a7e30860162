//! Which function of one build is which of another: by name, then by code, then by source.

use std::hash::Hash;
use std::rc::Rc;

use anyhow::Result;
use itertools::Itertools;

use super::build::{Build, BuildKey, Function, shared_suffix};
use crate::compare::{OrderedMap, Side, Status};
use crate::model::{FunctionLabel, Set};

/// The share of their lines that two bodies must have in common to be one function.
const LIKE_ENOUGH: f64 = 0.6;
const FEWEST_SHARED_LINES: usize = 3;
/// Sources are compared pair by pair, unless that makes more pairs than this.
pub(super) const MOST_COMPARISONS: usize = 250_000;

/// A function's index, and its telling lines.
type Body = (usize, Set<String>);

/// Functions that are one. A side has several where the other has merged them, as Rust's legacy
/// mangling does with the instances of a generic function.
pub struct Group {
    pub members: [Vec<usize>; 2],
    is_renamed: bool,
}

pub struct Matching<'a> {
    pub builds: [Rc<Build<'a>>; 2],
    pub groups: Vec<Group>,
    group_of: [Vec<Option<usize>>; 2],
}

impl<'a> Matching<'a> {
    pub fn new(builds: [Rc<Build<'a>>; 2]) -> Result<Self> {
        let group_of = Side::BOTH.map(|side| vec![None; builds[side].functions.len()]);
        let mut matching = Self { builds, groups: Vec::new(), group_of };
        matching.match_closures()?;
        matching.match_names();
        matching.match_aliases();
        matching.match_base_names();
        // Stubs are all alike but for where they jump.
        for members in matching.unmatched_by(|function| function.hash().filter(|_| !function.name.ends_with("@plt"))) {
            if let [&[base], &[head]] = members.each_ref().map(Vec::as_slice) {
                matching.join([vec![base], vec![head]], true);
            }
        }
        matching.match_sources()?;
        Ok(matching)
    }

    pub fn keys(&self) -> [BuildKey; 2] {
        self.builds.each_ref().map(|build| build.key.clone())
    }

    pub fn group(&self, side: Side, function: &str) -> Option<&Group> {
        Some(&self.groups[self.group_of[side][self.builds[side].functions.get_index_of(function)?]?])
    }

    pub fn function(&self, side: Side, index: usize) -> &Function {
        &self.builds[side].functions[index]
    }

    pub fn members<'m>(&'m self, group: &'m Group, side: Side) -> impl Iterator<Item = (&'m String, &'m Function)> {
        group.members[side].iter().filter_map(move |&index| self.builds[side].functions.get_index(index))
    }

    /// What a side calls a group. Instances of one function go by the name that they share.
    pub fn name<'m>(&'m self, group: &'m Group, side: Side) -> &'m str {
        let members = self.members(group, side).collect_vec();
        let (name, first) = members[0];
        let are_instances =
            members.len() > 1 && members.iter().all(|(_, member)| member.base_name() == first.base_name());
        if are_instances && !first.is_stored_raw { first.base_name() } else { name }
    }

    /// With `by_source`, a function is the same whether or not it is inlined.
    pub fn status(&self, group: &Group, by_source: bool) -> Result<Status> {
        let has_symbol = Side::BOTH.map(|side| self.members(group, side).any(|(_, member)| !member.symbols.is_empty()));
        if group.is_renamed {
            return Ok(Status::Renamed);
        } else if has_symbol[Side::Base] != has_symbol[Side::Head] && !by_source && self.are_complete() {
            return Ok(Status::Inlined);
        }
        let differs_in = |measure: fn(&Function) -> Option<i64>| {
            let sum =
                |side| self.members(group, side).try_fold(0_i64, |sum, (_, at)| Some(sum.wrapping_add(measure(at)?)));
            Some(sum(Side::Base)? != sum(Side::Head)?)
        };
        Ok(Status::changed_if(match differs_in(Function::hash) {
            Some(differs) => differs,
            None => differs_in(Function::size) == Some(true) || self.source_differs(group)?,
        }))
    }

    pub fn has_same_code(&self, group: &Group) -> bool {
        let hashes =
            |side| self.members(group, side).map(|(_, member)| member.hash()).sorted().collect::<Option<Vec<_>>>();
        hashes(Side::Base).is_some_and(|base| Some(base) == hashes(Side::Head))
    }

    fn are_complete(&self) -> bool {
        self.builds.iter().all(|build| build.is_complete)
    }

    fn source_differs(&self, group: &Group) -> Result<bool> {
        let body = |side: Side| self.builds[side].body(self.function(side, group.members[side][0]));
        Ok(body(Side::Base)?.zip(body(Side::Head)?).is_some_and(|(base, head)| base != head))
    }

    pub(super) fn join(&mut self, members: [Vec<usize>; 2], is_renamed: bool) {
        for side in Side::BOTH {
            members[side].iter().for_each(|&index| self.group_of[side][index] = Some(self.groups.len()));
        }
        self.groups.push(Group { members, is_renamed });
    }

    fn unmatched(&self, side: Side) -> impl Iterator<Item = usize> {
        self.group_of[side].iter().positions(Option::is_none)
    }

    /// The unmatched functions that share a key, where both sides have some.
    pub(super) fn unmatched_by<'m, K: Eq + Hash>(
        &'m self,
        key: impl Fn(&'m Function) -> Option<K>,
    ) -> Vec<[Vec<usize>; 2]> {
        let mut alike: OrderedMap<K, [Vec<usize>; 2]> = OrderedMap::default();
        for side in Side::BOTH {
            for index in self.unmatched(side) {
                if let Some(key) = key(self.function(side, index)) {
                    alike.entry(key).or_default()[side].push(index);
                }
            }
        }
        alike.into_values().filter(|members| members.iter().all(|side| !side.is_empty())).collect()
    }

    /// Pairs the best scores first.
    pub(super) fn join_best(&mut self, scored: Vec<(f64, usize, usize)>, is_renamed: bool) {
        for (_, base, head) in scored.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            if self.group_of[Side::Base][base].is_none() && self.group_of[Side::Head][head].is_none() {
                self.join([vec![base], vec![head]], is_renamed);
            }
        }
    }

    fn match_names(&mut self) {
        for [base, head] in self.unmatched_by(|function| Some(function.name.as_str())) {
            if base.len() == 1 && head.len() == 1 {
                self.join([base, head], false);
                continue;
            }
            let sides = [&base, &head];
            let all = || Side::BOTH.into_iter().flat_map(|side| sides[side].iter().map(move |&index| (side, index)));
            if all().any(|(side, index)| self.function(side, index).is_stored_raw) {
                let mut by_file: OrderedMap<_, [Vec<usize>; 2]> = OrderedMap::default();
                for (side, index) in all() {
                    by_file.entry(self.function(side, index).file_name().map(str::to_owned)).or_default()[side]
                        .push(index);
                }
                let on_both = by_file.into_values().filter(|members| members.iter().all(|side| !side.is_empty()));
                on_both.for_each(|members| self.join(members, false));
                continue;
            } else if base.len().saturating_mul(head.len()) > MOST_COMPARISONS {
                continue;
            }
            let pairs = base.iter().cartesian_product(&head);
            let scored = pairs.map(|(&old, &new)| (self.namesake_likeness(old, new), old, new));
            self.join_best(scored.filter(|(score, ..)| *score > 0.0).collect(), false);
        }
    }

    /// Namesakes are told apart by their file, and failing that by their code.
    fn namesake_likeness(&self, base: usize, head: usize) -> f64 {
        let [old, new] = [(Side::Base, base), (Side::Head, head)].map(|(side, index)| {
            let (label, function) = self.builds[side].functions.get_index(index).expect("the index is a function's");
            (label, function.file.as_deref().or(FunctionLabel::parse(label).file), function.hash())
        });
        let shared_path = old.1.zip(new.1).map_or(0, |(old, new)| shared_suffix(old, new));
        (2 * shared_path + 2 * usize::from(old.0 == new.0) + usize::from(old.2.is_some() && old.2 == new.2)) as f64
    }

    /// A function that the linker folded into another is still there.
    fn match_aliases(&mut self) {
        for side in Side::BOTH {
            let other = Rc::clone(&self.builds[side.other()]);
            for index in self.unmatched(side).collect_vec() {
                let body = other.aliases.get(&self.function(side, index).name);
                let Some(body) = body.and_then(|name| other.functions.get_index_of(name)) else { continue };
                match self.group_of[side.other()][body] {
                    Some(group) => {
                        self.groups[group].members[side].push(index);
                        self.group_of[side][index] = Some(group);
                    }
                    None => self.join(side.pair(vec![index], vec![body]), false),
                }
            }
        }
    }

    /// Finds a function under Rust's other mangling, or with other parameters.
    fn match_base_names(&mut self) {
        for members in self.unmatched_by(|function| Some(function.base_name())) {
            let is_bare = |side: Side| match members[side][..] {
                [only] => self.function(side, only).name == self.function(side, only).base_name(),
                _ => false,
            };
            if Side::BOTH.into_iter().any(is_bare) {
                self.join(members, false);
            } else if members.iter().all(|side| side.len() == 1) {
                self.join(members, true);
            }
        }
    }

    /// Finds a function that was renamed, and edited or inlined, by the lines of its body.
    fn match_sources(&mut self) -> Result<()> {
        let [base, head] = [self.lone_bodies(Side::Base)?, self.lone_bodies(Side::Head)?];
        if base.len().saturating_mul(head.len()) > MOST_COMPARISONS {
            return Ok(());
        }
        let likeness = |((old, old_lines), (new, new_lines)): (&Body, &Body)| {
            let shared = old_lines.intersection(new_lines).count();
            let score = 2.0 * shared as f64 / (old_lines.len() + new_lines.len()) as f64;
            (score == 1.0 || score >= LIKE_ENOUGH && shared >= FEWEST_SHARED_LINES).then_some((score, *old, *new))
        };
        self.join_best(base.iter().cartesian_product(&head).filter_map(likeness).collect(), true);
        Ok(())
    }

    /// The telling lines, with the own name blanked, of each unmatched function that the other side's source lacks.
    fn lone_bodies(&self, side: Side) -> Result<Vec<Body>> {
        let mut bodies = Vec::new();
        for index in self.unmatched(side) {
            let function = self.function(side, index);
            // One that exists only inlined may just not have been sampled on the other side.
            // The same holds for every function of a profile without a binary.
            let may_be_unseen = function.symbols.is_empty()
                || matches!(&self.builds[side].key, key @ BuildKey::Binary(_) if !key.is_lasting());
            if may_be_unseen && self.is_declared_opposite(side, function)? != Some(false) {
                continue;
            }
            let Some(body) = self.builds[side].body(function)? else { continue };
            let own_name = function.base_name().rsplit("::").next().unwrap_or_default();
            let telling = body.iter().filter(|line| line.contains(char::is_alphanumeric));
            bodies.push((index, telling.map(|line| line.replace(own_name, "")).collect()));
        }
        Ok(bodies)
    }

    /// Whether the other side's source has the line that declares a function, if it has that file at all.
    pub fn is_declared_opposite(&self, side: Side, function: &Function) -> Result<Option<bool>> {
        let (Some(file), Some(line)) = (&function.file, function.line) else { return Ok(None) };
        let (own, other) = (&self.builds[side], &self.builds[side.other()]);
        let Some(other_file) = other.file_like(file)? else { return Ok(None) };
        if own.text_hash(file)? == other.text_hash(&other_file)? {
            return Ok(own.text_hash(file)?.map(|_| true));
        }
        let (Some(own), Some(other)) = (own.text(file)?, other.text(&other_file)?) else { return Ok(None) };
        Ok(own.line(line).map(|line| other.lines.iter().any(|text| text.trim() == line.trim())))
    }
}
