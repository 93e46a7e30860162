//! The line that starts a sample: `comm pid/tid [cpu] misc date time: period event: rest`.
//!
//! Every column is optional and a thread's name may look like any of them. So a line is anchored on its time or
//! event and read outwards from there, and perf's column widths settle what is left.

/// The kernel cuts a thread's name at this length.
const COMM_LENGTH: usize = 15;
/// An anchor lies within this many words of the line's start, whatever the thread's name.
const ANCHOR_WORDS: usize = 24;
/// An address is a blank and 16 columns.
pub(super) const ADDRESS_WIDTH: usize = 17;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Header<'a> {
    pub comm: Option<&'a str>,
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
    pub time_ns: Option<u64>,
    pub period: Option<u64>,
    pub event: Option<&'a str>,
    /// A tracepoint's payload, and the only frame of a sample without a call chain.
    pub rest: &'a str,
}

#[derive(Clone, Copy)]
pub(super) struct Word<'a> {
    pub text: &'a str,
    pub start: usize,
    /// The word's length plus the blanks before it, which shows the width of the column that it was aligned in.
    pub width: usize,
}

impl Word<'_> {
    pub fn end(self) -> usize {
        self.start + self.text.len()
    }

    /// Whether the word is an address as perf prints it: hex without leading zeros.
    pub fn is_address(self) -> bool {
        let is_hex = self.text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        is_hex && self.text.len() <= 16 && (self.text == "0" || !self.text.starts_with('0'))
    }
}

pub(super) fn words(line: &str) -> impl Iterator<Item = Word<'_>> {
    let mut at = 0;
    std::iter::from_fn(move || {
        let start = at + line.as_bytes()[at..].iter().position(|byte| !byte.is_ascii_whitespace())?;
        let length = line.as_bytes()[start..].iter().position(u8::is_ascii_whitespace);
        let end = length.map_or(line.len(), |length| start + length);
        let word = Word { text: &line[start..end], start, width: end - at };
        at = end;
        Some(word)
    })
}

impl<'a> Header<'a> {
    pub fn with_time(line: &'a str) -> Option<Self> {
        let mut header = anchored(line, |word| {
            let time_ns = Some(nanoseconds(word.text.strip_suffix(':')?)?);
            Some(Self { time_ns, rest: &line[word.end()..], ..Self::task(&line[..word.start]) })
        })?;
        let period = words(header.rest).next().filter(|word| word.width < ADDRESS_WIDTH || word.text.len() > 16);
        if let Some((word, period)) = period.and_then(|word| Some((word, unsigned(word.text)?))) {
            (header.period, header.rest) = (Some(period), &header.rest[word.end()..]);
        }
        if let Some((word, event)) = words(header.rest).next().and_then(|word| Some((word, event_name(word)?))) {
            (header.event, header.rest) = (Some(event), &header.rest[word.end()..]);
        }
        Some(header)
    }

    pub fn with_event(line: &'a str) -> Option<Self> {
        anchored(line, |word| {
            let event = Some(event_name(word)?);
            Some(Self { event, rest: &line[word.end()..], ..Self::task_and_period(&line[..word.start]) })
        })
    }

    /// Parses a line that has neither a time nor an event. Its frame, if any, starts at the address's column.
    pub fn bare(line: &'a str) -> Self {
        // A line may start with an address, with or without an empty name; a thread's id after that name is no address.
        let fits = |word: &Word<'_>| match word.end() == word.width {
            true => [ADDRESS_WIDTH, 2 * ADDRESS_WIDTH].contains(&word.width),
            false => word.width >= ADDRESS_WIDTH,
        };
        let address = words(line).filter(|word| word.is_address() && fits(word));
        let (columns, rest) = line.split_at(address.last().map_or(line.len(), |word| word.end() - word.width));
        Self { rest, ..Self::task_and_period(columns) }
    }

    pub fn has_short_name(&self) -> bool {
        self.comm.is_none_or(|comm| comm.chars().nth(COMM_LENGTH).is_none())
    }

    /// Parses the task and the period, telling the numbers apart by width. A period takes ten columns. A thread id
    /// takes at most seven, or seems wider when it follows the 16 blanks of an empty name.
    fn task_and_period(text: &'a str) -> Self {
        let Some(last) = words(text).last() else { return Self::default() };
        let before = Self::task(&text[..last.start]);
        let is_first = last.end() == last.width;
        let is_wide = last.width >= 10 && !(is_first && (22..=24).contains(&last.width));
        match unsigned(last.text) {
            Some(period) if is_wide || before.pid.is_some() || (before.cpu.is_some() && before.tid.is_some()) => {
                Self { period: Some(period), comm: before.comm.filter(|_| !is_first), ..before }
            }
            _ => Self::task(text),
        }
    }

    /// Reads the columns before the time from the right; what remains is the name.
    fn task(text: &'a str) -> Self {
        let mut header = Self::default();
        let mut rest = text.trim_ascii_end();
        if take_last(&mut rest, |word| is_shaped(word, "00:00:00.").then_some(())).is_some() {
            take_last(&mut rest, |word| is_shaped(word, "0000-00-00").then_some(()));
        }
        let mut before_mode = rest;
        let is_mode = |word: &str| word.len() <= 3 && word.chars().all(|flag| "KUHGgMESp".contains(flag));
        if take_last(&mut before_mode, |word| is_mode(word).then_some(())).is_some() {
            let previous = last_word(before_mode);
            if cpu(previous).is_some() || ids(previous).is_some() {
                rest = before_mode;
            }
        }
        header.cpu = take_last(&mut rest, cpu);
        if let Some((pid, tid)) = take_last(&mut rest, ids) {
            (header.pid, header.tid) = (pid, Some(tid));
        }
        let has_empty_name = header.tid.is_some() && text.starts_with([' ', '\t']);
        header.comm = (!rest.is_empty() || has_empty_name).then(|| rest.trim_ascii_start());
        header
    }
}

