//! The flags that every view takes.

use anyhow::{Result, ensure};
use itertools::Itertools;

use crate::cli::filter_args::FilterArgs;
use crate::cli::output::{OutputArgs, RowFormat};
use crate::cli::terminal;
use crate::report::scope::{EventChoice, Scope};
use crate::report::text::{Page, Screen};
use crate::snapshot::{Selection, Snapshot};

#[derive(clap::Args)]
pub struct ViewArgs {
    /// A name, commit=SHA, branch=B or K=V; the latest run by default. Several runs are averaged as repeats
    #[arg(value_name = "RUN")]
    pub run: Option<String>,

    /// Add the time spent off the CPU to the time on it; `--event off-cpu` shows it alone
    #[arg(long)]
    with_off_cpu: bool,

    #[command(flatten)]
    pub filters: FilterArgs,
}

impl ViewArgs {
    /// The runs to show, and those of `base` to compare them with, as the filters leave them.
    pub fn scopes<'a>(&self, snapshot: &'a Snapshot<'a>, base: Option<&str>) -> Result<(Scope<'a>, Option<Scope<'a>>)> {
        let runs = snapshot.runs(self.run.as_deref())?;
        let base_selector = base.map(str::to_owned);
        let base = base.map(|base| snapshot.runs(Some(base))).transpose()?;
        self.filters.apply(snapshot, &runs.iter().chain(base.iter().flatten()).unique().cloned().collect_vec())?;
        let choice = self.event_choice();
        let head = Scope { selector: self.run.clone(), ..Scope::new(Selection::new(snapshot, runs)?, choice)? };
        let benchmarks = head.benchmarks()?.into_iter().flatten().unique().collect_vec();
        if let [first, second, ..] = &benchmarks[..] {
            terminal::warn(&format!(
                "the runs are averaged, but measure different things, such as {first} and {second}; add benchmark=NAME to choose one"
            ));
        }
        let base = base.map(|runs| head.base(runs)).transpose()?;
        Ok((head, base.map(|base| Scope { selector: base_selector, ..base })))
    }

    pub fn event_choice(&self) -> EventChoice<'_> {
        EventChoice { event: self.filters.event.as_deref(), with_off_cpu: self.with_off_cpu }
    }

    /// Why there is nothing to show, if so.
    pub fn lack_of_samples(&self, scope: &Scope<'_>) -> Option<String> {
        let cause = self.filters.describe().map(|filters| format!(" that pass the filters ({filters})"));
        let measure = &scope.leading_measure().name;
        scope.is_empty().then(|| format!("{} has no samples of {measure}{}", scope.title(), cause.unwrap_or_default()))
    }

    pub fn require_samples(&self, scope: &Scope<'_>) -> Result<()> {
        let lack = self.lack_of_samples(scope);
        ensure!(lack.is_none(), lack.unwrap_or_default());
        Ok(())
    }

    /// Says on standard error what rows have no heading to say.
    pub fn explain_rows(&self, scope: &Scope<'_>) {
        self.filters.announce();
        if scope.runs.len() > 1 {
            terminal::note(&format!("{} runs are repeats: weights are means, and samples are sums", scope.runs.len()));
        }
    }

    pub fn print_text(
        &self,
        output: &OutputArgs,
        write: impl FnOnce(&mut Page<'_>) -> std::io::Result<()>,
    ) -> Result<()> {
        let mut out = output.writer()?;
        let screen = Screen { width: output.width(), colour: output.has_colour() };
        write(&mut Page { out: &mut out, screen, filters: self.filters.describe() })?;
        Ok(out.flush()?)
    }
}

/// The rows within `--limit`, and the number of the others. Only formats for reading have a limit by default.
pub fn abridged<T>(rows: &[T], limit: Option<usize>, for_reading: usize, format: RowFormat) -> (&[T], usize) {
    let limit = limit.or(matches!(format, RowFormat::Table | RowFormat::Markdown).then_some(for_reading));
    let (shown, rest) = rows.split_at(limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX).min(rows.len()));
    (shown, rest.len())
}

pub fn percentage(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok().filter(|number: &f64| number.is_finite() && *number >= 0.0);
    number.ok_or("expected a percentage, 0 or more")
}

/// A percentage that is part of a whole.
pub fn share(text: &str) -> Result<f64, &'static str> {
    percentage(text).ok().filter(|percent| *percent <= 100.0).ok_or("expected a percentage from 0 to 100")
}
