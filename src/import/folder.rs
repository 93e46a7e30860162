//! Tells which profile a folder holds, and which of its files belong to it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;

use crate::binary::packed;
use crate::format::detect::{self, Format};
use crate::format::results::Form;
use crate::model::limits;

#[derive(Clone)]
pub struct Member {
    /// The path within the folder or archive; the base name for a lone file.
    pub name: PathBuf,
    /// An uncompressed regular file.
    pub path: PathBuf,
    pub size: u64,
}

pub enum Survey {
    Profile(Format, Vec<Member>),
    /// A wrapper around one file, as an archive of a recording is.
    OneFile(PathBuf),
}

pub fn survey(folder: &Path) -> Result<Survey> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
        let entry = entry?;
        let Some(metadata) = entry.path().metadata().ok().filter(|metadata| metadata.is_file()) else { continue };
        ensure!(files.len() < limits::ARCHIVE_ENTRIES, "holds more than {} files", limits::ARCHIVE_ENTRIES);
        let name = entry.path().strip_prefix(folder)?.to_owned();
        files.push(Member { name, path: entry.into_path(), size: metadata.len() });
    }
    let is_header = |file: &&Member| base_name(file) == "data" && format_of(file) == Some(Format::PerfData);
    let Ok(header) = files.iter().filter(is_header).map(|file| file.name.clone()).at_most_one() else {
        bail!("holds several `perf record --threads` folders; name each of them")
    };
    if let Some(header) = header {
        let numbered = |file: &Member| base_name(file).strip_prefix("data.").is_some_and(|n| n.parse::<u32>().is_ok());
        files.retain(|file| file.name == header || (numbered(file) && file.name.parent() == header.parent()));
        return Ok(Survey::Profile(Format::PerfData, files));
    }
    if files.iter().any(is_oprofile_samples) {
        files.retain(|file| is_current(file) || ["abi", "operf.log"].contains(&base_name(file)));
        return Ok(Survey::Profile(Format::Oprofile, files));
    }
    if files.iter().any(is_gcov) {
        files.retain(is_gcov);
        return Ok(Survey::Profile(Format::Gcov, files));
    }
    let results = super::results::criterion_files(&files);
    if !results.is_empty() {
        let members = results.into_iter().map(|position| files[position].clone()).collect();
        return Ok(Survey::Profile(Format::Results(Form::CriterionFolder), members));
    }
    if files.len() > 1 {
        files.retain(|file| base_name(file) == "perf.data");
    }
    match files.as_slice() {
        [only] => Ok(Survey::OneFile(only.path.clone())),
        _ => bail!(
            "holds no profile: expected a `perf record --threads` folder, an OProfile session, gcov files or criterion's results"
        ),
    }
}

/// The gcov files of the object that `path` is one of.
pub fn gcov_partners(path: &Path) -> Vec<Member> {
    let member = |path: PathBuf| {
        let size = path.metadata().ok().filter(|metadata| metadata.is_file())?.len();
        Some(Member { name: path.file_name()?.into(), path, size })
    };
    ["gcda", "gcda.imports", "gcno"].into_iter().filter_map(|end| member(path.with_extension(end))).collect()
}

fn base_name(file: &Member) -> &str {
    file.name.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}

fn format_of(file: &Member) -> Option<Format> {
    detect::by_content(&packed::head(&file.path, 8).ok()?)
}

/// An OProfile session keeps the run before under `previous`.
fn is_current(file: &Member) -> bool {
    let mut outside_images = file.name.iter().take_while(|part| !part.as_encoded_bytes().starts_with(b"{"));
    let in_session = file.name.iter().any(|part| part == "{dep}" || part == "stats");
    in_session && !outside_images.any(|part| part == "previous")
}

fn is_oprofile_samples(file: &Member) -> bool {
    is_current(file) && file.name.iter().any(|part| part == "{dep}")
}

fn is_gcov(file: &Member) -> bool {
    let name = base_name(file);
    // macOS adds a `._` twin of each file to an archive.
    !name.starts_with("._") && [".gcda", ".gcno", ".gcda.imports"].iter().any(|end| name.ends_with(end))
}
