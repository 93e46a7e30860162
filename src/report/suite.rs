//! The report on many benchmarks: what failed and its edit first, then a table of those that changed, then the rest.

use itertools::Itertools;

use super::summary::{Summary, counted, escaped, fenced};
use super::text::readable::Readable;
use super::text::shorten::shorten;
use crate::compare::judge::{Gate, JudgedMetric};
use crate::compare::suite::{Absence, SuiteNotes, some_of};
use crate::compare::{By, Comparison, Part, Verdict};
use crate::model::printable;

/// GitHub refuses a comment of more than 65,536 characters. The rest is room for what a workflow adds.
const LONGEST_COMMENT: usize = 64_000;
/// The most that the explanations, the table of changes, and the lists of other benchmarks may take of it. The folded
/// table gets what they leave.
const ROOM: [usize; 3] = [24_000, 24_000, 8_000];
const LONGEST_NAME: usize = 120;
/// So many of the last lines that a failing benchmark printed are shown.
const LINES_OF_A_CRASH: usize = 20;
const COLUMNS: [&str; 5] = ["Benchmark", "Base", "Head", "Change", "Result"];
const EDITED: &str = "The benchmark's own code was edited too, so the sides may do different work; \
    --from-head gives both the head's version.";

pub struct SuiteReport<'a> {
    comparison: &'a Comparison,
    notes: SuiteNotes,
    /// The worst first. The others passed with no change.
    changed: Vec<&'a Part>,
    unchanged: Vec<&'a Part>,
}

impl<'a> SuiteReport<'a> {
    /// `None` for the comparison of a plain command or of profiles, which shows its functions instead.
    pub fn of(comparison: &'a Comparison) -> Option<Self> {
        let is_of_results =
            comparison.parts.len() > 1 && comparison.parts.iter().all(|part| part.diff.by == By::Counter);
        let notes = comparison.suite.clone().or(is_of_results.then(SuiteNotes::default))?;
        let is_unchanged =
            |part: &&Part| part.judgement.outcome == Verdict::Noise && part.judgement.gate <= Some(Gate::Passed);
        let (unchanged, changed) = comparison.worst_first().partition(is_unchanged);
        Some(Self { comparison, notes, changed, unchanged })
    }

