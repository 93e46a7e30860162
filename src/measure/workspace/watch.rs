//! Which files of a worktree a command opens, by inotify. That needs no privilege, and sees programs that are run too.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::model::Map;

/// The kernel holds only some thousand events, and a build makes more.
const READING_PAUSE: Duration = Duration::from_millis(20);

/// The files and folders that were opened, from the worktree's top.
pub type Opened = BTreeSet<PathBuf>;

/// Runs `work`, and says what was opened in each tree meanwhile. That is `None` where the kernel will not watch so many
/// folders, or has dropped events.
pub fn opened_during<T, const N: usize>(
    trees: Option<[&Path; N]>,
    work: impl FnOnce() -> T,
) -> (T, Option<[Opened; N]>) {
    let watches: Option<Vec<Watch>> = trees.and_then(|trees| trees.into_iter().map(Watch::start).collect());
    let Some(mut watches) = watches else { return (work(), None) };
    let (running, ended) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        let reader = scope.spawn(move || {
            loop {
                let has_ended = ended.recv_timeout(READING_PAUSE) != Err(mpsc::RecvTimeoutError::Timeout);
                watches.iter_mut().try_for_each(Watch::read)?;
                if has_ended {
                    return Vec::from_iter(watches.into_iter().map(|watch| watch.opened)).try_into().ok();
                }
            }
        });
        let result = work();
        drop(running);
        (result, reader.join().ok().flatten())
    })
}

struct Watch {
    events: OwnedFd,
    /// Each watched folder, from the worktree's top.
    folders: Map<i32, PathBuf>,
    opened: Opened,
}

impl Watch {
    fn start(tree: &Path) -> Option<Self> {
        // They are listed first, since listing a folder opens it.
        let walk = walkdir::WalkDir::new(tree).into_iter().filter_entry(|entry| entry.file_type().is_dir());
        let found: Vec<PathBuf> = walk.flatten().map(walkdir::DirEntry::into_path).collect();
        let events = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?;
        let watch = |folder: &PathBuf| {
            Some((
                inotify::add_watch(&events, folder, WatchFlags::OPEN).ok()?,
                folder.strip_prefix(tree).ok()?.to_owned(),
            ))
        };
        let folders = found.iter().map(watch).collect::<Option<_>>()?;
        Some(Self { events, folders, opened: Opened::new() })
    }

    /// `None` if events were dropped.
    fn read(&mut self) -> Option<()> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let mut reader = inotify::Reader::new(&self.events, &mut buffer);
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return None;
            }
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
            self.opened.extend(self.folders.get(&event.wd()).map(|folder| folder.join(name)));
        }
        Some(())
    }
}
