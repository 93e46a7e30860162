//! The rows of `sadf -d`: host, interval and time, under headings that start with `#`.

use anyhow::Result;
use itertools::Itertools;

use super::{Heading, Rows, Spans, date, horizontal, number};

/// The separator of a line that is a heading.
pub fn separator(line: &str) -> Option<char> {
    let rest = line.trim_start_matches(['#', ' ']).strip_prefix("hostname")?;
    rest.chars().next().filter(|separator| rest[separator.len_utf8()..].starts_with("interval"))
}

#[derive(Default)]
pub struct Parser {
    table: Option<(char, Heading, Option<usize>)>,
    /// Whether the heading ends in `CPU*`, for the sum and as many CPUs as a row has.
    is_by_cpu: bool,
    /// The tables of a line of `sadf -dh`; else empty.
    side_by_side: Vec<horizontal::Table>,
    spans: Spans,
    /// The latest time, as it is written and in seconds.
    time: (String, Option<i64>),
    values: Vec<Option<f64>>,
}

impl Parser {
    /// Returns whether the line was understood.
    pub fn line(&mut self, line: &str, rows: &mut dyn Rows) -> Result<bool> {
        if let Some(separator) = separator(line) {
            let names = line.split(separator).skip(3).collect_vec();
            self.side_by_side = if horizontal::is_horizontal(&names) { horizontal::tables(&names) } else { Vec::new() };
            let (heading, key_at) = Heading::new(&names);
            self.time = Default::default();
            (self.is_by_cpu, self.spans) = (heading.columns == ["CPU*"], Spans::default());
            rows.heading(&heading);
            self.table = Some((separator, heading, key_at));
            return Ok(true);
        }
        // Restarts and comments have no interval, and may come before any heading.
        if line.is_empty() || line.split([';', '\t', ',']).nth(1) == Some("-1") {
            return Ok(true);
        }
        let Some((separator, heading, key_at)) = &mut self.table else { return Ok(false) };
        let mut cells = line.split(*separator);
        let Some((host, length, time)) = cells.next_tuple() else { return Ok(false) };
        if self.time.0 != time {
            let written =
                || date::since_1970(time.get(..19)?.parse().ok()?, time.ends_with("UTC"), self.spans.latest_end());
            self.time = (time.to_owned(), time.parse::<u32>().ok().map(i64::from).or_else(written));
        }
        let (Ok(length), Some(end)) = (length.parse(), self.time.1) else { return Ok(false) };
        if !self.side_by_side.is_empty() {
            let cells = cells.collect_vec();
            let Some(found) = horizontal::rows(&self.side_by_side, &cells) else { return Ok(false) };
            let span = self.spans.ending(end, length);
            rows.machine(host, None)?;
            for (heading, key, cells) in found {
                rows.heading(heading);
                rows.row(span, key, &cells.iter().map(|cell| number(cell, "")).collect_vec())?;
            }
            return Ok(true);
        }
        let key = if key_at.is_some() { cells.next().unwrap_or_default() } else { "" };
        self.values.clear();
        self.values.extend(cells.map(|cell| number(cell, "")));
        if self.is_by_cpu && (self.values.len() != heading.columns.len() || heading.columns == ["CPU*"]) {
            let cpus = (0..self.values.len().saturating_sub(1)).map(|cpu| format!("CPU{cpu}"));
            heading.columns = std::iter::once("all".to_owned()).chain(cpus).collect();
            rows.heading(heading);
        }
        if self.values.len() != heading.columns.len() {
            return Ok(heading.key == Some("BUS"));
        }
        rows.machine(host, None)?;
        rows.row(self.spans.ending(end, length), key, &self.values).map(|()| true)
    }
}
