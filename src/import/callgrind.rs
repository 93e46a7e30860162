//! callgrind and cachegrind: a histogram of exact costs, and calls with all that they cost.

use std::fs::File;

use anyhow::{Context as _, Result, ensure};

use super::folded::{named_module, report};
use super::{Context, Input};
use crate::format::callgrind::{Entry, NameIndex, Parser, Site};
use crate::format::text::{Lines, Rejected};
use crate::model::{
    Address, ArcCost, ArcKind, CodeArc, Cost, DescribedFrame, Description, DiagnosticKind, Ending, Event, EventIndex,
    LocationIndex, Map, ModuleIndex, ModuleKind, ModuleRef, Position, ProfileBuilder, Stack, StackMethod, Task,
    TaskIndex, UNKNOWN, benchmark_named, interrupt, stable_module_name,
};

const PROGRESS_LINES: u64 = 1 << 16;
/// Larger addresses are dropped: no ELF file reaches this far.
const ADDRESS_LIMIT: u64 = 1 << 48;

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let (mut parser, mut rejected, mut unreported) = (Parser::default(), Rejected::default(), 0);
    let (columns, events, modules, locations, task, has_calls, first_total) = Default::default();
    let mut replay =
        Replay { builder, written: input.modified, columns, events, modules, locations, task, has_calls, first_total };
    let mut lines = Lines::new(File::open(&input.file().path)?)?;
    let mut has_last_line = false;
    while let Some(line) = lines.next()? {
        let text = String::from_utf8_lossy(line.bytes);
        has_last_line =
            if text.is_empty() { has_last_line } else { text.starts_with("totals:") || text.starts_with("summary:") };
        let outcome = match parser.line(&text)? {
            Entry::Unreadable => {
                rejected.add(&line);
                Ok(())
            }
            Entry::Nothing => Ok(()),
            Entry::Events => replay.start_part(&parser),
            Entry::Own(site) => replay.own(&parser, site),
            Entry::Calls { from, to, count } => replay.calls(&parser, [from, to], count),
        };
        outcome.with_context(|| format!("line {}", line.number))?;
        unreported += line.bytes.len() as u64 + 1;
        if line.number % PROGRESS_LINES == 0 {
            interrupt::check()?;
            (context.progress)(std::mem::take(&mut unreported));
        }
    }
    ensure!(!replay.columns.is_empty(), "is an incomplete callgrind profile: it names no events");
    let Replay { has_calls, first_total, .. } = replay;
    report(&rejected, "part of callgrind's format", builder);
    let lacking = parser.stated_total.map(|stated| stated.abs_diff(first_total)).filter(|&lacking| lacking > 0);
    if lacking.is_some() || (parser.is_by_valgrind && !has_last_line) {
        let message = "the costs do not add up to the file's `totals:` line, or the file ends before it";
        builder.diagnose(DiagnosticKind::PartialRecording, None, 0, message);
        builder.meta().partial = true;
    }
    let meta = builder.meta();
    meta.format = if has_calls { "callgrind" } else { "cachegrind" }.to_owned();
    meta.benchmark = parser.command.as_deref().and_then(|command| {
        let mut words = command.split_whitespace();
        Some(benchmark_named(words.next()?, words))
    });
    (meta.histogram, meta.command) = (true, parser.command);
    Ok(())
}

struct Replay<'a, 'b> {
    builder: &'a mut ProfileBuilder<'b>,
    written: Option<jiff::Timestamp>,
    /// The event of each cost on a line.
    columns: Vec<EventIndex>,
    events: Map<String, EventIndex>,
    /// By an object, and whether its file is looked for.
    modules: Map<(Option<NameIndex>, bool), ModuleIndex>,
    locations: Map<Site, LocationIndex>,
    task: Option<TaskIndex>,
    has_calls: bool,
    /// The sum of the first event's own costs.
    first_total: u64,
}

fn amount(cost: u64) -> Result<i64> {
    cost.try_into().ok().context("a cost overflows a 64-bit integer")
}

impl Replay<'_, '_> {
    fn start_part(&mut self, parser: &Parser) -> Result<()> {
        self.columns.clear();
        for name in &parser.events {
            if !self.events.contains_key(name) {
                let unit = if name == "Ir" { "instructions" } else { "count" };
                let event = Event { is_default: self.events.is_empty(), ..Event::plain(name, unit, StackMethod::None) };
                self.events.insert(name.clone(), self.builder.event(event)?);
            }
            self.columns.push(self.events[name]);
        }
        self.task = Some(self.builder.task(Task { pid: parser.pid, ..Task::default() }));
        Ok(())
    }

