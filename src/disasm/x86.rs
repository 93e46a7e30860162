//! x86: iced finds where each instruction ends, and capstone spells it.

use std::sync::Arc;

use capstone::Capstone;
use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter, MemorySizeOptions};

use super::{raw, spell};
use crate::binary::Arch;
use crate::model::instruction::{Decoded, HOLE, Number, Spelling};
use crate::model::{Address, Map};

pub fn decoder(arch: Arch, bytes: &[u8], address: Address) -> Option<Decoder<'_>> {
    let bits = match arch {
        Arch::X86 => 32,
        Arch::X86_64 => 64,
        _ => return None,
    };
    Decoder::try_with_ip(bits, bytes, address.0, DecoderOptions::NONE).ok()
}

/// The instructions met so far, by their bytes. capstone takes thirty times longer to spell an instruction than iced
/// takes to measure it.
#[derive(Default)]
pub struct Cache(Map<[u8; 16], (Arc<Spelling>, Number)>);

/// The next instruction of a `decoder` of `bytes`.
pub fn decode(decoder: &mut Decoder<'_>, bytes: &[u8], capstone: &Capstone, cache: &mut Cache) -> Decoded {
    let address = Address(decoder.ip());
    let position = decoder.position();
    let (bytes, instruction) = (&bytes[position..], decoder.decode());
    if instruction.is_invalid() {
        decoder.set_ip(address.0.wrapping_add(1));
        decoder.set_position(position + 1).expect("the byte before it was read");
        return raw(address, "(bad)", &bytes[..1]);
    }
    let (size, target) = (instruction.len(), target(&instruction));
    // A branch's text is its mnemonic and its target, so its distance is no part of the key.
    let distance = if target.is_some() { decoder.get_constant_offsets(&instruction).immediate_size() } else { 0 };
    let mut key = [0; 16];
    key[..size - distance].copy_from_slice(&bytes[..size - distance]);
    key[15] = size as u8;
    let (spelling, number) = cache.0.entry(key).or_insert_with(|| {
        let [mnemonic, operands] = match spell(capstone, &bytes[..size], address) {
            Some((length, text)) if length as usize == size => text,
            _ => spell_like_capstone(&instruction),
        };
        if target.is_some() {
            return (Spelling::new(&mnemonic, &format!("0x{HOLE}")), Number::None);
        }
        let Decoded { spelling, number, .. } = Decoded::new(address, size as u32, [&mnemonic, &operands], None);
        (spelling, number)
    });
    Decoded { address, size: size as u32, spelling: spelling.clone(), number: target.map_or(*number, Number::Target) }
}

/// Formats with iced in capstone's style, for instructions that capstone rejects or decodes to the wrong length.
fn spell_like_capstone(instruction: &Instruction) -> [String; 2] {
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
    formatter.format_mnemonic(instruction, &mut mnemonic);
    formatter.format_all_operands(instruction, &mut operands);
    [mnemonic, operands]
}

fn target(instruction: &Instruction) -> Option<Address> {
    use iced_x86::OpKind::{NearBranch16, NearBranch32, NearBranch64};
    matches!(instruction.op0_kind(), NearBranch16 | NearBranch32 | NearBranch64)
        .then(|| Address(instruction.near_branch_target()))
}
