//! Counts the samples that lack a name, a line, its source or their callers, and says why.

use std::collections::BTreeMap;

use itertools::{Itertools, izip};

use super::advice;
use crate::model::facts::{Evidence, Facts, Place};
use crate::model::sums::Resolved;
use crate::model::{
    Diagnostic, DiagnosticKind as Kind, Ending, Map, ModuleKind, ModuleRef, ModuleWarning, Profile, UNKNOWN,
};
use crate::store::modules::RunModule;

/// Warnings that explain a missing name. They count only the samples that have none.
const CAUSES: [Kind; 3] = [Kind::BuildIdMismatch, Kind::BadBinary, Kind::BinaryNotFound];

#[derive(Default)]
struct Tally(BTreeMap<(Kind, Option<String>), (i64, String)>);

impl Tally {
    fn add(&mut self, kind: Kind, module: Option<&str>, count: i64, message: impl FnOnce() -> String) {
        self.0.entry((kind, module.map(str::to_owned))).or_insert_with(|| (0, message())).0 += count;
    }
}

pub fn diagnose(profile: &Profile, resolved: &Resolved, modules: &[RunModule]) -> Vec<Diagnostic> {
    let mut tally = Tally::default();
    let jit_advice = advice::for_generated_code(resolved, &profile.meta);
    let mut by_leaf = vec![0; profile.locations.len()];
    let mut by_chain = vec![0; profile.chains.len()];
    let mut by_ending = BTreeMap::new();
    for (stack, cost, ending) in izip!(&profile.stacks, &profile.stack_costs, resolved.endings(profile)) {
        by_leaf[stack.leaf.index()] += cost.samples;
        by_chain[stack.callers.index()] += cost.samples;
        *by_ending.entry(ending).or_default() += cost.samples;
    }
    // For each module and gap: the samples, and the place with the most of them.
    let mut gaps: Map<(usize, Gap), (i64, (i64, usize))> = Map::default();
    let mut by_module = vec![0; modules.len()];
    for (index, &samples) in by_leaf.iter().enumerate().filter(|&(_, &samples)| samples > 0) {
        let (module, (binary, place)) = (profile.locations[index].module.index(), resolved.places[index]);
        by_module[module] += samples;
        if let Some(gap) = Gap::at(
            &resolved.binaries[binary],
            &resolved.binaries[binary].places[place.index()],
            profile.meta.no_source,
        ) {
            let (sum, hottest) = gaps.entry((module, gap)).or_default();
            (*sum, *hottest) = (*sum + samples, (samples, index).max(*hottest));
        }
    }
    for ((module, gap), (samples, (_, hottest))) in
        gaps.into_iter().sorted_by_key(|&(key, (samples, _))| (-samples, key))
    {
        let (binary, place) = resolved.places[hottest];
        let facts = &resolved.binaries[binary];
        let warning = match gap {
            Gap::Source if profile.meta.no_source => {
                ModuleWarning::new(Kind::NoSource, "it was stored with --no-source".to_owned())
            }
            _ => gap.explain(&modules[module], facts, &facts.places[place.index()], &jit_advice),
        };
        tally.add(warning.kind, Some(&facts.module.name), samples, || warning.message);
    }
    let facts_by_id: Map<_, _> = resolved.binaries.iter().map(|facts| (facts.module.id, facts)).collect();
    for (link, samples) in modules.iter().zip(by_module) {
        let facts = facts_by_id[&link.module];
        let split = (facts.module.has_lines && !facts.module.has_inlines).then(|| {
            let message = format!(
                "a .dwo, .dwp or dwz file of {} is missing, so inlined calls are not seen; point `pipa-db symbolize` at it with --debug-dir",
                link.recorded.path
            );
            ModuleWarning::new(Kind::SplitDwarfMissing, message)
        });
        let is_counted = |warning: &&ModuleWarning| {
            CAUSES.contains(&warning.kind) || (link.recorded.is_superseded && warning.kind == Kind::BinaryReplaced)
        };
        for warning in
            link.recorded.warnings.iter().chain(&link.warnings).chain(&split).filter(|warning| !is_counted(warning))
        {
            tally.add(warning.kind, Some(&facts.module.name), samples, || warning.message.clone());
        }
    }
    count_unnamed_callers(profile, resolved, modules, &by_chain, &jit_advice, &mut tally);
    count_endings(&by_ending, profile, resolved, &mut tally);
    let found =
        tally.0.into_iter().map(|((kind, module), (count, message))| Diagnostic { kind, module, count, message });
    found.update(|found| found.drop_advice_taken(profile.meta.command.as_deref())).collect()
}

/// The first thing that a sampled place lacks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Gap {
    Name,
    Line,
    ExactLine,
    Source,
    SoundSource,
}

impl Gap {
    fn at(facts: &Facts, place: &Place, no_source: bool) -> Option<Self> {
        match place.line().map(|line| &facts.files[line.file.index()]) {
            _ if !facts.is_named(place) => Some(Self::Name),
            None => Some(Self::Line),
            Some(_) if place.is_approximate => Some(Self::ExactLine),
            Some(file) if no_source || !file.has_text => Some(Self::Source),
            Some(file) => file.is_doubtful.then_some(Self::SoundSource),
        }
    }

