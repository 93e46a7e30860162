//! Measures two revisions, or two commands, against each other, and stores the comparison.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::executor::{Executor, InLayouts, Machine, StandardInput};
use super::fixed_time;
use super::harness::{HarnessChoice, PlainCommand, Site};
use super::parity::{self, FileParity, OtherOutput};
use super::project::{self, Pattern, Project, Suite};
use super::schedule::Plan;
pub use super::store::Saving;
use super::store::{self, Measurement};
use super::suite::{Job, Kept, Revisions};
use super::trial::Trial;
use super::used::FilesUsed;
use super::workspace::Builder;
use super::workspace::watch::opened_during;
use crate::binary::SearchPaths;
use crate::binary::sources::SourcePaths;
use crate::compare::judge::{Judgement, Limit};
use crate::compare::rounds::{CORES, ROUND};
use crate::compare::suite::{Absence, SuiteNotes};
use crate::compare::{By, CHECKOUT, Comparison, Verdict};
use crate::jobs::ingest::Naming;
use crate::model::benchmark_named;
use crate::sampler::RecorderChoice;
use crate::snapshot::selector::SERIES;
use crate::store::Database;
use crate::store::comparisons::StoredComparison;

/// A head that prints an error is suspected of skipping its work only if it saves this percentage.
const SUSPICIOUS_SAVING_PCT: f64 = 5.0;

/// What `ab` and `bisect` are told, besides what to measure.
#[derive(Clone, Default)]
pub struct Settings {
    pub database: PathBuf,
    /// Where the user is. Commands run there, or in the same folder of a worktree.
    pub folder: PathBuf,
    /// A file that the caller will write. Like the database, it is no part of the working tree.
    pub output: Option<PathBuf>,
    pub build: Option<String>,
    pub rebuild: bool,
    /// Measures the programs as they were linked, in no other layout.
    pub as_built: bool,
    /// Measures the head again without the hunk that is blamed.
    pub confirm: bool,
    pub harness: HarnessChoice,
    /// Chooses benchmarks by their names.
    pub filter: Option<String>,
    /// The files and folders that every revision takes from the head.
    pub from_head: Vec<PathBuf>,
    pub plan: Plan,
    pub limits: Vec<Limit>,
    pub input: StandardInput,
    pub recorder: RecorderChoice,
    /// What the rows of the comparison are.
    pub by: By,
    /// The benchmark, host and labels of the runs, and the head's branch.
    pub naming: Naming,
    pub search: SearchPaths,
    pub sources: SourcePaths,
}

/// What to measure.
pub enum Subject {
    /// The base and the head, and the command that runs in the worktree of each. With none, `pipa.toml` says what runs.
    Revisions([String; 2], Vec<OsString>),
    /// A shell command for each side.
    Commands([String; 2]),
}

/// What happens meanwhile, for a caller that shows progress.
pub enum Event<'a> {
    Building {
        revision: &'a str,
    },
    Measured {
        elapsed: Duration,
        rounds: usize,
        judgement: &'a Judgement,
    },
    /// A harness is asked for its benchmarks.
    Listing,
    /// Of `all` the benchmarks of a suite, so many are `done`, and so many have had no round yet.
    Suite {
        elapsed: Duration,
        planned: Duration,
        done: usize,
        unseen: usize,
        all: usize,
    },
    Sampling,
    Stored {
        name: &'a str,
    },
    /// A step of `bisect`, in words.
    Step(String),
}

/// A comparison, and the name that it is stored under.
pub struct Stored {
    pub name: String,
    pub comparison: Comparison,
    /// Its parts, as they were saved.
    pub(super) saved: Vec<StoredComparison>,
}

