//! The JSON of valgrind's DHAT, which the Rust crate `dhat` writes too: totals for each stack that allocated.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::json;

#[derive(Deserialize)]
pub struct Profile {
    /// `heap`, `copy` or `ad-hoc`. The crate puts `rust-` in front.
    pub mode: String,
    #[serde(rename = "cmd")]
    pub command: Option<String>,
    pub pid: Option<i32>,
    #[serde(rename = "pps")]
    pub points: Vec<ProgramPoint>,
    /// Frames as valgrind prints them.
    #[serde(rename = "ftbl")]
    pub frames: Vec<String>,
}

#[derive(Deserialize)]
pub struct ProgramPoint {
    #[serde(rename = "tb")]
    pub total_bytes: i64,
    #[serde(rename = "tbk")]
    pub total_blocks: i64,
    /// When the whole heap was at its largest.
    #[serde(rename = "gb")]
    pub bytes_at_peak: Option<i64>,
    #[serde(rename = "gbk")]
    pub blocks_at_peak: Option<i64>,
    #[serde(rename = "eb")]
    pub bytes_at_end: Option<i64>,
    #[serde(rename = "rb")]
    pub bytes_read: Option<i64>,
    #[serde(rename = "wb")]
    pub bytes_written: Option<i64>,
    /// Positions among the frames, innermost first.
    #[serde(rename = "fs")]
    pub stack: Vec<usize>,
}

impl Profile {
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        struct Outline {
            #[serde(rename = "dhatFileVersion")]
            version: i64,
        }
        const WHAT: &str = "DHAT profile";
        let Outline { version } = json::decode(text, WHAT)?;
        ensure!(version == 2, "is a {WHAT} of version {version}, and this pipa-db reads version 2");
        json::decode(text, WHAT)
    }
}
