//! Starts a program only once a recorder has attached to its process.

use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use anyhow::{Context, Result};

/// Calls `attach` with the new process's id between its `fork` and its `exec`. No shell comes before the program, so it
/// gets the environment, the signals and the descriptors that it would get alone.
pub fn spawn<T: Send>(mut command: Command, attach: impl FnOnce(u32) -> Result<T> + Send) -> Result<(Child, T)> {
    let ((mut pid_reader, pid_writer), (gate_reader, mut gate_writer)) = (io::pipe()?, io::pipe()?);
    let (name, gate_writer_copy) = (command.get_program().to_owned(), gate_writer.as_raw_fd());
    // SAFETY: between `fork` and `exec` this only makes system calls, and closes the child's own copy of a descriptor.
    unsafe {
        command.pre_exec(move || {
            // With this copy closed, the read fails if the parent gives up or dies.
            libc::close(gate_writer_copy);
            (&pid_writer).write_all(&std::process::id().to_ne_bytes())?;
            (&gate_reader).read_exact(&mut [0])
        })
    };
    // `spawn` returns only after the `exec`, so another thread attaches.
    std::thread::scope(|threads| {
        let attaching = threads.spawn(move || -> Result<Option<T>> {
            let mut pid = [0; 4];
            if pid_reader.read_exact(&mut pid).is_err() {
                return Ok(None);
            }
            let attached = attach(u32::from_ne_bytes(pid))?;
            gate_writer.write_all(b"\n")?;
            Ok(Some(attached))
        });
        let child = command.spawn();
        // This closes the pipes, which ends the other thread's wait if there is no child.
        drop(command);
        let attached = attaching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        let child = child.with_context(|| format!("cannot run {}", name.display()))?;
        Ok((child, attached.context("the program was killed before it started")?))
    })
}
