//! An OProfile session: counts by position and by pair of positions, with no samples and no stacks.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use itertools::Itertools;
use object::{Object, ObjectSymbol};

use super::input::Member;
use super::{Context, Input};
use crate::binary::files;
use crate::format::oprofile::{Abi, Counts, Image, Log, Name, Region};
use crate::model::{
    Address, ArcCost, ArcKind, CodeArc, Cost, Description, DiagnosticKind, Ending, Event, EventIndex, EvidenceKind,
    FileOffset, LocationIndex, Map, ModuleKind, ModuleRef, Position, ProfileBuilder, Quantity, StackMethod, Task, Unit,
    interrupt, limits,
};

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    let log = Log::parse(&side_file(input, "operf.log"));
    let meta = builder.meta();
    (meta.format, meta.histogram, meta.recorded_at) = ("oprofile".to_owned(), true, log.started);
    if log.lost > 0 {
        builder.diagnose(DiagnosticKind::LostSamples, None, log.lost, "operf lost samples; its log has the reasons");
    }
    let members = session(input)?;
    let files = sample_files(&members, Abi::parse(&side_file(input, "abi")), context, builder)?;
    let mut images = Images::new(&files, &members);
    let mut events = Map::default();
    for (name, counts) in &files {
        let event = match events.get(&(&name.event, name.unit_mask)) {
            Some(&known) => known,
            None => builder.event(event(name))?,
        };
        events.insert((&name.event, name.unit_mask), event);
        replay(name, counts, event, &mut images, builder)?;
    }
    Ok(())
}

fn side_file(input: &Input, name: &str) -> String {
    let member = input.members.iter().find(|member| member.name.file_name().is_some_and(|found| found == name));
    let bytes = member.and_then(|member| files::read_regular(&member.path, limits::RECORD).ok());
    String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned()
}

/// The files of the one session, each under its name from the first marker on.
fn session(input: &Input) -> Result<Vec<(String, &Member)>> {
    let marked = input.members.iter().filter_map(|member| {
        let name = format!("/{}", member.name.to_string_lossy());
        let (folder, marked) =
            name.split_at(["/{root}/", "/{kern}/", "/{anon:"].iter().filter_map(|marker| name.find(marker)).min()?);
        // macOS adds a `._` twin of each file to an archive.
        (!marked.contains("/._")).then(|| (folder.to_owned(), (marked[1..].to_owned(), member)))
    });
    let mut sessions = marked.into_group_map();
    if sessions.keys().any(|folder| folder.ends_with("/current")) {
        sessions.retain(|folder, _| folder.ends_with("/current"));
    }
    ensure!(sessions.len() < 2, "holds {} OProfile sessions; name one of them", sessions.len());
    sessions.into_values().next().context("is only part of an OProfile session; name the session's folder")
}

/// Parses the sample files. A damaged one is skipped with a diagnostic, and is an error only if no file can be read.
fn sample_files(
    members: &[(String, &Member)],
    abi: Option<Abi>,
    context: &Context<'_>,
    builder: &mut ProfileBuilder<'_>,
) -> Result<Vec<(Name, Counts)>> {
    let (mut found, mut first_error) = (Vec::new(), None);
    for (name, member) in members.iter().filter(|(name, _)| !name.ends_with(".jo")) {
        interrupt::check()?;
        (context.progress)(member.size);
        let read = || -> Result<_> {
            let name = Name::parse(name).context("is not named like a sample file")?;
            Ok((name, Counts::parse(&files::read_regular(&member.path, limits::WHOLE_PROFILE)?, abi)?))
        };
        match read() {
            Ok(file) => found.push(file),
            Err(error) => {
                let message = first_error.get_or_insert_with(|| format!("{name}: {error:#}"));
                builder.diagnose(
                    DiagnosticKind::MalformedRecord,
                    None,
                    1,
                    format!("files were skipped, first {message}"),
                );
                builder.meta().partial |= Name::parse(name).is_some();
            }
        }
    }
    match first_error {
        Some(error) if found.is_empty() => bail!(error),
        _ => Ok(found),
    }
}

fn event(name: &Name) -> Event {
    let unit = if name.event.contains("CLK") || name.event.contains("CYCLES") { Unit::Cycles } else { Unit::Count };
    let raw_name = format!("{}:{:#x}", name.event, name.unit_mask);
    Event { raw_name, ..Event::new(&name.event, Quantity::cost(unit, EvidenceKind::Sampled), StackMethod::None) }
}

fn replay<'a>(
    name: &'a Name,
    file: &Counts,
    event: EventIndex,
    images: &mut Images<'a>,
    builder: &mut ProfileBuilder<'_>,
) -> Result<()> {
    let program = match &name.application {
        Image::File(path) => path.rsplit('/').next().map(Into::into),
        Image::Anonymous(_) => None,
    };
    let Name { pid, tid, cpu, .. } = *name;
    let task = builder.task(Task { pid, tid, cpu, comm: program.clone(), process: program, labels: None });
    for &(key, count) in &file.counts {
        let count = i64::from(count);
        let weight = count.checked_mul(name.period.into()).context("the weights overflow a 64-bit integer")?;
        let Some(callee) = &name.callee else {
            let leaf = images.location(&name.image, file.is_kernel, key, builder);
            let stack = builder.stack_of(event, &[leaf], Ending::NotRecorded);
            builder.bucket(stack, task, Cost { samples: count, weight })?;
            continue;
        };
        // A caller's position is a return address, except where user code enters the kernel: that may be an interrupt
        // and not a call.
        let is_return_address = file.is_kernel || !file.callee_is_kernel;
        let from =
            images.location(&name.image, file.is_kernel, (key >> 32).saturating_sub(is_return_address.into()), builder);
        let to = images.location(callee, file.callee_is_kernel, key & u64::from(u32::MAX), builder);
        let arc = CodeArc { kind: ArcKind::Call, event, from, to, task: Some(task) };
        builder.arc(arc, ArcCost { count, weight, mispredicted: 0 })?;
        builder.event_mut(event).stack_method = StackMethod::FramePointer;
    }
    Ok(())
}

