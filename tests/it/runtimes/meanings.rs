//! What a producer means by its frames and figures, on constructed files.

use crate::support::{Sandbox, Value, json};

fn ingested(text: impl ToString) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("profile", text.to_string());
    sandbox.pipa("ingest profile --run r");
    sandbox.pipa("check");
    sandbox
}

fn own_weights(sandbox: &Sandbox) -> Value {
    sandbox.rows("SELECT event, function, self_weight FROM function_nodes WHERE self_weight <> 0 ORDER BY 1, 2").into()
}

fn v8(samples: &[i64], deltas: &[i64]) -> Value {
    let node =
        |id: i64, name: &str| json!({"id": id, "parent": (id > 1).then_some(1), "callFrame": {"functionName": name}});
    let nodes = [node(1, "(root)"), node(2, "work"), node(3, "late"), node(4, "(idle)")];
    json!({"startTime": 0, "nodes": nodes, "samples": samples, "timeDeltas": deltas})
}

#[test]
fn idle_time_is_no_cost_and_late_samples_take_their_place() {
    let sandbox = ingested(v8(&[2, 2, 3, 4, 4, 4, 4], &[1000, 1000, -600, 1600, 1000, 1000, 1000]));
    let expected = json!([["idle", "(idle)", 3_833_333], ["time", "late", 600_000], ["time", "work", 1_400_000]]);
    assert_eq!(own_weights(&sandbox), expected);
    assert_eq!(sandbox.objects("top")[0]["function"], "work");
    assert_eq!(sandbox.cell("SELECT direction FROM events WHERE event = 'idle'"), "neutral");
    assert!(sandbox.refusal("diff r r --event idle --fail-above 1").contains("idle is no cost"));
}

#[test]
fn markers_are_known_in_every_format_that_converters_write() {
    let expected = json!([["idle", "(idle)", 7], ["samples", "App.Run()", 5]]);
    let folded = ingested(
        "Threads;Thread (41);App.Run();CPU_TIME 3\nThreads;Thread (42);App.Run();UNMANAGED_CODE_TIME 2\n(root);(idle) 7\n",
    );
    assert_eq!(own_weights(&folded), expected);
    assert_eq!(folded.cell("SELECT total_weight FROM function_nodes WHERE function = 'Thread'"), 5);
    let frames = ["App.Run()", "CPU_TIME", "(idle)"].map(|name| json!({"name": name}));
    let profile = json!({"type": "sampled", "unit": "none", "samples": [[0, 1], [2]], "weights": [5, 7]});
    assert_eq!(own_weights(&ingested(json!({"shared": {"frames": frames}, "profiles": [profile]}))), expected);
}

