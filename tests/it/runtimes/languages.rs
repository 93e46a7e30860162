//! A real program under each runtime's own profiler: a comment changes nothing, and a slowdown is named to its line.

use crate::support::{Sandbox, json, project};

struct Program {
    file: &'static str,
    /// `LIMIT` is on the line that does the work of `planted`.
    source: &'static str,
    comment: &'static str,
    /// Writes the file `profile`.
    record: String,
}

/// Records the program as it is, below a comment, and with six times the work on one line.
fn is_followed_through_edits(program: &Program) -> Sandbox {
    let sandbox = Sandbox::new();
    let Program { file, source, comment, record } = program;
    let commented = format!("{comment}\n").repeat(7) + source;
    for (run, text) in [
        ("base", source.replace("LIMIT", "1")),
        ("commented", commented.replace("LIMIT", "1")),
        ("slow", commented.replace("LIMIT", "6")),
    ] {
        sandbox.write(file, text);
        sandbox
            .sh(&format!("{record} >/dev/null && $PIPA ingest -q profile --run {run} --benchmark app --source-dir ."));
    }
    sandbox.pipa("check");
    let rows = sandbox.objects("diff base commented");
    let largest = rows.iter().map(|row| row["head_weight"].as_f64().unwrap()).fold(0.0, f64::max);
    let notable = rows.iter().filter(|row| row["head_weight"].as_f64().unwrap() > largest / 5.0).collect::<Vec<_>>();
    assert!(notable.iter().any(|row| row["function"].as_str().unwrap().contains("steady")), "{rows:?}");
    assert!(
        notable.iter().all(|row| row["status"] == "same" && row["base_weight"].as_f64() > Some(0.0)),
        "{notable:?}"
    );

    let line = source.lines().position(|line| line.contains("LIMIT")).unwrap() + 1;
    let rows = sandbox.objects("diff base slow --by line");
    let worst = rows.iter().max_by(|a, b| a["delta"].as_f64().partial_cmp(&b["delta"].as_f64()).unwrap()).unwrap();
    assert_eq!((&worst["base_line"], &worst["head_line"]), (&json!(line), &json!(line + 7)), "{rows:?}");
    sandbox.pipa("diff base slow --save planted");
    assert_eq!(sandbox.rows("SELECT verdict, cause_line FROM comparisons"), [json!(["slower", line + 7])]);
    assert!(sandbox.pipa("annotate planted slow").stdout.contains("6 * n"));
    sandbox
}

const GO: &str = r#"package main

import ("os"; "runtime/pprof")

var sink int

//go:noinline
func steady(n int) (x int) {
	for i := 0; i < n; i++ { x = x*31 + i%7 }
	return
}

//go:noinline
func planted(n int) (x int) {
	for i := 0; i < LIMIT * n; i++ { x = x*33 + i%11 }
	return
}

func main() {
	file, _ := os.Create("profile")
	pprof.StartCPUProfile(file)
	sink = steady(150000000) + planted(150000000)
	pprof.StopCPUProfile()
}
"#;

#[test]
fn go_under_pprof() {
    let record = "go build -o app main.go && ./app".to_owned();
    let sandbox = is_followed_through_edits(&Program { file: "main.go", source: GO, comment: "// Note.", record });
    assert_eq!(
        sandbox.rows("SELECT event, period FROM events WHERE run = 'base' AND is_default"),
        [json!(["cpu", 10_000_000])]
    );
    sandbox.sh("for run in base slow; do $PIPA export $run --format pprof -o $run.pb.gz; done");
    let listing = sandbox.sh("go tool pprof -symbolize=none -top -diff_base base.pb.gz slow.pb.gz");
    assert!(listing.starts_with("File: app\n") && listing.contains("main.planted"), "{listing}");
    let raw = sandbox.sh("go tool pprof -symbolize=none -raw base.pb.gz");
    assert!(raw.contains("PeriodType: cpu nanoseconds\nPeriod: 10000000"), "{raw}");
}

#[test]
fn java_under_jfr() {
    const SOURCE: &str = "public class App {
    static long steady(long n) {
        long x = 0; for (int i = 0; i < n; i++) { x = x * 31 + i % 7; }
        return x;
    }

    static long planted(long n) {
        long x = 0; for (int i = 0; i < LIMIT * n; i++) { x = x * 33 + i % 11; }
        return x;
    }

    public static void main(String[] arguments) {
        System.out.println(steady(200000000) + planted(200000000));
    }
}
";
    let record = "javac App.java && SECRET_TOKEN=swordfish java -XX:+UnlockDiagnosticVMOptions -XX:+DebugNonSafepoints \
                  -XX:StartFlightRecording=filename=profile,settings=profile,jdk.ExecutionSample#period=2ms App";
    let program = Program { file: "App.java", source: SOURCE, comment: "// Note.", record: record.to_owned() };
    let sandbox = is_followed_through_edits(&program);
    let by_jfr =
        sandbox.sh("cp profile slow.jfr; jfr summary slow.jfr | awk '$1 == \"jdk.ExecutionSample\" { print $2 }'");
    let cpu = "run = 'slow' AND event = 'cpu'";
    assert_eq!(sandbox.cell(&format!("SELECT samples FROM events WHERE {cpu}")).to_string(), by_jfr.trim());
    assert_eq!(
        sandbox.cell(&format!("SELECT DISTINCT comm FROM samples WHERE {cpu} AND function = 'App.planted(long)'")),
        "main"
    );
    assert!(sandbox.number(&format!("SELECT count(*) FROM tier_costs WHERE {cpu} AND tier = 'compiled'")) > 0.0);
    sandbox.sh("grep -q swordfish profile && ! grep -q swordfish pipa.db");
}

