//! The sample filters as users write them, on the command line or in the library.

use std::fs::File;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use itertools::Itertools;

use super::{Choice, EmptiedRun, Filter, LabelTest, Pattern, TimeFile, number_range, time_range};
use crate::snapshot::Snapshot;

// Each field's comment is also its flag's help.
/// Narrows the samples of a run. Each field takes the values of the command's flag of that name.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Filters", about = None, long_about = None)]
#[non_exhaustive]
pub struct Filters {
    /// Keep these CPUs, as in 0-3,6
    #[arg(long, alias = "include-cpu", value_name = "CPUS", value_delimiter = ',')]
    pub cpu: Vec<String>,

    /// Leave out these CPUs
    #[arg(long, value_name = "CPUS", value_delimiter = ',')]
    pub exclude_cpu: Vec<String>,

    /// Keep these processes
    #[arg(long, visible_alias = "include-pid", alias = "pids", value_name = "PIDS", value_delimiter = ',')]
    pub pid: Vec<String>,

    /// Leave out these processes
    #[arg(long, value_name = "PIDS", value_delimiter = ',')]
    pub exclude_pid: Vec<String>,

    /// Keep these threads
    #[arg(long, visible_alias = "include-tid", alias = "tids", value_name = "TIDS", value_delimiter = ',')]
    pub tid: Vec<String>,

    /// Leave out these threads
    #[arg(long, value_name = "TIDS", value_delimiter = ',')]
    pub exclude_tid: Vec<String>,

    /// Keep the processes whose name holds a match
    #[arg(long, value_name = "REGEX")]
    pub include_process_name: Vec<String>,

    /// Leave out the processes whose name holds a match
    #[arg(long, value_name = "REGEX")]
    pub exclude_process_name: Vec<String>,

    /// Keep the threads whose name holds a match
    #[arg(long, visible_alias = "comm", value_name = "REGEX")]
    pub include_thread_name: Vec<String>,

    /// Leave out the threads whose name holds a match
    #[arg(long, value_name = "REGEX")]
    pub exclude_thread_name: Vec<String>,

    /// Keep the samples that have this label of pprof's or JFR's, as in handler=search
    #[arg(long, visible_alias = "tagfocus", value_name = "KEY[=REGEX]")]
    pub sample_label: Vec<String>,

    /// Leave out the samples that have this label
    #[arg(long, visible_alias = "tagignore", value_name = "KEY[=REGEX]")]
    pub exclude_sample_label: Vec<String>,

    /// Keep a stretch of the run, counted from its start, as in 1.5..4, 200ms.. or ..10
    #[arg(long, value_name = "FROM..TO")]
    pub time: Vec<String>,

    /// Keep the ranges of time in one simpleperf filter file
    #[arg(long, value_name = "FILE")]
    pub filter_file: Option<PathBuf>,

    /// Keep the stacks that go through a function whose name holds a match
    #[arg(long, value_name = "REGEX")]
    pub focus: Vec<String>,

    /// Drop the frames whose name holds a match, inlined ones too, and bill their caller
    #[arg(long, value_name = "REGEX")]
    pub remove_method: Vec<String>,

    /// Bill the time of libraries, runtimes and the kernel to the nearest caller in the project's own code
    #[arg(long)]
    pub own: bool,

    /// Keep the samples whose innermost frame is in these modules
    #[arg(long, visible_alias = "dso", aliases = ["include-module", "dsos"], value_name = "NAMES", value_delimiter = ',')]
    pub module: Vec<String>,

    /// Leave out the samples whose innermost frame is in these modules
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub exclude_module: Vec<String>,

    /// Show the threads whose whole name matches as one
    #[arg(long, value_name = "REGEX")]
    pub aggregate_threads: Vec<String>,
}

