//! What gcda and gcno files share: the header, and the records, strings and counters that follow it.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};

use crate::format::bytes::{Cursor, Endian, Truncated};

pub const FUNCTION_TAG: u32 = 0x0100_0000;
/// How much of a file [`stamp`] needs.
pub const HEADER_BYTES: u64 = 16;

/// The GCC release whose layout a file has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Version {
    word: u32,
    pub major: u8,
    pub minor: u8,
}

impl Version {
    /// The word is four characters: `408*` is 4.8, and `B22*` is 12.2.
    pub fn new(word: u32) -> Result<Self> {
        let (major, minor) = match word.to_be_bytes() {
            [major @ b'3'..=b'9', tens @ b'0'..=b'9', ones @ b'0'..=b'9', _] => {
                (major - b'0', 10 * (tens - b'0') + (ones - b'0'))
            }
            [tens @ b'A'..=b'J', ones @ b'0'..=b'9', minor @ b'0'..=b'9', _] => {
                (10 * (tens - b'A') + (ones - b'0'), minor - b'0')
            }
            _ => bail!("has the unknown version word {word:#010x}"),
        };
        Ok(Self { word, major, minor })
    }

    pub fn at_least(self, major: u8, minor: u8) -> bool {
        (self.major, self.minor) >= (major, minor)
    }

    pub fn release(self) -> String {
        format!("{}.{}", self.major, self.minor)
    }

    /// How many bytes a length of 1 stands for.
    fn length_unit(self) -> u64 {
        if self.major >= 12 { 1 } else { 4 }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.release(), self.word.to_be_bytes().escape_ascii())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub endian: Endian,
    pub version: Version,
    /// Equal in the two files of one compilation.
    pub stamp: u32,
    /// From GCC 12, a gcda's checksum of its functions.
    pub checksum: u32,
}

/// The stamp of a file of either kind.
pub fn stamp(head: &[u8]) -> Option<u32> {
    [b"gcda", b"gcno"].into_iter().find_map(|magic| Some(Reader::open(head, magic).ok()?.0.stamp))
}

/// Identifies a function within its object, and tells different builds of it apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FunctionKey {
    pub ident: u32,
    pub line_checksum: u32,
    /// From GCC 4.7.
    pub graph_checksum: Option<u32>,
}

#[derive(Clone, Copy)]
pub struct Reader<'a> {
    cursor: Cursor<'a>,
    version: Version,
}

impl<'a> Reader<'a> {
    /// `magic` is `gcda` or `gcno`.
    pub fn open(bytes: &'a [u8], magic: &[u8; 4]) -> Result<(Header, Self)> {
        ensure!(!bytes.is_empty(), "is empty");
        let endian = if bytes.starts_with(magic) { Endian::Big } else { Endian::Little };
        let mut cursor = Cursor::new(bytes, endian);
        ensure!(cursor.u32().ok() == Some(u32::from_be_bytes(*magic)), "is not a {} file", magic.escape_ascii());
        let mut word = || cursor.u32().ok().context("is cut short in its header");
        let version = Version::new(word()?)?;
        let stamp = word()?;
        let checksum = if version.major >= 12 { word()? } else { 0 };
        Ok((Header { endian, version, stamp, checksum }, Self { cursor, version }))
    }

    pub fn rest(&self) -> &'a [u8] {
        self.cursor.rest()
    }

    pub fn is_empty(&self) -> bool {
        self.cursor.is_empty()
    }

    #[inline]
    pub fn word(&mut self) -> Result<u32, Truncated> {
        self.cursor.u32()
    }

    /// The low word comes first in either byte order.
    #[inline]
    pub fn counter(&mut self) -> Result<i64, Truncated> {
        Ok((u64::from(self.word()?) | u64::from(self.word()?) << 32).cast_signed())
    }

    pub fn string(&mut self) -> Result<&'a [u8], Truncated> {
        let length = self.word()?;
        let padded = self.payload(length)?.rest();
        Ok(&padded[..padded.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)])
    }

    pub fn bytes_in(&self, length: u32) -> u64 {
        u64::from(length) * self.version.length_unit()
    }

    /// A reader of what follows a length word.
    pub fn payload(&mut self, length: u32) -> Result<Self, Truncated> {
        Ok(Self { cursor: self.cursor.take(self.bytes_in(length))?, version: self.version })
    }
}

pub struct Writer {
    bytes: Vec<u8>,
    header: Header,
}

impl Writer {
    pub fn new(header: Header, magic: &[u8; 4]) -> Self {
        let mut writer = Self { bytes: Vec::new(), header };
        writer.words([u32::from_be_bytes(*magic), header.version.word, header.stamp]);
        writer.words((header.version.major >= 12).then_some(header.checksum));
        writer
    }

    fn encode(&self, word: u32) -> [u8; 4] {
        match self.header.endian {
            Endian::Little => word.to_le_bytes(),
            Endian::Big => word.to_be_bytes(),
        }
    }

    pub fn words(&mut self, words: impl IntoIterator<Item = u32>) {
        for word in words {
            self.bytes.extend_from_slice(&self.encode(word));
        }
    }

    pub fn counters(&mut self, counters: &[i64]) {
        for &counter in counters {
            self.words([counter as u32, (counter >> 32) as u32]);
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    fn length_of(&self, bytes: usize) -> u32 {
        (bytes as u64 / self.header.version.length_unit()) as u32
    }

    pub fn record(&mut self, tag: u32, payload: impl FnOnce(&mut Self)) {
        self.words([tag, 0]);
        let start = self.bytes.len();
        payload(self);
        let length = self.encode(self.length_of(self.bytes.len() - start));
        self.bytes[start - 4..start].copy_from_slice(&length);
    }

    /// A record of `count` counters that are all zero, which has a negative length and no payload.
    pub fn zero_record(&mut self, tag: u32, count: usize) {
        self.words([tag, self.length_of(8 * count).wrapping_neg()]);
    }

    pub fn finish(self) -> Vec<u8> {
        self.bytes
    }
}
