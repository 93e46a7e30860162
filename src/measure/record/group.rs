//! Processes that end with this one, however it ends.

use std::fs::File;
use std::io::Write;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};

/// Marks the group's processes, so that those are found too which leave it, as daemons do.
const MARK: &str = "PIPA_DB_GROUP";
/// The group's leader. Its input closes when this process ends, even by `kill -9`. Unless it was dismissed with a line,
/// it then ends all the others, and removes the files that it was given.
const WATCHDOG: &str = r#"trap '' INT TERM HUP; read _ && exit; PATH=$PATH:/usr/bin:/bin
for file in $(grep -lzx "$1" /proc/[0-9]*/environ); do file=${file%/*}; kill -9 "${file#/proc/}"; done
shift; rm -rf -- "$@"; kill -9 0"#;

pub struct Group {
    watchdog: Child,
    token: String,
}

impl Group {
    /// A group whose `files` are removed when its processes are ended.
    pub fn owning(files: &[&Path]) -> Result<Self> {
        let token = format!("{}-{}", std::process::id(), jiff::Timestamp::now().as_nanosecond());
        let mut command = Command::new("/bin/sh");
        command.args(["-c", WATCHDOG, "sh", &format!("{MARK}={token}")]).args(files).process_group(0);
        let watchdog = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        Ok(Self { watchdog: watchdog.context("cannot run /bin/sh")?, token })
    }

    /// A command in the group, with no input, and with its output and errors in the file `log`.
    pub fn command(&self, program: &str, log: &Path) -> Result<Command> {
        let (mut command, log) = (Command::new(program), File::create(log).with_context(|| log.display().to_string())?);
        command.process_group(self.watchdog.id().cast_signed()).env(MARK, &self.token);
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log);
        Ok(command)
    }

    /// Makes a command a member that keeps the terminal, and so gets its input and Ctrl-C.
    pub fn adopt(&self, command: &mut Command) {
        command.env(MARK, &self.token);
    }

    /// Leaves the processes and files as they are.
    pub fn dismiss(mut self) {
        // A watchdog that is gone ends nothing either.
        let _ = self.watchdog.stdin.as_mut().map(|input| input.write_all(b"\n"));
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.watchdog.wait();
    }
}
