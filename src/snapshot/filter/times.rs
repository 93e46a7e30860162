//! Ranges of time: those of `--time`, and those of a simpleperf filter file.

use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use crate::format::text::Lines;
use crate::model::{Map, Task, text_of};

const UNITS: [(&str, f64); 5] = [("ns", 1.0), ("us", 1e3), ("µs", 1e3), ("ms", 1e6), ("s", 1e9)];
const DEFAULT_CLOCK: &str = "monotonic";

/// Reads `FROM..TO` as nanoseconds. Either end may be left out, and a comma or a hyphen may part them.
pub fn time_range(text: &str) -> Result<Range<i64>> {
    const EXPECTED: &str = "expected FROM..TO, such as 1.5..4, 200ms..1s or ..10, in seconds unless a unit follows";
    let nanoseconds = |end: &str, open: i64| {
        let end = end.trim().to_lowercase();
        let with_unit = UNITS.iter().find_map(|(unit, size)| Some((end.strip_suffix(unit)?, *size)));
        let (number, size) = with_unit.unwrap_or((&end, 1e9));
        let number = number.trim().parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
        number.map(|number| (number * size).round() as i64).or(end.is_empty().then_some(open)).context(EXPECTED)
    };
    let (from, to) = ["..", ",", "-"].iter().find_map(|mark| text.split_once(mark)).context(EXPECTED)?;
    let range = nanoseconds(from, 0)?..nanoseconds(to, i64::MAX)?;
    ensure!(!range.is_empty(), "the range must end after it starts");
    Ok(range)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Scope {
    Global,
    Process,
    Thread,
}

/// A scope and an id within it, which is 0 for the global one.
type Owner = (Scope, i32);

pub struct TimeFile {
    clock: String,
    /// In order, and apart.
    ranges: Map<Owner, Vec<Range<u64>>>,
    scopes: Vec<Scope>,
    /// The lines that have no known keyword, and are neither blank nor comments.
    pub ignored_lines: Vec<u64>,
}

impl TimeFile {
    pub fn read(file: impl Read) -> Result<Self> {
        let (mut reader, mut lines) = (Reader::default(), Lines::new(file)?);
        let mut ignored_lines = Vec::new();
        while let Some(line) = lines.next()? {
            let text = text_of(line.bytes);
            let words = text.split('#').next().unwrap_or_default().split_whitespace().collect_vec();
            let Some((keyword, values)) = words.split_first() else { continue };
            if !reader.line(&keyword.to_uppercase(), values).with_context(|| format!("line {}", line.number))? {
                ignored_lines.push(line.number);
            }
        }
        let Reader { clock, open, mut closed } = reader;
        closed.extend(open.into_iter().map(|(owner, begin)| (owner, begin..u64::MAX)));
        ensure!(!closed.is_empty(), "has no range: no GLOBAL_BEGIN, PROCESS_BEGIN or THREAD_BEGIN line");
        let scopes = closed.iter().map(|((scope, _), _)| *scope).unique().collect();
        let ranges = closed.into_iter().into_group_map().into_iter().map(|(owner, own)| (owner, united(own))).collect();
        Ok(Self { clock: clock.unwrap_or_else(|| DEFAULT_CLOCK.to_owned()), ranges, scopes, ignored_lines })
    }

    /// Some text formats do not name their clock. The file is then taken at its word.
    pub(super) fn ensure_clock(&self, recorded: Option<&str>) -> Result<()> {
        match recorded.filter(|recorded| !recorded.eq_ignore_ascii_case(&self.clock)) {
            Some(recorded) => bail!(
                "its clock is {recorded}, and the filter file's is {0}; record on that one (`perf record -k {0}`), \
                 or write `CLOCK {recorded}` in the file if its times are on this",
                self.clock
            ),
            None => Ok(()),
        }
    }

    /// Each scope in use must have the time.
    pub(super) fn admits(&self, time: u64, task: &Task) -> bool {
        self.scopes.iter().all(|&scope| {
            let id = match scope {
                Scope::Global => Some(0),
                Scope::Process => task.pid,
                Scope::Thread => task.tid,
            };
            let ranges = id.and_then(|id| self.ranges.get(&(scope, id))).map_or(&[][..], Vec::as_slice);
            ranges.get(ranges.partition_point(|range| range.end <= time)).is_some_and(|range| range.contains(&time))
        })
    }
}

fn united(ranges: Vec<Range<u64>>) -> Vec<Range<u64>> {
    let in_order = ranges.into_iter().sorted_by_key(|range| range.start);
    in_order.coalesce(|a, b| if b.start <= a.end { Ok(a.start..a.end.max(b.end)) } else { Err((a, b)) }).collect()
}

#[derive(Default)]
struct Reader {
    clock: Option<String>,
    open: Map<Owner, u64>,
    closed: Vec<(Owner, Range<u64>)>,
}

impl Reader {
    /// Returns whether the keyword is known.
    fn line(&mut self, keyword: &str, values: &[&str]) -> Result<bool> {
        let (scope, is_begin) = match keyword.split_once('_').unwrap_or((keyword, "")) {
            ("CLOCK", "") => {
                let [name] = values else { bail!("expected `CLOCK NAME`") };
                self.clock = Some(name.to_lowercase());
                return Ok(true);
            }
            ("GLOBAL", edge @ ("BEGIN" | "END")) => (Scope::Global, edge == "BEGIN"),
            ("PROCESS", edge @ ("BEGIN" | "END")) => (Scope::Process, edge == "BEGIN"),
            ("THREAD", edge @ ("BEGIN" | "END")) => (Scope::Thread, edge == "BEGIN"),
            _ => return Ok(false),
        };
        let (id, time) = match (scope, values) {
            (Scope::Global, [time]) => (0, time),
            (Scope::Global, _) => bail!("expected `{keyword} NANOSECONDS`"),
            (_, [id, time]) => (id.parse().ok().with_context(|| format!("{id} is not an id"))?, time),
            _ => bail!("expected `{keyword} ID NANOSECONDS`"),
        };
        let time: u64 = time.parse().ok().with_context(|| format!("{time} is not a whole number of nanoseconds"))?;
        if is_begin {
            self.open.entry((scope, id)).or_insert(time);
        } else if let Some(begin) = self.open.remove(&(scope, id)) {
            ensure!(begin < time, "{keyword} at {time} is not after its BEGIN at {begin}");
            self.closed.push(((scope, id), begin..time));
        }
        Ok(true)
    }
}