    fn explain(self, link: &RunModule, facts: &Facts, place: &Place, jit_advice: &str) -> ModuleWarning {
        let file = place.line().map_or("", |line| &facts.files[line.file.index()].path);
        let (kind, message) = match self {
            Self::Name => return missing_name(link, facts, jit_advice),
            Self::Line => (Kind::NoLines, missing_lines(&link.recorded, facts, cause(link).is_some())),
            Self::ExactLine => {
                (Kind::ApproximateLine, "these addresses have no line, and took the nearest before them".to_owned())
            }
            Self::Source => (
                Kind::NoSource,
                format!(
                    "source files such as {file} are not stored; point `pipa-db symbolize` at them with --source-dir, --source-map or --source-prefix"
                ),
            ),
            Self::SoundSource => (
                Kind::SourceNewer,
                format!(
                    "{file} is newer than the binary, so its lines may be off; point `pipa-db symbolize` at the version that was built with --source-dir"
                ),
            ),
        };
        ModuleWarning::new(kind, message)
    }
}

fn cause(link: &RunModule) -> Option<&ModuleWarning> {
    let is_cause = |warning: &&ModuleWarning| CAUSES.contains(&warning.kind) || link.recorded.is_superseded;
    link.recorded.warnings.iter().chain(&link.warnings).find(is_cause)
}

fn missing_name(link: &RunModule, facts: &Facts, jit_advice: &str) -> ModuleWarning {
    let path = &link.recorded.path;
    let (kind, message) = match (link.recorded.kind, cause(link)) {
        (_, Some(cause)) if facts.module.evidence < Evidence::SymbolTable => return cause.clone(),
        (ModuleKind::Unknown, _) => {
            (Kind::UnmappedAddress, "the sampled address lies in no recorded mapping".to_owned())
        }
        (ModuleKind::Anonymous, _) => {
            (Kind::NoSymbol, format!("this is generated code, for which no names were found; {jit_advice}"))
        }
        (ModuleKind::File | ModuleKind::KernelModule, _) if facts.module.evidence < Evidence::SymbolTable => (
            Kind::NoSymbol,
            format!(
                "{path} is stripped; point `pipa-db symbolize` at its debug file with --debug-dir, or use --debuginfod"
            ),
        ),
        _ => (Kind::NoSymbol, format!("no symbol of {path} covers these addresses")),
    };
    ModuleWarning::new(kind, message)
}

fn missing_lines(module: &ModuleRef, facts: &Facts, is_missing: bool) -> String {
    let path = &module.path;
    match module.kind {
        ModuleKind::Kernel => "lines inside the kernel need its image; if you want them, give --vmlinux".to_owned(),
        ModuleKind::File | ModuleKind::KernelModule if is_missing => {
            format!("{path} was not found; point `pipa-db symbolize` at it with --debug-dir or --symfs")
        }
        ModuleKind::File | ModuleKind::KernelModule if facts.module.evidence < Evidence::Lines => {
            format!(
                "{path} has no line information; {}, or point `pipa-db symbolize` at its debug file with --debug-dir",
                advice::for_lines(facts)
            )
        }
        _ if *path == UNKNOWN => "the profile names neither lines nor binaries".to_owned(),
        _ => format!("no lines were found for these addresses of {path}"),
    }
}

fn count_unnamed_callers(
    profile: &Profile,
    resolved: &Resolved,
    modules: &[RunModule],
    by_chain: &[i64],
    jit_advice: &str,
    tally: &mut Tally,
) {
    let is_named = |&(binary, place): &(usize, crate::model::facts::PlaceIndex)| {
        resolved.binaries[binary].is_named(&resolved.binaries[binary].places[place.index()])
    };
    let is_named: Vec<bool> = resolved.places.iter().map(is_named).collect();
    // For each binary: the samples, the last chain that was counted, and one of the run's modules.
    let mut counts: BTreeMap<usize, (i64, Option<usize>, usize)> = BTreeMap::new();
    for (chain, callers) in profile.chains.iter().enumerate() {
        for caller in callers.iter().map(|caller| caller.index()).filter(|&caller| !is_named[caller]) {
            let (samples, last, _) =
                counts.entry(resolved.places[caller].0).or_insert((0, None, profile.locations[caller].module.index()));
            if last.replace(chain) != Some(chain) {
                *samples += by_chain[chain];
            }
        }
    }
    for (binary, (samples, _, module)) in counts {
        let facts = &resolved.binaries[binary];
        tally.add(Kind::UnnamedCaller, Some(&facts.module.name), samples, || {
            missing_name(&modules[module], facts, jit_advice).message
        });
    }
}

fn count_endings(by_ending: &BTreeMap<Ending, i64>, profile: &Profile, resolved: &Resolved, tally: &mut Tally) {
    let at_limit = format!("reached the frame limit{}", advice::for_deep_stacks(&profile.meta));
    let cuts = [
        (Ending::FrameLimit, at_limit.as_str()),
        (
            Ending::NoFramePointer,
            "stop in code without frame pointers, so totals are too low (record with --call-graph dwarf)",
        ),
        (Ending::StackBytes, "ran out of copied stack (record with --call-graph dwarf,65528)"),
        (Ending::NoUnwindInfo, "met code with no unwind tables, or whose binary was not at hand at ingest"),
    ];
    let cuts: Vec<_> = cuts.iter().filter_map(|(ending, why)| Some((*by_ending.get(ending)?, why))).collect();
    if !cuts.is_empty() {
        let reasons = cuts.iter().map(|(samples, why)| format!("{samples} {why}")).join("; ");
        tally.add(Kind::TruncatedStack, None, cuts.iter().map(|(samples, _)| samples).sum(), || {
            format!("stacks lack their outer callers: {reasons}")
        });
    }
    if let Some(&samples) = by_ending.get(&Ending::UnmappedAddress) {
        tally.add(Kind::UnmappedAddress, None, samples, || {
            format!("stacks end at an address in no mapping; {}", advice::for_frame_pointers(resolved, profile))
        });
    }
}
