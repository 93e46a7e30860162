//! Waits for a process, and learns what it used.

use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::mpsc;
use std::time::Duration;

use crate::model::Usage;

/// The pause between two looks at the memory grows from the first to the second.
const PAUSES: [Duration; 2] = [Duration::from_millis(5), Duration::from_millis(20)];

/// Whose usage is wanted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    Process,
    /// The process is a recorder, and only what it ran counts.
    Children,
}

pub fn wait(child: Child, subject: Subject) -> (ExitStatus, Usage) {
    let pid = child.id();
    // The kernel's own peak starts from the size of the process that forked. Where that hides it, the sampled one serves.
    let (done, ended) = mpsc::channel::<()>();
    let watcher = std::thread::spawn(move || {
        let (mut floor, mut sampled, mut pause) = (status_field(std::process::id(), "VmHWM"), None, PAUSES[0]);
        while ended.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
            let own = status_field(pid, "VmHWM");
            let peak = if subject == Subject::Process { &mut sampled } else { &mut floor };
            *peak = own.max(*peak);
            // A child that has not yet started its program is a copy of its parent.
            let program = |pid: u32| std::fs::read_link(format!("/proc/{pid}/exe")).ok();
            let below = descendants(pid)
                .into_iter()
                .filter(|&other| subject == Subject::Process || program(other) != program(pid));
            sampled = below.filter_map(|pid| status_field(pid, "VmHWM")).max().max(sampled);
            pause = pause.mul_f64(1.1).min(PAUSES[1]);
        }
        (floor, sampled)
    });
    // SAFETY: all zeros is a valid `siginfo_t` and `rusage`, and each call only writes to the places that it is given.
    let (mut status, mut info, mut used) = unsafe { (0, std::mem::zeroed(), std::mem::zeroed::<libc::rusage>()) };
    // The process stays a zombie meanwhile, so that its own part can be read.
    until_uninterrupted(|| unsafe { libc::waitid(libc::P_PID, pid, &mut info, libc::WEXITED | libc::WNOWAIT) });
    drop(done);
    let (floor, sampled) = watcher.join().unwrap_or_default();
    let recorder = (subject == Subject::Children).then(|| Recorder::read(pid)).flatten();
    until_uninterrupted(|| unsafe { libc::wait4(pid.cast_signed(), &mut status, 0, &mut used) });
    let [user_ns, system_ns] =
        [used.ru_utime, used.ru_stime].map(|time| time.tv_sec * 1_000_000_000 + time.tv_usec * 1000);
    // A recorder grows as it ends, after the last look at it.
    let margin = if subject == Subject::Process { 1 } else { 2 };
    let peak_kib = Some(used.ru_maxrss).filter(|&peak| floor.is_some_and(|floor| peak > margin * floor)).or(sampled);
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
