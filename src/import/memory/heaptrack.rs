//! heaptrack: every allocation and release is replayed, and each stack becomes one sample of each of its totals.

use std::collections::BTreeMap;
use std::fs::File;

use anyhow::{Context as _, Result, ensure};
use itertools::Itertools;
use regex::RegexSet;

use super::describe_run;
use super::sites::{Site, Sites};
use crate::format::heaptrack::{Parser, Record};
use crate::format::text::{Lines, Rejected};
use crate::import::folded::report;
use crate::import::{Context, Input};
use crate::model::{
    DescribedFrame, DiagnosticKind, Event, EvidenceKind, Map, Memory, ProfileBuilder, Task, UNKNOWN, interrupt, limits,
    text_of,
};

const PROGRESS_LINES: u64 = 1 << 16;
const EVENTS: [Memory; 5] = [
    Memory::AllocatedBytes,
    Memory::Allocations,
    Memory::InUseBytes,
    Memory::LeakedBytes,
    Memory::TemporaryAllocations,
];
/// Functions of the C library and GLib whose memory is never meant to be freed. heaptrack counts it as no leak.
const KNOWN_LEAKS: [&str; 7] = [
    "__nss_module_allocate",
    "__gconv_read_conf",
    "__new_exitfn",
    "tzset_internal",
    "dl_open_worker",
    "g_main_context_new",
    "g_thread_self",
];

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let (mut parser, mut rejected, mut unreported) = (Parser::default(), Rejected::default(), 0);
    // Position 0 is the stack of what heaptrack could not unwind.
    let mut replay = Replay { traces: vec![Trace::default()], ..Replay::default() };
    let mut lines = Lines::new(File::open(&input.file().path)?)?;
    while let Some(line) = lines.next()? {
        let text = text_of(line.bytes);
        // A last line that is cut short would read as another number.
        let record = parser.line(&text)?.filter(|record| line.ended || matches!(record, Record::Nothing | Record::End));
        if record.and_then(|record| replay.record(record)).is_none() {
            rejected.add(&line);
        }
        unreported += line.bytes.len() as u64 + 1;
        if line.number % PROGRESS_LINES == 0 {
            let limit = limits::HEAP_ENTRIES;
            ensure!(
                replay.entries() <= limit,
                "has more than the limit of {limit} strings, stacks and kinds of allocation"
            );
            interrupt::check()?;
            (context.progress)(std::mem::take(&mut unreported));
        }
    }
    report(&rejected, "part of heaptrack's format", builder);
    if replay.raw.is_none() && !replay.has_ended {
        builder.diagnose(DiagnosticKind::PartialRecording, None, 0, "the file ends before heaptrack's closing comment");
        builder.meta().partial = true;
    }
    describe_run(builder.meta(), "heaptrack", replay.command.as_deref());
    builder.meta().timing.duration_ns = replay.milliseconds.checked_mul(1_000_000).filter(|duration| *duration > 0);
    replay.finish(input, context, builder)
}

#[derive(Clone, Default)]
struct Trace {
    /// `None` for the empty stack.
    site: Option<u32>,
    parent: u32,
    allocations: i64,
    temporary: i64,
    allocated: i64,
    in_use: i64,
    /// What `in_use` was at the peak with this number. At a later peak it was what it is now.
    at_peak: (u64, i64),
}

/// A size, and the position of a trace.
type Allocation = (i64, u32);

#[derive(Default)]
struct Replay {
    command: Option<String>,
    milliseconds: i64,
    has_ended: bool,
    strings: Vec<String>,
    sites: Vec<Site>,
    traces: Vec<Trace>,
    kinds: Vec<Allocation>,
    suppressions: Vec<String>,
    raw: Option<Raw>,
    /// The latest allocation, unless something was freed since.
    latest: Option<Allocation>,
    in_use: i64,
    peak: i64,
    /// How often the heap has reached a new peak.
    peaks: u64,
}

