//! The one shape that every sampled format becomes. Samples stream past; the rest is held here.

use std::borrow::Cow;
use std::ops::AddAssign;
use std::sync::Arc;

use super::{Address, Diagnostic, Event, FileOffset, Map, ModuleRef, counters, index_type, runtime};

index_type!(EventIndex, ModuleIndex, LocationIndex, ChainIndex, StackIndex, TaskIndex, LabelSetIndex);

const PAGE: u64 = 4096;

#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub meta: Metadata,
    pub events: Vec<Event>,
    pub modules: Vec<ModuleRef>,
    pub locations: Vec<Location>,
    /// What the profile itself says about some locations.
    pub descriptions: Map<LocationIndex, Description>,
    /// Lists of callers, innermost first.
    pub chains: Vec<Box<[LocationIndex]>>,
    pub stacks: Vec<Stack>,
    /// One for each stack.
    pub stack_costs: Vec<Cost>,
    pub tasks: Vec<Task>,
    /// By event, then by task. The inner lists may be shorter than `tasks`.
    pub task_costs: Vec<Vec<Cost>>,
    pub label_sets: Vec<Vec<SampleLabel>>,
    /// A histogram's stand-in for samples.
    pub buckets: Vec<(Bucket, Cost)>,
    pub arcs: Vec<(CodeArc, ArcCost)>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Profile {
    /// Each event's samples and weight.
    pub fn event_costs(&self) -> Vec<Cost> {
        let mut costs = vec![Cost::default(); self.events.len()];
        for (stack, cost) in self.stacks.iter().zip(&self.stack_costs) {
            costs[stack.event.index()] += *cost;
        }
        costs
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// The value of `runs.format`.
    pub format: String,
    pub recorded_at: Option<jiff::Timestamp>,
    pub host: Option<String>,
    pub arch: Option<String>,
    pub command: Option<String>,
    pub partial: bool,
    /// The name of the samples' clock, such as `monotonic`.
    pub clock: Option<String>,
    /// What that clock read at the run's start.
    pub start_ns: Option<u64>,
    /// Counts without samples or whole stacks.
    pub histogram: bool,
    /// Its samples and stacks were dropped, and only its sums are left.
    pub is_thinned: bool,
    /// What was measured, where `command` does not say it.
    pub benchmark: Option<String>,
    /// `--host`, where it was given. It then names the testbed, which is otherwise the architecture.
    pub given_host: Option<String>,
    /// Which of our own recorders took the samples.
    pub recorder: Option<String>,
    /// It was stored with `--no-source`, and shows no source text.
    pub no_source: bool,
    pub timing: Timing,
}

impl Metadata {
    pub fn has_only_counters(&self) -> bool {
        [counters::PERF_STAT, counters::SAR].contains(&self.format.as_str())
    }

    /// Whether it is a histogram whose calls each come with all the cost below them, so that totals can be added up.
    pub fn has_call_costs(&self) -> bool {
        self.format == "callgrind"
    }
}

/// A run's times in nanoseconds, each if it is known. The `runs` relation describes them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timing {
    pub duration_ns: Option<i64>,
    pub blocked_ns: Option<i64>,
    pub preempted_ns: Option<i64>,
    pub cpu_ns: Option<i64>,
}

/// A place in a module, as exactly as the profile gives it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Position {
    Offset(FileOffset),
    Address(Address),
    /// Bytes past the start of a symbol, named raw or demangled.
    Symbol {
        name: Arc<str>,
        offset: u64,
    },
    /// No place at all, only a description, of which this is the hash.
    Described(u64),
    Unknown,
}

impl Position {
    /// The name that a `Symbol` position has for the start of its binary in memory.
    pub const IMAGE_START: &str = "[image]";

    pub fn in_image(offset: u64) -> Self {
        Self::Symbol { name: Self::IMAGE_START.into(), offset }
    }

    /// Bytes past one of several symbols of that name. Where `start` lies within its page tells which, and that is
    /// the same for a file offset, an ELF address and a run-time address.
    pub fn past_one_of(name: &str, start: u64, offset: u64) -> Self {
        Self::Symbol { name: format!("{name}\n{}", start % PAGE).into(), offset }
    }

