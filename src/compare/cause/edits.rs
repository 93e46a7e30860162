//! The source files of both sides, and the stretches in which they differ.

use std::ops::Range;

use anyhow::Result;
use itertools::Itertools;
use similar::{Algorithm, DiffTag};

use super::syntax;
use crate::compare::identity::shared_suffix;
use crate::compare::{Side, pairing};
use crate::model::Map;
use crate::snapshot::{Selection, function};

/// A file that differs between the sides. One that a side lacks is empty there.
#[derive(Clone)]
pub struct EditedFile {
    pub paths: [String; 2],
    pub texts: [String; 2],
}

/// Positions of lines count from 0.
pub struct Hunk {
    pub lines: [Range<usize>; 2],
}

pub struct SourceFile {
    pub paths: [String; 2],
    pub lines: [Vec<String>; 2],
    /// Those that change more than comments and layout.
    pub hunks: Vec<Hunk>,
    /// The head's functions that runs met: each one's last name, and the positions of its lines.
    pub functions: Vec<(String, Range<usize>)>,
}

impl SourceFile {
    fn new(EditedFile { paths, texts }: EditedFile, starts: &[(String, usize)]) -> Self {
        let lines = texts.each_ref().map(|text| text.lines().map(str::to_owned).collect_vec());
        let uncommented = texts.each_ref().map(|text| syntax::without_block_comments(text));
        let code = uncommented.each_ref().map(|text| text.lines().map(syntax::code).collect_vec());
        let squeezed =
            |side: Side, range: &Range<usize>| code[side][range.clone()].concat().replace(char::is_whitespace, "");
        let operations = similar::capture_diff_slices(Algorithm::Patience, &code[Side::Base], &code[Side::Head]);
        let differing = operations.iter().map(similar::DiffOp::as_tag_tuple).filter(|(tag, ..)| *tag != DiffTag::Equal);
        let hunks = differing.filter(|(_, old, new)| squeezed(Side::Base, old) != squeezed(Side::Head, new));
        let hunks = hunks.map(|(_, old, new)| Hunk { lines: [old, new] }).collect();
        let function = |(name, line): &(String, usize)| {
            let last_name = function::bare(name).rsplit([':', '.']).next().unwrap_or_default().to_owned();
            (last_name, pairing::body(&lines[Side::Head], line.saturating_sub(1)))
        };
        let functions = starts.iter().map(function).unique().collect();
        Self { paths, lines, hunks, functions }
    }

    /// The innermost function that holds a line of the head.
    pub fn function_at(&self, position: usize) -> Option<&(String, Range<usize>)> {
        self.functions.iter().filter(|(_, body)| body.contains(&position)).min_by_key(|(_, body)| body.len())
    }
}

/// Whether a file is of the system or the toolchain, and so no user's to edit.
pub fn is_foreign(path: &str) -> bool {
    ["/usr/include/", "/usr/lib/", "/usr/local/go/", "/rustc/"].iter().any(|folder| path.starts_with(folder))
        || path.contains("/.cargo/registry/")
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
    let file = |file: EditedFile| {
        let starts = starts.get(&file.paths[Side::Head]).map_or(&[][..], Vec::as_slice);
        SourceFile::new(file, starts)
    };
    Ok(files.into_iter().map(file).collect())
}

/// The hash of each file's text, by path.
fn stored_files(side: &Selection<'_>) -> Result<Map<String, String>> {
    let sql = "SELECT file, text_hash FROM run_modules JOIN source_files USING (build_id)
               WHERE run = ?1 AND (SELECT no_source FROM runs WHERE run = ?1) IS NOT 1
               UNION ALL SELECT file, text_hash FROM coverage_files WHERE run = ?1 AND text_hash NOTNULL";
    let rows = side.runs.iter().map(|run| side.snapshot.select::<(String, String)>(sql, [run]));
    rows.flatten_ok().filter_ok(|(path, _)| !is_foreign(path)).collect()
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
