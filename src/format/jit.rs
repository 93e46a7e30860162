//! The two side files that describe generated code: jitdump, and perf's text map.

use std::sync::Arc;

use super::bytes::{Cursor, Endian, Truncated};
use crate::model::{JitCode, JitLine, Map, RuntimeAddress};

const CODE_LOAD: u32 = 0;
const CODE_MOVE: u32 = 1;
const DEBUG_INFO: u32 = 2;
/// The times are the CPU's own counter, not a clock that perf has.
const FLAG_CPU_COUNTER: u64 = 1;

pub struct Dump {
    pub loads: Vec<Load>,
    pub is_timed_by_monotonic_clock: bool,
}

pub struct Load {
    pub time: u64,
    pub start: RuntimeAddress,
    pub code: Arc<JitCode>,
}

/// Parses a jitdump file up to its last whole record, as a killed process may leave it cut anywhere.
pub fn dump(bytes: &[u8]) -> Option<Dump> {
    let endian = match bytes.first_chunk()? {
        b"DTiJ" => Endian::Little,
        b"JiTD" => Endian::Big,
        _ => return None,
    };
    let mut fields = Cursor::new(bytes.get(8..)?, endian);
    let (header_size, machine) = (fields.u32().ok()?, fields.u32().ok()?);
    let flags = fields.words().nth(2)?;
    let mut reader = DumpReader { machine: machine as u16, ..DumpReader::default() };
    let mut records = Cursor::new(bytes.get(header_size as usize..)?, endian);
    while reader.record(&mut records).is_ok() {}
    Some(Dump { loads: reader.loads, is_timed_by_monotonic_clock: flags & FLAG_CPU_COUNTER == 0 })
}

#[derive(Default)]
struct DumpReader {
    machine: u16,
    loads: Vec<Load>,
    code_by_index: Map<u64, Arc<JitCode>>,
    /// Line records that wait for their code, which comes later in the file.
    lines_by_start: Map<u64, Vec<JitLine>>,
}

impl DumpReader {
    fn record(&mut self, records: &mut Cursor<'_>) -> Result<(), Truncated> {
        let (kind, size, time) = (records.u32()?, records.u32()?, records.u64()?);
        let mut body = records.take(u64::from(size).checked_sub(16).ok_or(Truncated)?)?;
        match kind {
            CODE_LOAD => {
                let [_task, _mapped_at, start, size, index] = words(&mut body)?;
                let name = body.string().into_owned();
                let lines = self.lines_by_start.remove(&start).unwrap_or_default();
                let code = Arc::new(JitCode { name, machine: self.machine, bytes: body.bytes(size)?.to_vec(), lines });
                self.code_by_index.insert(index, code.clone());
                self.loads.push(Load { time, start: RuntimeAddress(start), code });
            }
            CODE_MOVE => {
                let [_task, _mapped_at, _from, to, _size, index] = words(&mut body)?;
                let moved = self.code_by_index.get(&index);
                self.loads.extend(moved.map(|code| Load { time, start: RuntimeAddress(to), code: code.clone() }));
            }
            DEBUG_INFO => {
                let [start, count] = words(&mut body)?;
                let mut lines: Vec<JitLine> = Vec::new();
                for _ in 0..count {
                    let (address, line, _discriminator) = (body.u64()?, body.u32()?, body.u32()?);
                    let repeats_file = body.rest().starts_with(b"\xff\0");
                    let named = body.string().into_owned();
                    // Some versions of V8 write stray bytes for a name, after which no entry can be trusted.
                    if !repeats_file && named.contains(char::is_control) {
                        return Ok(());
                    }
                    let file = lines.last().filter(|_| repeats_file).map_or(named, |last| last.file.clone());
                    lines.push(JitLine { offset: address.wrapping_sub(start), file, line });
                }
                lines.sort_by_key(|line| line.offset);
                self.lines_by_start.insert(start, lines);
            }
            _ => {}
        }
        Ok(())
    }
}

fn words<const N: usize>(body: &mut Cursor<'_>) -> Result<[u64; N], Truncated> {
    let mut words = [0; N];
    for word in &mut words {
        *word = body.u64()?;
    }
    Ok(words)
}

pub struct MapEntry<'a> {
    pub start: RuntimeAddress,
    pub size: u64,
    pub name: &'a str,
}

/// The entries of a perf map, which are lines of `START SIZE NAME` in hex. `None` for a line that is not.
pub fn map(text: &str) -> impl Iterator<Item = Option<MapEntry<'_>>> {
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim).filter(|line| !line.is_empty());
    lines.map(move |line| {
        let (start, rest) = line.split_once(char::is_whitespace)?;
        let (size, name) = rest.trim_start().split_once(char::is_whitespace)?;
        Some(MapEntry { start: RuntimeAddress(hex(start)?), size: hex(size)?, name: name.trim_start() })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_table_with_a_garbled_file_name_is_dropped() {
        let words = |words: &[u64]| words.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<u8>>();
        let record =
            |kind: u32, body: Vec<u8>| [words(&[u64::from(kind) | (body.len() as u64 + 16) << 32, 0]), body].concat();
        for (file, lines) in [(&b"a.js\0"[..], 1), (b"\xf6\x05\x01\0", 0)] {
            let bytes = [
                [&b"DTiJ\x01\0\0\0"[..], &words(&[40 | 62 << 32, 0, 0, 0])].concat(),
                record(DEBUG_INFO, [&words(&[0x1000, 1, 0x1000, 7]), file].concat()),
                record(CODE_LOAD, [&words(&[0, 0x1000, 0x1000, 1, 0]), &b"f\0\xc3"[..]].concat()),
            ];
            assert_eq!(dump(&bytes.concat()).unwrap().loads[0].code.lines.len(), lines);
        }
    }
}
