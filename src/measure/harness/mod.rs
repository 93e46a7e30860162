//! Harnesses: what turns a command into benchmarks, and a finished run into values. A plain command is the simplest.
//!
//! A harness times its benchmarks by the wall clock, which also runs while the other side has the core. So each one's
//! timer is watched by a small *probe*, from the folder `probes`, which learns the CPU time of just the timed part.

mod cargo;
mod clock_log;
mod criterion;
mod detect;
mod divan;
mod go;
mod google;
mod interpreter;
mod plain;
mod pytest;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
pub use detect::{HarnessChoice, by_command, by_program, has_program};
pub use interpreter::has_only_native_edits;
pub use plain::PlainCommand;

use super::executor::{self, Finished, Invocation};
use super::workspace::layout::LinkNotes;
use crate::compare::judge::{Cores, Reading};
use crate::format::text;
use crate::import::TimedPart;
use crate::model::Metric;

/// The file that takes the output of a command that is not measured.
const LISTING: &str = "listing";

pub trait Harness {
    /// A shell command that a revision needs after the user's own build, and whose output is worth keeping.
    fn build(&self) -> Option<String> {
        None
    }

    /// Whether the command compiles what is in its folder, and so needs a worktree for each side.
    fn builds(&self) -> bool {
        self.build().is_some()
    }

    /// The benchmarks that the user's command has on one side. Those of both sides are paired by their names.
    fn list(&self, site: &Site) -> Result<Listing>;
}

/// Where one side runs.
#[derive(Clone, Default)]
pub struct Site {
    /// The user's command.
    pub command: Invocation,
    /// The top of the side's worktree, and that of the user's checkout.
    pub tree: PathBuf,
    pub checkout: PathBuf,
    /// A folder for this side alone, and the other side's.
    pub scratch: PathBuf,
    pub other_scratch: PathBuf,
    /// The revisions differ in compiled code and in no script, so an interpreter's own frames would not show the edit.
    pub has_only_native_edits: bool,
    /// What a harness builds here will be linked again in other layouts.
    pub is_relinkable: bool,
}

#[derive(Default)]
pub struct Listing {
    pub benchmarks: Vec<Box<dyn Benchmark>>,
    /// Parts of the suite that are in no harness that is known.
    pub unknown_parts: Vec<String>,
    /// The command turned out not to use this harness at all, as a test suite without benchmarks does not.
    pub is_plain: bool,
    /// The programs that the harness built in the scratch folder.
    pub built: Vec<PathBuf>,
}

/// How to run a benchmark once.
#[derive(Clone, Copy)]
pub struct Request {
    pub iterations: u64,
    /// About how long those take, for a harness that can be told only that.
    pub time: Duration,
    pub cores: Cores,
    pub is_sampled: bool,
}

impl Request {
    /// For a command that does a fixed amount of work.
    pub fn once(cores: Cores, is_sampled: bool) -> Self {
        Self { iterations: 1, time: Duration::ZERO, cores, is_sampled }
    }
}

/// One benchmark of one side.
pub trait Benchmark {
    fn name(&self) -> &str;

    /// Puts its program before its name, where another program of the suite uses that name too.
    fn qualify(&mut self, _program: &str) {}

    /// The command that runs it for one round.
    fn invocation(&self, request: Request) -> Result<Invocation>;

    /// Whether one process runs many of this side's benchmarks, as it does where starting takes long.
    fn runs_jointly(&self) -> bool {
        false
    }

    /// If so, the command for these, each with its iterations.
    fn joint_invocation(&self, _benchmarks: &[(&str, u64)], request: Request) -> Result<Invocation> {
        self.invocation(request)
    }

    /// What that run measured. A reading without CPU time means that only solo rounds can measure the benchmark.
    /// If the harness declined to run it, the error is [`Skipped`].
    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading>;

    /// Whether a sampled run takes its own samples, as an interpreter does, and so needs no recorder.
    fn samples_itself(&self) -> bool {
        false
    }

    /// The samples of a sampled run.
    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        Ok(finished.recording.clone().map(Recording::whole))
    }

    /// Whether this line, of the file with this path and text, starts a piece of the benchmark's own code.
    fn is_defined_at(&self, _path: &Path, _text: &str, _line: &str) -> bool {
        false
    }

    /// The benchmark called `name`, if this one stands for it because the listing broke off before it.
    fn unlisted(&self, _name: &str) -> Option<Box<dyn Benchmark>> {
        None
    }
}

#[derive(Clone)]
pub struct Recording {
    pub file: PathBuf,
    /// Which of its samples count.
    pub timed: TimedPart,
    /// The CPU time that those stand for, where it is known.
    pub timed_cpu_ns: Option<f64>,
}

impl Recording {
    fn whole(file: PathBuf) -> Self {
        Self { file, timed: TimedPart::default(), timed_cpu_ns: None }
    }
}

/// A harness declined to run a benchmark.
#[derive(Debug)]
pub struct Skipped {
    pub reason: String,
    /// The benchmark reported an error. That is often how it says that the machine lacks something.
    pub is_error: bool,
}

