//! A process's mappings. `ptrace` reports no change to them, so they are read again often, and whenever a sample shows
//! them to be out of date.

use crate::model::Set;
use crate::sampler::activity::{MappedCode, now};

/// The pause between two readings is at least this, and at least so many times as long as a reading takes.
const SHORTEST_PAUSE_NS: u64 = 2_000_000;
const PAUSE_PER_COST: u64 = 20;
/// A stack is copied to the end of its mapping if that is this near. Else it lies in a heap, as Go's do, or is huge.
const WHOLE_STACK_BYTES: u64 = 256 << 10;
const PARTIAL_STACK_BYTES: u64 = 64 << 10;

#[derive(Default)]
pub struct Maps {
    text: Vec<u8>,
    /// Both in order of address.
    code: Vec<MappedCode>,
    ends: Vec<u64>,
    /// Where each file's code starts that has had a sample.
    sampled: Set<u64>,
    read_at: u64,
    due: u64,
}

impl Maps {
    pub fn is_due(&self, time: u64) -> bool {
        time >= self.due
    }

    pub fn is_older_than(&self, time: u64) -> bool {
        self.read_at < time
    }

    /// Returns the code that is new. It reads through a thread, as a process whose first thread has ended shows none.
    pub fn refresh(&mut self, tid: i32) -> Vec<MappedCode> {
        let (started, mut fresh) = (now(), Vec::new());
        let text = std::fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        if text != self.text && !text.is_empty() {
            let lines = String::from_utf8_lossy(&text);
            let all: Vec<_> = lines.lines().filter_map(parse).collect();
            self.ends = all.iter().map(|(mapping, _)| mapping.start + mapping.length).collect();
            let code: Vec<_> = all.into_iter().filter_map(|(mapping, is_code)| is_code.then_some(mapping)).collect();
            fresh.extend(code.iter().filter(|mapping| self.code_at(mapping.start) != Some(mapping)).cloned());
            (self.code, self.text) = (code, text);
        }
        let ended = now();
        self.read_at = started;
        self.due = ended + SHORTEST_PAUSE_NS.max(PAUSE_PER_COST * (ended - started));
        fresh
    }

    fn code_at(&self, address: u64) -> Option<&MappedCode> {
        let before = self.code.partition_point(|code| code.start <= address);
        self.code[..before].last().filter(|code| address - code.start < code.length)
    }

    /// Whether a sample at this address can do without a new reading. The first in a file cannot, as the libraries that
    /// call it may have been loaded since: a program is mapped before its C library.
    pub fn suffice_for_sample(&mut self, tid: i32, address: u64) -> bool {
        let file_start = self.code_at(address).filter(|code| code.inode.is_some()).map(|code| code.start);
        file_start.is_none_or(|start| !self.sampled.insert(start)) && self.is_current_at(tid, address)
    }

    /// Whether the code at this address is still what was read. One library may take another's place after `dlclose`.
    fn is_current_at(&self, tid: i32, address: u64) -> bool {
        let Some(code) = self.code_at(address) else { return false };
        let link =
            || std::fs::read_link(format!("/proc/{tid}/map_files/{:x}-{:x}", code.start, code.start + code.length));
        code.inode.is_none() || link().is_ok_and(|path| path.as_os_str() == code.path.as_str())
    }

    pub fn stack_bytes(&self, stack_pointer: u64) -> usize {
        let end = self.ends.get(self.ends.partition_point(|&end| end <= stack_pointer));
        end.map(|end| end - stack_pointer).filter(|&bytes| bytes <= WHOLE_STACK_BYTES).unwrap_or(PARTIAL_STACK_BYTES)
            as usize
    }
}

/// A line of `START-END PERMISSIONS OFFSET DEVICE INODE PATH`, and whether it is executable.
fn parse(line: &str) -> Option<(MappedCode, bool)> {
    let mut fields = line.splitn(6, ' ');
    let hex = |text: &str| u64::from_str_radix(text, 16).ok();
    let (start, end) = fields.next()?.split_once('-')?;
    let (start, end, is_code, offset) = (hex(start)?, hex(end)?, fields.next()?.contains('x'), hex(fields.next()?)?);
    let inode = fields.nth(1)?.parse().ok().filter(|&inode| inode != 0).map(|inode| (inode, 0));
    let path = fields.next().map(str::trim_start).filter(|path| !path.is_empty()).unwrap_or("//anon").to_owned();
    Some((MappedCode { start, length: end.checked_sub(start)?, offset, path, id: None, inode }, is_code))
}
