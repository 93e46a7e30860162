//! Wakes one thread at intervals, out of whatever system call it is in.
//!
//! Only the tracing thread may interrupt the program, and it must also answer the program's stops at once. Waiting for
//! a stop has no timeout, so a timer's signal ends the wait.

use std::io;
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};

use crate::sampler::activity::now;

const NS_PER_SECOND: u64 = 1_000_000_000;

/// A real-time signal that nothing else in this process handles. It keeps its handler, which does nothing.
static SIGNAL: LazyLock<Option<i32>> = LazyLock::new(|| {
    extern "C" fn wake(_: libc::c_int) {}
    // SAFETY: all zeros is a valid `sigaction`, without `SA_RESTART`, and the handler does nothing.
    (libc::SIGRTMIN()..libc::SIGRTMAX()).rev().find(|&signal| unsafe {
        let (mut ours, mut present): (libc::sigaction, libc::sigaction) = std::mem::zeroed();
        ours.sa_sigaction = wake as *const () as usize;
        libc::sigaction(signal, std::ptr::null(), &mut present) == 0
            && present.sa_sigaction == libc::SIG_DFL
            && libc::sigaction(signal, &ours, std::ptr::null_mut()) == 0
    })
});

pub struct Ticker {
    timer: libc::timer_t,
    started: u64,
    interval_ns: u64,
}

impl Ticker {
    /// For the calling thread, which from now on gets no other signal. The interval is below a second.
    pub fn start(interval_ns: u64) -> Result<Self> {
        let signal = SIGNAL.context("every real-time signal is in use")?;
        // SAFETY: all zeros is valid for each structure, and the calls touch only those.
        unsafe {
            let mut blocked = std::mem::zeroed::<libc::sigset_t>();
            libc::sigfillset(&mut blocked);
            libc::sigdelset(&mut blocked, signal);
            libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, std::ptr::null_mut());
            let (mut event, mut timer, mut times): (libc::sigevent, libc::timer_t, libc::itimerspec) =
                std::mem::zeroed();
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, signal);
            event.sigev_notify_thread_id = libc::syscall(libc::SYS_gettid) as i32;
            let is_created = libc::timer_create(libc::CLOCK_MONOTONIC, &mut event, &mut timer) == 0;
            ensure!(is_created, "cannot start a timer: {}", io::Error::last_os_error());
            let started = now();
            let first = started + interval_ns;
            (times.it_value.tv_sec, times.it_value.tv_nsec) =
                ((first / NS_PER_SECOND) as _, (first % NS_PER_SECOND) as _);
            times.it_interval.tv_nsec = interval_ns as _;
            libc::timer_settime(timer, libc::TIMER_ABSTIME, &times, std::ptr::null_mut());
            Ok(Self { timer, started, interval_ns })
        }
    }

    /// When the latest tick was due, as of `time`.
    pub fn last_tick(&self, time: u64) -> u64 {
        time - (time - self.started) % self.interval_ns
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        // SAFETY: the timer exists, and is not used again.
        unsafe { libc::timer_delete(self.timer) };
    }
}
