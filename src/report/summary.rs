//! What stands above a diff's rows: the net change, its cause, and what was compared.

use itertools::Itertools;

use crate::compare::rounds::RESOLVED_PCT;
use crate::compare::{Cause, Change, Comparison, Diff, DiffRow, Status, Verdict};
use crate::model::{printable, workload_of};
use crate::report::text::markdown::escape_markdown;
use crate::report::text::readable::Readable;
use crate::report::text::shorten::{NAME_IN_SENTENCE, shorten};

const LONGEST_SOURCE: usize = 400;

pub struct Summary<'a> {
    pub comparison: &'a Comparison,
    pub diff: &'a Diff,
    pub cause: Option<&'a Cause>,
    /// The changes in percent of the number of instructions, and of the cycles that each took.
    pub split: Option<[f64; 2]>,
    pub readable: Readable,
}

/// A sentence, and the lines of source that go with it, as a patch would have them.
pub type Paragraph = (String, Vec<String>);

impl<'a> Summary<'a> {
    pub fn new(comparison: &'a Comparison, diff: &'a Diff, cause: Option<&'a Cause>) -> Self {
        let readable = Readable::new(&diff.unit, diff.base_total.max(diff.head_total));
        Self { comparison, diff, cause, split: None, readable }
    }

    pub fn plain(&self) -> String {
        let explained = self.explanation().into_iter().flat_map(|(sentence, source)| [vec![sentence], source].concat());
        let lines =
            [self.finding()].into_iter().chain(explained.map(|line| format!("  {line}"))).chain([self.totals()]);
        lines.map(|line| format!("{}\n", printable(&line))).join("")
    }