    fn own(&mut self, parser: &Parser, site: Site) -> Result<()> {
        let Some(task) = self.task.filter(|_| parser.costs.iter().any(|&cost| cost > 0)) else { return Ok(()) };
        let (leaf, callers) = (self.location(parser, site), self.builder.chain(&[]));
        self.first_total = self.first_total.saturating_add(parser.costs[0]);
        for (&event, &cost) in self.columns.iter().zip(&parser.costs).filter(|(_, cost)| **cost > 0) {
            let stack = self.builder.stack(Stack { event, leaf, callers, ending: Ending::NotRecorded });
            self.builder.bucket(stack, task, Cost { samples: amount(cost)?, weight: amount(cost)? })?;
        }
        Ok(())
    }

    fn calls(&mut self, parser: &Parser, sites: [Site; 2], count: u64) -> Result<()> {
        self.has_calls = true;
        // The cost of a call that enters a function again is part of the outer call's, and must count only once.
        let is_recursive = sites[0].function == sites[1].function && sites[0].object == sites[1].object
            || parser.name(sites[1].function).is_some_and(|name| split_context(name, parser).1);
        let [from, to] = sites.map(|site| self.location(parser, site));
        for (column, &event) in self.columns.iter().enumerate() {
            let cost = parser.costs.get(column).copied().unwrap_or(0);
            if cost > 0 || column == 0 {
                let cost = ArcCost {
                    count: amount(count)?,
                    weight: if is_recursive { 0 } else { amount(cost)? },
                    mispredicted: 0,
                };
                self.builder.arc(CodeArc { kind: ArcKind::Call, event, from, to, task: self.task }, cost)?;
            }
        }
        Ok(())
    }

    fn location(&mut self, parser: &Parser, site: Site) -> LocationIndex {
        let has_address = (1..ADDRESS_LIMIT).contains(&site.address);
        if let Some(&known) = self.locations.get(&site).filter(|_| !has_address) {
            return known;
        }
        let module = *self
            .modules
            .entry((site.object, has_address))
            .or_insert_with(|| self.builder.module(module(parser.name(site.object), has_address, self.written)));
        let name = parser.name(site.function).map(|name| split_context(name, parser).0);
        // valgrind names a function without a symbol by its address.
        let start = name.and_then(|name| u64::from_str_radix(name.strip_prefix("0x")?, 16).ok());
        let description = || {
            let frame = DescribedFrame {
                name: name.filter(|_| start.is_none()).unwrap_or(UNKNOWN).to_owned(),
                file: parser.name(site.file).map(str::to_owned),
                line: site.line.try_into().ok(),
                decl_file: parser.name(site.function_file).map(str::to_owned),
                ..DescribedFrame::default()
            };
            Description { frames: vec![frame], ..Description::default() }
        };
        if has_address {
            let location = self.builder.location(module, Position::Address(Address(site.address)));
            self.builder.describe(location, description);
            return location;
        }
        let location = match start.filter(|&start| start < ADDRESS_LIMIT) {
            Some(start) => self.builder.location(module, Position::Address(Address(start))),
            None => self.builder.described_location(module, description()),
        };
        *self.locations.entry(site).or_insert(location)
    }
}

/// Only addresses make a binary worth looking for. The profile has no build-ids, so a file that is newer than it is
/// taken for another build.
fn module(path: Option<&str>, has_addresses: bool, written: Option<jiff::Timestamp>) -> ModuleRef {
    let Some(path) = path else { return named_module(UNKNOWN) };
    let built = std::fs::metadata(path).and_then(|file| file.modified()).ok().and_then(|time| time.try_into().ok());
    let is_rebuilt = built.zip(written).is_some_and(|(built, written): (jiff::Timestamp, _)| built > written);
    if has_addresses && !is_rebuilt {
        ModuleRef::new(ModuleKind::File, path)
    } else {
        named_module(&stable_module_name(path))
    }
}

/// A function's own name, and whether this is a recursive call of it. valgrind appends `'2` for the depth of recursion,
/// and with `--separate-callers` the callers in the same way.
fn split_context<'a>(name: &'a str, parser: &Parser) -> (&'a str, bool) {
    let mut depth = 0_isize;
    let is_mark = |c: char| {
        depth += isize::from(matches!(c, '<' | '(' | '{')) - isize::from(matches!(c, '>' | ')' | '}'));
        c == '\'' && depth <= 0
    };
    let Some((own, context)) = name.split_once(is_mark) else { return (name, false) };
    let is_recursive = context.split('\'').next().is_some_and(|level| level.parse::<u32>().is_ok());
    if is_recursive || parser.is_by_valgrind { (own, is_recursive) } else { (name, false) }
}
