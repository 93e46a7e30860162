//! sysstat's reports: `sar` text, and `sadf -d` and `-j`. Each becomes rows of tables, with the names of the text.

pub mod csv;
mod date;
mod horizontal;
pub mod json;
pub mod text;

use anyhow::Result;

use crate::model::counters::Kind;
pub use date::DateOrder;

/// The first bytes of a binary `sa` file, in either byte order.
pub const MAGICS: [&[u8]; 2] = [b"\x96\xd5", b"\xd5\x96"];

/// The columns that say what a row is of.
const KEYS: [&str; 13] =
    ["CPU", "DEV", "IFACE", "INTR", "TTY", "FCHOST", "FILESYSTEM", "MOUNTPOINT", "FAN", "TEMP", "IN", "BAT", "BUS"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Text,
    Csv,
    Json,
}

pub fn form(lines: &[String]) -> Option<Form> {
    let has = |is_it: fn(&str) -> bool| lines.iter().take(200).any(|line| is_it(line.trim()));
    if has(|line| line.replace(' ', "").starts_with("{\"sysstat\":") || line.starts_with("\"sysstat\":")) {
        Some(Form::Json)
    } else if has(|line| csv::separator(line).is_some()) {
        Some(Form::Csv)
    } else {
        has(text::is_heading).then_some(Form::Text)
    }
}

/// The columns of a table, without its key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Heading {
    pub key: Option<&'static str>,
    pub columns: Vec<String>,
}

impl Heading {
    /// Also gives the position of the key among `names`.
    fn new(names: &[&str]) -> (Self, Option<usize>) {
        let key = names.iter().enumerate().find_map(|(at, name)| Some((at, KEYS.into_iter().find(|key| key == name)?)));
        let (at, key) = key.unzip();
        let columns = names.iter().enumerate().filter(|(column, _)| Some(*column) != at);
        (Self { key, columns: columns.map(|(_, name)| (*name).to_owned()).collect() }, at)
    }

    /// The counter and scope of a cell.
    pub fn place(&self, key: &str, column: &str) -> (String, String) {
        let cpu = |number: &str| if matches!(number, "all" | "-1") { "all".to_owned() } else { format!("cpu{number}") };
        let scope = match self.key {
            // NFS has a counter of this name too.
            None if column == "retrans/s" && self.columns.iter().any(|other| other == "atmptf/s") => "tcp".to_owned(),
            None => "all".to_owned(),
            Some("CPU") => cpu(key),
            Some("INTR") => {
                let on = cpu(if column == "intr/s" { "all" } else { column.trim_start_matches("CPU") });
                let scope = match (key, on.as_str()) {
                    ("sum" | "-1", _) => on,
                    (_, "all") => format!("irq{key}"),
                    _ => format!("irq{key} {on}"),
                };
                return ("intr/s".to_owned(), scope);
            }
            Some(numbered @ ("TTY" | "FAN" | "TEMP" | "IN" | "BAT")) => format!("{}{key}", numbered.to_lowercase()),
            Some(_) => key.to_owned(),
        };
        (column.to_owned(), scope)
    }
}

pub fn kind_and_unit(counter: &str) -> (Kind, &'static str) {
    match counter {
        _ if counter.starts_with('%') => (Kind::Percent, "percent"),
        _ if counter.ends_with("kB/s") || counter.starts_with("pgpg") => (Kind::Rate, "kB/s"),
        _ if counter.ends_with("byt/s") => (Kind::Rate, "bytes/s"),
        "bread/s" | "bwrtn/s" | "bdscd/s" | "rd_sec/s" | "wr_sec/s" => (Kind::Rate, "sectors/s"),
        _ if counter.ends_with("/s") || counter.ends_with("tps") => (Kind::Rate, "1/s"),
        _ if counter.starts_with("kb") || counter == "areq-sz" => (Kind::Gauge, "kB"),
        _ if counter.starts_with("MB") => (Kind::Gauge, "MB"),
        "avgrq-sz" => (Kind::Gauge, "sectors"),
        "await" | "svctm" => (Kind::Gauge, "milliseconds"),
        "MHz" | "wghMHz" => (Kind::Gauge, "MHz"),
        "degC" => (Kind::Gauge, "degC"),
        "inV" => (Kind::Gauge, "volts"),
        "rpm" | "drpm" => (Kind::Gauge, "rpm"),
        _ => (Kind::Gauge, "count"),
    }
}

/// A cell in its column's own unit. `--human` appends a percent sign, or a unit of its choice.
fn number(cell: &str, column: &str) -> Option<f64> {
    if cell == "0.00" {
        return Some(0.0);
    }
    let digits = cell.trim_end_matches(['%', 'B', 's', 'k', 'M', 'G', 'T', 'P']);
    let value = Some(digits).filter(|digits| digits.ends_with(|c: char| c.is_ascii_digit()))?;
    let value: f64 = value.parse().or_else(|_| value.replace(',', ".").parse()).ok()?;
    let Some(power) = cell[digits.len()..].chars().next().and_then(|suffix| "BkMGTP".find(suffix)) else {
        return Some(value);
    };
    let own_power = if kind_and_unit(column).1 == "MB" { 2 } else { 1 };
    Some(value * 1024_f64.powi(power as i32 - own_power))
}

/// The seconds since 1970 at which an interval starts and ends.
pub type Span = [i64; 2];

/// Takes what a report says.
pub trait Rows {
    fn machine(&mut self, host: &str, arch: Option<&str>) -> Result<()>;
    /// The rows that follow are of this table.
    fn heading(&mut self, heading: &Heading);
    /// `values` go with the heading's columns.
    fn row(&mut self, span: Span, key: &str, values: &[Option<f64>]) -> Result<()>;
}

/// Where a table's intervals start. sadf states their lengths, but rounded otherwise than their ends.
#[derive(Clone, Copy, Default)]
struct Spans(Option<Span>);

impl Spans {
    fn latest_end(self) -> Option<i64> {
        self.0.map(|[_, end]| end)
    }

    fn ending(&mut self, end: i64, stated_length: i64) -> Span {
        let span = match self.0 {
            Some(span @ [_, last]) if last == end => span,
            Some([_, last]) if (end - last).abs_diff(stated_length) <= 1 => [last, end],
            _ => [end - stated_length.clamp(0, i64::from(u32::MAX)), end],
        };
        *self.0.insert(span)
    }
}

/// Whether a last line that has no line end lacks digits too, by comparison with the line before it.
pub fn is_cut_in_a_number(line: &str, before: &str) -> bool {
    let decimals = |line: &str| {
        let cell = line.rsplit([' ', '\t', ';']).next()?;
        number(cell.trim_end_matches(['.', ',']), "")?;
        Some(cell.rsplit_once(['.', ',']).map_or(0, |(_, fraction)| fraction.len()))
    };
    match (decimals(line), decimals(before)) {
        (None, _) => false,
        (Some(own), Some(usual)) if usual > 0 => own < usual && !line.ends_with(char::is_alphabetic),
        // The columns of the text have a fixed width.
        (Some(_), _) => line.contains("  ") && line.len() < before.len(),
    }
}
