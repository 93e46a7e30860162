//! One round: each of two programs runs once under perf.

use std::ffi::OsString;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

use super::Failed;
use super::cache::Folder;
use super::group::Group;
use super::perf::{self, Perf};
use super::usage::{self, Subject};
use crate::compare::rounds::Cores;
use crate::model::{Usage, interrupt};

/// Waits for a line, so that perf can attach first and both programs start together.
const GATE: &str = r#"read _ && exec "$@" </dev/null"#;
/// The stacks at which threads wait.
const WAITS: [&str; 2] = ["-e", "context-switches/period=1,name=context-switches/"];
const WATCH_PAUSE: Duration = Duration::from_millis(10);
/// The faster program is run again beside the slower once it has been done for this long, and this share of its time.
const GRACE: (Duration, f64) = (Duration::from_millis(25), 0.05);

pub struct Program {
    /// What messages call it.
    pub name: String,
    pub command: Vec<OsString>,
    pub folder: PathBuf,
}

#[derive(Clone, Default)]
pub struct Recording {
    pub file: PathBuf,
    pub usage: Usage,
}

pub struct Runner<'a> {
    pub programs: &'a [Program; 2],
    pub perf: Perf,
    pub folder: &'a Folder,
    /// A program that runs for longer is taken to hang.
    pub patience: Duration,
}

/// A process has ended: which side's, unless it only kept the other company, and what it used.
type Ended = (Option<usize>, ExitStatus, Usage);

impl Runner<'_> {
    /// `number` names the files, and varies the order and the core. `call_graph` is perf's flag of that name.
    pub fn round(&self, number: usize, cores: Cores, call_graph: &str) -> Result<[Recording; 2]> {
        let mut recordings = [0, 1].map(|side| Recording {
            file: self.folder.join(&format!("{number}-{}-{side}.data", cores.name())),
            usage: Usage::default(),
        });
        let (order, flags) = ([number % 2, 1 - number % 2], ["--call-graph", call_graph]);
        if cores == Cores::Shared {
            let mut others = allowed_cores();
            let core = others.remove(number / 2 % others.len());
            self.run(&order, [&[core], &others], &flags, &mut recordings)?;
        } else {
            order
                .into_iter()
                .try_for_each(|side| self.run(&[side], [&[], &[]], &[flags, WAITS].concat(), &mut recordings))?;
        }
        Ok(recordings)
    }

    /// Runs these sides at once. `cores` are those for the programs and those for perf; none is any.
    fn run(
        &self,
        sides: &[usize],
        cores: [&[usize]; 2],
        flags: &[&str],
        recordings: &mut [Recording; 2],
    ) -> Result<()> {
        let (group, perf_log) = (Group::new()?, self.folder.join("perf.log"));
        let programs: Vec<_> =
            sides.iter().map(|&side| self.start(&group, side, &self.log(side), cores[0])).try_collect()?;
        let mut recorders = Vec::new();
        for (&side, program) in sides.iter().zip(&programs) {
            let mut command = group.command("perf", &perf_log)?;
            command
                .args(self.perf.attaching(program.id(), flags, &recordings[side].file))
                .stdin(Stdio::piped())
                .stdout(Stdio::piped());
            recorders.push(command.spawn().context("cannot run perf")?);
        }
        for recorder in &mut recorders {
            let is_recording = recorder.stdout.as_mut().is_some_and(|out| out.read_exact(&mut [0]).is_ok());
            ensure!(is_recording, perf::explain(&std::fs::read_to_string(&perf_log)?));
            // Not before, as perf takes a while to start, and both can do that at once.
            pin(recorder, cores[1])?;
        }
        let (sender, ends) = mpsc::channel();
        programs
            .into_iter()
            .zip(sides)
            .try_for_each(|(program, &side)| release(program, Some(side), sender.clone()))?;

        let (start, mut running, mut has_company) = (Instant::now(), sides.to_vec(), false);
        // The side that is done, and when to run it again.
        let mut company: Option<(usize, Duration)> = None;
        while !running.is_empty() || has_company {
            match ends.recv_timeout(WATCH_PAUSE) {
                Ok((Some(side), status, _)) if !status.success() => {
                    return Err(Failed::error(
                        format!("{} failed ({status})", self.programs[side].name),
                        &self.log(side),
                    ));
                }
                Ok((Some(side), _, usage)) => {
                    recordings[side].usage = usage;
                    running.retain(|other| *other != side);
                    company = Some((side, start.elapsed() + GRACE.0.max(start.elapsed().mul_f64(GRACE.1))));
                }
                Ok((None, status, _)) => (has_company, company) = (false, company.filter(|_| status.success())),
                Err(_) => interrupt::check()?,
            }
            if let Some(&side) = running.first().filter(|_| start.elapsed() > self.patience) {
                bail!(
                    "{} has not ended in {} s; raise --max-time if it needs longer",
                    self.programs[side].name,
                    self.patience.as_secs()
                );
            }
            // That run is left to finish, as one that is killed may leave its files in disorder.
            if let Some((side, _)) =
                company.filter(|(_, due)| !running.is_empty() && !has_company && start.elapsed() >= *due)
            {
                release(self.start(&group, side, Path::new("/dev/null"), cores[0])?, None, sender.clone())?;
                has_company = true;
            }
        }
        recorders.iter_mut().for_each(|recorder| drop(recorder.stdin.take()));
        for mut recorder in recorders {
            // perf passes on how its own shell ended, which is by the end of its input or by perf's signal.
            let status = recorder.wait()?;
            ensure!(status.code().is_none_or(|code| code <= 1), perf::explain(&std::fs::read_to_string(&perf_log)?));
        }
        Ok(())
    }

    fn log(&self, side: usize) -> PathBuf {
        self.folder.join(&format!("{side}.log"))
    }

    /// The program waits at its gate. Its threads and children inherit its cores.
    fn start(&self, group: &Group, side: usize, log: &Path, cores: &[usize]) -> Result<Child> {
        let (Program { command: words, folder, .. }, mut command) = (&self.programs[side], group.command("sh", log)?);
        command.args(["-c", GATE, "sh"]).args(words).current_dir(folder).stdin(Stdio::piped());
        let program = command.spawn().with_context(|| format!("cannot run sh in {}", folder.display()))?;
        pin(&program, cores)?;
        Ok(program)
    }
}

