//! Writes to a dataset on S3, set up by the usual `AWS_` variables.

use std::fs::File;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use object_store::aws::AmazonS3Builder;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, PutMode, RetryConfig, UpdateVersion};

use super::brief;

const RETRIES: usize = 6;
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK: u64 = 8 << 20;

/// `path` is `BUCKET/PREFIX`.
pub fn connect(path: &str) -> Result<Arc<dyn ObjectStore>> {
    let (bucket, prefix) = path.split_once('/').unwrap_or((path, ""));
    ensure!(!bucket.is_empty(), "names no bucket");
    let retry = RetryConfig { max_retries: RETRIES, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
    // Plain HTTP is used only where the user's endpoint asks for it.
    let builder = AmazonS3Builder::from_env().with_bucket_name(bucket).with_allow_http(true).with_retry(retry);
    Ok(Arc::new(PrefixStore::new(builder.build().map_err(brief)?, Path::parse(prefix)?)))
}

pub async fn swap(
    store: &dyn ObjectStore,
    path: &str,
    expected: Option<UpdateVersion>,
    bytes: Vec<u8>,
) -> Result<bool> {
    match store.put_opts(&path.into(), bytes.into(), expected.map_or(PutMode::Create, PutMode::Update).into()).await {
        Ok(_) => Ok(true),
        Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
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
