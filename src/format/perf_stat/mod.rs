//! What `perf stat` prints: text in any locale, CSV with any separator, or JSON lines.

mod csv;
mod json;
mod number;
pub mod record;
mod text;

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

pub use number::DecimalMark;

pub const TITLE: &str = "Performance counter stats for ";

/// A counter's value, and where and when it was counted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Reading {
    /// The end of its interval.
    pub time_ns: Option<i64>,
    pub scope: Option<String>,
    pub event: String,
    pub unit: String,
    /// `None` if it was not counted.
    pub value: Option<f64>,
    pub running_pct: Option<f64>,
    /// Whether perf worked it out from counts.
    pub is_metric: bool,
}

#[derive(Debug, PartialEq)]
pub enum Line {
    /// The comment that opens a report in a file, with a local time.
    Started(Option<jiff::civil::DateTime>),
    /// The title of a report in text, with the command that was measured.
    Title(Option<String>),
    Readings(Vec<Reading>),
    /// The line that opens a group of metrics, such as `TopdownL1 (cpu_core)`, with the first of them.
    Group(Vec<Reading>),
    Elapsed(f64),
    User(f64),
    System(f64),
    /// A comment, a heading or a remark of perf's.
    Filler,
    Unreadable,
}

#[derive(Clone, PartialEq)]
enum Layout {
    Text,
    Separated(String),
}

pub struct Parser {
    layout: Layout,
    mark: Option<DecimalMark>,
    /// Whether a text report is open. Outside one, a program's own output may look like a count.
    is_in_report: bool,
    /// The metrics of `--metric-only`, each with whether it is a percentage.
    columns: Vec<(String, bool)>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is a constant")
}

impl Parser {
    pub fn new(first_lines: &[String], mark: Option<DecimalMark>) -> Self {
        let layout = csv::separator(first_lines).map_or(Layout::Text, Layout::Separated);
        Self { layout, mark, is_in_report: false, columns: Vec::new() }
    }

    pub fn line(&mut self, line: &str) -> Result<Line> {
        static VERBOSE: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"^(\S+: (\d+: )?\d+ \d+ \d+|\[ perf stat: .*|[0-9.,]+ \([-+][0-9.,]+\) #+|Using CPUID .*|Control descriptor .*)$",
            )
        });
        let trimmed = line.trim();
        if let Some(date) = trimmed.strip_prefix("# started on ") {
            (self.is_in_report, self.columns) = Default::default();
            return Ok(Line::Started(jiff::civil::DateTime::strptime("%a %b %e %T %Y", date).ok()));
        }
        // A program may leave its last line unfinished.
        if let Some((_, subject)) = trimmed.split_once(TITLE) {
            (self.is_in_report, self.columns) = (true, Vec::new());
            let command = subject.split_once('\'').filter(|(before, _)| !before.contains(" id"));
            let command = command.and_then(|(_, rest)| Some(rest.rsplit_once('\'')?.0));
            return Ok(Line::Title(
                command.filter(|it| *it != "system wide" && !it.starts_with("CPU(s)")).map(str::to_owned),
            ));
        }
        if let Some(footer) = text::footer(trimmed) {
            self.is_in_report = false;
            return Ok(footer);
        }
        static GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\b(?:Topdown|Pipeline)L[0-9](?: \(\w+\))? +#"));
        if self.layout == Layout::Text && GROUP.is_match(trimmed) {
            let readings = text::readings(&GROUP.replace(trimmed, "#"), self.mark, self.is_in_report, &[])?;
            return Ok(Line::Group(readings.unwrap_or_default()));
        }
        let readings = match &self.layout {
            _ if trimmed.is_empty() || (trimmed.contains([':', '#']) && VERBOSE.is_match(trimmed)) => {
                return Ok(Line::Filler);
            }
            _ if trimmed.starts_with("{\"") => json::readings(trimmed),
            Layout::Separated(separator) => csv::readings(line, separator, &self.columns),
            Layout::Text => text::readings(trimmed, self.mark, self.is_in_report, &self.columns)?,
        };
        if let Some(readings) = readings {
            self.is_in_report |= readings.iter().any(|reading| reading.time_ns.is_none());
            return Ok(Line::Readings(readings));
        }
        let separator = if let Layout::Separated(separator) = &self.layout { Some(separator.as_str()) } else { None };
        if let Some(columns) = metric_columns(trimmed, separator) {
            self.columns = columns;
        } else if !trimmed.starts_with('#') {
            return Ok(Line::Unreadable);
        }
        Ok(Line::Filler)
    }
}

