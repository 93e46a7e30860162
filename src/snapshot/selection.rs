//! Some runs, what kind of data they hold, and the event to read them by.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rusqlite::{Row, ToSql};

use super::Snapshot;
use crate::engine::text;
use crate::format::results;
use crate::model::{Event, StackMethod, counters, suggestion};

/// The event and unit of gcov runs, which have none of their own.
pub const EXECUTIONS: &str = "executions";
/// Orders rows of `events`: those that have samples and are a cost come first, then the profile's own choice, then those that were
/// recorded rather than derived, and measure time.
pub const BEST_EVENT_FIRST: &str = "weight = 0 AND base_weight IS NULL, direction IS 'neutral', is_default IS NOT 1, event = 'off-cpu', \
    unit NOT IN ('nanoseconds', 'cycles'), samples DESC, weight DESC, event";

/// What a run holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Samples,
    /// Counts by address and by call, with no stacks.
    Histogram,
    /// Exact counts by line.
    Coverage,
}

impl Kind {
    fn of_format(format: &str) -> Self {
        match format {
            "gcov" => Self::Coverage,
            "oprofile" | "callgrind" | "cachegrind" => Self::Histogram,
            _ => Self::Samples,
        }
    }

    /// A query of the cost relations, as it must be written to read runs of this kind.
    pub fn adapt(self, sql: &str) -> Cow<'_, str> {
        const COVERAGE_AS_COSTS: &str = include_str!("coverage.sql");
        let after = |keyword: &str| {
            sql.split_at_checked(keyword.len()).filter(|(start, _)| start.eq_ignore_ascii_case(keyword))
        };
        match (self, after("WITH ")) {
            (Self::Samples | Self::Histogram, _) => sql.into(),
            (Self::Coverage, Some((_, rest))) => format!("{},\n{rest}", COVERAGE_AS_COSTS.trim_end()).into(),
            (Self::Coverage, None) => format!("{COVERAGE_AS_COSTS}{sql}").into(),
        }
    }
}

#[derive(Clone)]
pub struct Selection<'a> {
    pub snapshot: &'a Snapshot<'a>,
    /// Never none.
    pub runs: Vec<String>,
    /// The one with the least detail, where samples and histograms are mixed.
    pub kind: Kind,
    pub formats: Vec<String>,
}

