//! What a worktree held when its build ended.
//!
//! A command may leave a journal, a cache or an index in its folder. If those stayed, a revision that was measured
//! before would do other work than one that was not.

use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use walkdir::{DirEntry, WalkDir};
use xxhash_rust::xxh3::xxh3_64;

use super::cache;
use super::watch::Opened;
use crate::model::{Map, Set};

/// The kernel stamps files from a clock that lags by up to one tick.
const TICK: jiff::SignedDuration = jiff::SignedDuration::from_millis(10);

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    /// When the build started and ended, in microseconds since 1970.
    built: [i64; 2],
    /// By the hash of a path: its type and permissions and, unless it is a folder, its size and time.
    entries: Map<u64, [i64; 4]>,
    /// The hashes of the paths that the build opened, from the worktree's top. `None` if that is not known.
    read: Option<Set<u64>>,
}

impl Manifest {
    pub fn of(tree: &Path, built: Range<Timestamp>, read: Option<Opened>) -> Self {
        let entries = walk(tree).flatten().filter_map(|entry| Some((hash(entry.path()), state(&entry)?)));
        Self {
            built: [built.start - TICK, built.end].map(Timestamp::as_microsecond),
            entries: entries.collect(),
            read: read.map(|paths| paths.iter().map(|path| hash(path)).collect()),
        }
    }

    pub fn may_have_read(&self, path: &Path) -> bool {
        self.read.as_ref().is_none_or(|read| read.contains(&hash(path)))
    }

    pub fn read(file: &Path) -> Option<Self> {
        serde_json::from_slice(&std::fs::read(file).ok()?).ok()
    }

    pub fn write(&self, file: &Path) -> std::io::Result<()> {
        std::fs::write(file, serde_json::to_vec(self)?)
    }

    pub fn built_during(&self) -> Range<Timestamp> {
        let [start, end] = self.built.map(|time| Timestamp::from_microsecond(time).unwrap_or_default());
        start..end
    }

    /// Removes what was added since. Returns false if a file was changed or removed, which only a new build can undo.
    pub fn restore(&self, tree: &Path) -> bool {
        let (mut entries, mut unchanged) = (walk(tree), 0);
        while let Some(entry) = entries.next() {
            let Ok(entry) = entry else { return false };
            match self.entries.get(&hash(entry.path())) {
                Some(was) if state(&entry) == Some(*was) => unchanged += 1,
                None if cache::remove_all(entry.path()).is_ok() => {
                    if entry.file_type().is_dir() {
                        entries.skip_current_dir();
                    }
                }
                _ => return false,
            }
        }
        unchanged == self.entries.len()
    }
}

/// git refreshes its index whenever it is asked something, so that is passed over.
fn walk(tree: &Path) -> walkdir::FilterEntry<fn(&DirEntry) -> bool> {
    WalkDir::new(tree).into_iter().filter_entry(|entry| entry.file_name() != ".git")
}

fn hash(path: &Path) -> u64 {
    xxh3_64(path.as_os_str().as_bytes())
}

fn state(entry: &DirEntry) -> Option<[i64; 4]> {
    let found = entry.path().symlink_metadata().ok()?;
    let mode = found.mode().into();
    Some(if found.is_dir() { [mode, 0, 0, 0] } else { [mode, found.len() as i64, found.mtime(), found.mtime_nsec()] })
}
