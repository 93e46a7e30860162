//! One row of a diff.

/// What happened to a piece of code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    #[default]
    Same,
    Changed,
    Added,
    Removed,
    Renamed,
    Inlined,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Same => "same",
            Self::Changed => "changed",
            Self::Added => "added",
            Self::Removed => "removed",
            Self::Renamed => "renamed",
            Self::Inlined => "inlined",
        }
    }

    pub(super) fn only_on(side: super::Side) -> Self {
        [Self::Removed, Self::Added][side]
    }

    pub(super) fn changed_if(differs: bool) -> Self {
        if differs { Self::Changed } else { Self::Same }
    }

    pub(super) fn is_one_sided(self) -> bool {
        matches!(self, Self::Added | Self::Removed)
    }
}

/// What happened to its cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Verdict {
    Slower,
    Faster,
    #[default]
    Noise,
    /// Of a whole comparison: it may have changed, and these runs cannot tell.
    Inconclusive,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Slower => "slower",
            Self::Faster => "faster",
            Self::Noise => "noise",
            Self::Inconclusive => "inconclusive",
        }
    }

    /// Reads a stored one.
    pub fn named(name: &str) -> Self {
        [Self::Slower, Self::Faster, Self::Noise].into_iter().find(|it| it.name() == name).unwrap_or(Self::Inconclusive)
    }

    pub fn opposite(self) -> Self {
        match self {
            Self::Slower => Self::Faster,
            Self::Faster => Self::Slower,
            other => other,
        }
    }
}

/// Fields that do not apply to what the diff is by are empty.
#[derive(Clone, Debug, Default)]
pub struct DiffRow {
    pub module: String,
    /// For an edge, the callee.
    pub function: String,
    /// The base's names, where they differ.
    pub base_module: Option<String>,
    pub base_function: Option<String>,
    pub status: Status,
    pub verdict: Verdict,
    /// Means over the repeats.
    pub base_weight: f64,
    pub head_weight: f64,
    pub delta: f64,
    /// These enclose both `delta` and `net_delta`. The verdict is noise if they enclose zero.
    pub delta_low: f64,
    pub delta_high: f64,
    /// What is left of `delta` once the machine's speed and inlining are allowed for.
    pub net_delta: f64,
    pub file: Option<String>,
    pub base_line: Option<i64>,
    pub head_line: Option<i64>,
    pub source: Option<String>,
    /// The base's text of an edited line.
    pub base_source: Option<String>,
    pub base_address: Option<i64>,
    pub head_address: Option<i64>,
    pub mnemonic: Option<String>,
    pub operands: Option<String>,
    pub caller_module: Option<String>,
    pub caller: Option<String>,
    /// For a counter, whose source and name are in `module` and `function`.
    pub scope: Option<String>,
    pub unit: Option<String>,
}

impl DiffRow {
    /// `delta` as a percentage of the row's own base weight, if it has any.
    pub fn delta_pct(&self) -> Option<f64> {
        (self.base_weight > 0.0).then(|| 100.0 * self.delta / self.base_weight)
    }
}
