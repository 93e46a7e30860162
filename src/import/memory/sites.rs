//! The call sites of a heap profile. Where their binary is found and can be placed, our symbolizer names them.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::loaded::{LoadHints, LoadedBinary};
use crate::format::valgrind_frame::Frame;
use crate::import::folded::named_module;
use crate::import::input::is_newer;
use crate::import::{Context, Input};
use crate::model::{
    DescribedFrame, Description, Ending, EventIndex, Interner, LocationIndex, Map, ModuleKind, ModuleRef, Position,
    ProfileBuilder, Stack, TaskIndex, UNKNOWN, limits, stable_module_name,
};

/// Where valgrind loads a position-independent program.
const VALGRIND_BIAS: u64 = 0x10_8000;
/// How the functions start that only hand a request on to the allocator. Their bytes are their caller's.
const ALLOCATORS: [&str; 7] =
    ["operator new", "__rust_alloc", "__rust_realloc", "__rustc::__rust_", "__rg_", "__rdl_", "<dhat::Alloc as "];

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Site {
    /// In the running program.
    pub address: u64,
    /// The path of the binary, and what was added to its addresses.
    pub object: Option<String>,
    pub bias: Option<u64>,
    /// Innermost first. Empty if the profile has no name for it.
    pub frames: Vec<DescribedFrame>,
    pub is_outermost: bool,
}

/// Gathers the sites of valgrind's stacks, which repeat an address for each function that is inlined there.
#[derive(Default)]
pub struct ValgrindSites(pub Interner<Site>);

impl ValgrindSites {
    /// The positions of the sites of a stack, innermost first.
    pub fn stack<'a>(&mut self, frames: impl Iterator<Item = &'a Frame<'a>>) -> Vec<usize> {
        let mut groups: Vec<Vec<&Frame<'_>>> = Vec::new();
        for frame in frames {
            match groups.last_mut() {
                // The same frame again is recursion.
                Some(group) if group[0].address == frame.address && group[0] != frame => group.push(frame),
                _ => groups.push(vec![frame]),
            }
        }
        groups.into_iter().map(|group| self.0.insert_full(site_of(&group)).0).collect()
    }
}

fn site_of(group: &[&Frame<'_>]) -> Site {
    let described = |frame: &&Frame<'_>| {
        let (name, file) = (frame.function?.to_owned(), frame.file.map(str::to_owned));
        Some(DescribedFrame { name, file, line: frame.line, ..DescribedFrame::default() })
    };
    Site {
        address: group[0].address,
        object: group[0].object.map(str::to_owned),
        frames: group.iter().take(limits::INLINE_DEPTH).filter_map(described).collect(),
        ..Site::default()
    }
}

pub struct Sites {
    sites: Vec<Site>,
    /// The binary that sites without one may be in.
    program: Option<String>,
    /// By path and stated bias.
    loaded: Map<(String, Option<u64>), LoadedBinary>,
    locations: Vec<Option<LocationIndex>>,
    frames_walked: usize,
}

impl Sites {
    /// valgrind names no binary for the sites that it has a line for. Those of `valgrind_command` are looked for in it.
    pub fn new(sites: Vec<Site>, valgrind_command: Option<&str>, input: &Input, context: &Context<'_>) -> Self {
        let program = valgrind_command.and_then(|command| program_of(command, &sites, input));
        let mut hints: Map<(&str, Option<u64>), LoadHints<'_>> = Map::default();
        for site in &sites {
            let Some(path) = site.object.as_deref().or(program.as_deref()) else { continue };
            let hints = hints.entry((path, site.bias)).or_default();
            hints.stated_bias = site.bias;
            hints.usual_bias = (Some(path) == program.as_deref()).then_some(VALGRIND_BIAS);
            hints.named.extend(site.frames.last().map(|frame| (site.address, &*frame.name)));
            hints.inside.extend(site.object.as_ref().map(|_| site.address));
            hints.outermost.extend(site.is_outermost.then_some(site.address));
        }
        // These profiles have no build-ids, so a file that is newer than the profile is taken for another build.
        let usable = hints.into_iter().filter(|((path, _), _)| !is_preloaded(path) && !is_newer(path, input.modified));
        let locate = |((path, bias), hints): ((&str, _), LoadHints<'_>)| {
            let binary = context.locator.find(&ModuleRef::new(ModuleKind::File, path));
            Some(((path.to_owned(), bias), LoadedBinary::locate(&binary, &hints)?))
        };
        let loaded = usable.filter_map(locate).collect();
        Self { locations: vec![None; sites.len()], sites, program, loaded, frames_walked: 0 }
    }

