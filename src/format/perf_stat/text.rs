//! The lines of the text layout.

use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use super::number::{DecimalMark, grouped, plain};
use super::{Line, Reading, is_usual_event, pattern, scope_name, time_ns};

/// The units that events have in sysfs. A second word that is none of these is a cgroup.
const UNITS: [&str; 14] =
    ["msec", "ns", "Joules", "mJ", "MiB", "MB", "Bytes", "bytes", "C", "'C", "rpm", "V", "W", "A"];

pub fn footer(line: &str) -> Option<Line> {
    let (figures, what) = line.split_once(" seconds ")?;
    let seconds = plain(figures.split(' ').next()?)?;
    match what.split("  ").next()? {
        "user" => Some(Line::User(seconds)),
        "sys" => Some(Line::System(seconds)),
        what => what.starts_with("time elapsed").then_some(Line::Elapsed(seconds)),
    }
}

/// `None` if the line is no row. A row that only goes on with the one before gives a reading without an event.
pub fn readings(
    line: &str,
    mark: Option<DecimalMark>,
    is_in_report: bool,
    columns: &[(String, bool)],
) -> Result<Option<Vec<Reading>>> {
    static ROW: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"^(?:(?<time>[0-9]+[.,][0-9]{9})\s+)?",
            r"(?:(?<group>[SN][0-9]+(?:-[A-Z]+[0-9]+)*) +[0-9]+ +|(?<scope>CPU[0-9]+|\S.*?-[0-9]+)\s+)?",
            r"(?<rest>[-0-9<#].*)$"
        ))
    });
    static COUNT: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^(?<value><not [a-z]+>|[0-9]+(?:(?:[.,'’\u{202f}\u{a0}][0-9]+)|(?: [0-9]{3}\b))*)\s+(?<names>[^#(\s0-9][^#(]*)(?<old>\(msec\))?",
        )
    });
    static RUNNING: LazyLock<Regex> = LazyLock::new(|| pattern(r"[(\[] *([0-9]+[.,][0-9]+)%[)\]]$"));
    static METRIC: LazyLock<Regex> = LazyLock::new(|| pattern(r"# +([0-9.,]+) +(% +\S+)"));
    let Some(row) = ROW.captures(line) else { return Ok(None) };
    let (rest, scope) = (&row["rest"], row.name("group").or(row.name("scope")));
    let mut reading = Reading {
        time_ns: row.name("time").and_then(|time| time_ns(time.as_str())),
        scope: scope.map(|scope| scope_name(scope.as_str())),
        running_pct: rest.ends_with([')', ']']).then(|| plain(&RUNNING.captures(rest)?[1])).flatten(),
        ..Reading::default()
    };
    let shares: Option<Vec<_>> = rest.split_whitespace().map(|word| plain(word.trim_end_matches('%'))).collect();
    if let Some(shares) = shares.filter(|shares| shares.len() == columns.len()) {
        let metrics =
            columns.iter().zip(shares).map(|(column, value)| reading.with_metric(column.clone(), Some(value)));
        return Ok(Some(metrics.collect()));
    }
    let metric = rest.contains("tma_").then(|| METRIC.captures(rest)).flatten();
    let metric = metric.and_then(|metric| reading.top_down(&metric[2], plain(&metric[1])));
    if rest.strip_prefix('#').is_some_and(|comment| {
        comment.split_whitespace().next().and_then(|it| plain(it.trim_end_matches('%'))).is_some()
    }) {
        return Ok(Some([reading].into_iter().chain(metric).collect()));
    }
    let Some(count) = COUNT.captures(rest) else { return Ok(None) };
    let names: Vec<_> = count["names"].split_whitespace().collect();
    let (unit, event, cgroup) = match names[..] {
        [event] => (if count.name("old").is_some() { "msec" } else { "" }, event, None),
        [unit, event] if UNITS.contains(&unit) => (unit, event, None),
        [unit, event, cgroup] if UNITS.contains(&unit) => (unit, event, Some(cgroup)),
        [event, cgroup] => ("", event, Some(cgroup)),
        _ => return Ok(None),
    };
    if !is_in_report && reading.time_ns.is_none() && !(is_usual_event(event) && cgroup.is_none()) {
        return Ok(None);
    }
    (reading.event, reading.unit, reading.value) = (event.to_owned(), unit.to_owned(), grouped(&count["value"], mark)?);
    cgroup.into_iter().for_each(|cgroup| reading.in_cgroup(cgroup));
    // A count that is on all the time gets no share.
    reading.running_pct =
        reading.running_pct.or(reading.value.map(|_| 100.0).filter(|_| is_in_report || reading.time_ns.is_some()));
    Ok(Some([reading].into_iter().chain(metric).collect()))
}
