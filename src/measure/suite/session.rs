//! From a command to its measurement: builds the revisions, finds the harness, and measures by it or as a plain command.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::rc::Rc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::{edits, pairing, schedule};
use crate::compare::suite::{Absence, SuiteNotes};
use crate::compare::{CHECKOUT, EditedFile};
use crate::measure::Failed;
use crate::measure::ab::{Event, Session, Settings};
use crate::measure::executor::{InLayouts, Invocation};
use crate::measure::harness::{self, Harness, HarnessChoice, Listing, Site};
use crate::measure::parity::{self, FileParity};
use crate::measure::project::{self, Suite};
use crate::measure::store::Measurement;
use crate::measure::trial::Trial;
use crate::measure::used::FilesUsed;
use crate::measure::workspace::cache::{self, Folder};
use crate::measure::workspace::layout::Linking;
use crate::measure::workspace::watch::opened_during;
use crate::measure::workspace::{Builder, FromHead, Patch, Recipe, Workspace};
use crate::model::suggestion;
use crate::snapshot::selector::DIRTY;
use crate::store::comparisons::SIDES;

/// How make, Ninja and Cargo say that they were asked for something that the revision does not have.
const NO_SUCH_TARGET: &str =
    r"No rule to make target [`'][^']*'\.\s+Stop|ninja: error: unknown target|no bench target named";

/// A suite, and what it is measured with.
pub struct Job<'a> {
    pub suite: &'a Suite,
    pub settings: &'a Settings,
    /// How many suites share the chance of a false alarm.
    pub suites: usize,
    /// Then an old commit may lack the chosen benchmark.
    pub is_bisecting: bool,
    pub workspaces: Option<[&'a Workspace; 2]>,
    pub edited_files: &'a [EditedFile],
}

impl Job<'_> {
    pub fn trees(&self) -> Option<[&std::path::Path; 2]> {
        self.workspaces.map(|sides| sides.map(|side| side.tree.as_path()))
    }

    /// `used` is `None` for two commands, which have no worktrees.
    pub fn linking(&self, used: Option<&FilesUsed<'_>>) -> Result<Linking> {
        match used {
            _ if self.settings.as_built => Ok(Linking::Irrelevant),
            Some(used) => used.linking(),
            None => Ok(Linking::AsBuilt("two commands cannot be linked again, as two revisions can".to_owned())),
        }
    }
}

/// What is built for the two sides.
#[derive(Clone, Copy)]
pub struct Revisions<'a> {
    pub base: &'a str,
    pub head: &'a str,
    /// The revision that `--from-head` takes its files from.
    pub newest: &'a str,
    pub base_patch: Option<&'a Patch>,
}

/// The builds of the two revisions. The base has none if its build lacks the suite's target.
type Built = Rc<(Option<Workspace>, Workspace)>;

/// What must outlive the measurements, as it holds their programs and recordings.
#[derive(Default)]
pub struct Kept {
    /// By build command, and by the digest of what comes from the head.
    builds: BTreeMap<(Option<String>, Option<u128>), Built>,
    scratch: Vec<Folder>,
}

