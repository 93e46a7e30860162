//! Go's `.gopclntab`: the names, lines and inlined calls that the runtime needs, and that stripping therefore leaves.

use object::{Endian, Endianness, Object, ObjectSection, SectionKind};

use super::Elf;
use crate::model::{Address, UNKNOWN, limits};

const MAGIC_1_18: u32 = 0xffff_fff0;
const MAGIC_1_20: u32 = 0xffff_fff1;
/// A function's table that gives the inlined call at an address, and its data that lists those calls.
const CALL_INDEX_TABLE: usize = 2;
const CALL_LIST_DATA: usize = 3;
/// Words of the runtime's module data: where the code starts, and where `gofunc` has been from Go 1.18 on.
const TEXT_WORD: usize = 22;
const FUNCTION_DATA_WORDS: std::ops::Range<usize> = 38..46;
const ABSENT: u32 = u32::MAX;

pub struct GoTable<'a> {
    endian: Endianness,
    /// From Go 1.20 on, functions and inlined calls have their first line.
    has_start_lines: bool,
    instruction_size: u64,
    text: u64,
    function_count: usize,
    names: &'a [u8],
    units: &'a [u8],
    files: &'a [u8],
    tables: &'a [u8],
    functions: &'a [u8],
    /// Empty if it was not found. Inlined calls are then not seen.
    function_data: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Function<'a> {
    pub start: Address,
    pub size: u64,
    record: &'a [u8],
}

/// One level of the inline chain at an address.
pub struct Level<'a> {
    /// The name's position in the table, which identifies the function.
    pub id: u32,
    pub name: &'a str,
    pub file: Option<&'a str>,
    pub line: Option<u32>,
    pub start_line: Option<u32>,
}

impl<'a> GoTable<'a> {
    pub fn of(file: &'a Elf) -> Option<Self> {
        let object = file.object().ok()?;
        let section = [".gopclntab", ".data.rel.ro.gopclntab"].iter().find_map(|name| object.section_by_name(name));
        // An external linker may merge the table into a section of other data.
        let merged = object.section_by_name(".go.buildinfo").and_then(|_| object.section_by_name(".data.rel.ro"));
        let section = section.or(merged)?;
        let (bytes, endian) = (section.data().ok()?, object.endianness());
        let (at, mut table) =
            (0..bytes.len()).step_by(8).find_map(|at| Some((at, Self::parse(&bytes[at..], endian)?)))?;
        // The runtime's module data starts with the table's address.
        let word_size = usize::from(bytes[at + 7]);
        let data =
            object.sections().filter(|section| section.kind() == SectionKind::Data).filter_map(|it| it.data().ok());
        let candidates = data.flat_map(|data| (0..data.len()).step_by(word_size).map(move |at| &data[at..]));
        let mut modules =
            candidates.filter(|rest| word(rest, 0, word_size, endian) == Some(section.address() + at as u64));
        let bytes_at = |address: u64| {
            object.sections().find_map(|section| {
                let inside = address.checked_sub(section.address()).filter(|_| section.address() > 0)?;
                section.data().ok()?.get(usize::try_from(inside).ok()?..).filter(|rest| !rest.is_empty())
            })
        };
        let module = modules.next();
        let module_word = |index: usize| word(module?, index, word_size, endian);
        table.text = Some(table.text).filter(|&text| text > 0).or(module_word(TEXT_WORD)).or(file.text)?;
        for data in FUNCTION_DATA_WORDS.filter_map(module_word).filter_map(bytes_at) {
            table.function_data = data;
            if table.has_sound_calls() {
                return Some(table);
            }
        }
        Some(Self { function_data: &[], ..table })
    }

    fn parse(bytes: &'a [u8], endian: Endianness) -> Option<Self> {
        let magic = word(bytes, 0, 4, endian)
            .map(|magic| magic as u32)
            .filter(|magic| matches!(*magic, MAGIC_1_18 | MAGIC_1_20))?;
        let &[_, _, _, _, 0, 0, instruction_size @ 1..=4, word_size @ (4 | 8), ..] = bytes else { return None };
        let field = |index: usize| word(&bytes[8..], index, word_size.into(), endian);
        let part = |index: usize| bytes.get(usize::try_from(field(index)?).ok()?..);
        Some(Self {
            endian,
            has_start_lines: magic == MAGIC_1_20,
            instruction_size: instruction_size.into(),
            function_count: usize::try_from(field(0)?).ok().filter(|&count| count < bytes.len() / 8)?,
            text: field(2)?,
            names: part(3)?,
            units: part(4)?,
            files: part(5)?,
            tables: part(6)?,
            functions: part(7)?,
            function_data: &[],
        })
    }

    /// Whether the first lists of inlined calls point at whole names, and into their functions.
    fn has_sound_calls(&self) -> bool {
        let mut firsts = self.functions().filter(|function| self.call_list(function).is_some()).take(16).peekable();
        firsts.peek().is_some()
            && firsts.all(|function| {
                self.call(&function, 0).is_some_and(|(name, parent, _)| {
                    name > 0 && self.names.get(name as usize - 1) == Some(&0) && parent < function.size
                })
            })
    }

    fn number(&self, bytes: &[u8], index: usize) -> Option<u32> {
        word(bytes, index, 4, self.endian).map(|number| number as u32)
    }

