//! `pipa-db ingest`

use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::cli::ingest_args::{NamingArgs, SearchArgs, epm_scope};
use crate::cli::{Context, Status, catch_interrupts, memory, summary, terminal};
use crate::format::detect::Format;
use crate::import::counters::{DateOrder, DecimalMark, Locale};
use crate::import::input::Input;
use crate::import::simpleperf;
use crate::jobs::ingest::{self, Naming, Outcome, Progress};
use crate::model::facts::EpmScope;
use crate::model::interrupt;
use crate::store::Database;

const EXAMPLES: &str = "Examples:
  pipa-db ingest perf.data --run before --commit abc123
  perf record -g -o - ./app | pipa-db ingest -
  pipa-db ingest stat.csv --into before
  pipa-db ingest old.data --debug-dir ./builds --source-map /ci/src=.";

/// Store each profile as a run; the format is told by content
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Files, folders or archives; `-` is standard input
    #[arg(value_name = "PROFILE", default_value = "perf.data")]
    profiles: Vec<PathBuf>,

    /// Add the counters of perf stat or sar to this stored run
    #[arg(long, value_name = "RUN", conflicts_with_all = ["run", "commit", "branch", "benchmark", "host"])]
    into: Option<String>,

    #[command(flatten)]
    naming: NamingArgs,

    #[command(flatten)]
    settings: Settings,
}

/// How to ingest, for `ingest` and `record`.
#[derive(clap::Args)]
pub struct Settings {
    #[command(flatten)]
    search: SearchArgs,

    /// Which functions to disassemble whole for the relation `epm`: the hot ones, all that have samples, or none
    #[arg(long, value_name = "WHICH", default_value = "hot", value_parser = epm_scope(), help_heading = "Reading")]
    epm: EpmScope,

    /// Keep the frames of Android's runtime between Java frames
    #[arg(long, help_heading = "Reading")]
    show_art_frames: bool,

    /// Restore obfuscated Java names; may be repeated
    #[arg(long, value_name = "FILE", help_heading = "Reading")]
    proguard_mapping_file: Vec<PathBuf>,

    /// The decimal mark of perf stat's text, where the text does not show it
    #[arg(long, value_enum, value_name = "MARK", ignore_case = true, help_heading = "Reading")]
    decimal_mark: Option<DecimalMark>,

    /// The order of the date in sar's text, where the text does not show it
    #[arg(long, value_enum, value_name = "ORDER", ignore_case = true, help_heading = "Reading")]
    date_order: Option<DateOrder>,

    /// Print no summary
    #[arg(short, long, help_heading = "Reading")]
    quiet: bool,
}

impl Settings {
    pub fn resolve(&self) -> Result<ingest::Settings> {
        let (search, sources) = self.search.resolve()?;
        let simpleperf = simpleperf::Options {
            show_art_frames: self.show_art_frames,
            proguard_mapping_files: self.proguard_mapping_file.clone(),
        };
        let locale = Locale { decimal_mark: self.decimal_mark, date_order: self.date_order };
        Ok(ingest::Settings { search, sources, epm: self.epm, simpleperf, locale, ..ingest::Settings::default() })
    }
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    ensure!(
        args.naming.run.is_none() || args.profiles.len() == 1,
        "--run names one run, but several profiles were given"
    );
    let naming = Naming { into: args.into.clone(), ..args.naming.resolve()? };
    catch_interrupts();
    let mut status = Status::Done;
    for profile in &args.profiles {
        if interrupt::is_raised() {
            ensure!(status == Status::Failed, "interrupted before {}", profile.display());
            break;
        }
        if let Err(error) = ingest_one(profile, &naming, &args.settings, context) {
            terminal::error(&error);
            status = Status::Failed;
        }
    }
    Ok(status)
}

/// Ingests a profile with a progress bar, and prints a summary of what was stored.
pub fn ingest_one(profile: &Path, naming: &Naming, settings: &Settings, context: &Context) -> Result<Vec<Outcome>> {
    let started = Instant::now();
    let name = if profile == "-" { "standard input".to_owned() } else { profile.display().to_string() };
    let resolved = settings.resolve()?;
    let input = Input::open(profile).context(name.clone())?;
    let _small_pages = (input.format == Format::PerfData).then(memory::SmallPages::only);
    let database = Database::open_or_create(context.database_path()?)?;
    let bar = ProgressBar::with_draw_target(Some(input.size()), ProgressDrawTarget::stderr())
        .with_finish(ProgressFinish::AndClear);
    bar.set_style(ProgressStyle::with_template("{msg:10} {wide_bar} {bytes}/{total_bytes}")?);
    bar.set_message("reading");
    let outcomes = ingest::ingest(&database, &input, naming, &resolved, &|progress| match progress {
        Progress::Read(bytes) => {
            bar.inc(bytes);
        }
        Progress::Resolving => {
            bar.set_position(input.size());
            bar.set_message("naming");
        }
    });
    drop(bar);
    let outcomes = match outcomes {
        Ok(outcomes) => outcomes,
        Err(error) => {
            database.abandon();
            return Err(error.context(name));
        }
    };
    if matches!(input.format, Format::Results(_)) && !settings.quiet {
        summary::print_results(&context.snapshot()?, &outcomes)?;
        return Ok(outcomes);
    }
    for outcome in outcomes.iter().filter(|_| !settings.quiet) {
        match outcome {
            Outcome::Added(run) => summary::print(
                &context.snapshot()?,
                run,
                &format!("stored in {:.1} s", started.elapsed().as_secs_f64()),
            )?,
            Outcome::AlreadyThere(run) => terminal::note(&format!("{run}: already there; --replace ingests it again")),
        }
    }
    Ok(outcomes)
}
