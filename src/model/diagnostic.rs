//! The reasons why a run's data is incomplete or doubtful. `docs/diagnostics.md` lists them for users.

use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DiagnosticKind {
    NoSamples,
    PartialRecording,
    LostSamples,
    Throttled,
    NotSampled,
    UnknownRecord,
    MalformedRecord,
    RejectedLine,
    DroppedSamples,
    AdjustedWeight,
    UndecodedTrace,
    TruncatedStack,
    UnmappedAddress,
    BinaryNotFound,
    BadBinary,
    BuildIdMismatch,
    BuildIdUnverified,
    BuildIdClash,
    BinaryReplaced,
    MtimeMismatch,
    JitOverlap,
    NoSymbol,
    UnnamedCaller,
    NoLines,
    ApproximateLine,
    BadDebugInfo,
    SplitDwarfMissing,
    NoSource,
    SourceNewer,
    NoOffCpu,
    NoGraph,
    DroppedCounters,
    UnalignedCounters,
    FailedBenchmark,
}

impl DiagnosticKind {
    pub fn name(self) -> String {
        let name = serde_json::to_value(self).ok();
        name.and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    }

    pub fn from_name(name: &str) -> Option<Self> {
        serde_json::from_value(name.into()).ok()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub kind: DiagnosticKind,
    /// The module's name across builds.
    pub module: Option<String>,
    pub count: i64,
    pub message: String,
}

impl Diagnostic {
    /// Drops the advice to record with flags that `command` has.
    pub fn drop_advice_taken(&mut self, command: Option<&str>) {
        static ADVICE: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?:; |, or )(?:record with|use) (-[^ ;)]+(?: dwarf[0-9,]*)?)[^;)]*| \(record with (-[^)]+)\)")
                .expect("the pattern is a constant")
        });
        let Some(command) = command.map(|command| command.replace('=', " ")) else { return };
        let unless_taken = |found: &regex::Captures<'_>| {
            let is_taken = found.iter().skip(1).flatten().any(|flag| command.contains(flag.as_str()));
            if is_taken { String::new() } else { found[0].to_owned() }
        };
        self.message = ADVICE.replace_all(&self.message, unless_taken).into_owned();
    }
}

/// Something wrong with a module, before the samples that it affects are counted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct ModuleWarning {
    pub kind: DiagnosticKind,
    pub message: String,
}

impl ModuleWarning {
    pub fn new(kind: DiagnosticKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }
}
