//! Samples running programs, and writes what it finds as a perf.data file.
#![allow(dead_code)]

pub mod perf;

use std::path::Path;

use anyhow::Result;

/// How samples are taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum RecorderChoice {
    /// The first of events and ptrace that is allowed
    #[default]
    Auto,
    /// The kernel's perf_event_open
    Events,
    /// Stop running threads briefly, which containers allow
    Ptrace,
    /// The perf program
    Perf,
}

#[derive(Clone, Copy, Debug)]
pub struct SampleOptions {
    /// CPU time between samples. A recorder may use a longer one.
    pub period_ns: u64,
    /// Also sample where threads wait, which becomes the event `off-cpu`.
    pub waits: bool,
}

/// A recorder that is known to work here. One serves many recordings, also at the same time.
pub struct Sampler {
    perf: perf::Perf,
}

/// A recording in progress. Dropping it stops it.
pub struct Sampling(perf::Attached);

impl Sampler {
    /// Fails, where nothing may sample, with a message that says why and what would allow it.
    pub fn choose(choice: RecorderChoice) -> Result<Self> {
        anyhow::ensure!(matches!(choice, RecorderChoice::Auto | RecorderChoice::Perf), "only perf can record");
        Ok(Self { perf: perf::Perf::for_attaching()? })
    }

    /// The recorder's name, as `--recorder` takes it.
    pub fn name(&self) -> &'static str {
        "perf"
    }

    /// Samples a process of one thread that has yet to `exec` its program, and all that it starts. Returns once
    /// sampling is on.
    pub fn attach(&self, pid: u32, options: SampleOptions, file: &Path) -> Result<Sampling> {
        self.perf.attach(pid, options, file).map(Sampling)
    }
}

impl Sampling {
    /// Stops sampling, and completes the file.
    pub fn finish(self) -> Result<()> {
        self.0.finish()
    }
}
