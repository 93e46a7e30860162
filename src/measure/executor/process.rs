//! One command with all the processes that it starts. None goes uncounted, and none outlives this program.
//!
//! A small forked process, the reaper, is the command's parent and inherits its orphans. It reports each process that
//! ends, with what the kernel counted for it. When its connection to us closes, even because we were killed, it kills
//! all that are left. So daemons are found whatever they do to their session, title or environment.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::Invocation;
use crate::model::Usage;

/// The kernel's peak memory of a process starts at the size of the one that it was forked from, which would be ours.
/// So the first shell only starts a second. That one kills the first, to become the reaper's child, and then waits
/// for a line, so that it can be pinned and sampled before the command starts.
const OUTER_SHELL: &str = r#"/bin/sh -c "$0" sh "$@"; :"#;
const INNER_SHELL: &str = r#"kill -9 $PPID; echo $$ >&3; read _ <&3 && exec "$@" 3<&-"#;
const GATE_DESCRIPTOR: RawFd = 3;

/// What the reaper sends for a process that has ended: its id, its status, the time, and the fields of [`Usage`].
type Report = [i64; 10];

/// A process that has ended. Its usage includes the children that it waited for.
pub struct Ended {
    pub pid: u32,
    pub status: ExitStatus,
    /// On the clock of [`now`].
    pub at: Duration,
    pub usage: Usage,
}

pub struct Process {
    /// The command's own process.
    pub pid: u32,
    reaper: Child,
    reports: UnixStream,
    gate: UnixStream,
}