pub fn ab(
    settings: &Settings,
    subject: &Subject,
    saving: &Saving,
    progress: &mut dyn FnMut(Event<'_>),
) -> Result<Stored> {
    let mut session = Session::new(settings, progress)?;
    store::ensure_name_is_free(settings, saving)?;
    let mut kept = Kept::default();
    let (base, head, command) = match subject {
        Subject::Revisions([base, head], command) => (base, head, command),
        Subject::Commands(scripts) => {
            ensure!(!settings.confirm, "--confirm needs two revisions, as it builds the head without a hunk");
            let measurement = session.measure_commands(scripts, settings, &mut kept)?;
            return session.store(&[measurement], settings, saving);
        }
    };
    let (settings, suites) = settings.suites(command)?;
    let (mut builder, revisions) = (settings.builder()?, Revisions { base, head, newest: head, base_patch: None });
    // A mistyped revision is better refused before a long build than after it.
    let head_commit = builder.commit(head)?;
    let measurements = session.measure_revisions(&builder, revisions, &suites, &settings, &mut kept)?;
    let mut stored = session.store(&measurements, &settings, saving)?;
    // The head's build can be used again once these let go of it.
    drop((measurements, kept));
    if settings.confirm {
        builder.reuse(&head_commit);
        session.confirm(&mut stored, &builder, revisions, &suites, &settings)?;
    }
    Ok(stored)
}

impl Settings {
    pub(super) fn builder(&self) -> Result<Builder> {
        let own_files = [&self.database].into_iter().chain(&self.output).cloned().collect_vec();
        Builder::new(&self.folder, self.rebuild, &own_files)
    }

    pub(super) fn suite(&self, command: Vec<OsString>) -> Suite {
        self.over(Suite { command, ..Suite::default() })
    }

    /// What `command` runs or, if it is empty, what `pipa.toml` lists. The settings then get that file's folder and time.
    pub(super) fn suites(&self, command: &[OsString]) -> Result<(Self, Vec<Suite>)> {
        if !command.is_empty() {
            return Ok((self.clone(), vec![self.suite(command.to_vec())]));
        }
        let Project { folder, max_time, suites } = Project::around(&self.folder)?;
        ensure!(
            suites.len() == 1 || self.naming.benchmark.is_none(),
            "--benchmark names one suite, and {} has several",
            project::FILE
        );
        let plan = Plan { max_time: self.plan.max_time.or(max_time), ..self.plan };
        Ok((Self { folder, plan, ..self.clone() }, suites.into_iter().map(|suite| self.over(suite)).collect()))
    }

    /// What is set here goes before what a suite has.
    fn over(&self, suite: Suite) -> Suite {
        Suite {
            name: self.naming.benchmark.clone().or(suite.name),
            build: self.build.clone().or(suite.build),
            harness: if self.harness == HarnessChoice::Auto { suite.harness } else { self.harness },
            filter: self.filter.as_deref().map(Pattern::new).or(suite.filter),
            from_head: [suite.from_head, self.from_head.clone()].concat(),
            limits: project::overridden(suite.limits, &self.limits),
            ..suite
        }
    }
}

/// One call of `ab` or `bisect`, which may measure many pairs.
pub(super) struct Session<'a> {
    pub machine: Machine,
    /// Then a revision that cannot be built is never taken for one that lacks the benchmarks.
    pub is_bisecting: bool,
    pub progress: &'a mut dyn FnMut(Event<'_>),
}