/// What only a raw file needs.
#[derive(Default)]
struct Raw {
    program: String,
    /// By the address at which a segment starts: its end, and its binary's path and bias.
    segments: BTreeMap<u64, (u64, String, u64)>,
    /// By address.
    sites: Map<u64, u32>,
    /// By pointer.
    live: Map<u64, Allocation>,
}

impl Replay {
    fn entries(&self) -> usize {
        let live = self.raw.as_ref().map_or(0, |raw| raw.live.len());
        self.strings.len() + self.sites.len() + self.traces.len() + self.kinds.len() + live
    }

    /// `None` if the record refers to something that the file lacks.
    fn record(&mut self, record: Record<'_>) -> Option<()> {
        match record {
            Record::Allocated { kind } => self.allocate(*self.kinds.get(usize::try_from(kind).ok()?)?),
            Record::Freed(which) => match &mut self.raw {
                // Memory from before heaptrack was attached is freed too.
                Some(raw) => raw.live.remove(&which).into_iter().for_each(|allocation| self.free(allocation)),
                None => self.free(*self.kinds.get(usize::try_from(which).ok()?)?),
            },
            Record::RawAllocated { size, trace, pointer } => {
                let allocation = self.allocation(size, trace)?;
                self.raw.as_mut()?.live.insert(pointer, allocation);
                self.allocate(allocation);
            }
            Record::AllocationKind { size, trace } => {
                let allocation = self.allocation(size, trace);
                // Even a damaged record has its position, which the later ones count on.
                self.kinds.push(allocation.unwrap_or_default());
                allocation?;
            }
            Record::Trace { leaf, parent } => {
                let (site, parent) = (self.site(leaf), self.trace(parent));
                site.filter(|_| parent == Some(0))
                    .into_iter()
                    .for_each(|site| self.sites[site as usize].is_outermost = true);
                self.traces.push(Trace { site, parent: parent.unwrap_or(0), ..Trace::default() });
                parent?;
            }
            Record::Instruction { address, module, frames } => self.add_site(address, module, frames),
            Record::String(text) => self.strings.push(text[..text.floor_char_boundary(limits::NAME)].to_owned()),
            Record::RawProgram(path) => path.clone_into(&mut self.raw.get_or_insert_default().program),
            Record::RawModulesCleared => {
                let raw = self.raw.get_or_insert_default();
                (raw.segments, raw.sites) = Default::default();
            }
            Record::RawModule { path, bias, segments } => {
                let raw = self.raw.get_or_insert_default();
                let path = if path == "x" { &raw.program } else { path };
                for (&address, &size) in segments.iter().tuples() {
                    let start = bias.checked_add(address)?;
                    raw.segments.insert(start, (start.checked_add(size)?, path.to_owned(), bias));
                }
            }
            Record::Command(command) => self.command = Some(command.to_owned()),
            Record::Milliseconds(time) => self.milliseconds = time.try_into().ok()?,
            Record::Suppression(pattern) => self.suppressions.push(pattern.trim().to_owned()),
            Record::End => self.has_ended = true,
            Record::Nothing => {}
        }
        Some(())
    }

    fn trace(&self, position: u64) -> Option<u32> {
        position.try_into().ok().filter(|&position: &u32| (position as usize) < self.traces.len())
    }

    fn allocation(&self, size: u64, trace: u64) -> Option<Allocation> {
        Some((size.try_into().ok()?, self.trace(trace)?))
    }

    /// The site that a trace names: by its position, or in a raw file by its address.
    fn site(&mut self, leaf: u64) -> Option<u32> {
        let Some(raw) = &mut self.raw else {
            return u32::try_from(leaf).ok()?.checked_sub(1).filter(|&site| (site as usize) < self.sites.len());
        };
        Some(*raw.sites.entry(leaf).or_insert_with(|| {
            let holding = raw.segments.range(..=leaf).next_back().filter(|(_, (end, ..))| leaf < *end);
            let (object, bias) = holding.map(|(_, (_, path, bias))| (path.clone(), *bias)).unzip();
            self.sites.push(Site { address: leaf, object, bias, ..Site::default() });
            self.sites.len() as u32 - 1
        }))
    }

