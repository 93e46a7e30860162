//! The text that `perf script` prints, with whichever columns `-F` chose.

mod frame;
mod header;
mod layout;
mod notes;

use anyhow::Result;
use indexmap::IndexMap;

use super::text::{Line, Rejected};
use crate::model::{Interner, Map, index_type, limits};
pub use frame::Frame;
pub use header::Header;
use layout::Anchor;
pub use layout::{KERNEL_START, Layout};
pub use notes::Notes;

index_type!(FrameIndex);

pub struct Sample<'a> {
    pub header: Header<'a>,
    /// Innermost first.
    pub frames: &'a [FrameIndex],
    /// The frames are a call chain, and not the address on the sample's own line.
    pub is_chain: bool,
}

/// What has been read so far, apart from samples.
pub struct Text {
    pub layout: Layout,
    pub notes: Notes,
    pub rejected: Rejected,
    frames: Interner<Frame>,
}

impl Text {
    pub fn frame(&self, index: FrameIndex) -> &Frame {
        &self.frames[index.index()]
    }
}

/// A line of the `srcline` column, and what it makes of the frame above it.
type SourceLine = (Box<[u8]>, FrameIndex);

/// A sample's header and kernel frames.
type KernelPart = (String, Vec<FrameIndex>);

/// Takes lines, and hands on each sample once the next one starts.
pub struct Parser<F> {
    text: Text,
    /// Most lines are frames that were seen before, and cost only a look-up.
    chain_lines: Map<Box<[u8]>, FrameIndex>,
    own_frames: Map<Box<str>, FrameIndex>,
    sources: Map<FrameIndex, Vec<SourceLine>>,
    open: OpenSample,
    after_blank: bool,
    /// By thread and cookie, the samples whose user frames are printed later.
    deferred: IndexMap<(Option<i32>, u64), Vec<KernelPart>>,
    sink: F,
}

#[derive(Default)]
struct OpenSample {
    is_open: bool,
    /// The header's line; empty if the layout has none.
    line: String,
    own_frame: Option<FrameIndex>,
    chain: Vec<FrameIndex>,
}

impl OpenSample {
    fn last_frame(&mut self) -> Option<&mut FrameIndex> {
        self.chain.last_mut().or(self.own_frame.as_mut())
    }
}

