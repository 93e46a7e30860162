//! What stands above a diff's rows: the finding, the guilty line, and what was compared.

use std::path::Path;

use itertools::Itertools;

use super::NAME_IN_SENTENCE;
use super::measure::Readable;
use crate::cli::output::{escape_markdown, shorten};
use crate::compare::{Blame, Diff, DiffRow, Status, Verdict};
use crate::model::printable;

const LONGEST_SOURCE: usize = 400;

pub struct Summary<'a> {
    pub diff: &'a Diff,
    pub blame: Option<Blame>,
    pub readable: &'a Readable,
    /// Each side's selector and number of runs.
    pub sides: [(&'a str, usize); 2],
    pub filters: Option<String>,
    /// Why the gate is shut.
    pub failure: Option<&'a str>,
}

impl Summary<'_> {
    pub fn plain(&self) -> String {
        let mut lines = vec![self.finding()];
        for (accusation, guilty) in self.accusations() {
            lines.push(format!("  {accusation}"));
            lines.extend(source_change(guilty).iter().map(|line| format!("  {line}")));
        }
        lines.push(self.totals());
        lines.iter().map(|line| format!("{}\n", printable(line))).join("")
    }

    pub fn markdown(&self) -> String {
        let mut paragraphs = vec![format!("### {}", escaped(&self.finding()))];
        for (accusation, guilty) in self.accusations() {
            paragraphs.push(escaped(&accusation));
            let source = source_change(guilty).iter().map(|line| printable(line)).join("\n");
            let longest_ticks = source.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_ticks.max(2) + 1);
            paragraphs.extend((!source.is_empty()).then(|| format!("{fence}diff\n{source}\n{fence}")));
        }
        paragraphs.extend(self.failure.map(|failure| format!("**Failed:** {}.", escaped(failure))));
        paragraphs.push(escaped(&self.totals()));
        paragraphs.join("\n\n") + "\n"
    }

    pub fn markdown_warnings(&self) -> String {
        self.diff.warnings.iter().map(|warning| format!("\n> Warning: {}.\n", escaped(warning))).join("")
    }

    fn finding(&self) -> String {
        let share = |weight: f64| match self.diff.percent_of_base(weight) {
            percent if percent.is_finite() => format!("{percent:+.1}% of the base's total"),
            _ => format!("{} where the base has nothing", self.readable.text(weight)),
        };
        let slowdowns = self.diff.slowdowns();
        let faster = self.diff.rows.iter().filter(|row| row.verdict == Verdict::Faster);
        match (slowdowns.first(), faster.min_by(|a, b| a.net_delta.total_cmp(&b.net_delta))) {
            (Some(worst), _) if slowdowns.len() == 1 => {
                // The gate takes off what the function's other lines saved, and the two figures should agree.
                let gated = Some(self.diff.slowdown).filter(|&gated| gated > 0.0 && gated < worst.net_delta);
                format!("Slower: {}, {}", name(worst), share(gated.unwrap_or(worst.net_delta)))
            }
            (Some(worst), _) => {
                format!("Slower: {} and {} more, {}", name(worst), slowdowns.len() - 1, share(self.diff.slowdown))
            }
            (None, _) if self.diff.slowdown > 0.0 => format!("Slower as a whole, {}", share(self.diff.slowdown)),
            (None, Some(best)) => format!("Faster: {}, {}", name(best), share(best.net_delta)),
            (None, None) => "No significant change".to_owned(),
        }
    }

    fn accusations(&self) -> Vec<(String, &DiffRow)> {
        let Some(Blame { line, edit }) = &self.blame else { return Vec::new() };
        let change = |row: &DiffRow| {
            format!("went from {} to {}", self.readable.text(row.base_weight), self.readable.text(row.head_weight))
        };
        let of_edit = |edit| (format!("The edited line {}, with what it calls, {}", place(edit), change(edit)), edit);
        [(format!("{} {}", place(line), change(line)), line)].into_iter().chain(edit.as_ref().map(of_edit)).collect()
    }

    fn totals(&self) -> String {
        let Diff { event, base_total, head_total, machine_factor, .. } = self.diff;
        let side = |(selector, runs): (&str, usize), total: f64| {
            format!("{} in {selector} ({runs} {})", self.readable.text(total), if runs == 1 { "run" } else { "runs" })
        };
        let mut text =
            format!("Total {event}: {}, {}.", side(self.sides[0], *base_total), side(self.sides[1], *head_total));
        if let Some(percent) =
            machine_factor.map(|factor| 100.0 * (factor - 1.0)).filter(|percent| percent.abs() >= 1.0)
        {
            let how = if percent > 0.0 { "more" } else { "less" };
            text += &format!(
                " Unchanged code took {:.0}% {how}, which the verdicts put down to the machine.",
                percent.abs()
            );
        }
        text + &self.filters.as_ref().map(|filters| format!(" Filters: {filters}.")).unwrap_or_default()
    }
}

/// A file of the current folder is named from there, as a reader of a pull request knows it.
fn place(row: &DiffRow) -> String {
    let file = Path::new(row.file.as_deref().unwrap_or_default());
    let here = std::env::current_dir().ok().filter(|here| here.parent().is_some());
    let file = here.and_then(|here| file.strip_prefix(here).ok()).unwrap_or(file);
    format!("{}:{} in {}", file.display(), row.head_line.or(row.base_line).unwrap_or_default(), name(row))
}

fn name(row: &DiffRow) -> String {
    shorten(if row.function.is_empty() { &row.module } else { &row.function }, NAME_IN_SENTENCE)
}

/// A line's text as a patch would have it.
fn source_change(row: &DiffRow) -> Vec<String> {
    let mark = if row.status == Status::Added || row.base_source.is_some() { '+' } else { ' ' };
    let marked = |(mark, text): (char, &Option<String>)| {
        Some(format!("{mark} {}", console::truncate_str(text.as_ref()?.trim(), LONGEST_SOURCE, "…")))
    };
    [('-', &row.base_source), (mark, &row.source)].into_iter().filter_map(marked).collect()
}

fn escaped(text: &str) -> String {
    escape_markdown(&printable(text))
}
