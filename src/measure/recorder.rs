//! Runs a program once under perf or callgrind, for `record`.

use std::ffi::OsString;
use std::io::ErrorKind;
use std::path::Path;
use std::process::{Command, ExitStatus};

use anyhow::{Context, Result, bail};

use super::group::Group;
use super::perf::Perf;
pub use super::side_counters::Collectors;
use super::usage::{self, Subject};
use crate::jobs::ingest::SideCounters;
use crate::model::Usage;

pub enum Recorder {
    Perf(Perf),
    /// With the user's flags for valgrind.
    Callgrind(Vec<OsString>),
}

pub struct Recorded {
    pub status: ExitStatus,
    /// `None` under callgrind, where the program runs many times slower.
    pub usage: Option<Usage>,
    pub side_counters: Vec<SideCounters>,
}

impl Recorder {
    /// If this process is ended meanwhile, so are the recorder and the program, and `file` and `scratch` are removed.
    pub fn record(
        &self,
        program: &[OsString],
        file: &Path,
        scratch: &Path,
        collectors: &Collectors,
    ) -> Result<Recorded> {
        let group = Group::owning(&[file, scratch])?;
        let mut command = match self {
            Self::Perf(perf) => perf.command(file),
            Self::Callgrind(flags) => callgrind(flags, file),
        };
        group.adopt(&mut command);
        let mut collecting = collectors.prepare(&group, scratch, &mut command)?;
        let mut recorder = match command.args(program).spawn() {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                bail!("valgrind is not installed; it is the package valgrind")
            }
            recorder => recorder.context("cannot run the recorder")?,
        };
        collecting.attach(&mut recorder)?;
        let (status, usage) = usage::wait(recorder, Subject::Children);
        let side_counters = collecting.finish()?;
        group.dismiss();
        Ok(Recorded { status, usage: matches!(self, Self::Perf(_)).then_some(usage), side_counters })
    }
}

fn callgrind(flags: &[OsString], file: &Path) -> Command {
    // valgrind expands `%` in the file's name.
    let output = format!("--callgrind-out-file={}", file.display().to_string().replace('%', "%%"));
    let mut command = Command::new("valgrind");
    command
        .args(["--tool=callgrind", "--quiet", "--dump-instr=yes", "--child-silent-after-fork=yes", &output])
        .args(flags)
        .arg("--");
    command
}