impl<F: FnMut(&Text, Sample<'_>) -> Result<()>> Parser<F> {
    pub fn new(layout: Layout, sink: F) -> Self {
        let text = Text { layout, notes: Notes::default(), rejected: Rejected::default(), frames: Interner::default() };
        let (chain_lines, own_frames, sources, deferred) = Default::default();
        Self { text, chain_lines, own_frames, sources, open: OpenSample::default(), after_blank: true, deferred, sink }
    }

    pub fn line(&mut self, line: &Line<'_>) -> Result<()> {
        if line.bytes.is_empty() {
            self.after_blank = true;
            return Ok(());
        }
        let understood = match self.chain_lines.get(line.bytes) {
            Some(&frame) => self.push_frame(frame)?,
            None => self.known_source(line.bytes) || self.new_line(line)?,
        };
        if !understood {
            self.text.rejected.add(line);
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Text> {
        self.close()?;
        for held in std::mem::take(&mut self.deferred).into_values() {
            self.release(held, &[])?;
        }
        Ok(self.text)
    }

    fn release(&mut self, held: Vec<(String, Vec<FrameIndex>)>, user_frames: &[FrameIndex]) -> Result<()> {
        held.into_iter().try_for_each(|(line, mut frames)| {
            frames.extend(user_frames);
            let header = self.text.layout.header(&line).unwrap_or_default();
            (self.sink)(&self.text, Sample { header, frames: &frames, is_chain: true })
        })
    }

    fn new_line(&mut self, line: &Line<'_>) -> Result<bool> {
        let text = String::from_utf8_lossy(line.bytes);
        let layout = self.text.layout;
        // A header without a time or an event is recognised only by the blank line before it.
        let may_start = layout.anchor != Anchor::None || !layout.has_chains || self.after_blank;
        if let Some(record) = side_band(&text) {
            self.close()?;
            self.text.notes.side_band(record);
        } else if frame::is_chain_line(&text) && Header::with_time(&text).is_none() {
            return self.new_frame(line, &text);
        } else if let Some(header) = layout.header(&text).filter(|_| may_start) {
            let own_frame = frame::in_header(&header).and_then(|own| self.own_frame(own));
            self.start(&text, own_frame)?;
        } else if text.trim_start().starts_with('#') {
            self.text.notes.comment(&text);
        } else if !self.new_source(line.bytes, &text) && !frame::is_detail(&text) {
            return self.new_frame(line, &text);
        }
        Ok(true)
    }

    fn new_frame(&mut self, line: &Line<'_>, text: &str) -> Result<bool> {
        let Some(frame) = Frame::parse(text) else { return Ok(false) };
        let has_path = frame.path.is_some() || frame.inlined;
        let lost_its_path = !line.ended && self.text.frames.iter().any(|frame| frame.path.is_some());
        let is_indented = text.starts_with([' ', '\t']);
        if !has_path && (lost_its_path || !is_indented) {
            return Ok(false);
        }
        let frame = self.intern(frame);
        self.chain_lines.insert(line.bytes.into(), frame);
        self.push_frame(frame)
    }

    fn push_frame(&mut self, frame: FrameIndex) -> Result<bool> {
        let has_ended = self.after_blank && !self.open.chain.is_empty();
        if self.text.layout.anchor == Anchor::None && (has_ended || !self.open.is_open) {
            self.start("", None)?;
        }
        self.after_blank = false;
        // Allow more than the stack limit, as inlined frames are in this list too. The builder applies the real limit.
        if self.open.is_open && self.open.chain.len() < 4 * limits::STACK_DEPTH {
            self.open.chain.push(frame);
        }
        Ok(self.open.is_open)
    }

    fn own_frame(&mut self, text: &str) -> Option<FrameIndex> {
        if let Some(&known) = self.own_frames.get(text) {
            return Some(known);
        }
        let frame = self.intern(Frame::parse(text)?);
        self.own_frames.insert(text.into(), frame);
        Some(frame)
    }

    fn known_source(&mut self, bytes: &[u8]) -> bool {
        let Some(last) = self.open.last_frame().filter(|_| bytes.starts_with(b"  ")) else { return false };
        let known = self.sources.get(last).and_then(|known| known.iter().find(|(line, _)| **line == *bytes));
        known.map(|&(_, frame)| *last = frame).is_some()
    }

    fn new_source(&mut self, bytes: &[u8], text: &str) -> bool {
        /// How many source lines are cached for a frame. It has several if a function was inlined into itself, or if
        /// registers follow.
        const REMEMBERED: usize = 4;
        let Some(&mut last) = self.open.last_frame().filter(|_| !text.starts_with("   ")) else { return false };
        let Some(frame) = self.text.frame(last).with_source(text) else { return false };
        let frame = self.intern(frame);
        let known = self.sources.entry(last).or_default();
        if known.len() < REMEMBERED {
            known.push((bytes.into(), frame));
        }
        self.open.last_frame().map(|last| *last = frame).is_some()
    }

    fn intern(&mut self, frame: Frame) -> FrameIndex {
        FrameIndex::new(self.text.frames.insert_full(frame).0)
    }

    fn start(&mut self, line: &str, own_frame: Option<FrameIndex>) -> Result<()> {
        self.close()?;
        self.open.line.push_str(line);
        (self.open.is_open, self.open.own_frame) = (true, own_frame);
        // A comment that passes for a header must not hide the header below it.
        self.after_blank &= line.starts_with('#');
        Ok(())
    }

    fn close(&mut self) -> Result<()> {
        let OpenSample { is_open, line, own_frame, chain } = &self.open;
        let frames = if chain.is_empty() { own_frame.as_slice() } else { chain };
        let header = self.text.layout.header(line).unwrap_or_default();
        let is_certain = header.time_ns.is_some() || (header.event.is_some() && header.tid.is_some());
        if line.starts_with('#') && frames.is_empty() && !is_certain {
            self.text.notes.comment(line);
        } else if let Some((_, cookie)) =
            line.strip_suffix(']').and_then(|line| line.split_once("DEFERRED CALLCHAIN [cookie: "))
        {
            let held = frame::hex(cookie).and_then(|cookie| self.deferred.swap_remove(&(header.tid, cookie)));
            let user_frames = chain.clone();
            self.release(held.unwrap_or_default(), &user_frames)?;
        } else if let Some((last, in_kernel)) = chain.split_last()
            && let Frame { address: cookie, symbol: Some(name), .. } = self.text.frame(*last)
            && name == "(cookie)"
        {
            self.deferred.entry((header.tid, *cookie)).or_default().push((line.clone(), in_kernel.to_vec()));
        } else if *is_open {
            (self.sink)(&self.text, Sample { header, frames, is_chain: !chain.is_empty() })?;
        }
        (self.open.is_open, self.open.own_frame) = (false, None);
        self.open.line.clear();
        self.open.chain.clear();
        Ok(())
    }
}

/// What follows `PERF_RECORD_` on a line of `--show-mmap-events` and the like. A thread's name is too short to imitate
/// that.
fn side_band(line: &str) -> Option<&str> {
    let (columns, record) = line.split_once("PERF_RECORD_")?;
    let kind = record.bytes().take_while(|byte| byte.is_ascii_uppercase() || *byte == b'_').count();
    let starts_word = columns.is_empty() || columns.ends_with(' ');
    let in_sample = || Header::with_time(columns).is_some_and(|header| header.event.is_some());
    (kind >= 3 && starts_word && !frame::is_chain_line(line) && !in_sample()).then_some(record)
}

/// Whether the first lines of a text are `perf script`'s. Logs have times and colons too, so parsing as a header is not
/// enough.
pub fn recognises(lines: &[String]) -> bool {
    let (mut samples, mut convincing) = (0, 0);
    let layout = Layout::of(lines);
    let mut parser = Parser::new(layout, |text: &Text, sample: Sample<'_>| {
        let Header { tid, time_ns, event, rest, .. } = sample.header;
        let has_path = sample.frames.iter().any(|&frame| text.frame(frame).has_full_path());
        let is_aligned = !sample.frames.is_empty() && (!sample.is_chain || layout.has_chains);
        let is_tracepoint = event.is_some_and(|event| event.contains(':'));
        let columns = [tid.is_some(), time_ns.is_some(), event.is_some()].into_iter().filter(|&has| has).count();
        let has_columns = (rest.is_empty() && columns >= 2) || (is_tracepoint && columns == 3);
        samples += 1;
        convincing += usize::from(has_path || is_aligned || has_columns);
        Ok(())
    });
    let read = lines.iter().try_for_each(|line| parser.line(&Line { bytes: line.as_bytes(), number: 0, ended: true }));
    let Ok(text) = read.and_then(|()| parser.finish()) else { return false };
    let written = lines.iter().filter(|line| !line.is_empty() && !line.starts_with('#')).count();
    let is_only_notes = !text.notes.events.is_empty() || text.notes.side_band_records > 0;
    let is_perfs = if samples == 0 { is_only_notes } else { convincing * 2 >= samples };
    is_perfs && text.rejected.count as usize * 2 <= written
}
