//! `pipa-db export`

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use crate::cli::filter_args::FilterArgs;
use crate::cli::{Context, Status, catch_interrupts};
use crate::export::file::Destination;
use crate::export::rows::ExportedRun;
use crate::export::{csv, dot, folded, gcda, lcov, pprof};
use crate::model::printable;
use crate::snapshot::Snapshot;

const EXAMPLES: &str = "Examples:
  pipa-db export --format parquet -o s3://profiles/fleet
  pipa-db export branch=main --format csv -o tables
  pipa-db export before --format pprof -o before.pb.gz
  pipa-db export --format dot | dot -Tsvg > calls.svg";

/// Write runs as files for other tools
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Names or selectors [default: all runs for parquet and csv, else the latest]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,

    /// What to write
    #[arg(long, value_enum, ignore_case = true)]
    format: Format,

    /// The file or folder; for parquet also s3://BUCKET/PREFIX [default for one file: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// In CSV, leave text that starts with =, +, - or @ as it is, though a spreadsheet would run it
    #[arg(long)]
    no_formula_guard: bool,

    /// In a dataset, leave out whole source files; `diff --dataset` then knows only the lines of sampled functions
    #[arg(long)]
    no_source_files: bool,

    /// In a dataset, replace a run of the same name, as when it was measured again
    #[arg(long)]
    replace: bool,

    #[command(flatten)]
    filters: FilterArgs,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    /// A dataset that many databases can share: a folder for each relation
    Parquet,
    /// A folder with a file for each relation
    Csv,
    /// One run as a pprof profile
    Pprof,
    /// One run as folded stacks
    Folded,
    /// One run's call graph, for Graphviz
    Dot,
    /// One coverage run as gcov counters
    Gcda,
    /// One coverage run as an lcov tracefile
    Lcov,
}

pub fn run(args: Args, context: &Context) -> Result<Status> {
    if matches!(args.format, Format::Parquet | Format::Gcda) {
        context.database_path()?;
    }
    if matches!(args.format, Format::Parquet | Format::Csv) {
        catch_interrupts();
    }
    let snapshot = &context.snapshot()?;
    let runs = args.chosen_runs(snapshot)?;
    args.filters.apply(snapshot, &runs)?;
    args.filters.announce();
    let (run, event) = (&runs[0], args.filters.event.as_deref());
    let exported = || runs.iter().map(|run| ExportedRun::new(snapshot, run, event)).collect::<Result<Vec<_>>>();
    match args.format {
        Format::Parquet => return args.write_dataset(snapshot, &exported()?),
        Format::Csv => csv::write(snapshot, &exported()?, args.path()?, !args.no_formula_guard)?,
        Format::Pprof => args.write_file(|out| pprof::write(snapshot, run, event, out))?,
        Format::Folded => args.write_file(|out| folded::write(snapshot, run, event, out))?,
        Format::Dot => args.write_file(|out| dot::write(snapshot, run, event, out))?,
        Format::Lcov => args.write_file(|out| lcov::write(snapshot, run, out))?,
        Format::Gcda => gcda::write(snapshot.connection(), run, args.path()?)?,
    }
    Ok(Status::Done)
}

impl Args {
    /// Never none.
    fn chosen_runs(&self, snapshot: &Snapshot<'_>) -> Result<Vec<String>> {
        let takes_many = matches!(self.format, Format::Parquet | Format::Csv);
        if self.runs.is_empty() {
            return if takes_many { snapshot.all_runs() } else { snapshot.runs(None) };
        }
        let runs = snapshot.runs_of_any(&self.runs)?;
        ensure!(
            takes_many || runs.len() == 1,
            "this format holds one run, and {} were chosen; name one, or join them with `pipa-db merge`",
            runs.len()
        );
        Ok(runs)
    }

    fn path(&self) -> Result<&Path> {
        self.output.as_deref().filter(|path| *path != Path::new("-")).context("this format needs -o PATH")
    }

    /// A run that is refused is reported, and the rest go on.
    #[cfg(feature = "datafusion")]
    fn write_dataset(&self, snapshot: &Snapshot<'_>, exported: &[ExportedRun]) -> Result<Status> {
        use crate::cli::terminal;
        use crate::export::dataset::{Exporter, Options, Outcome};

        let location = self.path()?.to_str().context("a dataset's path must be UTF-8")?;
        let mut exporter = Exporter::new(
            snapshot,
            location,
            Options {
                filters: self.filters.describe(),
                with_source_files: !self.no_source_files,
                replace: self.replace,
            },
        )?;
        let mut status = Status::Done;
        for one in exported {
            let run = &one.run;
            match exporter.export(one) {
                Ok(Outcome::Added) => terminal::note(&format!("{run}: added to {location}")),
                Ok(Outcome::Replaced) => terminal::note(&format!("{run}: replaced in {location}")),
                Ok(Outcome::Unchanged) => terminal::note(&format!("{run}: already in {location}")),
                Ok(Outcome::Outranked) => terminal::note(&format!(
                    "{run}: {location} has it with better debug information, or with its stacks"
                )),
                Err(error) => {
                    crate::model::interrupt::check()?;
                    terminal::error(&error.context(format!("{location}: run {run}")));
                    status = Status::Failed;
                }
            }
        }
        exporter.finish(exported).context(location.to_owned())?;
        Ok(status)
    }

    #[cfg(not(feature = "datafusion"))]
    fn write_dataset(&self, _snapshot: &Snapshot<'_>, _exported: &[ExportedRun]) -> Result<Status> {
        Err(crate::engine::needs_datafusion("--format parquet"))
    }

    fn write_file(&self, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        let mut out = Destination::create(self.output.as_deref())?;
        if out.is_terminal() {
            ensure!(self.format != Format::Pprof, "pprof is binary; give -o FILE");
            let mut text = Vec::new();
            write(&mut text)?;
            String::from_utf8_lossy(&text).lines().try_for_each(|line| writeln!(out, "{}", printable(line)))?;
        } else {
            write(&mut out)?;
        }
        Ok(out.flush()?)
    }
}
