//! A second opinion on x86, for the extensions that capstone refuses or cuts at the wrong length.

use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions};

use crate::binary::Arch;
use crate::model::Address;
use crate::model::facts::Decoded;

pub fn decoder(arch: Arch, bytes: &[u8], address: Address) -> Option<Decoder<'_>> {
    let bits = match arch {
        Arch::X86 => 32,
        Arch::X86_64 => 64,
        _ => return None,
    };
    Decoder::try_with_ip(bits, bytes, address.0, DecoderOptions::NONE).ok()
}

/// Follows capstone through a stretch of code.
pub struct Checker<'a>(Decoder<'a>);

pub enum Verdict {
    Fine { target: Option<Address> },
    WrongLength,
}

impl<'a> Checker<'a> {
    pub fn new(arch: Arch, bytes: &'a [u8], address: Address) -> Option<Self> {
        decoder(arch, bytes, address).map(Self)
    }

    pub fn next(&mut self, length: usize) -> Verdict {
        let instruction = self.0.decode();
        if instruction.len() == length { Verdict::Fine { target: target(&instruction) } } else { Verdict::WrongLength }
    }
}

/// One instruction, spelt as capstone would.
pub fn decode(arch: Arch, bytes: &[u8], address: Address) -> Option<Decoded> {
    let instruction = Some(decoder(arch, bytes, address)?.decode()).filter(|instruction| !instruction.is_invalid())?;
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    options.set_rip_relative_addresses(true);
    options.set_space_after_operand_separator(true);
    options.set_space_between_memory_add_operators(true);
    options.set_memory_size_options(MemorySizeOptions::Always);
    let (mut mnemonic, mut operands) = (String::new(), String::new());
    formatter.format_mnemonic(&instruction, &mut mnemonic);
    formatter.format_all_operands(&instruction, &mut operands);
    Some(Decoded {
        size: instruction.len() as u32,
        mnemonic: mnemonic.into(),
        operands: operands.into(),
        target: target(&instruction),
    })
}

pub fn target(instruction: &Instruction) -> Option<Address> {
    use iced_x86::OpKind::{NearBranch16, NearBranch32, NearBranch64};
    matches!(instruction.op0_kind(), NearBranch16 | NearBranch32 | NearBranch64)
        .then(|| Address(instruction.near_branch_target()))
}
