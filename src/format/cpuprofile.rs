//! V8's `.cpuprofile`: a call tree, and the node that each sample ended in.

use anyhow::{Result, ensure};
use serde::Deserialize;

use super::json;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    #[serde(default)]
    pub nodes: Vec<Node>,
    head: Option<NestedNode>,
    /// Node ids.
    #[serde(default)]
    pub samples: Vec<i64>,
    /// Microseconds since the sample before.
    #[serde(default)]
    pub time_deltas: Vec<f64>,
    #[serde(default)]
    timestamps: Vec<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Node {
    pub id: i64,
    pub call_frame: CallFrame,
    pub parent: Option<i64>,
    #[serde(default)]
    pub children: Vec<i64>,
    #[serde(default)]
    pub position_ticks: Vec<LineTicks>,
}

/// A function, and where it starts. Lines and columns count from 0, and are -1 if unknown.
#[derive(Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
pub struct CallFrame {
    pub function_name: String,
    #[serde(default)]
    pub url: String,
    pub line_number: Option<i64>,
    pub column_number: Option<i64>,
}

/// How many of a node's samples fell on a line, which counts from 1.
#[derive(Deserialize)]
pub struct LineTicks {
    pub line: i64,
    pub ticks: u32,
}

/// A node of the old layout, whose lines and columns count from 1.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct NestedNode {
    id: i64,
    function_name: String,
    #[serde(default)]
    url: String,
    line_number: Option<i64>,
    column_number: Option<i64>,
    #[serde(default)]
    children: Vec<NestedNode>,
}

impl Profile {
    /// Reads either layout as the newer one.
    pub fn parse(text: &str) -> Result<Self> {
        let mut profile: Self = json::decode(text, "V8 profile")?;
        let mut nested = Vec::from_iter(profile.head.take().map(|head| (None, head)));
        while let Some((parent, node)) = nested.pop() {
            let NestedNode { id, function_name, url, line_number, column_number, children } = node;
            let [line_number, column_number] = [line_number, column_number].map(|number| number?.checked_sub(1));
            let call_frame = CallFrame { function_name, url, line_number, column_number };
            profile.nodes.push(Node { id, call_frame, parent, children: Vec::new(), position_ticks: Vec::new() });
            nested.extend(children.into_iter().map(|child| (Some(id), child)));
        }
        if profile.time_deltas.is_empty() {
            // Some writers put the time of the start before those of the samples.
            let start = profile.timestamps.first().filter(|_| profile.timestamps.len() == profile.samples.len());
            let times = start.into_iter().chain(&profile.timestamps);
            profile.time_deltas = times.clone().zip(times.skip(1)).map(|(before, now)| now - before).collect();
        }
        let (samples, times) = (profile.samples.len(), profile.time_deltas.len());
        ensure!(samples == times, "is a damaged V8 profile: it has {samples} samples and {times} times");
        Ok(profile)
    }
}
