//! What the recorders find: shares, callers and waits.

use super::{RECORDERS, assert_shares, build, total_pct};
use crate::support::{Sandbox, json};

#[test]
fn threads_forks_and_execs_are_followed() {
    let sandbox = Sandbox::new();
    let first = r#"KEEP void forked(void) { BURN(100); }
        KEEP void parent(void) { BURN(50); }
        KEEP void *orphan(void *unused) { pthread_setname_np(pthread_self(), "worker"); BURN(200); return 0; }
        void *replace(void *unused) { execl("./second", "second", NULL); _exit(2); }
        int main(void) {
            pthread_t thread;
            if (!fork()) { forked(); pthread_create(&thread, 0, replace, 0); pause(); }
            parent(); wait(0);
            pthread_create(&thread, 0, orphan, 0); pthread_exit(0);
        }"#;
    build(&sandbox, "first", "-O1 -no-pie", first);
    build(&sandbox, "second", "-O1 -no-pie", "KEEP void execed(void) { BURN(150); } int main(void) { execed(); }");
    for recorder in RECORDERS {
        sandbox.pipa(&format!("record -q --recorder {recorder} -e cpu-clock --run {recorder} -- ./first"));
        assert_shares(&sandbox, recorder, &[("parent", 10.0), ("forked", 20.0), ("execed", 30.0), ("orphan", 40.0)]);
        let threads =
            format!("SELECT comm FROM samples WHERE run = '{recorder}' GROUP BY comm HAVING count(*) > 5 ORDER BY 1");
        assert_eq!(sandbox.rows(&threads), [json!(["first"]), json!(["second"]), json!(["worker"])]);
    }
}