impl<'a> Session<'a> {
    /// Refuses now what would otherwise be refused after the measuring.
    pub fn new(settings: &Settings, progress: &'a mut dyn FnMut(Event<'_>)) -> Result<Self> {
        let own =
            settings.naming.labels.iter().find(|(key, _)| [SERIES, ROUND, CORES, CHECKOUT].contains(&key.as_str()));
        ensure!(
            own.is_none(),
            "--label cannot set {}, which pipa-db sets on these runs itself",
            own.map_or("", |(key, _)| key)
        );
        Database::open_or_create(&settings.database)?.abandon();
        Ok(Self { machine: Machine::new(settings.input.clone(), settings.recorder)?, is_bisecting: false, progress })
    }

    /// Measures a command that does a fixed amount of work.
    pub fn measure_plain(&mut self, sites: &[Site; 2], has_base: bool, job: &Job<'_>) -> Result<Measurement> {
        let Job { suite, settings, workspaces, .. } = *job;
        let words = suite.command.iter().map(|word| word.to_string_lossy()).collect_vec();
        let named_after_command = || Some(benchmark_named(words.first()?, words[1..].iter().map(AsRef::as_ref)));
        let name = suite.name.clone().or_else(named_after_command).unwrap_or_default();
        let is_chosen = suite.filter.as_ref().is_none_or(|filter| filter.matches(&name));
        ensure!(
            is_chosen || job.suites > 1,
            "the command uses no benchmark harness that pipa-db knows, so --filter has no benchmarks to choose from"
        );
        if !is_chosen || !has_base {
            let notes =
                SuiteNotes { absent: Vec::from_iter(is_chosen.then_some((name, Absence::Added))), ..suite.notes() };
            return Ok(Measurement { notes: Some(notes), ..Measurement::of(Vec::new(), Vec::new(), settings) });
        }
        let benchmarks = sites.each_ref().map(|site| PlainCommand::benchmark(&name, site));
        let plan = Plan { is_solo: settings.plan.is_solo || suite.is_solo, ..settings.plan };
        let mut trial = Trial::new(benchmarks, plan, suite.limits_of(&name), 1.0 / job.suites as f64);

        self.machine.restart();
        let (warm_up, opened) = opened_during(job.trees(), || trial.warm_up(&mut self.machine));
        let warm_up = warm_up?;
        let files = workspaces.map(|sides| parity::compare_files(sides, &sites[1].command, &warm_up, opened.as_ref()));
        let files = files.transpose()?.unwrap_or(FileParity::Different);
        let (output, printed) = (parity::compare_output(&warm_up, job.trees()), fixed_time::Output::of(&warm_up));
        trial.has_same_files = files != FileParity::Different;

        let used = workspaces.map(|workspaces| FilesUsed::new(workspaces, opened, Some(&warm_up)));
        let mut executor = InLayouts::new(&mut self.machine, || job.linking(used.as_ref()))?;
        while trial.step(&mut executor)? {
            let (elapsed, rounds) = (executor.elapsed(), trial.rounds.len());
            (self.progress)(Event::Measured { elapsed, rounds, judgement: &trial.judgement() });
        }
        let mut warnings = Vec::new();
        trial.paired.doubt = doubt(&trial.judgement(), &files, output, &mut warnings);
        if trial.paired.doubt.is_none() && suite.harness != HarnessChoice::None {
            trial.paired.doubt = fixed_time::doubt(&printed, &trial.rounds, trial.paired.is_parallel);
        }
        if !settings.plan.is_brief {
            (self.progress)(Event::Sampling);
        }
        trial.cross_layouts(&mut executor)?;
        let failure = trial.sample(&mut executor)?;
        warnings.extend(failure.map(|error| match trial.sampled.is_empty() {
            true => format!("no samples were taken, so no line can be named: {error:#}"),
            false => format!("sampling ended early: {error:#}"),
        }));
        warnings.extend(trial.cannot_share.then(|| {
            "the two sides failed when they ran at the same time, so they ran in turn, which finds only larger changes".to_owned()
        }));
        warnings.extend(trial.paired.is_sharing_misleading.then(|| {
            "the command behaves differently on one shared core, so only the rounds on all cores were judged".to_owned()
        }));
        Ok(Measurement {
            linking: executor.finish()?,
            edited_files: used.map(|used| used.possible_causes(job.edited_files, None)).unwrap_or_default(),
            ..Measurement::of(vec![trial], warnings, settings)
        })
    }

    pub fn store(&mut self, measurements: &[Measurement], settings: &Settings, saving: &Saving) -> Result<Stored> {
        let stored = store::store(measurements, settings, saving)?;
        if !stored.comparison.parts.is_empty() {
            (self.progress)(Event::Stored { name: &stored.name });
        }
        Ok(stored)
    }
}

/// Why the figures cannot be trusted, if they cannot. What is only worth knowing goes to `warnings`.
fn doubt(
    judgement: &Judgement,
    files: &FileParity,
    output: Option<OtherOutput>,
    warnings: &mut Vec<String>,
) -> Option<String> {
    if *files == FileParity::None {
        return Some(parity::NO_FILES_USED.to_owned());
    }
    let OtherOutput { description, suggests_failure } = output?;
    let seems_faster =
        judgement.metrics.iter().any(|it| it.is_judged && it.found.worsening().pct < -SUSPICIOUS_SAVING_PCT);
    if suggests_failure && seems_faster {
        return Some(format!(
            "the head may have skipped its work, as {description}; if that is intended, add --allow-undecided"
        ));
    }
    let has_changed = matches!(judgement.outcome, Verdict::Slower | Verdict::Faster);
    warnings.extend((has_changed || suggests_failure).then(|| format!("the sides' output differs: {description}")));
    None
}
