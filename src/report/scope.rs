//! What a view shows: some runs, which are repeats of one measurement, and their events.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rusqlite::{CachedStatement, Connection, Row, ToSql};

use super::cost::Cost;
use crate::model::{StackMethod, Value};
use crate::snapshot::selector;

const OFF_CPU: &str = "off-cpu";
pub const NANOSECONDS: &str = "nanoseconds";

/// A function by the names that hold across builds.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Symbol {
    pub module: String,
    pub function: String,
}

impl Symbol {
    /// Reads the module at `column` and the function after it.
    pub fn read(row: &Row<'_>, column: usize) -> Result<Self> {
        Ok(Self { module: row.get(column)?, function: row.get(column + 1)? })
    }
}

/// One event, or time on and off the CPU taken together.
#[derive(Clone, Debug)]
pub struct Measure {
    pub name: String,
    pub unit: String,
    pub total: Cost,
    pub has_stacks: bool,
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

/// What the runs hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Samples,
    /// Counts by address and by call, with no stacks or totals.
    Histogram,
    /// Exact counts by line.
    Coverage,
}

impl Kind {
    fn of(connection: &Connection, runs: &[String]) -> Result<Self> {
        let mut statement = connection.prepare_cached("SELECT format FROM runs WHERE run = ?")?;
        let formats: Vec<String> = runs.iter().map(|run| statement.query_row([run], |row| row.get(0))).try_collect()?;
        let kinds = formats.iter().map(|format| match format.as_str() {
            "gcov" => Self::Coverage,
            "oprofile" => Self::Histogram,
            _ => Self::Samples,
        });
        kinds.dedup().exactly_one().ok().with_context(|| {
            format!(
                "the runs {} are not repeats: their formats are {}",
                runs.join(", "),
                formats.iter().unique().join(", ")
            )
        })
    }
}

#[derive(Clone)]
pub struct Scope<'a> {
    pub connection: &'a Connection,
    /// Oldest first; never none.
    pub runs: Vec<String>,
    /// The leading one first; never none.
    pub measures: Vec<Measure>,
    pub kind: Kind,
    pub selector: Option<String>,
}

impl<'a> Scope<'a> {
    pub fn new(connection: &'a Connection, runs: Vec<String>, choice: EventChoice<'_>) -> Result<Self> {
        let kind = Kind::of(connection, &runs)?;
        let mut scope = Self { connection, runs, measures: Vec::new(), kind, selector: None };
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

    pub fn latest_run(&self) -> &str {
        &self.runs[self.runs.len() - 1]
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
        let mut statement = self.prepare(sql)?;
        for (run, event) in self.runs.iter().cartesian_product(&measure.events) {
            let parameters = [&[run as &dyn ToSql, event], rest].concat();
            let mut rows = statement.query(parameters.as_slice())?;
            while let Some(row) = rows.next()? {
                visit(row)?;
            }
        }
        Ok(())
    }

    fn prepare(&self, sql: &str) -> Result<CachedStatement<'a>> {
        let preamble = if self.kind == Kind::Coverage { include_str!("coverage.sql") } else { "" };
        Ok(self.connection.prepare_cached(&[preamble, sql].concat())?)
    }

    /// The same measures, of some of the runs.
    pub fn narrowed(&self, runs: Vec<String>) -> Result<Self> {
        let selector = self.selector.clone().filter(|_| runs == self.runs);
        let mut narrowed = Self { runs, selector, ..self.clone() };
        let all = narrowed.shared_events()?;
        for measure in &mut narrowed.measures {
            measure.total = all.iter().filter(|one| measure.events.contains(&one.name)).map(|one| one.total).sum();
        }
        Ok(narrowed)
    }

    /// Other runs, to compare with these on the leading measure.
    pub fn base(&self, runs: Vec<String>) -> Result<Self> {
        let choice = EventChoice { event: self.compared_event(), with_off_cpu: self.leading_measure().is_mixed() };
        let base = Self::new(self.connection, runs, choice)?;
        ensure!(
            (base.kind == Kind::Coverage) == (self.kind == Kind::Coverage),
            "execution counts cannot be compared with samples: {} and {}",
            base.title(),
            self.title()
        );
        Ok(base)
    }

