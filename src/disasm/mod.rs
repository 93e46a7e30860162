//! Bytes to instructions.

mod fingerprint;
mod x86;

use capstone::Capstone;
use capstone::arch::{self, BuildsCapstone, BuildsCapstoneExtraMode};

use crate::binary::{Arch, Code, Mode};
use crate::model::Address;
use crate::model::instruction::Decoded;
pub use fingerprint::fingerprint;
pub use x86::Cache;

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
    pub fn one(&self, address: Address, cache: &mut Cache) -> Option<Decoded> {
        let bytes = Some(self.code.bytes(address, LONGEST_INSTRUCTION)).filter(|bytes| !bytes.is_empty())?;
        Some(self.decode(address, bytes, cache))
    }

    /// Every instruction of a range. Bytes that do not decode get a row too, and decoding goes on after them.
    pub fn all(&self, start: Address, size: u64, cache: &mut Cache) -> Vec<Decoded> {
        let (mut decoded, bytes) = (Vec::new(), self.code.bytes(start, size));
        if let Some(mut decoder) = x86::decoder(self.code.arch, bytes, start) {
            decoded.reserve(bytes.len() / 4);
            while decoder.can_decode() {
                decoded.push(x86::decode(&mut decoder, bytes, &self.native, cache));
            }
            return decoded;
        }
        let mut at = 0;
        while at < bytes.len() {
            let next = self.decode(start.plus(at as u64), &bytes[at..], cache);
            at += next.size as usize;
            decoded.push(next);
        }
        decoded
    }

    fn decode(&self, address: Address, bytes: &[u8], cache: &mut Cache) -> Decoded {
        if let Some(mut decoder) = x86::decoder(self.code.arch, bytes, address) {
            return x86::decode(&mut decoder, bytes, &self.native, cache);
        }
        let next_change = self.modes.partition_point(|(start, _)| *start <= address);
        let mode = self.modes[..next_change].last().map_or(Mode::Native, |(_, mode)| *mode);
        let room =
            self.modes.get(next_change).map_or(bytes.len(), |(next, _)| bytes.len().min((next.0 - address.0) as usize));
        let engine = match mode {
            Mode::Data => return raw(address, ".word", &bytes[..room.min(4)]),
            Mode::Thumb => self.thumb.as_ref().unwrap_or(&self.native),
            Mode::Native => &self.native,
        };
        match spell(engine, &bytes[..room], address) {
            Some((size, [mnemonic, operands])) => {
                let target = branch_target(self.code.arch, address.0, &mnemonic, &operands);
                Decoded::new(address, size, [&mnemonic, &operands], target)
            }
            None => raw(address, "(bad)", &bytes[..self.refused_length(mode, bytes).min(room)]),
        }
    }

    /// How many bytes to skip for an instruction that capstone cannot decode. Its first bits give its length.
    fn refused_length(&self, mode: Mode, bytes: &[u8]) -> usize {
        match (self.code.arch, mode) {
            (Arch::RiscV32 | Arch::RiscV64, _) if bytes[0] & 3 != 3 => 2,
            (Arch::Arm, Mode::Thumb) if bytes.get(1).is_none_or(|high| high >> 3 < 0b11101) => 2,
            _ => 4,
        }
    }
}

/// The length, mnemonic and operands of the first instruction in `bytes`, if capstone knows it.
fn spell(engine: &Capstone, bytes: &[u8], address: Address) -> Option<(u32, [String; 2])> {
    let found = engine.disasm_count(bytes, address.0, 1).ok()?;
    let first = found.first().filter(|first| !first.bytes().is_empty())?;
    Some((first.len() as u32, [first.mnemonic()?, first.op_str()?].map(str::to_owned)))
}

fn raw(address: Address, mnemonic: &str, bytes: &[u8]) -> Decoded {
    let digits: String = bytes.iter().rev().map(|byte| format!("{byte:02x}")).collect();
    Decoded::new(address, bytes.len() as u32, [mnemonic, &format!("0x{digits}")], None)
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
