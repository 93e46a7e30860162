//! Names the stubs that have no symbols: the PLT's, by the slot that each jumps through, and the vDSO's.

use gimli::UnwindSection;
use object::read::elf::SectionHeader;
use object::{Object, ObjectSection, ObjectSymbol, ObjectSymbolTable, RelocationTarget};

use super::symbol_entry::{Binding, Entry};
use super::{Arch, Elf};
use crate::model::{Address, Map};

const SECTIONS: [&str; 4] = [".plt", ".plt.sec", ".plt.got", ".iplt"];
const ENDBR: [u8; 3] = [0xf3, 0x0f, 0x1e];

/// A stub's start, and the address of its slot.
type Jump = (u64, u64);

pub fn stubs(file: &Elf, known: &[Entry<'_>]) -> Vec<Entry<'static>> {
    let Ok(object) = file.object() else { return Vec::new() };
    let targets = slot_targets(&object, known);
    let got = object
        .section_by_name(".got.plt")
        .or_else(|| object.section_by_name(".got"))
        .map_or(0, |section| section.address());
    let mut stubs = vdso_bodies(file, &object, known).unwrap_or_default();
    for section in SECTIONS.iter().filter_map(|name| object.section_by_name(name)) {
        let (start, code) = (section.address(), section.data().unwrap_or_default());
        let jumps = match file.arch {
            Arch::X86 | Arch::X86_64 => x86_jumps(start, code, (file.arch == Arch::X86).then_some(got)),
            arch => word_jumps(start, code, arch),
        };
        let ends = jumps.iter().skip(1).map(|&(next, _)| next).chain([start.saturating_add(section.size())]);
        for (&(start, slot), end) in jumps.iter().zip(ends) {
            stubs.extend(targets.get(&slot).map(|name| entry(start, end.saturating_sub(start), format!("{name}@plt"))));
        }
    }
    stubs
}

fn entry(start: u64, size: u64, name: String) -> Entry<'static> {
    Entry {
        start: Address(start),
        size,
        limit: Some(Address(start).plus(size)),
        name: name.into(),
        binding: Binding::Global,
        file: None,
    }
}

fn slot_targets(object: &object::File<'_>, known: &[Entry<'_>]) -> Map<u64, String> {
    let table = object.dynamic_symbol_table();
    let imported = object.dynamic_relocations().into_iter().flatten().filter_map(|(slot, relocation)| {
        let RelocationTarget::Symbol(index) = relocation.target() else { return None };
        Some((slot, table.as_ref()?.symbol_by_index(index).ok()?.name().ok()?))
    });
    let resolved = resolved_slots(object);
    // Exported names come last in `known`, so they replace a resolver's other names in the map.
    let resolvers = known.iter().filter(|entry| resolved.contains_key(&entry.start.0));
    let resolvers = resolvers.flat_map(|entry| resolved[&entry.start.0].iter().map(|&slot| (slot, &*entry.name)));
    imported.chain(resolvers).filter(|(_, name)| !name.is_empty()).map(|(slot, name)| (slot, name.to_owned())).collect()
}

/// The slots that each ifunc resolver fills, by the resolver's address. Such a slot has no symbol, so it takes the
/// resolver's name. All relocation sections are read, because a static program's are tied to no symbol table.
fn resolved_slots(object: &object::File<'_>) -> Map<u64, Vec<u64>> {
    let mut slots: Map<u64, Vec<u64>> = Map::default();
    let object::File::Elf64(elf) = object else { return slots };
    let endian = elf.endian();
    let sections = elf.elf_section_table().iter().filter_map(|section| section.rela(endian, elf.data()).ok()?);
    for entry in sections.flat_map(|(entries, _)| entries) {
        if [object::elf::R_X86_64_IRELATIVE, object::elf::R_AARCH64_IRELATIVE].contains(&entry.r_type(endian, false)) {
            slots.entry(entry.r_addend.get(endian).cast_unsigned()).or_default().push(entry.r_offset.get(endian));
        }
    }
    slots
}