    /// The leading event, as `compare` takes it.
    pub fn compared_event(&self) -> Option<&str> {
        Some(self.leading_measure().events[0].as_str()).filter(|_| self.kind != Kind::Coverage)
    }

    /// The same runs, with one of the measures alone.
    pub fn only(&self, measure: &Measure) -> Self {
        Self { measures: vec![measure.clone()], ..self.clone() }
    }

    pub fn mean(&self, weight: i64) -> f64 {
        weight as f64 / self.runs.len() as f64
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
            Kind::Histogram => {
                "is an OProfile histogram, which keeps single calls (see `pipa-db callgraph`) and no stacks"
            }
            Kind::Coverage => "holds gcov's execution counts, which do not say who called whom",
        };
        Some(format!("{} {why}; `perf record -g` records stacks", self.title()))
    }

    /// Code that never ran is still something to show.
    pub fn is_empty(&self) -> bool {
        self.leading_measure().total.is_zero() && self.kind != Kind::Coverage
    }

    /// The events that every run has, those with most samples first.
    fn shared_events(&self) -> Result<Vec<Measure>> {
        let mut found: indexmap::IndexMap<String, (usize, Measure)> = indexmap::IndexMap::new();
        let sql = "SELECT event, unit, stack_method, samples, weight FROM events WHERE run = ?
                   ORDER BY samples DESC, weight DESC, event";
        let mut statement = self.prepare(sql)?;
        for run in self.runs.iter().rev() {
            let mut rows = statement.query([run])?;
            while let Some(row) = rows.next()? {
                let (name, unit): (String, String) = (row.get(0)?, row.get(1)?);
                let events = vec![name.clone()];
                let fresh = Measure { name: name.clone(), unit, total: Cost::default(), has_stacks: false, events };
                let (holders, measure) = found.entry(name).or_insert((0, fresh));
                *holders += 1;
                measure.total += Cost::read(row, 3)?;
                measure.has_stacks |= row.get::<_, String>(2)? != StackMethod::None.as_str();
            }
        }
        let shared = found.into_values().filter(|(holders, _)| *holders == self.runs.len());
        Ok(shared.map(|(_, measure)| measure).collect())
    }

    fn leading(&self, all: &[Measure], choice: EventChoice<'_>) -> Result<Measure> {
        if let (Kind::Coverage, [executions]) = (self.kind, all) {
            let is_wanted = !choice.with_off_cpu && choice.event.is_none_or(|event| event == executions.name);
            ensure!(is_wanted, "{} holds gcov's execution counts, and has no events", self.title());
            return Ok(executions.clone());
        }
        let mut named = String::new();
        for run in &self.runs {
            named = selector::event(self.connection, run, choice.event)?;
        }
        let wanted = choice.event.map(|_| named.as_str());
        if choice.with_off_cpu {
            return mixed(all, wanted).with_context(|| {
                format!(
                    "--with-off-cpu needs the event off-cpu and a clock event, which {} lacks; record with \
                     `perf record -g -e cpu-clock -e sched:sched_switch --switch-events` or `simpleperf record --trace-offcpu`",
                    self.title()
                )
            });
        }
        // Context switches often outnumber the clock's samples, but time is what such a run is about.
        let clock = off_cpu(all).and(on_cpu(all, None)).filter(|clock| wanted.is_none() && clock.total.samples > 0);
        let found = clock.or_else(|| all.iter().find(|measure| measure.name == named));
        let found = found.or(all.first().filter(|_| wanted.is_none()));
        found.cloned().with_context(|| format!("the runs {} have no event in common", self.runs.join(", ")))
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
        unit: on.unit.clone(),
        total: [on.total, off.total].into_iter().sum(),
        has_stacks: on.has_stacks || off.has_stacks,
        events: vec![on.name.clone(), off.name.clone()],
    })
}