    /// The first line.
    pub fn headline(&self) -> String {
        let parts = &self.comparison.parts;
        let with = |outcome: Verdict| parts.iter().filter(|part| part.judgement.outcome == outcome).count();
        let absent = |is_wanted: fn(&Absence) -> bool| self.notes.names(is_wanted).len();
        let counts = [
            (absent(|it| matches!(it, Absence::Crashed { .. })), "crashed"),
            (with(Verdict::Slower), "slower"),
            (with(Verdict::Faster), "faster"),
            (with(Verdict::Inconclusive), "inconclusive"),
            (with(Verdict::Noise), "unchanged"),
            (absent(|it| *it == Absence::Added), "added"),
            (absent(|it| *it == Absence::Removed), "removed"),
            (absent(|it| !matches!(it, Absence::Added | Absence::Removed | Absence::Crashed { .. })), "not measured"),
        ];
        let result = match self.comparison.gate() {
            _ if self.notes.crashes().is_some() => "Error. ",
            Some(Gate::Failed) => "Failed. ",
            Some(Gate::Undecided) => "Undecided. ",
            Some(Gate::Passed) => "Passed. ",
            None => "",
        };
        let listed =
            counts.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).join(", ");
        format!("{result}{}: {listed}", counted(parts.len() + self.notes.absent.len(), "benchmark"))
    }

    pub fn plain(&self) -> String {
        let crashes = self.crashes().map(|(sentence, output)| [sentence].into_iter().chain(output).join("\n  "));
        let explained = self.explained().map(|part| {
            let explanation =
                self.explanation(part).into_iter().flat_map(|(sentence, source)| [vec![sentence], source].concat());
            [part.judgement.headline.clone()]
                .into_iter()
                .chain(explanation)
                .map(|line| printable(&line).to_string())
                .join("\n  ")
        });
        let rows = self
            .changed
            .iter()
            .chain(&self.unchanged)
            .map(|part| self.cells(part).map(|cell| printable(&cell).to_string()));
        let table = [COLUMNS.map(str::to_owned)].into_iter().chain(rows).collect_vec();
        let table = (table.len() > 1).then(|| aligned(&table));
        let others =
            self.others().into_iter().map(|(title, names)| format!("{title}: {}", printable(&names.join(", "))));
        [self.headline()].into_iter().chain(crashes).chain(explained).chain(table).chain(others).join("\n\n") + "\n"
    }

    /// One comment for a pull request.
    pub fn markdown(&self) -> String {
        let crashes =
            self.crashes().map(|(sentence, output)| format!("#### {}\n\n{}", escaped(&sentence), fenced("", &output)));
        let explained = self.explained().map(|part| {
            let mut paragraphs = vec![format!("#### {}", escaped(&part.judgement.headline))];
            for (sentence, source) in self.explanation(part) {
                paragraphs.push(escaped(&sentence));
                paragraphs.extend((!source.is_empty()).then(|| fenced("diff", &source)));
            }
            paragraphs.join("\n\n")
        });
        let mut sections = vec![format!("### {}", self.headline())];
        sections.push(within(ROOM[0], crashes.chain(explained).collect(), "\n\n"));
        sections.push(self.table(&self.changed, ROOM[1]));
        let others = self.others();
        let room = ROOM[2] / (others.len() + 1);
        for (title, names) in others {
            let names = names.iter().map(|name| escaped(&shorten(name, 2 * LONGEST_NAME))).collect();
            sections.push(format!("**{title}:** {}", within(room, names, ", ")));
        }
        let warnings = self.comparison.warnings.iter().map(|warning| format!("> Warning: {}.", escaped(warning)));
        sections.push(within(room, warnings.collect(), "\n\n"));
        if !self.unchanged.is_empty() {
            let left =
                LONGEST_COMMENT.saturating_sub(sections.iter().map(|section| section.len() + 2).sum::<usize>() + 200);
            let title = counted(self.unchanged.len(), "unchanged benchmark");
            sections.push(format!(
                "<details><summary>{title}</summary>\n\n{}\n\n</details>",
                self.table(&self.unchanged, left)
            ));
        }
        sections.iter().filter(|section| !section.is_empty()).join("\n\n") + "\n"
    }

    /// The benchmarks that get more than a row.
    fn explained(&self) -> impl Iterator<Item = &'a Part> {
        let is_explained = |part: &&Part| match part.judgement.gate {
            Some(gate) => {
                gate == Gate::Failed || part.diff.paired.as_ref().is_some_and(|paired| paired.doubt.is_some())
            }
            None => part.judgement.outcome == Verdict::Slower,
        };
        // One edit often slows many benchmarks, and is shown with the worst of them.
        let subject = |part: &&'a Part| match (edit_of(part), &part.diff.paired) {
            (Some(edit), _) => Some(format!("{edit:?}")),
            (None, Some(paired)) if paired.doubt.is_some() => paired.doubt.clone(),
            _ => Some(part.judgement.headline.clone()),
        };
        self.changed.iter().copied().filter(is_explained).unique_by(subject)
    }

    fn explanation(&self, part: &Part) -> Vec<(String, Vec<String>)> {
        let mut paragraphs = Summary::new(&self.comparison.question, part).explanation();
        let alike = self.changed.iter().filter(|other| edit_of(other).is_some() && edit_of(other) == edit_of(part));
        let others = alike
            .filter_map(|other| other.diff.benchmark.as_deref().filter(|_| !std::ptr::eq(*other, part)))
            .collect_vec();
        paragraphs.extend(
            (!others.is_empty()).then(|| (format!("The same edit also slows {}.", some_of(&others)), Vec::new())),
        );
        paragraphs.extend(self.is_edited(part).then(|| (EDITED.to_owned(), Vec::new())));
        paragraphs
    }

    fn is_edited(&self, part: &Part) -> bool {
        part.diff.benchmark.as_ref().is_some_and(|name| self.notes.edited.contains(name))
    }

    /// Each crash in a sentence, and the end of what it printed.
    fn crashes(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        self.notes.absent.iter().filter_map(|(name, absence)| {
            let Absence::Crashed { reason, output } = absence else { return None };
            let lines = output.lines().filter(|line| !line.trim().is_empty()).tail(LINES_OF_A_CRASH);
            let lines = lines.map(|line| console::truncate_str(&printable(line), 200, "…").into_owned()).collect();
            let sentence = format!("Crashed in the head: {name}: {}", console::truncate_str(reason, 400, "…"));
            Some((printable(&sentence).to_string(), lines))
        })
    }

    /// The lists of benchmarks that are worth a word, each under its title.
    fn others(&self) -> Vec<(&'static str, Vec<String>)> {
        let entry = |(name, absence): &(String, Absence)| match absence {
            Absence::Added => Some(("Added", name.clone())),
            Absence::Removed => Some(("Removed", name.clone())),
            Absence::Skipped(reason) => Some(("Skipped in the head", format!("{name} ({reason})"))),
            Absence::BrokenInBase(reason) => Some(("Runs only in the head", format!("{name} ({reason})"))),
            Absence::OutOfTime => Some(("Not measured within --max-time", name.clone())),
            Absence::UnknownHarness => Some(("Not measured, as its harness is unknown", name.clone())),
            Absence::Crashed { .. } => None,
        };
        let edited = self.notes.edited.iter().map(|name| ("Own code edited", name.clone()));
        let undecided = self.comparison.gate_reason().filter(|_| self.comparison.gate() == Some(Gate::Undecided));
        let entries =
            self.notes.absent.iter().filter_map(entry).chain(edited).chain(undecided.map(|why| ("Undecided", why)));
        entries.into_group_map().into_iter().sorted().collect()
    }

    /// The row of the metric that a benchmark's result is due to.
    fn cells(&self, part: &Part) -> [String; 5] {
        let judgement = &part.judgement;
        let guilty = judgement.metrics.iter().filter(|it| it.gate > Some(Gate::Passed) && it.gate == judgement.gate);
        let is_far_worse = |one: &JudgedMetric, other: &JudgedMetric| {
            one.found.worsening().pct > 2.0 * other.found.worsening().pct.abs()
        };
        let guilty = guilty.reduce(|first, later| if is_far_worse(later, first) { later } else { first });
        let found = guilty.map_or(judgement.deciding(), |metric| &metric.found);
        let readable =
            Readable::new(found.metric.unit.trim_start_matches("count"), found.values[0].max(found.values[1]));
        let [base, head] = found.values.map(|value| readable.text(value).trim_end().to_owned());
        let change = if found.metric == judgement.metrics[0].found.metric {
            found.change.to_string()
        } else {
            found.to_string()
        };
        let outcome = if judgement.outcome == Verdict::Noise { "unchanged" } else { judgement.outcome.name() };
        let gate =
            judgement.gate.filter(|gate| *gate != Gate::Passed || judgement.outcome == Verdict::Slower).map(Gate::name);
        let result = [outcome].into_iter().chain(gate).chain(self.is_edited(part).then_some("edited")).join(", ");
        let name = part.diff.benchmark.as_deref().unwrap_or_default();
        [name.to_owned(), base, head, change, result]
    }

    fn table(&self, parts: &[&Part], room: usize) -> String {
        let row = |part: &&Part| {
            let cells = self.cells(part).map(|cell| escaped(&keep_end(&cell)));
            format!("| {} |", cells.join(" | "))
        };
        let header = format!("| {} |\n|---|--:|--:|---|---|\n", COLUMNS.join(" | "));
        if parts.is_empty() { String::new() } else { header + &within(room, parts.iter().map(row).collect(), "\n") }
    }
}

