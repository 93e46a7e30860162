//! Each kind of counter's rule for the weighted sum of one site.

use std::cmp::Reverse;

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;

use super::counter;
use super::counters::{Kind, Tracking};

/// The most values that GCC keeps in a list.
const LIST_LENGTH: usize = 32;

/// One site's counters in each input, with the input's weight. Never empty.
pub type Sites<'a> = [(&'a [i64], i64)];

/// Appends the merged site to `merged`.
pub fn site(kind: Kind, sites: &Sites<'_>, merged: &mut Vec<i64>) -> Result<()> {
    let first = sites[0].0;
    let column = |at: usize| sites.iter().map(move |(site, _)| site[at]);
    match kind {
        Kind::Arcs | Kind::Interval | Kind::Pow2 => merged.push(sum(sites, 0)?),
        Kind::Average => merged.extend([sum(sites, 0)?, sum(sites, 1)?]),
        Kind::Ior | Kind::Conditions | Kind::Paths => merged.push(column(0).fold(0, |bits, more| bits | more)),
        Kind::Time => merged.push(column(0).filter(|&rank| rank != 0).min().unwrap_or(0)),
        Kind::Operand(Tracking::List) | Kind::IndirectCall(Tracking::List) => merged.extend(list(sites)?),
        Kind::Operand(Tracking::Four) | Kind::IndirectCall(Tracking::Four) => {
            let counts = tally(sites, |site| &site[1..])?;
            merged.push(marked_total(sites, counts.len() > 4)?);
            match 4_usize.checked_sub(counts.len()) {
                // GCC fills the slots from the last.
                Some(free) => merged.extend(std::iter::repeat_n(0, 2 * free).chain(counts.into_iter().flatten())),
                None => merged.extend(commonest(&counts, 4)),
            }
        }
        Kind::Operand(tracking) | Kind::IndirectCall(tracking) => merged.extend(single(tracking, sites, 0)?),
        Kind::Delta(tracking) => merged.extend([first[0]].into_iter().chain(single(tracking, sites, 1)?)),
        Kind::IndirectCallTopN => {
            merged.extend([first[0]].into_iter().chain(commonest(&tally(sites, |site| &site[1..])?, 4)))
        }
        Kind::DirectCall => merged.extend(direct_call(sites)?),
        Kind::ReuseDistance => merged.extend(reuse_distance(sites)?),
        Kind::Unknown => merged.extend(first),
    }
    Ok(())
}

fn add_weighted(sum: i64, value: i64, weight: i64) -> Result<i64> {
    counter(i128::from(sum) + i128::from(value) * i128::from(weight))
}

fn sum(sites: &Sites<'_>, at: usize) -> Result<i64> {
    sites.iter().try_fold(0, |sum, (site, weight)| add_weighted(sum, site[at], *weight))
}

/// The weighted count of each value among the sites' pairs, in the order first seen.
fn tally(sites: &Sites<'_>, pairs: impl Fn(&[i64]) -> &[i64]) -> Result<Vec<[i64; 2]>> {
    let mut counts: IndexMap<i64, i64> = IndexMap::new();
    for (site, weight) in sites {
        for pair in pairs(site).chunks_exact(2).filter(|pair| pair[1] != 0) {
            let count = counts.entry(pair[0]).or_default();
            *count = add_weighted(*count, pair[1], *weight)?;
        }
    }
    Ok(counts.into_iter().map(<[i64; 2]>::from).collect())
}

/// The pairs with the largest counts, largest first, and zeros for slots that are left.
fn commonest(pairs: &[[i64; 2]], slots: usize) -> Vec<i64> {
    let ranked = pairs.iter().sorted_by_key(|pair| Reverse(pair[1]));
    ranked.chain(std::iter::repeat(&[0, 0])).take(slots).flatten().copied().collect()
}

/// The weighted sum of the sites' totals. It is negated if any value was dropped, which is how GCC marks that.
fn marked_total(sites: &Sites<'_>, mut dropped: bool) -> Result<i64> {
    let mut total = 0;
    for (site, weight) in sites {
        dropped |= site[0] < 0;
        total = add_weighted(total, counter(i128::from(site[0]).abs())?, *weight)?;
    }
    Ok(if dropped { -total } else { total })
}

/// The value, count and total that start at `at`.
fn single(tracking: Tracking, sites: &Sites<'_>, at: usize) -> Result<Vec<i64>> {
    let mut merged = match tracking {
        Tracking::Tally => commonest(&tally(sites, |site| &site[at..at + 2])?, 1),
        _ => vote(sites, at)?.to_vec(),
    };
    merged.push(sum(sites, at + 2)?);
    Ok(merged)
}

fn vote(sites: &Sites<'_>, at: usize) -> Result<[i64; 2]> {
    sites.iter().try_fold([sites[0].0[at], 0], |[leader, lead], (site, weight)| {
        let (value, votes) = (site[at], add_weighted(0, site[at + 1], *weight)?);
        Ok(match value == leader {
            true => [leader, add_weighted(lead, votes, 1)?],
            false if votes > lead => [value, add_weighted(votes, lead, -1)?],
            false => [leader, add_weighted(lead, votes, -1)?],
        })
    })
}

