//! Adds up sampled runs or histograms. Each sample stays one sample, and its weight is multiplied.

use std::sync::mpsc;

use anyhow::{Context, Result};
use itertools::Itertools;
use rusqlite::Connection;

use super::{Input, plan};
use crate::jobs::derive;
use crate::model::facts::ModuleId;
use crate::model::*;
use crate::store::modules::RunModule;
use crate::store::profile::{self, SampleWriter, StoredRun};
use crate::store::runs::{self, RunId};

pub fn fill(connection: &Connection, run: RunId, inputs: &[Input<'_>]) -> Result<()> {
    let events = plan::common_events(connection, inputs)?;
    let mut writer = SampleWriter::new(connection, run)?;
    // Samples reach the writer through a channel, because the builder's sink must be `Send` and cannot hold the
    // connection.
    let (sender, batches) = mpsc::channel();
    let mut send = move |batch: Vec<Sample>| Ok(sender.send(batch)?);
    let mut write_batches = || batches.try_iter().try_for_each(|batch| writer.write(&batch));
    let mut sum = Sum { builder: ProfileBuilder::new(&mut send), links: Vec::new(), modules: Map::default() };
    sum.builder.meta().start_ns = Some(0);
    events.iter().try_for_each(|event| sum.builder.event(event.clone()).map(drop))?;
    for input in inputs {
        let added = sum.add(connection, input, &events, &mut write_batches);
        added.with_context(|| format!("{} times {}", input.name, input.factor))?;
    }
    let Sum { builder, links, .. } = sum;
    let mut profile = Profile { meta: plan::metadata(inputs), ..builder.finish()? };
    write_batches()?;
    profile.diagnostics.retain(|found| found.kind != DiagnosticKind::NoSamples || profile.stacks.is_empty());
    writer.finish(&profile)?;
    profile::save_recorded(connection, run, &profile)?;
    let scopes: Vec<_> = inputs.iter().map(|input| profile::epm_scope(connection, input.run)).try_collect()?;
    derive::from_stored(connection, run, &profile, links, scopes.into_iter().min().unwrap_or_default())
}

struct Sum<'a> {
    builder: ProfileBuilder<'a>,
    /// One for each of the builder's modules.
    links: Vec<RunModule>,
    modules: Map<ModuleId, ModuleIndex>,
}

impl Sum<'_> {
    fn add(
        &mut self,
        connection: &Connection,
        input: &Input<'_>,
        common: &[Event],
        after_sample: &mut dyn FnMut() -> Result<()>,
    ) -> Result<()> {
        let StoredRun { profile, modules, .. } = profile::load(connection, input.run)?;
        let scaled = |weight: i64| weight.checked_mul(input.factor).context("the weights overflow a 64-bit integer");
        let sources = common.iter().map(|event| plan::counterpart(event, &profile.events)).collect_vec();
        let kept = |own: usize| sources.iter().position(|source| *source == Some(own)).map(EventIndex::new);
        let events = (0..profile.events.len()).map(kept).collect_vec();
        self.add_diagnostics(&profile, &events);
        let tasks = profile.tasks.iter().map(|task| self.task(task, &profile)).collect_vec();

        // Only what the kept events use is carried over.
        let mut locations = vec![None; profile.locations.len()];
        let mut location = |sum: &mut Self, index: LocationIndex| {
            *locations[index.index()].get_or_insert_with(|| sum.location(&profile.locations[index.index()], &modules))
        };
        let mut chains = vec![None; profile.chains.len()];
        let stack = |stack: &Stack| {
            let (event, leaf) = (events[stack.event.index()]?, location(self, stack.leaf));
            let callers = *chains[stack.callers.index()].get_or_insert_with(|| {
                let callers = profile.chains[stack.callers.index()].iter().map(|&at| location(self, at)).collect_vec();
                self.builder.chain(&callers)
            });
            Some(self.builder.stack(Stack { event, leaf, callers, ending: stack.ending }))
        };
        let stacks = profile.stacks.iter().map(stack).collect_vec();

        for (arc, cost) in &profile.arcs {
            let Some(event) = events[arc.event.index()] else { continue };
            let (from, to) = (location(self, arc.from), location(self, arc.to));
            let arc = CodeArc { kind: arc.kind, event, from, to, task: arc.task.map(|task| tasks[task.index()]) };
            self.builder.arc(arc, ArcCost { weight: scaled(cost.weight)?, ..*cost })?;
        }
        for (Bucket { stack, task }, cost) in &profile.buckets {
            let Some(stack) = stacks[stack.index()] else { continue };
            self.builder.bucket(stack, tasks[task.index()], Cost { weight: scaled(cost.weight)?, ..*cost })?;
        }
        let ranges = runs::ranges(connection, input.run)?;
        profile::for_each_sample(connection, &ranges, |Sample { stack, task, time_ns, weight }| {
            let Some(stack) = stacks[stack.index()] else { return Ok(()) };
            self.builder.sample(stack, tasks[task.index()], time_ns.map(i64::cast_unsigned), scaled(weight)?)?;
            after_sample()
        })
    }

    fn add_diagnostics(&mut self, profile: &Profile, kept: &[Option<EventIndex>]) {
        for (cost, _) in
            profile.event_costs().into_iter().zip(kept).filter(|(cost, kept)| kept.is_none() && cost.samples > 0)
        {
            let message = "events that only some of the merged runs have were left out";
            self.builder.diagnose(DiagnosticKind::DroppedSamples, None, cost.samples, message);
        }
        for Diagnostic { kind, module, count, message } in &profile.diagnostics {
            self.builder.diagnose(*kind, module.as_deref(), *count, message);
        }
    }

    fn task(&mut self, task: &Task, profile: &Profile) -> TaskIndex {
        let labels = task.labels.and_then(|set| self.builder.label_set(profile.label_sets[set.index()].clone()));
        self.builder.task(Task { labels, ..task.clone() })
    }

    /// Copies a location into the sum. Modules that resolved to the same stored binary become one, even if their
    /// recordings described them differently.
    fn location(&mut self, location: &Location, modules: &[RunModule]) -> LocationIndex {
        let link = &modules[location.module.index()];
        let module = *self.modules.entry(link.module).or_insert_with(|| {
            let index = self.builder.module(ModuleRef { instance: self.links.len() as u64, ..link.recorded.clone() });
            self.builder.revise_module(index, link.recorded.clone());
            self.links.push(link.clone());
            index
        });
        let warnings = &mut self.links[module.index()].warnings;
        for warning in &link.warnings {
            if warnings.iter().all(|known| known.kind != warning.kind) {
                warnings.push(warning.clone());
            }
        }
        self.builder.location(module, location.position.clone())
    }
}
