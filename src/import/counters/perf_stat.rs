//! `perf stat`: finds where its reports start, and brings its clocks to nanoseconds.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{BlockSink, diagnose};
use crate::format::perf_stat::record::Recording;
use crate::format::perf_stat::{DecimalMark, Line, Parser, Reading};
use crate::format::text::{self, Lines, Rejected};
use crate::model::counters::{ALL, Counter, CounterBuilder, Counters, Interval, Kind, PERF_STAT, RUSAGE};
use crate::model::{Event, Set, StackMethod, benchmark_named, benchmark_of, limits};

const SECOND: f64 = 1e9;
/// The units of events that read a level, such as a temperature.
const LEVELS: [&str; 6] = ["C", "'C", "rpm", "V", "W", "A"];

pub fn read(
    path: &Path,
    first_lines: &[String],
    mark: Option<DecimalMark>,
    sink: &BlockSink<'_>,
) -> Result<Vec<Counters>> {
    let (mut lines, mut mark) = (Lines::new(File::open(path)?)?, mark);
    while let Some(line) = lines.next()?.filter(|_| mark.is_none()) {
        mark = DecimalMark::shown_in(&String::from_utf8_lossy(line.bytes));
    }
    let (mut parser, mut reports, mut rejected) =
        (Parser::new(first_lines, mark), Reports::new(sink), Rejected::default());
    let mut lines = Lines::new(File::open(path)?)?;
    while let Some(line) = lines.next()? {
        let mut take = || match parser.line(&text::without_colours(line.bytes))? {
            Line::Unreadable => Ok(false),
            Line::Readings(readings) if !line.ended && readings.iter().any(|it| reports.seems_cut(it)) => Ok(false),
            Line::Readings(readings) => {
                readings.into_iter().try_fold(true, |all, reading| anyhow::Ok(reports.reading(reading)? && all))
            }
            other => reports.remark(other).map(|()| true),
        };
        if !take().with_context(|| format!("line {}", line.number))? {
            rejected.add(&line);
        }
    }
    // A report with a title ends with the time elapsed.
    let meta = &reports.builder.report.meta;
    let is_cut = reports.has_title && meta.timing.duration_ns.is_none() && reports.interval.is_none();
    let mut reports = reports.finish()?;
    reports.last_mut().into_iter().for_each(|last| last.meta.partial |= is_cut || rejected.cut_short);
    reports.first_mut().into_iter().for_each(|first| first.diagnostics.extend(diagnose(&rejected, "perf stat")));
    Ok(reports)
}

pub fn read_recording(file: &File, sink: &BlockSink<'_>) -> Result<Vec<Counters>> {
    let (header, recording) = Recording::read(file)?;
    let mut reports = Reports::new(sink);
    let meta = &mut reports.builder.report.meta;
    meta.benchmark = header.command.as_deref().and_then(benchmark_of);
    (meta.host, meta.arch, meta.command) = (header.host, header.arch, header.command);
    (meta.timing.duration_ns, meta.partial) = (recording.elapsed_ns, recording.is_cut_short);
    recording.readings.into_iter().try_for_each(|reading| reports.reading(reading).map(drop))?;
    reports.finish()
}

struct Reports<'a> {
    sink: &'a BlockSink<'a>,
    done: Vec<Counters>,
    builder: CounterBuilder<'a>,
    /// The open report's latest interval.
    interval: Option<Interval>,
    /// The latest reading in an interval, which the next line may add to.
    last: Option<Reading>,
    /// Its readings of the whole run. They wait until it is known whether they are several reports.
    totals: Vec<Reading>,
    /// The metrics of the open groups, and where those of the latest group start.
    groups: Option<(Vec<Reading>, usize)>,
    /// Whether the counts so far came with the share of the time that they ran.
    has_shares: bool,
    /// The events that were counted in the first interval.
    first_events: Set<String>,
    has_title: bool,
    /// The user and system time below the counts.
    times: Vec<(&'static str, f64)>,
}

impl<'a> Reports<'a> {
    fn new(sink: &'a BlockSink<'a>) -> Self {
        let (done, interval, last, totals, groups, has_shares, first_events, has_title, times) = Default::default();
        Self {
            sink,
            builder: builder(sink, 0),
            done,
            interval,
            last,
            totals,
            groups,
            has_shares,
            first_events,
            has_title,
            times,
        }
    }

