//! Files that take their real name only when they are whole.
//!
//! Each is locked while its writer lives, so the next writer can tell those that a killed one left.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;

use tempfile::NamedTempFile;

const PREFIX: &str = ".pipa-staged-";

/// A hidden file with the permissions of an ordinary one.
pub fn create(folder: &Path) -> io::Result<NamedTempFile> {
    loop {
        let file =
            tempfile::Builder::new().prefix(PREFIX).permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        // Where the file system has no locks, nothing is swept either.
        let _ = file.as_file().lock();
        // A sweep may have come before the lock.
        if file.as_file().metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}

/// Removes what killed writers left. Any that stays is harmless.
pub fn sweep(folder: &Path) {
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let is_staged = entry.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes());
        if is_staged
            && entry.file_type().is_ok_and(|kind| kind.is_file())
            && let Ok(file) = File::options().append(true).open(entry.path())
            && file.try_lock().is_ok()
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}
