//! The output formats, and where they go.

use super::fixture::{history, query, reachable, relations};
use crate::support::Sandbox;

const AWKWARD: &str =
    "select 'a,\"b\"' || char(10, 9) || 'c\\' as text, 4096 as address, 2.0 / 3 as share_pct, null as gap";
const ENDLESS: &str = "with recursive n(i) as (select 1 union all select i + 1 from n) select i from n";

fn printed(sandbox: &Sandbox, sql: &str, flags: &str) -> String {
    sandbox.pipa(&query(sql, flags)).stdout
}

#[test]
fn only_tables_round_and_abridge() {
    let sandbox = history();
    let object = r#"{"text":"a,\"b\"\n\tc\\","address":4096,"share_pct":0.6666666666666666,"gap":null}"#;
    for (format, expected) in [
        ("csv", "text,address,share_pct,gap\n\"a,\"\"b\"\"\n\tc\\\",4096,0.6666666666666666,\n".to_owned()),
        ("tsv", "text\taddress\tshare_pct\tgap\na,\"b\"\\n\\tc\\\\\t4096\t0.6666666666666666\t\n".to_owned()),
        ("jsonl", format!("{object}\n")),
        ("json", format!("[\n{object}\n]\n")),
    ] {
        assert_eq!(printed(&sandbox, AWKWARD, &format!("--format {format}")), expected);
    }
    assert_eq!(printed(&sandbox, AWKWARD, "").lines().nth(2), Some(r#"a,"b"\n c\   0x1000       0.67"#));
    assert_eq!(
        printed(&sandbox, "select '<b>a|*b*' as self_text, 100 as n", "--format markdown"),
        "| self_text         |   n |\n| ----------------- | --: |\n| &lt;b&gt;a\\|\\*b\\* | 100 |\n"
    );
    assert_eq!(printed(&sandbox, "select 1 as a where 0", "--format json"), "[]\n");
    assert_eq!(printed(&sandbox, "select 1 as a, 2 as a", "--format jsonl"), "{\"a\":1,\"a:1\":2}\n");
}

#[test]
fn formulas_stay_text() {
    let sandbox = history();
    let sql = "select '=1+1' as \"@a\", ' -x' as b, -5 as c";
    assert_eq!(printed(&sandbox, sql, "--format csv"), "'@a,b,c\n'=1+1,' -x,-5\n");
    assert_eq!(printed(&sandbox, sql, "--format tsv"), "'@a\tb\tc\n'=1+1\t' -x\t-5\n");
    assert_eq!(printed(&sandbox, sql, "--format csv --no-formula-guard"), "@a,b,c\n=1+1, -x,-5\n");
}

#[test]
fn a_terminal_gets_no_control_characters_and_lines_that_fit() {
    let sandbox = history();
    let name = "std::map<std::basic_string<char>, std::vector<int, std::allocator<int> > >::find(int const&)";
    sandbox
        .write("odd.sql", format!("select char(27, 155, 7, 8238) as \"a\u{1b}\", '{name}' as function, 123456 as n"));
    let on_terminal = |setting: &str, format: &str| {
        let inner = format!("stty cols 60 rows 20; {setting} $PIPA query -f odd.sql --format {format}");
        sandbox
            .sh(&format!("env -u COLUMNS -u NO_COLOR TERM=xterm script -qec '{inner}' /dev/null"))
            .replace("\r\n", "\n")
    };
    for format in ["table", "csv", "tsv", "json", "jsonl", "markdown"] {
        let text = on_terminal("NO_COLOR=1", format);
        assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{7}', '\u{202e}']) && text.contains("123456"), "{text:?}");
    }
    let table = on_terminal("NO_COLOR=1", "table");
    assert!(table.lines().all(|line| line.chars().count() <= 60) && table.contains("std::map<…>::find(…)"), "{table}");
    assert!(on_terminal("", "table").contains("\u{1b}[1m"));
}

#[test]
fn rows_stream_and_a_closed_pipe_is_no_error() {
    let sandbox = history();
    for format in ["table", "csv", "tsv", "json", "jsonl", "markdown"] {
        let script = format!("$PIPA query '{ENDLESS}' --format {format} | head -n 5000 | wc -l");
        assert_eq!(sandbox.sh(&script).trim(), "5000");
    }
}

#[test]
fn a_file_is_replaced_only_by_a_whole_result() {
    let sandbox = history();
    sandbox.write("out.csv", "precious");
    sandbox.sh("ln -s pipa.db link; chmod 640 out.csv");
    let before = sandbox.sh("ls -A; sha256sum pipa.db");
    let fails_late = format!("select abs(-9223372036854775807 - i / 50000) from ({ENDLESS})");
    assert!(sandbox.refusal(&query(&fails_late, "--format csv -o out.csv")).contains("overflow"));
    assert_eq!(sandbox.read("out.csv"), "precious");
    for command in ["query 'select 1' -o pipa.db", "runs -o link", "export --format folded -o ./pipa.db"] {
        assert!(sandbox.refusal(command).contains("is a database"), "{command}");
    }
    assert!(sandbox.refusal("query 'select 1' -o no/such.csv").contains("no/such.csv"));
    assert_eq!(sandbox.sh("ls -A; sha256sum pipa.db"), before);
    sandbox.pipa("query 'select 1 as a' --format csv -o out.csv");
    assert_eq!(sandbox.sh("cat out.csv; stat -c %a out.csv"), "a\n1\n640\n");
}

#[test]
fn the_csv_export_has_a_file_for_each_relation() {
    let sandbox = history();
    sandbox.pipa("export --format csv -o all");
    for relation in relations(&sandbox) {
        let count =
            sandbox.sh(&format!("sqlite3 :memory: '.import --csv all/{relation}.csv t' 'select count(*) from t'"));
        assert_eq!(
            count.trim(),
            sandbox.cell(&format!("select count(*) from {}", reachable(&relation))).to_string(),
            "{relation}"
        );
    }
    assert!(sandbox.read("all/function_nodes.csv").contains(",'=cmd|x,"));
    sandbox.pipa("export a --event instructions --format csv -o one");
    assert_eq!(
        sandbox.sh("cut -d, -f1,2,8 one/samples.csv"),
        "run,event,weight\na,instructions,300\na,instructions,400\n"
    );
    assert!(sandbox.refusal("export fleet=yes --format folded").contains("one run"));
    assert!(sandbox.refusal("export --format csv").contains("-o"));
}

#[test]
fn the_extension_of_the_file_chooses_the_format_unless_a_flag_does() {
    let sandbox = history();
    for (file, flag, start) in
        [("a.CSV", "", "n\n1"), ("a.md", "", "|"), ("a.csv", "--format jsonl", "{"), ("a.txt", "", "n\n─")]
    {
        printed(&sandbox, "select 1 as n", &format!("-o {file} {flag}"));
        assert!(sandbox.read(file).starts_with(start), "{file} {flag}");
    }
}
