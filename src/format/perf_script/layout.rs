//! What `-F` chose, worked out from the first lines. It settles which lines can start a sample.

use super::frame::{self, Frame};
use super::header::{Header, words};

/// Files are smaller than this, and libraries are loaded above it.
const OFFSET_LIMIT: u64 = 1 << 31;
pub const KERNEL_START: u64 = 0xff00 << 48;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Anchor {
    Time,
    Event,
    None,
}

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub(super) anchor: Anchor,
    has_thread: bool,
    pub(super) has_chains: bool,
    /// Call chains hold run-time addresses, as older perf and simpleperf print them, and not file offsets.
    pub absolute_chains: bool,
    /// Printed by simpleperf's `report_sample.py`.
    pub simpleperf: bool,
}

impl Layout {
    pub fn of(lines: &[String]) -> Self {
        let lines = lines.iter().map(String::as_str);
        let starts = lines.clone().filter(|line| !line.is_empty() && !line.starts_with('\t'));
        let timed: Vec<_> = starts.clone().filter_map(Header::with_time).collect();
        let uncommented = starts
            .clone()
            .filter(|line| !line.starts_with("# ") && !line.starts_with("PERF_RECORD_") && !frame::is_detail(line));
        let named: Vec<_> = uncommented.clone().filter_map(with_event).collect();
        let has_own_frame =
            |line: &str| matches!(Header::bare(line), Header { tid: Some(_), rest, .. } if !rest.is_empty());
        let could_start =
            uncommented.filter(|line| (has_own_frame(line) || !is_loose_frame(line)) && !is_source(line)).count();
        // A thread's name has room for a time or an event, but not for both and an id.
        let is_whole = |header: &Header<'_>| header.tid.is_some() && header.event.is_some();
        let (anchor, headers) = if timed.iter().any(is_whole) || (!timed.is_empty() && timed.len() * 2 >= could_start) {
            (Anchor::Time, timed)
        } else if !named.is_empty() && named.len() * 2 >= could_start {
            (Anchor::Event, named)
        } else {
            (Anchor::None, Vec::new())
        };
        let is_absolute = |frame: Frame| {
            let is_file = frame.path.is_some_and(|path| path.starts_with('/') && !path.ends_with(".map"));
            is_file && (OFFSET_LIMIT..KERNEL_START).contains(&frame.address)
        };
        let mut chain_lines =
            lines.clone().filter(|line| Header::with_time(line).is_none() && with_event(line).is_none());
        let has_tab = |line: &str| {
            line.split_once('\t').is_some_and(|(_, rest)| {
                Header::with_time(rest).is_some_and(|header| header.comm.is_none() && header.pid.is_some())
            })
        };
        Self {
            anchor,
            has_thread: headers.iter().filter(|header| header.tid.is_some()).count() * 2 > headers.len(),
            has_chains: lines.clone().any(frame::is_chain_line),
            absolute_chains: chain_lines.any(|line| Frame::parse(line).is_some_and(is_absolute)),
            simpleperf: starts.take(64).any(|line| line.starts_with("# simpleperf_version") || has_tab(line)),
        }
    }

    /// The line as a sample's header, if it has the columns that the others have.
    pub(super) fn header<'a>(&self, line: &'a str) -> Option<Header<'a>> {
        let header = match self.anchor {
            Anchor::Time => Header::with_time(line),
            Anchor::Event => with_event(line).filter(|header| header.tid.is_some() || !self.has_thread),
            Anchor::None => Some(Header::bare(line))
                .filter(|header| header.has_short_name() && self.has_chains == frame::in_header(header).is_none()),
        };
        header.filter(|header| header.has_short_name() || !line.starts_with('#'))
    }
}

/// A frame's symbol may end in a colon as an event does: V8 has `Builtin: name`.
fn with_event(line: &str) -> Option<Header<'_>> {
    let header = Header::with_event(line).filter(|header| header.has_short_name() || header.tid.is_some())?;
    let starts_with_address = words(line).next().is_some_and(|word| word.is_address() && word.text.len() > 3);
    let may_be_frame = starts_with_address && !header.rest.is_empty() && frame::in_header(&header).is_none();
    let is_frame = frame::is_chain_line(line) || (may_be_frame && is_loose_frame(line));
    (!is_frame).then_some(header)
}

/// A frame that has lost its tab, and is known by its path.
fn is_loose_frame(line: &str) -> bool {
    Frame::parse(line).is_some_and(|frame| frame.has_full_path() || frame.inlined)
}

fn is_source(line: &str) -> bool {
    !line.starts_with("   ") && Frame::default().with_source(line).is_some()
}