/// The file and the line that are to blame.
fn edit_of(part: &Part) -> Option<(&str, usize)> {
    part.cause.as_ref()?.blamed.first().map(|edit| (edit.file.as_str(), edit.line))
}

/// The columns, two spaces apart.
fn aligned(table: &[[String; 5]]) -> String {
    let widths = [0, 1, 2, 3, 4]
        .map(|column| table.iter().map(|row| console::measure_text_width(&row[column])).max().unwrap_or(0));
    let cell = |(column, text): (usize, &String)| {
        let side = if matches!(column, 1 | 2) { console::Alignment::Right } else { console::Alignment::Left };
        console::pad_str(text, widths[column], side, None).into_owned()
    };
    table.iter().map(|row| row.iter().enumerate().map(cell).join("  ").trim_end().to_owned()).join("\n")
}

/// Names that are too long differ at their ends.
fn keep_end(name: &str) -> String {
    if name.chars().count() <= LONGEST_NAME {
        name.to_owned()
    } else {
        ['…'].into_iter().chain(name.chars().tail(LONGEST_NAME)).collect()
    }
}

/// As many of the first items as fit in `room` bytes, and then how many do not.
fn within(room: usize, items: Vec<String>, separator: &str) -> String {
    let mut used = 0;
    let fits = |item: &&String| {
        used += item.len() + separator.len();
        used <= room
    };
    let kept = items.iter().take_while(fits).cloned().collect_vec();
    let left_out = (kept.len() < items.len()).then(|| format!("… and {} more", items.len() - kept.len()));
    kept.into_iter().chain(left_out).join(separator)
}