    fn function(&self, index: usize) -> Option<Function<'a>> {
        let [start, record, end] = [0, 1, 2].map(|field| self.number(self.functions, 2 * index + field));
        let (size, record) = (end?.checked_sub(start?)?.into(), self.functions.get(record? as usize..)?);
        Some(Function { start: Address(self.text).plus(start?.into()), size, record })
    }

    /// In order of address.
    pub fn functions(&self) -> impl Iterator<Item = Function<'a>> {
        (0..self.function_count).filter_map(|index| self.function(index))
    }

    pub fn name(&self, function: &Function<'_>) -> Option<&'a str> {
        text(self.names, self.number(function.record, 1)?)
    }

    /// A function's size without the padding that follows it.
    pub fn code_size(&self, function: &Function<'_>) -> u64 {
        self.values(self.number(function.record, 6)).last().map_or(function.size, |(end, _)| end.min(function.size))
    }

    fn covering(&self, address: Address) -> Option<Function<'a>> {
        let (mut low, mut high) = (0, self.function_count);
        while high - low > 1 {
            let middle = low.midpoint(high);
            (low, high) = if self.function(middle)?.start <= address { (middle, high) } else { (low, middle) };
        }
        self.function(low)
            .filter(|found| address.0.checked_sub(found.start.0).is_some_and(|inside| inside < found.size))
    }

    /// The entries of a table of values by address: where each ends within its function, and the value.
    fn values(&self, table: Option<u32>) -> impl Iterator<Item = (u64, i64)> {
        let mut rest = table.filter(|&at| at > 0).and_then(|at| self.tables.get(at as usize..)).unwrap_or_default();
        let (mut end, mut value) = (0_u64, -1_i64);
        std::iter::from_fn(move || {
            let change = prost::encoding::decode_varint(&mut rest).ok().filter(|&change| change != 0 || end == 0)?;
            let length = prost::encoding::decode_varint(&mut rest).ok().filter(|&length| length > 0)?;
            value = value.checked_add((change >> 1).cast_signed() ^ -(change & 1).cast_signed())?;
            end = end.checked_add(length.checked_mul(self.instruction_size)?)?;
            Some((end, value))
        })
    }

    fn value(&self, table: Option<u32>, inside: u64) -> Option<u32> {
        self.values(table).find(|(end, _)| inside < *end)?.1.try_into().ok()
    }

    fn place(&self, function: &Function<'_>, inside: u64) -> (Option<&'a str>, Option<u32>) {
        let field = |index: usize| self.number(function.record, index);
        let file = || {
            let listed = field(8)?.checked_add(self.value(field(5), inside)?)?;
            text(self.files, self.number(self.units, listed as usize)?)
        };
        (file(), self.value(field(6), inside).filter(|&line| line > 0))
    }

    /// The position of the word after a function's fixed fields, where its tables and then its data are listed.
    fn lists(&self) -> usize {
        10 + usize::from(self.has_start_lines)
    }

    fn call_list(&self, function: &Function<'_>) -> Option<u32> {
        let (tables, data) = (self.number(function.record, 7)?, *function.record.get(4 * self.lists() - 1)?);
        let listed = self.number(function.record, self.lists() + tables as usize + CALL_LIST_DATA);
        listed.filter(|&at| usize::from(data) > CALL_LIST_DATA && tables as usize > CALL_INDEX_TABLE && at != ABSENT)
    }

    /// An inlined call's name, an address in its caller, and its first line.
    fn call(&self, function: &Function<'_>, index: u32) -> Option<(u32, u64, Option<u32>)> {
        let list = self.function_data.get(self.call_list(function)? as usize..)?;
        let (size, name_at) = if self.has_start_lines { (4, 1) } else { (5, 3) };
        let field = |field: usize| self.number(list, size * index as usize + name_at + field);
        Some((field(0)?, field(1)?.into(), field(2).filter(|_| self.has_start_lines)))
    }

    /// Innermost first. Empty if no function covers the address.
    pub fn levels(&self, address: Address) -> Vec<Level<'a>> {
        let Some(function) = self.covering(address) else { return Vec::new() };
        let indexes = self.number(function.record, self.lists() + CALL_INDEX_TABLE);
        let (mut levels, mut inside) = (Vec::new(), address.0 - function.start.0);
        loop {
            let call = self.value(indexes, inside).and_then(|index| self.call(&function, index));
            let call = call.filter(|_| levels.len() < limits::INLINE_DEPTH);
            let own_start =
                || if self.has_start_lines { self.number(function.record, 9) } else { self.place(&function, 0).1 };
            let id = call.map(|(name, ..)| name).or(self.number(function.record, 1)).unwrap_or(ABSENT);
            let (file, line) = self.place(&function, inside);
            let start_line = call.map_or_else(own_start, |(.., start_line)| start_line).filter(|&line| line > 0);
            levels.push(Level { id, name: text(self.names, id).unwrap_or(UNKNOWN), file, line, start_line });
            let Some((_, caller, _)) = call else { return levels };
            inside = caller;
        }
    }

    /// The files and lines of the function that starts at an address.
    pub fn lines(&self, start: Address) -> Vec<(&'a str, u32)> {
        let Some(function) = self.covering(start) else { return Vec::new() };
        let places = self.values(self.number(function.record, 6)).map(|(end, _)| self.place(&function, end - 1));
        places.filter_map(|(file, line)| file.zip(line)).collect()
    }
}

fn word(bytes: &[u8], index: usize, size: usize, endian: Endianness) -> Option<u64> {
    let rest = bytes.get(index.checked_mul(size)?..)?;
    Some(if size == 4 { endian.read_u32(*rest.first_chunk()?).into() } else { endian.read_u64(*rest.first_chunk()?) })
}

fn text(strings: &[u8], at: u32) -> Option<&str> {
    std::ffi::CStr::from_bytes_until_nul(strings.get(at as usize..)?).ok()?.to_str().ok()
}
