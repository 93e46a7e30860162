//! Ctrl-C as a flag that long work looks at, so that it can stop with its transaction undone.

use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

static RAISED: AtomicBool = AtomicBool::new(false);

/// Returns whether it was raised already.
pub fn raise() -> bool {
    RAISED.swap(true, Ordering::Relaxed)
}

pub fn clear() {
    RAISED.store(false, Ordering::Relaxed);
}

pub fn is_raised() -> bool {
    RAISED.load(Ordering::Relaxed)
}

pub fn check() -> Result<()> {
    ensure!(!is_raised(), "interrupted");
    Ok(())
}
