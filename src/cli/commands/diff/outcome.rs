//! Prints a comparison, and gives its exit status. `diff`, `ab` and `bisect` share this.

use anyhow::Result;

use super::columns;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::view_args::percentage;
use crate::cli::{Status, is_closed_pipe, terminal};
use crate::compare::judge::{Gate, Limit};
use crate::compare::{By, Comparison, Diff, DiffRow, Part, Verdict, table};
use crate::model::printable;
use crate::report::suite::SuiteReport;
use crate::report::summary::Summary;
use crate::report::text::markdown::escape_markdown;

const ROWS_FOR_PEOPLE: usize = 20;

#[derive(clap::Args)]
pub struct OutcomeArgs {
    /// What each row of the table is; the overall verdict does not depend on this
    #[arg(long, value_enum, default_value = "function", ignore_case = true)]
    pub by: By,

    /// Exit with status 1 if CPU or wall time is significantly slower, by more than this percentage, and with 3
    /// if that cannot be decided. With a name, as in peak_memory=10, the limit is on that metric or counter. May be repeated
    #[arg(long, value_name = "[METRIC=]PCT", value_parser = limit)]
    pub fail_above: Vec<Limit>,

    /// Exit with status 0, and not 3, where the gate cannot decide
    #[arg(long)]
    allow_undecided: bool,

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
    let (metric, pct) = text.rsplit_once(['=', ':']).map_or((None, text), |(name, pct)| (Some(name.to_owned()), pct));
    Ok(Limit { metric, pct: percentage(pct)? })
}

impl OutcomeArgs {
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

    pub fn print(&self, comparison: &Comparison) -> Result<Status> {
        self.print_with(comparison, None, |out| match self.is_for_people() {
            true => self.write_for_people(comparison, out),
            false => self.output.write(&table::of_all(&comparison.parts, |diff| self.chosen(diff, usize::MAX)), out),
        })
    }

    /// The same, with what `write` puts out. Rows for programs get the headline on standard error.
    /// `undecided` says why the caller could not decide, whatever the comparison's own gate says.
    pub fn print_with(
        &self,
        comparison: &Comparison,
        undecided: Option<String>,
        write: impl FnOnce(&mut dyn std::io::Write) -> Result<()>,
    ) -> Result<Status> {
        comparison.warnings.iter().for_each(|warning| terminal::warn(warning));
        if !self.is_for_people() {
            comparison.question.filters.iter().for_each(|words| terminal::note(&format!("filters: {words}")));
            comparison
                .suite
                .iter()
                .filter_map(|_| SuiteReport::of(comparison))
                .for_each(|it| terminal::note(&it.headline()));
            for Part { judgement, .. } in &comparison.parts {
                [&judgement.headline].into_iter().chain(&judgement.advice).for_each(|line| terminal::note(line));
            }
        }
        let printed = self.output.writer().and_then(|mut out| write(&mut out).and_then(|()| Ok(out.flush()?)));
        let gate = if undecided.is_some() { Some(Gate::Undecided) } else { comparison.gate() };
        let reason = undecided.or_else(|| comparison.gate_reason()).unwrap_or_default();
        let status = match gate {
            Some(Gate::Failed) => {
                terminal::note(&format!("pipa-db: {reason}"));
                Status::GateFailed
            }
            Some(Gate::Undecided) => {
                terminal::note(&format!("pipa-db: undecided: {reason}"));
                if self.allow_undecided { Status::Done } else { Status::GateUndecided }
            }
            Some(Gate::Passed) | None => Status::Done,
        };
        let crashes = comparison.suite.as_ref().and_then(|suite| suite.crashes());
        crashes.iter().for_each(|crashes| terminal::note(&format!("pipa-db: {crashes}")));
        let status = if crashes.is_some() { Status::Failed } else { status };
        // A reader that stops early must not open the gate.
        match printed {
            Err(error) if status == Status::Done || !is_closed_pipe(&error) => Err(error),
            _ => Ok(status),
        }
    }

    /// The worst benchmark comes first. In Markdown all but each one's headline and cause is folded.
    pub fn write_for_people(&self, comparison: &Comparison, out: &mut dyn std::io::Write) -> Result<()> {
        let is_markdown = self.output.format() == RowFormat::Markdown;
        if let Some(report) =
            SuiteReport::of(comparison).filter(|_| comparison.suite.is_some() || self.by != By::Counter)
        {
            return Ok(out.write_all(if is_markdown { report.markdown() } else { report.plain() }.as_bytes())?);
        }
        for (index, part) in comparison.worst_first().enumerate() {
            let (summary, diff) = (Summary::new(&comparison.question, part), &part.diff);
            let text = if is_markdown { summary.markdown() } else { summary.plain() };
            writeln!(out, "{}{text}", if index > 0 { "\n" } else { "" })?;
            let rows = self.chosen(diff, ROWS_FOR_PEOPLE);
            if !rows.is_empty() {
                self.output.write(&columns::for_people(&summary.readable, diff, &rows), out)?;
            }
            if rows.len() < diff.rows.len() && !self.significant {
                writeln!(out, "\nShowing {} of {} rows.", rows.len(), diff.rows.len())?;
            }
            if is_markdown {
                for warning in comparison.warnings.iter().filter(|_| index == 0) {
                    writeln!(out, "\n> Warning: {}.", escape_markdown(&printable(warning)))?;
                }
                writeln!(out, "\n</details>")?;
            }
        }
        Ok(())
    }
}
