//! Writes to a dataset on a local or network file system.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};
use object_store::ObjectStore;
use object_store::local::LocalFileSystem;

use super::{Staged, layout};
use crate::model::staging;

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

    pub fn stage(&self) -> Result<Staged> {
        let folder = self.root.join(layout::STAGING);
        fs::create_dir_all(&folder)?;
        Ok(staging::create(&folder)?)
    }

    pub fn publish(&self, file: Staged, path: &str) -> Result<()> {
        let path = self.root.join(path);
        file.as_file().sync_data()?;
        fs::create_dir_all(path.parent().unwrap_or(&self.root))?;
        file.persist(path).map_err(|failure| failure.error)?;
        Ok(())
    }

    /// The lock is the kernel's, so it ends with a killed exporter.
    pub fn swap(&self, path: &str, expected: Option<&[u8]>, bytes: &[u8]) -> Result<bool> {
        let mut file = self.stage()?;
        file.write_all(bytes)?;
        let lock = File::options().create(true).append(true).open(self.root.join(layout::LOCK))?;
        lock.lock()?;
        let present = match fs::read(self.root.join(path)) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            other => Some(other?),
        };
        if present.as_deref() != expected {
            return Ok(false);
        }
        self.publish(file, path)?;
        Ok(true)
    }

    pub fn sweep(&self) {
        staging::sweep(&self.root.join(layout::STAGING));
    }
}
