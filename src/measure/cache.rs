//! Folders in the user's cache: builds, which are kept for reuse, and recordings, which are not.
//!
//! A folder is locked while a process uses it. One that is neither locked nor marked to be kept was left by a
//! process that was killed, and the next one removes it.

use std::fs::File;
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
            if let Some(lock) = lock(&path).with_context(|| path.display().to_string())? {
                return Ok(Self { path, _lock: lock });
            }
            attempt += 1;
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
        Ok(File::create(self.join(KEEP))?.set_modified(std::time::SystemTime::now())?)
    }

    pub fn stop_keeping(&self) {
        let _ = std::fs::remove_file(self.join(KEEP));
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        if !self.is_kept() {
            // What stays is removed by the next `sweep`.
            let _ = std::fs::remove_dir_all(&self.path);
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

/// `None` if another holds it.
fn lock(folder: &Path) -> std::io::Result<Option<File>> {
    let file = File::create(folder.join(LOCK))?;
    match file.try_lock() {
        Ok(()) => Ok(Some(file)),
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
