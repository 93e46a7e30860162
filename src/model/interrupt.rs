//! Ctrl-C. A job that writes looks at it, so that it can stop with its transaction undone.

use std::sync::{LazyLock, PoisonError, RwLock};

use anyhow::Result;

use super::Cancellation;

static NEXT_PRESS: LazyLock<RwLock<Cancellation>> = LazyLock::new(RwLock::default);

/// What Ctrl-C cancels, for the command line to give to a query.
pub fn cancellation() -> Cancellation {
    NEXT_PRESS.read().unwrap_or_else(PoisonError::into_inner).clone()
}

/// Returns whether it was raised already.
pub fn raise() -> bool {
    let was_raised = is_raised();
    cancellation().cancel();
    was_raised
}

/// Lets later work go on. What was cancelled stays so.
pub fn clear() {
    *NEXT_PRESS.write().unwrap_or_else(PoisonError::into_inner) = Cancellation::default();
}

pub fn is_raised() -> bool {
    cancellation().is_cancelled()
}

pub fn check() -> Result<()> {
    cancellation().check()
}
