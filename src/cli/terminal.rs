//! Messages on standard error. Names in them are anyone's text.

use std::io::Write;

use crate::measure::Failed;
use crate::model::{describe_error, printable};

pub fn note(message: &str) {
    // With nowhere to say it, there is nothing to do about a failure.
    let _ = writeln!(std::io::stderr(), "{}", printable(message));
}

/// Sends this program's own log to standard error. Without `--verbose` there is none.
pub fn start_log(verbosity: u8) {
    let levels = [log::LevelFilter::Off, log::LevelFilter::Info, log::LevelFilter::Debug];
    let start = std::time::Instant::now();
    // The only failure is a logger that is set already.
    let _ = env_logger::Builder::new()
        .filter_module(env!("CARGO_CRATE_NAME"), levels[usize::from(verbosity.min(2))])
        .format(move |out, record| {
            writeln!(out, "[{:8.3}] {}", start.elapsed().as_secs_f64(), printable(&record.args().to_string()))
        })
        .try_init();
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
