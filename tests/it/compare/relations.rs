//! Histories and comparisons as an analyst reaches them: from SQL, with no checkout.

use super::fixture::{Program, columns, folded, repository};
use crate::support::{Sandbox, json};

const SOURCE: &str = "volatile long sink;
__attribute__((noinline)) void parse(long n) {
    sink += n * 5;
}
__attribute__((noinline)) void emit(long n) {
    sink ^= n << 2;
}
__attribute__((noinline)) void rare(long n) {
    sink &= n;
}
int main(int count, char **words) { parse(count); emit(count); return 0; }
";
const TREND: &str = "SELECT position, function, CAST(self_weight / 1000000 AS INTEGER) FROM function_history
    WHERE function_key IN (SELECT function_key FROM function_history WHERE function = 'read_row') ORDER BY position";
const SAVED: &str =
    "SELECT c.verdict, c.cause_line, r.function, r.verdict FROM comparisons c JOIN comparison_rows r USING (comparison)
    WHERE comparison = 'edit' AND level = 'function' ORDER BY delta DESC";

/// Three commits, measured out of order. The second renames `parse` to `read_row`, and the third edits it to cost twice
/// as much. Each has three runs, and only the first commit's first run has samples in `rare`. Then the checkout is deleted.
fn three_commits() -> (Sandbox, Vec<String>) {
    let sandbox = Sandbox::new();
    let commits = repository(&sandbox, 3);
    let renamed = SOURCE.replace("parse", "read_row");
    for (at, source, cost) in
        [(2, renamed.replace("n * 5", "n * 5 / (n + 3)"), 600), (0, SOURCE.to_owned(), 300), (1, renamed, 300)]
    {
        let program = Program::build(&sandbox, &format!("build{at}/app"), &source, "-O1");
        let (costs, flags) = (
            [("n * 5 < int main", cost), ("n << 2 < int main", 500), ("sink &= n", 6)],
            format!("--commit {}", commits[at]),
        );
        program.ingest(&sandbox, &format!("c{at}"), &[1.0], &costs[..if at == 0 { 3 } else { 2 }], &flags);
        program.ingest(&sandbox, &format!("more{at}"), &[0.9, 1.1], &costs[..2], &flags);
    }
    sandbox.pipa(&format!("diff commit={} commit={} --save edit", commits[1], commits[2]));
    sandbox.sh("rm -rf .git build?");
    (sandbox, commits)
}

#[test]
fn stock_sqlite_gives_a_trend_through_a_rename_and_a_saved_comparison() {
    let (sandbox, commits) = three_commits();
    let sqlite = |sql: &str| sandbox.sh(&format!("sqlite3 -readonly pipa.db {}", shlex::try_quote(sql).unwrap()));
    assert_eq!(sqlite(TREND), "1|parse|300\n2|read_row|300\n3|read_row|600\n");
    assert_eq!(sqlite(SAVED), "slower|3|read_row|slower\nslower|3|emit|noise\n");
    assert_eq!(
        sqlite(
            "SELECT runs, self_weight / 1e6, self_variance / 1e12 FROM function_history WHERE function = 'rare' ORDER BY position"
        ),
        "3|2.0|12.0\n3|0.0|0.0\n3|0.0|0.0\n"
    );
    assert_eq!(
        sqlite("SELECT parent_sha, author, subject FROM commits WHERE position = 2"),
        format!("{}|Test|2\n", commits[0])
    );
    assert_eq!(sqlite("SELECT count(*) > 0 FROM epm WHERE line = '3'"), "1\n");
    let untyped = "SELECT count(*) FROM sqlite_schema s, pragma_table_info(s.name) c WHERE s.type = 'view' AND s.name NOT GLOB '_*' AND c.type NOT IN ('INTEGER', 'REAL', 'TEXT')";
    assert_eq!(sqlite(untyped), "0\n");
    assert_eq!(
        columns(&sandbox.objects("query trend -p function=parse"), "function delta"),
        ["parse null", "read_row 0.0", "read_row 300000000.0"]
    );
}

#[test]
fn history_saves_each_pair_once_and_comparisons_outlive_their_runs() {
    let (sandbox, commits) = three_commits();
    assert!(sandbox.pipa("history --save").stderr.contains("1 comparison saved"));
    assert!(sandbox.pipa("history --save").stderr.contains("0 comparisons saved"));
    assert!(sandbox.refusal("diff c0-0 c1-0 --save edit").contains("--replace"));
    sandbox.sh(&format!("$PIPA rm commit={}; $PIPA check; $PIPA ingest pipa.db --db pooled.db", commits[1]));
    let expected = [json!([commits[0], "noise"]), json!([commits[1], "slower"])];
    assert_eq!(sandbox.rows("SELECT base_commit, verdict FROM comparisons ORDER BY verdict"), expected);
    assert_eq!(
        sandbox.rows("SELECT previous_sha FROM commits ORDER BY position"),
        [json!([null]), json!([commits[0]])]
    );
    for sql in [
        "SELECT * FROM commits",
        "SELECT * FROM comparison_rows",
        "SELECT * FROM function_history ORDER BY function_key, position",
    ] {
        assert_eq!(
            sandbox.objects(&format!("query '{sql}' --db pooled.db")),
            sandbox.objects(&format!("query '{sql}'")),
            "{sql}"
        );
    }
    sandbox.pipa("rm --comparison edit");
    assert_eq!(sandbox.cell("SELECT count(DISTINCT comparison) FROM comparison_rows"), 1);
}

