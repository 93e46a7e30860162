//! Folders in the user's cache: builds, which are kept for reuse, and recordings, which are not.
//!
//! A folder is locked while a process uses it. One that is neither locked nor marked to be kept was left by a
//! process that was killed, and the next one removes it.

use std::fs::{File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;

const KEPT_FOLDERS: usize = 12;
const LOCK: &str = "lock";
const KEEP: &str = "keep";

pub struct Folder {
    path: PathBuf,
    _lock: File,
}

impl Folder {
    /// The folder for `key`, or one like it if that is in use. All have names of one length, as a path's
    /// length moves a program's stack, and with it its speed.
    pub fn take(key: &[u8]) -> Result<Self> {
        let root = root()?;
        let mut attempt = 0;
        loop {
            let path = root.join(format!("{:016x}", xxhash_rust::xxh3::xxh3_64_with_seed(key, attempt)));
            std::fs::create_dir_all(&path).with_context(|| path.display().to_string())?;
            match lock(&path) {
                Ok(Some(lock)) => return Ok(Self { path, _lock: lock }),
                Ok(None) => attempt += 1,
                // Another process's `sweep` took the new folder for one that was left behind.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => {}
                Err(error) => return Err(error).with_context(|| path.display().to_string()),
            }
        }
    }

    pub fn join(&self, name: &str) -> PathBuf {
        self.path.join(name)
    }

    pub fn is_kept(&self) -> bool {
        self.join(KEEP).exists()
    }

    /// It stays until enough others have been used since.
    pub fn keep(&self) -> Result<()> {
        let mark = File::create(self.join(KEEP)).and_then(|file| file.set_modified(std::time::SystemTime::now()));
        mark.with_context(|| self.path.display().to_string())
    }

    pub fn stop_keeping(&self) {
        let _ = std::fs::remove_file(self.join(KEEP));
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.is_kept() {
            // What stays is removed by the next `sweep`.
            let _ = remove_all(&self.path);
        }
    }
}

/// Removes what killed processes left, and the builds that were used longest ago.
pub fn sweep() -> Result<()> {
    let last_use = |path: &PathBuf| path.join(KEEP).metadata().and_then(|file| file.modified()).ok();
    let folders = root()?.read_dir()?.flatten().map(|entry| entry.path()).sorted_by_cached_key(last_use).rev();
    for (_, path) in folders.enumerate().filter(|(rank, path)| *rank >= KEPT_FOLDERS || last_use(path).is_none()) {
        if let Ok(Some(lock)) = lock(&path) {
            Folder { path, _lock: lock }.stop_keeping();
        }
    }
    Ok(())
}

/// Removes a file or a folder, also one with read-only folders in it, as Go's module cache has. It follows no link.
pub fn remove_all(path: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Err(_) => Ok(()),
        Ok(found) if found.is_dir() => std::fs::remove_dir_all(path).or_else(|_| {
            std::fs::set_permissions(path, Permissions::from_mode(0o700))?;
            path.read_dir()?.try_for_each(|entry| remove_all(&entry?.path()))?;
            std::fs::remove_dir(path)
        }),
        Ok(_) => std::fs::remove_file(path),
    }
}

/// `None` if another holds it.
fn lock(folder: &Path) -> std::io::Result<Option<File>> {
    let file = File::create(folder.join(LOCK))?;
    match file.try_lock() {
        // Another process may have removed the folder between the opening and the locking.
        Ok(()) => Ok((file.metadata()?.nlink() > 0).then_some(file)),
        Err(std::fs::TryLockError::WouldBlock) => Ok(None),
        Err(std::fs::TryLockError::Error(error)) => Err(error),
    }
}

fn root() -> Result<PathBuf> {
    let stated = std::env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let root = stated
        .or_else(|| Some(std::env::home_dir()?.join(".cache")))
        .context("set XDG_CACHE_HOME or HOME")?
        .join("pipa-db/ab");
    std::fs::create_dir_all(&root).and_then(|()| root.canonicalize()).with_context(|| root.display().to_string())
}