impl Filters {
    /// Makes the snapshot show `runs` as the filters leave them. The file is not changed. Returns the warnings.
    pub(crate) fn apply(&self, snapshot: &Snapshot<'_>, runs: &[String]) -> Result<Vec<String>> {
        let Some(words) = self.describe() else { return Ok(Vec::new()) };
        let filter = self.parse()?;
        let emptied = snapshot.filter(&runs.iter().unique().cloned().collect_vec(), &filter, &words)?;
        let complaint = |EmptiedRun { run, why }: &EmptiedRun| {
            format!("the filters ({words}) leave no samples of run {run}: {why}")
        };
        if let Some(latest) = emptied.last().filter(|_| emptied.len() == runs.len()) {
            bail!(complaint(latest));
        }
        let ignored = self.filter_file.as_ref().zip(filter.time_file.as_ref()).and_then(|(path, file)| {
            let (first, rest) = file.ignored_lines.split_first()?;
            let more = if rest.is_empty() { String::new() } else { format!(" and {} more", rest.len()) };
            Some(format!("{}: ignored line {first}{more}, for an unknown keyword", path.display()))
        });
        Ok(ignored.into_iter().chain(emptied.iter().map(complaint)).collect())
    }

    /// The filters in force, as they could be typed; `None` if `apply` changes nothing.
    pub(crate) fn describe(&self) -> Option<String> {
        let file = self.filter_file.iter().map(|path| path.display().to_string()).collect_vec();
        let flags = [
            ("cpu", &self.cpu),
            ("exclude-cpu", &self.exclude_cpu),
            ("pid", &self.pid),
            ("exclude-pid", &self.exclude_pid),
            ("tid", &self.tid),
            ("exclude-tid", &self.exclude_tid),
            ("include-process-name", &self.include_process_name),
            ("exclude-process-name", &self.exclude_process_name),
            ("include-thread-name", &self.include_thread_name),
            ("exclude-thread-name", &self.exclude_thread_name),
            ("sample-label", &self.sample_label),
            ("exclude-sample-label", &self.exclude_sample_label),
            ("time", &self.time),
            ("filter-file", &file),
            ("focus", &self.focus),
            ("remove-method", &self.remove_method),
            ("module", &self.module),
            ("exclude-module", &self.exclude_module),
            ("aggregate-threads", &self.aggregate_threads),
        ];
        let typed =
            flags.iter().flat_map(|(flag, values)| values.iter().map(move |it| format!("--{flag} {}", quoted(it))));
        let typed = typed.chain(self.own.then(|| "--own".to_owned()));
        Some(typed.format(" ").to_string()).filter(|words| !words.is_empty())
    }

    fn parse(&self) -> Result<Filter> {
        let time_file = |path: &PathBuf| {
            let read = || TimeFile::read(File::open(path)?);
            read().with_context(|| path.display().to_string())
        };
        Ok(Filter {
            cpus: choice("CPU", [&self.cpu, &self.exclude_cpu], number_range)?,
            pids: choice("pid", [&self.pid, &self.exclude_pid], number_range)?,
            tids: choice("tid", [&self.tid, &self.exclude_tid], number_range)?,
            processes: choice("process name", [&self.include_process_name, &self.exclude_process_name], Pattern::new)?,
            threads: choice("thread name", [&self.include_thread_name, &self.exclude_thread_name], Pattern::new)?,
            labels: choice("label", [&self.sample_label, &self.exclude_sample_label], LabelTest::new)?,
            times: each("--time", &self.time, time_range)?,
            time_file: self.filter_file.as_ref().map(time_file).transpose()?,
            focus: each("--focus", &self.focus, Pattern::new)?,
            removed: each("--remove-method", &self.remove_method, Pattern::new)?,
            only_own_frames: self.own,
            modules: choice("module", [&self.module, &self.exclude_module], |name| Ok(name.trim().to_owned()))?,
            thread_groups: each("--aggregate-threads", &self.aggregate_threads, Pattern::new)?,
        })
    }
}

fn each<T>(what: &str, values: &[String], parse: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
    values.iter().map(|value| parse(value).with_context(|| format!("{what} {}", quoted(value)))).collect()
}

fn choice<T>(what: &str, [include, exclude]: [&[String]; 2], parse: impl Fn(&str) -> Result<T>) -> Result<Choice<T>> {
    Ok(Choice { include: each(what, include, &parse)?, exclude: each(what, exclude, &parse)? })
}

/// `shlex` would cut `^std::` into pieces that are hard to read.
fn quoted(value: &str) -> String {
    let is_plain = !value.is_empty() && value.chars().all(|c| c.is_alphanumeric() || "_-.,:/".contains(c));
    if is_plain { value.to_owned() } else { format!("'{}'", value.replace('\'', r"'\''")) }
}
