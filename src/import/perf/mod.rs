//! Replays a perf.data file: follows processes and their mappings, and turns each sample's addresses into locations.

mod deferred;
mod events;
mod jit;
mod known_stacks;
mod losses;
mod memory;
mod off_cpu;
mod ranges;
mod sources;
mod stacks;
mod summary;
mod tasks;
mod timing;

use std::borrow::Borrow;
use std::fs::File;

use anyhow::{Context as _, Result, ensure};

use super::simpleperf::Device;
use super::{Context, Input, TimedPart};
use crate::format::bytes::Cursor;
use crate::format::perf::{self, Header, KeptRecord, Record, RecordKind, Sample};
use crate::model::{DiagnosticKind, Metadata, ProfileBuilder, Stack};
use deferred::Deferred;
use events::Events;
use known_stacks::KnownStacks;
use losses::Losses;
use memory::Memory;
use off_cpu::{OffCpu, Switch};
pub use ranges::RangeMap;
use stacks::Walker;
use summary::{SampleSummary, parse_sample};
use tasks::Tasks;
use timing::Clock;
pub use timing::ThreadState;

struct Replay<'a, 'b> {
    builder: &'a mut ProfileBuilder<'b>,
    events: Events,
    tasks: Tasks,
    memory: Memory<'a>,
    walker: Walker,
    known_stacks: KnownStacks,
    losses: Losses,
    off_cpu: OffCpu,
    clock: Clock,
    deferred: Deferred,
    timed: TimedPart,
}

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let files = input.members.iter().map(|member| File::open(&member.path)).collect::<Result<Vec<_>, _>>()?;
    let mut header = Header::read(&files[0])?;
    ensure!(
        !header.is_folder_head || files.len() > 1,
        "is only the head of a `perf record --threads` folder, and has no samples; ingest the folder"
    );
    let mut device = Device::new(&mut header, context.simpleperf)?;
    let initial_records = device.as_mut().map(Device::take_initial_records).unwrap_or_default();
    let mut replay = Replay {
        off_cpu: OffCpu::new(&header, device.as_ref().map(Device::traces_off_cpu), context.off_cpu, builder),
        builder,
        events: Events::default(),
        tasks: Tasks::default(),
        memory: Memory::new(input, context.locator, device),
        walker: Walker::default(),
        known_stacks: KnownStacks::default(),
        losses: Losses::default(),
        clock: Clock::default(),
        deferred: Deferred::default(),
        timed: context.timed.clone(),
    };
    let mut rest = &initial_records[..];
    while let Ok(Some((record, size))) = Record::split(rest, header.endian) {
        replay.record(&header, &record)?;
        rest = &rest[size..];
    }
    let (header, outcome) = perf::read(
        header,
        (&files[0], &files[1..]),
        context.progress,
        SampleSummary::of_plain,
        |header, kept, plain| replay.plain_sample_or_record(header, kept, plain.as_ref()),
    )?;
    replay.deferred.threads().into_iter().try_for_each(|tid| replay.release(&header, tid, None))?;
    replay.events.finish(&header, replay.builder)?;
    describe(&header, replay.builder.meta());
    replay.builder.meta().timing = replay.clock.timing();
    if let Some(notes) = &header.notes {
        let timing = &mut replay.builder.meta().timing;
        timing.preempted_ns = timing.preempted_ns.filter(|_| notes.sees_preemption);
        if !notes.blind_spots.is_empty() {
            replay.builder.diagnose(
                DiagnosticKind::NotSampled,
                None,
                notes.missed_samples.max(0),
                notes.blind_spots.join(". Also, "),
            );
        }
    }
    replay.memory.finish(&header, replay.builder);
    replay.off_cpu.finish(replay.builder)?;
    replay.losses.report(&header, &outcome, replay.builder)
}

impl Replay<'_, '_> {
    /// Nearly all records are plain samples, and most of those need not be looked at again.
    #[inline]
    fn plain_sample_or_record(
        &mut self,
        header: &Header,
        kept: &KeptRecord,
        plain: Option<&SampleSummary>,
    ) -> Result<()> {
        let Some(summary) = plain else { return self.record(header, &kept.record(header.endian)) };
        self.summarized_sample(header, summary, &[], || {
            parse_sample(header, &kept.record(header.endian))
                .map(|(_, sample)| sample)
                .context("changed while it was read")
        })
    }

