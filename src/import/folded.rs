//! Folded stacks: each line is one sample, weighted by its count.

use std::fs::File;

use anyhow::{Context as _, Result, ensure};

use super::fractions::{Remainder, Rounding};
use super::{Context, Input, markers};
use crate::format::folded::{self, Annotation};
use crate::format::text::{Lines, Rejected};
use crate::model::{
    DescribedFrame, Description, DiagnosticKind, Ending, Event, EvidenceKind, LocationIndex, Map, ModuleKind,
    ModuleRef, ProfileBuilder, Quantity, StackMethod, Task, UNKNOWN, Unit, limits, stable_module_name,
};

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    builder.meta().format = "folded".to_owned();
    let Counts { rounding, differential, austin } = Counts::survey(input)?;
    let quantity = austin.quantity().unwrap_or(Quantity::cost(Unit::Count, EvidenceKind::SCALED));
    let names: &[&str] = if differential { &["before", "after"] } else { &["samples"] };
    let mut columns = Vec::new();
    for name in names {
        let events = rounding.events(Event::new(name, quantity.clone(), StackMethod::Recorder), builder)?;
        columns.push((events, Remainder::default()));
    }
    let (mut frames, mut rejected) = (Frames::default(), Rejected::default());
    let mut lines = Lines::new(File::open(&input.file().path)?)?;
    while let Some(line) = lines.next()? {
        (context.progress)(line.bytes.len() as u64 + 1);
        let text = String::from_utf8_lossy(line.bytes);
        if folded::is_filler(&text) {
            continue;
        }
        // The last digits of a count may be missing where the compression ended early.
        let Some((stack, last)) = folded::split_count(&text).filter(|_| line.ended || !input.cut_short) else {
            rejected.add(&line);
            continue;
        };
        let first = folded::split_count(stack).filter(|_| differential);
        let (pid, tid, stack) = folded::split_task(first.map_or(stack, |(stack, _)| stack));
        let (task, locations) = (builder.task(Task { pid, tid, ..Task::default() }), frames.locations(stack, builder));
        for ((events, remainder), count) in
            columns.iter_mut().zip(first.map(|(_, count)| count).into_iter().chain([last]))
        {
            for &(event, parts) in &*events {
                let weight = count.scaled(parts.ilog10() as usize).with_context(|| format!("line {}", line.number))?;
                let weight = if parts == 1 { weight.saturating_add(remainder.round(count.fraction())) } else { weight };
                let stack = markers::stack_of(event, &locations, Ending::Unknown, builder)?;
                builder.sample(stack, task, None, weight)?;
            }
        }
    }
    rounding.report(builder);
    report(&rejected, "a stack and a count", builder);
    Ok(())
}

/// Counts the lines of a text profile that are not what was `expected`.
pub(super) fn report(rejected: &Rejected, expected: &str, builder: &mut ProfileBuilder<'_>) {
    if rejected.count > 0 {
        let message = format!("lines that are not {expected} were skipped; the first is line {}", rejected.first_line);
        builder.diagnose(DiagnosticKind::RejectedLine, None, rejected.count, message);
    }
    builder.meta().partial |= rejected.cut_short;
}

/// A module that is only a name: no file is looked for.
pub(super) fn named_module(name: &str) -> ModuleRef {
    ModuleRef { name: Some(name.to_owned()), ..ModuleRef::new(ModuleKind::Described, name) }
}

/// What must be known of all counts before the first can be stored.
struct Counts {
    rounding: Rounding,
    /// Whether every line has two counts, as `difffolded.pl` writes them.
    differential: bool,
    austin: AustinHeader,
}

/// The comments that Austin starts its files with. No other writer says what its counts are.
#[derive(Default)]
struct AustinHeader {
    mode: Option<String>,
    interval_us: Option<f64>,
}

impl AustinHeader {
    fn read(&mut self, line: &str) {
        match line.split_once(": ") {
            Some(("# mode", mode)) => self.mode = Some(mode.to_owned()),
            Some(("# interval", interval)) => self.interval_us = interval.parse().ok(),
            _ => {}
        }
    }

    fn quantity(&self) -> Option<Quantity> {
        match self.mode.as_deref()? {
            "wall" | "cpu" => Some(Quantity::cost(Unit::Microseconds, EvidenceKind::scaled_by(self.interval_us?))),
            "memory" => Some(Quantity::cost(Unit::Bytes, EvidenceKind::SCALED)),
            _ => None,
        }
    }
}

impl Counts {
    fn survey(input: &Input) -> Result<Self> {
        let (mut stacks, mut pairs, mut of_last, mut of_both) =
            (0_u64, 0_u64, Rounding::default(), Rounding::default());
        let mut austin = AustinHeader::default();
        let mut lines = Lines::new(File::open(&input.file().path)?)?;
        while let Some(line) = lines.next()? {
            let text = String::from_utf8_lossy(line.bytes);
            let Some((stack, last)) = folded::split_count(&text).filter(|_| !folded::is_filler(&text)) else {
                austin.read(&text);
                continue;
            };
            stacks += 1;
            of_last.see(last.approximately());
            if let Some((_, first)) = folded::split_count(stack) {
                pairs += 1;
                of_both.see(first.approximately());
                of_both.see(last.approximately());
            }
        }
        ensure!(stacks > 0, "is not a profile: no line is a folded stack with a count");
        let differential = stacks > 1 && pairs == stacks;
        Ok(Self { rounding: if differential { of_both } else { of_last }, differential, austin })
    }
}

/// The location of each frame met so far, by its text and that of the frames inlined into it.
#[derive(Default)]
struct Frames(Map<String, LocationIndex>);

impl Frames {
    /// Innermost first.
    fn locations(&mut self, stack: &str, builder: &mut ProfileBuilder<'_>) -> Vec<LocationIndex> {
        let frames: Vec<_> = folded::frames(stack).collect();
        let groups = frames.chunk_by(|_, callee| callee.ends_with("_[i]"));
        groups.rev().take(limits::STACK_DEPTH + 1).map(|group| self.location(group, builder)).collect()
    }

    fn location(&mut self, group: &[&str], builder: &mut ProfileBuilder<'_>) -> LocationIndex {
        let key: std::borrow::Cow<'_, str> = if let [only] = group { (*only).into() } else { group.join(";").into() };
        if let Some(&known) = self.0.get(key.as_ref()) {
            return known;
        }
        let module = match folded::annotated(group[0]).1 {
            Annotation::Kernel => "[kernel]".to_owned(),
            Annotation::Jit => "[jit]".to_owned(),
            Annotation::Module(path) => stable_module_name(path),
            Annotation::Unsaid | Annotation::Inlined => UNKNOWN.to_owned(),
        };
        let module = builder.module(named_module(&module));
        let described =
            |frame: &&str| DescribedFrame { name: folded::annotated(frame).0.to_owned(), ..DescribedFrame::default() };
        let frames = group.iter().take(limits::INLINE_DEPTH).rev().map(described).collect();
        let location = builder.described_location(module, Description { frames, ..Description::default() });
        self.0.insert(key.into_owned(), location);
        location
    }
}
