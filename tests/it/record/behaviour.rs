//! A recorded program behaves as it does alone.

use super::{RECORDERS, build};
use crate::support::Sandbox;

/// Waits up to ten seconds for a condition.
const UNTIL: &str =
    r#"until_true() { for _ in $(seq 1000); do eval "$1" && return; sleep 0.01; done; echo "never: $1"; exit 1; }"#;

#[test]
fn no_system_call_fails_or_is_cut_short() {
    let sandbox = Sandbox::new();
    let source = r#"enum { SIZE = 1 << 20 };
        static char sent[SIZE], received[SIZE];
        static int ends[2];
        void *receive(void *is_socket) {
            for (;;) {
                long count = is_socket ? recv(ends[0], received, SIZE, MSG_WAITALL) : 0;
                for (long more = 1; !is_socket && more && count < SIZE; count += more) more = read(ends[0], received + count, SIZE - count);
                if (!count) return 0;
                assert(count == SIZE && !memcmp(sent, received, SIZE));
            }
        }
        int main(void) {
            for (int i = 0; i < SIZE; i++) sent[i] = i % 251;
            int zero = open("/dev/zero", O_RDONLY), poller = epoll_create1(0);
            FOR_MS(50) assert(read(zero, received, SIZE) == SIZE);
            struct iovec parts[] = {{sent, 1000}, {sent + 1000, SIZE / 2}, {sent + 1000 + SIZE / 2, SIZE / 2 - 1000}};
            struct msghdr message = {.msg_iov = parts, .msg_iovlen = 3};
            for (long is_socket = 0; is_socket < 2; is_socket++) {
                pthread_t reader;
                is_socket ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends);
                pthread_create(&reader, 0, receive, (void *)is_socket);
                for (int i = 0; i < 30; i++) {
                    assert(write(ends[1], sent, SIZE) == SIZE && writev(ends[1], parts, 3) == SIZE);
                    assert(!is_socket || (send(ends[1], sent, SIZE, 0) == SIZE && sendmsg(ends[1], &message, 0) == SIZE));
                }
                close(ends[1]); pthread_join(reader, 0);
            }
            struct epoll_event event; sigset_t none; sigemptyset(&none);
            for (int i = 0; i < 300; i++) {
                assert(epoll_wait(poller, &event, 1, i % 10 == 0) == 0 && usleep(20) == 0);
                assert(sigtimedwait(&none, 0, &(struct timespec){0, 20000}) < 0 && errno == EAGAIN);
            }
            /* A signal that is ignored neither ends a wait nor starts it anew, and one that is handled ends it. */
            int parent = getpid(), child = fork();
            if (!child) for (;; usleep(20000)) kill(parent, SIGWINCH) && (_exit(0), 0);
            long start = ms_of(CLOCK_MONOTONIC);
            assert(epoll_wait(poller, &event, 1, 200) == 0 && ms_of(CLOCK_MONOTONIC) - start >= 199);
            sigaction(SIGWINCH, &(struct sigaction){.sa_handler = (void *)getpid}, 0);
            assert(epoll_wait(poller, &event, 1, -1) < 0 && errno == EINTR);
            kill(child, SIGKILL);
        }"#;
    build(&sandbox, "app", "-O1", source);
    sandbox.sh("./app");
    for recorder in RECORDERS {
        sandbox.sh(&format!("timeout 100 $PIPA record -q --recorder {recorder} -F 5000 -- ./app"));
    }
}

