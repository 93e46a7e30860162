//! The flags and the steps that `ab` and `bisect` share.

use std::ffi::OsString;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use indicatif::ProgressBar;
use itertools::Itertools;

use crate::cli::commands::diff::outcome::OutcomeArgs;
use crate::cli::ingest_args::{FindingArgs, NamingArgs, pair};
use crate::cli::{Context, terminal};
use crate::compare::rounds::{CORES, ROUND};
use crate::compare::{CHECKOUT, Comparison, EditedFile};
use crate::measure::Program;
use crate::measure::ab::{self, Plan, Standing};
use crate::measure::checkout::{Builder, Checkout};
use crate::measure::store::{self, Names};
use crate::model::benchmark_named;
use crate::snapshot::selector::{DIRTY, SERIES};
use crate::store::Database;

/// Where progress cannot be redrawn, as in a CI log, a line is printed this often.
const LOG_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct MeasuringArgs {
    /// A shell command that builds a revision, in its worktree. Build with -g
    #[arg(long, value_name = "CMD")]
    build: Option<String>,

    /// Build again where an earlier build could be reused
    #[arg(long)]
    rebuild: bool,

    /// The most time to spend on measuring one pair, such as 30s or 5m
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    max_time: Duration,

    /// Never run both at once, for a program that holds a port or a file. It finds only larger changes
    #[arg(long)]
    solo: bool,

    /// What is measured [default: the command]
    #[arg(long, value_name = "NAME")]
    benchmark: Option<String>,

    /// The machine's name [default: its own]
    #[arg(long, value_name = "NAME")]
    host: Option<String>,

    /// A label for the runs; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = pair)]
    labels: Vec<(String, String)>,

    /// Print no progress
    #[arg(short, long)]
    quiet: bool,

    #[command(flatten)]
    pub outcome: OutcomeArgs,

    #[command(flatten)]
    finding: FindingArgs,
}

/// Two programs, ready to be measured.
pub struct Pair {
    programs: [Program; 2],
    pub names: Names,
    edited_files: Vec<EditedFile>,
}

pub fn build(builder: &Builder, revision: &str) -> Result<Checkout> {
    builder.build(revision, || terminal::note(&format!("building {revision}")))
}

impl MeasuringArgs {
    /// Refuses now what would otherwise be refused after the measuring.
    pub fn check(&self, context: &Context) -> Result<()> {
        let own = self.labels.iter().find(|(key, _)| [SERIES, ROUND, CORES, CHECKOUT].contains(&key.as_str()));
        ensure!(
            own.is_none(),
            "--label cannot set {}, which these runs get by themselves",
            own.map_or("", |(key, _)| key)
        );
        self.finding.resolve()?;
        self.outcome.output.writer()?;
        Database::open_or_create(context.database_path()?).map(Database::abandon)
    }

    pub fn plan(&self) -> Plan {
        Plan { max_time: self.max_time, limit_pct: self.outcome.time_limit(), is_solo: self.solo, wants_line: true }
    }

    pub fn builder(&self, context: &Context) -> Result<Builder> {
        let own_files = [context.database_path()?].into_iter().chain(self.outcome.output.output.as_deref());
        Builder::new(self.build.clone(), self.rebuild, &own_files.collect_vec())
    }

    /// `words` are the command that names the benchmark.
    pub fn pair<'a>(&self, programs: [Program; 2], mut words: impl Iterator<Item = &'a str>) -> Result<Pair> {
        let benchmark = self.benchmark.clone().or_else(|| Some(benchmark_named(words.next()?, words)));
        let naming =
            NamingArgs { benchmark, host: self.host.clone(), labels: self.labels.clone(), ..NamingArgs::default() }
                .resolve()?;
        Ok(Pair {
            programs,
            names: Names { name: None, replace: false, sides: [naming.clone(), naming] },
            edited_files: Vec::new(),
        })
    }

    pub fn pair_of_checkouts(
        &self,
        builder: &Builder,
        checkouts: [&Checkout; 2],
        command: &[OsString],
    ) -> Result<Pair> {
        let words = command.iter().map(|word| word.to_string_lossy()).collect_vec();
        let mut pair =
            self.pair(checkouts.map(|checkout| builder.program(checkout, command)), words.iter().map(AsRef::as_ref))?;
        for (naming, checkout) in pair.names.sides.iter_mut().zip(checkouts) {
            (naming.commit, naming.branch) = (Some(checkout.sha.clone()), checkout.branch.clone());
            naming.labels.push((CHECKOUT.to_owned(), checkout.tree.display().to_string()));
            naming.labels.extend(checkout.is_dirty.then(|| (DIRTY.to_owned(), "yes".to_owned())));
        }
        Ok(Pair { edited_files: builder.edited_files(checkouts)?, ..pair })
    }

    /// Measures a pair, and stores its runs and its comparison.
    pub fn compare(&self, pair: Pair, plan: Plan, context: &Context) -> Result<Comparison> {
        let (search, sources) = self.finding.resolve()?;
        let bar = if self.quiet { ProgressBar::hidden() } else { ProgressBar::new_spinner() };
        let mut next_line = Duration::ZERO;
        let mut progress = |Standing { rounds, elapsed, cpu, wall }: &Standing| {
            let wall = wall.map(|wall| format!(", wall time {wall}")).unwrap_or_default();
            let line = format!("{:3} s, round {rounds}: CPU time {cpu}{wall}", elapsed.as_secs());
            if bar.is_hidden() && !self.quiet && *elapsed >= next_line {
                terminal::note(&line);
                next_line = *elapsed + LOG_PAUSE.min(plan.max_time / 6);
            }
            bar.set_message(line);
        };
        let measurement = ab::measure(&pair.programs, plan, search, &mut progress);
        bar.finish_and_clear();
        let measurement = measurement?;
        let database = Database::open_or_create(context.database_path()?)?;
        let (comparison, name) =
            store::store(&database, &measurement, &pair.names, sources, pair.edited_files, self.outcome.by)?;
        if !self.quiet {
            terminal::note(&format!("stored as the comparison {name}"));
        }
        Ok(comparison)
    }
}

/// A bare number is seconds.
fn duration(text: &str) -> Result<Duration> {
    let seconds = text
        .trim()
        .parse()
        .ok()
        .or_else(|| Some(text.trim().to_lowercase().parse::<jiff::SignedDuration>().ok()?.as_secs_f64()));
    let duration =
        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()).filter(|duration| !duration.is_zero());
    duration.ok_or_else(|| anyhow!("expected a time such as 30s, 5m or 1h"))
}
