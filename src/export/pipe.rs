//! Standard output as a pipe whose reader may stall, as a pager does.
//!
//! A command holds the database's read lock while it writes, and all writers would wait for the pager. So what the
//! reader does not take soon goes to a temporary file, and is handed over once the command has let go of the database.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::{FileExt, FileTypeExt};
use std::sync::{Mutex, MutexGuard, PoisonError};

const PATIENCE_MS: i32 = 200;
/// Past this, or on a full disk, the command waits for the reader after all.
const MOST_HELD: u64 = 8 << 30;

static PIPE: Mutex<Option<Pipe>> = Mutex::new(None);

struct Pipe {
    out: File,
    held: Option<Spool>,
}

struct Spool {
    file: File,
    unsent: std::ops::Range<u64>,
}

fn pipe() -> MutexGuard<'static, Option<Pipe>> {
    PIPE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs a command, and then sends what is left of its output. Returns the outcomes of both.
pub fn around<T>(command: impl FnOnce() -> T) -> (T, io::Result<()>) {
    let out = io::stdout().as_fd().try_clone_to_owned().map(File::from).ok();
    let is_pipe = |out: &File| out.metadata().is_ok_and(|it| it.file_type().is_fifo() || it.file_type().is_socket());
    *pipe() = out.filter(is_pipe).map(|out| Pipe { out, held: None });
    let outcome = command();
    (outcome, pipe().take().map_or(Ok(()), |mut pipe| pipe.send_held(true)))
}

pub fn is_standard_output() -> bool {
    pipe().is_some()
}

/// Writes to the pipe, and does not wait long for it.
pub struct SpoolingWriter;

impl Write for SpoolingWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        pipe().as_mut().map_or_else(|| io::stdout().write(bytes), |pipe| pipe.write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.send_held(false)?;
        if self.held.is_none() && has_room(&self.out, PATIENCE_MS) {
            return self.out.write(&bytes[..bytes.len().min(libc::PIPE_BUF)]);
        }
        self.hold(bytes).or_else(|_| self.send_held(true).and_then(|()| self.out.write(bytes)))
    }

    fn hold(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let held = match &mut self.held {
            Some(held) => held,
            None => self.held.insert(Spool { file: tempfile::tempfile()?, unsent: 0..0 }),
        };
        if held.unsent.end > MOST_HELD {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        held.file.write_all_at(bytes, held.unsent.end)?;
        held.unsent.end += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn send_held(&mut self, waits: bool) -> io::Result<()> {
        let Some(Spool { file, unsent }) = &mut self.held else { return Ok(()) };
        let mut piece = [0; libc::PIPE_BUF];
        while !unsent.is_empty() && (waits || has_room(&self.out, 0)) {
            let piece = &mut piece[..(unsent.end - unsent.start).min(libc::PIPE_BUF as u64) as usize];
            file.read_exact_at(piece, unsent.start)?;
            self.out.write_all(piece)?;
            unsent.start += piece.len() as u64;
        }
        if unsent.is_empty() {
            self.held = None;
        }
        Ok(())
    }
}

/// Whether a write of `PIPE_BUF` bytes would end at once. One to a closed pipe does, with its error.
fn has_room(out: &File, patience_ms: i32) -> bool {
    let mut wish = libc::pollfd { fd: out.as_raw_fd(), events: libc::POLLOUT, revents: 0 };
    // SAFETY: it is given one valid entry.
    unsafe { libc::poll(&mut wish, 1, patience_ms) > 0 }
}
