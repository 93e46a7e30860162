//! Rows for instructions.

use anyhow::Result;

use super::lines::{LineTracer, place};
use super::{Basis, Tallier, Tally};
use crate::compare::identity::{BuildIndex, BuildKey, CodeMatching, Counterpart, FileLine, MatchedFunction};
use crate::compare::{OrderedMap, Side, Status};
use crate::model::Map;

/// Less than this share of the cost is not worth a warning.
const NOTABLE_SHARE: f64 = 0.05;

const ADDRESS_COSTS: &str = "SELECT weight, build_id, function, coalesce(address, file_offset), mnemonic, operands,
    file, line, source FROM epm WHERE run = ?1 AND event = ?2 AND weight <> 0";

/// A sampled address of one build.
struct Sampled {
    /// As that build calls it.
    function_name: String,
    mnemonic: Option<String>,
    operands: Option<String>,
    place: Option<FileLine>,
    source: Option<String>,
    weights: Vec<f64>,
}

type SampledKey = (BuildIndex, MatchedFunction, Option<i64>);

impl<'a> Tallier<'a> {
    pub(super) fn instructions(&mut self) -> Result<Vec<Tally>> {
        let (mut matchings, mut tracer) = (Map::default(), LineTracer::default());
        let mut tallies: OrderedMap<_, Tally> = OrderedMap::default();
        let (mut all, mut guessed) = (0.0, 0.0);
        for ((build, function, address), sampled) in self.sampled_addresses()? {
            let (side, counterpart) = self.counterpart(&mut matchings, build, &sampled.function_name, address)?;
            let weight: f64 = sampled.weights.iter().sum();
            all += weight;
            guessed += if counterpart.is_guess { weight } else { 0.0 };
            let mut row = self.describe(function)?;
            let is_moved =
                row.status == Status::Inlined || counterpart.address.is_none() && self.inlining.is_host(function);
            if !row.status.is_one_sided() && row.status != Status::Inlined && address.is_some() {
                row.status = if row.status == Status::Same && counterpart.address.is_none() {
                    Status::Same
                } else {
                    counterpart.status
                };
            }
            [row.base_address, row.head_address] = side.pair(address, counterpart.address);
            (row.mnemonic, row.operands) = (sampled.mnemonic, sampled.operands);
            tracer.trace(&mut self.identity, build, sampled.place, sampled.source)?.fill(&mut row);
            let key = (function, row.head_address, row.base_address.filter(|_| row.head_address.is_none()));
            let basis = if is_moved { Basis::Nothing } else { Basis::Weights };
            let mut tally = Tally { row, weights: sampled.weights, basis, owner: Some(function) };
            // The head's comes later, and its text is the one to show.
            if let Some(earlier) = tallies.get(&key) {
                tally.weights.iter_mut().zip(&earlier.weights).for_each(|(sum, weight)| *sum += weight);
            }
            tallies.insert(key, tally);
        }
        if guessed > all * NOTABLE_SHARE {
            self.fallbacks.push(format!(
                "{:.0}% of the cost is in changed functions whose code is not all stored, so their instructions may \
                 be matched wrongly; add the code with `pipa-db symbolize --epm all`",
                100.0 * guessed / all
            ));
        }
        Ok(tallies.into_values().collect())
    }

    fn sampled_addresses(&mut self) -> Result<OrderedMap<SampledKey, Sampled>> {
        let mut addresses = OrderedMap::default();
        self.measured.each_cost(ADDRESS_COSTS, |run, weight, row| {
            let (key, name) = (row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?);
            let key = (self.identity.build(run, key)?, self.identity.function(run, key, name)?, row.get(3)?);
            let sampled = match addresses.entry(key) {
                indexmap::map::Entry::Occupied(known) => known.into_mut(),
                indexmap::map::Entry::Vacant(unknown) => unknown.insert(Sampled {
                    function_name: name.to_owned(),
                    mnemonic: row.get(4)?,
                    operands: row.get(5)?,
                    place: place(row, 6)?,
                    source: row.get(8)?,
                    weights: vec![0.0; self.sides.runs.len()],
                }),
            };
            sampled.weights[run] += weight;
            Ok(())
        })?;
        Ok(addresses)
    }

    /// The side that an address is on, and what the other has for it.
    fn counterpart(
        &mut self,
        matchings: &mut Map<[BuildKey; 2], CodeMatching<'a>>,
        build: BuildIndex,
        function: &str,
        address: Option<i64>,
    ) -> Result<(Side, Counterpart)> {
        let (Some((functions, side)), Some(address)) = (self.identity.matching(build)?, address) else {
            return Ok((Side::Head, Counterpart { address, status: Status::Same, is_guess: false }));
        };
        let matching = matchings.entry(functions.keys()).or_insert_with(|| CodeMatching::new(functions));
        Ok((side, matching.counterpart(side, function, address)?))
    }
}