#[test]
fn input_environment_signals_and_the_exit_status_pass_through() {
    let sandbox = Sandbox::new();
    for recorder in RECORDERS {
        let record = format!("$PIPA record -q --recorder {recorder} --");
        assert_eq!(sandbox.sh(&format!("echo some words | {record} cat")), "some words\n");
        // The last seven digits leave out the signals that the C library keeps for itself.
        for probe in ["printenv odd.name", "grep -oP '^Sig(Blk|Ign):.{10}\\K.*' /proc/self/status", "ls /proc/self/fd"]
        {
            let [alone, recorded] = ["", &record].map(|before| sandbox.sh(&format!("env odd.name=1 {before} {probe}")));
            assert_eq!(alone, recorded, "{recorder}");
        }
        let signalled = "sh -c 'trap \"echo caught\" USR1; kill -USR1 $$; (exit 7); echo $?'";
        assert_eq!(sandbox.sh(&format!("{record} {signalled}")), "caught\n7\n");
        for (command, said) in [
            ("sh -c 'exit 3'", "exit status: 3"),
            ("sh -c 'kill -9 $$'", "SIGKILL"),
            ("sh -c 'kill -TERM $$'", "SIGTERM"),
            ("./absent", "cannot run ./absent"),
        ] {
            let refusal = sandbox.refusal(&format!("record --recorder {recorder} -- {command}"));
            assert!(refusal.contains(said), "{recorder}: {refusal}");
        }
    }
}

#[test]
fn a_stopped_program_stays_stopped_until_it_is_continued() {
    for recorder in RECORDERS {
        Sandbox::new().sh(&format!(
            "{UNTIL}
             $PIPA record -q --recorder {recorder} -- sh -c 'echo $$ >pid; kill -STOP $$; touch continued' &
             until_true '[ -s pid ] && grep -qi \"^State:.t\" /proc/$(cat pid)/status'
             sleep 0.2; [ ! -e continued ]
             until_true 'kill -CONT $(cat pid) || true; [ -e continued ]'; wait $!"
        ));
    }
}

#[test]
fn ctrl_z_reaches_the_programs_handler_and_ctrl_c_stores_the_run() {
    for recorder in RECORDERS {
        let sandbox = Sandbox::new();
        let source = r#"void note(int signal) { creat("suspending", 0600); }
            int main(void) { signal(SIGTSTP, note); BURN(30); creat("started", 0600); for (;;) pause(); }"#;
        build(&sandbox, "app", "-O1", source);
        sandbox.sh(&format!(
            "{UNTIL}; set -m
             env --default-signal $PIPA record -q --recorder {recorder} -- ./app & job=$!
             trap 'kill -9 -- -$job 2>/dev/null || true' EXIT
             until_true '[ -e started ]'; set +m; kill -TSTP -- -$job
             until_true 'grep -q \"^State:.T\" /proc/$job/status'; kill -CONT -- -$job
             until_true '[ -e suspending ]'; kill -INT -- -$job
             until_true '! grep -qs \"^State:.[^Z]\" /proc/$job/status'"
        ));
        assert!(sandbox.number("SELECT sum(samples) FROM events") > 0.0, "{recorder}");
    }
}

#[test]
fn nothing_stays_traced_or_stopped_when_the_recorder_ends_or_is_killed() {
    let sandbox = Sandbox::new();
    // With its environment cleared, the loop is not among the processes that `record` ends as it dies.
    let spin = "env -i /bin/sh -c \"echo \\$\\$ >pid; until [ -e stop ] || [ ! -e pid ]; do :; done; : >ended\"";
    let is_free = "grep -q \"^TracerPid:.0\" /proc/$(cat pid)/status";
    sandbox.sh(&format!(
        "{UNTIL}; trap 'touch stop' EXIT
         $PIPA record -q --recorder ptrace -- sh -c '{spin} & until [ -s pid ]; do sleep 0.05; done' >/dev/null 2>&1
         {is_free}; touch stop; until_true '[ -e ended ]'; rm pid stop ended
         $PIPA record -q --recorder ptrace -- {spin} >/dev/null 2>&1 &
         until_true '[ -s pid ]'; if {is_free}; then exit 1; fi
         kill -9 $!; until_true '{is_free}'; touch stop; until_true '[ -e ended ]'"
    ));
}
