//! Runs programs under perf, for `record`, `ab` and `bisect`.

pub mod ab;
mod cache;
pub mod checkout;
mod group;
pub mod perf;
pub mod record;
mod round;
pub mod store;
mod usage;

pub use round::Program;

/// A build or a measured command ended in failure. It holds the end of what that printed.
#[derive(Debug)]
pub struct Failed {
    what: String,
    pub output: String,
}

impl Failed {
    const SHOWN_BYTES: u64 = 16 << 10;

    fn error(what: String, log: &std::path::Path) -> anyhow::Error {
        use std::io::{Read, Seek, SeekFrom};
        let mut end = Vec::new();
        // The failure is worth telling even if its output cannot be read.
        let _ = std::fs::File::open(log).and_then(|mut file| {
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(Self::SHOWN_BYTES)))?;
            file.read_to_end(&mut end)
        });
        Self { what, output: String::from_utf8_lossy(&end).into_owned() }.into()
    }
}

impl std::fmt::Display for Failed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.what)
    }
}

impl std::error::Error for Failed {}