/// A REAL column holds as `300.0` what `diff` prints as `300`.
fn as_reals(mut rows: Vec<serde_json::Value>) -> Vec<serde_json::Value> {
    let cells = rows.iter_mut().flat_map(|row| row.as_object_mut().unwrap().values_mut());
    cells.filter(|cell| cell.is_number()).for_each(|cell| *cell = json!(cell.as_f64()));
    rows
}

#[test]
fn the_table_function_gives_the_rows_of_diff() {
    let (sandbox, commits) = three_commits();
    let (base, head) = (format!("commit={}", commits[0]), format!("commit={}", commits[2]));
    for engine in ["sqlite", "datafusion"].into_iter().take(if cfg!(feature = "datafusion") { 2 } else { 1 }) {
        for (by, argument) in [("function", ""), ("line", ", 'line'"), ("edge", ", 'edge'")] {
            let rows = sandbox
                .objects(&format!("query --engine {engine} \"SELECT * FROM diff('{base}', '{head}'{argument})\""));
            assert_eq!(
                as_reals(rows),
                as_reals(sandbox.objects(&format!("diff {base} {head} --by {by}"))),
                "{engine} {by}"
            );
        }
        assert!(
            sandbox
                .refusal(&format!("query --engine {engine} \"SELECT * FROM diff('c0-0', 'c9')\""))
                .contains("no run named c9")
        );
    }
    let joined = "SELECT d.function FROM commits c, diff('commit=' || c.previous_sha, 'commit=' || c.commit_sha) d WHERE c.position > 1 AND verdict = 'slower'";
    assert_eq!(sandbox.rows(joined), [json!(["read_row"])]);
}

#[cfg(feature = "datafusion")]
#[test]
fn a_dataset_answers_as_the_database_does() {
    let (sandbox, commits) = three_commits();
    // Each export adds a commit that is older than those before it.
    commits
        .iter()
        .rev()
        .for_each(|commit| drop(sandbox.pipa(&format!("export commit={commit} --format parquet -o set"))));
    let (base, head) = (format!("commit={}", commits[0]), format!("commit={}", commits[2]));
    let hidden_line = regex::Regex::new("‹[0-9a-f]+›;").unwrap();
    for command in [
        format!("diff {base} {head}"),
        format!("diff {base} {head} --by line --format json"),
        format!("diff {base} {head} --by instruction --focus main --format csv"),
        format!("query \"SELECT * FROM diff('{base}', '{head}')\" --format csv"),
        format!("set xor {base} {head}"),
        format!("annotate read_row {head} --base {base}"),
        format!("query {}", shlex::try_quote(&TREND.replace("INTEGER)", "INTEGER) AS ms")).unwrap()),
    ]
    .into_iter()
    .chain(
        [
            "top --total --by file",
            "history parse",
            "history",
            "callgraph",
            "flamegraph",
            "runs",
            "export --format folded",
        ]
        .map(str::to_owned),
    ) {
        // A hunk shows the line before the edit. That one is in no function, so the dataset has only its hash.
        let from_dataset = sandbox.pipa(&format!("{command} --dataset set --db none.db")).stdout;
        assert_eq!(
            hidden_line.replace(&from_dataset, "volatile long sink;"),
            sandbox.pipa(&command).stdout,
            "{command}"
        );
    }
    // The page also shows edits to lines that no run has met.
    sandbox.pipa("export --format parquet -o set --source-files");
    let report = format!("report {head} --base {base} -o -");
    // The commands that a page offers say where to read.
    assert!(
        sandbox.pipa(&format!("{report} --dataset set")).stdout.replace(" --dataset set", "")
            == sandbox.pipa(&report).stdout
    );
    sandbox.pipa("check --dataset set");
    assert!(sandbox.refusal("merge c0-0 --run sum --dataset set").contains("works on a database"));

    let views = "for name in ['function_history', 'comparisons', 'comparison_rows']: duckdb.sql(f\"create view {name} as from 'set/{name}/*.parquet'\")";
    sandbox.write(
        "check.py",
        format!("import duckdb\n{views}\nfor sql in [{TREND:?}, {SAVED:?}]: print(duckdb.sql(sql).fetchall())"),
    );
    assert_eq!(
        sandbox.sh(&format!("'{}' check.py", crate::query::bi_tools::tool("python"))),
        "[(1, 'parse', 300), (2, 'read_row', 300), (3, 'read_row', 600)]\n[('slower', 3, 'read_row', 'slower'), ('slower', 3, 'emit', 'noise')]\n"
    );
}

#[test]
fn no_source_leaves_out_a_commits_author_and_subject() {
    let sandbox = Sandbox::new();
    let commits = repository(&sandbox, 1);
    folded(&sandbox, "a", &[("work", 1.0)], &format!("--commit {} --no-source", commits[0]));
    assert_eq!(sandbox.rows("SELECT author, subject, committed_at NOTNULL FROM commits"), [json!([null, null, 1])]);
}