#[test]
fn stacks_are_whole_without_frame_pointers_and_through_a_signal_handler() {
    let sandbox = Sandbox::new();
    let source = "static char buffer[1 << 20];
        KEEP void leaf(void) { BURN(100); }
        KEEP void deep(int depth) { if (depth) deep(depth - 1); else leaf(); NO_TAIL_CALL; }
        KEEP void clears(void) { FOR_MS(100) for (int i = 0; i < 20; i++) { memset(buffer, i, sizeof buffer); NO_TAIL_CALL; } }
        KEEP void handler(int signal) { leaf(); NO_TAIL_CALL; }
        KEEP void raises(void) { signal(SIGUSR1, handler); raise(SIGUSR1); NO_TAIL_CALL; }
        KEEP void fat(void) { char local[20000]; __asm__ volatile(\"\" :: \"r\"(local) : \"memory\"); leaf(); NO_TAIL_CALL; }
        int main(void) { deep(300); clears(); raises(); fat(); NO_TAIL_CALL; }";
    build(&sandbox, "app", "-O2 -fomit-frame-pointer", source);
    for recorder in RECORDERS {
        sandbox.pipa(&format!("record -q --recorder {recorder} -e cpu-clock --run {recorder} -- ./app"));
        let quarters = ["deep", "clears", "raises", "fat"].map(|function| (function, 25.0));
        assert_shares(&sandbox, recorder, &[&quarters[..], &[("main", 100.0)]].concat());
    }
}

#[test]
fn a_cheap_call_that_stops_the_program_for_its_tracer_is_not_billed_for_the_work_around_it() {
    let sandbox = Sandbox::new();
    let source = r#"void handler(int signal) {}
        KEEP void raises(void) { raise(SIGUSR1); NO_TAIL_CALL; }
        KEEP void work(void) { for (unsigned i = 0; i < 1200000; i++) __asm__ volatile("" : "+r"(i)); }
        int main(void) {
            signal(SIGUSR1, handler);
            FOR_MS(1000) for (int i = 0; i < 100; i++) { work(); raises(); }
        }"#;
    build(&sandbox, "app", "-O1", source);
    for recorder in RECORDERS {
        sandbox.pipa(&format!("record -q --recorder {recorder} -e cpu-clock --run {recorder} -- ./app"));
        let [work, raises] = ["work", "raises"].map(|function| total_pct(&sandbox, recorder, function));
        assert!(work > 2.0 * raises, "{recorder}: work has {work}%, and raises {raises}%");
    }
}

#[test]
fn a_stack_larger_than_its_copy_goes_on_by_frame_pointers_or_is_counted_as_cut() {
    let sandbox = Sandbox::new();
    let source = "KEEP void leaf(void) { BURN(100); }
        KEEP void huge(void) { char local[100000]; __asm__ volatile(\"\" :: \"r\"(local) : \"memory\"); leaf(); NO_TAIL_CALL; }
        KEEP void caller(void) { huge(); NO_TAIL_CALL; }
        int main(void) { caller(); NO_TAIL_CALL; }";
    for (run, flag) in [("kept", "-fno-omit-frame-pointer"), ("omitted", "-fomit-frame-pointer")] {
        build(&sandbox, run, &format!("-O1 {flag}"), source);
        sandbox.pipa(&format!("record -q --recorder events --run {run} -- ./{run}"));
    }
    assert_shares(&sandbox, "kept", &[("huge", 100.0), ("caller", 100.0), ("main", 100.0)]);
    assert_shares(&sandbox, "omitted", &[("huge", 100.0), ("caller", 0.0)]);
    let cut = "SELECT run FROM diagnostics WHERE kind = 'truncated_stack' AND count > 20";
    assert_eq!(sandbox.rows(cut), [json!(["omitted"])]);
}

#[test]
fn a_library_that_takes_the_place_of_another_and_generated_code_are_named() {
    let sandbox = Sandbox::new();
    for name in ["one", "two"] {
        let source =
            format!("KEEP void in_{name}(void) {{ BURN(100); }} void work(void) {{ in_{name}(); NO_TAIL_CALL; }}");
        build(&sandbox, name, "-O1 -shared -fPIC", &source);
    }
    let source = r#"KEEP void load(const char *path) {
            void *library = dlopen(path, RTLD_NOW); ((void (*)(void))dlsym(library, "work"))(); dlclose(library);
        }
        __attribute__((section("movable"))) KEEP void count(long n) { while (n--) __asm__ volatile("" : "+r"(n)); }
        extern char __start_movable[], __stop_movable[];
        int main(void) {
            load("./one"); load("./two");
            long size = __stop_movable - __start_movable;
            char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), name[64];
            memcpy(page, __start_movable, size); __builtin___clear_cache(page, page + size);
            sprintf(name, "perf-%d.map", getpid());
            FILE *map = fopen(name, "w"); fprintf(map, "%lx %lx generated\n", (long)page, size); fclose(map);
            /* On a busy machine a thread is often preempted as it reads its CPU clock, so that is done seldom. */
            FOR_MS(200) ((void (*)(long))page)(40000000);
        }"#;
    build(&sandbox, "app", "-O1", source);
    for recorder in RECORDERS {
        sandbox.pipa(&format!(
            "record -q --recorder {recorder} -e cpu-clock --run {recorder} -o {recorder}.data -- ./app"
        ));
        assert_shares(&sandbox, recorder, &[("in_one", 25.0), ("in_two", 25.0), ("load", 50.0), ("generated", 50.0)]);
    }
}

#[test]
fn waits_are_billed_to_their_callers_with_and_without_frame_pointers() {
    let sandbox = Sandbox::new();
    let source = "pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
        KEEP void *holds(void *unused) { usleep(200000); pthread_mutex_unlock(&lock); return 0; }
        KEEP void locks(void) { pthread_mutex_lock(&lock); NO_TAIL_CALL; }
        KEEP void naps(void) { for (int i = 0; i < 100; i++) usleep(2000); }
        KEEP void sleeps(void) { char local[300]; strcpy(local, getenv(\"HOME\")); usleep(200000); NO_TAIL_CALL; }
        KEEP void computes(void) { BURN(100); }
        int main(void) {
            sleeps(); computes(); naps();
            pthread_t thread; pthread_mutex_lock(&lock); pthread_create(&thread, 0, holds, 0); locks(); NO_TAIL_CALL;
        }";
    for (recorder, flags) in itertools::iproduct!(RECORDERS, ["-O0", "-O2"]) {
        build(&sandbox, "app", flags, source);
        let run = format!("{recorder}{flags}");
        sandbox.pipa(&format!("record -q --recorder {recorder} --switch-events --run {run} -- ./app"));
        let waited_ms = |function: &str| {
            sandbox.number(&format!(
                "SELECT coalesce(sum(total_weight), 0) / 1e6 FROM function_nodes
                 WHERE run = '{run}' AND event = 'off-cpu' AND function = '{function}'"
            ))
        };
        for (function, least) in
            [("sleeps", 150.0), ("naps", 80.0), ("locks", 150.0), ("holds", 150.0), ("main", 400.0)]
        {
            assert!(waited_ms(function) > least, "{run}: {function} waited {} ms", waited_ms(function));
        }
        assert!(waited_ms("computes") < 20.0 && total_pct(&sandbox, &run, "computes") > 70.0, "{run}");
    }
}

#[test]
fn several_events_are_weighed_apart_and_perf_reads_the_file() {
    let sandbox = Sandbox::new();
    let source = "KEEP void touch(int pages) {
            volatile char *memory = mmap(0, pages * 4096L, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            madvise(memory, pages * 4096L, MADV_NOHUGEPAGE);
            for (long page = 0; page < pages; page++) { memory[page * 4096] = 1; for (volatile int i = 0; i < 3000; i++); }
        }
        KEEP void compute(void) { BURN(100); }
        int main(void) { touch(5000); compute(); }";
    build(&sandbox, "app", "-O1", source);
    sandbox.pipa("record -q --recorder events -e minor-faults,page-faults:u -c 100 --run faults -- ./app");
    let faults = sandbox.rows("SELECT round(self_weight / 1000.0) FROM function_nodes WHERE function = 'touch'");
    assert_eq!(faults, [json!([5.0]), json!([5.0])]);
    for recorder in RECORDERS {
        sandbox.pipa(&format!("record -q --recorder {recorder} --run {recorder} -o kept.data -- ./app"));
        let ours = sandbox.number(&format!(
            "SELECT self_samples FROM function_nodes WHERE run = '{recorder}' AND function = 'compute'"
        ));
        let perfs = sandbox.sh("perf script -i kept.data -G -F ip,sym | grep -c ' compute$'");
        assert_eq!(perfs.trim().parse(), Ok(ours));
    }
    assert!(sandbox.path("kept.data.old").exists());
    assert!(sandbox.refusal("record --recorder ptrace -e page-faults -- ./app").contains("only cpu-clock"));
    assert!(sandbox.refusal("record --recorder events --call-graph lbr -- ./app").contains("needs --recorder perf"));
    assert!(sandbox.refusal("record -o . -- ./app").contains("not a regular file"));
}
