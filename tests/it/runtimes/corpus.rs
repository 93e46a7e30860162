//! Real files of each format give the figures that other tools found in them.

use crate::support::{Sandbox, json, shared};

#[test]
fn every_file_gives_its_total_and_its_hottest_function() {
    let Some(corpus) = shared("corpus") else { return };
    let listing = std::fs::read_to_string(corpus.join("expected-profiles.tsv")).unwrap();
    for line in listing.lines().skip(1) {
        let [path, event, total, unit, function, weight, _] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        let sandbox = Sandbox::new();
        sandbox.pipa(&format!("ingest -q {} --run r", corpus.join(path).display()));
        sandbox.pipa("check");
        let (format, is_count) = (path.split('/').next().unwrap(), unit == "samples" && !path.starts_with("firefox"));
        let chosen = match format {
            "cpuprofile" | "speedscope-json" => "1".to_owned(),
            _ => format!("raw_event = '{event}'"),
        };
        let scale = [("seconds", 1e9), ("microseconds", 1e3)]
            .into_iter()
            .find(|(name, _)| *name == unit)
            .map_or(1.0, |it| it.1);
        let [total, weight] = [total, weight].map(|number| number.parse::<f64>().unwrap() * scale);
        // These figures give a sample the time before it, and V8's viewer that after it. Only long profiles come out alike.
        let is_shifted = format == "cpuprofile" && !is_count;
        if is_shifted && total < 1e9 {
            continue;
        }
        let tolerance = if is_shifted { total / 100.0 } else { scale.max(1000.0) / 1000.0 + scale / 1e6 };
        let column = if is_count { "samples" } else { "weight" };
        let found = sandbox.number(&format!("SELECT sum({column}) FROM events WHERE {chosen}"));
        assert!((found - total).abs() < tolerance, "{line}: {found}");

        let of_event = format!("event IN (SELECT event FROM events WHERE {chosen})");
        let sql = match function {
            // The recursion that callgrind sets apart is one function here.
            "cycfn2'2" => continue,
            address if address.starts_with("0x") => {
                format!("SELECT max({column}) FROM epm WHERE {of_event} AND {address} IN (address, file_offset)")
            }
            name => {
                let name = if name == "???" || name.starts_with('/') {
                    "[unknown]"
                } else {
                    name.trim_start_matches("libc.so.6.")
                };
                let name = name.split(" (file:").next().unwrap();
                format!(
                    "SELECT max(self_{column}) FROM function_nodes JOIN source_functions USING (build_id, function)
                     WHERE {of_event} AND '{name}' IN (name, base_name)"
                )
            }
        };
        let found = sandbox.number(&sql);
        assert!((found - weight).abs() < tolerance, "{line}: {found}");
    }
}

#[test]
fn a_jfr_file_keeps_its_whole_chunks_and_names_an_unknown_version() {
    let Some(file) = shared("corpus/jfr/profiler-multichunk.jfr") else { return };
    let (sandbox, mut bytes) = (Sandbox::new(), std::fs::read(file).unwrap());
    sandbox.write("cut.jfr", &bytes[..bytes.len() - 100]);
    sandbox.pipa("ingest cut.jfr");
    assert_eq!(sandbox.cell("SELECT partial FROM runs"), json!(1));
    assert!((1.0..8888.0).contains(&sandbox.number("SELECT samples FROM events")));
    bytes[5] = 7;
    sandbox.write("new.jfr", bytes);
    assert!(sandbox.refusal("ingest new.jfr").contains("version 7.0"));
}

#[test]
fn a_sample_label_chooses_the_threads_that_were_running() {
    let Some(file) = shared("corpus/jfr/wall.jfr.gz") else { return };
    let sandbox = Sandbox::new();
    sandbox.pipa(&format!("ingest {}", file.display()));
    let rows = sandbox.objects("top --sample-label state=runnable");
    assert_eq!(rows.iter().map(|row| row["self_samples"].as_i64().unwrap()).sum::<i64>(), 834);
    assert!(rows[0]["function"].as_str().unwrap().starts_with("App.fib("));
    assert!(sandbox.refusal("top --sample-label state=busy").contains("state=runnable"));
}
