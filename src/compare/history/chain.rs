//! Works out the level of each commit from changes that were measured between pairs of commits.
//!
//! Where the pairs form one line, the changes simply add up, and so do their variances. A pair that was measured twice,
//! or a change across many commits, closes a loop. The levels are then those of least squares, in which each
//! measurement counts by its precision. The commits are eliminated from the last to the first, which for the loops of a
//! real history takes time in proportion to its length.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::model::Value;

/// Stands in for a margin that is not known. It is so wide that any other measurement of the pair prevails.
const UNKNOWN_MARGIN: f64 = 30.0;
const WIDEST_KNOWN_MARGIN: f64 = 3.0;
/// Exact counts have no margin, and would get an infinite weight.
const NARROWEST_MARGIN: f64 = 1e-6;

/// The logarithm of a ratio of two costs, in which changes add up, and the distance from it to its bounds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogChange {
    pub value: f64,
    pub margin: Option<f64>,
}

impl LogChange {
    /// `None` for a fall to nothing, which has no logarithm.
    pub fn of_percent(pct: f64, bounds: Option<(f64, f64)>) -> Option<Self> {
        let logarithm = |pct: f64| Some((pct / 100.0).ln_1p()).filter(|it| it.is_finite());
        let margin = bounds.and_then(|(low, high)| Some((logarithm(high)? - logarithm(low)?).abs() / 2.0));
        Some(Self { value: logarithm(pct)?, margin })
    }

    fn pct(self) -> f64 {
        100.0 * self.value.exp_m1()
    }

    fn bounds_pct(self) -> Option<(f64, f64)> {
        self.margin.map(|margin| (100.0 * (self.value - margin).exp_m1(), 100.0 * (self.value + margin).exp_m1()))
    }

    /// The change and its bounds, in percent.
    pub fn cells(change: Option<Self>) -> [Value; 3] {
        let (low, high) = change.and_then(Self::bounds_pct).unzip();
        [change.map(Self::pct), low, high].map(Value::from)
    }

    pub fn is_significant(self) -> bool {
        self.margin.is_some_and(|margin| self.value.abs() > margin)
    }
}

/// A measured change from one commit to another, by their positions.
#[derive(Clone, Copy)]
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub change: LogChange,
}

/// All that is known of the change to a commit from one earlier commit.
#[derive(Clone, Copy, Default)]
struct Evidence {
    weight: f64,
    weighted_change: f64,
}

impl Evidence {
    fn change(self) -> f64 {
        self.weighted_change / self.weight
    }
}

struct Level {
    /// The first commit that it is linked to, directly or not. Its level is 0.
    origin: usize,
    mean: f64,
    variance: f64,
    /// With the earlier commits that it has evidence against.
    covariances: BTreeMap<usize, f64>,
}

pub struct Levels(Vec<Level>);

impl Levels {
    /// [`Self::change`] can be asked about a commit's origin, and about the pairs in `asked`.
    pub fn solve(commits: usize, links: &[Link], asked: impl Iterator<Item = (usize, usize)>) -> Self {
        let mut evidence = vec![BTreeMap::<usize, Evidence>::new(); commits];
        let add = |evidence: &mut [BTreeMap<usize, Evidence>], from: usize, to: usize, change: f64, weight: f64| {
            let known = evidence[from.max(to)].entry(from.min(to)).or_default();
            known.weight += weight;
            known.weighted_change += weight * if from < to { change } else { -change };
        };
        let mut groups = Groups::new(commits);
        for &Link { from, to, change } in links.iter().filter(|link| link.from != link.to) {
            let margin = change.margin.unwrap_or(UNKNOWN_MARGIN).max(NARROWEST_MARGIN);
            add(&mut evidence, from, to, change.value, margin.powi(-2));
            groups.join(from, to);
        }
        // A link with no weight changes nothing, but has the covariance of its ends worked out.
        asked
            .filter(|&(from, to)| from != to && groups.are_joined(from, to))
            .for_each(|(from, to)| add(&mut evidence, from, to, 0.0, 0.0));
        for commit in (0..commits).rev() {
            let own = evidence[commit].clone();
            let total: f64 = own.values().map(|known| known.weight).sum();
            // Two earlier commits that were each measured against this one were thereby measured against each other.
            for [(&first, a), (&second, b)] in own.iter().array_combinations() {
                let weight = a.weight * b.weight / total;
                let (change, weight) = if weight > 0.0 { (a.change() - b.change(), weight) } else { (0.0, 0.0) };
                add(&mut evidence, first, second, change, weight);
            }
        }
        let mut levels = Self(Vec::with_capacity(commits));
        evidence.iter().for_each(|own| levels.0.push(levels.next_level(own)));
        levels
    }

