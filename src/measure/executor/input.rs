//! Standard input. Every run of both sides gets the same bytes.

use std::fs::File;
use std::io::{PipeWriter, Read, Seek, SeekFrom, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

/// A pipe on which nothing arrives for this long is taken to be one that the caller only left open.
const SILENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(2);
/// A command that stops reading early may be fed by something endless. So much more is kept, for a side that reads further.
const MOST_UNREAD: u64 = 64 << 20;
/// What a pipe holds at the least, so that the first write cannot block.
const FIRST_BYTES: usize = 4096;

/// What the measured command reads.
#[derive(Clone, Default)]
pub enum StandardInput {
    #[default]
    Empty,
    /// A file, from an offset on.
    File(PathBuf, u64),
    /// This program's own input, which is a pipe or a socket.
    Stream,
}

impl StandardInput {
    /// This program's own. A terminal gives nothing.
    pub fn inherited() -> Self {
        let inspect = || -> std::io::Result<Self> {
            let mut input = File::from(std::io::stdin().as_fd().try_clone_to_owned()?);
            Ok(match input.metadata()?.file_type() {
                kind if kind.is_file() => Self::File("/proc/self/fd/0".into(), input.stream_position()?),
                kind if kind.is_fifo() || kind.is_socket() => Self::Stream,
                _ => Self::Empty,
            })
        };
        inspect().unwrap_or_default()
    }

    /// The input of one run. A stream comes with the relay that feeds it and keeps a copy in `copy`.
    pub fn open(&self, copy: &Path) -> Result<(Stdio, Option<Relay>)> {
        match self {
            Self::Empty => Ok((Stdio::null(), None)),
            Self::File(path, offset) => {
                let open = || File::open(path).and_then(|mut file| file.seek(SeekFrom::Start(*offset)).map(|_| file));
                Ok((open().with_context(|| format!("cannot read the input {}", path.display()))?.into(), None))
            }
            Self::Stream => {
                let ((reader, writer), is_over) = (std::io::pipe()?, Arc::new(AtomicBool::new(false)));
                let (flag, copy) = (is_over.clone(), copy.to_owned());
                let thread = std::thread::spawn(move || relay(writer, copy, &flag));
                Ok((reader.into(), Some(Relay { thread: Some(thread), is_over })))
            }
        }
    }
}

/// Feeds a stream to the first run.
pub struct Relay {
    thread: Option<JoinHandle<Result<StandardInput>>>,
    is_over: Arc<AtomicBool>,
}

impl Relay {
    /// Call it when the run has ended. Returns the input for all later runs.
    pub fn finish(mut self) -> Result<StandardInput> {
        self.is_over.store(true, Ordering::Relaxed);
        let outcome = self.thread.take().context("a relay has a thread")?.join();
        outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).context("cannot pass on standard input")
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

/// Nothing is taken from the stream unless the command reads: in `git rev-list | while read`, the rest is the loop's.
fn relay(mut command: PipeWriter, copy: PathBuf, is_over: &AtomicBool) -> Result<StandardInput> {
    let (mut stream, start) = (File::from(std::io::stdin().as_fd().try_clone_to_owned()?), Instant::now());
    let is_over = || is_over.load(Ordering::Relaxed);
    while !is_readable(&stream, PAUSE) {
        if is_over() || start.elapsed() > SILENCE {
            log::info!("nothing arrived on standard input, so the command gets none");
            return Ok(StandardInput::Empty);
        }
    }
    let first = peek(&stream)?;
    if first.is_empty() || command.write_all(&first).is_err() {
        return Ok(StandardInput::Empty);
    }
    loop {
        // Asked first, so that a command which reads and ends at once is not missed.
        let has_ended = is_over();
        if rustix::io::ioctl_fionread(&command)? < first.len() as u64 {
            break;
        } else if has_ended {
            return Ok(StandardInput::Empty);
        }
        std::thread::sleep(PAUSE);
    }
    let mut kept = File::create(&copy).with_context(|| copy.display().to_string())?;
    std::io::copy(&mut (&mut stream).take(first.len() as u64), &mut kept)
        .with_context(|| copy.display().to_string())?;
    let (mut buffer, mut unread, mut last_arrival) = (vec![0; 64 << 10], 0, Instant::now());
    while unread < MOST_UNREAD {
        if !is_readable(&stream, PAUSE) {
            if is_over() {
                break;
            }
            ensure!(
                last_arrival.elapsed() < 6 * SILENCE,
                "it stays open but delivers no more data; save it to a file first"
            );
            continue;
        }
        let length = stream.read(&mut buffer)?;
        if length == 0 {
            break;
        }
        kept.write_all(&buffer[..length]).with_context(|| copy.display().to_string())?;
        unread += if command.write_all(&buffer[..length]).is_ok() { 0 } else { length as u64 };
        last_arrival = Instant::now();
    }
    Ok(StandardInput::File(copy, 0))
}

fn is_readable(stream: &File, wait: Duration) -> bool {
    super::wait_for_any(&[stream.as_raw_fd()], wait).contains(&true)
}

/// The first bytes of a pipe or socket, which stay in it.
fn peek(stream: &File) -> std::io::Result<Vec<u8>> {
    let (mut bytes, from) = (vec![0; FIRST_BYTES], stream.as_raw_fd());
    let checked = |length: isize| usize::try_from(length).map_err(|_| std::io::Error::last_os_error());
    if stream.metadata()?.file_type().is_socket() {
        // SAFETY: the call writes within the buffer.
        let length = checked(unsafe { libc::recv(from, bytes.as_mut_ptr().cast(), bytes.len(), libc::MSG_PEEK) })?;
        bytes.truncate(length);
    } else {
        let (mut reader, writer) = std::io::pipe()?;
        // SAFETY: the call touches no memory of ours.
        bytes.truncate(checked(unsafe { libc::tee(from, writer.as_raw_fd(), FIRST_BYTES, 0) })?);
        reader.read_exact(&mut bytes)?;
    }
    Ok(bytes)
}
