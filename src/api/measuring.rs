//! The calls that measure two versions of a program against each other.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::bail;

use super::{Comparison, Database, Error, ErrorKind, Output, choice};
use crate::compare;
use crate::compare::judge::Limit;

use crate::jobs::ingest::Naming;
use crate::measure::ab::{self, Saving, Settings, Subject};
use crate::measure::bisect;
use crate::measure::executor::StandardInput;
use crate::measure::schedule::Plan;
use crate::model::Table;

/// How [`Database::ab`] and [`Database::bisect`] measure. Each field is the command's flag of that name.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct MeasureOptions {
    /// A shell command that builds a revision, in its worktree.
    pub build: Option<String>,
    /// Whether to build again where an earlier build could be reused.
    pub rebuild: bool,
    /// Whether to measure the programs as they were linked, in no other layout.
    pub as_built: bool,
    /// Whether to build the head without the blamed hunk, and measure how much of the slowdown goes.
    pub confirm: bool,
    /// The limits of the gate.
    pub fail_above: Vec<Limit>,
    /// The most time to spend on measuring one pair.
    pub max_time: Option<Duration>,
    /// Whether the two sides never run at once.
    pub solo: bool,
    /// The benchmark harness, or `none`; by default it is detected.
    pub harness: Option<String>,
    /// Only the benchmarks that match.
    pub filter: Option<String>,
    /// Files and folders that every revision takes from the head.
    pub from_head: Vec<PathBuf>,
    /// `auto`, which is the default, `events`, `ptrace` or `perf`.
    pub recorder: Option<String>,
    /// What a row is: `function`, `line` or another choice of the command's `--by`.
    pub by: Option<String>,
    /// The name of `ab`'s comparison; by default it is made from the time.
    pub save: Option<String>,
    /// Whether to replace the comparison that has this name, and its runs.
    pub replace: bool,
    /// What is measured; by default the command.
    pub benchmark: Option<String>,
    /// The head's branch.
    pub branch: Option<String>,
    /// The machine's name, which is then the testbed.
    pub host: Option<String>,
    /// Keys and values to choose the runs by.
    pub labels: Vec<(String, String)>,
    /// Whether to store no source text.
    pub no_source: bool,
    /// A file that each run gets as its standard input; by default it gets none.
    pub input: Option<PathBuf>,
    /// The folder to work from, in place of the current one. Its repository has the revisions.
    pub folder: Option<PathBuf>,
}

/// What [`Database::bisect`] found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Bisection {
    /// The rows of `pipa-db bisect`: each commit that was measured.
    pub commits: Table,
    /// The commit that made the program slower. `None` if it is not slower, or if that is undecided.
    pub culprit: Option<String>,
    /// Why it cannot be told whether there is a culprit, or which it is.
    pub undecided: Option<String>,
    /// The culprit against the commit before it or, if there is none, the two ends.
    pub comparison: Comparison,
}

impl Database {
    /// Builds two revisions, measures `command` on both, and stores the comparison. `.` is the working tree as it is.
    /// With an empty command, it runs what `pipa.toml` lists.
    ///
    /// A gate that does not pass is no error: look at [`Comparison::gate`].
    pub fn ab(
        &self,
        base: &str,
        head: &str,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
        options: &MeasureOptions,
    ) -> Result<Output<Comparison>, Error> {
        self.measure(&Subject::Revisions([base, head].map(str::to_owned), words(command)), options)
    }

    /// The same for two shell commands, which need no repository.
    ///
    /// ```
    /// use pipa_db::{Gate, Limit, MeasureOptions};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let database = pipa_db::Database::open(folder.path().join("pipa.db"))?;
    /// let mut options = MeasureOptions::default();
    /// options.fail_above = vec![Limit::on_time(20.0)];
    /// let comparison = database.ab_commands("sleep 0.05", "sleep 0.3", &options)?.value;
    /// assert_eq!(comparison.gate, Some(Gate::Failed));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn ab_commands(&self, base: &str, head: &str, options: &MeasureOptions) -> Result<Output<Comparison>, Error> {
        self.measure(&Subject::Commands([base, head].map(str::to_owned)), options)
    }

    /// Finds the commit between `good` and `bad` that made `command` slower.
    pub fn bisect(
        &self,
        good: &str,
        bad: &str,
        command: impl IntoIterator<Item = impl AsRef<OsStr>>,
        options: &MeasureOptions,
    ) -> Result<Output<Bisection>, Error> {
        let search = || {
            let found = bisect::bisect(&self.settings(options)?, [good, bad], &words(command), &mut |_| {})?;
            let Output { value: comparison, warnings } = output(found.last)?;
            let value =
                Bisection { commits: found.commits, culprit: found.culprit, undecided: found.undecided, comparison };
            Ok(Output { value, warnings: [found.warnings, warnings].concat() })
        };
        ErrorKind::Measure.of(search())
    }

    fn measure(&self, subject: &Subject, options: &MeasureOptions) -> Result<Output<Comparison>, Error> {
        let saving = Saving { name: options.save.clone(), replace: options.replace };
        let measure = || output(ab::ab(&self.settings(options)?, subject, &saving, &mut |_| {})?.comparison);
        ErrorKind::Measure.of(measure())
    }

    fn settings(&self, options: &MeasureOptions) -> anyhow::Result<Settings> {
        let MeasureOptions { benchmark, branch, host, labels, .. } = options.clone();
        let mut settings = Settings {
            database: self.path()?.to_owned(),
            folder: options.folder.clone().unwrap_or_else(|| ".".into()),
            build: options.build.clone(),
            rebuild: options.rebuild,
            as_built: options.as_built,
            confirm: options.confirm,
            harness: choice("harness", options.harness.as_deref().unwrap_or("auto"))?,
            filter: options.filter.clone(),
            from_head: options.from_head.clone(),
            plan: Plan { max_time: options.max_time, is_solo: options.solo, ..Plan::default() },
            limits: options.fail_above.clone(),
            input: options.input.clone().map_or(StandardInput::Empty, |file| StandardInput::File(file, 0)),
            recorder: choice("recorder", options.recorder.as_deref().unwrap_or("auto"))?,
            by: choice("by", options.by.as_deref().unwrap_or("function"))?,
            naming: Naming { benchmark, branch, host, labels, ..Naming::default() },
            ..Settings::default()
        };
        settings.sources.disabled = options.no_source;
        Ok(settings)
    }
}

fn words(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<OsString> {
    command.into_iter().map(|word| word.as_ref().to_owned()).collect()
}

/// A benchmark that crashes is an error, as for the command. The others' comparisons are stored all the same.
fn output(found: compare::Comparison) -> anyhow::Result<Output<Comparison>> {
    if let Some(crashes) = found.suite.as_ref().and_then(|suite| suite.crashes()) {
        bail!(crashes);
    }
    Ok(Output { value: Comparison::of(&found), warnings: found.warnings })
}
