//! Fetches binaries and debug files by build-id, sharing the cache of elfutils' client.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ureq::tls::{RootCerts, TlsConfig};

use super::Elf;
use crate::model::{BuildId, Map, limits};

const DEFAULT_TIMEOUT_SECONDS: i32 = 90;
/// A whole download may take this many time-outs.
const TIMEOUTS_PER_DOWNLOAD: u32 = 20;

#[derive(Clone, Copy)]
pub enum Artifact {
    Executable,
    DebugInfo,
}

pub struct Client {
    servers: Vec<String>,
    cache: PathBuf,
    agent: ureq::Agent,
    headers: Vec<(String, String)>,
    most_bytes: u64,
    /// Servers that did not answer, and why. They are not asked again.
    failed: Mutex<Map<String, String>>,
}

impl Client {
    pub fn from_environment() -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.trim().is_empty());
        let urls = variable("DEBUGINFOD_URLS").context("--debuginfod needs a server in DEBUGINFOD_URLS")?;
        let in_user_cache = || {
            let caches =
                variable("XDG_CACHE_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cache")))?;
            Some(caches.join("debuginfod_client"))
        };
        let cache = variable("DEBUGINFOD_CACHE_PATH").map(PathBuf::from).or_else(in_user_cache);
        let seconds =
            variable("DEBUGINFOD_TIMEOUT").and_then(|seconds| seconds.parse().ok()).unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        let timeout = (seconds > 0).then(|| Duration::from_secs(seconds.unsigned_abs().into()));
        let stated_time = variable("DEBUGINFOD_MAXTIME").and_then(|seconds| seconds.parse().ok());
        let stated_time =
            stated_time.filter(|seconds| *seconds > 0).map(|seconds: u32| Duration::from_secs(seconds.into()));
        let config = ureq::Agent::config_builder()
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_recv_body(stated_time.or(timeout.map(|timeout| timeout * TIMEOUTS_PER_DOWNLOAD)))
            .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
            .user_agent(concat!("pipa-db/", env!("CARGO_PKG_VERSION")));
        let most_bytes =
            variable("DEBUGINFOD_MAXSIZE").and_then(|bytes| bytes.trim().parse().ok()).filter(|bytes| *bytes > 0);
        let listed = variable("DEBUGINFOD_HEADERS_FILE").map(|path| std::fs::read_to_string(&path).context(path));
        let listed = listed.transpose()?.unwrap_or_default();
        let header = |(name, value): (&str, &str)| (name.trim().to_owned(), value.trim().to_owned());
        let headers = listed.lines().filter_map(|line| line.split_once(':')).map(header);
        let with_scheme = |url: &str| if url.contains("://") { url.to_owned() } else { format!("http://{url}") };
        Ok(Self {
            // The variable may also hold directives, such as `ima:enforcing`.
            servers: urls.split_whitespace().filter(|url| !url.starts_with("ima:")).map(with_scheme).collect(),
            headers: headers
                .chain(most_bytes.map(|bytes: u64| ("X-DEBUGINFOD-MAXSIZE".to_owned(), bytes.to_string())))
                .collect(),
            most_bytes: most_bytes.unwrap_or(u64::MAX).min(limits::UNPACKED_BINARY),
            cache: cache.context("--debuginfod needs a cache folder in DEBUGINFOD_CACHE_PATH")?,
            agent: config.build().into(),
            failed: Mutex::default(),
        })
    }

    /// Returns the file's path in the cache, downloading it if needed. Server failures are added to `problems`.
    pub fn fetch(&self, id: &BuildId, artifact: Artifact, problems: &mut Vec<String>) -> Option<PathBuf> {
        let name = match artifact {
            Artifact::Executable => "executable",
            Artifact::DebugInfo => "debuginfo",
        };
        let path_of = |id: &BuildId| self.cache.join(id.to_string()).join(name);
        let ids = id.spellings();
        // elfutils marks a miss with an empty file.
        if let Some(cached) =
            ids.iter().map(path_of).find(|path| path.metadata().is_ok_and(|metadata| metadata.len() > 0))
        {
            return Some(cached);
        }
        for (server, id) in self.servers.iter().flat_map(|server| ids.iter().map(move |id| (server, id))) {
            let failure = self.failed.lock().ok()?.get(server).cloned();
            if let Some(failure) = failure {
                problems.push(failure);
                continue;
            }
            let url = format!("{}/buildid/{id}/{name}", server.strip_suffix('/').unwrap_or(server));
            let error =
                match self.open(&url).and_then(|body| body.map(|body| self.save(body, id, path_of(id))).transpose()) {
                    Ok(Some(path)) => return Some(path),
                    Ok(None) => continue,
                    Err(error) => error,
                };
            // The message names only the host, because the URL may hold a password.
            let host = url::Url::parse(server).ok().and_then(|url| Some(url.host_str()?.to_owned()));
            let failure = format!("the debuginfod server {} failed: {error:#}", host.unwrap_or_default());
            if is_silence(&error) {
                self.failed.lock().ok()?.insert(server.clone(), failure.clone());
            }
            problems.push(failure);
        }
        None
    }

    /// `None` if the server lacks the file.
    fn open(&self, url: &str) -> Result<Option<Box<dyn Read>>> {
        if url.starts_with("file://") {
            let path = url::Url::parse(url)?.to_file_path().ok().context("a file URL is file:///FOLDER")?;
            return Ok(if path.exists() { Some(Box::new(super::files::open_regular(&path)?)) } else { None });
        }
        match self.headers.iter().fold(self.agent.get(url), |request, (name, value)| request.header(name, value)).call()
        {
            Err(ureq::Error::StatusCode(404)) => Ok(None),
            answer => Ok(Some(Box::new(answer?.into_body().into_reader()))),
        }
    }

    /// Only a whole file with the right id enters the cache.
    fn save(&self, body: impl Read, id: &BuildId, path: PathBuf) -> Result<PathBuf> {
        let folder = path.parent().context("the cache has no folder")?;
        std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        let mut download = tempfile::NamedTempFile::new_in(folder)?;
        let size = std::io::copy(&mut body.take(self.most_bytes + 1), &mut download)?;
        ensure!(size <= self.most_bytes, "the file is larger than the limit of {} bytes", self.most_bytes);
        let sent = Elf::open(download.path()).context("the server's answer")?.id;
        ensure!(sent.is_some_and(|sent| id.matches(&sent)), "the server sent a file with another build-id");
        download.persist(&path)?;
        Ok(path)
    }
}

/// Whether the server failed to answer. One that sent an error status or the wrong file is still asked for other
/// build-ids.
fn is_silence(error: &anyhow::Error) -> bool {
    let of_download = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
    error.downcast_ref().or(of_download).is_some_and(|error| !matches!(error, ureq::Error::StatusCode(_)))
}
