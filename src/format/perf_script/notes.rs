//! What the text says besides samples: the `--header` comments and the side-band records.

use std::sync::LazyLock;

use regex::Regex;

use super::frame::hex;
use crate::model::{BuildId, Map};

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub start: u64,
    pub length: u64,
    pub file_offset: u64,
    pub id: Option<BuildId>,
}

#[derive(Debug, Default)]
pub struct Notes {
    pub host: Option<String>,
    pub arch: Option<String>,
    pub command: Option<String>,
    pub clock: Option<String>,
    pub recorded_at: Option<jiff::Timestamp>,
    pub events: Vec<String>,
    /// Callers come from the branch recorder, and are calls rather than return addresses.
    pub branch_stacks: bool,
    /// Callers in user code come from perf's unwinder, which already moved each return address back into its call
    /// instruction.
    pub unwound: bool,
    /// Executable mappings by path, in order of appearance.
    pub mappings: Map<String, Vec<Mapping>>,
    pub lost: u64,
    pub side_band_records: u64,
}

impl Notes {
    pub(super) fn comment(&mut self, line: &str) {
        let Some((key, value)) = line.trim_start_matches('#').split_once(':') else { return };
        let value = value.trim();
        let first_word = value.split(' ').next().map(str::to_owned);
        match key.trim() {
            "hostname" => self.host = first_word,
            "arch" => self.arch = first_word,
            "clockid" => self.clock = first_word,
            "cmdline" => self.command = Some(value.to_owned()),
            "captured on" => self.recorded_at = crate::format::text::ctime(value),
            "timestamp" => self.set_time(value),
            "reference time" => self.set_time(value.split(" = ").nth(1).unwrap_or_default()),
            "event" => {
                let name = value.strip_prefix("name = ").and_then(|rest| rest.split(", ").next());
                self.events.extend(name.filter(|name| !name.starts_with("dummy")).map(str::to_owned));
                self.branch_stacks |= value.contains("CALL_STACK");
                self.unwound |= value.contains("STACK_USER");
            }
            _ => {}
        }
    }

    fn set_time(&mut self, seconds: &str) {
        let whole = seconds.split('.').next().and_then(|digits| digits.parse().ok());
        self.recorded_at = whole.and_then(|whole| jiff::Timestamp::from_second(whole).ok()).or(self.recorded_at);
    }

    /// `record` is what follows `PERF_RECORD_`.
    pub(super) fn side_band(&mut self, record: &str) {
        // Newer perf prints the kernel's own mappings with no permissions.
        static MMAP: LazyLock<Regex> = LazyLock::new(|| {
            let pattern = r"^MMAP2? [^ ]+ \[([0-9a-fx]+)\(([0-9a-fx]+)\) @ ([0-9a-fx]+)(?: <([0-9a-f]*)>)?[^\]]*\]: (?:x|..x.|---p) (.+)$";
            Regex::new(pattern).expect("the pattern is a constant")
        });
        self.side_band_records += 1;
        if let Some(count) = record.strip_prefix("LOST lost ") {
            self.lost = self.lost.saturating_add(count.parse().unwrap_or(0));
        } else if let Some(found) = MMAP.captures(record)
            && let [Some(start), Some(length), Some(file_offset)] = [1, 2, 3].map(|group| hex(&found[group]))
        {
            let id = found.get(4).and_then(|id| BuildId::from_hex(id.as_str()));
            self.mappings.entry(found[5].to_owned()).or_default().push(Mapping { start, length, file_offset, id });
        }
    }
}
