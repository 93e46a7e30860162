//! The source files of both sides, and the stretches in which they differ.

use std::borrow::Cow;
use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use similar::{Algorithm, DiffTag};

use super::hunk::Hunks;
use super::outline::{self, Definition};
use super::renames::Renames;
use super::syntax;
use crate::compare::identity::shared_suffix;
use crate::compare::{Side, pairing};
use crate::model::Map;
use crate::model::origin::is_foreign_source;
use crate::snapshot::{Selection, function};

/// A file that differs between the sides. One that a side lacks is empty there.
#[derive(Clone)]
pub struct EditedFile {
    pub paths: [String; 2],
    pub texts: [String; 2],
}

/// A stretch of lines that differs between the sides in more than comments, spacing and names. Positions count from 0.
pub struct Edit {
    pub lines: [Range<usize>; 2],
    /// Which of the file's hunks holds it. Edits that lie close together share one.
    pub hunk: usize,
}

pub struct SourceFile {
    pub whole: EditedFile,
    pub paths: [String; 2],
    pub lines: [Vec<String>; 2],
    /// The same lines without block comments, and all with the head's names.
    pub code: [Vec<String>; 2],
    pub edits: Vec<Edit>,
    pub hunks: Hunks,
    /// The head's.
    pub definitions: Vec<Definition>,
    old_definitions: Vec<Definition>,
}

impl Definition {
    /// Lines that were deleted just before it or just after it are none of its own.
    pub fn holds(&self, edit: &Edit) -> bool {
        let Range { start, end } = edit.lines[Side::Head];
        end <= self.lines.end
            && if start == end { self.lines.start < start && start < self.lines.end } else { self.lines.start <= start }
    }
}

impl SourceFile {
    /// `starts` are the names and first lines of the functions that debug information knows.
    fn new(whole: EditedFile, starts: &[(String, usize)], renames: &Renames) -> Self {
        let lines = whole.texts.each_ref().map(|text| text.lines().map(str::to_owned).collect_vec());
        let code = Side::BOTH.map(|side| {
            let text = syntax::without_block_comments(&whole.texts[side]);
            let renamed = text.lines().map(|line| if side == Side::Base { renames.apply(line) } else { line.into() });
            renamed.map(Cow::into_owned).pad_using(lines[side].len(), |_| String::new()).collect_vec()
        });
        let mut definitions = outline::definitions(&code[Side::Head]);
        for (name, line) in starts {
            let name = function::bare(name).rsplit([':', '.']).next().unwrap_or_default().to_owned();
            let lines = pairing::body(&code[Side::Head], line.saturating_sub(1));
            if !definitions.iter().any(|known| known.is_function && known.lines.contains(&lines.start)) {
                definitions.push(Definition { name, lines, is_function: true });
            }
        }
        let hunks = Hunks::of(&lines);
        let mut edits = Vec::new();
        for (hunk, changed) in hunks.changes() {
            let pieces = differences(&code, changed).into_iter().flat_map(|lines| by_function(lines, &definitions));
            edits.extend(pieces.map(|lines| Edit { lines, hunk }));
        }
        let old_definitions = outline::definitions(&code[Side::Base]);
        Self { paths: whole.paths.clone(), old_definitions, whole, lines, code, edits, hunks, definitions }
    }

    /// The innermost function that holds a line of the head.
    pub fn function_at(&self, position: usize) -> Option<&Definition> {
        self.definitions
            .iter()
            .filter(|it| it.is_function && it.lines.contains(&position))
            .min_by_key(|it| it.lines.len())
    }

    pub fn function_of(&self, edit: &Edit) -> Option<&Definition> {
        // In Python, a function's last lines may be the ones that were deleted.
        let indent = |line: &String| line.len() - line.trim_start().len();
        let was_inside = |function: &Definition| {
            let first =
                self.code[Side::Base][edit.lines[Side::Base].clone()].iter().find(|line| !line.trim().is_empty());
            first.is_none_or(|first| indent(first) > indent(&self.code[Side::Head][function.lines.start]))
        };
        let holds = |it: &&Definition| {
            it.holds(edit) && (!edit.lines[Side::Head].is_empty() || was_inside(it) || !self.paths[1].ends_with(".py"))
        };
        self.definitions.iter().filter(|it| it.is_function).filter(holds).min_by_key(|it| it.lines.len())
    }

    /// What an edit outside the head's functions defines, or takes away. A deleted function's variables are its own affair.
    pub fn global_names(&self, edit: &Edit) -> impl Iterator<Item = &str> {
        let sides = [(Side::Base, &self.old_definitions), (Side::Head, &self.definitions)];
        let lines = sides.map(|(side, definitions)| (edit.lines[side].clone(), side, definitions));
        lines.into_iter().flat_map(|(lines, side, all)| lines.map(move |line| (line, side, all))).flat_map(
            |(line, side, all)| {
                let around = all.iter().filter(|it| it.lines.contains(&line)).collect_vec();
                match around.iter().find(|it| it.is_function) {
                    Some(function) => vec![&*function.name],
                    None => around.iter().map(|it| &*it.name).chain(syntax::defined(&self.code[side][line])).collect(),
                }
            },
        )
    }

