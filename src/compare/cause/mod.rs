//! Why the head is slower: an edit in the slower code or in its callers, or else the compiler, a library or layout.

mod builds;
mod edits;
mod suspects;
mod syntax;

use anyhow::Result;
use itertools::Itertools;

use builds::Builds;
pub use edits::EditedFile;
use edits::{Hunk, SourceFile};
use suspects::{Inquiry, Link};

use super::measured::{Cost, Measure};
use super::{By, Diff, DiffRequest, DiffRow, Side, Verdict, diff, rounds};
use crate::model::{Memory, Set, Unit};
use crate::snapshot::{Selection, Snapshot, function};

/// The label that holds the folder which a run's revision was built in. Files are named from there.
pub const CHECKOUT: &str = "checkout";

const OFF_CPU: &str = "off-cpu";
/// A user's line stands for a library's if this share of the slowdown there went through it.
const THROUGH: f64 = 0.5;
const ALIGNMENT: &str = "its instructions are unchanged and only moved, which -falign-functions=64 -falign-loops=64 \
                         (for Rust, -C llvm-args=-align-all-functions=6) steadies";
const BUILD_FILES: [&str; 9] =
    ["Makefile", ".mk", "CMakeLists.txt", ".cmake", ".toml", "Cargo.lock", "meson.build", "go.mod", ".sh"];

pub struct Cause {
    pub sentence: String,
    pub edit: Option<Edit>,
    /// The user's line at which the time is spent. If that calls a library, its weights are totals.
    pub landing: Option<DiffRow>,
    /// What else may have a part in it.
    pub doubt: Option<String>,
}

pub struct Edit {
    pub file: String,
    /// In the head. For lines that were deleted, the one that follows them.
    pub line: usize,
    pub source: Option<String>,
    pub base_source: Option<String>,
}

/// Costs by line, in the runs and the event that show the slowdown.
struct Evidence {
    own: Diff,
    totals: Option<Diff>,
    /// The slowdown, in their weights.
    excess: f64,
}

impl Evidence {
    fn new(snapshot: &Snapshot<'_>, request: &DiffRequest<'_>, excess: Option<f64>) -> Result<Self> {
        let by_line = |cost| {
            diff(
                snapshot,
                &DiffRequest { by: By::Line, measure: Measure { cost, ..request.measure.clone() }, ..*request },
            )
        };
        let own = by_line(Cost::Own)?;
        let totals = own.has_totals.then(|| by_line(Cost::Total)).transpose()?;
        Ok(Self { excess: excess.unwrap_or(own.head_total - own.base_total), own, totals })
    }

    fn with_calls(&self) -> &[DiffRow] {
        &self.totals.as_ref().unwrap_or(&self.own).rows
    }

    /// The costliest change of a line, in the function whose own cost rose most.
    fn slowest(&self) -> Option<&DiffRow> {
        let by_function = self.own.rows.iter().into_group_map_by(|row| (&row.module, &row.function));
        let rise = |rows: &Vec<&DiffRow>| {
            (rows.iter().any(|row| row.verdict == Verdict::Slower), rows.iter().map(|row| row.net_delta).sum::<f64>())
        };
        let functions = by_function
            .into_iter()
            .sorted_by_key(|(name, _)| *name)
            .map(|(_, rows)| (rise(&rows), rows))
            .filter(|((_, rise), _)| *rise > 0.0);
        let (_, rows) = functions.max_by(|a, b| a.0.0.cmp(&b.0.0).then(a.0.1.total_cmp(&b.0.1)))?;
        rows.into_iter().max_by(|a, b| a.net_delta.total_cmp(&b.net_delta))
    }

    /// Bills the cost of a library or the kernel to the nearest line of the user's that led to it.
    fn landing(&self) -> Option<&DiffRow> {
        let is_users =
            |row: &&DiffRow| row.source.is_some() && row.file.as_deref().is_some_and(|file| !edits::is_foreign(file));
        let slowest = self.slowest()?;
        let callers = self
            .with_calls()
            .iter()
            .filter(is_users)
            .filter(|row| row.net_delta >= THROUGH * slowest.net_delta.max(self.excess));
        let nearest = callers.min_by(|a, b| a.head_weight.total_cmp(&b.head_weight));
        Some(slowest).filter(is_users).or(nearest).or(Some(slowest).filter(|row| row.file.is_some()))
    }
}