    fn remark(&mut self, line: Line) -> Result<()> {
        match line {
            Line::Started(time) => {
                self.end_report()?;
                let start = time.and_then(|time| jiff::tz::TimeZone::system().to_timestamp(time).ok());
                (self.builder.report.meta.recorded_at, self.builder.report.clock_error_ns) = (start, 2 * SECOND as i64);
            }
            Line::Title(command) => {
                // A title that follows intervals is that of their summary.
                if self.has_title || self.interval.is_none() && !self.totals.is_empty() {
                    self.end_report()?;
                }
                let (meta, mut words) =
                    (&mut self.builder.report.meta, command.iter().flat_map(|it| it.split_whitespace()));
                (meta.benchmark, self.has_title) = (words.next().map(|program| benchmark_named(program, words)), true);
                meta.command = command.map(|command| format!("perf stat {command}"));
            }
            Line::Elapsed(seconds) => {
                self.builder.report.meta.timing.duration_ns = Some((seconds * SECOND).round() as i64)
            }
            Line::User(seconds) => self.times.push(("user_time", seconds)),
            Line::System(seconds) => self.times.push(("system_time", seconds)),
            Line::Group(readings) => {
                let time_ns = readings.first().and_then(|first| first.time_ns);
                if self.groups.as_ref().and_then(|(metrics, _)| metrics.first()).is_some_and(|it| it.time_ns != time_ns)
                {
                    self.end_groups()?;
                }
                let (metrics, start) = self.groups.get_or_insert_default();
                *start = metrics.len();
                metrics.extend(readings.into_iter().filter(|reading| reading.is_metric));
            }
            Line::Readings(_) | Line::Filler | Line::Unreadable => {}
        }
        Ok(())
    }

    /// Whether a count on a last line without a line end lacks what the counts before it had.
    fn seems_cut(&self, reading: &Reading) -> bool {
        let is_after_first_interval = self.interval.is_some_and(|latest| {
            reading.time_ns > Some(latest.end_ns) || reading.time_ns.is_some() && latest.length_ns < latest.end_ns
        });
        let is_count = !reading.is_metric && reading.value.is_some();
        is_count
            && (self.has_shares && reading.running_pct.is_none()
                || is_after_first_interval && !self.first_events.contains(&reading.event))
    }

    /// A hybrid CPU has a group for each kind of core. Each counts for the share of the time that the program ran there.
    fn end_groups(&mut self) -> Result<()> {
        let Some((metrics, _)) = self.groups.take() else { return Ok(()) };
        let by_name = metrics.into_iter().sorted_by_key(|it| (it.event.clone(), it.scope.clone())).collect_vec();
        for alike in by_name.chunk_by(|a, b| (&a.event, &a.scope) == (&b.event, &b.scope)) {
            let shares = || alike.iter().filter_map(|it| Some((it.value?, it.running_pct.unwrap_or(100.0))));
            let running: f64 = shares().map(|(_, share)| share).sum();
            let value = (running > 0.0).then(|| shares().map(|(value, share)| value * (share / running)).sum());
            self.reading(Reading { value, running_pct: Some(running.min(100.0)), ..alike[0].clone() })?;
        }
        Ok(())
    }

    /// Returns whether the reading before it was taken.
    fn reading(&mut self, reading: Reading) -> Result<bool> {
        match &mut self.groups {
            // The share on a group's line is that of its metrics, and not of the count above it.
            Some((metrics, start)) if reading.event.is_empty() => {
                metrics[*start..].iter_mut().for_each(|it| it.running_pct = it.running_pct.or(reading.running_pct));
                return Ok(true);
            }
            Some((metrics, _)) if reading.is_metric && metrics.len() < limits::EVENTS => {
                metrics.push(reading);
                return Ok(true);
            }
            _ => self.end_groups()?,
        }
        if reading.event.is_empty() {
            let counts = self.totals.iter_mut().chain(&mut self.last).filter(|it| !it.is_metric);
            counts.rev().take(1).for_each(|count| count.running_pct = reading.running_pct.or(count.running_pct));
            return Ok(true);
        }
        self.has_shares = reading.running_pct.is_some() || reading.is_metric && self.has_shares;
        let is_taken = self.last.take().map_or(Ok(true), |last| self.add(&last))?;
        match (reading.time_ns, self.interval) {
            (None, Some(_)) => {}
            (None, None) => {
                ensure!(
                    self.totals.len() < limits::COUNTER_SERIES,
                    "has more than the limit of {} counters",
                    limits::COUNTER_SERIES
                );
                self.totals.push(reading);
            }
            (Some(end_ns), latest) => {
                if latest.is_some_and(|latest| end_ns < latest.end_ns) || !self.totals.is_empty() {
                    self.end_report()?;
                }
                if self.interval.is_none_or(|latest| end_ns > latest.end_ns) {
                    self.interval =
                        Some(Interval { end_ns, length_ns: end_ns - self.interval.map_or(0, |latest| latest.end_ns) });
                }
                if self.interval.is_some_and(|latest| latest.length_ns == latest.end_ns) {
                    self.first_events.insert(reading.event.clone());
                }
                self.last = Some(reading);
            }
        }
        Ok(is_taken)
    }

