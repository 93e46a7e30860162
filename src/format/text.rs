//! The lines of a text profile, however it was saved.

use std::borrow::Cow;
use std::io::{BufRead, BufReader, Chain, Cursor, Read};

use anyhow::{Result, ensure};
use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};

use super::HEAD;
use crate::model::{limits, text_of};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

type Decoded<R> = DecodeReaderBytes<R, Vec<u8>>;

pub struct Lines<R> {
    /// Yields the bytes that were already read to detect the line terminator, then the rest.
    reader: BufReader<Chain<Cursor<Vec<u8>>, Decoded<R>>>,
    terminator: u8,
    buffer: Vec<u8>,
    number: u64,
}

pub struct Line<'a> {
    /// Without the line's end and the blanks before it.
    pub bytes: &'a [u8],
    /// From 1.
    pub number: u64,
    /// False for a last line without a terminator.
    pub ended: bool,
}

impl<R: Read> Lines<R> {
    pub fn new(reader: R) -> Result<Self> {
        let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).build(reader);
        let mut start = Vec::new();
        decoded.by_ref().take(HEAD).read_to_end(&mut start)?;
        let terminator = if start.contains(&b'\r') && !start.contains(&b'\n') { b'\r' } else { b'\n' };
        let reader = BufReader::with_capacity(HEAD as usize, Cursor::new(start).chain(decoded));
        Ok(Self { reader, terminator, buffer: Vec::new(), number: 0 })
    }

    pub fn next(&mut self) -> Result<Option<Line<'_>>> {
        self.buffer.clear();
        let mut bounded = self.reader.by_ref().take(limits::LINE as u64 + 1);
        if bounded.read_until(self.terminator, &mut self.buffer)? == 0 {
            return Ok(None);
        }
        self.number += 1;
        let limit = limits::LINE >> 20;
        ensure!(self.buffer.len() <= limits::LINE, "line {} is longer than the limit of {limit} MiB", self.number);
        // Any line may start with a byte order mark, because files may have been concatenated.
        let bytes = self.buffer.strip_prefix(BYTE_ORDER_MARK).unwrap_or(&self.buffer).trim_ascii_end();
        Ok(Some(Line { bytes, number: self.number, ended: self.buffer.ends_with(&[self.terminator]) }))
    }
}

/// A text as UTF-8, without its byte order mark.
pub fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().encoding(Some(encoding_rs::UTF_8)).bom_override(true).build(reader)
}

pub fn whole(reader: impl Read) -> Result<String> {
    let mut text = String::new();
    decoded(reader).read_to_string(&mut text)?;
    Ok(text)
}

/// The lines in a file's first bytes, or none if it is not text. A line that is cut off is left out, unless it is the
/// only one.
pub fn head_lines(head: &[u8]) -> Vec<String> {
    let mut found = Vec::new();
    let Ok(mut lines) = Lines::new(head) else { return found };
    while let Ok(Some(line)) = lines.next() {
        if line.bytes.contains(&0) {
            return Vec::new();
        }
        if line.ended || (head.len() as u64) < HEAD || found.is_empty() {
            found.push(without_colours(line.bytes).into_owned());
        }
    }
    found
}

/// A line without the escape sequences that colour it, which stay in when a terminal's output is saved.
pub fn without_colours(line: &[u8]) -> Cow<'_, str> {
    let text = text_of(line);
    if line.contains(&0x1b) { console::strip_ansi_codes(&text).trim_end().to_owned().into() } else { text }
}

/// The lines that could not be read.
#[derive(Debug, Default, PartialEq)]
pub struct Rejected {
    pub count: i64,
    pub first_line: u64,
    /// Whether the text ends in the middle of a rejected line.
    pub cut_short: bool,
}

impl Rejected {
    pub fn add(&mut self, line: &Line<'_>) {
        if self.count == 0 {
            self.first_line = line.number;
        }
        self.count += 1;
        self.cut_short = !line.ended;
    }
}

/// A date as C's `ctime` writes it. That names no zone, so it is read in the one that `TZ` names.
pub fn ctime(text: &str) -> Option<jiff::Timestamp> {
    let time = jiff::civil::DateTime::strptime("%a %b %e %T %Y", text).ok()?;
    jiff::tz::TimeZone::system().to_timestamp(time).ok()
}
