//! What stands above a diff's rows: the judge's headline, the cause, and what was compared.

use itertools::Itertools;

use crate::compare::judge::{Gate, Judgement};
use crate::compare::{Cause, Diff, DiffRow, Part, Question, Status, Verdict, suite};
use crate::model::printable;
use crate::report::text::markdown::escape_markdown;
use crate::report::text::readable::Readable;
use crate::report::text::shorten::{NAME_IN_SENTENCE, shorten};

const LONGEST_SOURCE: usize = 400;

pub struct Summary<'a> {
    question: &'a Question,
    part: &'a Part,
    diff: &'a Diff,
    pub readable: Readable,
}

/// A sentence, and the lines of source that go with it, as a patch would have them.
pub type Paragraph = (String, Vec<String>);

impl<'a> Summary<'a> {
    pub fn new(question: &'a Question, part: &'a Part) -> Self {
        let diff = &part.diff;
        Self { question, part, diff, readable: Readable::new(&diff.unit, diff.base_total.max(diff.head_total)) }
    }

    pub fn plain(&self) -> String {
        let explained = self.explanation().into_iter().flat_map(|(sentence, source)| [vec![sentence], source].concat());
        let indented = explained.map(|line| format!("  {line}"));
        let lines = [self.part.judgement.headline.clone()].into_iter().chain(indented).chain([self.totals()]);
        lines.map(|line| format!("{}\n", printable(&line))).join("")
    }

    /// It ends inside a fold, which the caller fills and closes.
    pub fn markdown(&self) -> String {
        let Judgement { headline, gate, gate_reason, .. } = &self.part.judgement;
        let mut paragraphs = vec![format!("### {}", escaped(headline))];
        for (sentence, source) in self.explanation() {
            paragraphs.push(escaped(&sentence));
            paragraphs.extend((!source.is_empty()).then(|| fenced("diff", &source)));
        }
        let result = if *gate == Some(Gate::Failed) { "Failed" } else { "Undecided" };
        paragraphs.extend(gate_reason.iter().map(|reason| format!("**{result}:** {}.", escaped(reason))));
        paragraphs.extend(["<details><summary>What was measured</summary>".to_owned(), escaped(&self.totals())]);
        paragraphs.join("\n\n") + "\n"
    }

    pub fn explanation(&self) -> Vec<Paragraph> {
        let split = self.part.split.map(|[work, speed]| {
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
        let advice = self.part.judgement.advice.clone().map(|advice| (advice, Vec::new()));
        self.causes().into_iter().chain(split).chain(advice).collect()
    }

    fn causes(&self) -> Vec<Paragraph> {
        let Some(Cause { sentence, edit, landing, doubt }) = &self.part.cause else {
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
            row.verdict == Verdict::Faster && self.part.judgement.outcome == Verdict::Faster && row.scope.is_none()
        });
        let best = faster.min_by(|a, b| a.net_delta.total_cmp(&b.net_delta))?;
        Some((format!("The largest saving is in {}: {}.", name(best), self.readable.text(-best.net_delta)), Vec::new()))
    }

    pub fn totals(&self) -> String {
        let Diff { event, base_total, head_total, machine_factor, runs, rounds, paired, .. } = self.diff;
        // Sampling slows a program, so what was observed without it is nearer the truth.
        let observed = paired.as_ref().map(|paired| paired.changes[0].values);
        let [base_total, head_total] = observed.unwrap_or([*base_total, *head_total]);
        let side = |side: usize, total: f64| {
            let count = if rounds.is_some() || paired.is_some() {
                String::new()
            } else {
                format!(" ({})", counted(runs[side].len(), "run"))
            };
            format!("{} in {}{count}", self.readable.text(total), self.question.selectors[side])
        };
        let mut text = format!("Total {event}: {}, {}.", side(0, base_total), side(1, head_total));
        if let Some([shared, solo]) = paired.as_ref().map(|paired| paired.rounds).filter(|rounds| *rounds != [0, 0]) {
            text += &format!(" Measured in {} on one shared core and {solo} on all cores.", counted(shared, "round"));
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
        text + &self.question.filters.as_ref().map(|filters| format!(" Filters: {filters}.")).unwrap_or_default()
    }
}

/// Lines that Markdown shows as they are.
pub(super) fn fenced(language: &str, lines: &[String]) -> String {
    let text = lines.iter().map(|line| printable(line)).join("\n");
    let longest_ticks = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest_ticks.max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

pub(super) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn name(row: &DiffRow) -> String {
    let name = if row.function.is_empty() { &row.module } else { &row.function };
    shorten(suite::in_place_of(name).unwrap_or(name), NAME_IN_SENTENCE)
}

fn patch(lines: [(char, &Option<String>); 2]) -> Vec<String> {
    let marked = |(mark, text): (char, &Option<String>)| {
        Some(format!("{mark} {}", console::truncate_str(text.as_ref()?.trim(), LONGEST_SOURCE, "…")))
    };
    lines.into_iter().filter_map(marked).collect()
}

pub(super) fn escaped(text: &str) -> String {
    escape_markdown(&printable(text))
}