impl Session<'_> {
    /// Measures each suite in turn.
    pub fn measure_revisions(
        &mut self,
        builder: &Builder,
        revisions: Revisions<'_>,
        suites: &[Suite],
        settings: &Settings,
        kept: &mut Kept,
    ) -> Result<Vec<Measurement>> {
        let (mut measurements, mut time_left) = (Vec::new(), settings.plan.max_time);
        for (position, suite) in suites.iter().enumerate() {
            let harness = harness::by_command(suite.harness, &suite.command);
            let built = self.build(builder, revisions, suite, harness.as_deref(), settings, kept)?;
            let (workspaces, start) = ([built.0.as_ref().unwrap_or(&built.1), &built.1], Instant::now());
            let commands = workspaces.map(|workspace| {
                let name = format!("the command, in a fresh worktree of {},", workspace.revision);
                workspace.invocation(name, suite.command.clone())
            });
            let edited_files = builder.edited_files(workspaces)?;
            let mut sites = sites(commands, kept)?;
            for (site, workspace) in sites.iter_mut().zip(workspaces) {
                (site.tree, site.checkout) = (workspace.tree.clone(), builder.repository.top().to_owned());
                site.has_only_native_edits = harness::has_only_native_edits(&edited_files);
                site.is_relinkable = !settings.as_built;
            }
            let mut settings = settings.clone();
            settings.plan.max_time = time_left.map(|time| time / (suites.len() - position) as u32);
            let job = Job {
                suite,
                settings: &settings,
                suites: suites.len(),
                is_bisecting: self.is_bisecting,
                workspaces: Some(workspaces),
                edited_files: &edited_files,
            };
            let mut measurement = self.measure_suite(harness, &sites, built.0.is_some(), &job)?;
            for (naming, workspace) in measurement.namings.iter_mut().zip(workspaces) {
                naming.commit = Some(workspace.sha.clone());
                naming.branch = naming.branch.take().or(workspace.branch.clone());
                naming.labels.push((CHECKOUT.to_owned(), workspace.tree.display().to_string()));
                naming.labels.extend(workspace.is_dirty().then(|| (DIRTY.to_owned(), "yes".to_owned())));
            }
            measurements.push(measurement);
            time_left = time_left.map(|time| time.saturating_sub(start.elapsed()));
        }
        Ok(measurements)
    }

    /// Measures two shell commands.
    pub fn measure_commands(
        &mut self,
        scripts: &[String; 2],
        settings: &Settings,
        kept: &mut Kept,
    ) -> Result<Measurement> {
        let commands = |words: fn(&str) -> Vec<String>| {
            [0, 1].map(|side| Invocation {
                name: format!("the {}'s command", SIDES[side]),
                words: words(&scripts[side]).into_iter().map(OsString::from).collect(),
                folder: settings.folder.clone(),
                environment: Vec::new(),
            })
        };
        let suite = settings.suite(scripts[1].split_whitespace().map(OsString::from).collect());
        let job = Job { suite: &suite, settings, suites: 1, is_bisecting: false, workspaces: None, edited_files: &[] };
        let split = commands(project::words);
        // `go test` and `cargo bench` build what is in the current folder, which is the same for both commands.
        let harness = harness::by_command(suite.harness, &split[1].words).filter(|harness| !harness.builds());
        let is_suite =
            harness.is_some() || suite.harness == HarnessChoice::Auto && harness::by_program(&split[1]).is_some();
        let commands = if is_suite { split } else { commands(|script| ["sh", "-c", script].map(str::to_owned).into()) };
        self.measure_suite(harness, &sites(commands, kept)?, true, &job)
    }

    fn build(
        &mut self,
        builder: &Builder,
        Revisions { base, head, newest, base_patch }: Revisions<'_>,
        suite: &Suite,
        harness: Option<&dyn Harness>,
        settings: &Settings,
        kept: &mut Kept,
    ) -> Result<Built> {
        let command = match (suite.build.clone(), harness.and_then(Harness::build)) {
            (Some(users), Some(own)) => Some(format!("(\n{users}\n) && {own}")),
            (users, own) => users.or(own),
        };
        let from_head =
            (!suite.from_head.is_empty()).then(|| FromHead::take(builder, newest, &suite.from_head)).transpose()?;
        let key = (command.clone(), from_head.as_ref().map(|files| files.digest));
        if let Some(built) = kept.builds.get(&key) {
            return Ok(built.clone());
        }
        let mut build = |revision: &str, patch: Option<&Patch>| {
            let from_head = from_head.as_ref().filter(|_| revision != newest);
            let recipe = Recipe { command: command.as_deref(), from_head, patch, is_relinkable: !settings.as_built };
            builder.build(revision, recipe, || (self.progress)(Event::Building { revision }))
        };
        let pattern = regex::Regex::new(NO_SUCH_TARGET)?;
        let lacks_target =
            |error: &anyhow::Error| error.downcast_ref::<Failed>().is_some_and(|it| pattern.is_match(&it.output));
        let of_base = match build(base, base_patch) {
            Err(error) if lacks_target(&error) && !self.is_bisecting => None,
            built => Some(built?),
        };
        Ok(kept.builds.entry(key).or_insert(Rc::new((of_base, build(head, None)?))).clone())
    }

    fn measure_suite(
        &mut self,
        harness: Option<Box<dyn Harness>>,
        sites: &[Site; 2],
        has_base: bool,
        job: &Job<'_>,
    ) -> Result<Measurement> {
        let Job { suite, settings, workspaces, .. } = *job;
        let is_detected = suite.harness == HarnessChoice::Auto;
        let by_program = || harness::by_program(&sites[1].command).filter(|_| is_detected);
        let has_base = has_base && (harness::has_program(&sites[0].command) || by_program().is_none());
        let Some(harness) = harness.or_else(by_program) else {
            ensure!(
                is_detected || suite.harness == HarnessChoice::None,
                "--harness go needs a `go test` command, and two revisions"
            );
            return self.measure_plain(sites, has_base, job);
        };
        (self.progress)(Event::Listing);
        let (listings, opened) = opened_during(job.trees(), || {
            let head = harness.list(&sites[1])?;
            let absent = Listing { is_plain: true, ..Listing::default() };
            anyhow::Ok([if has_base { harness.list(&sites[0])? } else { absent }, head])
        });
        let listings = listings?;
        if is_detected && listings.iter().all(|listing| listing.is_plain) {
            return self.measure_plain(sites, has_base, job);
        }
        let mut used = workspaces.map(|workspaces| FilesUsed::new(workspaces, opened, None));
        if let Some(used) = used.as_mut().filter(|_| !listings[1].built.is_empty()) {
            used.built_by_harness(sites, listings.each_ref().map(|listing| listing.built.clone()));
        }

        let mut notes = suite.notes();
        let trials = trials(listings, job, &mut notes)?;
        self.machine.restart();
        let has_trials = !trials.is_empty();
        let linking = || if has_trials { job.linking(used.as_ref()) } else { Ok(Linking::Irrelevant) };
        let mut executor = InLayouts::new(&mut self.machine, linking)?;
        let mut measured = super::measure(trials, job, &mut executor, &mut notes, self.progress)?;
        let linking = executor.finish()?;
        let opened = used.as_ref().and_then(|used| used.opened.as_ref());
        let files = workspaces.zip(measured.first_run.as_ref());
        let files = files
            .map(|(workspaces, run)| parity::compare_files(workspaces, &sites[1].command, run, opened))
            .transpose()?;
        for trial in &mut measured.trials {
            trial.paired.doubt = (files == Some(FileParity::None)).then(|| parity::NO_FILES_USED.to_owned());
            notes.edited.extend(edits::is_edited(&trial.benchmarks, job.edited_files).then(|| trial.name.clone()));
        }
        Ok(Measurement {
            notes: Some(notes),
            edited_files: used
                .map(|used| used.possible_causes(job.edited_files, measured.opened.as_ref()))
                .unwrap_or_default(),
            linking,
            ..Measurement::of(measured.trials, measured.warnings, settings)
        })
    }
}

