//! Prints a comparison, and gives its exit status. `diff`, `ab` and `bisect` share this.

use anyhow::Result;
use itertools::Itertools;

use super::columns;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::view_args::percentage;
use crate::cli::{Status, is_closed_pipe, terminal};
use crate::compare::{self, By, Cause, Comparison, Diff, DiffRow, Limit, Verdict, table};
use crate::model::printable;
use crate::report::summary::Summary;
use crate::report::text::markdown::escape_markdown;
use crate::snapshot::Snapshot;

const ROWS_FOR_PEOPLE: usize = 20;

#[derive(clap::Args)]
pub struct OutcomeArgs {
    /// What a row is; the verdict does not depend on it
    #[arg(long, value_enum, default_value = "function", ignore_case = true)]
    pub by: By,

    /// Exit with status 1 if CPU or wall time is significantly slower, by more than this percentage. With a name, as in
    /// peak_memory=10, if that metric or counter is so much worse. May be repeated
    #[arg(long, value_name = "[METRIC=]PCT", value_parser = limit)]
    fail_above: Vec<Limit>,

    /// Leave out the rows whose verdict is noise
    #[arg(long)]
    significant: bool,

    /// The most rows to print; 0 for all [default: all, but 20 and the significant ones for table and markdown]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,

    #[command(flatten)]
    pub output: OutputArgs,
}

fn limit(text: &str) -> Result<Limit, &'static str> {
    let (counter, pct) = text.rsplit_once(['=', ':']).map_or((None, text), |(name, pct)| (Some(name.to_owned()), pct));
    Ok(Limit { counter, pct: percentage(pct)? })
}

impl OutcomeArgs {
    /// The limit on CPU and wall time.
    pub fn time_limit(&self) -> Option<f64> {
        self.fail_above.iter().filter(|limit| limit.counter.is_none()).map(|limit| limit.pct).reduce(f64::min)
    }

    pub fn is_for_people(&self) -> bool {
        matches!(self.output.format(), RowFormat::Table | RowFormat::Markdown)
    }

    /// Without a limit, the first `usual` rows and as many again of the significant ones that follow.
    fn chosen<'d>(&self, diff: &'d Diff, usual: usize) -> Vec<&'d DiffRow> {
        let is_significant = |row: &&DiffRow| row.verdict != Verdict::Noise;
        let rows = diff.rows.iter().filter(|row| !self.significant || is_significant(row));
        match self.limit {
            Some(0) => rows.collect(),
            Some(limit) => rows.take(limit).collect(),
            None => rows.clone().take(usual).chain(rows.skip(usual).filter(is_significant).take(usual)).collect(),
        }
    }
}

pub struct Outcome<'a> {
    comparison: &'a Comparison,
    args: &'a OutcomeArgs,
    /// One for each benchmark, if people are to read them.
    causes: Vec<Option<Cause>>,
    /// Likewise: the changes of the number of instructions, and of the cycles that each took.
    splits: Vec<Option<[f64; 2]>>,
    /// Why the gate is shut.
    failure: Option<String>,
}

impl<'a> Outcome<'a> {
    pub fn new(snapshot: &Snapshot<'_>, comparison: &'a Comparison, args: &'a OutcomeArgs) -> Result<Self> {
        let failure = comparison.gate(snapshot, &args.fail_above)?;
        let explained = comparison.diffs.iter().filter(|_| args.is_for_people());
        Ok(Self {
            comparison,
            args,
            failure,
            splits: explained.clone().map(|diff| diff.instructions_and_speed(snapshot)).try_collect()?,
            causes: explained.map(|diff| compare::cause(snapshot, diff, &comparison.edited_files)).try_collect()?,
        })
    }

    pub fn print(&self) -> Result<Status> {
        self.print_with(|out| match self.args.is_for_people() {
            true => self.write_for_people(out),
            false => self
                .args
                .output
                .write(&table::of_all(&self.comparison.diffs, |diff| self.args.chosen(diff, usize::MAX)), out),
        })
    }

    /// The same, with what `write` puts out. Rows for programs get the finding on standard error.
    pub fn print_with(&self, write: impl FnOnce(&mut dyn std::io::Write) -> Result<()>) -> Result<Status> {
        let Comparison { diffs, warnings, filters, .. } = self.comparison;
        warnings.iter().for_each(|warning| terminal::warn(warning));
        if !self.args.is_for_people() {
            filters.iter().for_each(|words| terminal::note(&format!("filters: {words}")));
            diffs.iter().for_each(|diff| terminal::note(&Summary::new(self.comparison, diff, None).finding()));
        }
        let printed = self.args.output.writer().and_then(|mut out| write(&mut out).and_then(|()| Ok(out.flush()?)));
        // A reader that stops early must not open the gate.
        if let Some(failure) = &self.failure {
            terminal::note(&format!("pipa-db: {failure}"));
            if printed.as_ref().err().is_none_or(is_closed_pipe) {
                return Ok(Status::GateFailed);
            }
        }
        printed.map(|()| Status::Done)
    }

    /// The worst benchmark comes first. In Markdown all but each one's finding and cause is folded.
    pub fn write_for_people(&self, out: &mut dyn std::io::Write) -> Result<()> {
        let is_markdown = self.args.output.format() == RowFormat::Markdown;
        let explained = itertools::izip!(&self.comparison.diffs, &self.causes, &self.splits)
            .sorted_by(|a, b| b.0.severity().total_cmp(&a.0.severity()));
        for (index, (diff, cause, &split)) in explained.enumerate() {
            let summary = Summary { split, ..Summary::new(self.comparison, diff, cause.as_ref()) };
            let failure = self.failure.as_deref().filter(|_| index == 0);
            let text = if is_markdown { summary.markdown(failure) } else { summary.plain() };
            writeln!(out, "{}{text}", if index > 0 { "\n" } else { "" })?;
            let rows = self.args.chosen(diff, ROWS_FOR_PEOPLE);
            if !rows.is_empty() {
                self.args.output.write(&columns::for_people(&summary.readable, diff.by, &rows), out)?;
            }
            if rows.len() < diff.rows.len() && !self.args.significant {
                writeln!(out, "\nShowing {} of {} rows.", rows.len(), diff.rows.len())?;
            }
            if is_markdown {
                for warning in self.comparison.warnings.iter().filter(|_| index == 0) {
                    writeln!(out, "\n> Warning: {}.", escape_markdown(&printable(warning)))?;
                }
                writeln!(out, "\n</details>")?;
            }
        }
        Ok(())
    }
}
