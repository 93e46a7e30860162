//! Where output goes. A file takes its name only when it is whole, so a failure leaves the old one.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tempfile::TempPath;

use super::pipe;
use crate::model::staging;

const BUFFER: usize = 64 << 10;
const SQLITE_MAGIC: &[u8; 16] = b"SQLite format 3\0";

/// Standard output, or a file that appears at the first `flush`.
pub struct Destination {
    writer: BufWriter<Box<dyn Write>>,
    is_terminal: bool,
    path: Option<PathBuf>,
    unnamed: Option<TempPath>,
}

impl Destination {
    /// No path, or `-`, is standard output.
    pub fn create(path: Option<&Path>) -> Result<Self> {
        match path.filter(|path| *path != Path::new("-")) {
            Some(path) => Self::file(path).with_context(|| path.display().to_string()),
            None if pipe::is_standard_output() => Ok(Self::with(pipe::SpoolingWriter, false)),
            None => Ok(Self::new(io::stdout())),
        }
    }

    pub fn is_terminal(&self) -> bool {
        self.is_terminal
    }

    fn new(writer: impl Write + IsTerminal + 'static) -> Self {
        let is_terminal = writer.is_terminal();
        Self::with(writer, is_terminal)
    }

    fn with(writer: impl Write + 'static, is_terminal: bool) -> Self {
        Self { writer: BufWriter::with_capacity(BUFFER, Box::new(writer)), is_terminal, path: None, unnamed: None }
    }

    fn file(path: &Path) -> Result<Self> {
        let existing = path.metadata().ok();
        let is_descriptor =
            ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|name| path.starts_with(name));
        if is_descriptor || existing.as_ref().is_some_and(|found| !found.is_file()) {
            return Ok(Self { path: Some(path.to_owned()), ..Self::new(File::options().append(true).open(path)?) });
        }
        // A link is followed, not replaced.
        let path = if existing.is_some() { path.canonicalize()? } else { std::path::absolute(path)? };
        let folder = path.parent().context("is not a file's name")?;
        ensure!(folder.is_dir(), "its folder does not exist");
        staging::sweep(folder);
        let (file, unnamed) = staging::create(folder)?.into_parts();
        if let Some(existing) = existing {
            ensure!(!is_database(&path)?, "is a database, and is not overwritten");
            file.set_permissions(existing.permissions())?;
        }
        Ok(Self { path: Some(path), unnamed: Some(unnamed), ..Self::new(file) })
    }

    fn named(&self, error: io::Error) -> io::Error {
        match &self.path {
            Some(path) => io::Error::new(error.kind(), format!("{}: {error}", path.display())),
            None => error,
        }
    }
}

impl Write for Destination {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.writer.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer.flush().map_err(|error| self.named(error))?;
        match (self.unnamed.take(), &self.path) {
            (Some(unnamed), Some(path)) => unnamed.persist(path).map_err(|failure| self.named(failure.error)),
            _ => Ok(()),
        }
    }
}

/// Told by content, which holds for every path that leads to the file.
fn is_database(path: &Path) -> io::Result<bool> {
    let mut start = Vec::new();
    // Asking for write access refuses a file that its owner has protected.
    File::options().read(true).write(true).open(path)?.take(SQLITE_MAGIC.len() as u64).read_to_end(&mut start)?;
    Ok(start == SQLITE_MAGIC)
}
