//! A folder or S3 prefix of Parquet files, which many exporters and readers use at once.

mod folder;
pub mod layout;
pub mod parquet;
mod s3;
mod table;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use folder::Folder;
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, UpdateVersion};
use serde::{Deserialize, Serialize};
pub use table::Table;

use super::block_on;

/// A whole file that has no name in the dataset yet.
pub type Staged = tempfile::NamedTempFile;

#[derive(Debug)]
pub struct Dataset {
    /// As the user wrote it.
    location: String,
    store: Arc<dyn ObjectStore>,
    /// `None` on S3. `object_store` cannot swap a local file conditionally, and stages files where Trino would read them.
    folder: Option<Folder>,
    /// The format version when it was opened.
    version: u64,
}

/// A file as it was read, to be replaced only if it is still that.
pub struct Found {
    pub bytes: Vec<u8>,
    version: UpdateVersion,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    format: String,
    version: u64,
}

impl Dataset {
    pub fn open(location: &str) -> Result<Self> {
        let open = || {
            let mut dataset = Self::connect(location, false)?;
            ensure!(dataset.is_marked()?, "is not a dataset; `pipa-db export --format parquet` makes one");
            Ok(dataset)
        };
        open().with_context(|| location.to_owned())
    }

    /// Makes one only where there is nothing else.
    pub fn open_or_create(location: &str) -> Result<Self> {
        let open = || {
            let mut dataset = Self::connect(location, true)?;
            // In this order, since another exporter writes the marker before its other files.
            let is_vacant = dataset.is_vacant()?;
            while !dataset.is_marked()? {
                ensure!(is_vacant, "holds other files, and is not a dataset; export into a new or empty folder");
                dataset.mark(None)?;
            }
            dataset.folder.iter().for_each(Folder::sweep);
            Ok(dataset)
        };
        open().with_context(|| location.to_owned())
    }

    fn connect(location: &str, create: bool) -> Result<Self> {
        let (store, folder) = match location.split_once("://") {
            Some(("s3" | "s3a", path)) => (s3::connect(path)?, None),
            Some((scheme, _)) if scheme != "file" => bail!("a dataset is a folder, or s3://BUCKET/PREFIX"),
            file => {
                let folder = Folder::open(file.map_or(location, |(_, path)| path).as_ref(), create)?;
                (folder.store()?, Some(folder))
            }
        };
        Ok(Self { location: location.to_owned(), store, folder, version: layout::FORMAT_VERSION })
    }

    pub fn uri(&self) -> String {
        self.folder.as_ref().map_or_else(|| self.location.clone(), Folder::uri)
    }

    pub fn is_older(&self) -> bool {
        self.version < layout::FORMAT_VERSION
    }

    /// Says that the dataset is of this format. Call it once its files are.
    pub fn mark_as_current(&mut self) -> Result<()> {
        self.mark(self.read(layout::MARKER)?.as_ref())?;
        self.is_marked().map(drop)
    }

    fn mark(&self, expected: Option<&Found>) -> Result<bool> {
        let marker = Marker { format: layout::FORMAT.to_owned(), version: layout::FORMAT_VERSION };
        self.swap(layout::MARKER, expected, serde_json::to_vec(&marker)?)
    }

    fn is_marked(&mut self) -> Result<bool> {
        let Some(found) = self.read(layout::MARKER)? else { return Ok(false) };
        let Marker { format, version } = serde_json::from_slice(&found.bytes).context(layout::MARKER)?;
        ensure!(format == layout::FORMAT, "is not a pipa-db dataset");
        let known = layout::FORMAT_VERSION;
        ensure!(
            version <= known,
            "has format version {version}, and this pipa-db reads up to {known}; upgrade pipa-db"
        );
        self.version = version;
        Ok(true)
    }

    fn is_vacant(&self) -> Result<bool> {
        let top = block_on(self.store.list_with_delimiter(None)).map_err(brief)?;
        let paths = top.common_prefixes.iter().chain(top.objects.iter().map(|object| &object.location));
        let is_harmless = |name: &str| name.starts_with('.') || [layout::PRIVATE, "lost+found"].contains(&name);
        Ok(paths.filter_map(Path::filename).all(is_harmless))
    }

    pub fn read(&self, path: &str) -> Result<Option<Found>> {
        let read = async {
            let file = self.store.get(&path.into()).await?;
            let version = UpdateVersion { e_tag: file.meta.e_tag.clone(), version: file.meta.version.clone() };
            Ok(Found { bytes: file.bytes().await?.into(), version })
        };
        optional(block_on(read))
    }

    pub fn has(&self, path: &str) -> Result<bool> {
        Ok(optional(block_on(self.store.head(&path.into())))?.is_some())
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        optional(block_on(self.store.delete(&path.into()))).map(drop)
    }

    /// Writes `bytes` if the file is still `expected`, or still absent. Returns whether it was.
    pub fn swap(&self, path: &str, expected: Option<&Found>, bytes: Vec<u8>) -> Result<bool> {
        match &self.folder {
            Some(folder) => folder.swap(path, expected.map(|found| found.bytes.as_slice()), &bytes),
            None => block_on(s3::swap(&*self.store, path, expected.map(|found| found.version.clone()), bytes)),
        }
    }

    pub fn stage(&self) -> Result<Staged> {
        self.folder.as_ref().map_or_else(|| Ok(Staged::new()?), Folder::stage)
    }

    /// Gives a staged file its name, in one step.
    pub fn publish(&self, file: Staged, path: &str) -> Result<()> {
        match &self.folder {
            Some(folder) => folder.publish(file, path),
            None => block_on(s3::upload(&self.store, file.reopen()?, path)),
        }
    }
}

fn optional<T>(outcome: object_store::Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some).map_err(brief),
    }
}

/// Each of its causes repeats the next, and only the last says what happened.
fn brief(error: object_store::Error) -> anyhow::Error {
    let cause = anyhow::Error::new(error).root_cause().to_string();
    let field = |tag: &str| Some(cause.split_once(&format!("<{tag}>"))?.1.split_once('<')?.0);
    match field("Code").zip(field("Message")) {
        Some((code, message)) => anyhow!("S3 answered {code}: {message}"),
        None => anyhow!(cause),
    }
}