/// `None` if nothing is slower. `edited` are files that are known to differ, besides those that are stored.
pub fn cause(snapshot: &Snapshot<'_>, found: &Diff, edited: &[EditedFile]) -> Result<Option<Cause>> {
    let may_be_slower = found.whole.verdict == Verdict::Inconclusive && found.whole.pct > 0.0;
    let is_in_doubt = may_be_slower && found.rounds.is_none() && !found.slowdowns().is_empty();
    let slower_wall = found.wall.as_ref().map(|wall| wall.change).filter(|wall| wall.verdict == Verdict::Slower);
    if found.whole.verdict != Verdict::Slower && slower_wall.is_none() && !is_in_doubt || !found.has_samples {
        return Ok(None);
    }
    let cpu_pct = if found.whole.verdict == Verdict::Slower { found.whole.pct } else { 0.0 };
    let is_waiting = slower_wall.is_some_and(|wall| wall.low_pct > 2.0 * cpu_pct);
    let evidence =
        if is_waiting { evidence_of_waiting(snapshot, found)? } else { Some(evidence_of_work(snapshot, found)?) };
    let sides = [
        Selection::new(snapshot, found.runs[Side::Base].clone())?,
        Selection::new(snapshot, found.runs[Side::Head].clone())?,
    ];
    let rows = evidence.as_ref().map_or(&[][..], Evidence::with_calls);
    let with_cost: Set<&str> =
        rows.iter().filter(|row| row.net_delta > 0.0).filter_map(|row| row.file.as_deref()).collect();
    let files = edits::source_files(&sides, edited, |path| with_cost.contains(path))?;
    let (slowest, landing) =
        evidence.as_ref().map_or((None, None), |evidence| (evidence.slowest(), evidence.landing()));
    let builds =
        slowest.into_iter().chain(landing).map(|row| Builds::of(&sides, row)).flatten_ok().next().transpose()?;
    let [unchanged, moved] = builds.as_ref().map(Builds::unchanged_and_moved).transpose()?.unwrap_or_default();
    let root: Vec<String> = snapshot
        .column("SELECT value FROM run_labels WHERE run = ? AND key = ?", [sides[Side::Head].latest_run(), CHECKOUT])?;
    let root = root
        .into_iter()
        .next()
        .or_else(|| Some(std::env::current_dir().ok()?.display().to_string()))
        .unwrap_or_default()
        + "/";
    let resource = Resource::of(found);
    let case =
        Case { inquiry: Inquiry::new(&files, rows, &unchanged), files: &files, root, is_waiting, resource, slowest };
    // Where code lies changes how long it takes, and not what it allocates.
    let has_moved =
        !is_waiting && resource == Resource::Time && slowest.is_some_and(|row| moved.contains(&row.function));
    let is_recompiled = !is_waiting && slowest.is_some_and(|row| !unchanged.contains(&row.function));
    let mut cause =
        case.solve(evidence.as_ref().map_or(0.0, |it| it.excess), builds.as_ref(), is_recompiled, has_moved)?;
    let is_cpu = evidence.as_ref().is_some_and(|evidence| evidence.own.unit == found.unit);
    cause.landing = landing
        .filter(|_| is_cpu)
        .map(|row| DiffRow { file: row.file.as_deref().map(|file| case.named(file)), ..row.clone() });
    Ok(Some(cause))
}

fn evidence_of_work(snapshot: &Snapshot<'_>, found: &Diff) -> Result<Evidence> {
    let of_whole =
        Some(found.whole.pct / 100.0 * found.base_total).filter(|excess| excess.is_finite() && *excess > 0.0);
    Evidence::new(snapshot, &found.request(), of_whole)
}

