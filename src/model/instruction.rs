//! A decoded machine instruction.
//!
//! An address or distance among its operands is kept apart from its text. Instructions that differ only in that number
//! then share their text, within a build and between builds.

use std::ops::RangeInclusive;
use std::sync::Arc;

use itertools::Itertools;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::Address;

/// Stands for the instruction's number, in hex, in the text of the operands.
pub const HOLE: &str = "\u{1}";
/// Numbers in operands that may be addresses or distances. Others are the same in every build.
const MAY_MOVE: RangeInclusive<u64> = 0x100..=0xffff_ffff;

#[derive(Clone, Debug)]
pub struct Decoded {
    pub address: Address,
    pub size: u32,
    pub spelling: Arc<Spelling>,
    pub number: Number,
}

/// The part of an instruction that may differ in another build.
#[derive(Clone, Copy, Debug)]
pub enum Number {
    None,
    Operand(u64),
    /// Where a direct call or jump goes.
    Target(Address),
}

impl Decoded {
    /// From the text that a disassembler prints.
    pub fn new(address: Address, size: u32, [mnemonic, operands]: [&str; 2], target: Option<Address>) -> Self {
        let literals = operands.as_bytes().windows(2).positions(|pair| pair == b"0x").filter_map(|at| {
            let (start, is_digit) = (at + 2, |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
            let digits = start..start + operands.bytes().skip(start).take_while(is_digit).count();
            // The views print no leading zeros.
            let text = Some(&operands[digits.clone()]).filter(|text| !text.starts_with('0'))?;
            Some((u64::from_str_radix(text, 16).ok()?, digits))
        });
        let is_moving = |number: &u64| target.map_or(MAY_MOVE.contains(number), |target| target.0 == *number);
        let moving = literals.filter(|(number, _)| is_moving(number)).max_by_key(|(number, _)| *number);
        let spelling = match &moving {
            Some((_, digits)) => {
                Spelling::new(mnemonic, &[&operands[..digits.start], HOLE, &operands[digits.end..]].concat())
            }
            None => Spelling::new(mnemonic, operands),
        };
        let number = target.map(Number::Target).or(moving.map(|(number, _)| Number::Operand(number)));
        Self { address, size, spelling, number: number.unwrap_or(Number::None) }
    }

    pub fn target(&self) -> Option<Address> {
        if let Number::Target(target) = self.number { Some(target) } else { None }
    }

    pub fn end(&self) -> Address {
        self.address.plus(self.size.into())
    }
}

impl Number {
    pub fn value(self) -> Option<u64> {
        match self {
            Self::None => None,
            Self::Operand(number) | Self::Target(Address(number)) => Some(number),
        }
    }
}

/// An instruction as text, with a [`HOLE`] for its number.
#[derive(Debug)]
pub struct Spelling {
    text: Box<str>,
    operands_at: usize,
    pub hash: u64,
}

impl Spelling {
    pub fn new(mnemonic: &str, operands: &str) -> Arc<Self> {
        let (text, operands_at) = ([mnemonic, operands].concat(), mnemonic.len());
        Arc::new(Self { hash: xxh3_64_with_seed(text.as_bytes(), operands_at as u64), text: text.into(), operands_at })
    }

    pub fn mnemonic(&self) -> &str {
        &self.text[..self.operands_at]
    }

    pub fn operands(&self) -> &str {
        &self.text[self.operands_at..]
    }
}
