//! A `.gcda.imports` file, from Google's branch of GCC 4: pairs of lines, a source file and its gcda.

use anyhow::{Result, ensure};
use itertools::Itertools;

/// The pairs of all `files`, with each source once, in the order first seen.
pub fn unite<'a>(files: impl IntoIterator<Item = &'a str>) -> Result<String> {
    let mut pairs: Vec<(&str, &str)> = Vec::new();
    for file in files {
        let lines = file.trim_start_matches('\u{feff}').split(['\r', '\n']).map(str::trim);
        let lines = lines.filter(|line| !line.is_empty()).collect_vec();
        ensure!(lines.len().is_multiple_of(2), "its last source file has no line for its gcda");
        pairs.extend(lines.into_iter().tuples::<(_, _)>());
    }
    Ok(pairs.into_iter().unique_by(|pair| pair.0).map(|(source, gcda)| format!("{source}\n{gcda}\n")).collect())
}
