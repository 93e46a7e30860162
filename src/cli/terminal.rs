//! Messages on standard error. Names in them are anyone's text.

use std::io::Write;

use crate::model::printable;

pub fn note(message: &str) {
    // With nowhere to say it, there is nothing to do about a failure.
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}

pub fn warn(message: &str) {
    note(&format!("warning: {message}"));
}

pub fn error(error: &anyhow::Error) {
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
