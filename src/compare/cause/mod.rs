//! Why the head is slower: an edit in the slower code or in its callers, or else the compiler, a library or layout.

mod builds;
mod edits;
mod evidence;
mod hunk;
mod moved;
mod outline;
mod renames;
mod suspects;
mod syntax;

use std::ops::Range;

use anyhow::Result;
use builds::{Builds, CompilerChange};
pub use edits::EditedFile;
use edits::{Edit, SourceFile};
use evidence::Evidence;
pub use hunk::Hunk;
use itertools::Itertools;
pub use moved::lies_in_moved_code;
use suspects::{Link, Ranking, Suspect};

use super::{Diff, DiffRow, Side, Verdict, judge};
use crate::model::origin::is_foreign_source;
use crate::model::{Map, Memory, Set, Unit};
use crate::snapshot::{Selection, Snapshot, function};

/// The label that holds the folder which a run's revision was built in. Files are named from there.
pub const CHECKOUT: &str = "checkout";

const MOST_BLAMED: usize = 3;
/// Another hunk is shown too if it has this share of the best score, and leaves the best in doubt with the second.
const RIVAL_SCORES: [f64; 2] = [0.4, 0.75];
/// The evidence is strong only for an edit that explains this share of the slowdown.
const CONVINCING: f64 = 0.5;
/// Code that moved by a multiple of this meets the processor's caches and decoder as before.
const CACHE_LINE: i64 = 64;
const ALIGNMENT: &str = "its instructions are unchanged and only moved, which -falign-functions=64 -falign-loops=64 \
                         (for Rust, -C llvm-args=-align-all-functions=6) steadies";
const BUILD_FILES: [&str; 9] =
    ["Makefile", ".mk", "CMakeLists.txt", ".cmake", ".toml", "Cargo.lock", "meson.build", "go.mod", ".sh"];
/// An edit of a build file that has one of these can change the machine code.
const BUILD_SETTINGS: &str = "-O -f -m -D opt-level lto codegen-units overflow assertions version BUILD_TYPE";

pub struct Cause {
    pub sentence: String,
    /// The likeliest first.
    pub blamed: Vec<Blame>,
    /// The user's line at which the time is spent. If that calls a library, its weights are totals.
    pub landing: Option<DiffRow>,
    /// What else may have a part in it.
    pub doubt: Option<String>,
}

/// A hunk that may be the cause.
pub struct Blame {
    /// As a reader of a pull request knows it.
    pub file: String,
    /// In the head. For lines that were deleted, the one that follows them.
    pub line: usize,
    pub source: Option<String>,
    pub hunk: Hunk,
    /// Whether the hunk's costs are in the comparison's own unit. They may be of waiting.
    pub has_own_unit: bool,
    /// How much of the slowdown the samples show in the lines that it bears on.
    pub share_pct: Option<f64>,
    pub is_strong: bool,
    /// The file, and the positions of the whole hunk's lines on each side.
    pub edited: (EditedFile, [Range<usize>; 2]),
    pub proof: Option<Proof>,
}

/// What came of measuring the head without a hunk.
pub enum Proof {
    /// So much of the slowdown went, in percent: the estimate, and its low and high bound.
    Measured { explained_pct: [f64; 3], is_whole_file: bool },
    /// Why the head could not be built or run without it.
    Impossible(String),
}

fn selections<'a>(snapshot: &'a Snapshot<'a>, found: &Diff) -> Result<[Selection<'a>; 2]> {
    Ok([
        Selection::new(snapshot, found.runs[Side::Base].clone())?,
        Selection::new(snapshot, found.runs[Side::Head].clone())?,
    ])
}

