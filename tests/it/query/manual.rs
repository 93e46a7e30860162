//! The SQL that the manual shows, on a database in which a query that mixes runs, events or testbeds gives wrong rows.

use itertools::Itertools;
use regex::Regex;

use super::fixture::{column, query};
use crate::support::perf_file::{CPU_CLOCK, CYCLES, PerfFile};
use crate::support::{Sandbox, Value, json, project};

const PROGRAM: &str = "void parse_row(void) {}\nvoid emit(void) {}\nint main(void) { parse_row(); emit(); }\n";
const MILLISECOND: u64 = 1_000_000;

/// A part of an example's text, the columns to look at, and the rows that it must give.
const EXPECTED: [(&str, &str, &[&str]); 14] = [
    ("from epm where run = 'new'", "function line weight", &["parse_row 1 900000000", "emit 2 100000000"]),
    ("SELECT file, sum(self_weight)", "weight", &["1000000000"]),
    ("count(DISTINCT callee)", "caller callees", &["main 2"]),
    (
        "function = 'parse_row'",
        "testbed commit_sha self_weight",
        &["arm second 50000000", "ci first 200000000", "ci second 300000000", "ci third 900000000"],
    ),
    ("JOIN comparison_rows", "testbed outcome function delta", &["ci slower parse_row 600000000"]),
    ("FROM diff(", "head_line delta", &["1 600000000"]),
    ("FROM benchmark_history", "testbed position chained_pct", &["arm 2 0", "ci 1 0", "ci 2 33"]),
    ("FROM owner_costs", "testbed owner growth", &["ci @parsers 100000000", "arm @parsers 0"]),
    ("common_name = 'allocated_bytes'", "run function self_weight", &["heap2 grow 4096", "heap1 grow 2048"]),
    ("from observations", "benchmark wall_time", &["app.BenchmarkSort 30", "app.BenchmarkSort 11"]),
    ("FROM coverage_lines", "count", &["1", "1", "1"]),
    (
        "from function_nodes join runs",
        "run self_weight",
        &["before 7000000000", "elsewhere 7000000000", "new 7000000000", "old 7000000000"],
    ),
    ("samples/**/*.parquet", "function weight", &["parse_row 900000000", "emit 100000000"]),
    ("select head_commit from comparisons", "head_commit", &["third"]),
];

/// The commits `first` and `second` are on main, and `third` is a pull request's. Returns their hashes too.
fn database() -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::new();
    sandbox.write("app.c", PROGRAM);
    sandbox.write("CODEOWNERS", "*.c @parsers\n");
    let commits = sandbox.sh("git init -q -b main; git add .; export GIT_COMMITTER_DATE=2026-03-01T00:00:00Z
         for subject in first second third; do git -c user.name=t -c user.email=t@example.invalid commit -q --allow-empty -m $subject; done
         gcc -g -no-pie app.c -o app; gcc --coverage app.c -o counted; ./counted; git rev-list --reverse HEAD");
    let address = |name| u64::from_str_radix(&sandbox.sh(&format!("nm app | grep ' {name}$'"))[..16], 16).unwrap();
    let [parse_row, emit, main] = ["parse_row", "emit", "main"].map(address);
    for (flags, parse_samples) in [
        ("--run before --commit HEAD~2 --branch main --host ci", 200),
        ("--run old --commit HEAD~1 --branch main --host ci", 300),
        ("--run elsewhere --commit HEAD~1 --branch main --host arm", 50),
        ("--run new --commit HEAD --branch topic --host ci", 900),
    ] {
        let mut file = PerfFile::new(&[CPU_CLOCK, CYCLES]);
        file.comm("app").mmap(0x40_0000, 0x1_0000, 0, sandbox.path("app").to_str().unwrap());
        for leaf in std::iter::repeat_n(parse_row, parse_samples).chain([emit; 100]) {
            file.sample(&[leaf, main + 9], MILLISECOND);
        }
        file.event = 1;
        file.sample(&[parse_row, main + 9], 7_000_000_000);
        sandbox.write("perf.data", file.bytes());
        sandbox.pipa(&format!("ingest perf.data --benchmark app {flags}"));
    }
    for (run, size) in [("heap1", 2048), ("heap2", 4096)] {
        let site = json!({"tb": size, "tbk": 1, "fs": [1]});
        let heap =
            json!({"dhatFileVersion": 2, "mode": "heap", "pps": [site], "ftbl": ["[root]", "0x1: grow (app.c:1)"]});
        sandbox.write("dhat.json", heap.to_string());
        sandbox.pipa(&format!("ingest dhat.json --run {run}"));
    }
    sandbox.sh(
        r"results() { printf 'goos: linux\npkg: app\n'; printf 'BenchmarkSort-2 100 %s ns/op 8 B/op 1 allocs/op\n' $@; }
         results 10 12 | $PIPA ingest - --run results2; results 20 40 | $PIPA ingest - --run results1
         $PIPA ingest counted-app.gcda --run counted; ./counted; $PIPA ingest counted-app.gcda --run twice
         $PIPA diff old new --save topic",
    );
    (sandbox, commits.lines().map(str::to_owned).collect())
}

