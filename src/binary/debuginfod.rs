//! Fetches binaries and debug files by build-id, sharing the cache of elfutils' client.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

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
        let config = ureq::Agent::config_builder()
            .timeout_resolve(timeout)
            .timeout_connect(timeout)
            .timeout_recv_response(timeout)
            .timeout_recv_body(timeout.map(|timeout| timeout * TIMEOUTS_PER_DOWNLOAD))
            .user_agent(concat!("pipa-db/", env!("CARGO_PKG_VERSION")));
        Ok(Self {
            // The variable may also hold directives, such as `ima:enforcing`.
            servers: urls
                .split_whitespace()
                .filter(|url| url.contains("://"))
                .map(|url| url.trim_end_matches('/').to_owned())
                .collect(),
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
            let error = match self.agent.get(format!("{server}/buildid/{id}/{name}")).call() {
                Ok(response) => match save(response.into_body().into_reader(), id, path_of(id)) {
                    Ok(path) => return Some(path),
                    Err(error) => error,
                },
                Err(ureq::Error::StatusCode(404)) => continue,
                Err(error) => error.into(),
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
}

/// Whether the server failed to answer. One that sent an error status or the wrong file is still asked for other
/// build-ids.
fn is_silence(error: &anyhow::Error) -> bool {
    let of_download = error.downcast_ref::<std::io::Error>().and_then(|error| error.get_ref()?.downcast_ref());
    error.downcast_ref().or(of_download).is_some_and(|error| !matches!(error, ureq::Error::StatusCode(_)))
}

/// Only a whole file with the right id enters the cache.
fn save(body: impl Read, id: &BuildId, path: PathBuf) -> Result<PathBuf> {
    let folder = path.parent().context("the cache has no folder")?;
    std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
    let mut download = tempfile::NamedTempFile::new_in(folder)?;
    let size = std::io::copy(&mut body.take(limits::UNPACKED_BINARY + 1), &mut download)?;
    ensure!(size <= limits::UNPACKED_BINARY, "the file is {}", super::files::too_large(limits::UNPACKED_BINARY));
    let sent = Elf::open(download.path()).context("the server's answer")?.id;
    ensure!(sent.is_some_and(|sent| id.matches(&sent)), "the server sent a file with another build-id");
    download.persist(&path)?;
    Ok(path)
}
