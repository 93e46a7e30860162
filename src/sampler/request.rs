//! What our own recorders are asked to sample, and the flags of `perf record` that can say it.

use std::ffi::OsString;

use super::SampleOptions;
use super::attribute::{CPU_CLOCK, SOFTWARE, TASK_CLOCK};
use crate::format::perf::generic_event;

/// The most that fits in one of the kernel's records.
const LARGEST_STACK_COPY: u32 = 65528;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples in a second of CPU time.
    Frequency(u64),
    /// Events between two samples, which for a clock are nanoseconds.
    Period(u64),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventRequest {
    /// As it was typed.
    pub name: String,
    pub kind: u32,
    pub config: u64,
    pub excludes_kernel: bool,
    pub excludes_user: bool,
}

/// Whatever is not set here, the recorder chooses.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Request {
    pub(super) events: Vec<EventRequest>,
    pub(super) rate: Option<Rate>,
    pub(super) stack_bytes: Option<u32>,
    pub(super) waits: bool,
    /// The flags and the program, for `runs.command`.
    pub words: Vec<String>,
}

impl EventRequest {
    /// One of the kernel's generic events, with at most the modifiers `u` and `k`.
    pub fn parse(text: &str) -> Option<Self> {
        let (name, modifiers) = text.split_once(':').unwrap_or((text, ""));
        let (kind, config) = generic_event(name)?;
        let (excludes_kernel, excludes_user) = match modifiers {
            "" | "uk" | "ku" => (false, false),
            "u" => (true, false),
            "k" => (false, true),
            _ => return None,
        };
        Some(Self { name: text.to_owned(), kind, config, excludes_kernel, excludes_user })
    }

    pub fn cpu_clock() -> Self {
        let name = "cpu-clock".to_owned();
        Self { name, kind: SOFTWARE, config: CPU_CLOCK, excludes_kernel: false, excludes_user: false }
    }

    pub fn is_clock(&self) -> bool {
        self.kind == SOFTWARE && [CPU_CLOCK, TASK_CLOCK].contains(&self.config)
    }
}

impl Request {
    pub(super) fn of_cpu_time(options: SampleOptions) -> Self {
        Self {
            events: vec![EventRequest::cpu_clock()],
            rate: Some(Rate::Period(options.period_ns)),
            waits: options.waits,
            ..Self::default()
        }
    }

    /// Fails with the first flag that only perf can serve. That includes a wrong value, which perf then explains.
    pub fn from_perf_flags(flags: &[OsString]) -> Result<Self, String> {
        let words: Vec<String> = flags.iter().map(|flag| flag.to_string_lossy().into_owned()).collect();
        let (mut request, mut rest) = (Self::default(), words.iter());
        while let Some(word) = rest.next() {
            // A value may be attached, as in `--freq=99` and `-F99`.
            let (flag, attached) = match word.split_once('=') {
                Some((flag, value)) if word.starts_with("--") => (flag, Some(value)),
                _ if !word.starts_with("--") && word.len() > 2 && word.is_char_boundary(2) => {
                    (&word[..2], Some(&word[2..]))
                }
                _ => (word.as_str(), None),
            };
            match (flag, attached) {
                // Our recorders always do what these ask for.
                ("-g" | "--sample-cpu" | "--buildid-mmap", None) => {}
                ("--switch-events" | "--off-cpu", None) => request.waits = true,
                _ => {
                    let value = attached.or_else(|| rest.next().map(String::as_str));
                    value.and_then(|value| request.set(flag, value)).ok_or_else(|| match (attached, value) {
                        (None, Some(value)) if !value.starts_with('-') => format!("{word} {value}"),
                        _ => word.clone(),
                    })?;
                }
            }
        }
        Ok(Self { words, ..request })
    }

    fn set(&mut self, flag: &str, value: &str) -> Option<()> {
        let number = || value.parse().ok().filter(|&number: &u64| number > 0 && number <= i64::MAX as u64);
        match flag {
            "-F" | "--freq" => self.rate = Some(Rate::Frequency(number()?)),
            "-c" | "--count" => self.rate = Some(Rate::Period(number()?)),
            "-e" | "--event" => {
                self.events.extend(value.split(',').map(EventRequest::parse).collect::<Option<Vec<_>>>()?)
            }
            "-k" | "--clockid" if ["mono", "monotonic", "CLOCK_MONOTONIC", "1"].contains(&value) => {}
            "--call-graph" if value == "dwarf" => {}
            "--call-graph" => {
                let bytes = value.strip_prefix("dwarf,")?.parse().ok();
                let bytes: u32 = bytes.filter(|bytes| (1..=LARGEST_STACK_COPY).contains(bytes))?;
                self.stack_bytes = Some(bytes.next_multiple_of(8));
            }
            _ => return None,
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(flags: &str) -> Result<Request, String> {
        Request::from_perf_flags(&flags.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn common_flags_are_served_and_others_are_left_to_perf() {
        for flags in ["-g -F 99", "-F99 -k mono", "--freq=99 --call-graph dwarf"] {
            assert_eq!(parse(flags).unwrap().rate, Some(Rate::Frequency(99)), "{flags}");
        }
        let request = parse("-e cpu-clock:u,page-faults --call-graph=dwarf,100 --switch-events").unwrap();
        assert_eq!((request.events.len(), request.stack_bytes, request.waits), (2, Some(104), true));
        for flags in ["-a", "-gF", "-F max", "-F 0", "-e cycles:pp", "-e sched:sched_switch", "--call-graph lbr", "é"]
        {
            assert_eq!(parse(flags), Err(flags.to_owned()));
        }
    }
}
