//! Which files of a worktree a command opens, by inotify. That needs no privilege, and sees programs that are run too.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::model::Map;

pub struct Watch {
    events: OwnedFd,
    /// Each watched folder, from the worktree's top.
    folders: Map<i32, PathBuf>,
}

impl Watch {
    /// `None` where the kernel will not watch so many folders.
    pub fn start(tree: &Path) -> Option<Self> {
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
        Some(Self { events, folders })
    }

    /// The files and folders that were opened, from the worktree's top. `None` if the kernel dropped some.
    pub fn opened(self) -> Option<BTreeSet<PathBuf>> {
        let mut buffer = [MaybeUninit::uninit(); 16 << 10];
        let (mut reader, mut opened) = (inotify::Reader::new(&self.events, &mut buffer), BTreeSet::new());
        while let Ok(event) = reader.next() {
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                return None;
            }
            let name = OsStr::from_bytes(event.file_name().unwrap_or_default().to_bytes());
            opened.extend(self.folders.get(&event.wd()).map(|folder| folder.join(name)));
        }
        Some(opened)
    }
}
