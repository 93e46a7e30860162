//! Collects `perf stat` and `sar` beside a recording.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use super::group::Group;
use super::usage::Running;
use crate::jobs::ingest::SideCounters;
use crate::sampler::perf;

/// Says its process id and waits for a line, so that `perf stat` can attach to the program and not count the recorder.
const GATE: &str = r#"echo $$ >"$0.pid"; read _ <"$0"; exec "$@""#;
const PAUSE: Duration = Duration::from_millis(2);
/// sysstat's collector, where distributions put it.
const COLLECTOR_PATHS: [&str; 4] =
    ["/usr/lib/sysstat/sadc", "/usr/libexec/sysstat/sadc", "/usr/lib64/sa/sadc", "/usr/lib/sa/sadc"];

#[derive(Default)]
pub struct Collectors {
    /// The events for `perf stat`, or an empty text for its usual ones.
    pub events: Option<String>,
    pub sar: bool,
}

pub struct Collecting<'a> {
    group: &'a Group,
    scratch: PathBuf,
    events: Option<String>,
    stat: Option<(Child, jiff::Timestamp)>,
    sar: Option<Child>,
}

impl Collectors {
    pub fn is_empty(&self) -> bool {
        self.events.is_none() && !self.sar
    }

    /// Refuses what cannot be collected, before anything is recorded.
    pub fn check(&self) -> Result<()> {
        if let Some(events) = &self.events {
            let trial = perf::output(Command::new("perf").args(stat_flags(events)).arg("true"))
                .context("--counters needs perf")?;
            ensure!(trial.status.success(), perf::explain(&String::from_utf8_lossy(&trial.stderr)));
        }
        self.sar.then(collector).transpose().map(drop)
    }

    /// Starts sar, and adds to the command's words what must come before the program.
    pub(super) fn prepare<'a>(
        &self,
        group: &'a Group,
        scratch: &Path,
        words: &mut Vec<OsString>,
    ) -> Result<Collecting<'a>> {
        let mut collecting =
            Collecting { group, scratch: scratch.to_owned(), events: self.events.clone(), stat: None, sar: None };
        for name in ["gate", "gate.pid", "sa"] {
            // They are there only after an earlier repeat.
            let _ = std::fs::remove_file(scratch.join(name));
        }
        if self.sar {
            let mut command = group.command(collector()?, &scratch.join("sar.log"))?;
            collecting.sar =
                Some(command.args(["-S", "DISK", "1"]).arg(scratch.join("sa")).spawn().context("cannot run sadc")?);
        }
        if self.events.is_some() {
            ensure!(Command::new("mkfifo").arg(scratch.join("gate")).status()?.success(), "cannot make a named pipe");
            words.extend(["sh".into(), "-c".into(), GATE.into(), scratch.join("gate").into()]);
        }
        Ok(collecting)
    }
}

impl Collecting<'_> {
    /// Attaches `perf stat` to the program at its gate, and opens that.
    pub(super) fn attach(&mut self, running: &Running) -> Result<()> {
        let Some(events) = &self.events else { return Ok(()) };
        let pid = loop {
            match std::fs::read_to_string(self.scratch.join("gate.pid")) {
                Ok(line) if line.ends_with('\n') => break line.trim().to_owned(),
                _ => ensure!(!running.has_ended(), "the recorder ended before the program started"),
            }
            std::thread::sleep(PAUSE);
        };
        let log = self.scratch.join("stat.log");
        let mut command = self.group.command("perf", &log)?;
        command
            .env("LC_ALL", "C")
            .args(stat_flags(events))
            .args(["-I", "100", "-x;", "-p", &pid, "-o"])
            .arg(self.scratch.join("stat"));
        let mut stat =
            command.args(["--", "sh", "-c", "echo; read _"]).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let is_counting = stat.stdout.as_mut().is_some_and(|out| out.read_exact(&mut [0]).is_ok());
        ensure!(is_counting, perf::explain(&std::fs::read_to_string(&log)?));
        self.stat = Some((stat, jiff::Timestamp::now()));
        Ok(std::fs::OpenOptions::new().write(true).open(self.scratch.join("gate"))?.write_all(b"\n")?)
    }

    pub(super) fn finish(self) -> Result<Vec<SideCounters>> {
        let mut files = Vec::new();
        if let Some((mut stat, started)) = self.stat {
            // Waiting closes its input, which ends it.
            stat.wait()?;
            files.push(SideCounters { file: self.scratch.join("stat"), started: Some(started) });
        }
        if let Some(mut sar) = self.sar {
            // The interval in which the program ended is written at the next full second.
            std::thread::sleep(Duration::from_millis(1100));
            ensure!(
                sar.try_wait()?.is_none(),
                "sadc failed: {}",
                std::fs::read_to_string(self.scratch.join("sar.log"))?.trim()
            );
            sar.kill().and_then(|()| sar.wait())?;
            files.push(SideCounters { file: self.scratch.join("sa"), started: None });
        }
        Ok(files)
    }
}

fn stat_flags(events: &str) -> Vec<&str> {
    if events.is_empty() { vec!["stat"] } else { vec!["stat", "-e", events] }
}

fn collector() -> Result<&'static str> {
    match COLLECTOR_PATHS.into_iter().find(|path| Path::new(path).exists()) {
        Some(path) => Ok(path),
        None => bail!("--sar needs sysstat's collector, sadc; install the package sysstat"),
    }
}
