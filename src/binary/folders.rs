//! An index of the files in folders and archives that the user offers.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use tempfile::TempDir;

use super::{Elf, files, packed};
use crate::model::{BuildId, Map, limits};

#[derive(Default)]
pub struct FolderIndex {
    by_short_id: Map<BuildId, Vec<PathBuf>>,
    by_name: Map<OsString, Vec<PathBuf>>,
    by_inode: Map<u64, PathBuf>,
    /// What could not be unpacked, and why.
    pub problems: Vec<String>,
    unpacked: Vec<TempDir>,
}

impl FolderIndex {
    pub fn new(roots: impl IntoIterator<Item = PathBuf>) -> Self {
        let mut index = Self::default();
        let mut paths = Vec::new();
        for root in roots {
            index.list(&root, limits::NESTING, &mut paths);
        }
        let ids: Vec<_> = paths.par_iter().map(|path| Elf::open(path).ok().map(|file| file.id)).collect();
        for (path, id) in paths.into_iter().zip(ids) {
            if let Some(id) = id {
                index.by_inode.extend(path.metadata().map(|metadata| (metadata.ino(), path.clone())));
                id.into_iter().for_each(|id| index.by_short_id.entry(id.short()).or_default().push(path.clone()));
            }
            index.by_name.entry(path.file_name().unwrap_or_default().to_owned()).or_default().push(path);
        }
        index
    }

    /// Collects the files below `root`. An archive is unpacked only if it is `root` itself, or the one that `perf
    /// archive --all` nests.
    fn list(&mut self, root: &Path, nesting: usize, paths: &mut Vec<PathBuf>) {
        let walk = walkdir::WalkDir::new(root).sort_by_file_name().into_iter().flatten();
        for entry in walk.filter(|entry| entry.path().is_file()) {
            let is_offered = entry.depth() == 0 || entry.file_name() == "perf.symbols.tar.bz2";
            if !is_offered || nesting == 0 || Elf::open(entry.path()).is_ok() {
                paths.push(entry.into_path());
                continue;
            }
            match unpack(entry.path()) {
                Ok(folder) => {
                    self.list(folder.path(), nesting - 1, paths);
                    self.unpacked.push(folder);
                }
                Err(error) => self.problems.push(format!("{} cannot be unpacked: {error:#}", entry.path().display())),
            }
        }
    }

    /// The files with this build-id. Paths with the recorded file's name come first, as different programs may share an
    /// id.
    pub fn with_id(&self, id: &BuildId, recorded: &Path) -> Vec<PathBuf> {
        let mut paths = self.by_short_id.get(&id.short()).cloned().unwrap_or_default();
        paths.sort_by_key(|path| !path.iter().any(|part| Some(part) == recorded.file_name()));
        paths
    }

    pub fn named(&self, name: impl AsRef<Path>) -> &[PathBuf] {
        name.as_ref().file_name().and_then(|name| self.by_name.get(name)).map_or(&[], Vec::as_slice)
    }

    pub fn with_inode(&self, inode: u64) -> Option<&Path> {
        self.by_inode.get(&inode).map(PathBuf::as_path)
    }

    pub fn split_dwarf(&self) -> impl Iterator<Item = &PathBuf> {
        self.by_name.values().flatten().filter(|path| path.extension().is_some_and(|end| end == "dwo" || end == "dwp"))
    }
}

fn unpack(archive: &Path) -> anyhow::Result<TempDir> {
    let folder = TempDir::with_prefix("pipa-db-")?;
    packed::extract(archive, folder.path(), limits::unpacked(files::open_regular(archive)?.metadata()?.len()))?;
    Ok(folder)
}
