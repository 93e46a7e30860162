//! The flags and the progress display that `ab` and `bisect` share.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish};
use itertools::Itertools;

use crate::cli::commands::diff::outcome::OutcomeArgs;
use crate::cli::ingest_args::{NamingArgs, SearchArgs, pair};
use crate::cli::{Context, terminal};
use crate::measure::ab::{Event, Settings};
use crate::measure::executor::StandardInput;
use crate::measure::harness::HarnessChoice;
use crate::measure::project::duration;
use crate::measure::schedule::{DEFAULT_TIME, Plan};
use crate::sampler::RecorderChoice;

/// Where progress cannot be redrawn, as in a CI log, a line is printed this often.
const LOG_PAUSE: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct MeasuringArgs {
    /// The shell command that builds the project. It runs in a separate copy of each revision. Compile with -g to get lines
    #[arg(long, value_name = "CMD")]
    build: Option<String>,

    /// Build again, even if an earlier build could be reused
    #[arg(long)]
    rebuild: bool,

    /// Measure the programs as they were linked. By default both are linked again in several layouts, so that code which only moved is not blamed
    #[arg(long)]
    as_built: bool,

    /// Prove the cause: build the head without the blamed hunk, and measure how much of the slowdown goes
    #[arg(long)]
    confirm: bool,

    /// The benchmark harness that the command uses
    #[arg(long, value_enum, value_name = "NAME", default_value = "auto", ignore_case = true)]
    harness: HarnessChoice,

    /// Measure only the benchmarks whose names contain this text, or match it as a regular expression
    #[arg(long, value_name = "PATTERN")]
    filter: Option<String>,

    /// Use the head's copy of this file or folder in every revision, so that all run the same benchmark code; may be repeated
    #[arg(long, value_name = "PATH")]
    from_head: Vec<PathBuf>,

    /// The most time to spend on measuring two revisions, for all benchmarks together, such as 30s or 5m [default: 3.5s a benchmark and at least 60s; longer if a slow command needs it]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_time: Option<Duration>,

    /// Never run the base and the head at the same time. Use this if two copies would interfere; small changes are then harder to detect
    #[arg(long)]
    solo: bool,

    /// How to take the samples that locate a slowdown
    #[arg(long, value_enum, value_name = "HOW", default_value = "auto", ignore_case = true)]
    recorder: RecorderChoice,

    /// A name for what is measured; for a suite, a prefix for its benchmarks' names [default: the command]
    #[arg(long, value_name = "NAME")]
    benchmark: Option<String>,

    /// The kind of machine, such as ci-large. Each kind (testbed) has its own history [default: the architecture]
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
    search: SearchArgs,
}

impl MeasuringArgs {
    pub fn settings(&self, context: &Context) -> Result<Settings> {
        let (search, sources) = self.search.resolve()?;
        // An output that cannot be written is better refused before the measuring than after it.
        self.outcome.output.writer()?;
        let (benchmark, host, labels) = (self.benchmark.clone(), self.host.clone(), self.labels.clone());
        Ok(Settings {
            database: context.database_path()?.to_owned(),
            folder: ".".into(),
            output: self.outcome.output.output.clone(),
            build: self.build.clone(),
            rebuild: self.rebuild,
            as_built: self.as_built,
            confirm: self.confirm,
            harness: self.harness,
            filter: self.filter.clone(),
            from_head: self.from_head.clone(),
            plan: Plan { max_time: self.max_time, is_solo: self.solo, is_brief: false },
            limits: self.outcome.fail_above.clone(),
            input: StandardInput::inherited(),
            recorder: self.recorder,
            by: self.outcome.by,
            naming: NamingArgs { benchmark, host, labels, ..NamingArgs::default() }.resolve()?,
            search,
            sources,
        })
    }

    /// Shows on standard error what is going on.
    pub fn progress(&self) -> impl FnMut(Event<'_>) {
        let spinner = move || {
            if self.quiet {
                ProgressBar::hidden()
            } else {
                ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear)
            }
        };
        let (mut bar, mut next_line) = (spinner(), Duration::ZERO);
        move |event| {
            let mut show = |elapsed: Duration, words: String| {
                let line = format!("{:3} s{words}", elapsed.as_secs());
                if bar.is_hidden() && !self.quiet && elapsed >= next_line {
                    terminal::note(&line);
                    next_line = elapsed + LOG_PAUSE.min(self.max_time.unwrap_or(DEFAULT_TIME) / 6);
                }
                bar.set_message(line);
            };
            match event {
                Event::Building { revision } => bar.suspend(|| terminal::note(&format!("building {revision}"))),
                Event::Step(words) => bar.suspend(|| terminal::note(&words)),
                Event::Measured { elapsed, rounds, judgement } => {
                    let changes =
                        judgement.metrics.iter().filter(|metric| metric.is_judged).map(|metric| &metric.found);
                    show(elapsed, format!(", round {rounds}: {}", changes.format(", ")));
                }
                Event::Listing => {
                    bar.set_message("listing the benchmarks");
                    next_line = Duration::ZERO;
                }
                Event::Suite { elapsed, planned, done, unseen, all } => {
                    let (planned, open) = (planned.as_secs(), all - done - unseen);
                    show(
                        elapsed,
                        format!(
                            " of {planned}: {done} of {all} benchmarks decided, {open} in doubt, {unseen} not begun"
                        ),
                    );
                }
                Event::Sampling => bar.set_message("sampling, to see where the time goes"),
                Event::Stored { name } => {
                    (bar, next_line) = (spinner(), Duration::ZERO);
                    if !self.quiet {
                        terminal::note(&format!("stored as the comparison {name}"));
                    }
                }
            }
        }
    }
}
