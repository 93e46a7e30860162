//! The columns that `perf script -F` printed, inferred from the first lines. They decide which lines can start a
//! sample.

use std::io::Read;

use anyhow::Result;

use super::frame::{self, Frame};
use super::header::{Header, words};
use crate::format::HEAD;
use crate::format::text::Lines;
use crate::model::{ModuleKind, ModuleRef};

/// Separates file offsets from run-time addresses: files are smaller than this, and libraries are loaded above it.
const OFFSET_LIMIT: u64 = 1 << 31;
const OPENING_LINES: usize = 64;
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
    /// Looks past the comments and side-band records that a large machine's text starts with.
    pub fn survey(mut lines: Lines<impl Read>) -> Result<Self> {
        let (mut head, mut size) = (Vec::new(), 0);
        while size < HEAD
            && let Some(line) = lines.next()?
        {
            let text = String::from_utf8_lossy(line.bytes);
            if head.len() < OPENING_LINES || !(text.starts_with("# ") || text.contains("PERF_RECORD_")) {
                size += text.len() as u64 + 1;
                head.push(text.into_owned());
            }
        }
        Ok(Self::of(&head))
    }

    pub(super) fn of(lines: &[String]) -> Self {
        let (anchor, headers) = headers(lines);
        let lines = lines.iter().map(String::as_str);
        let mut chain_lines =
            lines.clone().filter(|line| Header::with_time(line).is_none() && with_event(line).is_none());
        Self {
            anchor,
            has_thread: headers.iter().filter(|header| header.tid.is_some()).count() * 2 > headers.len(),
            has_chains: lines.clone().any(frame::is_chain_line),
            absolute_chains: chain_lines.any(|line| Frame::parse(line).is_some_and(has_runtime_address)),
            simpleperf: lines.take(OPENING_LINES).any(is_simpleperfs),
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

/// What most of the lines that could start a sample are anchored on, and those lines.
fn headers(lines: &[String]) -> (Anchor, Vec<Header<'_>>) {
    let starts = lines.iter().map(String::as_str).filter(|line| !line.is_empty() && !line.starts_with('\t'));
    let timed: Vec<_> = starts.clone().filter_map(Header::with_time).collect();
    let starts =
        starts.filter(|line| !line.starts_with("# ") && !line.starts_with("PERF_RECORD_") && !frame::is_detail(line));
    let named: Vec<_> = starts.clone().filter_map(with_event).collect();
    let has_own_frame =
        |line: &str| matches!(Header::bare(line), Header { tid: Some(_), rest, .. } if !rest.is_empty());
    let could_start = starts.filter(|line| (has_own_frame(line) || !is_loose_frame(line)) && !is_source(line)).count();
    let is_most = |headers: &[Header<'_>]| !headers.is_empty() && headers.len() * 2 >= could_start;
    let id_before_event = named.iter().filter(|header| header.tid.is_some()).count();
    // A thread's name can look like a time or an event, but is too short to imitate both and an id.
    if (is_most(&timed) && timed.len() >= id_before_event)
        || timed.iter().any(|header| header.tid.is_some() && header.event.is_some())
    {
        (Anchor::Time, timed)
    } else if is_most(&named) {
        (Anchor::Event, named)
    } else {
        (Anchor::None, Vec::new())
    }
}

/// Whether a frame in a file shows a run-time address. Anonymous memory is ignored, as every perf version prints
/// run-time addresses for it.
fn has_runtime_address(frame: Frame) -> bool {
    let is_file = |path: String| path.starts_with('/') && ModuleRef::from_path(&path).kind == ModuleKind::File;
    (OFFSET_LIMIT..KERNEL_START).contains(&frame.address) && frame.path.is_some_and(is_file)
}

/// Whether simpleperf's `report_sample.py` printed the line. It puts a tab between the thread's name and ids.
fn is_simpleperfs(line: &str) -> bool {
    let after_tab = line.split_once('\t').and_then(|(_, rest)| Header::with_time(rest));
    line.starts_with("# simpleperf_version")
        || after_tab.is_some_and(|header| header.comm.is_none() && header.pid.is_some())
}

/// Parses a header anchored on its event, unless the line is a frame. A symbol may end in a colon as an event does,
/// such as V8's `Builtin: name`.
fn with_event(line: &str) -> Option<Header<'_>> {
    let header = Header::with_event(line).filter(|header| header.has_short_name() || header.tid.is_some())?;
    let starts_with_address = words(line).next().is_some_and(|word| word.is_address() && word.text.len() > 3);
    let may_be_frame = starts_with_address && !header.rest.is_empty() && frame::in_header(&header).is_none();
    let is_frame = frame::is_chain_line(line) || (may_be_frame && is_loose_frame(line));
    (!is_frame).then_some(header)
}

/// Whether a line is a frame without its leading tab, recognised by its path or its inlined mark.
fn is_loose_frame(line: &str) -> bool {
    Frame::parse(line).is_some_and(|frame| frame.has_full_path() || frame.inlined)
}

fn is_source(line: &str) -> bool {
    !line.starts_with("   ") && Frame::default().with_source(line).is_some()
}