    fn add_site(&mut self, address: u64, module: u64, frames: &[u64]) {
        let text = |position: u64| self.strings.get(usize::try_from(position).ok()?.checked_sub(1)?).cloned();
        let described = |fields: &[u64]| DescribedFrame {
            name: text(fields[0]).unwrap_or_else(|| UNKNOWN.to_owned()),
            file: fields.get(1).and_then(|&file| text(file)),
            line: fields.get(2).and_then(|&line| line.try_into().ok()).filter(|&line| line > 0),
            ..DescribedFrame::default()
        };
        let mut frames = frames.chunks(3).take(limits::INLINE_DEPTH).map(described).collect_vec();
        if frames.iter().all(|frame| frame.name == UNKNOWN) {
            frames.clear();
        }
        self.sites.push(Site { address, object: text(module), frames, ..Site::default() });
    }

    fn allocate(&mut self, allocation @ (size, trace): Allocation) {
        let own = self.resize(trace, size);
        own.allocations += 1;
        own.allocated = own.allocated.saturating_add(size);
        self.latest = Some(allocation);
        if self.in_use > self.peak {
            (self.peak, self.peaks) = (self.in_use, self.peaks + 1);
        }
    }

    fn free(&mut self, allocation @ (size, trace): Allocation) {
        let is_temporary = self.latest.take() == Some(allocation);
        self.resize(trace, -size).temporary += i64::from(is_temporary);
    }

    /// Copying every trace's bytes at each new peak would be quadratic, so a trace notes its own when it next changes.
    fn resize(&mut self, trace: u32, by: i64) -> &mut Trace {
        let trace = &mut self.traces[trace as usize];
        if trace.at_peak.0 != self.peaks {
            trace.at_peak = (self.peaks, trace.in_use);
        }
        (trace.in_use, self.in_use) = (trace.in_use.saturating_add(by), self.in_use.saturating_add(by));
        trace
    }

    fn finish(self, input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        let event = |memory| {
            builder.event(Event { is_default: memory == EVENTS[0], ..Event::of_memory(memory, EvidenceKind::Exact) })
        };
        let events: Vec<_> = EVENTS.into_iter().map(event).try_collect()?;
        let (task, site_count) = (builder.task(Task::default()), self.sites.len());
        let mut sites = Sites::new(self.sites, None, input, context);
        let patterns =
            KNOWN_LEAKS.into_iter().chain(self.suppressions.iter().map(String::as_str).filter(|it| !it.is_empty()));
        let known_leaks = RegexSet::new(patterns.map(as_regex)).context("has too many suppressions")?;
        let is_known_leak = |site| sites.functions(site).iter().any(|name| known_leaks.is_match(name));
        let (known_sites, mut known_traces) = ((0..site_count).map(is_known_leak).collect_vec(), Vec::new());
        for trace in &self.traces {
            let is_known = trace.site.is_some_and(|site| known_sites[site as usize])
                || known_traces.get(trace.parent as usize) == Some(&true);
            known_traces.push(is_known);
            let at_peak = if trace.at_peak.0 == self.peaks { trace.at_peak.1 } else { trace.in_use };
            let leaked = if is_known { 0 } else { trace.in_use };
            let weights = [trace.allocated, trace.allocations, at_peak, leaked, trace.temporary];
            let outwards = std::iter::successors(Some(trace), |trace| {
                (trace.parent > 0).then(|| &self.traces[trace.parent as usize])
            });
            let stack = outwards.map_while(|trace| Some(trace.site? as usize));
            sites.charge(stack, &events.iter().copied().zip(weights).collect_vec(), task, builder)?;
        }
        Ok(())
    }
}

/// A suppression matches part of a name. It may have `*` for any text, and `^` and `$` for the name's ends.
fn as_regex(pattern: &str) -> String {
    regex::escape(pattern).replace(r"\*", ".*").replace(r"\^", "^").replace(r"\$", "$")
}
