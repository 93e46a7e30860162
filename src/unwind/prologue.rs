//! Works out a frame pointer from the stack pointer, for a thread of which only the latter is known.

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};

/// How far an x86-64 function's stack pointer lies below its frame pointer, given its code from its start up to where
/// it is now. `None` if that depends on the run, as with `alloca`.
pub(super) fn frame_size(code: &[u8]) -> Option<u64> {
    let writes = |instruction: &Instruction, register: Register| {
        instruction.op0_kind() == OpKind::Register && instruction.op0_register() == register
    };
    let mut instructions = Decoder::new(64, code, DecoderOptions::NONE).into_iter();
    instructions
        .find(|it| it.mnemonic() == Mnemonic::Mov && writes(it, Register::RBP) && it.op1_register() == Register::RSP)?;
    let (mut size, mut is_in_prologue) = (0u64, true);
    for instruction in instructions {
        let amount = instruction.try_immediate(1).ok().filter(|_| writes(&instruction, Register::RSP));
        let is_branch = instruction.op0_kind() == OpKind::NearBranch64;
        match (instruction.mnemonic(), amount) {
            (Mnemonic::Sub, None) | (Mnemonic::And, _) if writes(&instruction, Register::RSP) => return None,
            _ if !is_in_prologue => {}
            (Mnemonic::Push, _) => size = size.wrapping_add(8),
            (Mnemonic::Sub, Some(amount)) => size = size.wrapping_add(amount),
            (Mnemonic::Add, Some(amount)) => size = size.wrapping_sub(amount),
            (Mnemonic::Call, _) => is_in_prologue = false,
            // A loop this early touches the pages of a large frame one by one.
            _ if is_branch && instruction.near_branch64() < instruction.ip() => return None,
            _ if is_branch => is_in_prologue = false,
            _ => {}
        }
    }
    Some(size)
}