#[test]
fn a_nested_tree_may_be_as_deep_as_any_stack() {
    const DEPTH: usize = 5000;
    let nest = |node: &dyn Fn(usize) -> String| {
        (0..DEPTH).map(|id| format!("{{{},\"children\":[", node(id))).collect::<String>() + &"]}".repeat(DEPTH)
    };
    let cpu = nest(&|id| format!(r#""id":{id},"functionName":"f{id}","url":"{{\"children\":[""#));
    let heap = nest(&|id| {
        format!(r#""callFrame":{{"functionName":"f{id}"}},"selfSize":{}"#, 8 * usize::from(id + 1 == DEPTH))
    });
    for text in
        [format!(r#"{{"head":{cpu},"samples":[{}],"timestamps":[1,2]}}"#, DEPTH - 1), format!(r#"{{"head":{heap}}}"#)]
    {
        assert_eq!(ingested(text).cell("SELECT count(DISTINCT function) FROM stack_frames"), DEPTH);
    }
}

#[test]
fn a_gecko_caller_is_the_function_before_its_return_address() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.c",
        "_Noreturn void serve(void) { for (;;); }\nvoid outer(void) { serve(); }\nint main(void) { outer(); }\n",
    );
    let address = sandbox.sh("gcc -g -fPIE -pie app.c -o app; nm app | awk '$3 == \"main\" { print $1 }'");
    let main = 0x1000_0000 + u64::from_str_radix(address.trim(), 16).unwrap();
    let thread = json!({
        "stringTable": [format!("{main:#x}")],
        "frameTable": {"schema": {"location": 0}, "data": [[0]]},
        "stackTable": {"schema": {"prefix": 0, "frame": 1}, "data": [[null, 0], [0, 0]]},
        "samples": {"schema": {"stack": 0, "time": 1}, "data": [[1, 1]]},
    });
    let library = json!({"start": 0x1000_0000, "end": 0x1001_0000, "name": "app", "path": sandbox.path("app")});
    sandbox.write("profile", json!({"meta": {"version": 27}, "libs": [library], "threads": [thread]}).to_string());
    sandbox.pipa("ingest profile");
    assert_eq!(sandbox.rows("SELECT caller, callee FROM call_edges"), [json!(["outer", "main"])]);
}

#[test]
fn mutual_recursion_is_counted_once() {
    // main calls a, which calls b, which calls a again, which calls leaf. Each costs 10, and leaf 960.
    let calls = |from: &str, to: &str, cost: u32| format!("fn={from}\n1 10\ncfn={to}\ncalls=1 1\n1 {cost}\n");
    for (creator, again) in [("callgrind-3.19.0", "a'2"), ("other", "a")] {
        let body =
            [calls("main", "a", 990), calls("a", "b", 980), calls("b", again, 970), calls(again, "leaf", 960)].concat();
        let sandbox = ingested(format!("creator: {creator}\nevents: Ir\nfl=a.c\n{body}fn=leaf\n1 960\ntotals: 1000\n"));
        let rows = sandbox.objects("top --total");
        let totals = Value::from_iter(rows.iter().map(|row| json!([row["function"], row["total_weight"]])));
        assert_eq!(totals, json!([["main", 1000], ["a", 990], ["b", 980], ["leaf", 960]]), "{creator}");
    }
}

#[test]
fn a_callgrind_writers_units_and_names_are_its_own() {
    for (header, name, function, weight) in [
        ("creator: xdebug 2.9.8\nevents: Time", "{closure:/srv/app.py:4-6}", "{closure}", 7000),
        ("events: Time_(10ns)", "work", "work", 70),
        ("event: t : Milliseconds\nevents: t", "work:12", "work", 7_000_000),
        ("creator: yappi\nevents: Ticks", "Cart.add /srv/app.py:12", "Cart.add", 7000),
        ("events: cpu(ms)", "main.work [1/2]", "main.work", 7_000_000),
    ] {
        let sandbox = ingested(format!("{header}\nfl=/srv/app.py\nfn={name}\n12 7\n"));
        let rows =
            sandbox.rows("SELECT function, self_weight, unit FROM function_nodes JOIN events USING (run, event)");
        assert_eq!(rows, [json!([function, weight, "nanoseconds"])], "{header}");
    }
    let files: String = (1..20_000).map(|id| format!("fl=({id}) /srv/package/module{id}.py\n")).collect();
    let sandbox = ingested(format!("events: Ticks\n{files}fn=(1) work\nfl=(7)\nfn=(1)\n3 5\n"));
    assert_eq!(sandbox.rows("SELECT function, file FROM line_costs"), [json!(["work", "/srv/package/module7.py"])]);
}

#[test]
fn a_callgrind_file_without_its_end_is_partial() {
    for text in
        ["cmd: ./app\nevents: Ir\nfl=a.c\nfn=f\n1 100\n", "events: ns\nfl=a.py\nfn=f\n1 100\ncfn=g\ncalls=1 1\n"]
    {
        assert_eq!(ingested(text).cell("SELECT partial FROM runs"), 1, "{text}");
    }
}

#[test]
fn counts_that_are_multiples_of_a_period_hold_no_more_evidence_than_their_samples() {
    let sandbox = Sandbox::new();
    for period in [1, 1000] {
        for (run, counts) in [("base", [43, 17, 12]), ("head", [58, 14, 13])] {
            let [a, b, c] = counts.map(|count| count * period);
            sandbox.write("profile", format!("main;a {a}\nmain;b {b}\nmain;c {c}\n"));
            sandbox.pipa(&format!("ingest profile --run {run}{period}"));
        }
        assert!(
            sandbox.objects(&format!("diff base{period} head{period}")).iter().all(|row| row["verdict"] == "noise")
        );
    }
}

#[test]
fn the_shares_of_a_difference_are_those_of_its_base() {
    let sandbox = Sandbox::new();
    for (run, text) in [("base", "main;encode 500\nmain;decode 500\n"), ("head", "main;encode 700\nmain;decode 320\n")]
    {
        sandbox.write(run, text);
        sandbox.sh(&format!("$PIPA --db sides.db ingest -q {run} --run {run}; $PIPA --db sides.db export {run} --format pprof -o {run}.pb.gz"));
    }
    sandbox.sh("go tool pprof -symbolize=none -proto -diff_base base.pb.gz head.pb.gz >change.pb.gz; $PIPA ingest -q change.pb.gz");
    for rows in ["top", "query hot-functions", "query 'SELECT * FROM function_nodes ORDER BY self_weight DESC'"] {
        let first = sandbox.objects(rows).swap_remove(0);
        assert_eq!((&first["function"], first["self_pct"].as_f64()), (&json!("encode"), Some(20.0)), "{rows}");
    }
}

#[test]
fn what_a_java_thread_allocated_before_the_recording_is_left_out() {
    const SOURCE: &str = r#"public class App {
        static volatile byte[] sink;
        static void allocate(int megabytes) { for (int i = 0; i < megabytes * 100; i++) sink = new byte[10000]; }
        public static void main(String[] arguments) throws Exception {
            allocate(2000);
            try (var recording = new jdk.jfr.Recording()) {
                recording.enable("jdk.ObjectAllocationSample").with("throttle", "1000/s");
                recording.start();
                allocate(100);
                recording.dump(java.nio.file.Path.of("profile"));
            }
        }
    }"#;
    let sandbox = Sandbox::new();
    sandbox.write("App.java", SOURCE);
    sandbox.sh("java -Xmx64m App.java; $PIPA ingest -q profile");
    assert!(sandbox.number("SELECT weight FROM events WHERE common_name = 'allocated_bytes'") < 3e8);
    assert!(sandbox.number("SELECT count FROM diagnostics WHERE kind = 'adjusted_weight'") >= 1.0);
}

#[test]
fn a_date_without_a_zone_is_local() {
    let sandbox = Sandbox::new();
    sandbox.write("profile", "# ========\n# captured on    : Mon Jan 15 12:00:00 2024\n# ========\napp 7 1.000000: 1 cycles: 10 main (/app)\n");
    sandbox.sh("TZ=JST-9 $PIPA ingest -q profile");
    assert_eq!(sandbox.cell("SELECT recorded_at FROM runs"), "2024-01-15T03:00:00.000Z");
}

#[test]
fn symbolize_says_that_a_thinned_run_cannot_be_named() {
    let sandbox = ingested("main;work 3\n");
    sandbox.pipa("thin r");
    let said = sandbox.pipa("symbolize r").stderr;
    assert!(said.contains("run r was thinned") && !said.contains("symbolized"), "{said}");
}
