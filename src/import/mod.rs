//! Replays a recording's records into the profile model.

mod callgrind;
pub mod counters;
mod folded;
mod folder;
mod fractions;
pub mod input;
mod jfr;
mod json;
mod markers;
mod memory;
mod oprofile;
mod perf;
mod perf_script;
mod pprof;
pub mod results;
pub mod simpleperf;
mod timed;

use anyhow::{Result, bail};

use crate::binary::Locator;
use crate::format::detect::Format;
use crate::model::ProfileBuilder;
use input::Input;
pub use perf::{RangeMap, ThreadState};
pub use timed::TimedPart;

/// As perf's flags, these record context switches like `--switch-events` alone. In a recording's command line they
/// say that the switches are there only for the run's times, and are not to become the event `off-cpu`.
pub const SWITCHES_FOR_TIMING: [&str; 2] = ["--no-switch-events", "--switch-events"];

/// Which time off the CPU becomes the event `off-cpu`, where perf recorded context switches.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum OffCpuTime {
    #[default]
    AsRecorded,
    /// Not the time of a thread that was preempted.
    Waits,
}

/// What an importer has besides the bytes.
pub struct Context<'a> {
    pub off_cpu: OffCpuTime,
    pub timed: &'a TimedPart,
    pub locator: &'a Locator,
    pub simpleperf: &'a simpleperf::Options,
    /// Takes the number of further input bytes that were read.
    pub progress: &'a (dyn Fn(u64) + Sync),
}

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    match input.format {
        Format::PerfData => perf::read(input, context, builder),
        Format::PerfScript => perf_script::read(input, context, builder),
        Format::Pprof => pprof::read(input, context, builder),
        Format::Folded => folded::read(input, context, builder),
        Format::Oprofile => oprofile::read(input, context, builder),
        Format::Jfr => jfr::read(input, context, builder),
        Format::Json => json::read(input, context, builder),
        Format::Callgrind => callgrind::read(input, context, builder),
        Format::Heaptrack => memory::heaptrack::read(input, context, builder),
        Format::Massif => memory::massif::read(input, context, builder),
        Format::Gcov | Format::Database | Format::Counters(_) | Format::Results(_) => bail!("holds no samples"),
    }
}
