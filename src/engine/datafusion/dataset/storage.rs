//! The files of a dataset, in a folder or on S3.

use std::path::Path as LocalPath;
use std::sync::Arc;

use anyhow::{Result, anyhow, bail};
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, UpdateVersion};
use tempfile::{NamedTempFile, TempPath};

use super::folder::Folder;
use super::layout::{self, Manifest, Move};
use super::s3;
use crate::engine::datafusion::block_on;

pub const REQUESTS_AT_ONCE: usize = 16;

#[derive(Debug)]
pub struct Storage {
    /// As the user wrote it.
    pub location: String,
    pub store: Arc<dyn ObjectStore>,
    /// `None` on S3. `object_store` cannot lock a folder, and stages local files where Trino would read them.
    folder: Option<Folder>,
}

/// The right to write, until it is dropped.
pub enum Turn {
    Lock { _file: std::fs::File },
    Lease { _lease: s3::Lease },
}

impl Storage {
    pub fn connect(location: &str, create: bool) -> Result<Self> {
        let (store, folder) = match location.split_once("://") {
            Some(("s3" | "s3a", path)) => (s3::connect(path)?, None),
            Some((scheme, _)) if scheme != "file" => bail!("a dataset is a folder, or s3://BUCKET/PREFIX"),
            file => {
                let folder = Folder::open(file.map_or(location, |(_, path)| path).as_ref(), create)?;
                (folder.store()?, Some(folder))
            }
        };
        Ok(Self { location: location.to_owned(), store, folder })
    }

    pub fn uri(&self) -> String {
        self.folder.as_ref().map_or_else(|| self.location.clone(), Folder::uri)
    }

    pub fn is_vacant(&self) -> Result<bool> {
        let top = block_on(self.store.list_with_delimiter(None)).map_err(brief)?;
        let paths = top.common_prefixes.iter().chain(top.objects.iter().map(|object| &object.location));
        let is_harmless = |name: &str| name.starts_with('.') || [layout::PRIVATE, "lost+found"].contains(&name);
        Ok(paths.filter_map(Path::filename).all(is_harmless))
    }

    pub async fn read(&self, path: &str) -> Result<Option<Bytes>> {
        match &self.folder {
            Some(folder) => folder.read(path),
            None => Ok(s3::read(&*self.store, path).await?.map(|(bytes, _)| bytes)),
        }
    }

    /// With the version that a commit on top of it must name.
    pub async fn manifest(&self) -> Result<Option<(Manifest, Option<UpdateVersion>)>> {
        let found = match &self.folder {
            Some(folder) => folder.read(layout::MANIFEST)?.map(|bytes| (bytes, None)),
            None => s3::read(&*self.store, layout::MANIFEST).await?.map(|(bytes, version)| (bytes, Some(version))),
        };
        found.map(|(bytes, version)| Ok((Manifest::parse(&bytes)?, version))).transpose()
    }

    pub fn list(&self, prefix: &str) -> Result<Vec<String>> {
        let paths = self.store.list(Some(&prefix.into())).map_ok(|file| file.location.to_string());
        block_on(paths.try_collect()).map_err(brief)
    }

    /// Waits until no other writer is at work.
    pub fn take_turn(&self) -> Result<Turn> {
        Ok(match &self.folder {
            Some(folder) => Turn::Lock { _file: folder.lock()? },
            None => Turn::Lease { _lease: s3::Lease::take(&self.store)? },
        })
    }

    /// The local folder in which a writer makes its files, if not the system's.
    pub fn scratch_folder(&self) -> Option<std::path::PathBuf> {
        self.folder.as_ref().map(Folder::staging)
    }

    /// Puts a finished file into the staging folder, and says how it is to replace `path`.
    pub async fn stage(&self, file: &TempPath, staged: String, path: String) -> Result<Move> {
        let replaces = match &self.folder {
            Some(folder) => folder.stage(file, &staged).map(|()| None)?,
            None => {
                s3::upload(&self.store, std::fs::File::open(file)?, &staged).await?;
                optional(self.store.head(&path.as_str().into()).await)?.and_then(|found| found.e_tag)
            }
        };
        Ok(Move { path, staged: Some(staged), replaces })
    }

    /// Returns whether it was committed. It is not if another writer has committed since `base`.
    pub async fn commit(&self, manifest: &Manifest, base: Option<UpdateVersion>) -> Result<bool> {
        let bytes = serde_json::to_vec(manifest)?;
        if let Some(folder) = &self.folder {
            return folder.commit(&bytes).map(|()| true);
        }
        // A request that is repeated, as its answer was lost, is refused though it has worked.
        Ok(s3::swap(&*self.store, layout::MANIFEST, base, bytes.into()).await?.is_some()
            || self.manifest().await?.is_some_and(|(found, _)| found.writer == manifest.writer))
    }

    /// Does a commit's moves, and deletes what killed writers left. Doing it again changes nothing.
    pub fn finish(&self, manifest: &Manifest) -> Result<()> {
        let present = match &self.folder {
            Some(folder) => folder.staged()?,
            None => self.list(layout::STAGING)?,
        };
        let is_due = |step: &&Move| step.staged.as_ref().is_none_or(|staged| present.contains(staged));
        let apply = async |step: &Move| match (&self.folder, &step.staged) {
            (_, None) => self.delete(&step.path).await,
            (Some(folder), Some(staged)) => folder.rename(staged, &step.path),
            (None, Some(staged)) => s3::rename(&*self.store, staged, &step.path, step.replaces.clone()).await,
        };
        // `runs` comes last, so that another engine that sees a new run there finds all of its rows.
        let (last, first): (Vec<_>, Vec<_>) =
            manifest.moves.iter().filter(is_due).partition(|step| step.path.starts_with("runs/"));
        for steps in [first, last] {
            block_on(futures::stream::iter(steps).map(Ok).try_for_each_concurrent(REQUESTS_AT_ONCE, &apply))?;
        }
        let is_moved = |path: &String| manifest.moves.iter().any(|step| step.staged.as_ref() == Some(path));
        // Only a later revision's files could still be committed, by a writer that has taken over from us.
        let is_of_later_revision = |path: &String| {
            let revision = path.rsplit('/').next().and_then(|name| name.split('-').next()?.parse::<u64>().ok());
            self.folder.is_none() && revision.is_some_and(|revision| revision > manifest.revision)
        };
        let mut abandoned = present.iter().filter(|path| !is_moved(path) && !is_of_later_revision(path));
        abandoned.try_for_each(|path| block_on(self.delete(path)))
    }

    async fn delete(&self, path: &str) -> Result<()> {
        optional(self.store.delete(&path.into()).await).map(drop)
    }
}

/// A new file with the permissions of an ordinary one, in `folder` or else the system's temporary folder.
pub fn scratch_file(folder: Option<&LocalPath>) -> Result<NamedTempFile> {
    Ok(match folder {
        Some(folder) => crate::model::staging::create(folder)?,
        None => NamedTempFile::new()?,
    })
}

pub fn optional<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some).map_err(brief),
    }
}

/// Each of its causes repeats the next, and only the last says what happened.
pub fn brief(error: object_store::Error) -> anyhow::Error {
    let cause = anyhow::Error::new(error).root_cause().to_string();
    let field = |tag: &str| Some(cause.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0);
    match field("Code").zip(field("Message")) {
        Some((code, message)) => anyhow!("S3 answered {code}: {message}"),
        None => anyhow!(cause),
    }
}

pub fn random() -> u64 {
    std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id())
}
