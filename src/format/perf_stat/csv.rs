//! The rows of `perf stat -x`, which has no header and quotes nothing.

use std::sync::LazyLock;

use itertools::Itertools;
use regex::Regex;

use super::number::plain;
use super::{Reading, is_group_of_cpus, metric_columns, pattern, scope_name, time_ns};

/// A value that is absent, in one word.
const ABSENT: &str = "<absent>";

/// What follows a row's first field, if more rows can be read with that than as text.
pub fn separator(lines: &[String]) -> Option<String> {
    static FIRST: LazyLock<Regex> = LazyLock::new(|| {
        pattern(
            r"^ *(?:summary|[0-9]+(?:\.[0-9]+|,[0-9]{2}\b)?|<not [a-z]+>|CPU[0-9]+|[SN][0-9][-A-Z0-9]*|\S.*?-[0-9]+)([^0-9A-Za-z<]+)",
        )
    });
    let after_first = lines.iter().filter_map(|line| Some(FIRST.captures(line)?.get(1)?.as_str()));
    // An empty unit doubles the separator.
    let candidates =
        after_first.flat_map(|gap| [Some(gap), gap.get(..gap.len() / 2)]).flatten().filter(|gap| !gap.is_empty());
    let candidates =
        candidates.counts().into_iter().sorted_by_key(|&(gap, count)| (std::cmp::Reverse(count), gap)).take(4);
    let rows = |separator: &str| {
        let columns =
            lines.iter().find_map(|line| metric_columns(line, Some(separator)).filter(|_| line.contains(separator)));
        let is_blank = separator.trim().is_empty() && separator != "\t";
        let columns = columns.filter(|_| !is_blank).unwrap_or_default();
        // Text has blanks too, so with those only a row that is whole counts.
        let is_row = |found: Vec<Reading>| {
            found.first().is_some_and(|first| !first.event.is_empty() && (first.running_pct.is_some() || !is_blank))
        };
        lines.iter().filter(|line| readings(line, separator, &columns).is_some_and(is_row)).count()
    };
    let (count, best) = candidates.map(|(gap, _)| gap).chain([","]).map(|gap| (rows(gap), gap)).max()?;
    (count > 0 && !lines.iter().any(|line| line.contains(super::TITLE))).then(|| best.to_owned())
}

fn is_digits(field: &str) -> bool {
    !field.is_empty() && field.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn readings(line: &str, separator: &str, columns: &[(String, bool)]) -> Option<Vec<Reading>> {
    let line = line.trim_start_matches(' ').replace("<not counted>", ABSENT).replace("<not supported>", ABSENT);
    let mut fields = line.split(separator).map(str::trim).peekable();
    // With `--summary`, the totals have this word in place of a time.
    fields.next_if_eq(&"summary");
    let mut reading = Reading { time_ns: fields.peek().and_then(|first| time_ns(first)), ..Reading::default() };
    fields.next_if(|_| reading.time_ns.is_some());
    let is_value = |field: &&str| field.is_empty() || *field == ABSENT || plain(field).is_some();
    let scope = fields.peeking_take_while(|field| !is_value(field)).join(separator);
    fields.next_if(|_| is_group_of_cpus(&scope));
    let is_thread = || scope.rsplit_once('-').is_some_and(|(_, id)| is_digits(id));
    reading.scope = match scope_name(&scope) {
        name if name.is_empty() => None,
        name => Some(Some(name).filter(|name| *name != scope || is_group_of_cpus(name) || is_thread())?),
    };
    if !columns.is_empty() {
        let metrics =
            columns.iter().zip(fields).map(|(column, field)| reading.with_metric(column.clone(), plain(field)));
        return Some(metrics.collect_vec()).filter(|metrics| metrics.iter().any(|metric| metric.value.is_some()));
    }
    // A decimal comma splits a number in two where the comma is the separator too.
    let number =
        |whole: &str, fraction: Option<&str>| plain(&fraction.map_or(whole.to_owned(), |it| format!("{whole}.{it}")));
    let value = fields.next()?;
    let fraction = fields.next_if(|next| separator == "," && is_digits(value) && is_digits(next));
    reading.value = number(value, fraction);
    if value.is_empty() {
        let filled = fields.filter(|field| !field.is_empty()).collect_vec();
        let [.., metric, unit] = filled[..] else { return None };
        return Some(Vec::from_iter(reading.top_down(unit, Some(plain(metric)?))));
    }
    reading.unit = fields.next().filter(|unit| plain(unit).is_none())?.to_owned();
    reading.event =
        fields.next().filter(|event| event.contains(char::is_alphabetic) && !event.starts_with('#'))?.to_owned();
    while reading.event.matches('/').count() % 2 == 1
        || separator == ":" && fields.peek().is_some_and(|next| !is_value(next) && !next.ends_with('%'))
    {
        reading.event = format!("{}{separator}{}", reading.event, fields.next()?);
    }
    let rest = fields.collect_vec();
    let cgroup = rest.first().filter(|field| !is_value(field) && !field.ends_with('%'));
    cgroup.into_iter().for_each(|cgroup| reading.in_cgroup(cgroup));
    let variation = rest.iter().take(3).position(|field| field.strip_suffix('%').and_then(plain).is_some());
    let rest = &rest[variation.map_or(usize::from(cgroup.is_some() || rest.first() == Some(&"")), |at| at + 1)..];
    reading.running_pct = match rest {
        [time, whole, fraction, ..] if is_digits(time) && is_digits(whole) && separator == "," => {
            number(whole, Some(fraction))
        }
        [time, share, ..] if is_digits(time) => plain(share),
        _ => None,
    };
    let metric = rest.iter().rev().next_tuple().and_then(|(unit, value)| reading.top_down(unit, plain(value)));
    Some([reading].into_iter().chain(metric).collect())
}
