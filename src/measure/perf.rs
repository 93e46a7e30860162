//! Runs `perf record`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Context, Result, bail};

use crate::import::SWITCHES_FOR_TIMING;

/// Newer flags, each used if this perf and kernel take it. The first puts build-ids in the mappings, where a
/// rebuild cannot falsify them. The second saves a second of waiting at the end.
const NEWER_FLAGS: [&str; 2] = ["--buildid-mmap", "--no-bpf-event"];

pub struct Perf {
    flags: Vec<OsString>,
}

impl Perf {
    /// Adds our flags to the user's, and makes sure that recording is allowed. `scratch` is a file to try it on.
    pub fn prepare(given: &[OsString], scratch: &Path) -> Result<Self> {
        let has = |flags: &[&str]| {
            given.iter().any(|given| flags.iter().any(|flag| given.to_string_lossy().starts_with(flag)))
        };
        let mut flags = vec!["--sample-cpu"];
        if !has(&["--switch-events", "--no-switch-events"]) {
            flags.extend(SWITCHES_FOR_TIMING);
        }
        if !has(&["-e", "--event"]) {
            flags.extend(["-e", if has_counters()? { "cycles" } else { "cpu-clock" }]);
        }
        if !has(&["-g", "--call-graph"]) {
            flags.push("-g");
        }
        let mut refusal = String::new();
        for newer in [&NEWER_FLAGS[..], &NEWER_FLAGS[1..], &[]] {
            let flags = newer.iter().chain(&flags).map(OsString::from).chain(given.iter().cloned()).collect();
            let perf = Self { flags };
            let trial = output(perf.command(scratch).arg("true"))?;
            if trial.status.success() {
                return Ok(perf);
            }
            refusal = String::from_utf8_lossy(&trial.stderr).into_owned();
        }
        bail!(explain(&refusal))
    }

    /// The program is to follow. perf ends as that did.
    pub fn command(&self, file: &Path) -> Command {
        let mut command = Command::new("perf");
        command.arg("record").args(&self.flags).arg("-o").arg(file).arg("--");
        command
    }

    /// Its arguments, to record a process that exists. perf prints a line once it is recording, and ends with its input.
    pub fn attaching(&self, pid: u32, more_flags: &[&str], file: &Path) -> Vec<OsString> {
        let (pid, flags) = (pid.to_string(), self.flags.iter().cloned().chain(more_flags.iter().map(OsString::from)));
        let rest = ["-p", &pid, "--", "sh", "-c", "echo; read _"].map(OsString::from);
        ["record".into(), "-o".into(), file.into()].into_iter().chain(flags).chain(rest).collect()
    }
}

/// Most virtual machines have none.
fn has_counters() -> Result<bool> {
    let counted = output(Command::new("perf").args(["stat", "-x,", "-e", "cycles", "--", "true"]))?;
    let is_count = |line: &str| line.starts_with(|c: char| matches!(c, '1'..='9')) && line.contains("cycles");
    Ok(String::from_utf8_lossy(&counted.stderr).lines().any(is_count))
}

pub fn output(command: &mut Command) -> Result<Output> {
    match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "perf is not installed; it is the package linux-perf on Debian, linux-tools-generic on Ubuntu, and perf elsewhere"
        ),
        output => output.context("cannot run perf"),
    }
}

pub fn explain(refusal: &str) -> String {
    let lower = refusal.to_lowercase();
    if ["perf_event_paranoid", "permission", "not permitted"].iter().any(|sign| lower.contains(sign)) {
        return "perf has no permission to record; allow it with `sudo sysctl kernel.perf_event_paranoid=1`, \
                and start a container with `--cap-add PERFMON`"
            .to_owned();
    }
    let said = refusal.lines().map(str::trim).filter(|line| !line.is_empty());
    let cause: Vec<&str> = said.take_while(|line| !line.starts_with("Usage:")).take(3).collect();
    format!("perf cannot record: {}", cause.join(" "))
}
