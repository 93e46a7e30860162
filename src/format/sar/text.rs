//! The text of `sar`. Only its banner has a date, so the day of each row follows from the rows before it.

use std::sync::LazyLock;

use anyhow::{Context, Result};
use jiff::tz::TimeZone;
use regex::Regex;

use super::date::{self, DateOrder, Locale, time_of_day};
use super::{Heading, Rows, Span, number};
use crate::model::Map;

static BANNER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^Linux \S+ \((?<host>[^)]*)\)\s+(?<date>[0-9][^_(]*?)(?:\s+_(?<arch>\S+)_)?(?:\s+\(.*)?$")
        .expect("the pattern is a constant")
});

/// Whether a line is the heading of one of sar's tables.
pub fn is_heading(line: &str) -> bool {
    const COLUMNS: &str = "%idle %usr %user cswch/s proc/s kbmemfree kbswpfree pgpgin/s pswpin/s tps runq-sz rxpck/s rxerr/s \
        dentunusd intr/s INTR totsck MBfsfree MHz kbhugfree call/s scall/s irec/s active/s idgm/s %scpu %sio %smem total/s \
        wghMHz degC rpm inV %cap rcvin/s fch_rxf/s tcp6sck atmptf/s imsg/s ierr/s ihdrerr/s irec6/s imsg6/s ierr6/s ihdrer6/s idgm6/s \
        %scpu-10 %sio-10 %smem-10 frmpg/s";
    time_of_day(line).is_some_and(|(.., rest)| {
        rest.split_ascii_whitespace().any(|word| COLUMNS.split(' ').any(|known| known == word))
            && !rest.contains([':', '=', ','])
    })
}

pub struct Parser {
    locale: Locale,
    zone: TimeZone,
    /// The start of the banner's day, in seconds since 1970.
    midnight: Option<i64>,
    /// The first time since the banner or a restart, which each table starts from, and the latest of all.
    first: Option<i64>,
    latest: Option<i64>,
    /// The latest interval of each table, which is known by its first two columns.
    spans: Map<String, Span>,
    table: Option<Table>,
    values: Vec<Option<f64>>,
}

struct Table {
    id: String,
    heading: Heading,
    key_at: Option<usize>,
    span: Span,
}

impl Parser {
    pub fn new(first_lines: &[String], order: Option<DateOrder>) -> Self {
        let rows = || first_lines.iter().filter_map(|line| time_of_day(line));
        let has_decimal_comma =
            rows().any(|(.., rest)| rest.split(' ').any(|cell| cell.contains(',') && number(cell, "").is_some()));
        let locale = Locale { order, has_twelve_hours: rows().any(|(_, is_twelve, _)| is_twelve), has_decimal_comma };
        Self {
            locale,
            zone: TimeZone::UTC,
            midnight: None,
            first: None,
            latest: None,
            spans: Map::default(),
            table: None,
            values: Vec::new(),
        }
    }

    /// Whether the times have a date.
    pub fn has_date(&self) -> bool {
        self.midnight.is_some()
    }

    /// Returns whether the line was understood.
    pub fn line(&mut self, line: &str, rows: &mut dyn Rows) -> Result<bool> {
        let line = line.trim_start();
        let Some((time, _, rest)) = time_of_day(line) else { return self.untimed(line, rows) };
        let rest = rest.trim_start();
        if rest.starts_with("COM ") {
            return Ok(true);
        } else if rest.starts_with("LINUX RESTART") {
            let time = self.after(self.latest, time);
            (self.first, self.latest, self.spans, self.table) = (Some(time), Some(time), Map::default(), None);
            return Ok(true);
        }
        let mut cells = rest.split_ascii_whitespace();
        if cells.all(|cell| !cell.starts_with(|c: char| c.is_ascii_digit()) && cell != "N/A") {
            self.start_table(time, &rest.split_ascii_whitespace().collect::<Vec<_>>(), rows);
            return Ok(true);
        }
        let end = self.table.as_ref().map(|table| self.after(Some(table.span[1]), time));
        let Some((Table { heading, key_at, span, .. }, end)) = self.table.as_mut().zip(end) else { return Ok(false) };
        if end > span[1] {
            *span = [span[1], end];
            self.latest = self.latest.max(Some(end));
        }
        let mut cells = rest.split_ascii_whitespace();
        let first = if *key_at == Some(0) { cells.next().unwrap_or_default() } else { "" };
        self.values.clear();
        self.values.extend(heading.columns.iter().zip(cells.by_ref()).map(|(column, cell)| number(cell, column)));
        // A file system's name comes last, as it may hold blanks. So do the names of sensors and USB devices.
        let last = itertools::join(cells, " ");
        let has_text = key_at.is_some_and(|at| at > 0) || matches!(heading.key, Some("FAN" | "TEMP" | "IN" | "BUS"));
        if self.values.len() < heading.columns.len() || !(has_text || last.is_empty()) {
            return Ok(heading.key == Some("BUS"));
        }
        rows.row(*span, if first.is_empty() { &last } else { first }, &self.values).map(|()| true)
    }

    fn untimed(&mut self, line: &str, rows: &mut dyn Rows) -> Result<bool> {
        let Some(banner) = BANNER.captures(line) else {
            // `Average:` and its like, in any language.
            let mut words = line.split_whitespace();
            return Ok(words.next().is_none_or(|label| label.ends_with([':', '：']) || words.next() == Some(":")));
        };
        rows.machine(&banner["host"], banner.name("arch").map(|arch| arch.as_str()))?;
        let midnight = date::since_1970(date::date(&banner["date"], self.locale)?.into(), false, None);
        self.zone = TimeZone::system();
        self.midnight = Some(midnight.context("the date is out of range")?);
        (self.first, self.latest, self.spans, self.table) = Default::default();
        Ok(true)
    }

    /// The first moment with this time of day that is not before `earlier`. Time that goes back has passed midnight.
    fn after(&self, earlier: Option<i64>, time_of_day: i64) -> i64 {
        let midnight = self.midnight.unwrap_or(0);
        match earlier {
            Some(earlier) => date::next_at(time_of_day, earlier, &self.zone).unwrap_or(earlier),
            None => date::on_day(time_of_day, midnight, &self.zone).unwrap_or(midnight + time_of_day),
        }
    }

    fn start_table(&mut self, time: i64, names: &[&str], rows: &mut dyn Rows) {
        self.spans.extend(self.table.take().map(|table| (table.id, table.span)));
        let (id, (heading, key_at)) = (names[..names.len().min(2)].join(" "), Heading::new(names));
        let span = match self.spans.get(&id) {
            // The heading is repeated within an interval.
            Some(&span) if self.after(Some(span[0]), time) == span[0] => span,
            known => [self.after(known.map(|span| span[1]).or(self.first), time); 2],
        };
        self.first.get_or_insert(span[0]);
        rows.heading(&heading);
        self.table = Some(Table { id, heading, key_at, span });
    }
}