    fn record(&mut self, header: &Header, record: &Record<'_>) -> Result<()> {
        match record.parse() {
            Ok(RecordKind::Sample) => return self.sample_or_hold(header, record),
            Ok(RecordKind::DeferredChain { cookie, chain }) => {
                let tid = header.trailer(record).and_then(|trailer| trailer.thread).map_or(-1, |(_, tid)| tid);
                // Each event writes the record, so the same cookie may come again.
                if self.deferred.cookie(tid) == Some(cookie) {
                    return self.release(header, tid, Some(chain));
                }
            }
            Ok(RecordKind::Mmap(mmap)) => self.memory.map(&mmap, header),
            Ok(RecordKind::Comm { pid, tid, name, is_exec }) => {
                self.tasks.rename(pid, tid, &name, is_exec);
                if is_exec {
                    self.memory.clear(pid);
                    self.note(header, record, tid, Some(ThreadState::Running));
                }
            }
            Ok(RecordKind::Fork { task, is_real }) => {
                // Older versions do not mark the records that they make up, but give them no time.
                let is_real = is_real && header.trailer(record).is_none_or(|trailer| trailer.time != Some(0));
                self.tasks.fork(&task, is_real);
                if is_real {
                    self.note(header, record, task.tid, Some(ThreadState::Preempted));
                }
                if is_real && task.pid != task.parent_pid {
                    self.memory.fork(task.parent_pid, task.pid);
                }
            }
            Ok(RecordKind::Exit(task)) => {
                self.release(header, task.tid, None)?;
                self.off_cpu.forget(task.tid);
                self.note(header, record, task.tid, None);
                if let Some(gone) = self.tasks.exit(&task) {
                    self.memory.clear(gone);
                }
            }
            Ok(RecordKind::KernelSymbol { start, length, name }) => self.memory.add_kernel_symbol(start, length, &name),
            Ok(RecordKind::LostRecords(count)) => {
                self.losses.lost_records = self.losses.lost_records.saturating_add(count)
            }
            Ok(RecordKind::LostSamples(count)) => {
                self.losses.lost_samples = self.losses.lost_samples.saturating_add(count)
            }
            Ok(RecordKind::Throttle) => self.losses.throttles += 1,
            Ok(RecordKind::Trace) => self.losses.traces += 1,
            Ok(RecordKind::Other) => match Switch::of(record, header) {
                // A switch must not overtake the sample that gives its wait a stack.
                Some(switch) => match self.deferred.cookie(switch.thread.1) {
                    Some(cookie) => self.deferred.hold(switch.thread.1, cookie, record),
                    None => return self.switch(&switch),
                },
                None => self.memory.device_record(record, header),
            },
            Ok(RecordKind::Unknown) => *self.losses.unknown_kinds.entry(record.kind).or_default() += 1,
            Err(_) => self.losses.malformed += 1,
        }
        Ok(())
    }

    fn note(&mut self, header: &Header, record: &Record<'_>, tid: i32, state: Option<ThreadState>) {
        self.clock.set(tid, state, header.trailer(record).and_then(|trailer| trailer.time).unwrap_or(0));
    }

    fn switch(&mut self, switch: &Switch) -> Result<()> {
        let task = self.tasks.task(Some(switch.thread), None, self.builder);
        // A recording of whole CPUs has no one program to wait.
        self.clock.has_switches |= switch.is_of_task;
        self.clock.set(switch.thread.1, Some(switch.state), switch.time);
        self.off_cpu.switch(switch, task, self.builder)
    }

    fn sample_or_hold(&mut self, header: &Header, record: &Record<'_>) -> Result<()> {
        let Some((index, sample)) = parse_sample(header, record) else {
            self.losses.unreadable_samples += 1;
            return Ok(());
        };
        let (Some(cookie), Some((_, tid))) = (sample.cookie(), sample.thread) else {
            return self.sample(header, index, &sample);
        };
        if self.deferred.cookie(tid) != Some(cookie) {
            self.release(header, tid, None)?;
        }
        let start_ns = &mut self.builder.meta().start_ns;
        *start_ns = start_ns.or(sample.time);
        self.deferred.hold(tid, cookie, record);
        Ok(())
    }

