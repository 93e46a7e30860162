//! What simpleperf adds to a perf.data file.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub show_art_frames: bool,
    pub proguard_mapping_files: Vec<PathBuf>,
}
