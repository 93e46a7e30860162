//! Builds the profile of the samples that pass. Each distinct task, chain and stack is judged once.

use anyhow::{Result, ensure};

use super::frames::{self, Matching};
use super::losses::Losses;
use super::rules::Filter;
use super::stage::Stage;
use crate::model::{
    ArcKind, ChainIndex, CodeArc, LocationIndex, Map, Profile, ProfileBuilder, Sample, Stack, StackIndex, Task,
    TaskIndex,
};
use crate::store::profile::StoredRun;

pub struct FilteredRun {
    /// It has the stored run's locations, under the same indexes.
    pub profile: Profile,
    pub samples: Vec<Vec<Sample>>,
    pub losses: Losses,
}

type Visit<'a> = &'a mut dyn FnMut(Sample) -> Result<()>;

pub fn sift(
    filter: &Filter,
    run: &StoredRun,
    each_sample: impl FnOnce(Visit<'_>) -> Result<()>,
) -> Result<FilteredRun> {
    let (whole, mut samples) = (&run.profile, Vec::new());
    let mut sink = |batch| {
        samples.push(batch);
        Ok(())
    };
    let mut sieve = Sieve::new(filter, run, ProfileBuilder::new(&mut sink))?;
    each_sample(&mut |sample| sieve.sample(sample))?;
    let has_times = sieve.losses.end_ns.is_some() || whole.stacks.is_empty();
    ensure!(
        has_times || !filter.needs_times(),
        "this {} profile has no times to filter by; `perf record` records them",
        whole.meta.format
    );
    for &(bucket, cost) in &whole.buckets {
        if let Some((stack, task)) = sieve.admit(bucket.stack, bucket.task, None) {
            sieve.builder.bucket(stack, task, cost)?;
        }
    }
    // Branches are summed over all samples, so no share of them can be told.
    for &(arc, cost) in whole.arcs.iter().filter(|(arc, _)| arc.kind == ArcKind::Call) {
        if sieve.is_in_module(arc.to) && arc.task.is_none_or(|task| sieve.task_verdicts[task.index()].is_ok()) {
            let task = arc.task.map(|task| sieve.task(task));
            sieve.builder.arc(CodeArc { task, ..arc }, cost)?;
        }
    }
    let Sieve { builder, losses, .. } = sieve;
    let profile = Profile {
        meta: whole.meta.clone(),
        events: whole.events.clone(),
        modules: whole.modules.clone(),
        locations: whole.locations.clone(),
        label_sets: whole.label_sets.clone(),
        diagnostics: whole.diagnostics.clone(),
        ..builder.finish()?
    };
    Ok(FilteredRun { profile, samples, losses })
}

struct Sieve<'a> {
    filter: &'a Filter,
    run: &'a StoredRun,
    builder: ProfileBuilder<'a>,
    losses: Losses,
    /// By location.
    focused: Vec<Matching>,
    removed: Vec<Matching>,
    /// By binary.
    admitted_binaries: Vec<bool>,
    /// By the stored run's indexes.
    focused_chains: Vec<bool>,
    task_verdicts: Vec<Result<(), Stage>>,
    tasks: Vec<Option<TaskIndex>>,
    stacks: Vec<Option<Result<StackIndex, Stage>>>,
    /// By chain, and whether its first surviving caller became the leaf.
    chains: Map<(ChainIndex, bool), ChainIndex>,
    /// The first thread of each group, by its pattern's position.
    groups: Map<usize, &'a Task>,
}

