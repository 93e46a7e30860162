//! Where the user says that binaries are.

use std::path::PathBuf;

use crate::model::BuildId;

#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// Trees that mirror the recorded paths.
    pub symfs: Vec<PathBuf>,
    /// Folders or archives, searched for any file with the right build-id.
    pub debug_dirs: Vec<PathBuf>,
    /// simpleperf's `binary_cache` folders.
    pub binary_caches: Vec<PathBuf>,
    /// The ids of recorded paths, for profiles that hold none.
    pub listed_ids: Vec<(BuildId, String)>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub debuginfod: bool,
}