/// Picks the anchor among the candidate words: the last one that leaves a thread name of possible length, or else the
/// first.
fn anchored<'a>(line: &'a str, read_at: impl Fn(Word<'a>) -> Option<Header<'a>>) -> Option<Header<'a>> {
    let start = line.len() - line.trim_ascii_start().len();
    let mut best = None;
    for word in words(line).take(ANCHOR_WORDS).filter(|word| word.text.ends_with(':')) {
        let Some(header) = read_at(word) else { continue };
        if best.is_none() || header.has_short_name() {
            best = Some(header);
        }
        if line[start..word.end()].chars().count() > COMM_LENGTH {
            break;
        }
    }
    best
}

fn last_word(text: &str) -> &str {
    text.rsplit([' ', '\t']).next().unwrap_or_default()
}

fn take_last<T>(text: &mut &str, read: impl Fn(&str) -> Option<T>) -> Option<T> {
    let word = last_word(text);
    let value = read(word).filter(|_| !word.is_empty())?;
    *text = text[..text.len() - word.len()].trim_ascii_end();
    Some(value)
}

/// Whether `word` starts like `shape`, in which 0 is any digit.
fn is_shaped(word: &str, shape: &str) -> bool {
    let alike = |(found, wanted): (u8, u8)| found == wanted || (wanted == b'0' && found.is_ascii_digit());
    word.len() >= shape.len() && word.bytes().zip(shape.bytes()).all(alike)
}

fn unsigned(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

fn cpu(word: &str) -> Option<u32> {
    word.strip_prefix('[')?.strip_suffix(']').filter(|digits| digits.len() >= 3)?.parse().ok()
}

/// Parses `pid/tid`. A single number is the tid, as in perf's default columns.
fn ids(word: &str) -> Option<(Option<i32>, i32)> {
    match word.split_once('/') {
        Some((pid, tid)) => Some((Some(pid.parse().ok()?), tid.parse().ok()?)),
        None => Some((None, word.parse().ok()?)),
    }
}

fn nanoseconds(text: &str) -> Option<u64> {
    let (seconds, fraction) = text.split_once('.')?;
    let scale = 10_u64.pow(9_usize.checked_sub(fraction.len())? as u32);
    unsigned(seconds)?.checked_mul(1_000_000_000)?.checked_add(unsigned(fraction)? * scale)
}

fn event_name(word: Word<'_>) -> Option<&str> {
    word.text.strip_suffix(':').filter(|name| name.contains(char::is_alphabetic))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::format::seeded;

    #[test]
    fn any_thread_name_is_read_back() {
        let names = "([ -~é]|[0-9]| |1\\.000000:|\\[001\\]|cs:){0,15}".prop_map(|name| {
            let cut: String = name.chars().take(COMM_LENGTH).collect();
            cut.trim().to_owned()
        });
        let outcome = seeded(2000).run(&(names, 1..4_000_000, any::<bool>()), |(name, tid, padded)| {
            let start = format!("{name:>0$} {tid:5}", if padded { 16 } else { 0 });
            let timed = format!("{start} [003]  1530.333162:       2500 cycles:u:");
            let header = Header::with_time(&timed).unwrap();
            let found = (header.comm, header.tid, header.cpu, header.time_ns, header.period, header.event);
            prop_assert_eq!(
                found,
                (Some(&*name), Some(tid), Some(3), Some(1_530_333_162_000), Some(2500), Some("cycles:u"))
            );
            let untimed = format!("{start}       2500 cycles:u:");
            let header = Header::with_event(&untimed).unwrap();
            prop_assert_eq!((header.comm, header.tid, header.period), (Some(&*name), Some(tid), Some(2500)));
            Ok(())
        });
        outcome.unwrap();
    }

    #[test]
    fn widths_tell_a_period_from_a_thread() {
        let read = |line| Header::with_event(line).map(|header| (header.comm, header.tid, header.period));
        assert_eq!(read("pool 2 25987 cycles:"), Some((Some("pool 2"), Some(25987), None)));
        assert_eq!(read("pool      25987 cycles:"), Some((Some("pool"), None, Some(25987))));
        assert_eq!(read("                 25987 cycles:"), Some((Some(""), Some(25987), None)));
    }
}
