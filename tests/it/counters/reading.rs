//! Each form and locale gives the same rows.

use itertools::Itertools;

use super::{SAR, STAT_CSV, STAT_TEXT, ingested, rows_of};
use crate::formats::resaved;
use crate::support::{Sandbox, json, shared};

#[test]
fn every_file_of_the_corpus_gives_its_figures() {
    let Some(corpus) = shared("corpus") else { return };
    let listing = std::fs::read_to_string(corpus.join("expected-counters.tsv")).unwrap();
    let facts = listing.lines().skip(1).map(|line| line.split('\t').collect_vec());
    for (path, facts) in &facts.chunk_by(|fact| fact[0]) {
        let sandbox = Sandbox::new();
        sandbox.pipa(&format!("ingest -q {}", corpus.join(path).display()));
        sandbox.pipa("check");
        sandbox.pipa("counters");
        for fact in facts {
            let rows = format!("FROM counters WHERE counter = '{}' AND '{}' IN (scope, '')", fact[1], fact[2]);
            let sql = match fact[3] {
                "total" => format!("SELECT sum(value) {rows}"),
                "points" => format!("SELECT count(*) {rows}"),
                "first" => format!("SELECT value {rows} ORDER BY run, time_ns LIMIT 1"),
                _ => format!("SELECT value {rows} ORDER BY run DESC, time_ns DESC LIMIT 1"),
            };
            assert_eq!(sandbox.cell(&sql).as_f64(), fact[4].parse().ok(), "{fact:?}");
        }
    }
}

#[test]
fn text_has_counts_and_shares_and_nothing_for_what_was_not_counted() {
    let sandbox = ingested(STAT_TEXT, "");
    let rows = sandbox
        .rows("SELECT counter, unit, value, running_pct FROM counters WHERE counter NOT LIKE 'cache%' ORDER BY 1");
    let expected = [
        json!(["context-switches", "count", 1235.0, 100.0]),
        json!(["cycles", "cycles", 6e9, 40.0]),
        json!(["instructions", "instructions", 12e9, 82.52]),
        json!(["task-clock", "nanoseconds", 2e9, 100.0]),
    ];
    assert_eq!(rows, expected);
    assert_eq!(
        sandbox.rows("SELECT format, benchmark, duration_ns FROM runs"),
        [json!(["perf-stat", "app input", 4_000_000_000_i64])]
    );
    assert_eq!(sandbox.rows("SELECT kind, count FROM diagnostics"), [json!(["rejected_line", 1])]);
}

#[test]
fn other_separators_locales_and_editors_change_nothing() {
    let german = |text: &str| text.replace(',', "_").replace('.', ",").replace('_', ".");
    let stamps_kept = |text: &str| text.replace(",000000000", ".000000000").replace(",500000000", ".500000000");
    let separators = [",", "\t", "|", " ", "::", "@"].map(|separator| STAT_CSV.replace(';', separator));
    let csv = separators
        .into_iter()
        .chain([stamps_kept(&german(STAT_CSV)), stamps_kept(&german(STAT_CSV)).replace(';', ",")]);
    let text =
        ["’", "\u{202f}", " ", ""].map(|group| STAT_TEXT.replace(',', group)).into_iter().chain([german(STAT_TEXT)]);
    let by_24_hours = SAR.replace("11:59", "23:59").replace("12:00", "00:00").replace(" PM", "").replace(" AM", "");
    let dates =
        ["2025-12-31", "31.12.2025", "12/31/25", "31/12/2025"].map(|date| by_24_hours.replace("12/31/2025", date));
    let sar = dates.into_iter().chain([by_24_hours.replace(".00", ",00").replace("Average:", "Moyenne :")]);
    for (clean, variants) in [(STAT_CSV, csv.collect_vec()), (STAT_TEXT, text.collect()), (SAR, sar.collect())] {
        let sandbox = ingested(clean, "");
        for variant in variants.into_iter().map(String::into_bytes).chain(resaved(clean)) {
            sandbox.write("variant", &variant);
            sandbox.pipa("ingest variant --run variant --replace");
            assert_eq!(rows_of(&sandbox, "variant"), rows_of(&sandbox, "r"), "{}", String::from_utf8_lossy(&variant));
        }
    }
}

#[test]
fn sar_passes_midnight_and_its_rates_are_averaged_over_time() {
    let sandbox = Sandbox::new();
    sandbox.write("report", SAR);
    sandbox.sh("TZ=UTC-1 $PIPA ingest report");
    assert!(
        sandbox
            .cell("SELECT recorded_at FROM runs WHERE host = 'box'")
            .as_str()
            .unwrap()
            .starts_with("2025-12-31T22:59:40")
    );
    let rows = sandbox.rows(
        "SELECT kind, time_ns / 1000000000, interval_ns / 1000000000, value FROM counters WHERE counter = 'pswpout/s'",
    );
    assert_eq!(rows, [json!(["rate", 10, 10, 500.0]), json!(["rate", 40, 30, 100.0])]);
    assert_eq!(sandbox.number("SELECT value FROM counter_totals WHERE counter = 'pswpout/s'"), 200.0);
}

#[test]
fn what_is_ambiguous_is_refused_with_its_line_and_the_flag_that_settles_it() {
    let sandbox = Sandbox::new();
    sandbox.write("stat", " Performance counter stats for 'app':\n\n   1.235   page-faults\n");
    let said = sandbox.refusal("ingest stat");
    assert!(said.contains("line 3") && said.contains("--decimal-mark"), "{said}");
    sandbox.pipa("ingest stat --decimal-mark comma");
    assert_eq!(sandbox.number("SELECT value FROM counters"), 1235.0);

    sandbox.write("sar", "Linux 6.1 (box) 04/01/2025\n\n13:00:00 proc/s cswch/s\n13:00:10 1.00 2.00\n");
    let said = sandbox.refusal("ingest sar");
    assert!(said.contains("line 1") && said.contains("--date-order"), "{said}");
    sandbox.sh("TZ=UTC $PIPA ingest sar --date-order dmy --run sar");
    assert!(sandbox.cell("SELECT recorded_at FROM runs WHERE run = 'sar'").as_str().unwrap().starts_with("2025-01-04"));
}

#[test]
fn several_reports_are_repeats() {
    let plain = "100,,page-faults,5,100.00,,\n7,,context-switches,5,100.00,,\n";
    for report in [STAT_TEXT, STAT_CSV, plain] {
        let sandbox = ingested(report.repeat(3), "");
        assert_eq!(
            sandbox.rows("SELECT run, series FROM runs ORDER BY 1"),
            [1, 2, 3].map(|number| json!([format!("r-{number}"), "r"]))
        );
        assert_eq!(rows_of(&sandbox, "r-3"), rows_of(&ingested(report, ""), "r"));
        assert!(sandbox.refusal("ingest report --run r").contains("--replace"));
        sandbox.pipa("ingest report --run r --replace");
    }
}

#[test]
fn a_hybrid_cpus_counts_are_not_added_as_if_each_ran_all_the_time() {
    let row = |value: u32, event: &str, share: u32| format!("{value},,{event},1,{share}.00,,\n");
    let rows = [
        row(4000, "cpu_core/cycles/", 75),
        row(2000, "cpu_atom/cycles/", 25),
        row(8000, "cpu_core/instructions/", 75),
        row(4000, "cpu_atom/instructions/", 25),
    ];
    let sandbox = ingested(rows.concat(), "--label transactions=10");
    assert_eq!(sandbox.number("SELECT value FROM run_metrics WHERE metric = 'cycles_per_transaction'"), 350.0);
}