const JAVASCRIPT: &str = "function steady(n) {
  let x = 0; for (let i = 0; i < n; i++) { x = (x * 31 + i % 7) | 0; }
  return x;
}

function planted(n) {
  let x = 0; for (let i = 0; i < LIMIT * n; i++) { x = (x * 33 + i % 11) | 0; }
  return x;
}

console.log(steady(4e7) + planted(4e7));
";

#[test]
fn node_under_its_own_profiler() {
    let record = "node --cpu-prof --cpu-prof-name profile app.js".to_owned();
    is_followed_through_edits(&Program { file: "app.js", source: JAVASCRIPT, comment: "// Note.", record });
}

#[test]
fn python_under_py_spy() {
    const SOURCE: &str = "def steady(n):
    for i in range(n): x = i * 31 % 7
    return x

def planted(n):
    for i in range(LIMIT * n): x = i * 33 % 11
    return x

print(steady(4000000) + planted(4000000))
";
    // py-spy sometimes fails to wait for a child that has ended, after it has written its file.
    let spy = project("target/runtimes/bin/py-spy");
    for format in ["raw", "speedscope"] {
        let record = format!(
            "rm -f profile; {} record -r 250 -f {format} -o profile -- python3 app.py || test -s profile",
            spy.display()
        );
        is_followed_through_edits(&Program { file: "app.py", source: SOURCE, comment: "# Note.", record });
    }
}

#[test]
fn a_stripped_go_program_has_the_lines_and_inlined_calls_of_its_debug_information() {
    let sandbox = Sandbox::new();
    let inlined = GO.replace("LIMIT", "1").replace("x = x*31 + i%7", "x = mix(x, i)")
        + "func mix(x, i int) int { return x*31 + i%7 }\n";
    sandbox.write("main.go", inlined);
    sandbox.sh(&format!(
        "go build -o app main.go && {} -g -o perf.data ./app && $PIPA --db whole.db ingest -q && strip app && $PIPA ingest -q",
        crate::support::RECORD
    ));
    for sql in [
        "SELECT function, self_samples FROM inline_nodes WHERE function LIKE 'main.%' ORDER BY 1",
        "SELECT function, line, source, self_samples FROM line_costs WHERE function LIKE 'main.%' ORDER BY 1, 2",
    ] {
        let [stripped, whole] =
            ["pipa.db", "whole.db"].map(|file| sandbox.objects(&format!("--db {file} query \"{sql}\"")));
        assert_eq!(stripped, whole);
    }
    assert!(sandbox.number("SELECT self_samples FROM inline_nodes WHERE function = 'main.mix'") > 10.0);
    let raw =
        sandbox.sh("$PIPA export --format pprof -o default.pgo && go tool pprof -symbolize=none -raw default.pgo");
    assert!(raw.contains("samples/count"), "Go's compiler needs this sample type: {raw}");
}

#[test]
fn a_new_closure_does_not_take_the_cost_of_the_one_that_had_its_number() {
    let sandbox = Sandbox::new();
    let source = "package main\nvar sink int\n//go:noinline\nfunc run(f func()) { f() }\nfunc main() {\n\t//NEW\n\
                  \trun(func() { for i := 0; i < 100000000; i++ { sink += i * i } })\n}\n";
    for (run, text) in [("a", source.to_owned()), ("b", source.replace("//NEW", "run(func() { sink++ })"))] {
        sandbox.write("main.go", text);
        sandbox.sh(&format!("go build -o app main.go && $PIPA record -q --run {run} -- ./app"));
    }
    let rows = sandbox.objects("diff a b");
    let hot = rows.iter().find(|row| row["function"] == "main.main.func2").unwrap();
    assert_eq!((&hot["base_function"], &hot["status"]), (&json!("main.main.func1"), &json!("same")));
}

#[test]
fn node_under_perf_has_one_function_for_all_tiers_and_advice_in_its_own_words() {
    let sandbox = Sandbox::new();
    sandbox.write("app.js", JAVASCRIPT.replace("LIMIT", "1"));
    sandbox.sh("$PIPA record -q --run bare -- node app.js");
    let advice = sandbox.cell("SELECT message FROM diagnostics WHERE kind = 'no_symbol' AND module = '[anon]'");
    assert!(advice.as_str().unwrap().contains("--perf-basic-prof"), "{advice}");
    sandbox.sh("$PIPA record -q --run mapped -- sh -c 'echo $$ >pid; exec node --perf-basic-prof app.js'; rm /tmp/perf-$(cat pid).map");
    let steady = "run = 'mapped' AND function = 'steady'";
    assert_eq!(
        sandbox.rows(&format!("SELECT line, source FROM line_costs WHERE {steady}")),
        [json!([1, "function steady(n) {"])]
    );
    assert_eq!(
        sandbox.cell(&format!("SELECT tier FROM tier_costs WHERE {steady} ORDER BY self_weight DESC LIMIT 1")),
        "optimized"
    );
    assert!(
        sandbox
            .number("SELECT count(*) FROM functions WHERE function = 'steady' AND symbol LIKE '%:*steady %app.js:1%'")
            > 0.0
    );
}