/// Both sides' scratch folders have paths of one length, which keeps their programs' stacks alike.
fn sites(commands: [Invocation; 2], kept: &mut Kept) -> Result<[Site; 2]> {
    let folder = Folder::take(b"harness")?;
    let scratch = SIDES.map(|side| folder.join(side));
    for path in &scratch {
        cache::remove_all(path).and_then(|()| std::fs::create_dir(path)).with_context(|| path.display().to_string())?;
    }
    kept.scratch.push(folder);
    Ok([0, 1].map(|side| Site {
        command: commands[side].clone(),
        tree: scratch[side].clone(),
        checkout: scratch[side].clone(),
        scratch: scratch[side].clone(),
        other_scratch: scratch[1 - side].clone(),
        has_only_native_edits: false,
        is_relinkable: false,
    }))
}

/// One for each benchmark that both sides have.
fn trials([base, head]: [Listing; 2], job: &Job<'_>, notes: &mut SuiteNotes) -> Result<Vec<Trial>> {
    let Job { suite, settings, .. } = job;
    let listed = head.benchmarks.iter().chain(&base.benchmarks).map(|it| suite.full_name(it.name())).collect_vec();
    ensure!(!listed.is_empty(), "the command lists no benchmark on either side");
    let is_chosen = |name: &str| suite.filter.as_ref().is_none_or(|filter| filter.matches(&suite.full_name(name)));
    let pairs = pairing::pair([base.benchmarks, head.benchmarks], is_chosen, notes);
    notes.absent.iter_mut().for_each(|(name, _)| *name = suite.full_name(name));
    match &suite.filter {
        Some(filter) => ensure!(
            job.suites > 1 || job.is_bisecting || !pairs.is_empty() || !notes.absent.is_empty(),
            "no benchmark matches {}; {}",
            filter.text,
            suggestion(&filter.text, "benchmarks", &listed)
        ),
        None => {
            let in_both = head.unknown_parts.into_iter().filter(|part| base.unknown_parts.contains(part));
            notes.absent.extend(in_both.map(|part| (part, Absence::UnknownHarness)));
        }
    }
    let risk_share = schedule::risk_share(pairs.len(), job.suites);
    let plan = crate::measure::schedule::Plan { is_solo: settings.plan.is_solo || suite.is_solo, ..settings.plan };
    let trial = |pair: [Box<dyn harness::Benchmark>; 2]| {
        let name = suite.full_name(pair[1].name());
        let mut trial = Trial::new(pair, plan, suite.limits_of(&name), risk_share);
        (trial.name, trial.cannot_share) = (name, plan.is_solo);
        trial
    };
    Ok(pairs.into_iter().map(trial).collect())
}