impl<'a> Selection<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, runs: Vec<String>) -> Result<Self> {
        snapshot.choose(&runs);
        let format =
            |run: &String| snapshot.one("SELECT format FROM runs WHERE run = ?", [run]).map(|(format,)| format);
        let formats: Vec<String> = runs.iter().map(format).try_collect()?;
        let kinds = formats.iter().map(|format| Kind::of_format(format)).collect_vec();
        let first = |is_counted: bool| kinds.iter().position(|kind| (*kind == Kind::Coverage) == is_counted);
        if let Some((counted, sampled)) = first(true).zip(first(false)) {
            let (counted, sampled) = (&runs[counted], &runs[sampled]);
            bail!(
                "runs {counted} and {sampled} have no event in common: the first has gcov's counts, the second samples"
            );
        }
        Ok(Self { snapshot, runs, kind: kinds.into_iter().max().context("no runs were chosen")?, formats })
    }

    pub fn of_run(snapshot: &'a Snapshot<'a>, run: &str) -> Result<Self> {
        Self::new(snapshot, vec![run.to_owned()])
    }

    /// The same for a user's query, which any engine may run. It fails if the runs cannot answer the query.
    pub fn adapt_query(&self, sql: &str) -> Result<String> {
        let relations = text::relations(sql);
        if relations.iter().any(|relation| ["samples", "stacks"].contains(&relation.name)) {
            self.require_stacks()?;
        }
        if self.kind != Kind::Coverage || relations.iter().any(|relation| relation.name.starts_with("coverage_")) {
            return Ok(sql.to_owned());
        }
        let adapted = self.kind.adapt(sql).replace(" NOT MATERIALIZED (", " (");
        let is_lacking = |name: &&str| !adapted.contains(&format!("\n{name} AS ("));
        let mut of_events =
            relations.iter().filter(|relation| relation.has_column("event")).map(|relation| relation.name);
        match of_events.find(is_lacking) {
            Some(name) => bail!("run {} holds gcov's execution counts, and has no {name}", self.latest_run()),
            None => Ok(adapted),
        }
    }

    pub fn require_stacks(&self) -> Result<()> {
        self.snapshot.require_stacks(&self.runs)
    }

    /// Whether some run came from a file of counters.
    pub fn has_only_counters(&self) -> bool {
        self.formats.iter().any(|format| {
            [counters::PERF_STAT, counters::SAR].iter().chain(&results::FORMATS).contains(&format.as_str())
        })
    }

    pub fn is_of_one_kind(&self) -> bool {
        self.formats.iter().map(|format| Kind::of_format(format)).all_equal()
    }

    /// Some of the runs, by position.
    pub fn part(&self, positions: &[usize]) -> Self {
        let pick = |all: &[String]| positions.iter().map(|&at| all[at].clone()).collect();
        Self { runs: pick(&self.runs), formats: pick(&self.formats), ..*self }
    }

    pub fn latest_run(&self) -> &str {
        &self.runs[self.runs.len() - 1]
    }

    /// A sum over the runs, as the mean of repeats.
    pub fn mean(&self, weight: i64) -> f64 {
        weight as f64 / self.runs.len() as f64
    }

    /// Visits the rows of `sql` for each run as `?1`, with the run's position. `rest` follows. Runs of every kind
    /// are in `events`, `run_modules`, `function_nodes`, `inline_nodes`, `module_costs` and `line_costs`.
    pub fn each_row(
        &self,
        sql: &str,
        rest: &[&dyn ToSql],
        mut visit: impl FnMut(usize, &Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let sql = self.kind.adapt(sql);
        self.runs.iter().enumerate().try_for_each(|(position, run)| {
            let parameters = [&[run as &dyn ToSql], rest].concat();
            self.snapshot.each_row(&sql, parameters.as_slice(), |row| visit(position, row))
        })
    }

    /// Each run's events, the best default first.
    pub fn events(&self) -> Result<Vec<Vec<String>>> {
        let mut events = vec![Vec::new(); self.runs.len()];
        self.each_row(
            &format!("SELECT event FROM events WHERE run = ?1 ORDER BY {BEST_EVENT_FIRST}"),
            &[],
            |run, row| {
                events[run].push(row.get(0)?);
                Ok(())
            },
        )?;
        Ok(events)
    }

    /// As [`Self::each_row`], with what each run calls `event` as `?2`.
    pub fn each_row_of(
        &self,
        event: &str,
        sql: &str,
        rest: &[&dyn ToSql],
        mut visit: impl FnMut(usize, &Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.runs.iter().enumerate().try_for_each(|(position, run)| {
            let own = self.snapshot.event_in(run, event)?;
            self.part(&[position]).each_row(sql, &[&[&own as &dyn ToSql], rest].concat(), |_, row| visit(position, row))
        })
    }

    /// The event that `wanted` names in all the runs, as the last calls it. Without one, the best that they all have.
    pub fn event(&self, wanted: Option<&str>) -> Result<String> {
        let (mut events, last) = (self.events()?, self.latest_run());
        let mut common = events.pop().unwrap_or_default();
        if let Some(wanted) = wanted {
            let plain = Event::from_perf_name(wanted, StackMethod::None).name;
            let found = [wanted, &plain]
                .into_iter()
                .find_map(|name| Event::counterpart(name, common.iter().map(String::as_str)));
            ensure!(
                found.is_some() || self.kind != Kind::Coverage,
                "run {last} holds gcov's execution counts, and has no events"
            );
            let hint = || format!("run {last} has no event {wanted}; {}", suggestion(wanted, "events", &common));
            common = vec![found.with_context(hint)?.to_owned()];
        }
        ensure!(!self.has_only_counters(), "run {last} has counters and no samples; `pipa-db counters` shows them");
        ensure!(!common.is_empty(), "run {last} has no events");
        for (run, own) in self.runs.iter().zip(events) {
            let before = common.join(", ");
            common.retain(|event| Event::counterpart(event, own.iter().map(String::as_str)).is_some());
            let own = if own.is_empty() { "none".to_owned() } else { own.join(", ") };
            ensure!(!common.is_empty(), "the runs have no event in common: {run} has {own}, and {last} has {before}");
        }
        Ok(common.swap_remove(0))
    }

    /// The same, for a reader of samples and calls.
    pub fn sampled_event(&self, wanted: Option<&str>) -> Result<String> {
        ensure!(
            self.kind != Kind::Coverage,
            "run {} holds gcov's execution counts, and has no events",
            self.latest_run()
        );
        self.event(wanted)
    }

    /// Each run's benchmark.
    pub fn benchmarks(&self) -> Result<Vec<Option<String>>> {
        self.runs.iter().map(|run| self.snapshot.benchmark(run)).collect()
    }

    /// The hash of a source file, in the build that the run's cost relations call `build_id`.
    pub fn text_hash(&self, run: &str, build_id: &str, file: &str) -> Result<Option<String>> {
        let found = match self.kind {
            Kind::Coverage => {
                self.snapshot.column("SELECT text_hash FROM coverage_files WHERE run = ? AND file = ?", [run, file])
            }
            _ if self.snapshot.hides_source(&self.runs, build_id)? => return Ok(None),
            _ => self
                .snapshot
                .column("SELECT text_hash FROM source_files WHERE build_id = ? AND file = ?", [build_id, file]),
        };
        Ok(found?.pop().flatten())
    }
}

impl Snapshot<'_> {
    /// Says that statements will be about these runs too. A dataset fetches no others.
    pub fn choose(&self, runs: &[String]) {
        self.mirror.iter().for_each(|mirror| mirror.choose(runs));
    }

    /// Fails if one of these runs has lost its samples and stacks to `thin`.
    pub fn require_stacks(&self, runs: &[String]) -> Result<()> {
        for run in runs {
            ensure!(
                !self.exists("SELECT 1 FROM runs WHERE run = ? AND thinned", [run])?,
                "run {run} was thinned: it has its sums, but no longer the samples and stacks that this needs"
            );
        }
        Ok(())
    }

    /// What a run calls an event. Only CPU time and memory have several names.
    pub fn event_in(&self, run: &str, event: &str) -> Result<String> {
        if Event::synonyms(event).is_empty() {
            return Ok(event.to_owned());
        }
        let own: Vec<String> = self.column("SELECT event FROM events WHERE run = ? ORDER BY event", [run])?;
        Ok(Event::counterpart(event, own.iter().map(String::as_str)).unwrap_or(event).to_owned())
    }

    /// Makes a query that has `event = :event` take each run's own name for that event.
    pub fn with_own_events(&self, sql: &str, runs: &[String], event: &str) -> Result<String> {
        let own: Vec<_> =
            runs.iter().map(|run| Ok::<_, anyhow::Error>((run, self.event_in(run, event)?))).try_collect()?;
        let others = own.iter().filter(|(_, own)| own != event);
        let cases = others.map(|(run, own)| format!("WHEN {} THEN {}", text::quoted(run), text::quoted(own))).join(" ");
        if cases.is_empty() {
            return Ok(sql.to_owned());
        }
        let test = regex::Regex::new(r"\b(\w+\.)?event = :event\b")?;
        let by_run = |found: &regex::Captures<'_>| {
            let table = found.get(1).map_or("", |table| table.as_str());
            format!("{table}event = CASE {table}run {cases} ELSE :event END")
        };
        Ok(test.replace_all(sql, by_run).into_owned())
    }

    pub fn benchmark(&self, run: &str) -> Result<Option<String>> {
        Ok(self.column("SELECT benchmark FROM runs WHERE run = ?", [run])?.pop().flatten())
    }

    pub fn recorder_command(&self, run: &str) -> Result<Option<String>> {
        Ok(self.column("SELECT command FROM runs WHERE run = ?", [run])?.pop().flatten())
    }
}
