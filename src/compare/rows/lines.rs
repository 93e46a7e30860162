//! Rows for source lines.

use anyhow::Result;

use super::{Basis, Tallier, Tally};
use crate::compare::identity::{BuildIndex, BuildKey, FileLine, Identity, LineMatching, MatchedFunction, Partner};
use crate::compare::measured::Cost;
use crate::compare::{DiffRow, OrderedMap, Side, Status};
use crate::model::Map;

type LineInBuild = (BuildIndex, MatchedFunction, Option<FileLine>);

/// Less than this share of the cost is not worth a warning.
const NOTABLE_SHARE: f64 = 0.01;

/// A line of one build, and what became of it.
#[derive(Clone, Default)]
pub(super) struct TracedLine {
    places: [Option<FileLine>; 2],
    source: Option<String>,
    base_source: Option<String>,
    /// `None` without the source to tell.
    status: Option<Status>,
}

impl TracedLine {
    /// Where the head has it, or else the base.
    fn key(&self) -> Option<(Side, FileLine)> {
        [Side::Head, Side::Base].into_iter().find_map(|side| Some((side, self.places[side].clone()?)))
    }

    /// Sets the row's file, lines and source.
    pub(super) fn fill(self, row: &mut DiffRow) {
        row.file = self.key().map(|(_, place)| place.file);
        [row.base_line, row.head_line] = self.places.map(|place| Some(place?.line as i64));
        (row.source, row.base_source) = (self.source, self.base_source);
        match row.status {
            Status::Added => row.base_line = None,
            Status::Removed => row.head_line = None,
            _ => {}
        }
    }
}

/// Follows lines to the other side.
#[derive(Default)]
pub(super) struct LineTracer<'a> {
    matchings: Map<[BuildKey; 2], LineMatching<'a>>,
}

impl<'a> LineTracer<'a> {
    pub(super) fn trace(
        &mut self,
        identity: &mut Identity<'a>,
        build: BuildIndex,
        place: Option<FileLine>,
        source: Option<String>,
    ) -> Result<TracedLine> {
        let Some(place) = place else { return Ok(TracedLine::default()) };
        let Some((functions, side)) = identity.matching(build)? else {
            let places = [Some(place.clone()), Some(place)];
            return Ok(TracedLine { places, source, base_source: None, status: Some(Status::Same) });
        };
        let matching = self.matchings.entry(functions.keys()).or_insert_with(|| LineMatching::new(functions));
        let (partner, status, edit) = match matching.partner(side, &place)? {
            Partner::Found { place, edit } => (Some(place), Some(Status::changed_if(edit.is_some())), edit),
            Partner::Guessed(place) => (Some(place), None, None),
            Partner::None => (None, Some(Status::only_on(side)), None),
        };
        let [base_source, source] = edit.map_or([None, source], |texts| texts.map(Some));
        Ok(TracedLine { places: side.pair(Some(place), partner), source, base_source, status })
    }
}

/// The file and line in two columns of a row, if it has both.
pub(super) fn place(row: &rusqlite::Row<'_>, at: usize) -> Result<Option<FileLine>> {
    let line = row.get::<_, Option<i64>>(at + 1)?.and_then(|line| usize::try_from(line).ok());
    Ok(row.get::<_, Option<String>>(at)?.zip(line).map(|(file, line)| FileLine { file, line }))
}

struct LineCost {
    source: Option<String>,
    weights: Vec<f64>,
}

type LineKey = (MatchedFunction, Option<(Side, FileLine)>);

impl Tallier<'_> {
    pub(super) fn lines(&mut self, cost: Cost) -> Result<Vec<Tally>> {
        let mut tracer = LineTracer::default();
        let mut traced = Vec::new();
        for ((build, function, place), LineCost { source, weights }) in self.line_costs(cost)? {
            traced.push((function, tracer.trace(&mut self.identity, build, place, source)?, weights));
        }
        self.described.clear();
        // The lines of a function that only one side inlined stay its own.
        let mut inlined = Map::default();
        for (function, line, _) in &traced {
            if let Some(key) = line.key().filter(|_| self.inlining.has(*function)) {
                inlined.insert(key, *function);
            }
        }
        let mut lines: OrderedMap<LineKey, (TracedLine, Vec<f64>)> = OrderedMap::default();
        for (function, line, weights) in traced {
            let function = line.key().and_then(|key| inlined.get(&key).copied()).unwrap_or(function);
            let (known, sums) =
                lines.entry((function, line.key())).or_insert_with(|| (line.clone(), vec![0.0; weights.len()]));
            known.source = known.source.take().or(line.source);
            sums.iter_mut().zip(weights).for_each(|(sum, weight)| *sum += weight);
        }
        self.note_missing_source(lines.values());
        lines.into_iter().map(|((function, _), (line, weights))| self.line_tally(function, line, weights)).collect()
    }

    fn line_costs(&mut self, cost: Cost) -> Result<OrderedMap<LineInBuild, LineCost>> {
        let sql = format!(
            "SELECT {}, build_id, function, file, line, source FROM line_costs WHERE run = ?1 AND event = ?2",
            cost.column()
        );
        let mut costs = OrderedMap::default();
        self.measured.each_cost(&sql, |run, weight, row| {
            let key = row.get_ref(1)?.as_str()?;
            let function = self.identity.function(run, key, row.get_ref(2)?.as_str()?)?;
            let new = || LineCost { source: row.get(5).unwrap_or_default(), weights: vec![0.0; self.sides.runs.len()] };
            costs.entry((self.identity.build(run, key)?, function, place(row, 3)?)).or_insert_with(new).weights[run] +=
                weight;
            Ok(())
        })?;
        Ok(costs)
    }

    fn line_tally(&mut self, function: MatchedFunction, line: TracedLine, weights: Vec<f64>) -> Result<Tally> {
        let mut row = self.describe(function)?;
        let has_line = line.key().is_some();
        let basis = if row.status == Status::Inlined && !has_line { Basis::Nothing } else { Basis::Weights };
        row.status = match (row.status, line.status) {
            (of_function, _) if of_function.is_one_sided() || !has_line => of_function,
            (_, Some(of_line)) => of_line,
            (of_function, None) => Status::changed_if(of_function == Status::Changed),
        };
        line.fill(&mut row);
        Ok(Tally { row, weights, basis, owner: Some(function) })
    }

    fn note_missing_source<'l>(&mut self, lines: impl Iterator<Item = &'l (TracedLine, Vec<f64>)>) {
        let (mut all, mut guessed, mut placeless) = (0.0, 0.0, 0.0);
        for (line, weights) in lines {
            let weight: f64 = weights.iter().sum();
            all += weight;
            match (line.key(), line.status) {
                (None, _) => placeless += weight,
                (_, None) => guessed += weight,
                _ => {}
            }
        }
        if guessed > all * NOTABLE_SHARE {
            self.fallbacks.push(format!(
                "{:.0}% of the cost has no source text on both sides, so its lines are matched by their distance \
                 from the start of the function; to follow edits, add the text with `pipa-db symbolize --source-dir DIR`",
                100.0 * guessed / all
            ));
        }
        if placeless > all / 2.0 {
            let share = 100.0 * placeless / all;
            self.fallbacks
                .push(format!("{share:.0}% of the cost has no line, and is compared by function; build with -g"));
        }
    }
}
