//! Other projects' profiles, against totals that independent tools counted.

use itertools::Itertools;

use super::{diagnosed, stacks};
use crate::support::{Sandbox, json, shared};

fn rows(table: &str) -> Option<Vec<Vec<String>>> {
    let text = std::fs::read_to_string(shared(&format!("corpus/{table}"))?).unwrap();
    Some(text.lines().skip(1).map(|line| line.split('\t').map(str::to_owned).collect()).collect())
}

fn ingest(path: &str) -> (Sandbox, String) {
    let sandbox = Sandbox::new();
    let ran = sandbox.pipa(&format!("ingest --run r '{}'", shared("corpus").unwrap().join(path).display()));
    sandbox.pipa("check");
    (sandbox, ran.stderr)
}

/// Event names vary by tool, so only the figures are matched.
fn totals_hold(format: &str) {
    let Some(rows) = rows("expected.tsv") else { return };
    let files = rows.iter().filter(|row| row[1] == format).into_group_map_by(|row| &row[0]);
    assert!(!files.is_empty());
    for (path, events) in files {
        let (sandbox, _) = ingest(path);
        let expected = events.iter().map(|row| json!([row[3].parse::<i64>().unwrap(), row[4].parse::<i64>().unwrap()]));
        let found = sandbox.rows("SELECT samples, weight FROM events WHERE samples > 0 AND event <> 'off-cpu'");
        let sorted = |rows: Vec<_>| rows.iter().map(ToString::to_string).sorted().collect_vec();
        assert_eq!(sorted(found), sorted(expected.collect()), "{path}");
        assert_eq!(sandbox.cell("SELECT format FROM runs"), format, "{path}");
        assert_eq!(diagnosed(&sandbox, "rejected_line"), json!(null), "{path}");
    }
}

#[test]
fn perf_data_gives_its_totals() {
    totals_hold("perf.data");
}

#[test]
fn simpleperf_gives_its_totals() {
    totals_hold("simpleperf");
}

#[test]
fn perf_script_gives_its_totals() {
    totals_hold("perf-script");
}

#[test]
fn pprof_gives_its_totals() {
    totals_hold("pprof");
}

#[test]
fn folded_gives_its_totals() {
    totals_hold("folded");
}

#[test]
fn an_empty_recording_says_so() {
    for row in rows("no-samples.tsv").unwrap_or_default() {
        let (sandbox, said) = ingest(&row[0]);
        assert!(said.contains("no samples"), "{}: {said}", row[0]);
        assert_eq!(diagnosed(&sandbox, "no_samples"), 0, "{}", row[0]);
    }
}

#[test]
fn text_gives_the_stacks_that_flamegraph_folds_it_to() {
    let Some(folded) = shared("corpus/flamegraph/upstream-expected/perf-funcab-pid-01-collapsed-all.txt") else {
        return;
    };
    let (sandbox, _) = ingest("flamegraph/perf-funcab-pid-01.txt");
    let found =
        stacks(&sandbox, "1", "function").into_iter().map(|(stack, weight)| format!("func_ab;{stack} {weight}"));
    assert_eq!(found.collect_vec(), std::fs::read_to_string(folded).unwrap().lines().collect_vec());
}

/// The text is what simpleperf's own scripts made of the recording, with the runtime's frames hidden.
#[test]
fn simpleperf_gives_the_stacks_of_its_own_report() {
    let Some(text) = shared("corpus/simpleperf/perf_display_bitmaps.header.perf-script") else { return };
    let (sandbox, _) = ingest("simpleperf/perf_display_bitmaps.data");
    sandbox.pipa(&format!("ingest --run text '{}'", text.display()));
    // Demanglers spell C++ differently.
    let frame = "module || '!' || iif(function GLOB '*[:(<]*', '', function)";
    let [recorded, printed] = ["run = 'r'", "run = 'text'"].map(|run| stacks(&sandbox, run, frame));
    assert_eq!(recorded.iter().find(|(stack, weight)| printed.get(*stack) != Some(weight)), None);
    assert_eq!(recorded.len(), printed.len());
}

#[test]
fn simpleperf_gives_the_java_frames_of_its_own_folded_stacks() {
    let Some(folded) = shared("corpus/simpleperf/perf_with_jit_symbol.foldedstack") else { return };
    let (sandbox, _) = ingest("simpleperf/perf_with_jit_symbol.data");
    let frame = "replace(function, '[unknown]', 'unknown') || iif(module = '[jit]', '_[j]', '')";
    // The script that wrote the file leaves out each sample's own frame.
    let found = stacks(&sandbox, "1", frame)
        .into_iter()
        .map(|(stack, weight)| format!("BusyThread;{} {weight}", stack.rsplit_once(';').unwrap().0))
        .sorted();
    assert_eq!(found.collect_vec(), std::fs::read_to_string(folded).unwrap().lines().collect_vec());
}

#[test]
fn a_proguard_mapping_restores_names() {
    let Some(folder) = shared("corpus/simpleperf") else { return };
    let (sandbox, _) = ingest("simpleperf/perf_need_proguard_mapping.data");
    let files = format!(
        "'{0}/perf_need_proguard_mapping.data' --proguard-mapping-file '{0}/proguard_mapping.txt'",
        folder.display()
    );
    sandbox.pipa(&format!("ingest --run restored {files}"));
    let runs_with = |name| sandbox.rows(&format!("SELECT run FROM function_nodes WHERE function = '{name}'"));
    assert_eq!(runs_with("b.a.a.b.c.b.onItemClick"), [json!(["r"])]);
    assert_eq!(
        runs_with("com.example.android.displayingbitmaps.ui.ImageGridFragment.onItemClick"),
        [json!(["restored"])]
    );
}
