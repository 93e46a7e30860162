//! Events, and the plain names that match across machines.

use itertools::Itertools;

use super::{EvidenceKind, Memory, Quantity, Set, Unit};

/// How a sample's callers were found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackMethod {
    None,
    FramePointer,
    Dwarf,
    Lbr,
    /// The profile holds finished stacks.
    Recorder,
}

impl StackMethod {
    pub const ALL: [Self; 5] = [Self::None, Self::FramePointer, Self::Dwarf, Self::Lbr, Self::Recorder];

    pub fn as_str(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::FramePointer => "frame_pointer",
            Self::Dwarf => "dwarf",
            Self::Lbr => "lbr",
            Self::Recorder => "recorder",
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    /// Unique within a run once the profile is finished.
    pub name: String,
    pub raw_name: String,
    pub quantity: Quantity,
    pub pmu: Option<String>,
    pub precise_ip: Option<u8>,
    pub stack_method: StackMethod,
    /// The weight of one sample, where the profile states it.
    pub period: Option<i64>,
    /// Whether the profile asks to be shown by this event.
    pub is_default: bool,
    /// For a profile that is the difference of two: the weight of the base, which shares are taken of.
    pub base_weight: Option<i64>,
}

impl Event {
    /// The time that threads spent off their CPU.
    pub const OFF_CPU: &str = "off-cpu";
    /// The time in which a runtime had nothing to do.
    pub const IDLE: &str = "idle";
    /// The names under which recorders measure CPU time.
    pub const CPU_TIME: [&str; 4] = ["cpu-clock", "task-clock", "cpu", "cpu-time"];

    /// All the names for what the event `name` measures. Empty if it has no others.
    pub fn synonyms(name: &str) -> &'static [&'static str] {
        if Self::CPU_TIME.contains(&name) { &Self::CPU_TIME } else { Memory::of_event(name).map_or(&[], Memory::names) }
    }

    /// The name that is the same in every format.
    pub fn common_name(name: &str) -> &str {
        Self::synonyms(name).first().copied().unwrap_or(name)
    }

    /// Which of a run's `events` measures what `wanted` does: that one, or the same under another name.
    pub fn counterpart<'a>(wanted: &str, events: impl Iterator<Item = &'a str> + Clone) -> Option<&'a str> {
        let synonyms = Self::synonyms(wanted);
        events.clone().find(|name| *name == wanted).or_else(|| events.clone().find(|name| synonyms.contains(name)))
    }

    /// A memory profiler's event, under its common name.
    pub fn of_memory(memory: Memory, evidence: EvidenceKind) -> Self {
        Self::new(memory.names()[0], Quantity::cost(memory.unit(), evidence), StackMethod::Recorder)
    }

    /// An event whose name is taken as it stands.
    pub fn new(name: &str, quantity: Quantity, stack_method: StackMethod) -> Self {
        Self {
            name: name.to_owned(),
            raw_name: name.to_owned(),
            quantity,
            pmu: None,
            precise_ip: None,
            stack_method,
            period: None,
            is_default: false,
            base_weight: None,
        }
    }

    /// An event in perf's spelling, such as `cycles:Pu`, `cpu_core/cycles/u` or `sched:sched_switch`.
    pub fn from_perf_name(raw_name: &str, stack_method: StackMethod) -> Self {
        let (pmu, term) = split_pmu(raw_name);
        let name = match without_modifiers(term) {
            "cpu-cycles" => "cycles",
            "branch-instructions" => "branches",
            "faults" => "page-faults",
            "cs" => "context-switches",
            "migrations" => "cpu-migrations",
            "offcpu-time" => Self::OFF_CPU,
            "" => raw_name,
            other => other,
        };
        let unit = match name {
            "cpu-clock" | "task-clock" | Self::OFF_CPU => Unit::Nanoseconds,
            "cycles" | "ref-cycles" | "bus-cycles" => Unit::Cycles,
            "instructions" => Unit::Instructions,
            _ => Unit::Count,
        };
        let quantity = Quantity::cost(unit, EvidenceKind::Sampled);
        Self { raw_name: raw_name.to_owned(), pmu: pmu.map(str::to_owned), ..Self::new(name, quantity, stack_method) }
    }
}

/// Splits `pmu/event,terms/modifiers`. `event/terms/` has the same shape and no PMU.
fn split_pmu(raw: &str) -> (Option<&str>, &str) {
    let Some((head, rest)) = raw.split_once('/') else {
        return (None, raw);
    };
    let terms = rest.rsplit_once('/').map_or(rest, |(terms, _)| terms);
    if let Some(name) = terms.split(',').find_map(|term| term.strip_prefix("name=")) {
        return (None, name);
    }
    let first = terms.split(',').next().unwrap_or_default();
    if first.starts_with("event=") || first.starts_with("config=") {
        (Some(head), raw)
    } else if first.is_empty() || first.contains('=') {
        (None, head)
    } else {
        (Some(head), first)
    }
}

fn without_modifiers(name: &str) -> &str {
    let name = name.trim_end_matches(':');
    match name.rsplit_once(':') {
        Some((head, flags)) if flags.chars().all(|flag| "ukhIGHpPSDWebRX".contains(flag)) => head,
        _ => name,
    }
}

/// Qualifies the names that would collide: by PMU, else by the raw name, else by number.
pub(super) fn make_names_unique(events: &mut [Event]) {
    let qualifiers: [fn(&Event) -> String; 2] = [
        |event| match &event.pmu {
            Some(pmu) => format!("{pmu}/{}", event.name),
            None => event.name.clone(),
        },
        |event| event.raw_name.clone(),
    ];
    for qualify in qualifiers {
        let shared: Set<String> = events.iter().map(|event| event.name.clone()).duplicates().collect();
        for event in events.iter_mut().filter(|event| shared.contains(&event.name)) {
            event.name = qualify(event);
        }
    }
    let mut taken = Set::default();
    for (index, event) in events.iter_mut().enumerate() {
        while !taken.insert(event.name.clone()) {
            event.name = format!("{}#{}", event.name, index + 1);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(raw: &[&str]) -> Vec<String> {
        let mut events: Vec<_> = raw.iter().map(|raw| Event::from_perf_name(raw, StackMethod::None)).collect();
        make_names_unique(&mut events);
        events.into_iter().map(|event| event.name).collect()
    }

    #[test]
    fn plain_names_drop_pmu_and_modifiers() {
        for raw in ["cycles:Pu", "cpu-cycles", "cpu_core/cycles:ppp/", "cpu_core/cycles/Pu", "cycles/period=10/u"] {
            assert_eq!(names(&[raw]), ["cycles"], "{raw}");
        }
        assert_eq!(names(&["sched:sched_switch"]), ["sched:sched_switch"]);
    }

    #[test]
    fn colliding_names_are_qualified() {
        assert_eq!(names(&["cpu_atom/cycles/P", "cpu_core/cycles/P"]), ["cpu_atom/cycles", "cpu_core/cycles"]);
        assert_eq!(names(&["cycles:u", "cycles:k", "instructions:u"]), ["cycles:u", "cycles:k", "instructions"]);
        assert_eq!(names(&["cycles", "cycles"]), ["cycles", "cycles#2"]);
    }
}
