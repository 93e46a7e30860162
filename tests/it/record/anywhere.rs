//! Recording as a plain user with no perf, and in what a container leaves of the kernel.

use super::build;
use crate::support::{Sandbox, json};

/// Runs a command as a plain user, with the system calls refused that its first argument lists.
const CONFINE: &str = r#"#include <grp.h>
    #include <linux/filter.h>
    #include <linux/seccomp.h>
    #include <sys/prctl.h>
    #include <sys/syscall.h>
    int main(int count, char **words) {
        if (!getuid()) assert(!setgroups(0, 0) && !setgid(65534) && !setuid(65534));
        struct sock_filter rules[] = {
            BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strstr(words[1], "perf_event_open") ? SYS_perf_event_open : -1, 2, 0),
            BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, strstr(words[1], "ptrace") ? SYS_ptrace : -1, 1, 0),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
            BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        };
        assert(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
        assert(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){5, rules}));
        return execvp(words[2], words + 2);
    }"#;

/// The line with `PLANTED` on it is line 4 of the file, which starts with an `#include`.
const PROGRAM: &str = r#"#define SPIN(count) for (unsigned i = 0; i < count; i++) __asm__ volatile("" : "+r"(i))
KEEP void work(void) {
    PLANTED;
    SPIN(60000000);
}
int main(void) { work(); }"#;
const PLANTED_LINE: i64 = 4;

struct Confined {
    sandbox: Sandbox,
    refused: &'static str,
}

impl Confined {
    fn new(refused: &'static str) -> Self {
        let sandbox = Sandbox::new();
        build(&sandbox, "confine", "", CONFINE);
        sandbox.sh("mkdir bin tmp; ln -s /usr/bin/* bin; rm -f bin/perf bin/perf_*; ln $PIPA bin/pipa-db 2>/dev/null || cp $PIPA bin; chmod 777 . tmp");
        Self { sandbox, refused }
    }

    /// Runs `ab` on a commit that adds this statement to the program, and expects its gate to fail.
    fn compare(&self, planted: &str) -> String {
        build(&self.sandbox, "base", "", &PROGRAM.replace("    PLANTED;\n", ""));
        build(&self.sandbox, "head", "", &PROGRAM.replace("PLANTED", planted));
        self.sh("git init -q project; cd project; cp ../prelude.h .
            for side in base head; do cp ../$side.c app.c; git add .; git -c user.name=a -c user.email=a@example.com commit -qm $side; done
            pipa-db --db ../pipa.db ab HEAD~1 HEAD --build 'gcc -O1 -g app.c -o app' --fail-above 10 -- ./app && exit 9
            [ $? = 1 ]")
    }

    /// Returns what the script printed, with its errors.
    fn sh(&self, script: &str) -> String {
        let script = shlex::try_quote(script).unwrap();
        self.sandbox.sh(&format!("TMPDIR=$PWD/tmp PATH=$PWD/bin ./confine '{}' bash -ec {script} 2>&1", self.refused))
    }
}

#[test]
fn a_plain_user_records_without_perf_and_in_a_container() {
    for (refused, recorder) in [("", "events"), ("perf_event_open", "ptrace")] {
        let confined = Confined::new(refused);
        let sandbox = &confined.sandbox;
        build(sandbox, "app", "-O1", &PROGRAM.replace("PLANTED", "SPIN(300000000)"));
        confined.sh("pipa-db record -F 999 --call-graph dwarf -- ./app");
        let hottest = "SELECT function, line FROM line_costs ORDER BY self_weight DESC LIMIT 1";
        assert_eq!(sandbox.rows(hottest), [json!(["work", PLANTED_LINE])]);
        assert_eq!(sandbox.rows("SELECT recorder, benchmark FROM runs"), [json!([recorder, "app"])]);
        let level: i32 = sandbox.sh("cat /proc/sys/kernel/perf_event_paranoid").trim().parse().unwrap();
        if level > 1 || recorder == "ptrace" {
            let unseen = sandbox.cell("SELECT message FROM diagnostics WHERE kind = 'not_sampled'");
            assert!(unseen.as_str().unwrap().contains("time in the kernel"), "{unseen}");
        }
        let said = confined.sh("pipa-db record -- dd if=/dev/zero of=/dev/null bs=1M count=3000");
        assert_eq!(said.contains("not_sampled"), level > 1 && recorder == "events", "{said}");
        let said = confined.sh("pipa-db record -a -- ./app || true");
        assert!(said.contains("`-a` needs perf: perf is not installed"), "{said}");
    }
}

#[test]
fn a_plain_users_ab_names_added_work_and_an_added_sleep_without_perf_and_in_a_container() {
    for (refused, recorder) in [("", "events"), ("perf_event_open", "ptrace")] {
        for planted in ["SPIN(70000000)", "usleep(100000)"] {
            let confined = Confined::new(refused);
            let said = confined.compare(planted);
            let found = confined.sandbox.rows("SELECT gate, cause_line FROM comparisons");
            assert_eq!(found, [json!(["failed", PLANTED_LINE])], "{recorder}, {planted}: {said}");
            assert_eq!(confined.sandbox.rows("SELECT DISTINCT recorder FROM runs"), [json!([recorder])]);
        }
    }
}

#[test]
fn where_nothing_may_sample_ab_still_gives_its_verdict() {
    let confined = Confined::new("perf_event_open,ptrace");
    let said = confined.compare("SPIN(70000000)");
    assert!(said.contains("no line can be named") && said.contains("ptrace is refused"), "{said}");
    assert_eq!(confined.sandbox.rows("SELECT gate, cause_line FROM comparisons"), [json!(["failed", null])]);
}

#[test]
fn where_nothing_may_sample_record_says_what_would_allow_it() {
    let said = Confined::new("perf_event_open,ptrace").sh("pipa-db record -- touch ran || [ $? = 2 -a ! -e ran ]");
    assert!(said.contains("perf_event_open is refused") && said.contains("ptrace is refused"), "{said}");
    assert!(said.contains("--cap-add") || said.contains("a plain user needs"), "{said}");
}