impl Process {
    /// The command does not run until [`Self::release`] is called.
    pub fn start(invocation: &Invocation, input: Stdio, [output, errors]: [File; 2]) -> Result<Self> {
        let ((reports, reapers_end), (gate, shells_end)) = (UnixStream::pair()?, UnixStream::pair()?);
        let mut command = Command::new("/bin/sh");
        command.args(["-c", OUTER_SHELL, INNER_SHELL]).args(&invocation.words).current_dir(&invocation.folder);
        for (name, value) in &invocation.environment {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        let descriptors = (reapers_end.as_raw_fd(), shells_end.as_raw_fd());
        // SAFETY: the closure makes only system calls that are safe after a fork, and allocates nothing.
        unsafe { command.pre_exec(move || fork_from_reaper(descriptors.0, descriptors.1)) };
        let reaper = command.stdin(input).stdout(output).stderr(errors).spawn();
        let reaper = reaper.with_context(|| format!("cannot run a shell in {}", invocation.folder.display()))?;
        drop((command, reapers_end, shells_end));
        let (mut process, mut line) = (Self { pid: 0, reaper, reports, gate }, String::new());
        BufReader::new(&process.gate).read_line(&mut line)?;
        // The first to end is the outer shell.
        match (line.trim().parse(), process.next_ended()?) {
            (Ok(pid), Some(_)) => process.pid = pid,
            _ => bail!("cannot start {}", invocation.name),
        }
        Ok(process)
    }

    pub fn release(&mut self) -> Result<()> {
        self.gate.write_all(b"\n").context("a command ended before it could start")
    }

    /// The ancestor of all its processes.
    pub fn reaper(&self) -> u32 {
        self.reaper.id()
    }

    /// It is readable when [`Self::next_ended`] would not wait.
    pub fn descriptor(&self) -> RawFd {
        self.reports.as_raw_fd()
    }

    /// Waits for the next of its processes to end. `None` once none is left.
    pub fn next_ended(&mut self) -> Result<Option<Ended>> {
        let mut bytes = [0; size_of::<Report>()];
        match self.reports.read_exact(&mut bytes) {
            Err(error) if error.kind() == std::io::ErrorKind::UnexpectedEof => return Ok(None),
            outcome => outcome?,
        }
        let report: Report = std::array::from_fn(|field| i64::from_ne_bytes(bytes.as_chunks().0[field]));
        let [pid, status, at, user_ns, system_ns, peak_kib, minor_faults, major_faults, voluntary, involuntary] =
            report;
        let usage = Usage {
            user_ns,
            system_ns,
            peak_bytes: Some(peak_kib << 10),
            minor_faults,
            major_faults,
            voluntary_switches: voluntary,
            involuntary_switches: involuntary,
        };
        let (status, at) = (ExitStatus::from_raw(status as i32), Duration::from_nanos(at as u64));
        Ok(Some(Ended { pid: pid as u32, status, at, usage }))
    }

    /// Kills the processes that are left. Each is still reported.
    pub fn kill(&self) {
        // A reaper that is gone has nothing left to kill.
        let _ = self.reports.shutdown(std::net::Shutdown::Write);
    }

    /// The CPU time that the shell has used before the gate opens, which is not the command's.
    pub fn cpu_so_far(&self) -> Duration {
        let mut clock = 0;
        // SAFETY: the call writes only to `clock`.
        let has_clock = unsafe { libc::clock_getcpuclockid(self.pid.cast_signed(), &mut clock) } == 0;
        if has_clock { read_clock(clock) } else { Duration::ZERO }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.reports.shutdown(std::net::Shutdown::Both);
        let _ = self.reaper.wait();
    }
}

/// The time on a clock that all processes share.
pub fn now() -> Duration {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The CPU time that this thread has used.
pub fn own_cpu() -> Duration {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID)
}

fn read_clock(clock: libc::clockid_t) -> Duration {
    // SAFETY: all zeros is a valid time, and the call writes only to it.
    let time = unsafe {
        let mut time = std::mem::zeroed::<libc::timespec>();
        libc::clock_gettime(clock, &mut time);
        time
    };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

/// Runs between `fork` and `exec`. It forks once more: the child returns, to run the shell, and this process reaps.
fn fork_from_reaper(reports: RawFd, gate: RawFd) -> std::io::Result<()> {
    // SAFETY: these are plain system calls on this process's own descriptors and signal settings.
    unsafe {
        // A signal to our process group, as from a terminal or a CI runner, must leave the reaper to clean up.
        libc::setsid();
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1);
        libc::signal(libc::SIGCHLD, libc::SIG_DFL);
        match libc::fork() {
            -1 => Err(std::io::Error::last_os_error()),
            0 => {
                libc::setpgid(0, 0);
                libc::dup2(gate, GATE_DESCRIPTOR);
                libc::fcntl(GATE_DESCRIPTOR, libc::F_SETFD, 0);
                Ok(())
            }
            group => reap(reports, group),
        }
    }
}

/// # Safety
/// It closes every descriptor, so it may run only in a process of its own.
unsafe fn reap(reports: RawFd, group: libc::pid_t) -> ! {
    // SAFETY: all zeros is valid for each structure, and each call writes only to the places that it is given.
    unsafe {
        libc::prctl(libc::PR_SET_NAME, c"pipa-reaper".as_ptr());
        libc::dup2(reports, 0);
        if libc::syscall(libc::SYS_close_range, 1, u32::MAX, 0) != 0 {
            (1..libc::sysconf(libc::_SC_OPEN_MAX).min(1 << 16) as RawFd).for_each(|other| _ = libc::close(other));
        }
        let mut signals = std::mem::zeroed();
        libc::sigfillset(&mut signals);
        libc::sigprocmask(libc::SIG_BLOCK, &signals, std::ptr::null_mut());
        let (signalled, mut is_killing) = (libc::signalfd(-1, &signals, libc::SFD_NONBLOCK), false);
        loop {
            let (mut status, mut used) = (0, std::mem::zeroed::<libc::rusage>());
            match libc::wait4(-1, &mut status, libc::WNOHANG | libc::__WALL, &mut used) {
                -1 => libc::_exit(0),
                // What cannot be killed, such as a program that `sudo` runs, is not waited for.
                0 if is_killing && !kill_children(group) => libc::_exit(0),
                0 => {
                    let watched = [signalled, if is_killing { -1 } else { 0 }];
                    let mut watched = watched.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 });
                    libc::poll(watched.as_mut_ptr(), 2, if is_killing { 10 } else { -1 });
                    is_killing |= watched[1].revents != 0;
                    let mut signal = std::mem::zeroed::<libc::signalfd_siginfo>();
                    libc::read(signalled, (&raw mut signal).cast(), size_of_val(&signal));
                }
                pid => {
                    let nanoseconds = |time: libc::timeval| time.tv_sec * 1_000_000_000 + time.tv_usec * 1000;
                    let report: Report = [
                        pid.into(),
                        status.into(),
                        now().as_nanos() as i64,
                        nanoseconds(used.ru_utime),
                        nanoseconds(used.ru_stime),
                        used.ru_maxrss,
                        used.ru_minflt,
                        used.ru_majflt,
                        used.ru_nvcsw,
                        used.ru_nivcsw,
                    ];
                    libc::send(0, report.as_ptr().cast(), size_of_val(&report), libc::MSG_NOSIGNAL);
                }
            }
        }
    }
}

/// Returns whether there was one that may be killed. Their own children become the reaper's, and are killed in turn.
fn kill_children(group: libc::pid_t) -> bool {
    let mut listed = [0_u8; 4096];
    // SAFETY: the read stays within the buffer. A child's id cannot be reused until this process has reaped it.
    unsafe {
        let file = libc::open(c"/proc/thread-self/children".as_ptr(), libc::O_RDONLY);
        if file < 0 {
            return libc::kill(-group, libc::SIGKILL) == 0;
        }
        let length = libc::read(file, listed.as_mut_ptr().cast(), listed.len()).max(0) as usize;
        libc::close(file);
        // Each id ends in a space, so one that the buffer cuts short is passed over.
        let ids = listed[..length].split_inclusive(|byte| *byte == b' ').filter_map(|id| id.strip_suffix(b" "));
        let ids = ids.filter_map(|id| str::from_utf8(id).ok()?.parse().ok());
        ids.filter(|&id| libc::kill(id, libc::SIGKILL) == 0).count() > 0
    }
}
