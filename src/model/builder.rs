//! Builds a profile: interns its parts, checks its limits, and passes samples on in batches.

use std::hash::{Hash, Hasher};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;

use super::event::make_names_unique;
use super::profile::*;
use super::{Diagnostic, DiagnosticKind, Direction, Event, Interner, Map, ModuleRef, interrupt, limits};

const BATCH: usize = 8192;

type Tally<K, V> = IndexMap<K, V, foldhash::fast::RandomState>;

pub struct ProfileBuilder<'a> {
    profile: Profile,
    modules: Interner<ModuleRef>,
    revisions: Vec<(ModuleIndex, ModuleRef)>,
    locations: Interner<Location>,
    chains: Interner<Box<[LocationIndex]>>,
    stacks: Tally<Stack, Cost>,
    tasks: Interner<Task>,
    label_sets: Interner<Vec<SampleLabel>>,
    buckets: Tally<Bucket, Cost>,
    arcs: Tally<CodeArc, ArcCost>,
    diagnostics: Tally<(DiagnosticKind, Option<String>), (i64, String)>,
    /// For each event, the sum of absolute weights. While it fits an `i64`, no other sum of them can overflow.
    magnitudes: Vec<i64>,
    /// That of all events' samples, those of `batch` included.
    all_magnitudes: i64,
    arc_magnitude: i64,
    /// By the event that each was set apart from.
    idle_events: Map<EventIndex, EventIndex>,
    /// How many frames the chains hold.
    chain_frames: usize,
    batch: Vec<Sample>,
    sink: &'a mut (dyn FnMut(Vec<Sample>) -> Result<()> + Send),
}

impl<'a> ProfileBuilder<'a> {
    pub fn new(sink: &'a mut (dyn FnMut(Vec<Sample>) -> Result<()> + Send)) -> Self {
        Self {
            profile: Profile::default(),
            modules: Interner::default(),
            revisions: Vec::new(),
            locations: Interner::default(),
            chains: Interner::default(),
            stacks: Tally::default(),
            tasks: Interner::default(),
            label_sets: Interner::default(),
            buckets: Tally::default(),
            arcs: Tally::default(),
            diagnostics: Tally::default(),
            magnitudes: Vec::new(),
            all_magnitudes: 0,
            arc_magnitude: 0,
            idle_events: Map::default(),
            chain_frames: 0,
            batch: Vec::new(),
            sink,
        }
    }

    pub fn meta(&mut self) -> &mut Metadata {
        &mut self.profile.meta
    }

    /// Adds an event. Names that collide are qualified when the profile is finished.
    pub fn event(&mut self, event: Event) -> Result<EventIndex> {
        ensure!(self.magnitudes.len() < limits::EVENTS, "has more than {} events", limits::EVENTS);
        self.profile.events.push(event);
        self.profile.task_costs.push(Vec::new());
        self.magnitudes.push(0);
        Ok(EventIndex::new(self.magnitudes.len() - 1))
    }

    /// The event for what `event` measured while a thread was idle. It is no cost, and so is kept apart.
    pub fn idle_event(&mut self, event: EventIndex) -> Result<EventIndex> {
        if let Some(&known) = self.idle_events.get(&event) {
            return Ok(known);
        }
        let mut idle = Event { is_default: false, ..self.profile.events[event.index()].clone() };
        idle.name = if self.profile.events.len() == 1 {
            Event::IDLE.to_owned()
        } else {
            format!("{}-{}", Event::IDLE, idle.name)
        };
        (idle.raw_name, idle.quantity.direction) = (idle.name.clone(), Direction::Neutral);
        let index = self.event(idle)?;
        self.idle_events.insert(event, index);
        Ok(index)
    }

    /// Whether an event has had a bucket with any cost so far.
    pub fn has_weight(&self, event: EventIndex) -> bool {
        self.magnitudes[event.index()] > 0
    }

    pub fn event_mut(&mut self, event: EventIndex) -> &mut Event {
        &mut self.profile.events[event.index()]
    }

    /// Add only modules that a location will use: each one is looked for and stored.
    pub fn module(&mut self, module: ModuleRef) -> ModuleIndex {
        ModuleIndex::new(self.modules.insert_full(module).0)
    }

