//! Our own recorders, `events` and `ptrace`, on real programs.

mod anywhere;
mod behaviour;
mod stacks;

use crate::support::Sandbox;

const RECORDERS: [&str; 2] = ["events", "ptrace"];

/// `BURN(ms)` spins in the enclosing function for so much of its thread's CPU time, so shares hold on a busy machine.
const PRELUDE: &str = r#"#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>
#define KEEP __attribute__((noinline, used))
#define NO_TAIL_CALL __asm__ volatile("" ::: "memory")
static __attribute__((noinline, unused)) long ms_of(clockid_t clock) {
    struct timespec t; clock_gettime(clock, &t); return t.tv_sec * 1000 + t.tv_nsec / 1000000;
}
#define FOR_MS(ms) for (long end = ms_of(CLOCK_THREAD_CPUTIME_ID) + (ms); ms_of(CLOCK_THREAD_CPUTIME_ID) < end;)
#define BURN(ms) FOR_MS(ms) for (unsigned i = 0; i < 1000000; i++) __asm__ volatile("" : "+r"(i))
"#;

fn build(sandbox: &Sandbox, name: &str, flags: &str, source: &str) {
    sandbox.write("prelude.h", PRELUDE);
    sandbox.write(&format!("{name}.c"), format!("#include \"prelude.h\"\n{source}"));
    sandbox.sh(&format!("gcc -g -w -pthread {flags} {name}.c -o {name} -ldl"));
}

/// A function's cost with all that it calls, as a percentage of the run's time or cycles.
fn total_pct(sandbox: &Sandbox, run: &str, function: &str) -> f64 {
    sandbox.number(&format!(
        "SELECT coalesce(sum(total_pct), 0) FROM function_nodes
         WHERE run = '{run}' AND function = '{function}' AND event <> 'off-cpu'"
    ))
}

fn assert_shares(sandbox: &Sandbox, run: &str, expected: &[(&str, f64)]) {
    for &(function, share) in expected {
        let found = total_pct(sandbox, run, function);
        assert!((found - share).abs() < 8.0, "{run}: {function} has {found}%, not {share}%");
    }
}
