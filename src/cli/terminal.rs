//! Messages on standard error. Names in them are anyone's text.

use std::io::Write;

use crate::measure::Failed;
use crate::model::printable;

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
    let mut causes: Vec<String> = Vec::new();
    for cause in error.chain() {
        causes.push(cause.to_string());
        // Its own cause only says the same again, with a number.
        if cause.is::<rusqlite::Error>() {
            break;
        }
    }
    note(&format!("pipa-db: {}", causes.join(": ").replace('\n', " ")));
}