    /// An edit's old lines, and then its new ones.
    pub fn edited_lines(&self, edit: &Edit) -> impl Iterator<Item = &str> {
        Side::BOTH.map(|side| &self.code[side][edit.lines[side].clone()]).into_iter().flatten().map(String::as_str)
    }
}

/// The parts of a changed stretch that differ in more than comments, spacing and names.
fn differences(code: &[Vec<String>; 2], changed: [Range<usize>; 2]) -> Vec<[Range<usize>; 2]> {
    let lines =
        Side::BOTH.map(|side| code[side][changed[side].clone()].iter().map(|line| syntax::code(line)).collect_vec());
    let squeezed =
        |side: Side, range: &Range<usize>| lines[side][range.clone()].concat().replace(char::is_whitespace, "");
    let operations = similar::capture_diff_slices(Algorithm::Patience, &lines[Side::Base], &lines[Side::Head]);
    let differing = operations.iter().map(similar::DiffOp::as_tag_tuple).filter(|(tag, ..)| *tag != DiffTag::Equal);
    let differing = differing.filter(|(_, old, new)| squeezed(Side::Base, old) != squeezed(Side::Head, new));
    let in_file = |side: Side, range: Range<usize>| changed[side].start + range.start..changed[side].start + range.end;
    differing.map(|(_, old, new)| [in_file(Side::Base, old), in_file(Side::Head, new)]).collect()
}

/// Cuts a stretch where a function starts or ends. The old lines stay with the first piece.
fn by_function([old, new]: [Range<usize>; 2], definitions: &[Definition]) -> Vec<[Range<usize>; 2]> {
    let ends = definitions.iter().filter(|it| it.is_function).flat_map(|it| [it.lines.start, it.lines.end]);
    let cuts = ends.filter(|at| new.start < *at && *at < new.end).sorted().dedup();
    let pieces = [new.start].into_iter().chain(cuts).chain([new.end]).tuple_windows().enumerate();
    pieces.map(|(at, (start, end))| [if at == 0 { old.clone() } else { old.end..old.end }, start..end]).collect()
}

/// The head's stored files that `is_wanted` or that were edited, and `others` that are not stored.
pub fn source_files(
    sides: &[Selection<'_>; 2],
    others: &[EditedFile],
    is_wanted: impl Fn(&str) -> bool,
) -> Result<Vec<SourceFile>> {
    let [base, head] = [stored_files(&sides[Side::Base])?, stored_files(&sides[Side::Head])?];
    let (snapshot, starts) = (sides[Side::Head].snapshot, function_starts(&sides[Side::Head])?);
    let by_name = [&base, &head].map(|side| side.keys().sorted().into_group_map_by(|path| path.rsplit('/').next()));
    let likest = |side: Side, path: &str| {
        by_name[side].get(&path.rsplit('/').next())?.iter().copied().max_by_key(|other| shared_suffix(other, path))
    };
    let mut files = others.to_vec();
    for (path, hash) in
        head.iter().sorted().filter(|(path, _)| others.iter().all(|other| other.paths[Side::Head] != **path))
    {
        // Two folders may each have a `core.rs`, so the two files must be each other's best match.
        let old = likest(Side::Base, path).filter(|old| likest(Side::Head, old) == Some(path));
        // The base may only have missed a file that it lacks, so that is no edit.
        let (old_path, old_hash) = old.map_or((path, hash), |old| (old, &base[old]));
        if (old_hash != hash || is_wanted(path))
            && let Some(texts) = snapshot.text(old_hash)?.zip(snapshot.text(hash)?)
        {
            files.push(EditedFile { paths: [old_path.clone(), path.clone()], texts: texts.into() });
        }
    }
    let renames = Renames::find(&files);
    let file = |file: EditedFile| {
        let starts = starts.get(&file.paths[Side::Head]).map_or(&[][..], Vec::as_slice);
        SourceFile::new(file, starts, &renames)
    };
    Ok(files.into_iter().map(file).collect())
}

/// The hash of each file's text, by path.
fn stored_files(side: &Selection<'_>) -> Result<Map<String, String>> {
    let sql = "SELECT file, text_hash FROM run_modules JOIN source_files USING (build_id)
               WHERE run = ?1 AND (SELECT no_source FROM runs WHERE run = ?1) IS NOT 1
               UNION ALL SELECT file, text_hash FROM coverage_files WHERE run = ?1 AND text_hash NOTNULL";
    let rows = side.runs.iter().map(|run| side.snapshot.select::<(String, String)>(sql, [run]));
    rows.flatten_ok().filter_ok(|(path, _)| !is_foreign_source(path)).collect()
}

/// The name and first line of each function, by file.
fn function_starts(side: &Selection<'_>) -> Result<Map<String, Vec<(String, usize)>>> {
    let sql = "SELECT decl_file, function, decl_line FROM source_functions WHERE decl_file NOTNULL AND decl_line > 0
                 AND build_id IN (SELECT build_id FROM run_modules WHERE run = ?1)
               UNION ALL SELECT file, function, start_line FROM coverage_functions WHERE run = ?1";
    let mut starts: Map<String, Vec<_>> = Map::default();
    for (file, function, line) in side.snapshot.select::<(String, String, u32)>(sql, [side.latest_run()])? {
        starts.entry(file).or_default().push((function, line as usize));
    }
    Ok(starts)
}