    fn add(&mut self, reading: &Reading) -> Result<bool> {
        let Some(value) = reading.value else { return Ok(true) };
        let event = Event::from_perf_name(&reading.event, StackMethod::None);
        let own_unit = event.quantity.unit.to_string();
        let (kind, unit, value) = match reading.unit.as_str() {
            "percent" => (Kind::Percent, "percent", value),
            unit if reading.is_metric || LEVELS.contains(&unit) => (Kind::Gauge, unit, value),
            "msec" => (Kind::Count, "nanoseconds", (value * 1e6).round()),
            "ns" => (Kind::Count, "nanoseconds", value),
            // The oldest versions print milliseconds without a unit, and the newest nanoseconds.
            "" if own_unit == "nanoseconds" && value.fract() != 0.0 => {
                (Kind::Count, "nanoseconds", (value * 1e6).round())
            }
            "" if event.name.ends_with("_time") => (Kind::Count, "nanoseconds", value),
            "" => (Kind::Count, own_unit.as_str(), value),
            unit => (Kind::Count, unit, value),
        };
        let counter = Counter::new(PERF_STAT, &reading.event, reading.scope.as_deref().unwrap_or(ALL), kind, unit);
        let interval =
            reading.time_ns.and(self.interval).map(|interval| self.builder.interval(interval)).transpose()?;
        let series = self.builder.series(counter)?;
        // perf repeats a metric beside each event that goes into it.
        Ok(self.builder.add(series, interval, value, reading.running_pct)? || reading.is_metric)
    }

    fn end_report(&mut self) -> Result<()> {
        self.end_groups()?;
        self.last.take().map_or(Ok(true), |last| self.add(&last))?;
        let totals = std::mem::take(&mut self.totals);
        // CSV and JSON on standard error have nothing between reports, but each has the same rows.
        let key = |reading: &Reading| (reading.event.clone(), reading.scope.clone());
        let again = totals.iter().skip(1).position(|reading| key(reading) == key(&totals[0])).map(|at| at + 1);
        let is_period = |&length: &usize| {
            totals.len().is_multiple_of(length) && totals.iter().zip(&totals[length..]).all(|(a, b)| key(a) == key(b))
        };
        let length = again.filter(is_period).filter(|_| !self.has_title).unwrap_or(totals.len()).max(1);
        for report in totals.chunks(length).chain(totals.is_empty().then_some(&[][..])) {
            for reading in report {
                self.add(reading)?;
            }
            self.close(report)?;
        }
        Ok(())
    }

    fn close(&mut self, totals: &[Reading]) -> Result<()> {
        let counted = |name: &str| totals.iter().find(|reading| reading.event == name);
        for (name, seconds) in std::mem::take(&mut self.times).into_iter().filter(|(name, _)| counted(name).is_none()) {
            self.builder
                .total(Counter::new(RUSAGE, name, ALL, Kind::Count, "nanoseconds"), (seconds * SECOND).round())?;
        }
        let duration_ns = &mut self.builder.report.meta.timing.duration_ns;
        let stated = counted("duration_time").and_then(|reading| reading.value).map(|it| it as i64);
        *duration_ns = duration_ns.or(self.interval.map(|latest| latest.end_ns)).or(stated);
        (self.interval, self.has_title) = (None, false);
        if !self.builder.is_empty() {
            ensure!(
                self.done.len() < limits::COUNTER_REPORTS,
                "has more than the limit of {} reports",
                limits::COUNTER_REPORTS
            );
            let next = builder(self.sink, self.done.len() + 1);
            self.done.push(std::mem::replace(&mut self.builder, next).finish()?);
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Vec<Counters>> {
        self.end_report()?;
        Ok(self.done)
    }
}

fn builder<'a>(sink: &'a BlockSink<'a>, report: usize) -> CounterBuilder<'a> {
    CounterBuilder::new(PERF_STAT, move |block| sink(report, block))
}