/// Tells whether a file is the user's. Where the repository is known, those are its files and any other that was edited,
/// so a toolchain may be installed anywhere. Otherwise the path decides.
fn users_files(sides: &[Selection<'_>; 2], files: &[SourceFile]) -> Result<impl Fn(&str) -> bool + use<>> {
    let sql = "SELECT DISTINCT file FROM source_lines
               WHERE repo_file NOTNULL AND build_id IN (SELECT build_id FROM run_modules WHERE run = ?1)";
    let in_repository = sides.iter().map(|side| side.snapshot.column(sql, [side.latest_run()]));
    let mut users: Set<String> = in_repository.flatten_ok().try_collect()?;
    let knows_repository = !users.is_empty();
    users.extend(files.iter().filter(|file| !file.edits.is_empty()).flat_map(|file| file.paths.clone()));
    Ok(move |file: &str| if knows_repository { users.contains(file) } else { !is_foreign_source(file) })
}

/// `None` if nothing is slower. `edited` are files that are known to differ, besides those that are stored.
pub fn cause(snapshot: &Snapshot<'_>, found: &Diff, edited: &[EditedFile]) -> Result<Option<Cause>> {
    let may_be_slower = found.whole.verdict == Verdict::Inconclusive && found.whole.pct > 0.0;
    let is_in_doubt = may_be_slower && found.rounds.is_none() && !found.slowdowns().is_empty();
    let is_waiting = judge::is_mostly_waiting(Some(&found.whole), found.wall.as_ref().map(|wall| &wall.change));
    if found.whole.verdict != Verdict::Slower && !is_waiting && !is_in_doubt || !found.has_samples {
        return Ok(None);
    }
    let evidence =
        if is_waiting { Evidence::of_waiting(snapshot, found)? } else { Some(Evidence::of_work(snapshot, found)?) };
    let sides = selections(snapshot, found)?;
    let rows = evidence.as_ref().map_or(&[][..], Evidence::with_calls);
    let with_cost: Set<&str> =
        rows.iter().filter(|row| row.net_delta > 0.0).filter_map(|row| row.file.as_deref()).collect();
    let files = edits::source_files(&sides, edited, |path| with_cost.contains(path))?;
    let is_users_file = users_files(&sides, &files)?;
    let (slowest, landing) =
        evidence.as_ref().map_or((None, None), |evidence| (evidence.slowest(), evidence.landing(is_users_file)));
    let builds =
        slowest.into_iter().chain(landing).map(|row| Builds::of(&sides, row)).flatten_ok().next().transpose()?;
    let shifts: Map<String, i64> = builds.as_ref().map(Builds::shifts_of_unchanged).transpose()?.unwrap_or_default();
    let unchanged = shifts.keys().cloned().collect();
    let root: Vec<String> = snapshot
        .column("SELECT value FROM run_labels WHERE run = ? AND key = ?", [sides[Side::Head].latest_run(), CHECKOUT])?;
    let root = root.into_iter().next().or_else(|| Some(std::env::current_dir().ok()?.display().to_string()));
    let (resource, shift) = (Resource::of(found), slowest.map(|row| shifts.get(&row.function)));
    let is_recompiled = !is_waiting && shift == Some(None);
    let slower = slowest.map_or("the program".to_owned(), |row| function::bare(&row.function));
    let case = Case {
        ranking: Ranking::new(&files, rows, &unchanged, evidence.as_ref().map_or(0.0, |it| it.excess)),
        files: &files,
        root: root.unwrap_or_default() + "/",
        is_waiting,
        resource,
        slowest,
        slower: super::suite::in_place_of(&slower).map_or(slower, str::to_owned),
        is_recompiled,
        // Where code lies changes how long it takes, and not what it allocates.
        has_moved: !is_waiting
            && resource == Resource::Time
            && shift.flatten().is_some_and(|shift| shift % CACHE_LINE != 0),
        compiler: builds.as_ref().filter(|_| is_recompiled).map(Builds::compiler_change).transpose()?.flatten(),
        has_own_unit: evidence.as_ref().is_some_and(|evidence| evidence.own.unit == found.unit),
    };
    let mut cause = case.of_edit().or_else(|| case.of_build()).or_else(|| case.by_elimination());
    let mut cause = cause.take().unwrap_or_else(|| Cause::new(case.without_edit(builds.as_ref()), Vec::new()));
    cause.landing = landing
        .filter(|_| case.has_own_unit)
        .map(|row| DiffRow { file: row.file.as_deref().map(|file| case.named(file)), ..row.clone() });
    Ok(Some(cause))
}

impl Cause {
    fn new(sentence: String, blamed: Vec<Blame>) -> Self {
        Self { sentence, blamed, landing: None, doubt: None }
    }
}

impl Blame {
    pub fn place(&self) -> String {
        format!("{}:{}", self.file, self.line)
    }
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

/// All that is known of one slowdown.
struct Case<'a> {
    ranking: Ranking<'a>,
    files: &'a [SourceFile],
    /// The folder that files are named from, with its slash.
    root: String,
    is_waiting: bool,
    resource: Resource,
    /// The line whose own cost rose most, and what sentences call its function.
    slowest: Option<&'a DiffRow>,
    slower: String,
    /// Of that function.
    is_recompiled: bool,
    has_moved: bool,
    compiler: Option<CompilerChange>,
    has_own_unit: bool,
}

impl<'a> Case<'a> {
    fn effect(&self) -> String {
        let Self { slower, resource, .. } = self;
        if self.is_waiting {
            "makes the program wait".to_owned()
        } else {
            format!("adds {} in {slower}", resource.noun())
        }
    }

    fn of_edit(&self) -> Option<Cause> {
        let is_build_changed = self.compiler.is_some() || self.edit_of_build().is_some();
        let mut suspects = self.ranking.suspects();
        suspects.retain(|suspect| suspect.link == Link::Direct || !is_build_changed);
        let (best, others) = suspects.split_first()?;
        let is_convincing = self.ranking.share(best) >= CONVINCING && !best.is_idle;
        let is_rival = |other: &Suspect<'_>, level: usize| {
            let is_far_fetched = is_convincing && best.link <= Link::Guard && other.link > Link::SameFunction;
            !other.is_passed_on && !other.is_idle && !is_far_fetched && other.score >= RIVAL_SCORES[level] * best.score
        };
        let is_alone = self.edits().map(|(file, edit)| (&file.paths, edit.hunk)).all_equal() && !self.has_moved;
        let is_strong =
            is_convincing && (best.link <= Link::Guard || is_alone) && !others.iter().any(|it| is_rival(it, 1));
        let blamed = [best].into_iter().chain(others.iter().filter(|it| is_rival(it, 0))).take(MOST_BLAMED);
        let mut blamed = blamed.map(|it| self.blame(it.file, it.edit, Some(it))).collect_vec();
        blamed[0].is_strong = is_strong;

        let function = best.file.function_at(blamed[0].line - 1).or_else(|| best.file.function_of(best.edit));
        let function = function.filter(|function| self.is_waiting || !self.slower.ends_with(&function.name));
        let inside = function.map(|function| format!(" in {}", function.name)).unwrap_or_default();
        let (place, effect) = (blamed[0].place(), self.effect());
        let sentence = match is_strong {
            true => format!("The edit at {place}{inside} {effect}."),
            false => format!("The edit at {place}{inside} is most likely what {effect}, but the evidence is weak."),
        };
        let moved = (self.has_moved && best.link != Link::Direct)
            .then(|| format!("If that edit is harmless, look at {}: {ALIGNMENT}.", self.slower));
        let doubt = self.compiler.as_ref().map(|change| format!("Besides, {}.", change.describe())).or(moved);
        Some(Cause { doubt, ..Cause::new(sentence, blamed) })
    }

    fn edit_of_build(&self) -> Option<(&'a SourceFile, &'a Edit)> {
        let is_build_file = |file: &SourceFile| BUILD_FILES.iter().any(|end| file.paths[Side::Head].ends_with(end));
        self.edits().filter(|(file, _)| self.is_recompiled && is_build_file(file)).find(|(file, edit)| {
            let mentions = |side: Side, word: &str| {
                file.lines[side][edit.lines[side].clone()].iter().any(|line| line.contains(word))
            };
            Side::BOTH.into_iter().any(|side| match &self.compiler {
                Some(change) => change.words[side].iter().any(|word| mentions(side, word)),
                None => BUILD_SETTINGS.split(' ').any(|word| mentions(side, word)),
            })
        })
    }

    fn of_build(&self) -> Option<Cause> {
        let blame = self
            .edit_of_build()
            .map(|(file, edit)| Blame { is_strong: self.compiler.is_some(), ..self.blame(file, edit, None) });
        let change = self.compiler.as_ref().map(CompilerChange::describe);
        let change = change.or_else(|| blame.as_ref().map(|_| "the build's settings changed".to_owned()))?;
        let place = blame.as_ref().map(|blame| format!(" at {}", blame.place())).unwrap_or_default();
        let sentence =
            format!("No edit to the code explains it, but {change}{place}, and {} is compiled otherwise.", self.slower);
        Some(Cause::new(sentence, Vec::from_iter(blame)))
    }

    fn by_elimination(&self) -> Option<Cause> {
        let waits = |(file, edit): &(&SourceFile, &Edit)| {
            file.code[Side::Head][edit.lines[Side::Head].clone()].iter().any(|line| syntax::may_wait(line))
        };
        let in_code = || self.edits().filter(|(file, _)| file.definitions.iter().any(|it| it.is_function));
        let only = || {
            in_code().unique_by(|(file, edit)| (&file.paths, edit.hunk)).exactly_one().ok().filter(|_| !self.has_moved)
        };
        let busiest = || self.ranking.busiest().filter(|_| !self.has_moved);
        let (file, edit) = in_code().filter(|_| self.is_waiting).find(waits).or_else(only).or_else(busiest)?;
        let blame = self.blame(file, edit, None);
        Some(Cause::new(
            format!("The edit at {} is most likely what {}, as no other fits.", blame.place(), self.effect()),
            vec![blame],
        ))
    }

    fn without_edit(&self, builds: Option<&Builds<'_>>) -> String {
        let Self { slower, resource, .. } = self;
        let (noun, in_module) =
            (resource.noun(), self.slowest.map(|row| format!(" ({})", row.module)).unwrap_or_default());
        let versions = builds
            .filter(|it| it.paths[0] != it.paths[1])
            .map(|Builds { paths: [old, new], .. }| format!(", {} and not {}", self.named(new), self.named(old)));
        let is_other_version =
            builds.is_some() && self.is_recompiled && self.slowest.is_some_and(|row| row.source.is_none());
        let worse = if *resource == Resource::Time { "is slower" } else { "allocates more" };
        let finding = if self.is_waiting {
            "the program waits longer, or uses fewer cores".to_owned()
        } else if self.has_moved {
            format!("{slower} is slower, but {ALIGNMENT}")
        } else if is_other_version {
            format!("{slower} {worse} in another version of its binary{in_module}{}", versions.unwrap_or_default())
        } else {
            format!("most of the {noun} went to {slower}{in_module}")
        };
        if self.files.is_empty() {
            format!("No source is stored to tell which edit did it: {finding}.")
        } else if self.is_waiting || self.has_moved || is_other_version {
            format!("No edit fits: {finding}.")
        } else {
            format!("No edit, compiler flag or library fits: {finding}.")
        }
    }

    fn edits(&self) -> impl Iterator<Item = (&'a SourceFile, &'a Edit)> + use<'a> {
        self.files.iter().flat_map(|file| file.edits.iter().map(move |edit| (file, edit)))
    }

    fn blame(&self, file: &'a SourceFile, edit: &Edit, suspect: Option<&Suspect<'_>>) -> Blame {
        let position = self.ranking.line_to_name(file, edit, suspect.map_or(0.0, |it| it.gain.added));
        let named = position.unwrap_or(edit.lines[Side::Head].start);
        Blame {
            file: self.named(&file.paths[Side::Head]),
            line: named + 1,
            source: position.map(|position| file.lines[Side::Head][position].clone()),
            hunk: file.hunks.show(edit.hunk, file, named, |side, position| self.ranking.cost(file, side, position)),
            has_own_unit: self.has_own_unit,
            share_pct: suspect.map(|suspect| 100.0 * self.ranking.share(suspect)),
            is_strong: false,
            edited: (file.whole.clone(), file.hunks.lines(edit.hunk)),
            proof: None,
        }
    }

    /// A file as a reader of a pull request knows it.
    fn named(&self, path: &str) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).to_owned()
    }
}
