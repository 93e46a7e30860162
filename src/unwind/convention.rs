//! What unwinding needs to know about each architecture. Registers go by their DWARF numbers.

use crate::binary::Arch;

pub struct Convention {
    pub(super) word: u64,
    /// perf's number for each register.
    pub(super) perf_numbers: &'static [u32],
    pub(super) perf_pc: u32,
    pub(super) dwarf_pc: Option<usize>,
    pub(super) stack_pointer: usize,
    pub(super) frame_pointer: usize,
    /// Clears the signature that a return address may carry.
    pub(super) address_mask: u64,
    pub(super) signal: Option<SignalFrame>,
}

/// The frame that the kernel builds for a signal handler, for trampolines that have no usable tables.
pub(super) struct SignalFrame {
    /// The instructions that a handler returns to.
    pub trampoline: &'static [u8],
    /// From the stack pointer to the saved registers.
    pub context_offset: u64,
    pub register_words: &'static [u64],
    pub pc_word: u64,
}

const X86_64: Convention = Convention {
    word: 8,
    perf_numbers: &[0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23],
    perf_pc: 8,
    dwarf_pc: Some(16),
    stack_pointer: 7,
    frame_pointer: 6,
    address_mask: u64::MAX,
    signal: Some(SignalFrame {
        // mov $15, %rax; syscall
        trampoline: &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05],
        context_offset: 40,
        register_words: &[13, 12, 14, 11, 9, 8, 10, 15, 0, 1, 2, 3, 4, 5, 6, 7],
        pc_word: 16,
    }),
};

const X86: Convention = Convention {
    word: 4,
    perf_numbers: &[0, 2, 3, 1, 7, 6, 4, 5],
    perf_pc: 8,
    dwarf_pc: Some(8),
    stack_pointer: 4,
    frame_pointer: 5,
    address_mask: u64::MAX,
    signal: None,
};

const ARM64: Convention = Convention {
    word: 8,
    perf_numbers: &[
        0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29,
        30, 31,
    ],
    perf_pc: 32,
    dwarf_pc: Some(32),
    stack_pointer: 31,
    frame_pointer: 29,
    address_mask: (1 << 48) - 1,
    signal: Some(SignalFrame {
        // mov x8, #139; svc #0
        trampoline: &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4],
        // Past the siginfo, the head of the ucontext, and the fault address.
        context_offset: 128 + 176 + 8,
        register_words: &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
            29, 30, 31,
        ],
        pc_word: 32,
    }),
};

impl Convention {
    /// The registers that unwinding needs, as a bit for each of perf's numbers.
    pub fn perf_register_mask(&self) -> u64 {
        self.perf_numbers.iter().fold(1 << self.perf_pc, |mask, number| mask | 1 << number)
    }

    pub fn perf_pc_and_stack_pointer(&self) -> [usize; 2] {
        [self.perf_pc as usize, self.perf_numbers[self.stack_pointer] as usize]
    }

    /// `None` for an unsupported architecture. A recording that names none is assumed to have this machine's.
    pub fn of_recording(machine: Option<&str>, is_32_bit: bool) -> Option<&'static Self> {
        match (Arch::of_machine(machine.unwrap_or(std::env::consts::ARCH)), is_32_bit) {
            (Arch::X86_64, false) => Some(&X86_64),
            (Arch::X86_64 | Arch::X86, _) => Some(&X86),
            (Arch::Arm64, false) => Some(&ARM64),
            _ => None,
        }
    }
}
