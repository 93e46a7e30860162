//! Waits for a process, and learns what it used.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::{Duration, Instant};

use anyhow::Result;

use crate::model::{Cancellation, Usage, interrupt};

/// The pause between two polls of the memory grows from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(2), Duration::from_millis(20)];
/// How long a program has to end by itself after Ctrl-C, before it gets SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// A process may grow by this much between our poll and its `exec`.
const GROWTH_BEFORE_EXEC_KIB: i64 = 512;

/// Whose usage is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// With the size that it had as a copy of this process.
    Process { inherited_kib: Option<i64> },
    /// The process is a recorder, and only what it ran counts.
    Children,
}

/// A child that may be traced, and so is never waited for in a call that blocks. Dropping it kills it.
pub struct Running {
    child: Option<Child>,
    pid: u32,
    subject: Subject,
}

/// The kernel's own peak starts from the size of the process that forked. Where that hides it, the sampled one serves.
#[derive(Default)]
pub struct Peaks {
    recorder_kib: Option<i64>,
    sampled_kib: Option<i64>,
}

impl Running {
    pub fn new(child: Child, subject: Subject) -> Self {
        Self { pid: child.id(), child: Some(child), subject }
    }

    /// The process stays a zombie until it is reaped, so that its own part can still be read.
    pub fn has_ended(&self) -> bool {
        // SAFETY: all zeros is a valid `siginfo_t`, and the call writes only to it.
        unsafe {
            let mut info = std::mem::zeroed::<libc::siginfo_t>();
            libc::waitid(libc::P_PID, self.pid, &mut info, libc::WEXITED | libc::WNOWAIT | libc::WNOHANG) < 0
                || [libc::CLD_EXITED, libc::CLD_KILLED, libc::CLD_DUMPED].contains(&info.si_code)
        }
    }

    /// Returns when the process has ended.
    pub fn watch(&self, cancellation: &Cancellation) -> Result<Peaks> {
        let (pid, is_recorder) = (self.pid, self.subject == Subject::Children);
        // SAFETY: the call takes only numbers, and a descriptor that it returns is ours alone.
        let end = unsafe {
            let descriptor = libc::syscall(libc::SYS_pidfd_open, pid, 0) as i32;
            (descriptor >= 0).then(|| OwnedFd::from_raw_fd(descriptor))
        };
        let recorder_kib = peak_kib(std::process::id());
        let (mut peaks, mut pause) = (Peaks { recorder_kib, ..Peaks::default() }, PAUSES[0]);
        let (mut interrupted_at, mut is_terminated) = (None, false);
        loop {
            // Before Linux 5.3 there is no such descriptor, and this just sleeps.
            let mut entry =
                libc::pollfd { fd: end.as_ref().map_or(-1, AsRawFd::as_raw_fd), events: libc::POLLIN, revents: 0 };
            // SAFETY: the call writes only to the one entry.
            unsafe { libc::poll(&mut entry, 1, pause.as_millis() as i32) };
            if self.has_ended() {
                return Ok(peaks);
            }
            cancellation.check()?;
            if interrupt::is_raised()
                && !is_terminated
                && interrupted_at.get_or_insert_with(Instant::now).elapsed() > GRACE
            {
                // SAFETY: the id is still our child's, as that is not reaped.
                is_terminated = unsafe { libc::kill(pid.cast_signed(), libc::SIGTERM) } == 0;
            }
            let own = if is_recorder { &mut peaks.recorder_kib } else { &mut peaks.sampled_kib };
            *own = peak_kib(pid).max(*own);
            // A recorder's child that has not yet started its program is a copy of the recorder.
            let program = |pid: u32| std::fs::read_link(format!("/proc/{pid}/exe")).ok();
            let below = descendants(pid).into_iter().filter(|&other| !is_recorder || program(other) != program(pid));
            peaks.sampled_kib = below.filter_map(peak_kib).max().max(peaks.sampled_kib);
            pause = pause.mul_f64(1.1).min(PAUSES[1]);
        }
    }