impl<'a> Sieve<'a> {
    fn new(filter: &'a Filter, run: &'a StoredRun, mut builder: ProfileBuilder<'a>) -> Result<Self> {
        let StoredRun { profile, resolved, .. } = run;
        profile.events.iter().try_for_each(|event| builder.event(event.clone()).map(drop))?;
        // Times stay as they are, counted from the whole run's start.
        builder.meta().start_ns = Some(0);
        let focused = frames::matching(&frames::named(&filter.focus, resolved), resolved);
        let has_focus = |chain: &[LocationIndex]| chain.iter().any(|caller| focused[caller.index()] != Matching::None);
        Ok(Self {
            filter,
            run,
            builder,
            losses: Losses::default(),
            focused_chains: profile.chains.iter().map(|chain| has_focus(chain)).collect(),
            focused,
            removed: frames::matching(&frames::removed(filter, resolved), resolved),
            admitted_binaries: resolved.binaries.iter().map(|facts| filter.admits_module(&facts.module.name)).collect(),
            task_verdicts: profile.tasks.iter().map(|task| filter.check_task(task, profile)).collect(),
            tasks: vec![None; profile.tasks.len()],
            stacks: vec![None; profile.stacks.len()],
            chains: Map::default(),
            groups: Map::default(),
        })
    }

    fn sample(&mut self, sample: Sample) -> Result<()> {
        self.losses.end_ns = self.losses.end_ns.max(sample.time_ns);
        let Some((stack, task)) = self.admit(sample.stack, sample.task, sample.time_ns) else { return Ok(()) };
        self.builder.sample(stack, task, sample.time_ns.map(i64::cast_unsigned), sample.weight)
    }

    /// The new indexes of what passes.
    fn admit(&mut self, stack: StackIndex, task: TaskIndex, time_ns: Option<i64>) -> Option<(StackIndex, TaskIndex)> {
        let profile = &self.run.profile;
        let verdict = self.task_verdicts[task.index()]
            .and_then(|()| self.filter.check_time(time_ns, profile.meta.start_ns, &profile.tasks[task.index()]))
            .and_then(|()| self.stack(stack));
        let stack = verdict.inspect_err(|&stage| self.losses.add(stage)).ok()?;
        Some((stack, self.task(task)))
    }

    fn stack(&mut self, index: StackIndex) -> Result<StackIndex, Stage> {
        let verdict =
            self.stacks[index.index()].unwrap_or_else(|| self.rewrite(self.run.profile.stacks[index.index()]));
        *self.stacks[index.index()].insert(verdict)
    }

    fn rewrite(&mut self, stack: Stack) -> Result<StackIndex, Stage> {
        let has_focus =
            self.focused[stack.leaf.index()] != Matching::None || self.focused_chains[stack.callers.index()];
        Stage::Focus.require(has_focus || self.filter.focus.is_empty())?;
        let survives = |location: &LocationIndex| self.removed[location.index()] != Matching::All;
        let mut callers = self.run.profile.chains[stack.callers.index()].iter().copied().filter(survives);
        let own_leaf = Some(stack.leaf).filter(survives);
        let Some(leaf) = own_leaf.or_else(|| callers.next()) else {
            // A stack with no code of the project's has nobody to bill, and keeps its cost where that was spent.
            Stage::Removal.require(self.filter.only_own_frames)?;
            Stage::Module.require(self.is_in_module(stack.leaf))?;
            let callers = self.builder.chain(&[]);
            return Ok(self.builder.stack(Stack { callers, ..stack }));
        };
        Stage::Module.require(self.is_in_module(leaf))?;
        let chain = self.chains.entry((stack.callers, own_leaf.is_none()));
        let callers = *chain.or_insert_with(|| self.builder.chain(&callers.collect::<Vec<_>>()));
        Ok(self.builder.stack(Stack { leaf, callers, ..stack }))
    }

    fn is_in_module(&self, location: LocationIndex) -> bool {
        self.admitted_binaries[self.run.resolved.place(location).0]
    }

    fn task(&mut self, index: TaskIndex) -> TaskIndex {
        *self.tasks[index.index()].get_or_insert_with(|| {
            let task = &self.run.profile.tasks[index.index()];
            let mut patterns = self.filter.thread_groups.iter().enumerate();
            let group = task.comm.as_deref().and_then(|name| patterns.find(|(_, pattern)| pattern.is_all_of(name)));
            self.builder.task(match group {
                Some((position, pattern)) => {
                    let first = *self.groups.entry(position).or_insert(task);
                    Task { comm: Some(pattern.text().into()), cpu: task.cpu, labels: task.labels, ..first.clone() }
                }
                None => task.clone(),
            })
        })
    }
}
