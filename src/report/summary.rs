//! What stands above a diff's rows: the judge's headline, the cause, and what was compared.

use itertools::Itertools;

use crate::compare::judge::{Gate, Judgement};
use crate::compare::{Blame, Cause, Diff, DiffRow, Hunk, Part, Proof, Question, Verdict, suite};
use crate::model::printable;
use crate::report::text::markdown::escape_markdown;
use crate::report::text::readable::Readable;
use crate::report::text::shorten::{NAME_IN_SENTENCE, shorten};

const LONGEST_SOURCE: usize = 400;
/// The costs of a hunk's lines stand no further to the right than this.
const COST_COLUMN: usize = 90;
/// A line with no more than this share of the whole cost has only stray samples, which are not shown.
const STRAY_SHARE: f64 = 0.001;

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
        let Some(Cause { sentence, blamed, landing, doubt }) = &self.part.cause else {
            return Vec::from_iter(self.largest_saving());
        };
        let mut paragraphs = Vec::from_iter(blamed.is_empty().then(|| (sentence.clone(), Vec::new())));
        for (rank, blame) in blamed.iter().enumerate() {
            let is_sampled = blame.proof.is_none();
            let share =
                blame.share_pct.filter(|_| is_sampled).map(|share| format!(", which bears on {share:.0}% of it"));
            let other = || format!("Another suspect is the edit at {}{}.", blame.place(), share.unwrap_or_default());
            let words = [if rank == 0 { sentence.clone() } else { other() }].into_iter().chain(proof(blame)).join(" ");
            paragraphs.push((words, self.with_costs(&blame.hunk, blame.has_own_unit)));
        }
        let is_shown = |row: &&DiffRow| {
            let is_in = |blame: &Blame| blame.hunk.lines.iter().any(|line| Some(&line.text) == row.source.as_ref());
            blamed.iter().any(|blame| row.file.as_ref() == Some(&blame.file) && is_in(blame))
        };
        if let Some(row) = landing.as_ref().filter(|row| !is_shown(row)) {
            let (file, line) =
                (row.file.as_deref().unwrap_or_default(), row.head_line.or(row.base_line).unwrap_or_default());
            let [before, after] = [row.base_weight, row.head_weight].map(|weight| self.readable.text(weight));
            let source = row.source.iter().map(|source| format!(" {}", clipped(source))).collect();
            paragraphs.push((format!("{file}:{line} in {} went from {before} to {after}:", name(row)), source));
        }
        paragraphs.extend(doubt.iter().map(|doubt| (doubt.clone(), Vec::new())));
        paragraphs
    }

    /// A hunk's lines, with what each cost in the base and in the head to the right of it.
    fn with_costs(&self, hunk: &Hunk, has_own_unit: bool) -> Vec<String> {
        let texts = hunk.lines.iter().map(|line| format!("{}{}", line.mark, clipped(&line.text))).collect_vec();
        let widths = texts.iter().map(|text| console::measure_text_width(text));
        let width = widths.filter(|width| *width <= COST_COLUMN).max().unwrap_or(0);
        let per = self.readable.unit.split(" per ").next().unwrap_or_default();
        let amount = |cost: f64| self.readable.text(cost).replace(&self.readable.unit, "").trim_end().to_owned();
        let lines = hunk.lines.iter().zip(texts).map(|(line, text)| {
            let cost = match (line.mark, line.costs.map(amount)) {
                _ if !has_own_unit || line.costs.iter().all(|cost| *cost <= STRAY_SHARE * self.diff.base_total) => {
                    return text;
                }
                ('-', [base, _]) => base,
                ('+', [_, head]) => head,
                (_, [base, head]) => format!("{base} → {head}"),
            };
            format!("{}  │ {cost} {per}", console::pad_str(&text, width, console::Alignment::Left, None))
        });
        [clipped(&hunk.header)].into_iter().chain(lines).collect()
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
        if let Some(layout_pct) = paired.as_ref().and_then(|paired| paired.layout_pct) {
            text += &format!(
                " Both sides ran in the same layouts; a change of layout alone moves the time by about {layout_pct:.1}%."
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

fn proof(blame: &Blame) -> Option<String> {
    Some(match blame.proof.as_ref()? {
        Proof::Measured { explained_pct: [estimate, low, high], is_whole_file } => {
            let undone =
                if *is_whole_file { "It cannot be undone alone. Undoing its whole file" } else { "Undoing it" };
            let bounds = (low.is_finite() && high.is_finite()).then(|| format!(" ({low:.0}% to {high:.0}%)"));
            format!("{undone} takes away {estimate:.0}% of the slowdown{}.", bounds.unwrap_or_default())
        }
        Proof::Impossible(why) => format!("It could not be confirmed: without it, {why}."),
    })
}

/// Tabs would move the costs beside a line out of their column.
fn clipped(source: &str) -> String {
    console::truncate_str(&source.trim_end().replace('\t', "    "), LONGEST_SOURCE, "…").into_owned()
}

pub(super) fn escaped(text: &str) -> String {
    escape_markdown(&printable(text))
}
