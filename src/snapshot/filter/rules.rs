//! What the filters ask of a sample. The rules are simpleperf's.

use std::ops::{Range, RangeInclusive};

use anyhow::{Context, Result, anyhow, bail, ensure};
use regex::Regex;

use super::stage::Stage;
use super::times::TimeFile;
use crate::model::{Profile, SampleLabel, Task, stable_module_name};

#[derive(Default)]
pub struct Filter {
    pub cpus: Choice<RangeInclusive<i64>>,
    pub pids: Choice<RangeInclusive<i64>>,
    pub tids: Choice<RangeInclusive<i64>>,
    pub processes: Choice<Pattern>,
    pub threads: Choice<Pattern>,
    pub labels: Choice<LabelTest>,
    /// Nanoseconds since the run's start.
    pub times: Vec<Range<i64>>,
    pub time_file: Option<TimeFile>,
    pub focus: Vec<Pattern>,
    pub removed: Vec<Pattern>,
    pub only_own_frames: bool,
    pub modules: Choice<String>,
    pub thread_groups: Vec<Pattern>,
}

/// Any one of `include` will do, and exclusion beats inclusion.
pub struct Choice<T> {
    pub include: Vec<T>,
    pub exclude: Vec<T>,
}

impl<T> Default for Choice<T> {
    fn default() -> Self {
        Self { include: Vec::new(), exclude: Vec::new() }
    }
}

impl<T> Choice<T> {
    fn is_set(&self) -> bool {
        !self.include.is_empty() || !self.exclude.is_empty()
    }

    fn admits(&self, matches: impl Fn(&T) -> bool) -> bool {
        (self.include.is_empty() || self.include.iter().any(&matches)) && !self.exclude.iter().any(&matches)
    }
}

impl Choice<RangeInclusive<i64>> {
    fn admits_number(&self, number: Option<impl Into<i64>>) -> bool {
        let number = number.map(Into::into);
        self.admits(|range| number.is_some_and(|number| range.contains(&number)))
    }
}

impl Choice<Pattern> {
    /// An unknown name fails even a filter that only excludes.
    fn admits_name(&self, name: Option<&str>) -> bool {
        name.map_or(!self.is_set(), |name| self.admits(|pattern| pattern.is_in(name)))
    }
}

/// A regular expression. Its own text always matches, so that a C++ name can be pasted with its parentheses.
pub struct Pattern {
    anywhere: Regex,
    whole: Regex,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self> {
        ensure!(!text.is_empty(), "a pattern cannot be empty");
        // The crate draws the pattern over several lines, and gives the cause on the last.
        let compile = |text: &str| {
            Regex::new(text).map_err(|error| {
                let message = error.to_string();
                let cause = message.lines().last().unwrap_or_default().trim_start_matches("error: ");
                anyhow!("not a regular expression: {cause}")
            })
        };
        Ok(Self { anywhere: compile(text)?, whole: compile(&format!("^(?:{text})$"))? })
    }

    pub fn text(&self) -> &str {
        self.anywhere.as_str()
    }

    pub fn is_in(&self, name: &str) -> bool {
        self.anywhere.is_match(name) || name == self.text()
    }

    pub fn is_all_of(&self, name: &str) -> bool {
        self.whole.is_match(name) || name == self.text()
    }
}

/// `KEY`, or `KEY=REGEX` for the whole of a label's text or number.
pub struct LabelTest {
    key: String,
    value: Option<Pattern>,
}

impl LabelTest {
    pub fn new(text: &str) -> Result<Self> {
        let (key, value) = text.split_once('=').map_or((text, None), |(key, value)| (key, Some(value)));
        Ok(Self { key: key.to_owned(), value: value.map(Pattern::new).transpose()? })
    }

    fn passes(&self, label: &SampleLabel) -> bool {
        label.key == self.key && self.value.as_ref().is_none_or(|pattern| pattern.is_all_of(&label.text()))
    }
}

/// Reads `3`, or `0-3` with both ends included.
pub fn number_range(text: &str) -> Result<RangeInclusive<i64>> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let number = |text: &str| text.trim().parse::<u32>().ok().context("expected a number, or a range such as 0-3");
    let (first, last) = (number(first)?, number(last)?);
    ensure!(first <= last, "the range ends before it starts");
    Ok(first.into()..=last.into())
}

