//! A hash of a function's code that stays the same when the linker moves things around it.

use iced_x86::{Instruction, Mnemonic, OpKind};

use super::x86;
use crate::binary::{Arch, Code};
use crate::model::Address;

/// Hashes a function's code. `None` for an architecture whose addresses cannot be told from other operands without a
/// full decoder.
pub fn fingerprint(code: &Code, start: Address, size: u64) -> Option<i64> {
    let bytes = Some(code.bytes(start, size)).filter(|bytes| !bytes.is_empty())?;
    let mut shape = Vec::with_capacity(4 * bytes.len());
    match x86::decoder(code.arch, bytes, start) {
        Some(mut decoder) => {
            let mut instruction = Instruction::default();
            while decoder.can_decode() {
                decoder.decode_out(&mut instruction);
                add_x86(&instruction, code, &mut shape);
            }
        }
        None if code.arch == Arch::Arm64 => add_arm64(bytes, &mut shape),
        None => return None,
    }
    // Keep 53 bits, so that JavaScript can hold the hash exactly.
    Some((xxhash_rust::xxh3::xxh3_64(&shape) >> 11).cast_signed())
}

/// Appends an instruction without its addresses. Padding and jump lengths are left out too, as they depend on
/// placement.
#[inline]
fn add_x86(instruction: &Instruction, code: &Code, shape: &mut Vec<u8>) {
    if instruction.mnemonic() == Mnemonic::Nop {
        return;
    }
    let unless_address = |value: u64| if code.fixed_addresses.contains(&value) { 0 } else { value };
    shape.extend_from_slice(&(instruction.mnemonic() as u16).to_le_bytes());
    for operand in 0..instruction.op_count() {
        match instruction.op_kind(operand) {
            OpKind::Register => shape.push(instruction.op_register(operand) as u8),
            OpKind::Memory => {
                let is_placed = instruction.is_ip_rel_memory_operand();
                let displacement = if is_placed { 0 } else { unless_address(instruction.memory_displacement64()) };
                shape.extend_from_slice(&[
                    instruction.memory_base() as u8,
                    instruction.memory_index() as u8,
                    instruction.memory_index_scale() as u8,
                ]);
                shape.push(instruction.memory_size() as u8);
                shape.extend_from_slice(&(displacement as u32).to_le_bytes());
            }
            OpKind::NearBranch16 | OpKind::NearBranch32 | OpKind::NearBranch64 => shape.extend_from_slice(&[0; 8]),
            _ => shape.extend_from_slice(&instruction.try_immediate(operand).map_or(0, unless_address).to_le_bytes()),
        }
    }
}

/// Appends instructions without their addresses: `adrp` pages, later offsets from an `adrp` register, and the distances
/// of branches and literals.
fn add_arm64(bytes: &[u8], shape: &mut Vec<u8>) {
    const NOP: u32 = 0xd503_201f;
    let mut page_registers = 0u32;
    for word in bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).filter(|&word| word != NOP) {
        let is_offset = word & 0x1f00_0000 == 0x1100_0000 || word & 0x3b00_0000 == 0x3900_0000;
        let kept = if word & 0x7c00_0000 == 0x1400_0000 {
            0xfc00_0000
        } else if word & 0x1f00_0000 == 0x1000_0000 {
            page_registers |= 1 << (word & 31);
            0x9f00_001f
        } else if word & 0x3b00_0000 == 0x1800_0000 {
            0xff00_001f
        } else if is_offset && page_registers >> (word >> 5 & 31) & 1 == 1 {
            0xffc0_03ff
        } else {
            u32::MAX
        };
        shape.extend((word & kept).to_le_bytes());
    }
}
