//! V8's `.cpuprofile` and `.heapprofile`: a call tree, and the node that each sample ended in.

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde::de::IgnoredAny;

use super::json;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Profile {
    #[serde(default)]
    pub nodes: Vec<Node>,
    head: Option<IgnoredAny>,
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
    /// In a heap profile, the bytes that this node allocated.
    #[serde(default)]
    pub self_size: f64,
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
}

#[derive(Deserialize)]
pub struct HeapProfile {
    #[serde(skip)]
    pub nodes: Vec<Node>,
    #[serde(default)]
    pub samples: Vec<HeapSample>,
}

#[derive(Deserialize)]
pub struct HeapSample {
    /// The bytes that the sample stands for.
    pub size: f64,
}

impl HeapProfile {
    pub fn parse(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct HeapNode {
            call_frame: CallFrame,
            self_size: f64,
        }
        const WHAT: &str = "V8 heap profile";
        let mut profile: Self = json::decode(text, WHAT)?;
        // Older versions give nodes no ids.
        for (id, (parent, HeapNode { call_frame, self_size })) in (0..).zip(json::decode_tree(text, WHAT)?) {
            let (parent, children, position_ticks) = (parent.map(|parent| parent as i64), Vec::new(), Vec::new());
            profile.nodes.push(Node { id, call_frame, parent, children, position_ticks, self_size });
        }
        Ok(profile)
    }
}

impl Profile {
    /// Reads either layout as the newer one.
    pub fn parse(text: &str) -> Result<Self> {
        const WHAT: &str = "V8 profile";
        let mut profile: Self = json::decode(text, WHAT)?;
        let nested: Vec<(_, NestedNode)> =
            if profile.head.is_some() { json::decode_tree(text, WHAT)? } else { Vec::new() };
        let ids: Vec<i64> = nested.iter().map(|(_, node)| node.id).collect();
        for (parent, NestedNode { id, function_name, url, line_number, column_number }) in nested {
            let [line_number, column_number] = [line_number, column_number].map(|number| number?.checked_sub(1));
            let call_frame = CallFrame { function_name, url, line_number, column_number };
            let (parent, children, position_ticks) = (parent.map(|parent| ids[parent]), Vec::new(), Vec::new());
            profile.nodes.push(Node { id, call_frame, parent, children, position_ticks, self_size: 0.0 });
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
