//! The derived event `off-cpu`: how long each thread stayed off its CPU, billed to the stack that it left with.

use anyhow::Result;

use super::timing::ThreadState;
use crate::format::perf::{Attribute, Header, Record, kind::SWITCH};
use crate::import::{OffCpuTime, SWITCHES_FOR_TIMING};
use crate::model::{
    DiagnosticKind, Ending, Event, EventIndex, Map, ProfileBuilder, Stack, StackIndex, StackMethod, TaskIndex,
};

const SWITCH_CPU_WIDE: u32 = 15;
const SOFTWARE: u32 = 1;
const CPU_CLOCK: u64 = 0;
const TASK_CLOCK: u64 = 1;
const CONTEXT_SWITCHES: u64 = 3;

#[derive(Clone, Copy, PartialEq)]
enum Rule {
    /// Switch records bound each wait. A sample of the switch, if there is one, gives the stack.
    Perf,
    /// A sample of the switch starts a wait, and any sign of life from the thread ends it.
    Simpleperf,
    Nothing,
}

struct Wait {
    since: u64,
    task: TaskIndex,
    stack: Option<Stack>,
}

pub struct OffCpu {
    rule: Rule,
    wanted: OffCpuTime,
    /// By attribute: whether its samples are taken as a thread leaves its CPU.
    is_switch: Vec<bool>,
    /// By thread id.
    waits: Map<i32, Wait>,
    event: Option<EventIndex>,
    has_seen_switch: bool,
}

/// A record of a thread that leaves or gets a CPU.
pub struct Switch {
    pub thread: (i32, i32),
    pub time: u64,
    /// What the thread is from now on.
    pub state: ThreadState,
    pub is_of_task: bool,
}

impl Switch {
    pub fn of(record: &Record<'_>, header: &Header) -> Option<Self> {
        let trailer = matches!(record.kind, SWITCH | SWITCH_CPU_WIDE).then(|| header.trailer(record))??;
        let state = ThreadState::after_switch(record.misc);
        Some(Self { thread: trailer.thread?, time: trailer.time?, state, is_of_task: record.kind == SWITCH })
    }
}

impl OffCpu {
    /// `simpleperf` is whether such a recording was made with `--trace-offcpu`.
    pub fn new(
        header: &Header,
        simpleperf: Option<bool>,
        wanted: OffCpuTime,
        builder: &mut ProfileBuilder<'_>,
    ) -> Self {
        let is_clock = |first: &Attribute| first.kind == SOFTWARE && [CPU_CLOCK, TASK_CLOCK].contains(&first.config);
        let is_for_timing = header.command.as_ref().is_some_and(|it| it.contains(&SWITCHES_FOR_TIMING.join(" ")));
        let flags = || header.command.iter().flat_map(|command| command.split(' ').take_while(|word| *word != "--"));
        // `--latency` records switches to count the threads that run at once.
        let is_for_latency = flags().any(|flag| flag == "--latency") && !flags().any(|flag| flag == "--switch-events");
        let rule = match simpleperf {
            // Our own recorders write waits as samples.
            None if header.notes.is_some() => Rule::Nothing,
            None if is_for_latency || header.attributes.iter().any(Attribute::is_off_cpu) => Rule::Nothing,
            None if wanted == OffCpuTime::AsRecorded && is_for_timing => Rule::Nothing,
            None => Rule::Perf,
            Some(false) => Rule::Nothing,
            Some(true) if header.attributes.first().is_some_and(is_clock) => Rule::Simpleperf,
            Some(true) => {
                let message = "--trace-offcpu was used without cpu-clock or task-clock, so there is no off-cpu event";
                builder.diagnose(DiagnosticKind::NoOffCpu, None, 0, message);
                Rule::Nothing
            }
        };
        Self { rule, wanted, is_switch: Vec::new(), waits: Map::default(), event: None, has_seen_switch: false }
    }

    pub fn switch(&mut self, switch: &Switch, task: TaskIndex, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        let (_, tid) = switch.thread;
        self.has_seen_switch = true;
        if switch.state == ThreadState::Running {
            return self.end(tid, switch.time, builder);
        } else if switch.state == ThreadState::Preempted && self.wanted == OffCpuTime::Waits {
            self.forget(tid);
            return Ok(());
        }
        // Thread 0 is every CPU's idle loop.
        if self.rule == Rule::Perf && tid > 0 {
            self.waits.entry(tid).or_insert(Wait { since: switch.time, task, stack: None });
        }
        Ok(())
    }

    /// Takes a sample of `attribute`, from thread `tid` at `time`.
    #[inline]
    pub fn sample(
        &mut self,
        header: &Header,
        attribute: usize,
        (tid, time): (i32, u64),
        (stack, task): (StackIndex, TaskIndex),
        builder: &mut ProfileBuilder<'_>,
    ) -> Result<()> {
        if self.rule == Rule::Simpleperf {
            self.end(tid, time, builder)?;
        }
        // A pipe announces its events as it goes.
        self.is_switch.extend(header.attributes[self.is_switch.len()..].iter().map(|attribute| {
            let is_counter = (attribute.kind, attribute.config) == (SOFTWARE, CONTEXT_SWITCHES);
            header.event_name(attribute).starts_with("sched:sched_switch") || (is_counter && self.rule == Rule::Perf)
        }));
        if self.is_switch[attribute] && self.rule != Rule::Nothing && tid > 0 {
            self.waits.insert(tid, Wait { since: time, task, stack: Some(builder.stack_at(stack)) });
        }
        Ok(())
    }

    /// A thread's last switch has no return, and its id may be given to another.
    pub fn forget(&mut self, tid: i32) {
        self.waits.remove(&tid);
    }

    fn end(&mut self, tid: i32, time: u64, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        let Some(Wait { since, task, stack }) = self.waits.remove(&tid) else { return Ok(()) };
        let event = self.event(builder)?;
        let stack = match stack {
            Some(stack) => {
                builder.event_mut(event).stack_method = builder.event_mut(stack.event).stack_method;
                builder.stack(Stack { event, ..stack })
            }
            None => builder.stack_of(event, &[], Ending::NotRecorded),
        };
        let waited = i64::try_from(time.saturating_sub(since)).unwrap_or(i64::MAX);
        builder.sample(stack, task, Some(since), waited.max(1))
    }

    fn event(&mut self, builder: &mut ProfileBuilder<'_>) -> Result<EventIndex> {
        Ok(match self.event {
            Some(event) => event,
            None => *self.event.insert(builder.event(Event::from_perf_name(Event::OFF_CPU, StackMethod::None))?),
        })
    }

    pub fn finish(&mut self, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        // A program that was watched and never waited has an off-CPU time of zero, which a history must show.
        let was_watched = self.has_seen_switch || self.wanted == OffCpuTime::Waits;
        if self.rule == Rule::Simpleperf || self.rule == Rule::Perf && was_watched {
            self.event(builder)?;
        }
        if self.rule == Rule::Simpleperf && !self.waits.is_empty() {
            let message = "waits that outlasted the recording have no off-cpu sample";
            builder.diagnose(DiagnosticKind::NoOffCpu, None, self.waits.len() as i64, message);
        }
        Ok(())
    }
}
