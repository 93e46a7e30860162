//! What was counted beside a profile. Values stream past in blocks; their sums are held here.

use std::io::Write;
use std::ops::Range;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::{Diagnostic, Event, Interner, Metadata, StackMethod, index_type, interrupt, limits};

index_type!(SeriesIndex, IntervalIndex);

/// The scope of a value that is not of one CPU, device or thread.
pub const ALL: &str = "all";
pub const PERF_STAT: &str = "perf-stat";
pub const SAR: &str = "sar";
/// The source of what the kernel counts for every program.
pub const RUSAGE: &str = "rusage";

const BLOCK_VALUES: u32 = 512;
/// Larger values are taken for damage, so that no sum of them is infinite.
const LARGEST_VALUE: f64 = 1e30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Count,
    Rate,
    Percent,
    Gauge,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Count => "count",
            Self::Rate => "rate",
            Self::Percent => "percent",
            Self::Gauge => "gauge",
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Counter {
    pub source: String,
    pub name: String,
    pub scope: String,
    pub kind: Kind,
    pub unit: String,
}

impl Counter {
    pub fn new(source: &str, name: &str, scope: &str, kind: Kind, unit: &str) -> Self {
        let [source, name, scope, unit] =
            [source, name, scope, unit].map(|text| text[..text.floor_char_boundary(limits::NAME)].to_owned());
        Self { source, name, scope, kind, unit }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Interval {
    /// From the start of the counting.
    pub end_ns: i64,
    pub length_ns: i64,
}

/// A series' values in consecutive intervals, or its one value for the whole run.
#[derive(Clone, Debug)]
pub struct Block {
    pub series: SeriesIndex,
    pub first: Option<IntervalIndex>,
    pub running_pct: Option<f64>,
    /// A JSON array.
    pub numbers: Vec<u8>,
}

/// A counter in one scope, over the whole run.
#[derive(Clone, Debug)]
pub struct Series {
    pub counter: Counter,
    pub points: i64,
    /// The sum of a count, and the mean over time of anything else.
    pub value: f64,
    pub low: f64,
    pub high: f64,
    pub running_pct: Option<f64>,
    /// The plain name of the event that it adds to, and how much it adds.
    pub event: Option<(String, f64)>,
}

/// One report, without its values.
#[derive(Default)]
pub struct Counters {
    /// Its `recorded_at` is when the counting started.
    pub meta: Metadata,
    /// By how much that time may be off.
    pub clock_error_ns: i64,
    pub series: Vec<Series>,
    pub intervals: Vec<Interval>,
    pub diagnostics: Vec<Diagnostic>,
}

#[derive(Default)]
struct Sums {
    points: i64,
    /// Of the values, each times its interval unless they are counts; and of those factors.
    sum: f64,
    factors: f64,
    range: Option<(f64, f64)>,
    /// Of the running shares, each times its value and a little, so that zeros count too; and of those factors.
    running: (f64, f64),
    /// The intervals that have a value, in stretches.
    filled: Vec<Range<u32>>,
    open: Option<(Block, u32)>,
}

pub struct CounterBuilder<'a> {
    pub report: Counters,
    counters: Interner<Counter>,
    sums: Vec<Sums>,
    intervals: Interner<Interval>,
    sink: Box<dyn FnMut(Block) -> Result<()> + 'a>,
}

impl<'a> CounterBuilder<'a> {
    pub fn new(format: &str, sink: impl FnMut(Block) -> Result<()> + 'a) -> Self {
        let report =
            Counters { meta: Metadata { format: format.to_owned(), ..Metadata::default() }, ..Counters::default() };
        Self {
            report,
            counters: Interner::default(),
            sums: Vec::new(),
            intervals: Interner::default(),
            sink: Box::new(sink),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.sums.iter().all(|sums| sums.points == 0)
    }

    pub fn series(&mut self, counter: Counter) -> Result<SeriesIndex> {
        let (index, _) = self.counters.insert_full(counter);
        ensure!(index < limits::COUNTER_SERIES, "has more than the limit of {} counters", limits::COUNTER_SERIES);
        self.sums.resize_with(self.counters.len(), Sums::default);
        Ok(SeriesIndex::new(index))
    }

    pub fn interval(&mut self, interval: Interval) -> Result<IntervalIndex> {
        let (index, _) = self.intervals.insert_full(interval);
        ensure!(
            index < limits::COUNTER_INTERVALS,
            "has more than the limit of {} intervals",
            limits::COUNTER_INTERVALS
        );
        Ok(IntervalIndex::new(index))
    }

    /// Adds a value of the whole run.
    pub fn total(&mut self, counter: Counter, value: f64) -> Result<()> {
        let series = self.series(counter)?;
        self.add(series, None, value, None).map(drop)
    }

    /// Returns whether the value was taken. It is not if the series has one for that time already.
    pub fn add(
        &mut self,
        series: SeriesIndex,
        at: Option<IntervalIndex>,
        value: f64,
        running_pct: Option<f64>,
    ) -> Result<bool> {
        let sums = &mut self.sums[series.index()];
        if !(value.abs() < LARGEST_VALUE && sums.fill(at)) {
            return Ok(false);
        }
        let is_count = self.counters[series.index()].kind == Kind::Count;
        let factor = at.filter(|_| !is_count).map_or(1, |at| self.intervals[at.index()].length_ns.max(1)) as f64;
        (sums.points, sums.sum, sums.factors) = (sums.points + 1, sums.sum + value * factor, sums.factors + factor);
        sums.range = Some(sums.range.map_or((value, value), |(low, high)| (low.min(value), high.max(value))));
        let running_pct = running_pct.filter(|share| (0.0..=100.0).contains(share));
        if let Some(share) = running_pct {
            sums.running = (sums.running.0 + share * (value.abs() + 1.0), sums.running.1 + value.abs() + 1.0);
        }
        let has_ended = |(block, count): &mut (Block, u32)| {
            *count == BLOCK_VALUES
                || block.running_pct != running_pct
                || block.first.map(|first| IntervalIndex(first.0 + *count)) != at
        };
        if let Some((block, _)) = sums.open.take_if(has_ended) {
            interrupt::check()?;
            (self.sink)(closed(block))?;
        }
        let (block, count) =
            sums.open.get_or_insert_with(|| (Block { series, first: at, running_pct, numbers: Vec::new() }, 0));
        block.numbers.push(if *count == 0 { b'[' } else { b',' });
        *count += 1;
        match value as i64 {
            0 if value == 0.0 => block.numbers.write_all(b"0")?,
            whole if whole as f64 == value => serde_json::to_writer(&mut block.numbers, &whole)?,
            _ => serde_json::to_writer(&mut block.numbers, &value)?,
        }
        Ok(true)
    }

    pub fn finish(mut self) -> Result<Counters> {
        let mut all = Vec::new();
        for (counter, sums) in self.counters.into_iter().zip(self.sums) {
            sums.open.map_or(Ok(()), |(block, _)| (self.sink)(closed(block)))?;
            let value = if counter.kind == Kind::Count { sums.sum } else { sums.sum / sums.factors };
            let (low, high) = sums.range.unwrap_or_default();
            let running_pct = (sums.running.1 > 0.0).then(|| (1e4 * sums.running.0 / sums.running.1).round() / 1e4);
            all.push(Series { counter, points: sums.points, value, low, high, running_pct, event: None });
        }
        name_events(&mut all);
        Ok(Counters { series: all, intervals: self.intervals.into_iter().collect(), ..self.report })
    }
}

impl Sums {
    /// Marks an interval, or the whole run, as having a value. False if it had one.
    fn fill(&mut self, at: Option<IntervalIndex>) -> bool {
        let Some(IntervalIndex(at)) = at else { return self.points == 0 };
        let next = self.filled.partition_point(|stretch| stretch.start <= at);
        let is_of_whole_run = self.points > 0 && self.filled.is_empty();
        match self.filled[..next].last_mut() {
            None if is_of_whole_run => return false,
            Some(before) if at < before.end => return false,
            Some(before) if at == before.end => before.end += 1,
            _ => self.filled.insert(next, at..at + 1),
        }
        true
    }
}

fn closed(mut block: Block) -> Block {
    block.numbers.push(b']');
    block
}

/// Says which of perf's counters make up each event, so that `cycles` and `cycles:u` are not added together.
fn name_events(all: &mut [Series]) {
    let counted = all.iter_mut().filter(|series| series.points > 0 && series.counter.source == PERF_STAT);
    let named = counted.map(|series| (Event::from_perf_name(&series.counter.name, StackMethod::None), series));
    for (name, mut members) in named.into_group_map_by(|(event, _)| event.name.clone()) {
        let is_part = |event: &Event| {
            event
                .raw_name
                .rsplit_once([':', '/'])
                .is_some_and(|(_, flags)| flags.contains('u') != flags.contains('k') && event.raw_name != event.name)
        };
        if members.iter().any(|(event, _)| !is_part(event)) {
            members.retain(|(event, _)| !is_part(event));
            let spellings =
                members.iter().map(|(event, _)| (event.pmu.clone(), event.raw_name.clone())).into_grouping_map().min();
            members.retain(|(event, _)| spellings[&event.pmu] == event.raw_name);
        }
        // A task on a hybrid CPU runs on one kind of core at a time, and perf scales each kind's count to the whole run.
        let is_hybrid = |event: &Event| event.pmu.as_ref().is_some_and(|pmu| pmu.starts_with("cpu_"));
        let hybrid = members.iter().filter(|(event, _)| is_hybrid(event));
        let running = hybrid
            .map(|(_, series)| (series.counter.scope.clone(), series.running_pct.unwrap_or(100.0)))
            .into_grouping_map()
            .sum();
        for (event, series) in members {
            let whole = running.get(&series.counter.scope).filter(|whole| is_hybrid(&event) && **whole > 0.0);
            let share = whole.map_or(1.0, |whole| series.running_pct.unwrap_or(100.0) / whole.min(100.0));
            series.event = Some((name.clone(), series.value * share));
        }
    }
}
