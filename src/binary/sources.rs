//! Finds the source files that debug information names, and refuses what is plainly not source.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::time::SystemTime;

use super::files;
use crate::model::{Map, limits};

/// Only files with these extensions are read: debug information can name any file, and the database would keep a copy.
const EXTENSIONS: &str = "c h cc cp cpp cxx c++ hh hpp hxx h++ tcc ipp inl inc def s asm rs go zig d f f90 f95 \
    for m mm swift cu cuh java kt scala y l ll ml hs nim jl adb ads pas py pyx rb js mjs cjs jsx ts mts cts tsx lua php cs";
const SYSTEM_FOLDERS: [&str; 5] = ["/proc", "/sys", "/dev", "/etc", "/run"];

#[derive(Clone, Debug, Default)]
pub struct SourcePaths {
    pub disabled: bool,
    /// Folders to put in front of a recorded path.
    pub prefixes: Vec<PathBuf>,
    /// Pairs of a recorded path's start and what replaces it.
    pub maps: Vec<(PathBuf, PathBuf)>,
    /// Folders searched for the file whose path shares the longest end with the recorded one.
    pub dirs: Vec<PathBuf>,
}

pub struct SourceFinder {
    paths: SourcePaths,
    by_base_name: OnceLock<Map<OsString, Vec<PathBuf>>>,
}

pub struct SourceFile {
    pub text: String,
    /// Set only for a file found at its recorded path, as a copy's time does not show when the source was edited.
    pub modified: Option<SystemTime>,
}

impl SourceFinder {
    pub fn new(paths: SourcePaths) -> Self {
        Self { paths, by_base_name: OnceLock::new() }
    }

    /// A finder that never finds a file.
    pub fn disabled() -> Self {
        Self::new(SourcePaths { disabled: true, ..SourcePaths::default() })
    }

    pub fn is_disabled(&self) -> bool {
        self.paths.disabled
    }

    /// What the user points at comes before the recorded path, which may hold a later version by now.
    pub fn find(&self, recorded: &str) -> Option<SourceFile> {
        if self.paths.disabled {
            return None;
        }
        let recorded = Path::new(recorded);
        let mapped = self.paths.maps.iter().filter_map(|(old, new)| Some(new.join(recorded.strip_prefix(old).ok()?)));
        let prefixed = self.paths.prefixes.iter().flat_map(|prefix| {
            let ends = recorded.ancestors().collect::<Vec<_>>().into_iter().rev();
            ends.filter_map(|start| Some(files::under(prefix, recorded.strip_prefix(start).ok()?)))
        });
        let pointed = mapped.chain(prefixed).find_map(|path| read_source(&path));
        if let Some(text) = pointed.or_else(|| read_source(self.best_suffix_match(recorded)?)) {
            return Some(SourceFile { text, modified: None });
        }
        let modified = recorded.metadata().and_then(|metadata| metadata.modified()).ok();
        Some(SourceFile { text: read_source(recorded)?, modified })
    }

    /// The file whose path shares the longest suffix with `recorded`, counted in characters as simpleperf does. Ties go
    /// to the first found.
    fn best_suffix_match(&self, recorded: &Path) -> Option<&Path> {
        let index = self.by_base_name.get_or_init(|| {
            let mut index: Map<OsString, Vec<PathBuf>> = Map::default();
            let walks = self.paths.dirs.iter().flat_map(|dir| walkdir::WalkDir::new(dir).sort_by_file_name());
            for entry in walks.flatten().filter(|entry| !entry.file_type().is_dir()) {
                index.entry(entry.file_name().to_owned()).or_default().push(entry.into_path());
            }
            index
        });
        let backwards = |path: &Path| path.as_os_str().as_encoded_bytes().iter().rev().copied().collect::<Vec<u8>>();
        let wanted = backwards(recorded);
        let shared = |path: &&PathBuf| backwards(path).iter().zip(&wanted).take_while(|(a, b)| a == b).count();
        index.get(recorded.file_name()?)?.iter().rev().max_by_key(shared).map(PathBuf::as_path)
    }
}

fn read_source(path: &Path) -> Option<String> {
    let path = path.canonicalize().ok()?;
    if !may_be_source(&path) {
        return None;
    }
    let bytes = files::read_regular(&path, limits::SOURCE_FILE).ok().filter(|it| memchr::memchr(0, it).is_none())?;
    // A valid text is not copied, which counts for an amalgamation.
    let mut text =
        String::from_utf8(bytes).unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned());
    if text.starts_with('\u{feff}') {
        text.remove(0);
    }
    Some(text)
}

/// A source file has a language's extension, or is a header with none below an `include` folder.
fn may_be_source(path: &Path) -> bool {
    if SYSTEM_FOLDERS.iter().any(|folder| path.starts_with(folder)) && !path.starts_with("/dev/shm") {
        return false;
    }
    match path.extension() {
        Some(extension) => EXTENSIONS.split_whitespace().any(|known| extension.eq_ignore_ascii_case(known)),
        None => path.iter().any(|part| part == "include"),
    }
}
