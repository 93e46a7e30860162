//! A cursor over untrusted bytes, in either byte order.

use std::borrow::Cow;

/// The data ended before a field did. Cheap, as it is returned from the innermost loops.
#[derive(Clone, Copy, Debug)]
pub struct Truncated;

impl std::fmt::Display for Truncated {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the data ends in the middle of a field")
    }
}

impl std::error::Error for Truncated {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endian {
    Little,
    Big,
}

#[derive(Clone, Copy, Debug)]
pub struct Cursor<'a> {
    rest: &'a [u8],
    endian: Endian,
}

macro_rules! integer_readers {
    ($($type:ident),*) => {$(
        #[inline]
        pub fn $type(&mut self) -> Result<$type, Truncated> {
            let (bytes, rest) = self.rest.split_first_chunk().ok_or(Truncated)?;
            self.rest = rest;
            Ok(match self.endian {
                Endian::Little => $type::from_le_bytes(*bytes),
                Endian::Big => $type::from_be_bytes(*bytes),
            })
        }
    )*};
}

impl<'a> Cursor<'a> {
    pub fn new(bytes: &'a [u8], endian: Endian) -> Self {
        Self { rest: bytes, endian }
    }

    integer_readers!(u16, u32, i32, u64);

    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn bytes(&mut self, length: u64) -> Result<&'a [u8], Truncated> {
        let length = usize::try_from(length).map_err(|_| Truncated)?;
        self.rest.split_off(..length).ok_or(Truncated)
    }

    /// A cursor over the next `length` bytes.
    #[inline]
    pub fn take(&mut self, length: u64) -> Result<Self, Truncated> {
        Ok(Self::new(self.bytes(length)?, self.endian))
    }

    /// A cursor over the next `count` items of `size` bytes.
    #[inline]
    pub fn take_array(&mut self, count: u64, size: u64) -> Result<Self, Truncated> {
        self.take(count.checked_mul(size).ok_or(Truncated)?)
    }

    /// The remaining 64-bit words.
    pub fn words(mut self) -> impl Iterator<Item = u64> + Clone + use<'a> {
        std::iter::from_fn(move || self.u64().ok())
    }

    /// The text up to the next NUL, which is skipped, or up to the end.
    pub fn string(&mut self) -> Cow<'a, str> {
        let end = memchr::memchr(0, self.rest).unwrap_or(self.rest.len());
        let text = String::from_utf8_lossy(&self.rest[..end]);
        self.rest = self.rest.get(end + 1..).unwrap_or_default();
        text
    }
}