    /// The name in a `Symbol` position, and a test of whether a symbol's start may be the one meant.
    pub fn split_name(name: &str) -> (&str, impl Fn(Address) -> bool) {
        let split = name.rsplit_once('\n').and_then(|(name, start)| Some((name, start.parse::<u64>().ok()?)));
        (split.map_or(name, |(name, _)| name), move |start| split.is_some_and(|(_, meant)| start.0 % PAGE == meant))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    pub module: ModuleIndex,
    pub position: Position,
}

/// Names that come with the profile. A binary that is found overrules them if it says as much.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Description {
    /// Innermost first. The last is the symbol that ran; the others were inlined into it.
    pub frames: Vec<DescribedFrame>,
    /// The location's ELF address, if the profile has enough to work it out.
    pub address: Option<Address>,
    /// The start and size of the symbol.
    pub symbol: Option<(Address, u64)>,
}

impl Description {
    pub fn of_symbol(name: &str) -> Self {
        let frame = DescribedFrame { name: name.to_owned(), ..DescribedFrame::default() };
        Self { frames: vec![frame], ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DescribedFrame {
    /// Raw or demangled.
    pub name: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub column: Option<u32>,
    pub decl_file: Option<String>,
    pub decl_line: Option<u32>,
    pub decl_column: Option<u32>,
}

impl DescribedFrame {
    /// Fills what the frame lacks from the position that a runtime put in its name.
    pub fn with_position_in_name(&self) -> Cow<'_, Self> {
        let named = runtime::Frame::parse(&self.name);
        let is_anonymous = runtime::is_anonymous(&named.name);
        if named.file.is_none() && !is_anonymous {
            return Cow::Borrowed(self);
        }
        let mut frame = self.clone();
        let file = named.file.map(Cow::into_owned);
        if self.file.is_none() || self.line.is_none() {
            (frame.file, frame.line, frame.column) = (self.file.clone().or(file.clone()), named.line, named.column);
        }
        frame.decl_file = frame.decl_file.or(file);
        if frame.decl_line.is_none() && named.is_at_start {
            (frame.decl_line, frame.decl_column) = (named.line, named.column);
        } else if frame.decl_line.is_none() && is_anonymous && !named.name.starts_with("block ") {
            // Python's anonymous functions are expressions, which mostly have one line. Ruby's blocks have many.
            frame.decl_line = frame.line.filter(|_| !named.name.ends_with('}'));
        }
        Cow::Owned(frame)
    }
}

/// Why a stack has no further callers. The numbers are the ids of `_endings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Ending {
    Complete = 0,
    NotRecorded = 1,
    FrameLimit = 2,
    StackBytes = 3,
    UnmappedAddress = 4,
    NoUnwindInfo = 5,
    /// The format does not say.
    Unknown = 6,
    /// The walk along frame pointers stopped in code that keeps none.
    NoFramePointer = 7,
}

impl Ending {
    pub const ALL: [Self; 8] = [
        Self::Complete,
        Self::NotRecorded,
        Self::FrameLimit,
        Self::StackBytes,
        Self::UnmappedAddress,
        Self::NoUnwindInfo,
        Self::Unknown,
        Self::NoFramePointer,
    ];
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stack {
    pub event: EventIndex,
    pub leaf: LocationIndex,
    pub callers: ChainIndex,
    pub ending: Ending,
}

/// Who ran, where: what samples share besides their stack.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: Option<i32>,
    pub tid: Option<i32>,
    pub comm: Option<Arc<str>>,
    /// The name of the thread whose tid is the pid.
    pub process: Option<Arc<str>>,
    pub cpu: Option<u32>,
    pub labels: Option<LabelSetIndex>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SampleLabel {
    pub key: String,
    pub value: Option<String>,
    pub number: Option<i64>,
    pub unit: Option<String>,
}

impl SampleLabel {
    pub fn text(&self) -> String {
        self.value.clone().or_else(|| Some(self.number?.to_string())).unwrap_or_default()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Sample {
    pub stack: StackIndex,
    pub task: TaskIndex,
    /// Since the run's start.
    pub time_ns: Option<i64>,
    pub weight: i64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    pub samples: i64,
    pub weight: i64,
}

/// The builder bounds each event's absolute weight, so no sum of its costs overflows.
impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        self.weight += other.weight;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Bucket {
    pub stack: StackIndex,
    pub task: TaskIndex,
}

/// A pair of places that the recorder counted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CodeArc {
    pub kind: ArcKind,
    pub event: EventIndex,
    pub from: LocationIndex,
    pub to: LocationIndex,
    pub task: Option<TaskIndex>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ArcKind {
    /// A histogram's caller and callee.
    Call,
    /// A taken branch.
    Branch,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ArcCost {
    pub count: i64,
    pub weight: i64,
    pub mispredicted: i64,
}