impl std::fmt::Display for Skipped {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Skipped {}

impl Site {
    pub fn link_notes(&self) -> LinkNotes {
        LinkNotes(self.scratch.with_extension("links"))
    }

    /// The user's command, with another program and arguments.
    fn running<W: Into<OsString>>(&self, words: impl IntoIterator<Item = W>) -> Invocation {
        Invocation { words: words.into_iter().map(Into::into).collect(), ..self.command.clone() }
    }

    /// A path in the scratch folder, with nothing left there from an earlier round.
    fn fresh(&self, name: &str) -> PathBuf {
        let path = self.scratch.join(name);
        let _ = std::fs::remove_file(&path).or_else(|_| std::fs::remove_dir_all(&path));
        path
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.scratch.join(name);
        std::fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| std::fs::write(&path, content))
            .with_context(|| path.display().to_string())?;
        Ok(path)
    }

    /// Runs a command that is not measured, and returns its standard output.
    fn output_of(&self, command: &Invocation) -> Result<String> {
        let output = self.fresh(LISTING);
        let redirect = ["sh".into(), "-c".into(), r#"exec "$@" >"$0""#.into(), output.clone().into_os_string()];
        let words = redirect.into_iter().chain(command.words.iter().cloned()).collect();
        executor::run_to_end(&Invocation { words, ..command.clone() }, &self.scratch.join("log"))?;
        read_text(&output)
    }
}

impl Invocation {
    fn with_arguments<W: Into<OsString>>(mut self, words: impl IntoIterator<Item = W>) -> Self {
        self.words.extend(words.into_iter().map(Into::into));
        self
    }

    fn with_variable(mut self, name: &str, value: impl Into<OsString>) -> Self {
        self.environment.push((name.into(), Some(value.into())));
        self
    }

    /// Puts `first` before what the variable holds already, be that from the command's own `env` or from ours.
    fn with_first_in(mut self, name: &str, separator: &str, first: impl AsRef<OsStr>) -> Self {
        let (assignment, prefix) = (format!("{name}="), self.prefix_length());
        let own =
            self.words[..prefix].iter().position(|word| word.as_encoded_bytes().starts_with(assignment.as_bytes()));
        let own = own.map(|position| self.words.remove(position).to_string_lossy()[assignment.len()..].into());
        let earlier = || self.environment.iter().rfind(|(other, _)| other == name).and_then(|(_, value)| value.clone());
        let mut value = first.as_ref().to_owned();
        if let Some(rest) = own.or_else(earlier).or_else(|| std::env::var_os(name)).filter(|rest| !rest.is_empty()) {
            value.extend([separator.as_ref(), rest.as_os_str()]);
        }
        self.with_variable(name, value)
    }

    /// How many words come before the program: `env` and its assignments.
    fn prefix_length(&self) -> usize {
        self.words.iter().take_while(|word| *word == "env" || word.as_encoded_bytes().contains(&b'=')).count()
    }

    /// Without the program's arguments.
    fn bare(mut self) -> Self {
        self.words.truncate(self.prefix_length() + 1);
        self
    }

    /// The program's file, if the command gives its path.
    fn program(&self) -> Option<PathBuf> {
        let word = self.words.get(self.prefix_length())?;
        word.as_encoded_bytes().contains(&b'/').then(|| self.folder.join(word))
    }

    fn text_words(&self) -> Vec<String> {
        self.words.iter().map(|word| word.to_string_lossy().into_owned()).collect()
    }
}

fn read_text(path: &Path) -> Result<String> {
    std::fs::File::open(path).map_err(Into::into).and_then(text::whole).with_context(|| path.display().to_string())
}

/// The reading of a timed part whose iterations each took these nanoseconds. `cpu_ns` is that of the whole process.
fn timed_reading(iterations: u64, wall_ns: f64, cpu_ns: Option<f64>, finished: &Finished, cores: Cores) -> Reading {
    let mut values = Vec::from_iter(cpu_ns.map(|cpu_ns| (Metric::CPU_TIME, cpu_ns)));
    if cores == Cores::All {
        // What is neither running nor waiting was lost to other programs.
        let most_blocked_ns = finished.blocked.as_nanos() as f64 / iterations as f64;
        values.push((Metric::WALL_TIME, cpu_ns.map_or(wall_ns, |cpu_ns| wall_ns.min(cpu_ns + most_blocked_ns))));
    }
    Reading { values, iterations: Some(iterations) }
}

/// A regular expression for exactly this text, in the syntax that POSIX, C++ and Go have in common.
fn exactly(text: &str) -> String {
    let escaped = text.chars().flat_map(|c| r"\.[]{}()*+?^$|".contains(c).then_some('\\').into_iter().chain([c]));
    format!("^{}$", escaped.collect::<String>())
}

/// Whether `line` has `word`, with no letter or digit joined to it.
fn has_word(line: &str, word: &str) -> bool {
    let is_letter = |c: char| c.is_alphanumeric() || c == '_';
    let stands_alone = |at: usize| !line[..at].ends_with(is_letter) && !line[at + word.len()..].starts_with(is_letter);
    line.match_indices(word).any(|(at, _)| stands_alone(at))
}
