//! Messages on standard error. Names in them are anyone's text.

use std::io::Write;

use crate::measure::Failed;
use crate::model::{describe_error, printable};

pub fn note(message: &str) {
    // With nowhere to say it, there is nothing to do about a failure.
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}

pub fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

pub fn error(error: &anyhow::Error) {
    if let Some(failed) = error.downcast_ref::<Failed>() {
        failed.output.lines().for_each(|line| note(&line.replace('\t', "    ")));
    }
    note(&format!("pipa-db: {}", describe_error(error)));
}
