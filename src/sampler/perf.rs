//! Runs `perf record`.

use std::ffi::OsString;
use std::fs::File;
use std::io::{ErrorKind, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};

use super::SampleOptions;
use crate::import::SWITCHES_FOR_TIMING;

/// Newer flags, each used if this perf and kernel take it. The first puts build-ids in the mappings, where a
/// rebuild cannot falsify them. The second saves a second of waiting at the end.
const NEWER_FLAGS: [&str; 2] = ["--buildid-mmap", "--no-bpf-event"];
/// Copies of stacks are large, so they get larger buffers and are compressed, if this perf and user may.
const FOR_LARGE_SAMPLES: [&str; 3] = ["-m", "8M", "-z"];
/// The stacks at which threads wait.
const WAITS: [&str; 2] = ["-e", "context-switches/period=1,name=context-switches/"];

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
        // Some kernels refuse a plain user's call graphs unless they are limited to user space.
        let limits = [&[][..], &["--user-callchains"]];
        for (newer, limit) in itertools::iproduct!([&NEWER_FLAGS[..], &NEWER_FLAGS[1..], &[]], limits) {
            let flags =
                newer.iter().chain(limit).chain(&flags).map(OsString::from).chain(given.iter().cloned()).collect();
            let perf = Self { flags };
            let trial = output(Command::new("perf").args(&perf.words(scratch)[1..]).arg("true"))?;
            if trial.status.success() {
                return Ok(perf);
            }
            refusal = String::from_utf8_lossy(&trial.stderr).into_owned();
        }
        bail!(explain(&refusal))
    }

    /// With the flags for `attach`.
    pub fn for_attaching() -> Result<Self> {
        let scratch = tempfile::tempdir()?;
        let prepare = |more: &[&str]| {
            // Frame pointers would skip the caller of a function such as `memmove`.
            let flags = ["-e", "cpu-clock", "--call-graph", "dwarf,16384", "--no-buildid-cache", "-k", "mono"]
                .iter()
                .chain(more);
            Self::prepare(&flags.map(OsString::from).collect::<Vec<_>>(), &scratch.path().join("trial.data"))
        };
        prepare(&FOR_LARGE_SAMPLES).or_else(|_| prepare(&FOR_LARGE_SAMPLES[2..])).or_else(|_| prepare(&[]))
    }

    /// Returns once perf is recording the process.
    pub fn attach(&self, pid: u32, options: SampleOptions, file: &Path) -> Result<Attached> {
        let (period, log) = (options.period_ns.to_string(), tempfile::tempfile()?);
        let flags = [&["-c", &period][..], if options.waits { &WAITS } else { &[] }].concat();
        let mut command = Command::new("perf");
        command.args(self.attaching(pid, &flags, file)).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(log.try_clone()?);
        let mut attached = Attached { perf: command.spawn().context("cannot run perf")?, log };
        let is_recording = attached.perf.stdout.as_mut().is_some_and(|out| out.read_exact(&mut [0]).is_ok());
        ensure!(is_recording, attached.complaint()?);
        Ok(attached)
    }

    /// The program is to follow. perf ends as that did.
    pub fn words(&self, file: &Path) -> Vec<OsString> {
        [&["perf".into(), "record".into()], &self.flags[..], &["-o".into(), file.into(), "--".into()]].concat()
    }

    /// Its arguments, to record a process that exists. perf prints a line once it is recording, and ends with its input.
    pub fn attaching(&self, pid: u32, more_flags: &[&str], file: &Path) -> Vec<OsString> {
        let (pid, flags) = (pid.to_string(), self.flags.iter().cloned().chain(more_flags.iter().map(OsString::from)));
        let rest = ["-p", &pid, "--", "sh", "-c", "echo; read _"].map(OsString::from);
        ["record".into(), "-o".into(), file.into()].into_iter().chain(flags).chain(rest).collect()
    }
}

/// A perf that records another process until its own input closes.
pub struct Attached {
    perf: Child,
    log: File,
}

impl Attached {
    pub fn finish(mut self) -> Result<()> {
        // Waiting closes perf's input. It passes on how its own shell ended, which is by that or by perf's signal.
        let status = self.perf.wait()?;
        ensure!(status.code().is_none_or(|code| code <= 1), self.complaint()?);
        Ok(())
    }

    fn complaint(&mut self) -> Result<String> {
        self.log.rewind()?;
        Ok(explain(&std::io::read_to_string(&self.log)?))
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        // Only a recording that was given up is still running, and how it ends does not matter.
        let _ = self.perf.wait();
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
