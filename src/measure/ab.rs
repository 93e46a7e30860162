//! Measures two revisions, or two commands, against each other, and stores the comparison.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::executor::{Executor, Invocation, Machine, StandardInput};
use super::harness::{Harness, PlainCommand};
use super::parity::{self, FilesUsed, OtherOutput};
use super::schedule::Plan;
pub use super::store::Saving;
use super::store::{self, Measurement};
use super::trial::Trial;
use super::workspace::watch::Watch;
use super::workspace::{Builder, Workspace};
use crate::binary::SearchPaths;
use crate::binary::sources::SourcePaths;
use crate::compare::judge::{Judgement, Limit};
use crate::compare::rounds::{CORES, ROUND};
use crate::compare::{By, CHECKOUT, Comparison, Verdict};
use crate::jobs::ingest::Naming;
use crate::model::benchmark_named;
use crate::sampler::RecorderChoice;
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::store::Database;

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
    /// The base and the head, and the command that runs in the worktree of each.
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
}

pub fn ab(
    settings: &Settings,
    subject: &Subject,
    saving: &Saving,
    progress: &mut dyn FnMut(Event<'_>),
) -> Result<Stored> {
    let mut session = Session::new(settings, progress)?;
    store::ensure_name_is_free(settings, saving)?;
    match subject {
        Subject::Revisions([base, head], command) => {
            let builder = settings.builder()?;
            // A mistyped revision is better refused before a long build than after it.
            builder.commit(head)?;
            session.compare_revisions(&builder, [base, head], command, settings, saving)
        }
        Subject::Commands(scripts) => {
            let invocation = |(side, script): (&str, &String)| Invocation {
                name: format!("the {side}'s command"),
                words: ["sh", "-c", script].map(OsString::from).into(),
                folder: settings.folder.clone(),
                environment: Vec::new(),
            };
            let commands = [("base", &scripts[0]), ("head", &scripts[1])].map(invocation);
            let harness = settings.harness(scripts[1].split_whitespace());
            let measurement = session.measure(&harness, &commands, None, settings)?;
            session.store(&measurement, settings, saving)
        }
    }
}

impl Settings {
    pub(super) fn builder(&self) -> Result<Builder> {
        let own_files = [&self.database].into_iter().chain(&self.output).cloned().collect_vec();
        Builder::new(&self.folder, self.build.clone(), self.rebuild, &own_files)
    }

    /// `words` are the command.
    fn harness<'a>(&self, mut words: impl Iterator<Item = &'a str>) -> PlainCommand {
        let named_after_command = || Some(benchmark_named(words.next()?, words));
        PlainCommand { benchmark: self.naming.benchmark.clone().or_else(named_after_command).unwrap_or_default() }
    }
}

/// One call of `ab` or `bisect`, which may measure many pairs.
pub(super) struct Session<'a> {
    machine: Machine,
    pub progress: &'a mut dyn FnMut(Event<'_>),
}

