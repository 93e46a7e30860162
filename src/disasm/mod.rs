//! Bytes to instructions.

mod fingerprint;
mod x86;

use capstone::Capstone;
use capstone::arch::{self, BuildsCapstone, BuildsCapstoneExtraMode};

use crate::binary::{Arch, Code, Mode};
use crate::model::Address;
use crate::model::facts::Decoded;
pub use fingerprint::fingerprint;

const LONGEST_INSTRUCTION: u64 = 15;

/// Decodes one binary's code. Each thread needs its own.
pub struct Disassembler<'a> {
    code: &'a Code,
    /// Where the mode changes, in order.
    modes: &'a [(Address, Mode)],
    native: Capstone,
    thumb: Option<Capstone>,
}

impl<'a> Disassembler<'a> {
    /// `None` for an architecture that is not supported.
    pub fn new(code: &'a Code, modes: &'a [(Address, Mode)]) -> Option<Self> {
        let arm =
            |mode| Capstone::new().arm().mode(mode).extra_mode([arch::arm::ArchExtraMode::V8].into_iter()).build();
        let risc_v = |mode| {
            Capstone::new().riscv().mode(mode).extra_mode([arch::riscv::ArchExtraMode::RiscVC].into_iter()).build()
        };
        let native = match code.arch {
            Arch::X86 => Capstone::new().x86().mode(arch::x86::ArchMode::Mode32).build(),
            Arch::X86_64 => Capstone::new().x86().mode(arch::x86::ArchMode::Mode64).build(),
            Arch::Arm => arm(arch::arm::ArchMode::Arm),
            Arch::Arm64 => Capstone::new().arm64().mode(arch::arm64::ArchMode::Arm).build(),
            Arch::RiscV32 => risc_v(arch::riscv::ArchMode::RiscV32),
            Arch::RiscV64 => risc_v(arch::riscv::ArchMode::RiscV64),
            Arch::Other => return None,
        };
        let thumb = (code.arch == Arch::Arm).then(|| arm(arch::arm::ArchMode::Thumb).ok()).flatten();
        Some(Self { code, modes, native: native.ok()?, thumb })
    }

    /// The instruction that starts at `address`.
    pub fn one(&self, address: Address) -> Option<Decoded> {
        let bytes = self.code.bytes(address, LONGEST_INSTRUCTION);
        let mut decoded = Vec::new();
        if !bytes.is_empty() {
            self.decode(address, bytes, 1, &mut decoded);
        }
        decoded.pop().map(|(_, instruction)| instruction)
    }

    /// Every instruction of a range. Bytes that do not decode get a row too, and decoding goes on after them.
    pub fn all(&self, start: Address, size: u64) -> Vec<(Address, Decoded)> {
        // capstone holds a large struct for each instruction of a call.
        const AT_ONCE: usize = 256;
        let (mut decoded, bytes) = (Vec::new(), self.code.bytes(start, size));
        let mut at = 0;
        while at < bytes.len() {
            self.decode(start.plus(at as u64), &bytes[at..], AT_ONCE, &mut decoded);
            at = decoded
                .last()
                .map_or(bytes.len(), |(address, last)| (address.0 - start.0) as usize + last.size as usize);
        }
        decoded
    }

    /// Adds between one and `most` instructions.
    fn decode(&self, address: Address, bytes: &[u8], most: usize, decoded: &mut Vec<(Address, Decoded)>) {
        let next_change = self.modes.partition_point(|(start, _)| *start <= address);
        let mode = self.modes[..next_change].last().map_or(Mode::Native, |(_, mode)| *mode);
        let room =
            self.modes.get(next_change).map_or(bytes.len(), |(next, _)| bytes.len().min((next.0 - address.0) as usize));
        let bytes = &bytes[..room];
        let engine = match mode {
            Mode::Data => return decoded.push((address, raw(".word", &bytes[..room.min(4)]))),
            Mode::Thumb => self.thumb.as_ref().unwrap_or(&self.native),
            Mode::Native => &self.native,
        };
        let before = decoded.len();
        let mut checker = x86::Checker::new(self.code.arch, bytes, address);
        for found in engine.disasm_count(bytes, address.0, most).iter().flat_map(|found| found.iter()) {
            let (mnemonic, operands) = (found.mnemonic().unwrap_or_default(), found.op_str().unwrap_or_default());
            let target = match checker.as_mut().map(|checker| checker.next(found.len())) {
                Some(x86::Verdict::WrongLength) => break,
                Some(x86::Verdict::Fine { target }) => target,
                None => branch_target(self.code.arch, found.address(), mnemonic, operands),
            };
            let instruction =
                Decoded { size: found.len() as u32, mnemonic: mnemonic.into(), operands: operands.into(), target };
            decoded.push((Address(found.address()), instruction));
        }
        if decoded.len() == before {
            let refused = || raw("(bad)", &bytes[..self.refused_length(mode, bytes).min(room)]);
            decoded.push((address, x86::decode(self.code.arch, bytes, address).unwrap_or_else(refused)));
        }
    }

    /// Outside x86, an instruction's first bits give its length, whatever it is.
    fn refused_length(&self, mode: Mode, bytes: &[u8]) -> usize {
        match (self.code.arch, mode) {
            (Arch::X86 | Arch::X86_64, _) => 1,
            (Arch::RiscV32 | Arch::RiscV64, _) if bytes[0] & 3 != 3 => 2,
            (Arch::Arm, Mode::Thumb) if bytes.get(1).is_none_or(|high| high >> 3 < 0b11101) => 2,
            _ => 4,
        }
    }
}

fn raw(mnemonic: &str, bytes: &[u8]) -> Decoded {
    let digits: String = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    Decoded {
        size: bytes.len() as u32,
        mnemonic: mnemonic.into(),
        operands: format!("0x{digits}").into(),
        target: None,
    }
}

/// A direct branch's last operand is its target: absolute on ARM, and relative on RISC-V.
fn branch_target(arch: Arch, address: u64, mnemonic: &str, operands: &str) -> Option<Address> {
    let mnemonic = mnemonic.trim_start_matches("c.");
    let is_branch = match arch {
        Arch::RiscV32 | Arch::RiscV64 => mnemonic.starts_with('b') || matches!(mnemonic, "j" | "jal"),
        _ => {
            ["b", "cb", "tb"].iter().any(|start| mnemonic.starts_with(start))
                && !["bf", "bi", "bk", "br", "bs", "bt", "tbl", "tbx"].iter().any(|start| mnemonic.starts_with(start))
        }
    };
    let last = operands.rsplit(", ").next().filter(|_| is_branch)?.trim_start_matches('#');
    let digits = last.trim_start_matches('-');
    let value = digits.strip_prefix("0x").map_or(digits.parse(), |hex| u64::from_str_radix(hex, 16)).ok()?;
    Some(Address(match arch {
        Arch::RiscV32 | Arch::RiscV64 if last.starts_with('-') => address.wrapping_sub(value),
        Arch::RiscV32 | Arch::RiscV64 => address.wrapping_add(value),
        _ => value,
    }))
}