/// Time off the CPU if that rose, or else the CPU time of runs on all cores, which holds spinning.
fn evidence_of_waiting(snapshot: &Snapshot<'_>, found: &Diff) -> Result<Option<Evidence>> {
    let [base, head] = found.rounds.as_ref().map_or_else(|| found.runs.clone(), |all| rounds::sides(&all.solo));
    let Some(wall) = found.wall.as_ref().filter(|_| !base.is_empty()) else { return Ok(None) };
    let lost = wall.change.pct / 100.0 * wall.values[Side::Base];
    let both = Selection::new(snapshot, [&base[..], &head].concat())?;
    for event in [OFF_CPU, &found.event].into_iter().filter(|event| both.event(Some(event)).is_ok()) {
        let evidence = Evidence::new(snapshot, &DiffRequest::new(&base, &head, Some(event)), None)?;
        if evidence.excess >= THROUGH * lost && evidence.with_calls().iter().any(|row| row.file.is_some()) {
            return Ok(Some(Evidence { excess: evidence.excess.min(lost), ..evidence }));
        }
    }
    Ok(None)
}

/// What the head uses more of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Resource {
    Time,
    Bytes,
    Allocations,
}

impl Resource {
    fn of(found: &Diff) -> Self {
        match Memory::of_event(&found.event).map_or_else(|| Unit::named(&found.unit), Memory::unit) {
            Unit::Bytes => Self::Bytes,
            _ if Memory::of_event(&found.event).is_some() => Self::Allocations,
            _ => Self::Time,
        }
    }

    fn noun(self) -> &'static str {
        match self {
            Self::Time => "time",
            Self::Bytes => "bytes",
            Self::Allocations => "allocations",
        }
    }
}

struct Case<'a> {
    inquiry: Inquiry<'a>,
    files: &'a [SourceFile],
    /// The folder that files are named from, with its slash.
    root: String,
    is_waiting: bool,
    resource: Resource,
    slowest: Option<&'a DiffRow>,
}