impl Filter {
    pub(super) fn removes_frames(&self) -> bool {
        !self.removed.is_empty() || self.only_own_frames
    }

    pub(super) fn needs_times(&self) -> bool {
        !self.times.is_empty() || self.time_file.is_some()
    }

    /// The first filter that a task fails.
    pub(super) fn check_task(&self, task: &Task, profile: &Profile) -> Result<(), Stage> {
        Stage::Cpu.require(self.cpus.admits_number(task.cpu))?;
        Stage::Pid.require(self.pids.admits_number(task.pid))?;
        Stage::Tid.require(self.tids.admits_number(task.tid))?;
        Stage::Process.require(self.processes.admits_name(task.process.as_deref()))?;
        Stage::Thread.require(self.threads.admits_name(task.comm.as_deref()))?;
        let labels = task.labels.map_or(&[][..], |set| &profile.label_sets[set.index()]);
        // Tests of one key are alternatives, and those of different keys must all hold.
        let holds = |test: &LabelTest| labels.iter().any(|label| test.passes(label));
        let Choice { include, exclude } = &self.labels;
        let is_included = include.iter().all(|test| include.iter().any(|other| other.key == test.key && holds(other)));
        Stage::Label.require(is_included && !exclude.iter().any(holds))
    }

    /// `start_ns` is what the recording's clock read when the run began.
    pub(super) fn check_time(&self, time_ns: Option<i64>, start_ns: Option<u64>, task: &Task) -> Result<(), Stage> {
        let is_in_range = |time| self.times.iter().any(|range| range.contains(&time));
        Stage::Time.require(self.times.is_empty() || time_ns.is_some_and(is_in_range))?;
        let on_clock = || start_ns?.checked_add_signed(time_ns?);
        let is_listed = |file: &TimeFile| on_clock().is_some_and(|time| file.admits(time, task));
        Stage::TimeFile.require(self.time_file.as_ref().is_none_or(is_listed))
    }

    /// A file's name or path chooses the module that it would be known as.
    pub(super) fn admits_module(&self, module: &str) -> bool {
        self.modules.admits(|wanted| wanted == module || stable_module_name(wanted) == module)
    }

    /// Refuses a filter on something that the run does not record.
    pub(super) fn ensure_answerable(&self, profile: &Profile) -> Result<()> {
        let meta = &profile.meta;
        ensure!(meta.format != "gcov", "gcov's execution counts have no samples to filter");
        if meta.histogram {
            ensure!(!self.needs_times(), "a histogram has no times, which --time and --filter-file need");
            let needs_stacks = !self.focus.is_empty() || self.removes_frames();
            ensure!(!needs_stacks, "a histogram has no stacks, which --focus, --remove-method and --own need");
        }
        let lacks = |has: fn(&Task) -> bool| !profile.tasks.is_empty() && !profile.tasks.iter().any(has);
        let by_name = self.threads.is_set() || !self.thread_groups.is_empty();
        let (by_cpu, by_thread) = match meta.histogram {
            true => ("`operf --separate-cpu`", "`operf --separate-thread`"),
            false => ("`perf record --sample-cpu`", "`perf record`"),
        };
        for (is_lacking, what, recorder) in [
            (self.cpus.is_set() && lacks(|task| task.cpu.is_some()), "CPUs", by_cpu),
            (self.pids.is_set() && lacks(|task| task.pid.is_some()), "process ids", by_thread),
            (self.tids.is_set() && lacks(|task| task.tid.is_some()), "thread ids", by_thread),
            (self.processes.is_set() && lacks(|task| task.process.is_some()), "process names", "`perf record`"),
            (by_name && lacks(|task| task.comm.is_some()), "thread names", "`perf record`"),
        ] {
            if is_lacking {
                bail!("this {} profile has no {what} to filter by; {recorder} records them", meta.format);
            }
        }
        self.time_file.iter().try_for_each(|file| file.ensure_clock(meta.clock.as_deref()))
    }
}
