//! The Firefox Profiler's formats. Gecko's own is turned into the processed one, which has tables of columns.

mod gecko;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::json::{self, TaskId};

const WHAT: &str = "Firefox profile";
const PROCESSED_VERSIONS: std::ops::RangeInclusive<i64> = 34..=70;

/// Positions in another table. An absent one is null or -1.
#[derive(Default, Deserialize)]
pub struct Column(Option<Vec<Number>>);

/// The format writes both `null` and -1 for "none", so one number can hold either.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "Option<i64>")]
struct Number(i64);

impl From<Option<i64>> for Number {
    fn from(value: Option<i64>) -> Self {
        Self(value.unwrap_or(-1))
    }
}

impl Column {
    pub fn number(&self, row: usize) -> Option<u64> {
        self.0.as_ref()?.get(row)?.0.try_into().ok()
    }

    pub fn index(&self, row: usize) -> Option<usize> {
        self.number(row)?.try_into().ok()
    }

    pub fn rows(&self) -> usize {
        self.0.as_ref().map_or(0, Vec::len)
    }
}

impl FromIterator<Option<i64>> for Column {
    fn from_iter<T: IntoIterator<Item = Option<i64>>>(values: T) -> Self {
        Self(Some(values.into_iter().map(Number::from).collect()))
    }
}

pub type Measurements = Option<Vec<Option<f64>>>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Profile {
    pub meta: Meta,
    pub libs: Vec<Library>,
    /// What newer versions keep once for all threads. Its `samples` are empty.
    pub shared: Thread,
    pub threads: Vec<Thread>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Meta {
    /// Milliseconds since 1970.
    pub start_time: Option<f64>,
    pub sample_units: SampleUnits,
    product: String,
    categories: Option<Vec<Category>>,
    version: Option<i64>,
    preprocessed_profile_version: Option<i64>,
}

#[derive(Deserialize)]
struct Category {
    name: String,
}

impl Meta {
    /// The category of the frames in which Firefox's event loop waits for work. Other writers use the same name for
    /// a program's own sleeps, which are part of what they measure.
    pub fn idle_category(&self) -> Option<usize> {
        let categories = self.categories.as_ref().filter(|_| self.product.contains("Firefox"))?;
        categories.iter().position(|category| category.name == "Idle")
    }
}

#[derive(Default, Deserialize)]
pub struct SampleUnits {
    #[serde(rename = "threadCPUDelta")]
    pub cpu: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Library {
    pub name: String,
    pub path: String,
    /// On Linux, the build-id.
    pub code_id: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Thread {
    pub name: Option<String>,
    pub process_name: Option<String>,
    pub pid: Option<TaskId>,
    pub tid: Option<TaskId>,
    pub samples: Samples,
    /// Versions before 41 list libraries for each thread.
    pub libs: Option<Vec<Library>>,
    pub stack_table: Stacks,
    pub frame_table: Frames,
    pub func_table: Functions,
    pub resource_table: Resources,
    pub sources: Sources,
    pub string_array: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Samples {
    pub stack: Column,
    /// Milliseconds. A file has either these or `time_deltas`.
    pub time: Measurements,
    pub time_deltas: Measurements,
    pub weight: Measurements,
    pub weight_type: Option<String>,
    #[serde(rename = "threadCPUDelta")]
    pub cpu: Measurements,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Stacks {
    pub frame: Column,
    prefix: Column,
    prefix_offset: Column,
}

impl Stacks {
    /// The stack of a stack's callers. It always comes earlier in the table, so following these ends.
    pub fn caller(&self, stack: usize) -> Option<usize> {
        let by_offset = || stack.checked_sub(self.prefix_offset.index(stack)?);
        self.prefix.index(stack).or_else(by_offset).filter(|&caller| caller < stack)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Frames {
    pub func: Column,
    /// Counts from the start of the library in memory.
    pub address: Column,
    pub lib: Column,
    pub inline_depth: Column,
    pub category: Column,
    pub line: Column,
    pub column: Column,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Functions {
    pub name: Column,
    pub resource: Column,
    pub file_name: Column,
    pub source: Column,
    pub line_number: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub lib: Column,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Sources {
    pub filename: Column,
}

impl Profile {
    pub fn parse(text: &str) -> Result<Self> {
        /// Only the versions, which say how to read the rest.
        #[derive(Deserialize)]
        struct Outline {
            meta: Option<Meta>,
            profile: Option<Box<Outline>>,
        }
        // Most files are processed ones, and one pass over them is enough.
        let is_known = |profile: &Self| {
            profile.meta.preprocessed_profile_version.is_some_and(|it| PROCESSED_VERSIONS.contains(&it))
        };
        if let Some(profile) = json::decode(text, WHAT).ok().filter(is_known) {
            return Ok(profile);
        }
        let Outline { meta, profile: wrapped } = json::decode(text, WHAT)?;
        let is_wrapped = meta.is_none();
        let meta = meta.or_else(|| wrapped?.meta).context("is not a profile: its JSON has no `meta`")?;
        match (meta.preprocessed_profile_version, meta.version) {
            (Some(version), _) if !is_wrapped => {
                ensure_known("processed", version, PROCESSED_VERSIONS)?;
                json::decode(text, WHAT)
            }
            (_, Some(version)) => {
                ensure_known("Gecko", version, gecko::VERSIONS)?;
                gecko::parse(text, is_wrapped)
            }
            _ => bail!("is a damaged {WHAT}: it has no version"),
        }
    }
}

fn ensure_known(layout: &str, version: i64, known: std::ops::RangeInclusive<i64>) -> Result<()> {
    let (first, last) = (known.start(), known.end());
    ensure!(
        known.contains(&version),
        "is a {layout} {WHAT} of version {version}, and this pipa-db reads versions {first} to {last}"
    );
    Ok(())
}