    /// Replaces a module's description with what was learnt after it was added.
    pub fn revise_module(&mut self, index: ModuleIndex, module: ModuleRef) {
        self.revisions.push((index, module));
    }

    pub fn location(&mut self, module: ModuleIndex, position: Position) -> LocationIndex {
        LocationIndex::new(self.locations.insert_full(Location { module, position }).0)
    }

    /// Gives a location the names that the profile has for it, unless it has some already.
    pub fn describe(&mut self, location: LocationIndex, description: impl FnOnce() -> Description) {
        self.profile.descriptions.entry(location).or_insert_with(description);
    }

    /// What the profile calls the function at a location.
    pub fn described_name(&self, location: LocationIndex) -> Option<&str> {
        Some(&self.profile.descriptions.get(&location)?.frames.last()?.name)
    }

    /// A location that has names and no address.
    pub fn described_location(&mut self, module: ModuleIndex, description: Description) -> LocationIndex {
        let mut hasher = xxhash_rust::xxh3::Xxh3::new();
        description.hash(&mut hasher);
        let location = self.location(module, Position::Described(hasher.finish() >> 1));
        self.describe(location, || description);
        location
    }

    /// The location of a sample that lies in no mapping, or has no frame at all.
    pub fn unknown_location(&mut self) -> LocationIndex {
        let module = self.module(ModuleRef::unknown());
        self.location(module, Position::Unknown)
    }

    pub fn chain(&mut self, callers: &[LocationIndex]) -> ChainIndex {
        let known = self.chains.get_index_of(callers);
        self.chain_frames += if known.is_none() { callers.len() } else { 0 };
        ChainIndex::new(known.unwrap_or_else(|| self.chains.insert_full(callers.into()).0))
    }

    /// Add only stacks that a sample or bucket will use.
    pub fn stack(&mut self, stack: Stack) -> StackIndex {
        let entry = self.stacks.entry(stack);
        let index = StackIndex::new(entry.index());
        entry.or_default();
        index
    }

    /// The stack of `frames`, innermost first. One that is too deep is cut at its outer end.
    pub fn stack_of(&mut self, event: EventIndex, frames: &[LocationIndex], ending: Ending) -> StackIndex {
        let (frames, ending) = match frames.get(..limits::STACK_DEPTH) {
            Some(inner) if inner.len() < frames.len() => (inner, Ending::FrameLimit),
            _ => (frames, ending),
        };
        let leaf = frames.first().copied().unwrap_or_else(|| self.unknown_location());
        let callers = self.chain(frames.get(1..).unwrap_or_default());
        self.stack(Stack { event, leaf, callers, ending })
    }

    /// The same for a format whose stacks share their callers, so that a small file can stand for countless frames.
    pub fn shared_stack_of(
        &mut self,
        event: EventIndex,
        frames: &[LocationIndex],
        ending: Ending,
    ) -> Result<StackIndex> {
        let stack = self.stack_of(event, frames, ending);
        let limit = limits::CALLER_FRAMES;
        ensure!(self.chain_frames <= limit, "its distinct stacks have more than the limit of {limit} frames");
        Ok(stack)
    }

    pub fn stack_at(&self, index: StackIndex) -> Stack {
        *self.stacks.get_index(index.index()).expect("the index was given out here").0
    }

    pub fn task(&mut self, task: Task) -> TaskIndex {
        TaskIndex::new(self.tasks.insert_full(task).0)
    }

    pub fn label_set(&mut self, mut labels: Vec<SampleLabel>) -> Option<LabelSetIndex> {
        labels.sort();
        (!labels.is_empty()).then(|| LabelSetIndex::new(self.label_sets.insert_full(labels).0))
    }

