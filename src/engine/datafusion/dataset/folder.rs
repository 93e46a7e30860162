//! A dataset on a local or network file system.

use std::fs::{self, File, TryLockError};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use super::layout;
use crate::model::{interrupt, staging};

const LOCK_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug)]
pub struct Folder {
    root: PathBuf,
}

impl Folder {
    pub fn open(path: &Path, create: bool) -> Result<Self> {
        if create && !path.exists() {
            fs::create_dir_all(path)?;
        }
        ensure!(path.exists(), "no such dataset; `pipa-db export --format parquet` makes one");
        ensure!(path.is_dir(), "is a file, and a dataset is a folder");
        Ok(Self { root: path.canonicalize()? })
    }

    pub fn store(&self) -> Result<Arc<dyn ObjectStore>> {
        Ok(Arc::new(LocalFileSystem::new_with_prefix(&self.root)?))
    }

    /// Not percent-encoded, as Trino takes the path as it stands.
    pub fn uri(&self) -> String {
        format!("file://{}", self.root.display())
    }

    pub fn staging(&self) -> PathBuf {
        self.root.join(layout::STAGING)
    }

    /// A manifest is only data, so a path in it must not lead out of the dataset.
    fn inside(&self, path: &str) -> Result<PathBuf> {
        let is_plain = Path::new(path).components().all(|part| matches!(part, std::path::Component::Normal(_)));
        ensure!(is_plain, "{} names {path}, which is outside the dataset", layout::MANIFEST);
        Ok(self.root.join(path))
    }

    pub fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match fs::read(self.inside(path)?) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            other => Ok(Some(other.with_context(|| path.to_owned())?.into())),
        }
    }

    /// The lock is the kernel's, so it ends with a killed writer.
    pub fn lock(&self) -> Result<File> {
        fs::create_dir_all(self.staging())?;
        let file = File::options().create(true).append(true).open(self.root.join(layout::LOCK))?;
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(file),
                Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock it"),
            }
            interrupt::check()?;
        }
    }

    pub fn staged(&self) -> Result<Vec<String>> {
        let path = |entry: fs::DirEntry| format!("{}/{}", layout::STAGING, entry.file_name().display());
        fs::read_dir(self.staging())?.map(|entry| Ok(path(entry?))).collect()
    }

    pub fn stage(&self, file: &Path, staged: &str) -> Result<()> {
        File::open(file)?.sync_data()?;
        Ok(fs::rename(file, self.inside(staged)?)?)
    }

    pub fn commit(&self, manifest: &[u8]) -> Result<()> {
        let mut file = staging::create(&self.staging())?;
        file.write_all(manifest)?;
        file.as_file().sync_data()?;
        File::open(self.staging())?.sync_all()?;
        file.persist(self.root.join(layout::MANIFEST)).map_err(|failure| failure.error)?;
        Ok(File::open(self.root.join(layout::PRIVATE))?.sync_all()?)
    }

    pub fn rename(&self, staged: &str, path: &str) -> Result<()> {
        let target = self.inside(path)?;
        fs::create_dir_all(target.parent().unwrap_or(&self.root))?;
        fs::rename(self.inside(staged)?, target).with_context(|| path.to_owned())
    }
}