/// Stubs are 8 or 16 bytes, and hold one `jmp *slot` after a prefix that varies by linker.
fn x86_jumps(start: u64, code: &[u8], got_of_32_bit: Option<u64>) -> Vec<Jump> {
    let is_short = !code.starts_with(&ENDBR) && code.get(6..8) == Some(&[0x66, 0x90]);
    let size = if is_short { 8 } else { 16 };
    let jump = |(index, stub): (usize, &[u8])| {
        let address = start.wrapping_add((index * size) as u64);
        // The `jmp` comes first, or after `bnd`, `endbr`, both, or mold's `mov` with or without `endbr`.
        let slot = [0, 1, 4, 5, 6, 10].into_iter().find_map(|at: usize| {
            let (opcode, operand) = stub.get(at..at + 6)?.split_at(2);
            let operand = i64::from(i32::from_le_bytes(operand.try_into().ok()?));
            match (opcode, got_of_32_bit) {
                ([0xff, 0x25], None) => Some(address.wrapping_add(at as u64 + 6).wrapping_add_signed(operand)),
                ([0xff, 0x25], Some(_)) => Some(u64::from(operand as u32)),
                ([0xff, 0xa3], Some(got)) => Some(got.wrapping_add_signed(operand)),
                _ => None,
            }
        });
        (address, slot.unwrap_or(0))
    };
    code.chunks(size).enumerate().map(jump).collect()
}

/// Each stub builds its slot's address from the program counter, in two or three instructions.
fn word_jumps(start: u64, code: &[u8], arch: Arch) -> Vec<Jump> {
    const BTI_C: u32 = 0xd503_245f;
    let words: Vec<u32> = code.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect();
    let jump = |index: usize| {
        let here = start.wrapping_add(4 * index as u64);
        let (first, second) = (words[index], *words.get(index + 1)?);
        let rotated = |word: u32| u64::from((word & 0xff).rotate_right(2 * (word >> 8 & 0xf)));
        let slot = match arch {
            // adrp x16; ldr x17, [x16, #offset]
            Arch::Arm64 if first & 0x9f00_001f == 0x9000_0010 && second & 0xffc0_03ff == 0xf940_0211 => {
                let pages = ((first >> 5 & 0x7_ffff) << 2 | first >> 29 & 3).cast_signed() << 11 >> 11;
                (here & !0xfff)
                    .wrapping_add_signed(i64::from(pages) << 12)
                    .wrapping_add(u64::from(second >> 10 & 0xfff) * 8)
            }
            // auipc t3; ld t3, offset(t3)
            Arch::RiscV32 | Arch::RiscV64 if first & 0xfff == 0xe17 && second & 0xf_8fff == 0xe_0e03 => here
                .wrapping_add_signed(i64::from((first & !0xfff).cast_signed()) + i64::from(second.cast_signed() >> 20)),
            // add ip, pc, #high; once or twice add ip, ip, #middle; ldr pc, [ip, #low]!
            Arch::Arm if first >> 12 == 0xe_28fc && second >> 12 == 0xe_28cc => {
                let load = index + 2 + usize::from(words.get(index + 2)? >> 12 == 0xe_28cc);
                let added: u64 = words[index..load].iter().map(|&word| rotated(word)).sum();
                here.wrapping_add(8 + added + u64::from(words.get(load)? & 0xfff))
            }
            _ => return None,
        };
        let is_guarded = index > 0 && words[index - 1] == BTI_C;
        Some((if is_guarded { here.wrapping_sub(4) } else { here }, slot))
    };
    (0..words.len()).filter_map(jump).collect()
}

/// Several exports of the x86 vDSO only jump to an unnamed function, which takes the export's name.
fn vdso_bodies(file: &Elf, object: &object::File<'_>, known: &[Entry<'_>]) -> Option<Vec<Entry<'static>>> {
    let section =
        object.section_by_name(".eh_frame").filter(|_| file.arch == Arch::X86_64 && !file.has_symbol_table)?;
    let frames = gimli::EhFrame::new(section.data().ok()?, gimli::LittleEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let text = object.section_by_name(".text")?;
    let body = |export: &Entry<'_>| {
        let name = export.name.strip_prefix("__vdso_").filter(|_| export.size <= 16)?;
        let code = text.data_range(export.start.0, export.size).ok()??;
        let (&[0xe9, a, b, c, d], end) = (code.last_chunk()?, export.start.plus(export.size).0) else { return None };
        let target = end.wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
        let extent = frames.fde_for_address(&bases, target, gimli::EhFrame::cie_from_offset).ok()?;
        Some(entry(extent.initial_address(), extent.len(), format!("__vdso_{name}")))
    };
    Some(known.iter().filter_map(body).collect())
}
