//! A dataset on S3, set up by the usual `AWS_` variables.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use bytes::Bytes;
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion};

use super::layout;
use super::storage::{brief, optional, random};
use crate::engine::datafusion::block_on;
use crate::model::interrupt;

const RETRIES: usize = 6;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK: u64 = 8 << 20;
const RENEWAL: Duration = Duration::from_secs(2);
/// A lease that has not been renewed for this long is a killed writer's.
const EXPIRY: Duration = Duration::from_secs(10);
const LONGEST_PAUSE_MS: u64 = 400;

/// `path` is `BUCKET/PREFIX`.
pub fn connect(path: &str) -> Result<Arc<dyn ObjectStore>> {
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    ensure!(!bucket.is_empty(), "names no bucket");
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
    // Plain HTTP is used only where the user's endpoint asks for it.
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_allow_http(true).with_retry(retry);
    Ok(Arc::new(PrefixStore::new(builder.build().map_err(brief)?, Path::parse(prefix)?)))
}

pub async fn read(store: &dyn ObjectStore, path: &str) -> Result<Option<(Bytes, UpdateVersion)>> {
    let read = async {
        let file = store.get(&path.into()).await?;
        let version = UpdateVersion { e_tag: file.meta.e_tag.clone(), version: file.meta.version.clone() };
        Ok((file.bytes().await?, version))
    };
    optional(read.await)
}

/// Writes `bytes` if the file is still `expected`, or still absent, and then gives its new version.
pub async fn swap(
    store: &dyn ObjectStore,
    path: &str,
    expected: Option<UpdateVersion>,
    bytes: Bytes,
) -> Result<Option<UpdateVersion>> {
    match store.put_opts(&path.into(), bytes.into(), expected.map_or(PutMode::Create, PutMode::Update).into()).await {
        Ok(written) => Ok(Some(written.into())),
        Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(None),
        Err(error) => Err(brief(error)),
    }
}

pub async fn upload(store: &Arc<dyn ObjectStore>, file: File, path: &str) -> Result<()> {
    let mut writer = BufWriter::new(Arc::clone(store), path.into());
    loop {
        let mut chunk = Vec::new();
        if (&file).take(CHUNK).read_to_end(&mut chunk)? == 0 {
            return Ok(tokio::io::AsyncWriteExt::shutdown(&mut writer).await?);
        }
        writer.put(chunk.into()).await.map_err(brief)?;
    }
}

/// Moves a staged file to `path`. If the file there no longer has the ETag `replaces`, another writer has done so.
pub async fn rename(store: &dyn ObjectStore, staged: &str, path: &str, replaces: Option<String>) -> Result<()> {
    let (from, to) = (Path::from(staged), Path::from(path));
    let Some(file) = optional(store.get(&from).await)? else { return Ok(()) };
    if file.meta.size <= CHUNK {
        let expected = replaces.map(|e_tag| UpdateVersion { e_tag: Some(e_tag), version: None });
        swap(store, path, expected, file.bytes().await.map_err(brief)?).await?;
    } else {
        // The server copies a large file by itself. That takes no condition, so it is tested just before.
        drop(file);
        if optional(store.head(&to).await)?.and_then(|found| found.e_tag) == replaces {
            optional(store.copy(&from, &to).await)?;
        }
    }
    optional(store.delete(&from).await).map(drop)
}

/// Makes writers take turns, so that none does its work twice. Nothing is lost if two hold it, as only one can commit.
pub struct Lease {
    /// Dropping the sender makes the thread give the lease back.
    holder: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Lease {
    pub fn take(store: &Arc<dyn ObjectStore>) -> Result<Self> {
        let store = Arc::clone(store);
        let (mut seen, mut since) = (Bytes::new(), Instant::now());
        // The file is empty while the lease is free. Its holder keeps changing it, so no two clocks need agree.
        let token = || Bytes::from(random().to_string());
        let mut version = loop {
            let (content, version) = block_on(read(&*store, layout::LOCK))?.unzip();
            let content = content.unwrap_or_default();
            if content != seen {
                (seen, since) = (content, Instant::now());
            }
            if (seen.is_empty() || since.elapsed() > EXPIRY)
                && let Some(version) = block_on(swap(&*store, layout::LOCK, version, token()))?
            {
                break version;
            }
            std::thread::sleep(Duration::from_millis(random() % LONGEST_PAUSE_MS));
            interrupt::check()?;
        };
        let (sender, is_over) = mpsc::channel();
        let thread = std::thread::spawn(move || {
            let write = |version: &UpdateVersion, content| {
                block_on(swap(&*store, layout::LOCK, Some(version.clone()), content)).ok().flatten()
            };
            while is_over.recv_timeout(RENEWAL) == Err(RecvTimeoutError::Timeout) {
                version = write(&version, token()).unwrap_or(version);
            }
            write(&version, Bytes::new());
        });
        Ok(Self { holder: Some((sender, thread)) })
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((sender, thread)) = self.holder.take() {
            drop(sender);
            // A lease that was not given back expires.
            let _ = thread.join();
        }
    }
}
