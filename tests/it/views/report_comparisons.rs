//! The pages of a comparison and of a history. The steps that the browsers take are in `tests/browser`.

use super::demo;
use super::report::{drive, drive_both};
use crate::support::Sandbox;
use crate::support::perf_file::{CPU_CLOCK, Fields, PerfFile};

/// Oldest first. The third and the fourth start alike.
const COMMITS: [&str; 5] =
    ["1111aaaa11112222", "2222bbbb11112222", "abcdef0123aaaa00", "abcdef0123bbbb00", "5555eeee11112222"];

/// A metric's verdict, its change in percent, and the distance from there to its bounds.
type Change = (&'static str, f64, Option<f64>);
const UNCHANGED: Change = ("noise", -0.4, Some(1.0));

/// Stores comparisons as `ab` does when it takes no samples, with the figures chosen here.
struct Job(rusqlite::Connection);

impl Job {
    fn new(sandbox: &Sandbox) -> Self {
        sandbox.sh("echo 'main 1' | $PIPA ingest - --run none --db job.db; $PIPA rm none --db job.db");
        let connection = rusqlite::Connection::open(sandbox.path("job.db")).unwrap();
        connection.execute_batch("BEGIN").unwrap();
        Self(connection)
    }

    /// `place` is the benchmark, the branch and the testbed.
    fn add(&self, place: [&str; 3], [base, head]: [&str; 2], cpu: Change, wall: Change) -> i64 {
        let [benchmark, branch, testbed] = place;
        let (label, (outcome, pct, _)) = if cpu.0 == "noise" { ("wall time", wall) } else { ("cpu-clock", cpu) };
        let gate = if outcome == "slower" { "failed" } else { "passed" };
        let sql = format!(
            "INSERT INTO _comparisons (comparison, benchmark, event, base, head, base_commit, head_commit, paired, verdict,
               unit, saved_at, testbed, branch, outcome, gate, headline)
             VALUES ('to-{head}', '{benchmark}', 'cpu-clock', 'to-{head}-base', 'to-{head}-head', '{base}', '{head}', 1, '{}',
               'nanoseconds', strftime('%Y-%m-%dT%H:%M:%SZ', 1e9 + (SELECT count(*) FROM _comparisons), 'unixepoch'),
               '{testbed}', '{branch}', '{outcome}', '{gate}', 'Stored as {outcome}: {label} {pct:+}%')",
            cpu.0
        );
        self.0.execute_batch(&sql).unwrap();
        let id = self.0.last_insert_rowid();
        for (position, metric, (verdict, pct, margin)) in [(0, "cpu_time", cpu), (1, "wall_time", wall)] {
            let sql = "INSERT INTO _comparison_metrics (comparison_id, position, metric, unit, verdict, base_value, head_value,
                         delta_pct, low_pct, high_pct)
                       VALUES (?1, ?2, ?3, 'nanoseconds', ?4, 1e6, 1e6 + 1e4 * ?5, ?5, ?5 - ?6, ?5 + ?6)";
            self.0.execute(sql, (id, position, metric, verdict, pct, margin)).unwrap();
        }
        id
    }

    /// Two rounds in each of three layouts, and a seventh that was sampled and so is not judged.
    fn add_rounds_and_cause(&self, id: i64) {
        let sql = format!(
            "WITH rounds (round) AS (VALUES (1), (2), (3), (4), (5), (6), (7)), sides (side, at) AS (VALUES ('base', 0), ('head', 1))
             INSERT INTO _comparison_observations (comparison_id, position, side, round, cores, layout, metric, value, unit, judged)
             SELECT {id}, 2 * round + at, side, round, 'all', 1 + round % 3, 'wall_time', 1e6 + 8e5 * at + 1e4 * round, 'nanoseconds', round < 7
             FROM rounds, sides;
             UPDATE _comparisons SET cause = 'The edit at app.c:11 makes the program wait.' WHERE id = {id};
             INSERT INTO _comparison_causes (comparison_id, position, rank, file, line, hunk, undone, explained_pct)
             VALUES ({id}, 0, 1, 'app.c', 11, '@@ -10,3 +10,3 @@\n void flush() {{\n-  sched_yield();\n+  usleep(800); /* <b>long</b> enough for the writer to catch up with all that was queued */\n }}', 'hunk', 97)"
        );
        self.0.execute_batch(&sql).unwrap();
    }

    fn ingest(self, sandbox: &Sandbox) {
        self.0.execute_batch("COMMIT").unwrap();
        sandbox.pipa("ingest job.db");
    }
}

#[test]
fn the_history_shows_the_stored_outcomes_of_benchmarks_that_have_no_runs() {
    let sandbox = Sandbox::new();
    let (job, [start, readme, sleep, awake, last]) = (Job::new(&sandbox), COMMITS);
    let app = ["app", "main", "ci"];
    job.add(app, [start, readme], UNCHANGED, UNCHANGED);
    job.add_rounds_and_cause(job.add(app, [readme, sleep], UNCHANGED, ("slower", 80.0, Some(10.0))));
    job.add(app, [sleep, awake], UNCHANGED, ("faster", -44.0, Some(5.0)));
    job.add(app, [awake, last], UNCHANGED, ("slower", 30.0, None));
    job.add(["app", "topic", "ci"], [start, "7777cccc"], ("slower", 10.0, Some(1.0)), UNCHANGED);
    job.add(["app", "main", "riscv"], [start, readme], ("slower", 70.0, Some(1.0)), UNCHANGED);
    job.add(["alone", "main", "ci"], [start, readme], UNCHANGED, UNCHANGED);
    job.ingest(&sandbox);
    sandbox.pipa("report --history");
    drive(&sandbox, "sleeps,hashes,branches,observations,narrowHistory");
    drive_both(&sandbox, "historyKeys");
    sandbox.pipa("report --history branch=main,host=ci -o site/of/main/index.html");
    let page = sandbox.read("site/of/main/index.html");
    assert!(page.contains(last) && !page.contains("7777cccc") && !page.contains("riscv"));
}

