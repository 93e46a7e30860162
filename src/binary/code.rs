//! A binary's machine code, by address.

use std::sync::OnceLock;

use itertools::Itertools;
use object::{Architecture, Object, ObjectSection, ObjectSymbol, SymbolKind};

use super::Elf;
use super::elf::Bytes;
use crate::model::{Address, JitCode};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arch {
    X86,
    X86_64,
    Arm,
    Arm64,
    RiscV32,
    RiscV64,
    Other,
}

impl Arch {
    pub(super) fn of(file: &object::File<'_>) -> Self {
        match file.architecture() {
            Architecture::I386 => Self::X86,
            Architecture::X86_64 | Architecture::X86_64_X32 => Self::X86_64,
            Architecture::Arm => Self::Arm,
            Architecture::Aarch64 => Self::Arm64,
            Architecture::Riscv32 => Self::RiscV32,
            Architecture::Riscv64 => Self::RiscV64,
            _ => Self::Other,
        }
    }

    /// From what `uname -m` prints.
    pub fn of_machine(name: &str) -> Self {
        match name {
            "x86_64" | "amd64" => Self::X86_64,
            "x86" | "i386" | "i486" | "i586" | "i686" => Self::X86,
            "aarch64" | "arm64" | "armv8l" => Self::Arm64,
            "riscv32" => Self::RiscV32,
            "riscv64" => Self::RiscV64,
            _ if name.starts_with("arm") => Self::Arm,
            _ => Self::Other,
        }
    }

    pub fn name(self) -> Option<&'static str> {
        Some(match self {
            Self::X86 => "x86",
            Self::X86_64 => "x86_64",
            Self::Arm => "arm",
            Self::Arm64 => "aarch64",
            Self::RiscV32 => "riscv32",
            Self::RiscV64 => "riscv64",
            Self::Other => return None,
        })
    }

    /// Whether a machine of this architecture can run a program built for `program`.
    pub fn runs(self, program: Self) -> bool {
        self == program
            || self == Self::Other
            || matches!((self, program), (Self::X86_64, Self::X86) | (Self::Arm64, Self::Arm))
    }
}

/// What the bytes in a stretch of a code section are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Native,
    Thumb,
    Data,
}

pub struct Code {
    pub arch: Arch,
    /// The address range of a program that is not position-independent, else empty. Its instructions may hold absolute
    /// addresses in this range.
    pub fixed_addresses: std::ops::Range<u64>,
    /// In order of address.
    sections: Vec<(Address, Bytes)>,
    hash: OnceLock<String>,
}

impl Code {
    pub(super) fn of_file(file: &Elf) -> Self {
        let sections = file.code_sections.values().filter_map(|section| Some((section.start, section.bytes.clone()?)));
        let fixed =
            file.object().ok().filter(|object| object.kind() == object::ObjectKind::Executable).and_then(|object| {
                use object::ObjectSegment;
                let ends = object
                    .segments()
                    .flat_map(|segment| [segment.address(), segment.address().saturating_add(segment.size())]);
                ends.minmax().into_option()
            });
        Self {
            arch: file.arch,
            fixed_addresses: fixed.map_or(0..0, |(low, high)| low..high),
            sections: sections.sorted_by_key(|(start, bytes)| (*start, bytes.len())).collect(),
            hash: OnceLock::new(),
        }
    }

    pub(super) fn of_jit(code: &JitCode) -> Self {
        let arch = match code.machine {
            3 => Arch::X86,
            40 => Arch::Arm,
            62 => Arch::X86_64,
            183 => Arch::Arm64,
            243 => Arch::RiscV64,
            _ => Arch::Other,
        };
        // The name is hashed too, because two functions may compile to the same bytes.
        let hash = hash_of([code.name.as_bytes(), &code.bytes]).into();
        Self { arch, fixed_addresses: 0..0, sections: vec![(Address(0), Bytes::new(code.bytes.clone()))], hash }
    }

    /// Up to `size` bytes from `address`; fewer where its section ends.
    pub fn bytes(&self, address: Address, size: u64) -> &[u8] {
        let section = self.sections[..self.sections.partition_point(|(start, _)| *start <= address)].last();
        let rest = section
            .and_then(|(start, bytes)| bytes.get(usize::try_from(address.0 - start.0).ok()?..))
            .unwrap_or_default();
        &rest[..rest.len().min(size as usize)]
    }

    pub fn size(&self) -> u64 {
        self.sections.iter().map(|(_, bytes)| bytes.len() as u64).sum()
    }

    pub fn hash(&self) -> &str {
        self.hash.get_or_init(|| hash_of(self.sections.iter().map(|(_, bytes)| &**bytes)))
    }
}

fn hash_of<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> String {
    let mut hasher = xxhash_rust::xxh3::Xxh3::new();
    parts.into_iter().for_each(|part| hasher.update(part));
    format!("{:032x}", hasher.digest128())
}

impl Mode {
    /// Where ARM code changes mode, in order: by its mapping symbols, and by the low bit of a function's address.
    pub fn changes(file: &Elf) -> Vec<(Address, Mode)> {
        let Some(object) = file.object().ok().filter(|_| matches!(file.arch, Arch::Arm | Arch::Arm64)) else {
            return Vec::new();
        };
        let by_low_bit =
            |address: u64| (Address(address & !1), if address & 1 == 1 { Mode::Thumb } else { Mode::Native });
        let changes = object.symbols().chain(object.dynamic_symbols()).filter_map(|symbol| {
            let address = super::symbols::address_of(file, &symbol, file.base)?;
            match symbol.name().ok()?.split('.').next()? {
                "$a" | "$x" => Some((address, Mode::Native)),
                "$t" => Some((address, Mode::Thumb)),
                "$d" => Some((address, Mode::Data)),
                _ => (symbol.kind() == SymbolKind::Text).then(|| by_low_bit(address.0)),
            }
        });
        // Code that no symbol describes is assumed to be in the mode of the entry point.
        let default = (Address(0), by_low_bit(object.entry()).1);
        // Stubs are ARM code even in a Thumb program.
        let stubs = object.sections().filter(|section| section.name().is_ok_and(|name| name.ends_with("plt")));
        let stubs = stubs.flat_map(|plt| {
            let start = Address(plt.address());
            [(start, Mode::Native), (start.plus(plt.size()), default.1)]
        });
        std::iter::once(default).chain(stubs).chain(changes).sorted_by_key(|(address, _)| *address).collect()
    }
}