    /// For a process that has ended.
    pub fn reap(mut self, peaks: Peaks) -> (ExitStatus, Usage) {
        self.child = None;
        let recorder = (self.subject == Subject::Children).then(|| Recorder::read(self.pid)).flatten();
        // SAFETY: all zeros is a valid `rusage`, and the call writes only to the places that it is given.
        let (mut status, mut used) = (0, unsafe { std::mem::zeroed::<libc::rusage>() });
        until_uninterrupted(|| unsafe { libc::wait4(self.pid.cast_signed(), &mut status, 0, &mut used) });
        let [user_ns, system_ns] =
            [used.ru_utime, used.ru_stime].map(|time| time.tv_sec * 1_000_000_000 + time.tv_usec * 1000);
        let floor = match self.subject {
            Subject::Process { inherited_kib } => inherited_kib.map(|kib| kib + GROWTH_BEFORE_EXEC_KIB),
            // A recorder grows as it ends, after the last poll.
            Subject::Children => peaks.recorder_kib.map(|kib| 2 * kib),
        };
        let peak_kib =
            Some(used.ru_maxrss).filter(|&peak| floor.is_some_and(|floor| peak > floor)).or(peaks.sampled_kib);
        let usage = Usage {
            user_ns,
            system_ns,
            peak_bytes: peak_kib.map(|kib| kib << 10),
            minor_faults: used.ru_minflt,
            major_faults: used.ru_majflt,
            voluntary_switches: used.ru_nvcsw,
            involuntary_switches: used.ru_nivcsw,
        };
        (ExitStatus::from_raw(status), recorder.map_or(usage, |recorder| recorder.children(usage)))
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        // This fails only if the process is gone already.
        let _ = self.child.as_mut().map(|child| child.kill().and_then(|()| child.wait()));
    }
}

pub fn peak_kib(pid: u32) -> Option<i64> {
    status_field(pid, "VmHWM")
}

fn until_uninterrupted(mut call: impl FnMut() -> libc::c_int) {
    while call() < 0 && std::io::Error::last_os_error().kind() == std::io::ErrorKind::Interrupted {}
}

/// What `/proc` says of a recorder that has ended.
struct Recorder {
    own_cpu_ns: i64,
    own_switches: [i64; 2],
    /// Its children's minor and major faults, and their user and system time in clock ticks.
    children: [i64; 4],
}

impl Recorder {
    fn read(pid: u32) -> Option<Self> {
        let file = |name: &str| std::fs::read_to_string(format!("/proc/{pid}/{name}")).ok();
        let stat = file("stat")?;
        // Fields count from 1, and the third follows the name.
        let field = |number: usize| stat.rsplit_once(") ")?.1.split(' ').nth(number - 3)?.parse().ok();
        Some(Self {
            own_cpu_ns: file("schedstat")?.split(' ').next()?.parse().ok()?,
            own_switches: [
                status_field(pid, "voluntary_ctxt_switches")?,
                status_field(pid, "nonvoluntary_ctxt_switches")?,
            ],
            children: [field(11)?, field(13)?, field(16)?, field(17)?],
        })
    }

    fn children(&self, both: Usage) -> Usage {
        let [minor_faults, major_faults, user_ticks, system_ticks] = self.children;
        let cpu_ns = (both.user_ns + both.system_ns - self.own_cpu_ns).max(0);
        let system_ns = (cpu_ns as f64 * system_ticks as f64 / (user_ticks + system_ticks).max(1) as f64) as i64;
        Usage {
            user_ns: cpu_ns - system_ns,
            system_ns,
            minor_faults,
            major_faults,
            voluntary_switches: (both.voluntary_switches - self.own_switches[0]).max(0),
            involuntary_switches: (both.involuntary_switches - self.own_switches[1]).max(0),
            ..both
        }
    }
}

fn status_field(pid: u32, name: &str) -> Option<i64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')?.split_whitespace().next()?.parse().ok())
}

/// The processes that a process's main thread started, and theirs in turn.
fn descendants(pid: u32) -> Vec<u32> {
    let listed = std::fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).unwrap_or_default();
    let children = listed.split_whitespace().filter_map(|child| child.parse().ok());
    children.flat_map(|child| [child].into_iter().chain(descendants(child))).collect()
}
