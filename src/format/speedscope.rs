//! speedscope's JSON: shared frames, and a profile for each thread.

use anyhow::{Result, bail};
use serde::Deserialize;

use super::json;

#[derive(Deserialize)]
pub struct File {
    pub shared: Shared,
    pub profiles: Vec<Profile>,
}

#[derive(Deserialize)]
pub struct Shared {
    pub frames: Vec<Frame>,
}

#[derive(Deserialize)]
pub struct Frame {
    pub name: String,
    pub file: Option<String>,
    pub line: Option<i64>,
    pub col: Option<i64>,
}

/// It has either `samples` and `weights`, or `events`.
#[derive(Deserialize)]
pub struct Profile {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    pub name: String,
    pub unit: Unit,
    /// Stacks of positions among the frames, outermost first.
    #[serde(default)]
    pub samples: Vec<Box<[u32]>>,
    #[serde(default)]
    pub weights: Vec<f64>,
    #[serde(default)]
    pub events: Vec<Step>,
}

#[derive(Clone, Copy, Deserialize, PartialEq, Eq)]
#[serde(rename_all = "lowercase")]
pub enum Unit {
    None,
    Bytes,
    Nanoseconds,
    Microseconds,
    Milliseconds,
    Seconds,
}

impl Unit {
    /// `None` unless it is a unit of time.
    pub fn nanoseconds(self) -> Option<f64> {
        match self {
            Self::None | Self::Bytes => None,
            Self::Nanoseconds => Some(1.0),
            Self::Microseconds => Some(1e3),
            Self::Milliseconds => Some(1e6),
            Self::Seconds => Some(1e9),
        }
    }
}

#[derive(Deserialize)]
pub struct Step {
    #[serde(rename = "type")]
    pub action: Action,
    pub at: f64,
    pub frame: u32,
}

#[derive(Deserialize)]
pub enum Action {
    #[serde(rename = "O")]
    Open,
    #[serde(rename = "C")]
    Close,
}

impl File {
    pub fn parse(text: &str) -> Result<Self> {
        let file: Self = json::decode(text, "speedscope profile")?;
        for Profile { kind, samples, weights, .. } in &file.profiles {
            if !matches!(kind.as_str(), "sampled" | "evented") {
                bail!("has a speedscope profile of the unknown type {kind}");
            } else if samples.len() != weights.len() {
                bail!("is a damaged speedscope profile: {} samples have {} weights", samples.len(), weights.len());
            }
        }
        Ok(file)
    }
}