/// A function of generated code: its start, size and name.
type JitSymbol = (u64, u64, String);

/// What is known about each image from all sample files together, because a file gives no mtime or region kind for its
/// callee.
struct Images<'a> {
    mtimes: Map<&'a Image, i64>,
    region_kinds: Map<(i32, u64), &'a str>,
    jit_symbols: Map<i32, Vec<JitSymbol>>,
    modules: Map<(&'a Image, bool), ModuleRef>,
}

impl<'a> Images<'a> {
    fn new(files: &'a [(Name, Counts)], members: &[(String, &Member)]) -> Self {
        let named_regions = files.iter().filter_map(|(name, _)| match &name.image {
            Image::Anonymous(region) if region.kind != "anon" => Some(((region.process, region.start), &*region.kind)),
            _ => None,
        });
        let jit_files = members.iter().filter_map(|(name, member)| {
            Some((name.strip_suffix(".jo")?.rsplit('/').next()?.parse().ok()?, jit_symbols(&member.path)?))
        });
        Self {
            mtimes: files.iter().filter_map(|(name, counts)| Some((&name.image, counts.mtime?))).collect(),
            region_kinds: named_regions.collect(),
            jit_symbols: jit_files.collect(),
            modules: Map::default(),
        }
    }

    fn location(
        &mut self,
        image: &'a Image,
        is_kernel: bool,
        key: u64,
        builder: &mut ProfileBuilder<'_>,
    ) -> LocationIndex {
        if let Image::Anonymous(region) = image
            && let Some(name) = self.jit_symbol(region, key)
        {
            let module = builder.module(ModuleRef::new(ModuleKind::Jit, &format!("{}.jo", region.process)));
            return builder.described_location(module, Description::of_symbol(name));
        }
        if !self.modules.contains_key(&(image, is_kernel)) {
            self.modules.insert((image, is_kernel), self.module(image, is_kernel));
        }
        let module = &self.modules[&(image, is_kernel)];
        let position = match module.kind {
            _ if module.path.ends_with("no-vmlinux") || key > u32::MAX.into() => Position::Unknown,
            ModuleKind::Kernel => Position::Symbol { name: "_stext".into(), offset: key },
            ModuleKind::KernelModule => Position::Address(Address(key)),
            _ => Position::Offset(FileOffset(key)),
        };
        let module = builder.module(module.clone());
        builder.location(module, position)
    }

    fn module(&self, image: &Image, is_kernel: bool) -> ModuleRef {
        let module = match image {
            Image::File(path) if !is_kernel => ModuleRef::new(ModuleKind::File, path),
            Image::File(path) if path.ends_with("kallsyms") => ModuleRef::from_path("[kernel.kallsyms]"),
            Image::File(path) if path.contains("vmlinux") => ModuleRef::new(ModuleKind::Kernel, path),
            Image::File(path) => ModuleRef::new(ModuleKind::KernelModule, path),
            Image::Anonymous(Region { process, start, last, .. }) => match self.region_kinds.get(&(*process, *start)) {
                Some(&"[vdso]") => ModuleRef::new(ModuleKind::Vdso, "[vdso]"),
                _ => {
                    ModuleRef::new(ModuleKind::Anonymous, &format!("anon (tgid:{process} range:{start:#x}-{last:#x})"))
                }
            },
        };
        ModuleRef { mtime: self.mtimes.get(image).copied(), ..module }
    }

    fn jit_symbol(&self, region: &Region, key: u64) -> Option<&str> {
        let (symbols, address) = (self.jit_symbols.get(&region.process)?, region.start.checked_add(key)?);
        let (start, size, name) = symbols[..symbols.partition_point(|(start, ..)| *start <= address)].last()?;
        (address - start < *size).then_some(name)
    }
}

/// The symbols of the ELF file that `opjitconv` makes, at their run-time addresses and in that order.
fn jit_symbols(path: &Path) -> Option<Vec<JitSymbol>> {
    let bytes = files::read_regular(path, limits::WHOLE_PROFILE).ok()?;
    let file = object::File::parse(&*bytes).ok()?;
    let named = file
        .symbols()
        .filter(|symbol| symbol.section_index().is_some())
        .filter_map(|symbol| Some((symbol.address(), symbol.size(), symbol.name().ok()?)));
    let named: Vec<_> = named.filter(|(_, _, name)| !name.is_empty()).sorted().collect();
    // A symbol without a size lasts until the next one, as in opreport.
    let ends = named.iter().skip(1).map(|(start, ..)| *start).chain([u64::MAX]);
    let sized = |(&(start, size, name), end): (&(u64, u64, &str), u64)| {
        (start, if size > 0 { size } else { end - start }, name.to_owned())
    };
    Some(named.iter().zip(ends).map(sized).collect())
}