/// The heading of `--metric-only` or `--topdown`.
fn metric_columns(line: &str, separator: Option<&str>) -> Option<Vec<(String, bool)>> {
    static GAP: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s{2,}|\t"));
    static SHARE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s*%\s+"));
    const TELLING: [&str; 6] = ["tma_", "retiring", "insn per cycle", "GHz", "CPUs utilized", "insn_per_cycle"];
    const LEADING: [&str; 9] = ["", "time", "CPU", "cpu", "cpus", "core", "die", "socket", "node"];
    if !TELLING.iter().any(|word| line.contains(word)) || line.contains(" -") {
        return None;
    }
    let line = SHARE.replace_all(line.trim_start_matches('#'), "  %");
    let names: Vec<_> =
        separator.map_or_else(|| GAP.split(&line).collect(), |separator| line.split(separator).collect());
    let names = names.into_iter().map(str::trim).filter(|name| !name.split(' ').all(|word| LEADING.contains(&word)));
    Some(names.map(metric_name).collect())
}

/// A metric's name without its `%`, and whether it is a percentage.
fn metric_name(unit: &str) -> (String, bool) {
    let name = unit.trim_start_matches(['%', ' ']);
    (
        name.to_owned(),
        unit.starts_with('%') || ["retiring", " bound", "speculation", "of all"].iter().any(|word| name.contains(word)),
    )
}

impl Reading {
    /// The same place and time, with a metric's value.
    fn with_metric(&self, (name, is_percent): (String, bool), value: Option<f64>) -> Self {
        Self {
            event: name,
            unit: if is_percent { "percent" } else { "ratio" }.to_owned(),
            value,
            is_metric: true,
            ..self.clone()
        }
    }

    /// Of the metrics beside a count, only top-down shares are kept. The rest follow from the counts.
    fn top_down(&self, unit: &str, value: Option<f64>) -> Option<Self> {
        Some(metric_name(unit.trim()))
            .filter(|(name, _)| name.starts_with("tma_"))
            .map(|name| self.with_metric(name, value))
    }

    fn in_cgroup(&mut self, cgroup: &str) {
        self.scope = Some(self.scope.take().map_or(cgroup.to_owned(), |scope| format!("{scope} {cgroup}")));
    }
}

/// Reads the stamp of an interval, which has nine decimals in every locale.
fn time_ns(word: &str) -> Option<i64> {
    let (seconds, fraction) = word.trim().split_once(['.', ',']).filter(|(_, fraction)| fraction.len() == 9)?;
    Some(i64::from(seconds.parse::<u32>().ok()?) * 1_000_000_000 + i64::from(fraction.parse::<u32>().ok()?))
}

/// Whether a scope is a socket, core or the like, which the number of its CPUs follows.
fn is_group_of_cpus(scope: &str) -> bool {
    static GROUP: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[SN][0-9]+(-[A-Z]+[0-9]+)*$"));
    GROUP.is_match(scope)
}

fn scope_name(word: &str) -> String {
    word.strip_prefix("CPU")
        .filter(|number| number.parse::<u32>().is_ok())
        .map_or(word.to_owned(), |number| format!("cpu{number}"))
}

/// Whether a name is that of an event which is often counted. Other tools print numbers and words too.
fn is_usual_event(name: &str) -> bool {
    const PARTS: &str = "-clock cycles instructions faults context-switches migrations branch cache- -loads duration_time topdown- tma_";
    PARTS.split(' ').any(|part| name.contains(part)) && !name.contains(' ')
}

/// Whether the first lines of a text hold what `perf stat` prints.
pub fn recognises(lines: &[String]) -> bool {
    let mut parser = Parser::new(lines, Some(DecimalMark::Point));
    let is_telling = |reading: &Reading| is_usual_event(&reading.event) || reading.running_pct.is_some();
    let (mut has_started, mut telling, mut unreadable) = (false, 0, 0);
    for line in lines {
        match parser.line(line) {
            Ok(Line::Title(_)) => return true,
            Ok(Line::Started(_)) => has_started = true,
            Ok(Line::Readings(readings)) if has_started && !readings.is_empty() => return true,
            Ok(Line::Readings(readings)) => telling += usize::from(readings.iter().any(is_telling)),
            Ok(Line::Unreadable) => unreadable += usize::from(line.starts_with('\t')),
            _ => {}
        }
    }
    telling > unreadable
}