/// Each statement in a block of SQL, in the quotes of a command or of Python, or in a table.
fn examples(sandbox: &Sandbox) -> Vec<String> {
    let example =
        Regex::new(r#"(?s)```sql\n(.*?)```|"((?i:select) [^"]*)"|'(select [^']*)'|`(SELECT [^`]*)`"#).unwrap();
    let listing = format!("find '{}' '{}' -name '*.md'", project("README.md").display(), project("docs").display());
    let pages = sandbox.sh(&listing).lines().map(|path| std::fs::read_to_string(path).unwrap()).collect_vec();
    let found = pages.iter().flat_map(|page| example.captures_iter(page)).map(|found| found.extract::<1>().1[0]);
    found.flat_map(|sql| sql.split(";\n")).filter(|sql| !sql.trim().is_empty()).map(str::to_owned).collect()
}

/// Files of a dataset and tables of a server are the database's relations, and parameters get values.
fn run(sandbox: &Sandbox, example: &str) -> Vec<Value> {
    let sql = Regex::new(r"'profiles/(\w+)/\*\*/\*\.parquet'|pipa\.(\w+)").unwrap().replace_all(example, "$1$2");
    let sql = sql.replace("${run:sqlstring}", "'new'");
    let is_used =
        |value: &&str| Regex::new(&format!(r":{}\b", value.split('=').next().unwrap())).unwrap().is_match(&sql);
    let values = ["run=new", "runs=new", "least=1"].into_iter().filter(is_used).map(|value| format!("-p {value}"));
    sandbox.write("example.sql", &sql);
    sandbox.objects(&format!("query -f example.sql {}", values.format(" ")))
}

#[test]
fn every_example_gives_the_right_rows_among_several_runs_events_and_testbeds() {
    let (sandbox, commits) = database();
    let shown = |cell: &Value| match cell.as_str() {
        Some(text) => {
            commits.iter().position(|sha| sha == text).map_or(text, |at| ["first", "second", "third"][at]).to_owned()
        }
        None => cell.as_f64().map_or(cell.to_string(), |number| number.round().to_string()),
    };
    let having = |name: &str| {
        let sql = format!(
            "SELECT s.name FROM sqlite_schema s, pragma_table_info(s.name) c WHERE s.type = 'view' AND c.name = '{name}'"
        );
        column(&sandbox.objects(&query(&sql, "")), "name")
    };
    let (with_runs, with_events, examples) = (having("run"), having("event"), examples(&sandbox));
    let mut faults = Vec::new();
    for example in &examples {
        let rows = run(&sandbox, example);
        let words = example.split(|c: char| !c.is_alphanumeric() && c != '_').collect_vec();
        let has_any = |names: &[&str]| names.iter().any(|name| words.contains(name));
        let reads = |relations: &[String]| relations.iter().any(|name| words.contains(&name.as_str()));
        let has_costs = words.iter().any(|word| word.ends_with("weight") || ["count", "value"].contains(word));
        if has_costs && reads(&with_runs) && !has_any(&["run"])
            || has_costs && reads(&with_events) && !has_any(&["event", "common_name"])
        {
            faults.push(format!("{example}\nmixes runs or events"));
        }
        for (_, columns, expected) in EXPECTED.iter().filter(|(part, ..)| example.contains(part)) {
            // Instructions and functions that took no time may follow.
            let costly = rows.iter().filter(|row| row["weight"] != 0);
            let found = costly.map(|row| columns.split(' ').map(|name| shown(&row[name])).join(" ")).collect_vec();
            faults.extend((found != *expected).then(|| format!("{example}\ngives {found:?}, and not {expected:?}")));
        }
    }
    let unused = EXPECTED.iter().filter(|(part, ..)| examples.iter().all(|example| !example.contains(part)));
    faults.extend(unused.map(|(part, ..)| format!("no example has {part}")));
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));
}
