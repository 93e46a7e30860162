//! Tells apart the profile formats that are JSON, and decodes them.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    V8,
    V8Heap,
    Dhat,
    Speedscope,
    Firefox,
}

/// Whether a text starts like one of the formats. Which one it is may show only at its end, as keys have no order.
pub fn recognises(lines: &[String]) -> bool {
    const KEYS: &str = "nodes head samples timeDeltas profiles shared exporter meta libs threads profile traceEvents ph dhatFileVersion";
    let has_key = |line: &String| KEYS.split(' ').any(|key| line.contains(&format!("\"{key}\"")));
    let start = lines.iter().map(|line| line.trim_start()).find(|line| !line.is_empty());
    let opens = |line: &str| matches!(line.as_bytes(), [b'{' | b'['] | [b'{', b'"' | b' ', ..] | [b'[', b'{', ..]);
    start.is_some_and(opens) && lines.iter().any(has_key)
}

pub fn dialect(text: &str) -> Result<Dialect> {
    const TRACE: &str =
        "is a Chrome trace, not a CPU profile; record one with `node --cpu-prof` or `console.profile()`";
    if text.trim_start().starts_with('[') {
        bail!(if text.contains("\"ph\"") { TRACE } else { "is not a profile, but a JSON list" });
    }
    let keys: crate::model::Map<String, IgnoredAny> = decode(text, "JSON file")?;
    let has = |key: &str| keys.contains_key(key);
    Ok(match () {
        () if has("dhatFileVersion") => Dialect::Dhat,
        () if has("head") && text.contains("\"selfSize\"") => Dialect::V8Heap,
        () if has("snapshot") && has("edges") => {
            bail!("is a heap snapshot, not a profile; record one with `node --heap-prof`")
        }
        () if has("head") || (has("nodes") && has("startTime")) => Dialect::V8,
        () if has("profiles") && has("shared") => Dialect::Speedscope,
        () if has("profile") || (has("meta") && has("threads")) => Dialect::Firefox,
        () if has("traceEvents") => bail!(TRACE),
        () => bail!("is not a profile: this JSON is neither V8's, DHAT's, speedscope's nor the Firefox Profiler's"),
    })
}

/// `what` names the format in an error.
pub fn decode<T: DeserializeOwned>(text: &str, what: &str) -> Result<T> {
    serde_json::from_str(text).with_context(|| format!("is a damaged or incomplete {what}"))
}

/// The nodes of the tree under the key `head` of a valid text, each with the position of its parent among them.
///
/// A node has its `children` inside it, so the text nests as deep as the deepest stack. serde would need as deep a
/// recursion, so each node is cut out and decoded apart.
pub fn decode_tree<T: DeserializeOwned>(text: &str, what: &str) -> Result<Vec<(Option<usize>, T)>> {
    #[derive(Clone, Copy)]
    enum Open {
        Document,
        Node(usize),
        ChildrenOf(usize),
        Other,
    }
    // Each node's own text, in which `0` stands for a child.
    let mut nodes: Vec<(Option<usize>, String)> = Vec::new();
    let (mut open, mut key, mut copied_to, mut at) = (Vec::new(), "", 0, 0);
    while let Some(&byte) = text.as_bytes().get(at) {
        match (byte, open.last().copied()) {
            (b'"', _) => {
                let start = at + 1;
                at = start;
                while let Some(&byte) = text.as_bytes().get(at).filter(|&&byte| byte != b'"') {
                    at += 1 + usize::from(byte == b'\\');
                }
                key = text.get(start..at).unwrap_or_default();
            }
            (b'{', None) => open.push(Open::Document),
            (b'{', Some(Open::Document)) if key == "head" => {
                open.push(Open::Node(nodes.len()));
                nodes.push((None, String::new()));
                copied_to = at;
            }
            (b'{', Some(Open::ChildrenOf(parent))) => {
                nodes[parent].1.extend([&text[copied_to..at], "0"]);
                open.push(Open::Node(nodes.len()));
                nodes.push((Some(parent), String::new()));
                copied_to = at;
            }
            (b'[', Some(Open::Node(node))) if key == "children" => open.push(Open::ChildrenOf(node)),
            (b'{' | b'[', _) => open.push(Open::Other),
            (b'}' | b']', _) => {
                if let Some(Open::Node(node)) = open.pop() {
                    nodes[node].1.push_str(&text[copied_to..=at]);
                    copied_to = at + 1;
                }
            }
            _ => {}
        }
        at += 1;
    }
    nodes.into_iter().map(|(parent, own)| Ok((parent, decode(&own, what)?))).collect()
}

/// A process or thread id, which some writers quote.
#[derive(Deserialize)]
#[serde(untagged)]
pub enum TaskId {
    Number(i64),
    Text(String),
}

impl TaskId {
    /// samply appends `.1` to an id that it has used before.
    pub fn number(&self) -> Option<i32> {
        match self {
            Self::Number(number) => (*number).try_into().ok(),
            Self::Text(text) => text.split('.').next()?.parse().ok(),
        }
    }
}
