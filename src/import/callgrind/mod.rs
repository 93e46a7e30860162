//! callgrind and cachegrind: a histogram of costs, and calls with all that they cost.

mod own_costs;
mod writers;

use std::fs::File;

use anyhow::{Context as _, Result, ensure};
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use itertools::izip;

use super::folded::{named_module, report};
use super::input::is_newer;
use super::{Context, Input};
use crate::format::callgrind::{Entry, NameIndex, Parser, Site};
use crate::format::text::{Lines, Rejected};
use crate::model::{
    Address, ArcCost, ArcKind, CodeArc, Cost, DescribedFrame, Description, DiagnosticKind, Ending, Event, EventIndex,
    EvidenceKind, LocationIndex, Map, ModuleIndex, ModuleKind, ModuleRef, Position, ProfileBuilder, Stack, StackMethod,
    Task, TaskIndex, UNKNOWN, Unit, benchmark_named, interrupt, stable_module_name, text_of,
};
use own_costs::OwnCosts;

const PROGRESS_LINES: u64 = 1 << 16;
/// Larger addresses are dropped: no ELF file reaches this far.
const ADDRESS_LIMIT: u64 = 1 << 48;

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let (mut parser, mut rejected, mut unreported) = (Parser::default(), Rejected::default(), 0);
    let (columns, events, modules, locations, task, has_calls, first_total) = Default::default();
    let (addresses, latest_address, own_costs) = Default::default();
    let mut replay = Replay {
        builder,
        written: input.modified,
        columns,
        events,
        modules,
        locations,
        addresses,
        latest_address,
        own_costs,
        task,
        has_calls,
        first_total,
    };
    let mut lines = Lines::new(File::open(&input.file().path)?)?;
    let mut has_last_line = false;
    while let Some(line) = lines.next()? {
        let text = text_of(line.bytes);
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
    replay.end_part()?;
    replay.settle_meanings(&parser);
    let Replay { has_calls, first_total, .. } = replay;
    report(&rejected, "part of callgrind's format", builder);
    let lacking = parser.stated_total.map(|stated| stated.abs_diff(first_total)).filter(|&lacking| lacking > 0);
    if lacking.is_some() || (parser.ends_with_totals() && !has_last_line) || parser.is_in_the_middle_of_an_entry() {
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
    /// The event of each cost on a line, and what to multiply the cost by.
    columns: Vec<(EventIndex, u64)>,
    events: Map<String, EventIndex>,
    /// By an object, and whether its file is looked for.
    modules: Map<(Option<NameIndex>, bool), ModuleIndex>,
    locations: Map<Site, LocationIndex>,
    addresses: IndexMap<(ModuleIndex, u64), LocationIndex, RandomState>,
    /// The position in `addresses` that was last asked for.
    latest_address: usize,
    /// Those of the current part of the file.
    own_costs: OwnCosts,
    task: Option<TaskIndex>,
    has_calls: bool,
    /// The sum of the first event's own costs.
    first_total: u64,
}

fn amount(cost: u64, scale: u64) -> Result<i64> {
    cost.checked_mul(scale).and_then(|cost| cost.try_into().ok()).context("a cost overflows a 64-bit integer")
}

impl Replay<'_, '_> {
    fn start_part(&mut self, parser: &Parser) -> Result<()> {
        self.end_part()?;
        self.columns.clear();
        for name in &parser.events {
            let (quantity, scale) = writers::meaning(name, parser);
            if !self.events.contains_key(name) {
                let event =
                    Event { is_default: self.events.is_empty(), ..Event::new(name, quantity, StackMethod::None) };
                self.events.insert(name.clone(), self.builder.event(event)?);
            }
            self.columns.push((self.events[name], scale));
        }
        self.task = Some(self.builder.task(Task { pid: parser.pid, ..Task::default() }));
        Ok(())
    }

    /// Two writers show what their events mean only by the rest of the file.
    fn settle_meanings(&mut self, parser: &Parser) {
        // NYTProf, which has this function for a script's top level.
        if let Some(&ticks) = self.events.get("Ticks").filter(|_| parser.has_name("main::RUNTIME")) {
            self.builder.event_mut(ticks).quantity.unit = Unit::Microseconds;
        }
        // pprofile has times unless it sampled, and then counts every line that ran.
        if let [(hits, _), (time, _), _] = self.columns[..]
            && parser.creator.as_deref() == Some("pprofile")
            && self.builder.has_weight(time)
        {
            self.builder.event_mut(hits).quantity.evidence = EvidenceKind::Exact;
            (self.builder.event_mut(hits).is_default, self.builder.event_mut(time).is_default) = (false, true);
        }
    }

    fn own(&mut self, parser: &Parser, site: Site) -> Result<()> {
        if self.task.is_none() || parser.costs.iter().all(|&cost| cost == 0) {
            return Ok(());
        }
        let location = self.location(parser, site);
        self.first_total = self.first_total.saturating_add(parser.costs[0]);
        for (sum, &(_, scale), &cost) in
            izip!(self.own_costs.of(location, parser.costs.len()), &self.columns, &parser.costs)
        {
            *sum = sum.checked_add(amount(cost, scale)?).context("the weights overflow a 64-bit integer")?;
        }
        Ok(())
    }

    fn end_part(&mut self) -> Result<()> {
        let Some(task) = self.task else { return Ok(()) };
        for (leaf, costs) in self.own_costs.rows() {
            let callers = self.builder.chain(&[]);
            for (&(event, _), &weight) in self.columns.iter().zip(costs).filter(|(_, weight)| **weight > 0) {
                let stack = self.builder.stack(Stack { event, leaf, callers, ending: Ending::NotRecorded });
                self.builder.bucket(stack, task, Cost { samples: weight, weight })?;
            }
        }
        self.own_costs.clear();
        Ok(())
    }

    fn calls(&mut self, parser: &Parser, sites: [Site; 2], count: u64) -> Result<()> {
        self.has_calls = true;
        // The cost of a call that enters a function again is part of the outer call's, and must count only once.
        let is_recursive = sites[0].function == sites[1].function && sites[0].object == sites[1].object
            || parser.name(sites[1].function).is_some_and(|name| split_context(name, parser).1);
        let [from, to] = sites.map(|site| self.location(parser, site));
        for (column, &(event, scale)) in self.columns.iter().enumerate() {
            let cost = parser.costs.get(column).copied().unwrap_or(0);
            if cost > 0 || column == 0 {
                let cost = ArcCost {
                    count: amount(count, 1)?,
                    weight: if is_recursive { 0 } else { amount(cost, scale)? },
                    mispredicted: 0,
                };
                self.builder.arc(CodeArc { kind: ArcKind::Call, event, from, to, task: self.task }, cost)?;
            }
        }
        Ok(())
    }

    fn location(&mut self, parser: &Parser, site: Site) -> LocationIndex {
        // pprof writes the addresses of the running process, which are not those of the file.
        let is_by_pprof = parser.creator.is_none() && parser.events.first().is_some_and(|event| event.ends_with(')'));
        let has_address = (1..ADDRESS_LIMIT).contains(&site.address) && !is_by_pprof;
        if let Some(&known) = self.locations.get(&site).filter(|_| !has_address) {
            return known;
        }
        let module = *self
            .modules
            .entry((site.object, has_address))
            .or_insert_with(|| self.builder.module(module(parser.name(site.object), has_address, self.written)));
        let named = || {
            let name = parser.name(site.function).map(|name| split_context(name, parser).0);
            let (name, decl_line) =
                name.map(|name| writers::split_line(name, parser.name(site.function_file), parser)).unzip();
            // valgrind names a function without a symbol by its address.
            (name, decl_line, name.and_then(|name| u64::from_str_radix(name.strip_prefix("0x")?, 16).ok()))
        };
        let description = || {
            let (name, decl_line, start) = named();
            let frame = DescribedFrame {
                name: name.filter(|_| start.is_none()).unwrap_or(UNKNOWN).to_owned(),
                file: parser.name(site.file).map(str::to_owned),
                line: site.line.try_into().ok(),
                decl_file: parser.name(site.function_file).map(str::to_owned),
                decl_line: decl_line.flatten(),
                ..DescribedFrame::default()
            };
            Description { frames: vec![frame], ..Description::default() }
        };
        if has_address {
            // Code that comes up again, for another thread or caller, comes in the same order. Looking there first
            // spares a search through all of memory.
            let (key, next) = ((module, site.address), self.latest_address + 1);
            let is_next = self.addresses.get_index(next).is_some_and(|(known, _)| *known == key);
            self.latest_address = if is_next {
                next
            } else {
                let entry = self.addresses.entry(key);
                let position = entry.index();
                entry.or_insert_with(|| {
                    let location = self.builder.location(module, Position::Address(Address(site.address)));
                    self.builder.describe(location, description);
                    location
                });
                position
            };
            return self.addresses[self.latest_address];
        }
        let (.., start) = named();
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
    if has_addresses && !is_newer(path, written) {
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
    if is_recursive || parser.is_by_valgrind() { (own, is_recursive) } else { (name, false) }
}