impl<'a> Session<'a> {
    /// Refuses now what would otherwise be refused after the measuring.
    pub fn new(settings: &Settings, progress: &'a mut dyn FnMut(Event<'_>)) -> Result<Self> {
        let own =
            settings.naming.labels.iter().find(|(key, _)| [SERIES, ROUND, CORES, CHECKOUT].contains(&key.as_str()));
        ensure!(
            own.is_none(),
            "--label cannot set {}, which these runs get by themselves",
            own.map_or("", |(key, _)| key)
        );
        Database::open_or_create(&settings.database)?.abandon();
        Ok(Self { machine: Machine::new(settings.input.clone(), settings.recorder)?, progress })
    }

    pub fn compare_revisions(
        &mut self,
        builder: &Builder,
        revisions: [&str; 2],
        command: &[OsString],
        settings: &Settings,
        saving: &Saving,
    ) -> Result<Stored> {
        let mut build = |revision: &str| builder.build(revision, || (self.progress)(Event::Building { revision }));
        let workspaces = [&build(revisions[0])?, &build(revisions[1])?];
        let commands = workspaces.map(|workspace| {
            workspace
                .invocation(format!("the command, in a fresh worktree of {},", workspace.revision), command.to_vec())
        });
        let words = command.iter().map(|word| word.to_string_lossy()).collect_vec();
        let harness = settings.harness(words.iter().map(AsRef::as_ref));
        let mut measurement = self.measure(&harness, &commands, Some(workspaces), settings)?;
        for (naming, workspace) in measurement.namings.iter_mut().zip(workspaces) {
            naming.commit = Some(workspace.sha.clone());
            naming.branch = naming.branch.take().or(workspace.branch.clone());
            naming.labels.push((CHECKOUT.to_owned(), workspace.tree.display().to_string()));
            naming.labels.extend(workspace.is_dirty().then(|| (DIRTY.to_owned(), "yes".to_owned())));
        }
        measurement.edited_files = builder.edited_files(workspaces)?;
        self.store(&measurement, settings, saving)
    }

    fn measure(
        &mut self,
        harness: &dyn Harness,
        commands: &[Invocation; 2],
        workspaces: Option<[&Workspace; 2]>,
        settings: &Settings,
    ) -> Result<Measurement> {
        let [base, head] = [harness.benchmarks(&commands[0])?, harness.benchmarks(&commands[1])?];
        let benchmarks = base.into_iter().zip(head).next().context("the command has no benchmark")?;
        let mut trial = Trial::new(benchmarks.into(), settings.plan, settings.limits.clone(), 1.0);

        let watches = workspaces.and_then(|[base, head]| Some([Watch::start(&base.tree)?, Watch::start(&head.tree)?]));
        self.machine.restart();
        let warm_up = trial.warm_up(&mut self.machine)?;
        let opened = watches.and_then(|[base, head]| Some([base.opened()?, head.opened()?]));
        let files = workspaces.map(|workspaces| parity::compare_files(workspaces, &commands[1], &warm_up, opened));
        let files = files.transpose()?.unwrap_or(FilesUsed::Different);
        let output = parity::compare_output(&warm_up, workspaces.map(|sides| sides.map(|side| side.tree.as_path())));
        trial.has_same_files = files != FilesUsed::Different;

        while trial.step(&mut self.machine)? {
            let (elapsed, rounds) = (self.machine.elapsed(), trial.rounds.len());
            (self.progress)(Event::Measured { elapsed, rounds, judgement: &trial.judgement() });
        }
        let mut warnings = Vec::new();
        trial.paired.doubt = doubt(&trial.judgement(), &files, output, &mut warnings);
        if !settings.plan.is_brief {
            (self.progress)(Event::Sampling);
        }
        let failure = trial.sample(&mut self.machine)?;
        warnings.extend(failure.map(|error| match trial.sampled.is_empty() {
            true => format!("no samples were taken, so no line can be named: {error:#}"),
            false => format!("sampling ended early: {error:#}"),
        }));
        warnings.extend(trial.cannot_share.then(|| {
            "the two sides failed when they ran at the same time, so they ran in turn, which finds only larger changes".to_owned()
        }));
        warnings.extend(trial.paired.is_sharing_misleading.then(|| {
            "the command behaves otherwise on one shared core, so only the rounds on all cores were judged".to_owned()
        }));
        let namings = [Naming { branch: None, ..settings.naming.clone() }, settings.naming.clone()];
        Ok(Measurement { trials: vec![trial], namings, edited_files: Vec::new(), warnings })
    }

    fn store(&mut self, measurement: &Measurement, settings: &Settings, saving: &Saving) -> Result<Stored> {
        let stored = store::store(measurement, settings, saving)?;
        (self.progress)(Event::Stored { name: &stored.name });
        Ok(stored)
    }
}

/// Why the figures cannot be trusted, if they cannot. What is only worth knowing goes to `warnings`.
fn doubt(
    judgement: &Judgement,
    files: &FilesUsed,
    output: Option<OtherOutput>,
    warnings: &mut Vec<String>,
) -> Option<String> {
    if *files == FilesUsed::None {
        return Some(
            "the command opened no file of either worktree, so it does not measure the revisions; \
             name the program by a path inside the repository"
                .to_owned(),
        );
    }
    let OtherOutput { description, suggests_failure } = output?;
    let seems_faster =
        judgement.metrics.iter().any(|it| it.is_judged && it.found.worsening().pct < -SUSPICIOUS_SAVING_PCT);
    if suggests_failure && seems_faster {
        return Some(format!(
            "the head may have skipped its work, as {description}; if that is intended, pass with --allow-undecided"
        ));
    }
    let has_changed = matches!(judgement.outcome, Verdict::Slower | Verdict::Faster);
    warnings.extend((has_changed || suggests_failure).then(|| format!("the sides' output differs: {description}")));
    None
}
