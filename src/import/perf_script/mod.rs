//! `perf script` text: its samples, threads and events.

mod stacks;

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context as _, Result};

use super::{Context, Input, folded};
use crate::format::perf::NO_TIME;
use crate::format::perf_script::{Header, Layout, Parser, Sample, Text};
use crate::format::text::Lines;
use crate::model::{DiagnosticKind, Event, EventIndex, Map, ProfileBuilder, StackMethod, Task, TaskIndex, Unit};
use stacks::Stacks;

/// Lines between two reports of progress.
const PROGRESS_LINES: u64 = 4096;

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let path = &input.file().path;
    let layout = Layout::survey(Lines::new(File::open(path)?)?)?;
    let mut replay = Replay::default();
    let mut parser = Parser::new(layout, |text: &Text, sample: Sample<'_>| replay.sample(text, &sample, builder));
    let mut lines = Lines::new(File::open(path)?)?;
    let mut unreported = 0;
    while let Some(line) = lines.next()? {
        parser.line(&line)?;
        unreported += line.bytes.len() as u64 + 1;
        if line.number % PROGRESS_LINES == 0 {
            (context.progress)(std::mem::take(&mut unreported));
        }
    }
    let Text { notes, rejected, .. } = parser.finish()?;
    folded::report(&rejected, "part of a sample", builder);
    if notes.lost > 0 {
        let lost = i64::try_from(notes.lost).unwrap_or(i64::MAX);
        builder.diagnose(
            DiagnosticKind::LostSamples,
            None,
            lost,
            "the kernel dropped samples; record with a larger -m",
        );
    }
    let meta = builder.meta();
    meta.format = "perf-script".to_owned();
    (meta.host, meta.arch, meta.command) = (notes.host, notes.arch, notes.command);
    (meta.clock, meta.recorded_at) = (notes.clock, notes.recorded_at);
    Ok(())
}

#[derive(Default)]
struct Replay {
    stacks: Stacks,
    events: Map<String, EventIndex>,
    threads: Threads,
}

impl Replay {
    fn sample(&mut self, text: &Text, sample: &Sample<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        let header = &sample.header;
        let event = self.event(text, header, builder)?;
        if sample.is_chain {
            builder.event_mut(event).stack_method = StackMethod::Recorder;
        }
        let stack = self.stacks.stack(text, sample, event, builder);
        let task = self.threads.task(header, builder);
        let weight = i64::try_from(header.period.unwrap_or(1)).ok().context("a period overflows a 64-bit integer")?;
        builder.sample(stack, task, header.time_ns.filter(|&time| time < NO_TIME), weight)
    }

    fn event(&mut self, text: &Text, header: &Header<'_>, builder: &mut ProfileBuilder<'_>) -> Result<EventIndex> {
        let only_recorded = if let [only] = &text.notes.events[..] { only } else { "samples" };
        let name = header.event.unwrap_or(only_recorded);
        if let Some(&known) = self.events.get(name) {
            return Ok(known);
        }
        let mut event = Event::from_perf_name(name, StackMethod::None);
        if header.period.is_none() {
            event.quantity.unit = Unit::Count;
        }
        let index = builder.event(event)?;
        self.events.insert(name.to_owned(), index);
        Ok(index)
    }
}

#[derive(Default)]
struct Threads {
    names: Map<i32, Arc<str>>,
}

impl Threads {
    fn task(&mut self, header: &Header<'_>, builder: &mut ProfileBuilder<'_>) -> TaskIndex {
        let Header { pid, tid, cpu, .. } = *header;
        let comm = header.comm.map(|comm| {
            let name = self.names.entry(tid.unwrap_or(-1)).or_insert_with(|| comm.into());
            if **name != *comm {
                *name = comm.into();
            }
            name.clone()
        });
        let process = pid.and_then(|pid| self.names.get(&pid).cloned());
        builder.task(Task { pid, tid, comm, process, cpu, labels: None })
    }
}