impl<'a> Case<'a> {
    fn solve(&self, excess: f64, builds: Option<&Builds<'_>>, is_recompiled: bool, has_moved: bool) -> Result<Cause> {
        let cause = |sentence: String, edit, doubt| Ok(Cause { sentence, edit, landing: None, doubt });
        let slower = self.slowest.map_or("the program".to_owned(), |row| function::bare(&row.function));
        let slower = super::suite::in_place_of(&slower).map_or(slower, str::to_owned);
        let noun = self.resource.noun();
        let effect =
            if self.is_waiting { "makes the program wait".to_owned() } else { format!("adds {noun} in {slower}") };
        let compiler = builds.filter(|_| is_recompiled).map(Builds::compiler_change).transpose()?.flatten();
        let of_build = self
            .hunks()
            .filter(|(file, _)| is_recompiled && BUILD_FILES.iter().any(|end| file.paths[Side::Head].ends_with(end)));
        let mut of_build = of_build.filter(|(file, hunk)| {
            let mentions = |side: Side, word: &str| {
                file.lines[side][hunk.lines[side].clone()].iter().any(|line| line.contains(word))
            };
            match &compiler {
                Some(change) => {
                    Side::BOTH.into_iter().any(|side| change.words[side].iter().any(|word| mentions(side, word)))
                }
                None => [
                    "-O",
                    "-f",
                    "-m",
                    "-D",
                    "opt-level",
                    "lto",
                    "codegen-units",
                    "overflow",
                    "assertions",
                    "version",
                    "BUILD_TYPE",
                ]
                .iter()
                .any(|word| Side::BOTH.iter().any(|&side| mentions(side, word))),
            }
        });
        let of_build = of_build.next().map(|(file, hunk)| self.edit(file, hunk, 0.0));
        let is_build_changed = compiler.is_some() || of_build.is_some();
        let suspect = self
            .inquiry
            .likeliest(excess)
            .filter(|suspect| excess > 0.0 && (suspect.link == Link::Direct || !is_build_changed));
        if let Some(suspect) = suspect {
            let edit = self.edit(suspect.file, suspect.hunk, suspect.delta);
            let function =
                suspect.file.function_at(edit.line - 1).filter(|(name, _)| self.is_waiting || !slower.ends_with(name));
            let inside = function.map(|(name, _)| format!(" in {name}")).unwrap_or_default();
            let verb = if suspect.link == Link::Direct { effect } else { format!("is most likely what {effect}") };
            let moved = (has_moved && suspect.link != Link::Direct)
                .then(|| format!("If that edit is harmless, look at {slower}: {ALIGNMENT}."));
            let doubt = compiler.map(|change| format!("Besides, {}.", change.describe())).or(moved);
            return cause(format!("The edit at {}:{}{inside} {verb}.", edit.file, edit.line), Some(edit), doubt);
        }
        let at = |edit: &Edit| format!("{}:{}", edit.file, edit.line);
        if is_build_changed {
            let change = compiler.map_or("the build's settings changed".to_owned(), |change| change.describe());
            let place = of_build.as_ref().map(|edit| format!(" at {}", at(edit))).unwrap_or_default();
            return cause(
                format!("No edit to the code explains it, but {change}{place}, and {slower} is compiled otherwise."),
                of_build,
                None,
            );
        }
        let waits = |(file, hunk): &(&SourceFile, &Hunk)| {
            file.lines[Side::Head][hunk.lines[Side::Head].clone()].iter().any(|line| syntax::may_wait(line))
        };
        let in_code = || self.hunks().filter(|(file, _)| !file.functions.is_empty());
        if let Some((file, hunk)) =
            in_code().filter(|_| self.is_waiting).find(waits).or(in_code().exactly_one().ok().filter(|_| !has_moved))
        {
            let edit = self.edit(file, hunk, 0.0);
            return cause(
                format!("The edit at {} is most likely what {effect}, as no other fits.", at(&edit)),
                Some(edit),
                None,
            );
        }
        let in_module = self.slowest.map(|row| format!(" ({})", row.module)).unwrap_or_default();
        let sentence = match builds {
            _ if self.is_waiting => "No edit fits: the program waits longer, or uses fewer cores.".to_owned(),
            _ if has_moved => format!("No edit fits: {slower} is slower, but {ALIGNMENT}."),
            Some(Builds { paths: [old, new], .. })
                if is_recompiled && self.slowest.is_some_and(|row| row.source.is_none()) =>
            {
                let versions = if old == new {
                    String::new()
                } else {
                    format!(", {} and not {}", self.named(new), self.named(old))
                };
                let worse = if self.resource == Resource::Time { "is slower" } else { "allocates more" };
                format!("No edit fits: {slower} {worse} in another version of its binary{in_module}{versions}.")
            }
            _ if self.files.is_empty() => format!(
                "Most of the {noun} went to {slower}{in_module}, and no source is stored to tell which edit did it."
            ),
            _ => format!("No edit, compiler flag or library fits: most of the {noun} went to {slower}{in_module}."),
        };
        cause(sentence, None, None)
    }

    fn hunks(&self) -> impl Iterator<Item = (&'a SourceFile, &'a Hunk)> + use<'a> {
        self.files.iter().flat_map(|file| file.hunks.iter().map(move |hunk| (file, hunk)))
    }

    fn edit(&self, file: &'a SourceFile, hunk: &Hunk, delta: f64) -> Edit {
        let position = self.inquiry.line_to_name(file, hunk, delta);
        let source = position.map(|position| file.lines[Side::Head][position].clone());
        let replaced = file.lines[Side::Base][hunk.lines[Side::Base].clone()]
            .iter()
            .rev()
            .filter(|line| syntax::words(line).next().is_some());
        let likeness = |old: &&String| strsim::sorensen_dice(old, source.as_deref().unwrap_or_default());
        let base_source = replaced.max_by(|a, b| likeness(a).total_cmp(&likeness(b))).cloned();
        let line = position.unwrap_or(hunk.lines[Side::Head].start) + 1;
        Edit { file: self.named(&file.paths[Side::Head]), line, source, base_source }
    }

    /// A file as a reader of a pull request knows it.
    fn named(&self, path: &str) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_owned()
    }
}
