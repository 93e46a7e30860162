//! The rows of `stack_frames` come in any order.

use anyhow::{Result, ensure};

/// One stack's frames, each with its depth, as a list from the innermost.
pub fn in_order<T>(mut frames: Vec<(i64, T)>) -> Result<Vec<T>> {
    frames.sort_unstable_by_key(|&(depth, _)| depth);
    let is_whole = frames.iter().zip(0..).all(|(&(depth, _), expected)| depth == expected);
    ensure!(is_whole, "the database is damaged: a stack's frames do not follow each other; see `pipa-db check`");
    Ok(frames.into_iter().map(|(_, frame)| frame).collect())
}