    /// Adds a sample of each event whose weight is not zero. `stack` has positions of sites, innermost first.
    pub fn charge(
        &mut self,
        stack: impl Iterator<Item = usize>,
        weights: &[(EventIndex, i64)],
        task: TaskIndex,
        builder: &mut ProfileBuilder<'_>,
    ) -> Result<()> {
        let Some(&(event, _)) = weights.iter().find(|(_, weight)| *weight != 0) else { return Ok(()) };
        let sites = stack.take(limits::STACK_DEPTH + 1).collect_vec();
        self.frames_walked += sites.len();
        let limit = limits::CALLER_FRAMES;
        ensure!(self.frames_walked <= limit, "its distinct stacks have more than the limit of {limit} frames");
        let first = sites.iter().position(|&site| !self.is_allocator(site)).unwrap_or(0);
        let frames = sites[first..].iter().map(|&site| self.location(site, builder)).collect_vec();
        let index = builder.stack_of(event, &frames, Ending::Unknown);
        let shape = builder.stack_at(index);
        for &(event, weight) in weights.iter().filter(|(_, weight)| *weight != 0) {
            let stack = builder.stack(Stack { event, ..shape });
            builder.sample(stack, task, None, weight)?;
        }
        Ok(())
    }

    /// The names of the functions at a site.
    pub fn functions(&self, site: usize) -> Vec<String> {
        let site = &self.sites[site];
        match &site.frames[..] {
            [] => Vec::from_iter(self.binary_of(site).and_then(|(_, binary)| binary.function_at(site.address))),
            frames => frames.iter().map(|frame| frame.name.clone()).collect(),
        }
    }

    fn is_allocator(&self, site: usize) -> bool {
        self.sites[site].object.as_deref().is_some_and(is_preloaded)
            || self.functions(site).last().is_some_and(|name| ALLOCATORS.iter().any(|start| name.starts_with(start)))
    }

    fn binary_of(&self, site: &Site) -> Option<(&str, &LoadedBinary)> {
        let path = site.object.as_ref().or(self.program.as_ref())?;
        self.loaded.get_key_value(&(path.clone(), site.bias)).map(|((path, _), binary)| (&**path, binary))
    }

    fn location(&mut self, position: usize, builder: &mut ProfileBuilder<'_>) -> LocationIndex {
        if let Some(known) = self.locations[position] {
            return known;
        }
        let site = &self.sites[position];
        let description = Description { frames: site.frames.clone(), ..Description::default() };
        let location = match self.binary_of(site).and_then(|(path, binary)| Some((path, binary.address(site.address)?)))
        {
            Some((path, address)) => {
                let module = builder.module(ModuleRef::new(ModuleKind::File, path));
                let location = builder.location(module, Position::Address(address));
                if !site.frames.is_empty() {
                    builder.describe(location, || description);
                }
                location
            }
            None => {
                let name = site.object.as_deref().map_or(UNKNOWN.to_owned(), stable_module_name);
                let module = builder.module(named_module(&name));
                builder.described_location(
                    module,
                    if site.frames.is_empty() { Description::of_symbol(UNKNOWN) } else { description },
                )
            }
        };
        *self.locations[position].insert(location)
    }
}

/// Whether a library is the profiler's own replacement of the allocator.
fn is_preloaded(path: &str) -> bool {
    path.contains("/vgpreload_") || path.contains("/libheaptrack_")
}

/// A command names its program as it was typed, most often from the folder that the profile was written to.
fn program_of(command: &str, sites: &[Site], input: &Input) -> Option<String> {
    let typed = Path::new(command.split_whitespace().next()?);
    let mut objects = sites.iter().filter_map(|site| site.object.as_ref());
    let stated = objects.find(|object| Path::new(object).file_name() == typed.file_name());
    let folders = [input.origin.as_deref().and_then(Path::parent), Some(Path::new("."))];
    let found = || folders.into_iter().flatten().find_map(|folder| folder.join(typed).canonicalize().ok());
    stated.cloned().or_else(|| Some(found().as_deref().unwrap_or(typed).to_str()?.to_owned()))
}
