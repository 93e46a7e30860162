//! How each line of the head's source files differs from the base's.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::LONGEST_TEXT;
use crate::compare;
use crate::model::Map;
use crate::report::listing::ListedLine;
use crate::report::scope::Scope;
use crate::report::text::names::{clip, file_name};

/// More removed lines than this in a row are another function's.
const MOST_REMOVED: usize = 40;

#[derive(Default)]
struct Edit {
    is_added: bool,
    old_text: Option<String>,
    /// The lines that stood before this one, and are gone.
    removed: Vec<String>,
}

/// Paths and hashes, by the last part of the path.
type Files = Map<String, Vec<(String, String)>>;

pub struct Edits<'a> {
    head: &'a Scope<'a>,
    base_files: Files,
    head_files: Files,
    /// By build and path, and then by line.
    files: Map<(String, String), Map<i64, Edit>>,
}

impl<'a> Edits<'a> {
    pub fn new(head: &'a Scope<'a>, base: Option<&Scope<'_>>) -> Result<Self> {
        let sql = "SELECT f.file, f.text_hash FROM run_modules m JOIN source_files f USING (build_id)
                   WHERE m.run = ?1 AND (SELECT no_source FROM runs WHERE run = ?1) IS NOT 1
                   UNION SELECT file, text_hash FROM coverage_files WHERE run = ?1 AND text_hash IS NOT NULL";
        let files = |scope: &Scope<'_>| -> Result<Files> {
            let all: Vec<(String, String)> = scope.snapshot.select(sql, [scope.latest_run()])?;
            Ok(all.into_iter().into_group_map_by(|(path, _)| file_name(path).to_owned()).into_iter().collect())
        };
        let (base_files, head_files) =
            base.map(|base| anyhow::Ok((files(base)?, files(head)?))).transpose()?.unwrap_or_default();
        Ok(Self { head, base_files, head_files, files: Map::default() })
    }

    /// Null for a line that is as it was.
    pub fn of(&mut self, build_id: &str, place: &ListedLine) -> Result<Json> {
        let key = (build_id.to_owned(), place.file.clone());
        if !self.files.contains_key(&key) {
            self.files.insert(key.clone(), self.compare(build_id, &place.file)?);
        }
        let describe =
            |edit: &Edit| json!({"isAdded": edit.is_added, "oldText": edit.old_text, "removed": edit.removed});
        Ok(self.files[&key].get(&place.line).map(describe).into())
    }

    fn compare(&self, build_id: &str, path: &str) -> Result<Map<i64, Edit>> {
        let mut edits: Map<i64, Edit> = Map::default();
        // Each must be the other's nearest, or a new `mod.rs` would be held against some other.
        let base = nearest(&self.base_files, path);
        let base = base.filter(|(other, _)| nearest(&self.head_files, other).is_some_and(|(own, _)| own == path));
        let new = self.head.text_hash(self.head.latest_run(), build_id, path)?;
        let Some(((_, old), new)) = base.zip(new).filter(|((_, old), new)| old != new) else { return Ok(edits) };
        let Some((old, new)) = self.head.snapshot.text(old)?.zip(self.head.snapshot.text(&new)?) else {
            return Ok(edits);
        };
        let (old, new) = (old.lines().collect_vec(), new.lines().collect_vec());
        let (text, mut removed) = (|at: usize| clip(old[at], LONGEST_TEXT).into_owned(), Vec::new());
        for (base, head) in compare::pair_lines(&old, &new) {
            let Some(head) = head else {
                removed.extend(base.map(text));
                continue;
            };
            let old_text = base.filter(|&base| old[base].trim() != new[head].trim()).map(text);
            let removed = Some(std::mem::take(&mut removed)).filter(|it| it.len() <= MOST_REMOVED).unwrap_or_default();
            if base.is_none() || old_text.is_some() || !removed.is_empty() {
                edits.insert(head as i64 + 1, Edit { is_added: base.is_none(), old_text, removed });
            }
        }
        Ok(edits)
    }
}

/// The file whose path ends most like `path`. A checkout's folder may differ between the builds.
fn nearest<'f>(files: &'f Files, path: &str) -> Option<&'f (String, String)> {
    let shared_end = |other: &str| other.rsplit('/').zip(path.rsplit('/')).take_while(|(a, b)| a == b).count();
    files.get(file_name(path))?.iter().max_by_key(|(other, _)| shared_end(other))
}
