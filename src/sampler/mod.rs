//! Samples running programs, and writes what it finds as a perf.data file.
//!
//! Our own recorders, `events` and `ptrace`, each run on a thread and report the program's `Activity`. A second thread
//! unwinds the copied stacks and writes the file, so that reading a large binary's tables never holds up sampling.

mod activity;
mod attribute;
mod events;
mod file;
mod missed;
pub mod perf;
mod procfs;
mod ptrace;
mod request;
mod stacks;
mod transcript;
mod waits;

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc;
use std::thread::JoinHandle;

use anyhow::{Context, Result, anyhow, bail};

use activity::Collector;
use events::Events;
use ptrace::Ptrace;
pub use request::Request;
use stacks::UnwindTables;
use transcript::Transcript;

/// How far the writer may fall behind, in batches of activity, before the recorder waits for it.
const BATCHES_IN_FLIGHT: usize = 512;

/// How samples are taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum RecorderChoice {
    /// The first of the others that is allowed here
    #[default]
    Auto,
    /// The kernel's perf_event_open, with kernel stacks and hardware events where they are allowed
    Events,
    /// Stop running threads briefly, which works in most containers
    Ptrace,
    /// The perf program
    Perf,
}

#[derive(Clone, Copy, Debug)]
pub struct SampleOptions {
    /// CPU time between samples. `ptrace` uses 200 microseconds at the least.
    pub period_ns: u64,
    /// Also sample where threads wait, which becomes the event `off-cpu`.
    pub waits: bool,
}

/// A recorder that is known to work here. One serves many recordings, also at the same time.
pub enum Sampler {
    Own(OwnRecorder),
    Perf(perf::Perf),
}

/// `events` or `ptrace`, with the unwind tables that it has read so far.
pub struct OwnRecorder {
    method: Method,
    tables: Arc<UnwindTables>,
}

enum Method {
    Events(Events),
    Ptrace(Ptrace),
}

/// A recording in progress. Dropping it stops it.
pub struct Sampling(Running);

enum Running {
    Own { collector: Collector, writer: JoinHandle<Result<f64>> },
    Perf(perf::Attached),
}

impl Sampler {
    /// Fails, where nothing may sample, with a message that says why and what would allow it.
    pub fn choose(choice: RecorderChoice) -> Result<Self> {
        let perf = || perf::Perf::for_attaching().map(Self::Perf);
        match choice {
            RecorderChoice::Perf => perf(),
            // An administrator may have given perf a capability that this process lacks.
            RecorderChoice::Auto => OwnRecorder::choose(choice).map(Self::Own).or_else(|why| perf().map_err(|_| why)),
            _ => OwnRecorder::choose(choice).map(Self::Own),
        }
    }

    /// Samples a process of one thread that has yet to `exec` its program, and all that it starts. Returns once
    /// sampling is on.
    pub fn attach(&self, pid: u32, options: SampleOptions, file: &Path) -> Result<Sampling> {
        match self {
            Self::Own(recorder) => recorder.attach(pid, &Request::of_cpu_time(options), file),
            Self::Perf(perf) => Ok(Sampling(Running::Perf(perf.attach(pid, options, file)?))),
        }
    }
}

impl OwnRecorder {
    pub fn choose(choice: RecorderChoice) -> Result<Self> {
        let events = || Events::probe().map(Method::Events);
        let ptrace = || Ptrace::probe().map(Method::Ptrace);
        let method = match choice {
            RecorderChoice::Events => events()?,
            RecorderChoice::Ptrace => ptrace()?,
            RecorderChoice::Auto => events().or_else(|first| {
                ptrace().map_err(|second| anyhow!("nothing may sample here: {first}; and {second}"))
            })?,
            RecorderChoice::Perf => bail!("perf is another program"),
        };
        Ok(Self { method, tables: Arc::default() })
    }

    fn name(&self) -> &'static str {
        match self.method {
            Method::Events(_) => "events",
            Method::Ptrace(_) => "ptrace",
        }
    }

    /// Like [`Sampler::attach`]. If the process is a child of this one, it must be waited for only once it has ended,
    /// since a blocking wait would also take the stops that `ptrace` causes.
    pub fn attach(&self, pid: u32, request: &Request, file: &Path) -> Result<Sampling> {
        let (sender, batches) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        let (collector, coverage) = match &self.method {
            Method::Events(events) => events.start(pid.cast_signed(), request, sender)?,
            Method::Ptrace(ptrace) => ptrace.start(pid.cast_signed(), request, sender)?,
        };
        let name = file.display().to_string();
        let transcript =
            Transcript::create(file, self.name(), request, coverage, self.tables.clone()).context(name.clone())?;
        let write = move || transcript.write_all(batches).context(name);
        let writer = std::thread::Builder::new().name("pipa-unwind".to_owned()).spawn(write)?;
        Ok(Sampling(Running::Own { collector, writer }))
    }
}

impl Sampling {
    /// Stops sampling, and completes the file. Returns the share of the samples that are known to be lost.
    pub fn finish(self) -> Result<f64> {
        match self.0 {
            Running::Own { collector, writer } => {
                let collected = collector.finish();
                let lost_share = writer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
                collected.map(|()| lost_share)
            }
            Running::Perf(perf) => perf.finish().map(|()| 0.0),
        }
    }
}
