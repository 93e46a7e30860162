//! What a view shows: some runs, which are repeats of one measurement, and their events.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rusqlite::{Row, ToSql};

use super::cost::Cost;
use crate::model::{Event, EvidenceKind, StackMethod, Value};
use crate::snapshot::{Kind, Selection};

const OFF_CPU: &str = "off-cpu";
pub const NANOSECONDS: &str = "nanoseconds";

/// One event, or time on and off the CPU taken together.
#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    pub unit: String,
    /// What shares are taken of. For a profile that is a difference, its weight is that of the base.
    pub total: Cost,
    pub is_difference: bool,
    pub evidence: EvidenceKind,
    pub has_stacks: bool,
    /// Whether costs come with those of their calls, as stacks and callgrind's calls give them.
    pub has_totals: bool,
    events: Vec<String>,
}

impl Measure {
    pub fn is_mixed(&self) -> bool {
        self.events.len() > 1
    }
}

/// Which of a run's events to show.
#[derive(Clone, Copy, Default)]
pub struct EventChoice<'a> {
    pub event: Option<&'a str>,
    pub with_off_cpu: bool,
}

/// A selection, with what it is measured by.
#[derive(Clone)]
pub struct Scope<'a> {
    pub selection: Selection<'a>,
    /// The leading one first; never none.
    pub measures: Vec<Measure>,
    pub selector: Option<String>,
}

impl<'a> std::ops::Deref for Scope<'a> {
    type Target = Selection<'a>;

    fn deref(&self) -> &Selection<'a> {
        &self.selection
    }
}

impl<'a> Scope<'a> {
    pub fn new(selection: Selection<'a>, choice: EventChoice<'_>) -> Result<Self> {
        let formats = selection.formats.iter().unique().join(", ");
        ensure!(
            selection.is_of_one_kind(),
            "the runs {} are not repeats, and cannot be averaged: their formats are {formats}",
            selection.runs.join(", ")
        );
        let mut scope = Self { selection, measures: Vec::new(), selector: None };
        let all = scope.shared_events()?;
        let leading = scope.leading(&all, choice)?;
        let is_beside =
            |other: &Measure| choice.event.is_none() && other.name != leading.name && other.total.samples > 0;
        let others = all.into_iter().filter(is_beside).collect_vec();
        scope.measures = std::iter::once(leading).chain(others).collect();
        Ok(scope)
    }

    pub fn leading_measure(&self) -> &Measure {
        &self.measures[0]
    }

    /// The runs' name in a heading: a run's own, or else what the user called them.
    pub fn title(&self) -> String {
        self.selector.clone().filter(|_| self.runs.len() > 1).unwrap_or_else(|| self.runs.join(", "))
    }

    /// Offers time on and off the CPU together as one more measure, where the runs have both.
    pub fn add_mixed_measure(&mut self) {
        if !self.measures.iter().any(Measure::is_mixed) {
            self.measures.extend(mixed(&self.measures, None));
        }
    }

    /// Visits the rows of `sql` for each run as `?1` and each event of `measure` as `?2`; `rest` follows.
    pub fn each_row(
        &self,
        measure: &Measure,
        sql: &str,
        rest: &[&dyn ToSql],
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        measure.events.iter().try_for_each(|event| self.selection.each_row_of(event, sql, rest, |_, row| visit(row)))
    }

    /// Each run's name, with what it calls each event of a measure.
    pub fn runs_and_events(&self, measure: &Measure) -> Result<Vec<(&str, String)>> {
        let pairs = measure.events.iter().flat_map(|event| self.runs.iter().map(move |run| (run.as_str(), event)));
        pairs.map(|(run, event)| Ok((run, self.snapshot.event_in(run, event)?))).collect()
    }

    /// The same measures, of the runs at these positions.
    pub fn narrowed(&self, positions: &[usize]) -> Result<Self> {
        let selector = self.selector.clone().filter(|_| positions.len() == self.runs.len());
        let mut narrowed = Self { selection: self.part(positions), selector, measures: self.measures.clone() };
        let all = narrowed.shared_events()?;
        for measure in &mut narrowed.measures {
            measure.total = all
                .iter()
                .filter(|one| Event::counterpart(&one.name, measure.events.iter().map(String::as_str)).is_some())
                .map(|one| one.total)
                .sum();
        }
        Ok(narrowed)
    }

    /// Other runs, to compare with these on the leading measure.
    pub fn base(&self, runs: Vec<String>) -> Result<Self> {
        let base = Selection::new(self.snapshot, runs)?;
        ensure!(
            (base.kind == Kind::Coverage) == (self.kind == Kind::Coverage),
            "execution counts cannot be compared with samples: {} and {}",
            base.runs.join(", "),
            self.title()
        );
        Self::new(base, EventChoice { event: self.compared_event(), with_off_cpu: self.leading_measure().is_mixed() })
    }

    /// The leading event, as `compare` takes it.
    pub fn compared_event(&self) -> Option<&str> {
        Some(self.leading_measure().events[0].as_str())
    }

