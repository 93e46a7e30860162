//! JFR's numbers and strings.

use std::borrow::Cow;

#[derive(Clone, Copy)]
pub struct Reader<'a>(&'a [u8]);

/// How a value without fields is stored.
#[derive(Clone, Copy)]
pub enum Primitive {
    Bytes(u8),
    Number,
    Text,
}

pub enum Text<'a> {
    Null,
    Inline(Cow<'a, str>),
    /// The key of a string among the constants.
    Constant(u64),
}

impl<'a> Reader<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self(bytes)
    }

    #[inline]
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    /// LEB128, except that a ninth byte gives all its eight bits.
    #[inline]
    pub fn number(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..56).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        Some(number | u64::from(self.byte()?) << 56)
    }

    fn counted_bytes(&mut self) -> Option<&'a [u8]> {
        let length = usize::try_from(self.number()?).ok()?;
        self.0.split_off(..length)
    }

    pub fn text(&mut self) -> Option<Text<'a>> {
        Some(Text::Inline(match self.byte()? {
            0 => return Some(Text::Null),
            1 => "".into(),
            2 => return Some(Text::Constant(self.number()?)),
            3 => String::from_utf8_lossy(self.counted_bytes()?),
            4 => {
                let units = (0..self.number()?).map(|_| Some(self.number()? as u16)).collect::<Option<Vec<_>>>()?;
                String::from_utf16_lossy(&units).into()
            }
            5 => self.counted_bytes()?.iter().copied().map(char::from).collect(),
            _ => return None,
        }))
    }

    #[inline]
    pub fn skip(&mut self, primitive: Primitive) -> Option<()> {
        match primitive {
            Primitive::Bytes(count) => self.0.split_off(..usize::from(count)).map(drop),
            Primitive::Number => self.number().map(drop),
            Primitive::Text => self.text().map(drop),
        }
    }
}
