//! valgrind's exact counts, against its own `callgrind_annotate`.

use crate::support::{Sandbox, json};

const PROGRAM: &str = "volatile long sink;
__attribute__((noinline)) void leaf(int n) {
  for (int i = 0; i < n; i++) sink += i;
}
__attribute__((noinline)) void descend(int depth) {
  leaf(LIMIT);
  if (depth) descend(depth - 1);
  sink++;
}
int main(void) { descend(9); return 0; }
";

#[test]
fn exact_counts_gate_a_small_change_with_one_run_a_side() {
    let sandbox = Sandbox::new();
    for (run, limit) in [("base", "10000"), ("same", "10000"), ("head", "10100")] {
        sandbox.write("app.c", PROGRAM.replace("LIMIT", limit));
        sandbox.sh(&format!(
            "gcc -O1 -g app.c -o app && $PIPA record -q --with callgrind --run {run} -o {run}.out -- ./app"
        ));
    }
    sandbox.pipa("check");
    let by_valgrind = |flags: &str, function: &str| {
        let listing = sandbox.sh(&format!("callgrind_annotate --auto=no {flags} head.out"));
        let line = listing
            .lines()
            .find(|line| line.contains(&format!(":{function} ")) || line.ends_with(&format!(":{function}")))
            .unwrap();
        line.split_whitespace().next().unwrap().replace(',', "").parse::<i64>().unwrap()
    };
    let costs = |function: &str| {
        sandbox.rows(&format!(
            "SELECT self_weight, total_weight FROM function_nodes WHERE run = 'head' AND function = '{function}'"
        ))
    };
    assert_eq!(costs("leaf")[0][0], by_valgrind("", "leaf"));
    assert_eq!(costs("descend")[0][1], by_valgrind("--inclusive=yes", "descend"));
    assert_eq!(sandbox.cell("SELECT samples FROM call_edges WHERE run = 'head' AND callee = 'leaf'"), 10);
    assert_eq!(
        sandbox.cell("SELECT max(weight) FROM epm WHERE run = 'head' AND function = 'leaf' AND mnemonic = 'cmp'"),
        101_000
    );

    assert_eq!(sandbox.try_pipa("diff base same --fail-above 0").status, Some(0));
    let slower = sandbox.try_pipa("diff base head --fail-above 0.5");
    assert_eq!(slower.status, Some(1));
    assert!(slower.stdout.contains("app.c:6"), "{}", slower.stdout);
    for view in ["top", "annotate leaf", "callgraph", "report -o report.html", "export --format dot", "history leaf"] {
        sandbox.pipa(view);
    }
}

pub const COMPRESSED: &str = "# callgrind format\nversion: 1\npositions: instr line\nevents: Ir Dr\n\nob=(1) /no/app\nfl=(1) a.c\nfn=(1) main\n\
    0x1000 10 5 1\ncfi=(2) b.c\ncfn=(2) work\ncalls=3 0x2000 20\n+4 +1 70 2\njcnd=1/2 +8 *\n+2 *\nfi=(3) a.h\n+6 3 4\n\
    fl=(2)\nfn=(2)\n0x2000 20 70 2\ntotals: 79 3\n";

#[test]
fn relative_positions_and_numbered_names_are_followed() {
    let sandbox = Sandbox::new();
    sandbox.write("profile", COMPRESSED);
    sandbox.pipa("ingest profile");
    let rows =
        sandbox.rows("SELECT function, address, file, line, weight FROM epm WHERE event = 'Ir' ORDER BY address");
    assert_eq!(
        rows,
        [
            json!(["main", 0x1000, "a.c", 10, 5]),
            json!(["main", 0x100c, "a.h", 3, 4]),
            json!(["work", 0x2000, "b.c", 20, 70])
        ]
    );
    assert_eq!(
        sandbox.rows("SELECT event, total_weight FROM line_costs WHERE line = 11 ORDER BY 2"),
        [json!(["Dr", 2]), json!(["Ir", 70])]
    );
    assert_eq!(sandbox.cell("SELECT partial FROM runs"), 0);
    sandbox.write("new", COMPRESSED.replace("version: 1", "version: 2"));
    assert!(sandbox.refusal("ingest new").contains("version 2"));
}