    /// Adds a sample at `clock_ns` on the recording's clock. The run starts with the first such
    /// time, unless `Metadata::start_ns` was set before.
    #[inline]
    pub fn sample(&mut self, stack: StackIndex, task: TaskIndex, clock_ns: Option<u64>, weight: i64) -> Result<()> {
        let time_ns = clock_ns.map(|now| {
            let start = *self.profile.meta.start_ns.get_or_insert(now);
            i64::try_from(now.saturating_sub(start)).unwrap_or(i64::MAX)
        });
        self.batch.push(Sample { stack, task, time_ns, weight });
        // An overflow is reported at the sample that causes it.
        self.all_magnitudes = self.all_magnitudes.saturating_add(weight.saturating_abs().max(1));
        if self.batch.len() == BATCH || self.all_magnitudes == i64::MAX {
            self.pass_batch_on()?;
        }
        Ok(())
    }

    /// Samples are charged in batches, as the processor can then fetch the costs of many stacks from memory at once.
    fn pass_batch_on(&mut self) -> Result<()> {
        interrupt::check()?;
        let capacity = self.batch.len();
        let batch = std::mem::replace(&mut self.batch, Vec::with_capacity(capacity));
        batch.iter().try_for_each(|sample| {
            self.charge(sample.stack, sample.task, Cost { samples: 1, weight: sample.weight })
        })?;
        (self.sink)(batch)
    }

    /// Adds a count of a histogram, whose stack is a bare leaf.
    pub fn bucket(&mut self, stack: StackIndex, task: TaskIndex, cost: Cost) -> Result<()> {
        self.charge(stack, task, cost)?;
        *self.buckets.entry(Bucket { stack, task }).or_default() += cost;
        Ok(())
    }

    pub fn arc(&mut self, arc: CodeArc, cost: ArcCost) -> Result<()> {
        grow(&mut self.arc_magnitude, cost.count.max(cost.weight))?;
        let sum = self.arcs.entry(arc).or_default();
        sum.count += cost.count;
        sum.weight += cost.weight;
        sum.mispredicted += cost.mispredicted;
        Ok(())
    }

    /// Counts a loss. Counts of one kind and module add up, and keep the first message.
    pub fn diagnose(&mut self, kind: DiagnosticKind, module: Option<&str>, count: i64, message: impl Into<String>) {
        let entry = self.diagnostics.entry((kind, module.map(str::to_owned)));
        let (sum, _) = entry.or_insert_with(|| (0, message.into()));
        *sum = sum.saturating_add(count);
    }

    #[inline]
    fn charge(&mut self, stack: StackIndex, task: TaskIndex, cost: Cost) -> Result<()> {
        let (stack, stack_cost) = self.stacks.get_index_mut(stack.index()).context("no such stack")?;
        let event = stack.event.index();
        grow(&mut self.magnitudes[event], cost.weight.saturating_abs().max(cost.samples))?;
        *stack_cost += cost;
        let by_task = &mut self.profile.task_costs[event];
        if by_task.len() <= task.index() {
            by_task.resize(task.index() + 1, Cost::default());
        }
        by_task[task.index()] += cost;
        Ok(())
    }

    pub fn finish(mut self) -> Result<Profile> {
        self.pass_batch_on()?;
        let (stacks, stack_costs) = self.stacks.into_iter().unzip();
        let diagnostics = self.diagnostics.into_iter();
        let diagnostics =
            diagnostics.map(|((kind, module), (count, message))| Diagnostic { kind, module, count, message });
        let mut profile = Profile {
            modules: self.modules.into_iter().collect(),
            locations: self.locations.into_iter().collect(),
            chains: self.chains.into_iter().collect(),
            stacks,
            stack_costs,
            tasks: self.tasks.into_iter().collect(),
            label_sets: self.label_sets.into_iter().collect(),
            buckets: self.buckets.into_iter().collect(),
            arcs: self.arcs.into_iter().collect(),
            diagnostics: diagnostics.collect(),
            ..self.profile
        };
        for (index, module) in self.revisions {
            profile.modules[index.index()] = module;
        }
        profile.diagnostics.iter_mut().for_each(|found| found.drop_advice_taken(profile.meta.command.as_deref()));
        make_names_unique(&mut profile.events);
        Ok(profile)
    }
}

#[inline]
fn grow(magnitude: &mut i64, by: i64) -> Result<()> {
    *magnitude = magnitude.checked_add(by).context("the weights overflow a 64-bit integer")?;
    Ok(())
}
