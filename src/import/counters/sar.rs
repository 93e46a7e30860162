//! sysstat's reports. A binary `sa` file is read by the installed `sadf`, as its layout changes with every version.

use std::io::{BufReader, ErrorKind, Read, Seek};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::{BlockSink, diagnose};
use crate::format::sar::{self, DateOrder, Form, Heading, Rows, Span};
use crate::format::text::{self, Lines, Rejected};
use crate::model::counters::{Counter, CounterBuilder, Counters, Interval, IntervalIndex, SAR, SeriesIndex};
use crate::model::{Interner, Map, interrupt};

const SECOND: i64 = 1_000_000_000;

pub fn read(
    report: impl Read,
    form: Form,
    first_lines: &[String],
    order: Option<DateOrder>,
    sink: &BlockSink<'_>,
) -> Result<Counters> {
    let (headings, series, table, start, latest) = Default::default();
    let mut replay =
        Replay { builder: CounterBuilder::new(SAR, |block| sink(0, block)), headings, series, table, start, latest };
    let (mut rejected, mut has_date) = (Rejected::default(), true);
    if form == Form::Json {
        sar::json::read(BufReader::new(text::decoded(report)), &mut replay)?;
    } else {
        let (mut as_text, mut as_csv) = (sar::text::Parser::new(first_lines, order), sar::csv::Parser::default());
        let mut lines = Lines::new(report)?;
        let mut before = String::new();
        while let Some(line) = lines.next()? {
            let text = text::without_colours(line.bytes);
            if !line.ended && sar::is_cut_in_a_number(&text, &before) {
                rejected.add(&line);
                break;
            }
            before.replace_range(.., &text);
            let is_read =
                if form == Form::Text { as_text.line(&text, &mut replay) } else { as_csv.line(&text, &mut replay) };
            if !is_read.with_context(|| format!("line {}", line.number))? {
                rejected.add(&line);
            }
        }
        has_date = form == Form::Csv || as_text.has_date();
    }
    let report = &mut replay.builder.report;
    report.meta.recorded_at =
        replay.start.filter(|_| has_date).and_then(|start| jiff::Timestamp::from_second(start).ok());
    report.meta.partial |= rejected.cut_short;
    report.diagnostics.extend(diagnose(&rejected, "sar"));
    replay.builder.finish()
}

pub fn read_binary(path: &Path, sink: &BlockSink<'_>) -> Result<Counters> {
    let scratch = tempfile::tempdir()?;
    let (converted, mut complaints) = (scratch.path().join("converted"), tempfile::tempfile()?);
    let sadf = |flag: &str, file: &Path, output: Stdio| -> Result<Child> {
        let mut command = Command::new("sadf");
        command.arg(flag).arg(std::path::absolute(file)?).args(if flag == "-d" { &["--", "-A"][..] } else { &[] });
        match command.env("LC_ALL", "C").stdin(Stdio::null()).stdout(output).stderr(complaints.try_clone()?).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("is a binary file of sar, which needs `sadf` to be read; install the package sysstat")
            }
            child => child.context("cannot run sadf"),
        }
    };
    // sadf leaves its output empty where the format is its own already.
    sadf("-c", path, std::fs::File::create(&converted)?.into())?.wait()?;
    let mut child = sadf("-d", if converted.metadata()?.len() > 0 { &converted } else { path }, Stdio::piped())?;
    let report = read(child.stdout.take().context("sadf has an output")?, Form::Csv, &[], None, sink);
    let (status, mut report) = (child.wait()?, report?);
    interrupt::check()?;
    if !status.success() {
        complaints.rewind()?;
        let said = text::whole(complaints.take(4096))?;
        let cause = said.lines().rfind(|line| !line.trim().is_empty()).unwrap_or("it gives no reason");
        ensure!(!report.intervals.is_empty(), "cannot be read by sadf: {cause}");
        report.meta.partial = true;
    }
    Ok(report)
}

struct Replay<'a> {
    builder: CounterBuilder<'a>,
    headings: Interner<Heading>,
    /// For each heading and key, the series of each column.
    series: Vec<Map<String, Vec<SeriesIndex>>>,
    table: usize,
    /// Of the first interval, in seconds since 1970.
    start: Option<i64>,
    latest: Option<(Span, IntervalIndex)>,
}

impl Rows for Replay<'_> {
    fn machine(&mut self, host: &str, arch: Option<&str>) -> Result<()> {
        let meta = &mut self.builder.report.meta;
        let known = meta.host.get_or_insert_with(|| host.to_owned());
        ensure!(
            known == host,
            "is of the host {host}, and the lines before it of {known}; ingest each host's report apart"
        );
        meta.arch = meta.arch.take().or(arch.map(str::to_owned));
        Ok(())
    }

    fn heading(&mut self, heading: &Heading) {
        self.table =
            self.headings.get_index_of(heading).unwrap_or_else(|| self.headings.insert_full(heading.clone()).0);
        self.series.resize_with(self.headings.len(), Map::default);
    }

    fn row(&mut self, span @ [from, to]: Span, key: &str, values: &[Option<f64>]) -> Result<()> {
        let (heading, by_key) = (&self.headings[self.table], &mut self.series[self.table]);
        // That table lists USB devices, and counts nothing.
        if heading.key == Some("BUS") {
            return Ok(());
        }
        let interval = match self.latest {
            Some((latest, interval)) if latest == span => interval,
            _ => {
                let start = *self.start.get_or_insert(from);
                let [end_ns, length_ns] = [to - start, to - from].map(|seconds| seconds.saturating_mul(SECOND));
                let duration_ns = &mut self.builder.report.meta.timing.duration_ns;
                *duration_ns = (*duration_ns).max(Some(end_ns));
                self.latest.insert((span, self.builder.interval(Interval { end_ns, length_ns })?)).1
            }
        };
        if !by_key.contains_key(key) {
            let series = heading.columns.iter().map(|column| {
                let (name, scope) = heading.place(key, column);
                let (kind, unit) = sar::kind_and_unit(&name);
                self.builder.series(Counter::new(SAR, &name, &scope, kind, unit))
            });
            by_key.insert(key.to_owned(), series.collect::<Result<_>>()?);
        }
        for (&series, value) in by_key[key].iter().zip(values) {
            // Tables may share a column, such as `%idle`, and then have the same values.
            value.map_or(Ok(true), |value| self.builder.add(series, Some(interval), value, None))?;
        }
        Ok(())
    }
}