/// Merges lists of values as GCC does. When the list is full, the rarest value's count drops by one, and a new value
/// replaces it if that is more common.
fn list(sites: &Sites<'_>) -> Result<Vec<i64>> {
    let mut held: Vec<[i64; 2]> = Vec::new();
    let mut dropped = false;
    for (site, weight) in sites {
        for pair in site[2..].chunks_exact(2) {
            let (value, count) = (pair[0], add_weighted(0, pair[1], *weight)?);
            if let Some(known) = held.iter_mut().find(|known| known[0] == value) {
                known[1] = add_weighted(known[1], count, 1)?;
            } else if held.len() < LIST_LENGTH {
                held.push([value, count]);
            } else if let Some(rarest) = held.iter_mut().min_by_key(|known| known[1]) {
                dropped = true;
                rarest[1] = rarest[1].saturating_sub(1);
                if rarest[1] < count {
                    *rarest = [value, count];
                }
            }
        }
    }
    Ok([&[marked_total(sites, dropped)?, held.len() as i64], held.as_flattened()].concat())
}

/// Merges a direct call's counters. A callee is a module number and a function number, and is ignored if a race between
/// threads left either at zero.
fn direct_call(sites: &Sites<'_>) -> Result<[i64; 2]> {
    let mut whole = sites.iter().map(|(site, _)| site[0]).filter(|&callee| callee >> 32 != 0 && callee as u32 != 0);
    let Some(callee) = whole.next() else { return Ok([0, 0]) };
    ensure!(whole.all(|other| other == callee), "a direct call has different callees");
    Ok([callee, sum(sites, 1)?])
}

fn reuse_distance(sites: &Sites<'_>) -> Result<[i64; 4]> {
    let (mut means, mut count) = ([0; 2], 0);
    for (site, weight) in sites {
        let more = add_weighted(0, site[2], *weight)?;
        let both = add_weighted(count, more, 1)?;
        for (mean, &other) in means.iter_mut().zip(*site).filter(|_| both != 0) {
            let sum = (i128::from(*mean) * i128::from(count)).checked_add(i128::from(other) * i128::from(more));
            *mean = counter(sum.context("a mean overflows")? / i128::from(both))?;
        }
        count = both;
    }
    Ok([means[0], means[1], count, sum(sites, 3)?])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(kind: Kind, sites: &Sites<'_>) -> Vec<i64> {
        let mut merged = Vec::new();
        site(kind, sites, &mut merged).unwrap();
        merged
    }

    #[test]
    fn bits_and_ranks_take_no_weight() {
        assert_eq!(merged(Kind::Ior, &[(&[0b101], 2), (&[0b011], 3)]), [0b111]);
        assert_eq!(merged(Kind::Time, &[(&[0], 2), (&[7], 3), (&[4], 5)]), [4]);
    }

    #[test]
    fn a_vote_costs_the_winner_and_a_tally_does_not() {
        let sites: &Sites<'_> = &[(&[8, 5, 6], 2), (&[9, 4, 4], 3)];
        assert_eq!(merged(Kind::Operand(Tracking::Vote), sites), [9, 2, 24]);
        assert_eq!(merged(Kind::Operand(Tracking::Tally), sites), [9, 12, 24]);
        assert_eq!(merged(Kind::Operand(Tracking::Vote), &[(&[8, 3, 3], 2), (&[9, 2, 2], 3)]), [8, 0, 12]);
        assert_eq!(merged(Kind::Delta(Tracking::Tally), &[(&[70, 1, 1, 1], 1), (&[80, 4, 2, 2], 1)]), [70, 4, 2, 3]);
    }

    #[test]
    fn four_slots_keep_the_commonest_and_mark_the_loss() {
        let sites: &Sites<'_> = &[(&[6, 1, 4, 2, 8, 3, 12, 0, 0], 1), (&[9, 2, 4, 4, 12, 5, 20, 0, 0], 2)];
        assert_eq!(merged(Kind::Operand(Tracking::Four), sites), [-24, 5, 40, 4, 24, 2, 16, 3, 12]);
    }

    #[test]
    fn a_list_scales_counts_but_not_values_or_length() {
        let sites: &Sites<'_> = &[(&[5, 2, 7, 4, 8, 1], 2), (&[-3, 2, 9, 1, 7, 2], 3)];
        assert_eq!(merged(Kind::Operand(Tracking::List), sites), [-19, 3, 7, 14, 8, 2, 9, 3]);
    }

    #[test]
    fn callee_zero_wins_one_slot_only() {
        let sites: &Sites<'_> = &[(&[5, 0, 9, 7, 1, 0, 0, 0, 0], 1), (&[6, 7, 1, 0, 0, 0, 0, 0, 0], 3)];
        assert_eq!(merged(Kind::IndirectCallTopN, sites), [5, 0, 9, 7, 4, 0, 0, 0, 0]);
    }

    #[test]
    fn direct_calls_take_their_own_weights_and_must_agree() {
        let callee = (3 << 32) + 4;
        assert_eq!(merged(Kind::DirectCall, &[(&[4, 1], 2), (&[callee, 10], 3), (&[callee, 100], 5)]), [callee, 532]);
        assert_eq!(merged(Kind::DirectCall, &[(&[4, 1], 2), (&[3 << 32, 10], 3)]), [0, 0]);
        assert!(site(Kind::DirectCall, &[(&[callee, 1], 1), (&[callee + 1, 1], 1)], &mut Vec::new()).is_err());
    }

    #[test]
    fn reuse_distances_are_weighted_means() {
        assert_eq!(merged(Kind::ReuseDistance, &[(&[10, 4, 1, 40], 2), (&[21, 8, 2, 336], 3)]), [18, 7, 8, 1088]);
    }
}
