//! Maps files that someone may overwrite or shorten meanwhile, as `cp new app` does.
//!
//! Reading past the end of a mapped file raises SIGBUS. Here such a read gets zeros instead, and the change is noted,
//! so that the job can undo what it made of them.

use std::fs::{File, Metadata};
use std::io;
use std::ops::{Deref, Range};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Result, bail};
use memmap2::{Mmap, MmapOptions};

/// As many mappings as Linux allows a process by default.
const SLOTS: usize = 1 << 16;

/// A signal handler may take no lock, so it finds the mappings in these.
struct Slot {
    start: AtomicUsize,
    end: AtomicUsize,
    has_faulted: AtomicBool,
}

static GUARDED: [Slot; SLOTS] =
    [const { Slot { start: AtomicUsize::new(0), end: AtomicUsize::new(0), has_faulted: AtomicBool::new(false) } };
        SLOTS];
static EARLIER_HANDLER: OnceLock<libc::sigaction> = OnceLock::new();
static PAGE_BYTES: AtomicUsize = AtomicUsize::new(0);
/// Words for each file that changed while it was mapped.
static CHANGED: Mutex<Vec<String>> = Mutex::new(Vec::new());

/// What tells that a file was written to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    identity: (u64, u64),
    content: (u64, i64, i64),
}

impl Stamp {
    pub fn of(file: &Metadata) -> Self {
        Self { identity: (file.dev(), file.ino()), content: (file.len(), file.mtime(), file.mtime_nsec()) }
    }
}

pub struct Mapping {
    bytes: Mmap,
    slot: &'static Slot,
    /// For a whole file, any write to which is a change.
    watched: Option<(PathBuf, Stamp)>,
}

impl Mapping {
    pub fn of_whole(file: &File, path: &Path) -> io::Result<Self> {
        let watched = Some((path.to_owned(), Stamp::of(&file.metadata()?)));
        Self::new(&MmapOptions::new(), file, watched)
    }

    /// A recorder may go on appending to the file. Mapping a piece at a time keeps the process small.
    pub fn of_part(file: &File, part: Range<u64>) -> io::Result<Self> {
        Self::new(MmapOptions::new().offset(part.start).len((part.end - part.start) as usize).populate(), file, None)
    }

    fn new(options: &MmapOptions, file: &File, watched: Option<(PathBuf, Stamp)>) -> io::Result<Self> {
        EARLIER_HANDLER.get_or_init(install_handler);
        // SAFETY: the bytes are only read, all that is read from them is checked, and a fault in them is handled.
        let bytes = unsafe { options.map(file) }?;
        let Range { start, end } = bytes.as_ptr_range();
        let is_taken =
            |slot: &&Slot| slot.start.compare_exchange(0, start.addr(), Ordering::SeqCst, Ordering::SeqCst).is_ok();
        let slot = GUARDED.iter().find(is_taken).ok_or_else(|| io::Error::other("too many files are mapped"))?;
        slot.end.store(end.addr(), Ordering::SeqCst);
        Ok(Self { bytes, slot, watched })
    }
}

impl Deref for Mapping {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // A file that was replaced under its name, as linkers do it, is another file. Ours is as it was.
        let was_written = self.watched.as_ref().is_some_and(|(path, before)| {
            path.metadata().is_ok_and(|now| Stamp::of(&now).identity == before.identity && Stamp::of(&now) != *before)
        });
        if self.slot.has_faulted.swap(false, Ordering::SeqCst) || was_written {
            changed().push(self.watched.as_ref().map_or("it".to_owned(), |(path, _)| path.display().to_string()));
        }
        self.slot.end.store(0, Ordering::SeqCst);
        self.slot.start.store(0, Ordering::SeqCst);
    }
}

fn changed() -> MutexGuard<'static, Vec<String>> {
    CHANGED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails if a file that `work` mapped changed meanwhile, whatever `work` made of that.
pub fn unless_changed<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    let earlier = changed().len();
    // Code that has checked some bytes may trip over them when they are others.
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
    if let Some(file) = changed().get(earlier) {
        bail!("{file} changed while it was read, so nothing was stored; try again");
    }
    outcome.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Returns the handler that there was.
fn install_handler() -> libc::sigaction {
    // SAFETY: both structures are plain data, and the handler makes only calls that a handler may.
    unsafe {
        PAGE_BYTES.store(libc::sysconf(libc::_SC_PAGESIZE) as usize, Ordering::SeqCst);
        let (mut ours, mut earlier): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        (ours.sa_sigaction, ours.sa_flags) = (read_zeros as *const () as usize, libc::SA_SIGINFO | libc::SA_ONSTACK);
        libc::sigaction(libc::SIGBUS, &ours, &mut earlier);
        earlier
    }
}

/// When it returns, the read that faulted is tried again.
extern "C" fn read_zeros(signal: libc::c_int, fault: *mut libc::siginfo_t, _: *mut libc::c_void) {
    // SAFETY: the kernel passes a valid `fault`, and only pages of a mapping of ours are replaced.
    unsafe {
        let address = (*fault).si_addr().addr();
        let holds =
            |slot: &&Slot| (slot.start.load(Ordering::SeqCst)..slot.end.load(Ordering::SeqCst)).contains(&address);
        if let Some(slot) = GUARDED.iter().find(holds) {
            slot.has_faulted.store(true, Ordering::SeqCst);
            let page = address - address % PAGE_BYTES.load(Ordering::SeqCst);
            let (length, flags) =
                (slot.end.load(Ordering::SeqCst) - page, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED);
            if libc::mmap(page as *mut _, length, libc::PROT_READ, flags, -1, 0) != libc::MAP_FAILED {
                return;
            }
        }
        // The fault is not ours, so it goes to whoever had such faults before.
        libc::sigaction(signal, EARLIER_HANDLER.get().unwrap_or(&std::mem::zeroed()), std::ptr::null_mut());
    }
}