/// Opens a program's gate, and sends word when it has ended.
fn release(mut program: Child, side: Option<usize>, sender: Sender<Ended>) -> Result<()> {
    program.stdin.take().context("a gate has an input")?.write_all(b"\n")?;
    std::thread::spawn(move || {
        let (status, usage) = usage::wait(program, Subject::Process);
        sender.send((side, status, usage))
    });
    Ok(())
}

fn allowed_cores() -> Vec<usize> {
    // SAFETY: all zeros is the empty set, and the calls stay within its size.
    unsafe {
        let mut set = std::mem::zeroed::<libc::cpu_set_t>();
        libc::sched_getaffinity(0, size_of_val(&set), &mut set);
        Some((0..libc::CPU_SETSIZE as usize).filter(|&core| libc::CPU_ISSET(core, &set)).collect_vec())
            .filter(|cores| !cores.is_empty())
            .unwrap_or(vec![0])
    }
}

fn pin(process: &Child, cores: &[usize]) -> Result<()> {
    // SAFETY: all zeros is the empty set, the cores come from one, and the call stays within its size.
    let is_done = cores.is_empty()
        || unsafe {
            let mut set = std::mem::zeroed::<libc::cpu_set_t>();
            cores.iter().for_each(|&core| libc::CPU_SET(core, &mut set));
            libc::sched_setaffinity(process.id().cast_signed(), size_of_val(&set), &set) == 0
        };
    ensure!(is_done, "cannot pin a process to a core: {}", std::io::Error::last_os_error());
    Ok(())
}