    /// A commit's level is the weighted mean of what its evidence says, given the levels before it.
    fn next_level(&self, evidence: &BTreeMap<usize, Evidence>) -> Level {
        let total: f64 = evidence.values().map(|known| known.weight).sum();
        let weighed = || evidence.iter().filter(|(_, known)| known.weight > 0.0);
        let Some((&first, _)) = weighed().next() else {
            return Level { origin: self.0.len(), mean: 0.0, variance: 0.0, covariances: BTreeMap::new() };
        };
        let mean_of = |of: &dyn Fn(usize, Evidence) -> f64| {
            weighed().map(|(&earlier, &known)| known.weight / total * of(earlier, known)).sum::<f64>()
        };
        let covariance = |&other: &usize| (other, mean_of(&|earlier, _| self.covariance(earlier, other)));
        let covariances: BTreeMap<usize, f64> = evidence.keys().map(covariance).collect();
        Level {
            origin: self.0[first].origin,
            mean: mean_of(&|earlier, known| self.0[earlier].mean + known.change()),
            variance: mean_of(&|earlier, _| covariances[&earlier]) + 1.0 / total,
            covariances,
        }
    }

    fn covariance(&self, a: usize, b: usize) -> f64 {
        if a == b { self.0[a].variance } else { self.0[a.max(b)].covariances.get(&a.min(b)).copied().unwrap_or(0.0) }
    }

    pub fn origin(&self, commit: usize) -> usize {
        self.0[commit].origin
    }

    /// `None` if no measurements link the two.
    pub fn change(&self, from: usize, to: usize) -> Option<LogChange> {
        let (before, after) = (&self.0[from], &self.0[to]);
        let margin = (before.variance + after.variance - 2.0 * self.covariance(from, to)).max(0.0).sqrt();
        let margin = Some(margin).filter(|margin| *margin < WIDEST_KNOWN_MARGIN);
        (before.origin == after.origin).then_some(LogChange { value: after.mean - before.mean, margin })
    }
}

/// Which commits are linked, directly or not. Each points to an earlier one of its group, and the first to itself.
#[derive(Clone)]
pub struct Groups(Vec<usize>);

impl Groups {
    pub fn new(commits: usize) -> Self {
        Self((0..commits).collect())
    }

    fn first(&mut self, mut commit: usize) -> usize {
        while self.0[commit] != commit {
            self.0[commit] = self.0[self.0[commit]];
            commit = self.0[commit];
        }
        commit
    }

    pub fn are_joined(&mut self, a: usize, b: usize) -> bool {
        self.first(a) == self.first(b)
    }

    pub fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.first(a), self.first(b));
        self.0[a.max(b)] = a.min(b);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(links: &[(usize, usize, f64, Option<f64>)], from: usize, to: usize) -> Option<(f64, Option<f64>)> {
        let links =
            links.iter().map(|&(from, to, value, margin)| Link { from, to, change: LogChange { value, margin } });
        let found = Levels::solve(5, &links.collect_vec(), [(from, to)].into_iter()).change(from, to)?;
        let rounded = |number: f64| (number * 1e4).round() / 1e4;
        Some((rounded(found.value), found.margin.map(rounded)))
    }

    #[test]
    fn along_a_line_changes_add_up_and_margins_add_in_squares() {
        let line = [(0, 1, 0.1, Some(0.03)), (2, 1, -0.2, Some(0.04)), (2, 3, 0.5, None)];
        assert_eq!(change(&line, 0, 2), Some((0.3, Some(0.05))));
        assert_eq!(change(&line, 1, 2), Some((0.2, Some(0.04))));
        assert_eq!(change(&line, 0, 3), Some((0.8, None)));
        assert_eq!(change(&line, 0, 4), None);
    }

    #[test]
    fn two_measurements_of_a_pair_count_by_their_precision() {
        // The weights are 16 to 9, and the margin is that of two resistors side by side.
        assert_eq!(change(&[(0, 1, 0.0, Some(0.03)), (0, 1, 0.25, Some(0.04))], 0, 1), Some((0.09, Some(0.024))));
    }

    #[test]
    fn a_change_across_many_commits_corrects_each_step_alike() {
        let mut links = Vec::from_iter((0..4).map(|from| (from, from + 1, 0.01, Some(0.01))));
        links.push((0, 4, 0.0, Some(0.02)));
        assert_eq!(change(&links, 0, 4), Some((0.02, Some(0.0141))));
        assert_eq!(change(&links, 1, 2), Some((0.005, Some(0.0094))));
    }

    #[test]
    fn commits_that_were_each_measured_against_one_release_can_be_compared() {
        assert_eq!(change(&[(0, 1, 0.1, Some(0.03)), (0, 2, 0.3, Some(0.04))], 1, 2), Some((0.2, Some(0.05))));
    }
}