    /// The same runs, with one of the measures alone.
    pub fn only(&self, measure: &Measure) -> Self {
        Self { measures: vec![measure.clone()], ..self.clone() }
    }

    /// Samples, weight and percentage of `whole`. The weight is exact for one run, and the mean of several.
    pub fn cells(&self, cost: Option<Cost>, whole: Cost) -> [Value; 3] {
        let Some(cost) = cost else {
            return [Value::Null, Value::Null, Value::Null];
        };
        let weight = if self.runs.len() == 1 { cost.weight.into() } else { self.mean(cost.weight).into() };
        [cost.samples.into(), weight, cost.percent_of(whole).into()]
    }

    /// Why a measure has no whole stacks, and how to get them.
    pub fn lack_of_stacks(&self, measure: &Measure) -> Option<String> {
        let why = match self.kind {
            Kind::Samples if measure.has_stacks => return None,
            Kind::Samples => "was recorded without call stacks",
            Kind::Histogram => "is a histogram, which keeps single calls (see `pipa-db callgraph`) and no stacks",
            Kind::Coverage => "holds gcov's execution counts, which do not say who called whom",
        };
        Some(format!("{} {why}; `pipa-db record` and `perf record -g` record stacks", self.title()))
    }

    /// Code that never ran is still something to show.
    pub fn is_empty(&self) -> bool {
        self.leading_measure().total.is_zero() && self.kind != Kind::Coverage
    }

    /// The events that every run has, those with most samples first.
    fn shared_events(&self) -> Result<Vec<Measure>> {
        let mut shared = Vec::new();
        let names = "SELECT event FROM events WHERE run = ?1 ORDER BY samples DESC, weight DESC, event";
        self.part(&[self.runs.len() - 1]).each_row(names, &[], |_, row| {
            let name: String = row.get(0)?;
            let mut measure = Measure {
                events: vec![name.clone()],
                name,
                unit: String::new(),
                total: Cost::default(),
                is_difference: false,
                evidence: EvidenceKind::Sampled,
                has_stacks: false,
                has_totals: self.kind != Kind::Coverage,
            };
            let mut holders = 0;
            let sql = "SELECT unit, stack_method, samples, coalesce(base_weight, weight), base_weight IS NOT NULL,
                       coalesce(evidence, '') FROM events WHERE run = ?1 AND event = ?2";
            self.each_row_of(&measure.events[0], sql, &[], |_, row| {
                holders += 1;
                measure.unit = row.get(0)?;
                measure.total += Cost::read(row, 2)?;
                measure.has_stacks |= row.get::<_, String>(1)? != StackMethod::None.as_str();
                measure.is_difference |= row.get::<_, bool>(4)?;
                measure.evidence = EvidenceKind::named(row.get_ref(5)?.as_str()?, None);
                Ok(())
            })?;
            if self.kind == Kind::Histogram {
                let sql = "SELECT 1 FROM module_costs WHERE run = ?1 AND event = ?2 AND total_weight IS NULL LIMIT 1";
                self.each_row_of(&measure.events[0], sql, &[], |_, _| {
                    measure.has_totals = false;
                    Ok(())
                })?;
            }
            shared.extend((holders == self.runs.len()).then_some(measure));
            Ok(())
        })?;
        Ok(shared)
    }

    fn leading(&self, all: &[Measure], choice: EventChoice<'_>) -> Result<Measure> {
        let named = self.event(choice.event)?;
        let wanted = choice.event.map(|_| named.as_str());
        if choice.with_off_cpu {
            return mixed(all, wanted).with_context(|| {
                format!(
                    "--with-off-cpu needs the event off-cpu and a clock event, which {} lacks; record with \
                     `pipa-db record -e cpu-clock --switch-events` or `simpleperf record --trace-offcpu`",
                    self.title()
                )
            });
        }
        all.iter().find(|measure| measure.name == named).cloned().context("the runs have no event in common")
    }
}

fn off_cpu(measures: &[Measure]) -> Option<&Measure> {
    measures.iter().find(|measure| measure.name == OFF_CPU)
}

fn on_cpu<'a>(measures: &'a [Measure], wanted: Option<&str>) -> Option<&'a Measure> {
    let mut clocks = measures.iter().filter(|measure| measure.unit == NANOSECONDS && measure.name != OFF_CPU);
    clocks.find(|clock| wanted.is_none_or(|name| name == clock.name || name == OFF_CPU))
}

fn mixed(measures: &[Measure], wanted: Option<&str>) -> Option<Measure> {
    let (on, off) = (on_cpu(measures, wanted)?, off_cpu(measures)?);
    Some(Measure {
        name: format!("{}+{OFF_CPU}", on.name),
        total: [on.total, off.total].into_iter().sum(),
        has_stacks: on.has_stacks || off.has_stacks,
        events: vec![on.name.clone(), off.name.clone()],
        ..on.clone()
    })
}
