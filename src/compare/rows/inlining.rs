//! Cost that only moved, because the compiler inlined a function on one side.

use anyhow::Result;

use super::{Sums, Tallier};
use crate::compare::OrderedMap;
use crate::compare::Side;
use crate::compare::identity::MatchedFunction;
use crate::compare::statistics::Sides;
use crate::model::{Map, Set};

/// A function counts as inlined on one side if this much more of its cost lies in its callers there.
const NOTABLE_SHIFT: f64 = 0.3;

/// SQLite cannot look an instruction up by its address, but it indexes rows that it has set aside.
const INLINED_COSTS: &str = "WITH inlined AS MATERIALIZED (
      SELECT build_id, address, inline_chain FROM instructions WHERE inline_chain IS NOT NULL
        AND build_id IN (SELECT build_id FROM run_modules JOIN modules USING (build_id) WHERE run = ?1 AND has_lines))
    SELECT sum(c.weight), c.build_id, c.function, i.inline_chain
    FROM epm c CROSS JOIN inlined i ON i.build_id = c.build_id AND i.address = c.address
    WHERE c.run = ?1 AND c.event = ?2 AND c.weight > 0 GROUP BY 2, 3, 4";

struct InliningChange {
    /// Where it is called rather than inlined.
    called_on: Side,
    /// The share of its own cost there that would lie in its callers, had it been inlined as on the other side.
    share: f64,
    /// Those callers, each with its part of that.
    hosts: Vec<(MatchedFunction, f64)>,
}

#[derive(Default)]
pub struct Inlining(OrderedMap<MatchedFunction, InliningChange>);

impl Inlining {
    pub fn has(&self, function: MatchedFunction) -> bool {
        self.0.contains_key(&function)
    }

    pub fn is_host(&self, function: MatchedFunction) -> bool {
        self.0.values().flat_map(|shift| &shift.hosts).any(|(host, _)| *host == function)
    }

    /// The own costs of the functions concerned, had both sides been inlined alike.
    pub fn like_for_like(&self, own_costs: &Sums<MatchedFunction>, sides: Sides<'_>) -> Sums<MatchedFunction> {
        let mut evened = Sums::default();
        let measured = |id: MatchedFunction| own_costs.get(&id).cloned().unwrap_or_else(|| vec![0.0; sides.runs.len()]);
        for (&id, shift) in &self.0 {
            for (run, weight) in measured(id).into_iter().enumerate() {
                let moved = if sides.side(run) == shift.called_on { weight * shift.share } else { 0.0 };
                for &(function, part) in shift.hosts.iter().chain(&[(id, -1.0)]) {
                    evened.entry(function).or_insert_with(|| measured(function))[run] += moved * part;
                }
            }
        }
        evened
    }
}

impl Tallier<'_> {
    pub(super) fn find_inlining(&mut self) -> Result<Inlining> {
        let suspects = self.suspects()?;
        if suspects.is_empty() {
            return Ok(Inlining::default());
        }
        let mut hosted: Map<MatchedFunction, Sums<MatchedFunction>> = Map::default();
        self.measured.each_cost(INLINED_COSTS, |run, weight, row| {
            let key = row.get_ref(1)?.as_str()?;
            for name in row.get_ref(3)?.as_str()?.lines().collect::<Set<_>>() {
                let module = self.identity.module_index(self.identity.build(run, key)?);
                if let Some(&id) = suspects.get(&(module, name.to_owned())) {
                    let host = self.identity.function(run, key, row.get_ref(2)?.as_str()?)?;
                    if host != id {
                        Self::add(self.sides.runs.len(), hosted.entry(id).or_default(), host, run, weight);
                    }
                }
            }
            Ok(())
        })?;
        let shifts = self.own_costs.iter().filter_map(|(id, own)| Some((*id, self.shift(own, hosted.get(id)?)?)));
        Ok(Inlining(shifts.collect()))
    }

    /// The symbols that cost much less on a side that also has them inlined, by module and each of their names.
    fn suspects(&mut self) -> Result<Map<(usize, String), MatchedFunction>> {
        let mut suspects = Map::default();
        for (&id, weights) in &self.own_costs {
            let means = self.sides.means(weights);
            let cheaper = if means[Side::Head] < means[Side::Base] { Side::Head } else { Side::Base };
            if !self.is_decisive(weights) || means[cheaper] > means[cheaper.other()] * (1.0 - NOTABLE_SHIFT) {
                continue;
            }
            let Some((build, name)) = self.identity.sighting(id, cheaper.other()).cloned() else { continue };
            let Some((matching, at)) = self.identity.matching(build)? else { continue };
            let Some(group) = matching.group(at, &name) else { continue };
            if matching.members(group, cheaper).any(|(name, _)| matching.builds[cheaper].inlined.contains(name)) {
                for (name, _) in Side::BOTH.into_iter().flat_map(|side| matching.members(group, side)) {
                    suspects.insert((self.identity.module_index(build), name.clone()), id);
                }
            }
        }
        Ok(suspects)
    }

    fn shift(&self, own: &[f64], hosted: &Sums<MatchedFunction>) -> Option<InliningChange> {
        let own = self.sides.means(own);
        let in_host = |weights: &[f64], side: Side| self.sides.means(weights)[side];
        let in_hosts = Side::BOTH.map(|side| hosted.values().map(|weights| in_host(weights, side)).sum::<f64>());
        let inlined = Side::BOTH.map(|side| in_hosts[side] / (in_hosts[side] + own[side]));
        let called_on = Side::BOTH.into_iter().find(|&side| inlined[side.other()] - inlined[side] >= NOTABLE_SHIFT)?;
        let inlined_on = called_on.other();
        let hosts = hosted.iter().map(|(&host, weights)| (host, in_host(weights, inlined_on) / in_hosts[inlined_on]));
        let share = (inlined[inlined_on] - inlined[called_on]) / (1.0 - inlined[called_on]);
        Some(InliningChange { called_on, share, hosts: hosts.collect() })
    }
}
