//! Runs programs, for `record`, `ab` and `bisect`.
//!
//! Measuring two revisions has five parts, each with one job:
//!
//! - A [`workspace`] turns a revision into built files, and links those in several layouts.
//! - A [`harness`] lists a command's benchmarks, and reads their values. A plain command is the simplest harness.
//! - The [`executor`] runs a *round*, in which the base and the head run once each, and returns what the kernel counted.
//! - The [`schedule`] picks the next round, and says when enough is known.
//! - The judge, in `compare`, turns the rounds into one outcome.
//!
//! Samples only say where the time went, never whether it changed. They are taken in a few rounds at the end.

pub mod ab;
pub mod bisect;
mod confirm;
pub mod executor;
mod fixed_time;
pub mod harness;
mod parity;
pub mod project;
pub mod record;
pub mod schedule;
#[cfg(test)]
mod simulation;
mod store;
mod suite;
mod trial;
mod used;
mod workspace;

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

/// A build or a measured command ended in failure. It holds the end of what that printed.
#[derive(Debug)]
pub struct Failed {
    what: String,
    pub output: String,
}

impl Failed {
    const SHOWN_BYTES: u64 = 16 << 10;

    /// `logs` are the files that hold what it printed.
    fn error(what: String, logs: &[&Path]) -> anyhow::Error {
        let mut end = Vec::new();
        for log in logs {
            // The failure is worth telling even if its output cannot be read.
            let _ = std::fs::File::open(log).and_then(|mut file| {
                file.seek(SeekFrom::Start(
                    file.metadata()?.len().saturating_sub(Self::SHOWN_BYTES / logs.len() as u64),
                ))?;
                file.read_to_end(&mut end)
            });
        }
        // A command seldom says so when it fails for lack of room.
        let folder = logs.first().and_then(|log| log.parent());
        let full = folder.filter(|folder| rustix::fs::statvfs(*folder).is_ok_and(|disk| disk.f_bavail == 0));
        let what =
            full.map_or(what.clone(), |folder| format!("{what}, and the disk that holds {} is full", folder.display()));
        Self { what, output: String::from_utf8_lossy(&end).into_owned() }.into()
    }
}

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.what)
    }
}

impl std::error::Error for Failed {}
