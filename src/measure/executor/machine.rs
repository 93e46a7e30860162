//! The real machine as an executor.

use std::fs::File;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use super::process::Process;
use super::running::{self, Running};
use super::{Executor, Finished, Invocation, RoundRequest, StandardInput};
use crate::compare::judge::Cores;
use crate::measure::workspace::cache::{self, Folder};
use crate::sampler::{RecorderChoice, Sampler};

/// How long processes may idle after their command has returned: until it is known that they never end, and from then on.
const IDLE_ALLOWANCES: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(30)];
/// The size of the environment moves a program's stack, and with it its speed. So it is varied from round to round.
const PADDING: &str = "PIPA_DB_PADDING";

/// The recordings that it makes exist for as long as it does.
pub struct Machine {
    start: Instant,
    scratch: Folder,
    input: StandardInput,
    recorder: RecorderChoice,
    /// It is chosen when a round first asks for samples.
    sampler: Option<Sampler>,
    /// By side.
    leaves_daemons: [bool; 2],
    allowed_cores: Vec<usize>,
    /// How many cores' worth of time a command can get, which a container's quota may make fewer.
    usable_cores: usize,
    recordings: usize,
}

impl Machine {
    pub fn new(input: StandardInput, recorder: RecorderChoice) -> Result<Self> {
        cache::sweep()?;
        Ok(Self {
            start: Instant::now(),
            scratch: Folder::take(b"recordings")?,
            input,
            recorder,
            sampler: None,
            leaves_daemons: [false; 2],
            allowed_cores: allowed_cores(),
            usable_cores: std::thread::available_parallelism().map_or(1, usize::from),
            recordings: 0,
        })
    }

    /// Makes it ready for another pair of commands. Their input stays the same.
    pub fn restart(&mut self) {
        (self.start, self.leaves_daemons) = (Instant::now(), [false; 2]);
    }

    /// Runs these sides at once, on `core` or else on all.
    fn run_together(
        &mut self,
        sides: &[(usize, &Invocation)],
        core: Option<usize>,
        round: RoundRequest,
    ) -> Result<Vec<Finished>> {
        let (mut commands, mut samplings, mut relays) = (Vec::new(), Vec::new(), Vec::new());
        for &(side, invocation) in sides {
            let printed = ["out", "err"].map(|stream| self.scratch.join(&format!("{side}.{stream}")));
            let create =
                |stream: usize| File::create(&printed[stream]).with_context(|| printed[stream].display().to_string());
            let (input, relay) = self.input.open(&self.scratch.join("input"))?;
            relays.extend(relay);
            let process = Process::start(&padded(invocation, round.number), input, [create(0)?, create(1)?])?;
            core.map(|core| pin(process.pid, core)).transpose()?;
            let mut finished = Finished { printed, ..Finished::default() };
            if let Some((options, sampler)) = round.sampling.zip(self.sampler.as_ref()) {
                self.recordings += 1;
                let file = self.scratch.join(&format!("{}.data", self.recordings));
                samplings.push(sampler.attach(process.pid, options, &file)?);
                finished.recording = Some(file);
            }
            let allowance = IDLE_ALLOWANCES[usize::from(self.leaves_daemons[side])];
            let mut command = Running::new(invocation, process, core.map_or(self.usable_cores, |_| 1), allowance);
            command.finished = finished;
            commands.push(command);
        }
        running::follow(&mut commands, round)?;
        for relay in relays {
            self.input = relay.finish()?;
        }
        for (sampling, command) in samplings.into_iter().zip(&mut commands) {
            command.finished.lost_share = sampling.finish()?;
        }
        for (command, (side, _)) in commands.iter().zip(sides) {
            self.leaves_daemons[*side] |= command.has_left_daemons;
        }
        Ok(commands.into_iter().map(|command| command.finished).collect())
    }
}

impl Executor for Machine {
    fn run(&mut self, invocations: [&Invocation; 2], round: RoundRequest) -> Result<[Finished; 2]> {
        if round.sampling.is_some() && self.sampler.is_none() {
            self.sampler = Some(Sampler::choose(self.recorder)?);
        }
        let first = round.number % 2;
        let order = [first, 1 - first].map(|side| (side, invocations[side]));
        let mut finished = match round.cores {
            Cores::Shared => {
                let core = self.allowed_cores[round.number / 2 % self.allowed_cores.len()];
                self.run_together(&order, Some(core), round)?
            }
            Cores::All => {
                order.iter().map(|&side| self.run_together(&[side], None, round)).flatten_ok().try_collect()?
            }
        };
        finished.rotate_left(first);
        finished.into_iter().collect_array().context("a round has two sides")
    }

    fn elapsed(&self) -> Duration {
        self.start.elapsed()
    }
}

/// Both sides of a round get the same padding.
fn padded(invocation: &Invocation, round: usize) -> Invocation {
    let mut padded = invocation.clone();
    padded
        .environment
        .push((PADDING.into(), Some("x".repeat(fastrand::Rng::with_seed(round as u64).usize(..4096)).into())));
    padded
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is the empty set, and the calls stay within its size.
    let cores = unsafe {
        let mut set = std::mem::zeroed::<libc::cpu_set_t>();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        (0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect_vec()
    };
    if cores.is_empty() { vec![0] } else { cores }
}

/// The process's threads and children inherit its core.
fn pin(pid: u32, core: usize) -> Result<()> {
    // SAFETY: all zeros is the empty set, the core comes from one, and the call stays within its size.
    let is_pinned = unsafe {
        let mut set = std::mem::zeroed::<libc::cpu_set_t>();
        libc::CPU_SET(core, &mut set);
        libc::sched_setaffinity(pid.cast_signed(), size_of_val(&set), &set) == 0
    };
    ensure!(is_pinned, "cannot pin a process to a core: {}", std::io::Error::last_os_error());
    Ok(())
}