    /// Replays what a thread's records were held back for: `user_part`, or the knowledge that it will not come.
    fn release(&mut self, header: &Header, tid: i32, user_part: Option<Cursor<'_>>) -> Result<()> {
        for held in self.deferred.take(tid) {
            let record = held.record(header.endian);
            if let Some(switch) = Switch::of(&record, header) {
                self.switch(&switch)?;
            } else if let Some((index, mut sample)) = parse_sample(header, &record) {
                user_part.map_or(Ok(()), |chain| sample.complete(chain))?;
                self.sample(header, index, &sample)?;
            }
        }
        Ok(())
    }

    /// `index` is that of the sample's attribute.
    fn sample(&mut self, header: &Header, index: usize, sample: &Sample<'_>) -> Result<()> {
        self.summarized_sample(header, &SampleSummary::new(index, sample), &sample.counters, || Ok(sample))
    }

    /// `whole` is asked for only if the stack is new.
    #[inline]
    fn summarized_sample<'s, Whole: Borrow<Sample<'s>>>(
        &mut self,
        header: &Header,
        sample: &SampleSummary,
        counters: &[(u64, u64)],
        whole: impl FnOnce() -> Result<Whole>,
    ) -> Result<()> {
        let weights = self.events.weights(header, sample, counters, self.builder)?;
        let Some(&(leader, _)) = weights.first() else { return Ok(()) };
        self.losses.has_samples = true;
        if !self.timed.holds(sample.time) {
            return Ok(());
        }
        let attribute = &header.attributes[sample.attribute];
        let task = self.tasks.task(sample.thread, sample.cpu, self.builder);
        let mut space = self.memory.space(sample, header, self.builder);
        let stack = match self.known_stacks.get(sample.chain, leader, space.generation()) {
            Some(known) => known,
            None => {
                let whole = whole()?;
                let (frames, ending) = self.walker.walk(whole.borrow(), attribute, &mut space);
                if !attribute.has_lbr_stack() {
                    stacks::count_branches(whole.borrow(), leader, &mut space)?;
                }
                let callers = self.builder.chain(&frames[1..]);
                let stack = self.builder.stack(Stack { event: leader, leaf: frames[0], callers, ending });
                self.known_stacks.add(stack, ending);
                stack
            }
        };
        for &(event, weight) in weights {
            let index = if event == leader {
                stack
            } else {
                self.builder.stack(Stack { event, ..self.builder.stack_at(stack) })
            };
            self.builder.sample(index, task, sample.time, self.timed.scaled(weight))?;
            self.memory.note_sample(stack, self.builder);
        }
        if let Some(((_, tid), time)) = sample.thread.zip(sample.time).filter(|_| !attribute.is_off_cpu()) {
            self.clock.set(tid, Some(ThreadState::Running), time);
            self.off_cpu.sample(header, sample.attribute, (tid, time), (stack, task), self.builder)?;
        }
        Ok(())
    }
}

fn describe(header: &Header, meta: &mut Metadata) {
    meta.format = "perf.data".to_owned();
    meta.recorder = header.notes.as_ref().map(|notes| notes.recorder.clone());
    meta.host.clone_from(&header.host);
    meta.arch.clone_from(&header.arch);
    meta.command.clone_from(&header.command);
    let clock = match header.attributes.first().and_then(|attribute| attribute.clock_id) {
        None => "perf",
        Some(libc::CLOCK_REALTIME) => "realtime",
        Some(libc::CLOCK_MONOTONIC) => "monotonic",
        Some(libc::CLOCK_MONOTONIC_RAW) => "monotonic_raw",
        Some(libc::CLOCK_BOOTTIME) => "boottime",
        Some(_) => "other",
    };
    meta.clock = Some(clock.to_owned());
    meta.recorded_at = header.clock_reference.and_then(|(since_1970, on_clock)| {
        let start = i128::from(since_1970) + i128::from(meta.start_ns.unwrap_or(on_clock)) - i128::from(on_clock);
        jiff::Timestamp::from_nanosecond(start).ok()
    });
}