#[test]
fn a_suite_of_500_benchmarks_is_listed_worst_first_and_can_be_searched() {
    let sandbox = Sandbox::new();
    let job = Job::new(&sandbox);
    for number in 0..500 {
        let (cpu, wall) = match number {
            317 => (("slower", 117.0, Some(2.0)), UNCHANGED),
            42 => (UNCHANGED, ("slower", 80.0, Some(10.0))),
            7 => (("faster", -20.0, Some(1.0)), UNCHANGED),
            _ => (UNCHANGED, UNCHANGED),
        };
        let id = job.add([&format!("sort/{number}, <i>"), "main", "ci"], [COMMITS[0], COMMITS[1]], cpu, wall);
        if number == 42 {
            job.add_rounds_and_cause(id);
        }
    }
    job.ingest(&sandbox);
    sandbox.pipa("report commit=2222 --base commit=1111");
    drive(&sandbox, "storedSuite");
    let headlines =
        |arguments: &str| sandbox.pipa(&format!("report {arguments} -o -")).stdout.matches("Stored as").count();
    assert_eq!(headlines("--base to-2222bbbb11112222-base"), 500);
    assert_eq!(headlines("'commit=2222,benchmark=sort/42, <i>' --base branch=main"), 1);
    assert!(sandbox.refusal("report commit=1111 --base commit=2222").contains("no stored comparison"));
    sandbox.pipa("report --history");
    drive(&sandbox, "manyTrends");
}

#[test]
fn each_benchmark_of_two_commits_opens_its_own_comparison() {
    let sandbox = Sandbox::new();
    let builds = [("old", demo::SOURCE.to_owned()), ("new", demo::edited())];
    let [old, new] = builds.map(|(folder, source)| demo::Build::new(&sandbox, folder, &source, ""));
    for (commit, build, on_mix) in [("aaaa1111", &old, 60), ("bbbb2222", &new, 260)] {
        build.ingest(&sandbox, 60, &format!("--run calm-{commit} --commit {commit} --benchmark calm"));
        build.ingest(&sandbox, on_mix, &format!("--run mixing-{commit} --commit {commit} --benchmark mixing"));
    }
    // The sources are named from the current folder in a cause, and by their whole path in the code.
    sandbox.pipa("report commit=bbbb2222 --base commit=aaaa1111");
    drive_both(&sandbox, "sampledSuite,showTheLine,wholeLines");

    // Only a stored comparison has a gate.
    sandbox.try_pipa("diff commit=aaaa1111 commit=bbbb2222 --fail-above 5 --save gate");
    sandbox.pipa("report mixing-bbbb2222 --base mixing-aaaa1111");
    drive(&sandbox, "gated");
}

#[test]
fn result_files_are_compared_with_their_observations() {
    let sandbox = Sandbox::new();
    for (commit, slow) in [("aaaa1111", 100), ("bbbb2222", 300)] {
        let lines = (0..6)
            .map(|at| format!("BenchmarkFast 1000 {} ns/op\nBenchmarkSlow 1000 {} ns/op\n", 50 + at % 2, slow + at));
        sandbox.write("results.txt", format!("goos: linux\n{}", lines.collect::<String>()));
        sandbox.pipa(&format!("ingest results.txt --commit {commit}"));
    }
    sandbox.pipa("report commit=bbbb2222 --base commit=aaaa1111");
    drive(&sandbox, "results");
    sandbox.pipa("report --history");
    drive(&sandbox, "resultTrends");
}

#[test]
fn a_commit_that_does_not_wait_has_no_time_off_the_cpu() {
    const SWITCH: u32 = 14;
    const OUT: u16 = 0x2000;
    let sandbox = Sandbox::new();
    for (commit, waited) in [("aaaa1111", Some(2_000_000)), ("bbbb2222", None), ("cccc3333", Some(4_000_000))] {
        let mut file = PerfFile::new(&[CPU_CLOCK]);
        file.mmap(0x1000, 0x1000, 0, "/none/app").record(SWITCH, 0, Fields::default()).sample(&[0x1100], 1000);
        if let Some(waited) = waited {
            // Each record takes another millisecond.
            file.record(SWITCH, OUT, Fields::default()).time += waited;
            file.record(SWITCH, 0, Fields::default());
        }
        sandbox.write("app.data", file.bytes());
        sandbox.pipa(&format!("ingest app.data --commit {commit} --benchmark app"));
    }
    sandbox.pipa("report --event off-cpu");
    drive(&sandbox, "waits");
    sandbox.pipa("report --history --event off-cpu");
    drive(&sandbox, "waitTrend");
}

#[test]
fn both_pages_have_the_costs_by_owner() {
    let sandbox = Sandbox::new();
    sandbox.write(".github/CODEOWNERS", "/app/ @acme/mixing\n");
    sandbox.sh("git init -q -b main");
    for (source, on_mix) in [(demo::SOURCE.to_owned(), 60), (demo::edited(), 260)] {
        let build = demo::Build::new(&sandbox, "app", &source, "");
        sandbox.sh("git add .github app/demo.c; git -c user.name=test -c user.email=test@example.com commit -qm edit");
        build.ingest(&sandbox, on_mix, "--commit HEAD --benchmark demo");
    }
    sandbox.pipa("report --base commit=HEAD~1");
    drive(&sandbox, "owners");
    sandbox.pipa("report --tid 101");
    drive(&sandbox, "filteredOwners");
    sandbox.pipa("report --history");
    drive(&sandbox, "ownerTrends");
}