    /// It ends inside a fold, which the caller fills and closes.
    pub fn markdown(&self, failure: Option<&str>) -> String {
        let mut paragraphs = vec![format!("### {}", escaped(&self.finding()))];
        for (sentence, source) in self.explanation() {
            paragraphs.push(escaped(&sentence));
            let source = source.iter().map(|line| printable(line)).join("\n");
            let longest_ticks = source.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_ticks.max(2) + 1);
            paragraphs.extend((!source.is_empty()).then(|| format!("{fence}diff\n{source}\n{fence}")));
        }
        paragraphs.extend(failure.map(|failure| format!("**Failed:** {}.", escaped(failure))));
        paragraphs.extend(["<details><summary>What was measured</summary>".to_owned(), escaped(&self.totals())]);
        paragraphs.join("\n\n") + "\n"
    }

    /// The first line.
    pub fn finding(&self) -> String {
        let Diff { whole, wall, event, .. } = self.diff;
        // Wall time leads only with news of its own.
        let is_news = |wall: &Change| match (wall.verdict, whole.verdict) {
            (_, Verdict::Slower) => false,
            (Verdict::Slower, _) | (Verdict::Faster, Verdict::Noise) => true,
            (Verdict::Inconclusive, Verdict::Noise | Verdict::Faster) => {
                wall.low_pct > 0.0 || self.diff.rounds.is_some() && wall.pct > RESOLVED_PCT
            }
            _ => false,
        };
        let leading_wall = wall.filter(is_news);
        let mut changes = vec![format!("{event} {}", self.amount(whole))];
        let is_shown = |wall: &Change| {
            self.diff.rounds.is_some() || wall.verdict != Verdict::Noise && wall.verdict != whole.verdict
        };
        changes.extend(wall.filter(is_shown).map(|wall| format!("wall time {wall}")));
        if leading_wall.is_some() {
            changes.reverse();
        }
        let (verdict, changes) = (leading_wall.unwrap_or(*whole).verdict, changes.join(", "));
        let of = self.comparison.title(self.diff).map(|title| format!(" in {title}")).unwrap_or_default();
        match verdict {
            Verdict::Slower => format!("Slower{of}: {changes}"),
            Verdict::Faster => format!("Faster{of}: {changes}"),
            Verdict::Noise => format!("No significant change{of}: {changes}"),
            Verdict::Inconclusive if self.diff.rounds.is_some() => {
                format!("Inconclusive{of}: {changes}; a longer --max-time narrows the bounds")
            }
            Verdict::Inconclusive => format!(
                "Inconclusive{of}: {changes}, which may be the machine's drift; settle it with: {}",
                self.settling_command()
            ),
        }
    }

    fn amount(&self, change: &Change) -> String {
        if change.pct.is_finite() {
            change.to_string()
        } else {
            format!("{} where the base has nothing", self.readable.text(self.diff.head_total))
        }
    }

    fn settling_command(&self) -> String {
        match &self.diff.commits {
            [Some(base), Some(head)] if base != head => {
                let [base, head] = [base, head].map(|sha| shlex::try_quote(sha).unwrap_or_default());
                let command = self.command_for_worktree().unwrap_or_else(|| "COMMAND".to_owned());
                format!("pipa-db ab {base} {head} --build BUILD -- {command}")
            }
            _ => "pipa-db ab --base-command OLD --head-command NEW".to_owned(),
        }
    }

    /// What was recorded, if it is safe to paste. A program with an absolute path would be the same one on both sides.
    fn command_for_worktree(&self) -> Option<String> {
        let (program, arguments) = workload_of(self.diff.recorder_command.as_deref()?)?;
        let command = std::iter::once(program).chain(arguments).join(" ");
        let is_plain = command.chars().all(|c| c.is_alphanumeric() || " -_./=,".contains(c));
        (is_plain && !program.starts_with('/')).then_some(command)
    }

    pub fn explanation(&self) -> Vec<Paragraph> {
        let split = self.split.map(|[work, speed]| {
            let (count, pace) = (if work < 0.0 { "fewer" } else { "more" }, if speed < 0.0 { "fewer" } else { "more" });
            (
                format!(
                    "It ran {:.1}% {count} instructions, and each took {:.1}% {pace} cycles.",
                    work.abs(),
                    speed.abs()
                ),
                Vec::new(),
            )
        });
        self.causes().into_iter().chain(split).collect()
    }

    fn causes(&self) -> Vec<Paragraph> {
        let Some(Cause { sentence, edit, landing, doubt }) = self.cause else {
            return Vec::from_iter(self.largest_saving());
        };
        let patch = edit.as_ref().map(|edit| patch([('-', &edit.base_source), ('+', &edit.source)]));
        let mut paragraphs = vec![(sentence.clone(), patch.unwrap_or_default())];
        if let Some(row) = landing {
            let (file, line) =
                (row.file.as_deref().unwrap_or_default(), row.head_line.or(row.base_line).unwrap_or_default());
            let [before, after] = [row.base_weight, row.head_weight].map(|weight| self.readable.text(weight));
            let is_shown = edit.as_ref().is_some_and(|edit| edit.file == file && edit.line as i64 == line);
            let mark = if row.status == Status::Added || row.base_source.is_some() { '+' } else { ' ' };
            let source =
                if is_shown { Vec::new() } else { self::patch([('-', &row.base_source), (mark, &row.source)]) };
            paragraphs.push((format!("{file}:{line} in {} went from {before} to {after}", name(row)), source));
        }
        paragraphs.extend(doubt.iter().map(|doubt| (doubt.clone(), Vec::new())));
        paragraphs
    }

    fn largest_saving(&self) -> Option<Paragraph> {
        let faster = self.diff.rows.iter().filter(|row| {
            row.verdict == Verdict::Faster && self.diff.whole.verdict == Verdict::Faster && row.scope.is_none()
        });
        let best = faster.min_by(|a, b| a.net_delta.total_cmp(&b.net_delta))?;
        Some((format!("The largest saving is in {}: {}.", name(best), self.readable.text(-best.net_delta)), Vec::new()))
    }

    pub fn totals(&self) -> String {
        let Diff { event, base_total, head_total, machine_factor, runs, rounds, .. } = self.diff;
        let side = |side: usize, total: f64| {
            let count =
                if rounds.is_some() { String::new() } else { format!(" ({})", counted(runs[side].len(), "run")) };
            format!("{} in {}{count}", self.readable.text(total), self.comparison.selectors[side])
        };
        let mut text = format!("Total {event}: {}, {}.", side(0, *base_total), side(1, *head_total));
        if let Some(rounds) = rounds {
            text += &format!(
                " Measured in {} on one shared core and {} on all cores.",
                counted(rounds.shared.len(), "round"),
                rounds.solo.len()
            );
        }
        if let Some(percent) =
            machine_factor.map(|factor| 100.0 * (factor - 1.0)).filter(|percent| percent.abs() >= 1.0)
        {
            let how = if percent > 0.0 { "more" } else { "less" };
            text += &format!(
                " Unchanged code took {:.0}% {how}, which the verdicts put down to the machine.",
                percent.abs()
            );
        }
        text + &self.comparison.filters.as_ref().map(|filters| format!(" Filters: {filters}.")).unwrap_or_default()
    }
}

fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn name(row: &DiffRow) -> String {
    shorten(if row.function.is_empty() { &row.module } else { &row.function }, NAME_IN_SENTENCE)
}

fn patch(lines: [(char, &Option<String>); 2]) -> Vec<String> {
    let marked = |(mark, text): (char, &Option<String>)| {
        Some(format!("{mark} {}", console::truncate_str(text.as_ref()?.trim(), LONGEST_SOURCE, "…")))
    };
    lines.into_iter().filter_map(marked).collect()
}

fn escaped(text: &str) -> String {
    escape_markdown(&printable(text))
}
