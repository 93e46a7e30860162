//! A binary's call frame information, with the rule for each address worked out once.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EndianSlice, LittleEndian, Register, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection,
};
use object::{Object, ObjectSection};

use super::{Convention, prologue};
use crate::binary::{Arch, Binary, Code, Elf};
use crate::model::facts::Segments;
use crate::model::{Address, FileOffset, Map, limits};

/// Code within this many bytes of the entry point counts as the outermost frame, as start-up code may have no unwind
/// table.
const ENTRY_CODE: u64 = 64;

type Slice<'a> = EndianSlice<'a, LittleEndian>;

pub(super) enum Rule {
    Row(Row),
    SignalReturn,
    Outermost,
    Unknown,
}

pub(super) struct Row {
    pub frame: CfaRule<usize>,
    pub registers: Vec<(Register, RegisterRule<usize>)>,
    pub return_register: Register,
    pub is_signal_frame: bool,
    pub encoding: gimli::Encoding,
    section: usize,
    /// The start of the function, and the address that the row was worked out for.
    code: Range<Address>,
}

pub struct FrameTable {
    segments: Segments,
    code: Option<Arc<Code>>,
    entry: Option<Address>,
    sections: Vec<Section>,
    rules: RefCell<Map<(FileOffset, bool), Arc<Rule>>>,
    scratch: RefCell<UnwindContext<usize>>,
}

/// `.eh_frame` or `.debug_frame`.
struct Section {
    bytes: Vec<u8>,
    is_eh_frame: bool,
    arch: Arch,
    bases: BaseAddresses,
    bias: u64,
    /// Each function's start and the offset of its entry, in order of address.
    functions: Vec<(u64, usize)>,
}

impl FrameTable {
    pub fn new(binary: &Binary) -> Option<Self> {
        let image = binary.image.as_deref();
        let places = [(image, ".eh_frame"), (image, ".debug_frame"), (binary.dwarf.as_deref(), ".debug_frame")];
        let sections = places.into_iter().filter_map(|(file, name)| Section::read(file?, name, binary.bias(file?)));
        Some(Self {
            entry: binary.any_file()?.object().ok().map(|object| Address(object.entry())).filter(|entry| entry.0 != 0),
            segments: binary.segments(),
            code: binary.code.clone(),
            sections: sections.collect(),
            rules: RefCell::default(),
            scratch: RefCell::default(),
        })
    }

    pub(super) fn rule(&self, offset: FileOffset, is_interrupted: bool, convention: &Convention) -> Arc<Rule> {
        let work_out = || {
            let address = self.segments.address(offset)?;
            let next_instruction = address.plus((!is_interrupted).into());
            let is_trampoline = |code: &Code, bytes: &[u8]| code.bytes(next_instruction, bytes.len() as u64) == bytes;
            if self
                .code
                .as_ref()
                .zip(convention.signal.as_ref())
                .is_some_and(|(code, signal)| is_trampoline(code, signal.trampoline))
            {
                return Some(Rule::SignalReturn);
            }
            let scratch = &mut self.scratch.borrow_mut();
            let row =
                self.sections.iter().enumerate().find_map(|(index, section)| section.row(index, address, scratch));
            let is_entry = self.entry.is_some_and(|entry| (entry..entry.plus(ENTRY_CODE)).contains(&address));
            row.map(Rule::Row).or(is_entry.then_some(Rule::Outermost))
        };
        self.rules
            .borrow_mut()
            .entry((offset, is_interrupted))
            .or_insert_with(|| Arc::new(work_out().unwrap_or(Rule::Unknown)))
            .clone()
    }

    /// How far the stack pointer lies below the frame pointer at a row, where the function's code shows that.
    pub(super) fn frame_size(&self, row: &Row) -> Option<u64> {
        let length = row.code.end.0.checked_sub(row.code.start.0).filter(|&length| length < limits::FUNCTION_BYTES)?;
        let code = self.code.as_ref().filter(|_| self.sections[row.section].arch == Arch::X86_64)?;
        prologue::frame_size(code.bytes(row.code.start, length + 1))
    }

    pub(super) fn expression(
        &self,
        row: &Row,
        expression: &UnwindExpression<usize>,
    ) -> Option<gimli::Expression<Slice<'_>>> {
        let bytes = self.sections[row.section].bytes.get(expression.offset..)?.get(..expression.length)?;
        Some(gimli::Expression(EndianSlice::new(bytes, LittleEndian)))
    }
}

/// Calls `$work` with the section as whichever of gimli's two types it is.
macro_rules! with_frames {
    ($section:expr, |$frames:ident| $work:expr) => {{
        let (size, vendor) = match $section.arch {
            Arch::X86 => (4, gimli::Vendor::Default),
            Arch::Arm64 => (8, gimli::Vendor::AArch64),
            _ => (8, gimli::Vendor::Default),
        };
        if $section.is_eh_frame {
            let mut $frames = EhFrame::new(&$section.bytes, LittleEndian);
            $frames.set_address_size(size);
            $frames.set_vendor(vendor);
            $work
        } else {
            let mut $frames = DebugFrame::new(&$section.bytes, LittleEndian);
            $frames.set_address_size(size);
            $frames.set_vendor(vendor);
            $work
        }
    }};
}

impl Section {
    fn read(file: &Elf, name: &str, bias: u64) -> Option<Self> {
        let address = file.object().ok()?.section_by_name(name)?.address();
        let mut section = Self {
            bytes: file.section(name).ok().map(Cow::into_owned)?,
            is_eh_frame: name == ".eh_frame",
            arch: file.arch,
            bases: BaseAddresses::default().set_eh_frame(address).set_text(file.text.unwrap_or(0)),
            bias,
            functions: Vec::new(),
        };
        section.functions = with_frames!(section, |frames| list_functions(&frames, &section.bases));
        Some(section)
    }

    fn row(&self, index: usize, address: Address, scratch: &mut UnwindContext<usize>) -> Option<Row> {
        let address = address.0.wrapping_add(self.bias);
        let &(_, offset) = self.functions[..self.functions.partition_point(|&(start, _)| start <= address)].last()?;
        with_frames!(self, |frames| {
            let function = frames.fde_from_offset(&self.bases, offset.into(), UnwindSection::cie_from_offset).ok()?;
            let row = function.unwind_info_for_address(&frames, &self.bases, scratch, address).ok()?;
            Some(Row {
                frame: row.cfa().clone(),
                registers: row.registers().cloned().collect(),
                return_register: function.cie().return_address_register(),
                is_signal_frame: function.is_signal_trampoline(),
                encoding: function.cie().encoding(),
                section: index,
                code: Address(function.initial_address().wrapping_sub(self.bias))
                    ..Address(address.wrapping_sub(self.bias)),
            })
        })
    }
}

fn list_functions<'a, S: UnwindSection<Slice<'a>>>(frames: &S, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let (mut entries, mut functions) = (frames.entries(bases), Vec::new());
    while let Ok(Some(entry)) = entries.next() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let function = partial.parse(S::cie_from_offset).ok().filter(|function| function.initial_address() != 0);
        functions.extend(function.map(|function| (function.initial_address(), function.offset())));
    }
    functions.sort_unstable();
    functions
}
