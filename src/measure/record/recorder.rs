//! Runs a program once under one of our own recorders, perf or callgrind.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail, ensure};

use super::group::Group;
use super::usage::{Running, Subject, peak_kib};
use super::{Plan, Tool, gate};
use crate::jobs::ingest::SideCounters;
use crate::model::Usage;
use crate::sampler::perf::Perf;
use crate::sampler::{OwnRecorder, RecorderChoice, Request};

pub enum Recorder {
    Own(OwnRecorder, Request),
    Perf(Perf),
    Callgrind,
}

pub struct Recorded {
    pub status: ExitStatus,
    /// `None` under callgrind, where the program runs many times slower.
    pub usage: Option<Usage>,
    pub side_counters: Vec<SideCounters>,
}

impl Recorder {
    /// `scratch` is a folder for a trial.
    pub fn choose(plan: &Plan<'_>, scratch: &Path) -> Result<Self> {
        if plan.tool == Tool::Callgrind {
            ensure!(plan.collectors.is_empty(), "--counters and --sar would measure callgrind, not the program");
            ensure!(plan.recorder == RecorderChoice::Auto, "--recorder takes samples, and callgrind takes none");
            return Ok(Self::Callgrind);
        }
        let perf = || {
            // Counters join a run by the time of day, which perf records only on a clock of the system's.
            let is_clock =
                |flag: &OsString| ["-k", "--clockid"].iter().any(|name| flag.to_string_lossy().starts_with(name));
            let needs_clock = !plan.collectors.is_empty() && !plan.flags.iter().any(is_clock);
            let clock = if needs_clock { &["-k".into(), "mono".into()][..] } else { &[] };
            Perf::prepare(&[clock, plan.flags].concat(), &scratch.join("trial")).map(Self::Perf)
        };
        let own = |mut request: Request| {
            request.words.push("--".to_owned());
            request.words.extend(plan.command.iter().map(|word| word.to_string_lossy().into_owned()));
            OwnRecorder::choose(plan.recorder).map(|recorder| Self::Own(recorder, request))
        };
        match (plan.recorder, Request::from_perf_flags(plan.flags)) {
            (RecorderChoice::Perf, _) => perf(),
            (RecorderChoice::Auto, Err(flag)) => perf().with_context(|| format!("`{flag}` needs perf")),
            // An administrator may have given perf a capability that this process lacks.
            (RecorderChoice::Auto, Ok(request)) => own(request).or_else(|why| perf().map_err(|_| why)),
            (_, Err(flag)) => bail!("`{flag}` needs --recorder perf"),
            (_, Ok(request)) => own(request),
        }
    }

    pub fn is_another_program(&self) -> bool {
        !matches!(self, Self::Own(..))
    }

    /// If this process is ended meanwhile, so are the recorder and the program, and `file` and `scratch` are removed.
    pub fn record(&self, plan: &Plan<'_>, file: &Path, scratch: &Path) -> Result<Recorded> {
        if file.exists() && plan.output.is_some() && !self.is_another_program() {
            ensure!(file.is_file(), "{} is not a regular file", file.display());
            // perf too keeps the recording that was there.
            std::fs::rename(file, file.with_added_extension("old")).with_context(|| file.display().to_string())?;
        }
        let group = if file.exists() { Group::owning(&[scratch]) } else { Group::owning(&[scratch, file]) }?;
        let mut words = match self {
            Self::Own(..) => Vec::new(),
            Self::Perf(perf) => perf.words(file),
            Self::Callgrind => callgrind(plan.flags, file),
        };
        let mut collecting = plan.collectors.prepare(&group, scratch, &mut words)?;
        words.extend_from_slice(plan.command);
        let mut command = Command::new(&words[0]);
        group.adopt(command.args(&words[1..]));
        // After an error these are dropped last to first, as they must be: a traced program cannot be reaped.
        let (running, sampling) = if let Self::Own(recorder, request) = self {
            let attach = |pid: u32| Ok((recorder.attach(pid, request, file)?, peak_kib(pid)));
            let (child, (sampling, inherited_kib)) = gate::spawn(command, attach)?;
            (Running::new(child, Subject::Process { inherited_kib }), Some(sampling))
        } else {
            let child = match command.spawn() {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    bail!("valgrind is not installed; it is the package valgrind")
                }
                child => child.context("cannot run the recorder")?,
            };
            (Running::new(child, Subject::Children), None)
        };
        collecting.attach(&running)?;
        let peaks = running.watch(&plan.cancellation)?;
        let sampled = sampling.map_or(Ok(()), |sampling| sampling.finish().map(drop));
        let (status, usage) = running.reap(peaks);
        sampled?;
        let side_counters = collecting.finish()?;
        group.dismiss();
        Ok(Recorded { status, usage: (!matches!(self, Self::Callgrind)).then_some(usage), side_counters })
    }
}

/// The program is to follow.
fn callgrind(flags: &[OsString], file: &Path) -> Vec<OsString> {
    // valgrind expands `%` in the file's name.
    let output = format!("--callgrind-out-file={}", file.display().to_string().replace('%', "%%"));
    let ours =
        ["valgrind", "--tool=callgrind", "--quiet", "--dump-instr=yes", "--child-silent-after-fork=yes", &output];
    [&ours.map(OsString::from), flags, &["--".into()]].concat()
}
