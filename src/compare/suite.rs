//! What is known of a suite of benchmarks beyond the changes of those that were compared.

use itertools::Itertools;

/// Why a benchmark has no comparison.
#[derive(Clone, Debug, PartialEq)]
pub enum Absence {
    Added,
    Removed,
    /// The head's harness declined to run it, for this reason.
    Skipped(String),
    /// It runs in the head, and fails in the base for this reason.
    BrokenInBase(String),
    /// It fails in the head. `output` is the end of what it printed.
    Crashed {
        reason: String,
        output: String,
    },
    /// `--max-time` was spent before its turn.
    OutOfTime,
    /// A program of the suite is in no harness that is known.
    UnknownHarness,
}

#[derive(Clone, Debug, Default)]
pub struct SuiteNotes {
    pub absent: Vec<(String, Absence)>,
    /// The compared benchmarks whose own code differs between the sides.
    pub edited: Vec<String>,
    /// Whether the suite is gated.
    pub has_limit: bool,
}

impl SuiteNotes {
    pub fn names(&self, is_wanted: impl Fn(&Absence) -> bool) -> Vec<&str> {
        self.absent.iter().filter(|(_, absence)| is_wanted(absence)).map(|(name, _)| name.as_str()).collect()
    }

    /// The error that the crashes are, if there are any.
    pub fn crashes(&self) -> Option<String> {
        let crashed = self.names(|absence| matches!(absence, Absence::Crashed { .. }));
        let verb = if crashed.len() == 1 { "fails" } else { "fail" };
        (!crashed.is_empty()).then(|| format!("{} {verb} in the head", some_of(&crashed)))
    }

    /// What both sides have and nobody measured keeps a gate from passing. `compared` benchmarks were measured.
    pub fn doubt(&self, compared: usize) -> Option<String> {
        let declined =
            self.names(|absence| compared == 0 && matches!(absence, Absence::Skipped(_) | Absence::BrokenInBase(_)));
        let late = self.names(|absence| *absence == Absence::OutOfTime);
        let unknown = self.names(|absence| *absence == Absence::UnknownHarness);
        let reasons = [
            (late, "--max-time was spent before", "could be measured"),
            (unknown, "no known harness runs", "(choose the other targets with Cargo's --bench)"),
            (declined, "nothing was measured, as", "did not run on both sides"),
        ];
        let reasons = reasons.iter().filter(|(names, ..)| !names.is_empty());
        let reason = reasons.map(|(names, before, after)| format!("{before} {} {after}", some_of(names))).join("; ");
        Some(reason).filter(|reason| self.has_limit && !reason.is_empty())
    }
}

/// What a sentence calls a function of a harness. Measured code is often inlined into one, which is not to blame for that.
pub fn in_place_of(function: &str) -> Option<&'static str> {
    let harnesses = ["criterion::", "divan::", "benchmark::", "testing."];
    let is_of_harness = harnesses.iter().any(|prefix| function.trim_start_matches('<').starts_with(prefix));
    is_of_harness.then_some("the benchmark's loop")
}

/// The first few names, and how many more there are.
pub fn some_of(names: &[&str]) -> String {
    const SHOWN: usize = 5;
    let more = names.len().checked_sub(SHOWN).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
    format!("{}{}", names.iter().take(SHOWN).join(", "), more.unwrap_or_default())
}
