//! The views against opreport's own output for the same sessions.

use std::collections::BTreeMap;

use crate::support::{Sandbox, Value, shared};

/// A row: its function, samples and percentage.
type Figures = (String, i64, f64);

fn session(name: &str) -> Option<(Sandbox, impl Fn(&str) -> Vec<String>)> {
    let corpus = shared("corpus/oprofile")?;
    let (sandbox, at) = (Sandbox::new(), corpus.display());
    sandbox.pipa(&format!("ingest {at}/session-{name}.tar.gz --symfs {at}/root --kallsyms {at}/kallsyms-excerpt.txt"));
    let name = name.to_owned();
    let report = move |kind: &str| {
        let text = std::fs::read_to_string(corpus.join(format!("reports/{name}.{kind}.txt"))).unwrap();
        text.lines().skip(3).map(str::to_owned).collect()
    };
    Some((sandbox, report))
}

/// Anonymous code has no symbols. The corpus lacks libc and the loader, whose names here depend on this machine's.
fn is_unnamed(module: &str) -> bool {
    ["libc.so", "ld-linux", "anon", "[anon]", "[vdso]"].iter().any(|start| module.starts_with(start))
}

fn our_name<'a>(module: &Value, function: &'a Value) -> &'a str {
    if is_unnamed(module.as_str().unwrap()) { "[unknown]" } else { function.as_str().unwrap() }
}

fn their_name(words: &[&str]) -> String {
    let (own, words) =
        words.split_last().filter(|(last, _)| **last == "[self]").map_or(("", words), |(_, rest)| (" [self]", rest));
    format!("{}{own}", if is_unnamed(words[0]) { "[unknown]" } else { words[words.len() - 1] })
}

fn their_row(line: &str) -> Figures {
    let words: Vec<_> = line.split_whitespace().collect();
    (their_name(&words[2..]), words[0].parse().unwrap(), words[1].parse().unwrap())
}

fn our_row(row: &Value, samples: &str, percent: &str) -> Figures {
    let own = if row["role"] == "self" { " [self]" } else { "" };
    (
        format!("{}{own}", our_name(&row["module"], &row["function"])),
        row[samples].as_i64().unwrap(),
        row[percent].as_f64().unwrap_or(0.0),
    )
}

/// The order of ties is not specified, and opreport prints four decimals.
fn assert_same(mut ours: Vec<Figures>, mut theirs: Vec<Figures>) {
    let samples = |rows: &[Figures]| rows.iter().map(|row| row.1).collect::<Vec<_>>();
    assert_eq!(samples(&ours), samples(&theirs), "{ours:?}\n{theirs:?}");
    [&mut ours, &mut theirs].into_iter().for_each(|rows| rows.sort_by(|a, b| a.partial_cmp(b).unwrap()));
    for (our, their) in ours.iter().zip(&theirs) {
        assert!(our.0 == their.0 && (our.2 - their.2).abs() < 0.0001, "{our:?} is not {their:?}");
    }
}

#[test]
fn top_gives_the_symbol_list() {
    for name in ["user", "full"] {
        let Some((sandbox, report)) = session(name) else { return };
        let rows = sandbox.objects("top");
        assert!(rows.iter().all(|row| row["total_weight"].is_null()));
        let ours = rows.iter().map(|row| our_row(row, "self_samples", "self_pct")).filter(|row| row.1 > 0);
        assert_same(ours.collect(), report("l").iter().map(|line| their_row(line)).collect());
    }
}

#[test]
fn callgraph_gives_every_named_block() {
    let kinds = [("user", "c", ""), ("full", "c", ""), ("user", "c.t15", "-t 15")];
    let more = [("user", "c.churn-t70", "-i churn -t 70"), ("user", "c.global", "--global-percent")];
    for (name, kind, flags) in kinds.into_iter().chain(more).chain([("full", "c", "--per-program")]) {
        let Some((sandbox, report)) = session(name) else { return };
        let mut ours: BTreeMap<String, Vec<Figures>> = BTreeMap::new();
        for row in sandbox.objects(&format!("callgraph {flags}")) {
            let block = ours.entry(our_name(&row["block_module"], &row["block_function"]).to_owned()).or_default();
            block.push(our_row(&row, "samples", "pct"));
        }
        ours.remove("[unknown]");
        for block in report(kind).split(|line| line.starts_with("---")).filter(|block| !block.is_empty()) {
            let (function, ..) = their_row(block.iter().find(|line| !line.starts_with(' ')).unwrap());
            if function != "[unknown]" {
                let found = ours.remove(&function).unwrap_or_else(|| panic!("{name}.{kind} lacks {function}"));
                let theirs = block.iter().map(|line| their_row(line)).collect();
                assert_same(with_unnamed_as_one(found), with_unnamed_as_one(theirs));
            }
        }
        assert!(ours.is_empty(), "{name}.{kind} has more blocks: {ours:?}");
    }
}

/// Unnamed callees are one per module here, and one per symbol there.
fn with_unnamed_as_one(rows: Vec<Figures>) -> Vec<Figures> {
    let (unnamed, mut named): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.0 == "[unknown]");
    named.extend(unnamed.into_iter().reduce(|a, b| (a.0, a.1 + b.1, a.2 + b.2)));
    named
}

#[test]
fn annotate_gives_each_address_and_line() {
    for name in ["user", "full"] {
        let Some((sandbox, report)) = session(name) else { return };
        let report = report("dg");
        let blocks = report.chunk_by(|_, next| next.starts_with(' '));
        let mut checked = 0;
        for block in blocks.filter(|block| !["anon", "vdso", "ld-linux"].iter().any(|image| block[0].contains(image))) {
            let function = block[0].split(' ').next_back().unwrap();
            let ours = sandbox
                .objects(&format!("annotate {function} --by instruction"))
                .into_iter()
                .filter(|row| row["samples"] != 0);
            let ours = ours.map(|row| {
                let place =
                    row["file"].as_str().map(|file| format!("{}:{}", file.rsplit('/').next().unwrap(), row["line"]));
                let place = format!("{:08x} {}", row["address"].as_i64().unwrap(), place.unwrap_or("(no".to_owned()));
                (place, row["samples"].as_i64().unwrap(), row["pct"].as_f64().unwrap())
            });
            let theirs = block[1..].iter().map(|line| line.split_whitespace().collect::<Vec<_>>());
            let theirs = theirs.map(|words| {
                (format!("{} {}", words[0], words[3]), words[1].parse().unwrap(), words[2].parse().unwrap())
            });
            assert_same(ours.collect(), theirs.collect());
            checked += 1;
        }
        assert!(checked >= 5, "{checked}");
    }
}

#[test]
fn a_histogram_has_no_flame_graph_and_says_why() {
    let Some((sandbox, _)) = session("user") else { return };
    assert!(sandbox.refusal("flamegraph -o f.svg").contains("is a histogram"));
    assert!(!sandbox.path("f.svg").exists());
    sandbox.pipa("report");
    super::report::drive(&sandbox, "histogram");
}
