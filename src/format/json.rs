//! Tells apart the profile formats that are JSON, and decodes them.

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    V8,
    Speedscope,
    Firefox,
}

/// Whether a text starts like one of the formats. Which one it is may show only at its end, as keys have no order.
pub fn recognises(lines: &[String]) -> bool {
    const KEYS: &str =
        "nodes head samples timeDeltas profiles shared exporter meta libs threads profile traceEvents ph";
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
        () if has("head") || (has("nodes") && has("startTime")) => Dialect::V8,
        () if has("profiles") && has("shared") => Dialect::Speedscope,
        () if has("profile") || (has("meta") && has("threads")) => Dialect::Firefox,
        () if has("traceEvents") => bail!(TRACE),
        () => bail!("is not a profile: this JSON is neither V8's, speedscope's nor the Firefox Profiler's"),
    })
}

/// `what` names the format in an error.
pub fn decode<T: DeserializeOwned>(text: &str, what: &str) -> Result<T> {
    serde_json::from_str(text).with_context(|| format!("is a damaged or incomplete {what}"))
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
