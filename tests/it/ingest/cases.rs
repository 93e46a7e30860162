//! The programs of `../shared/cases`, whose profiles are known by construction.

use super::{assert_totals_reconcile, column, diagnosed, frames};
use crate::support::{Sandbox, json, shared, skip};

/// In percentage points.
const TOLERANCE: f64 = 5.0;

struct Case(Sandbox);

impl std::ops::Deref for Case {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Case {
    fn make(name: &str) -> Option<Self> {
        Self::make_with("", name)
    }

    /// A program that moves to another CPU leaves its mappings in another part of the file than its samples.
    fn make_on_one_cpu(name: &str) -> Option<Self> {
        Self::make_with("taskset -c $(taskset -cp $$ | grep -o '[0-9]*$')", name)
    }

    fn make_with(launcher: &str, name: &str) -> Option<Self> {
        let script = shared(&format!("cases/{name}/make.sh"))?;
        let sandbox = Sandbox::new();
        sandbox.sh(&format!("{launcher} bash '{}' .", script.display()));
        Some(Self(sandbox))
    }

    /// Stores `RUN.data` as RUN, and returns the summary.
    fn ingest(&self, run: &str, flags: &str) -> String {
        let summary = self.pipa(&format!("ingest {run}.data --run {run} {flags}")).stderr;
        assert_totals_reconcile(self);
        summary
    }

    /// The same, with nothing known from earlier runs.
    fn ingest_alone(&self, run: &str, flags: &str) -> String {
        self.sh("rm -f pipa.db");
        self.ingest(run, flags)
    }

    fn samples(&self, run: &str) -> f64 {
        self.number(&format!("SELECT sum(samples) FROM events WHERE run = '{run}'"))
    }

    fn share(&self, run: &str, condition: &str) -> f64 {
        self.number(&format!("SELECT 100.0 * avg(coalesce({condition}, 0)) FROM samples WHERE run = '{run}'"))
    }

    #[track_caller]
    fn assert_shares(&self, run: &str, shares: &[(&str, f64)]) {
        for (function, expected) in shares {
            assert_near(self.share(run, &format!("function = '{function}'")), *expected, &format!("{run}: {function}"));
        }
    }

    #[track_caller]
    fn assert_diagnosed(&self, run: &str, kind: &str, expected: f64) {
        let count = diagnosed(self, run, kind).as_f64().unwrap_or_else(|| panic!("{run} has no {kind}"));
        assert_near(100.0 * count / self.samples(run), expected, &format!("{run}: {kind}"));
    }
}

#[track_caller]
fn assert_near(found: f64, expected: f64, what: &str) {
    assert!((found - expected).abs() <= TOLERANCE, "{what} is {found}, not {expected}");
}

#[test]
fn short_long_absent_and_shared_build_ids_keep_their_binaries_apart() {
    let Some(case) = Case::make("build-id-shapes") else { return };
    for run in ["header", "mmapid"] {
        case.ingest_alone(run, "");
        for name in ["id8", "id16", "id20z", "id32", "none", "twin1", "twin2"] {
            assert_near(case.share(run, &format!("module = '{name}' AND function = 'work_{name}'")), 14.3, name);
        }
        let key = |module: &str| case.cell(&format!("SELECT build_id FROM modules WHERE module = '{module}'"));
        for name in ["id8", "id16", "id20z", "id32", "twin1"] {
            assert_eq!(key(name), super::recording::build_id(&case, name).unwrap());
        }
        assert!(["none", "twin2"].iter().all(|name| key(name).as_str().unwrap().starts_with("code:")));
        case.assert_diagnosed(run, "build_id_clash", 14.3);
    }
    case.sh("mv buildid-cache.twins .debug");
    case.ingest_alone("cached", "");
    case.assert_shares("cached", &[("work_twin1", 50.0), ("work_twin2", 50.0)]);
}

#[test]
fn packed_split_and_stripped_debug_information_gives_all_that_it_holds() {
    let Some(case) = Case::make("debuginfo-forms") else { return };
    let top = |run: &str, depth: usize| json!(frames(&case, run).as_array().unwrap()[..depth]);
    for run in ["plain", "zlib", "zdebug", "zstd", "link", "dwo", "dwp", "plain-fp"] {
        case.ingest(run, "");
        assert_eq!(top(run, 4), json!([["inner", 2], ["outer", 3], ["hidden_work", 5], ["main", 6]]), "{run}");
        let sql = format!(
            "SELECT sum(samples) FROM epm WHERE run = '{run}' AND line = 2 AND file LIKE '%/p.c' AND mnemonic <> '(bad)'"
        );
        assert!(case.number(&sql) > 0.95 * case.samples(run), "{run}");
        assert_eq!(diagnosed(&case, run, "split_dwarf_missing"), json!(null), "{run}");
    }
    assert!(case.ingest("dwo-gone", "").contains("warning: split_dwarf_missing"));
    assert_eq!(top("dwo-gone", 1), json!([["hidden_work", 2]]));
    assert_eq!(case.cell("SELECT has_inlines FROM modules WHERE module = 'dwo-gone'"), 0);
    case.ingest("mini", "");
    assert_eq!(top("mini", 1), json!([["hidden_work", null]]));
    case.ingest("bare", "");
    case.assert_shares("bare", &[("[unknown]", 100.0)]);
    case.assert_diagnosed("bare", "no_symbol", 100.0);
    assert_eq!(case.cell("SELECT count(*) FROM stack_frames WHERE function = 'exported_decoy'"), 0);
}

#[test]
fn events_stay_apart_and_samples_are_weighed_by_period() {
    let Some(case) = Case::make("events-and-weights") else { return };
    ["multi", "freq", "group", "fixed"].iter().for_each(|run| drop(case.ingest(run, "")));
    let assert_weight = |run: &str, event: &str, function: &str, expected: f64| {
        let found = case.number(&format!(
            "SELECT sum(self_weight) FROM function_nodes WHERE run = '{run}' AND event = '{event}' AND function LIKE '{function}'"
        ));
        assert_near(100.0 * found / expected, 100.0, &format!("{run}: {event} of {function}"));
    };
    let events =
        case.rows("SELECT event, samples > 0, unit = 'nanoseconds' FROM events WHERE run = 'multi' ORDER BY 1");
    assert_eq!(
        json!(events),
        json!([["alignment-faults", 0, 0], ["clock_coarse", 1, 1], ["clock_fine", 1, 1], ["page-faults", 1, 0]])
    );
    assert_weight("multi", "page-faults", "touch_many", 9000.0);
    assert_weight("multi", "page-faults", "touch_few", 1000.0);
    // The clock runs on while a virtual CPU is kept waiting, and the last period of an adapting event never
    // ends, nor does that of a group. For those, perf's own sums are the measure.
    for (run, event) in [
        ("multi", "clock_fine"),
        ("multi", "clock_coarse"),
        ("group", "cpu-clock"),
        ("group", "page-faults"),
        ("freq", "page-faults"),
    ] {
        let by_perf = case.sh(&format!(
            "perf script -i {run}.data -F event,period | awk '/{event}/ {{ sum += $1 }} END {{ printf \"%.0f\", sum }}'"
        ));
        let weight = case.number(&format!("SELECT weight FROM events WHERE run = '{run}' AND event = '{event}'"));
        assert_eq!(weight, by_perf.parse::<f64>().unwrap(), "{run}: {event}");
        assert!(event == "page-faults" || (3.6e8..8e8).contains(&weight), "{run}: {event} is {weight}");
    }
    assert_eq!(column(&case, "SELECT DISTINCT weight FROM samples WHERE run = 'fixed'"), json!([1_000_000]));
}

#[test]
fn compressed_piped_threaded_killed_and_lossy_recordings_are_read() {
    let Some(case) = Case::make_on_one_cpu("file-forms") else { return };
    let is_partial = |run: &str| case.cell(&format!("SELECT partial FROM runs WHERE run = '{run}'")) == 1;
    for (run, id_source) in
        [("plain", "header"), ("zstd", "file"), ("zstd-mmapid", "mapping"), ("pipe", "file"), ("threads", "header")]
    {
        let summary = case.ingest_alone(run, "");
        case.assert_shares(run, &[("major", 75.0), ("minor", 25.0)]);
        let by_perf = case.sh(&format!("perf script -i {run}.data -G -F tid | grep -c ."));
        assert_eq!(case.samples(run), by_perf.trim().parse::<f64>().unwrap(), "{run}");
        assert_eq!(case.cell("SELECT event FROM events"), "cpu-clock");
        assert_eq!(case.cell("SELECT build_id_source FROM modules WHERE module = 'p'"), id_source, "{run}");
        assert_eq!(summary.contains("--buildid-mmap"), id_source == "file", "{run}: {summary}");
        assert!(!is_partial(run), "{run}");
    }
    assert!(case.refusal("ingest threads.data/data").contains("folder"));
    case.sh("mkdir both && cp -r threads.data both/a && cp -r threads.data both/b");
    assert!(case.refusal("ingest both").contains("holds several"));
    for run in ["killed", "truncated"] {
        assert!(case.ingest(run, "").contains("warning: partial_recording"));
        assert!(is_partial(run) && case.samples(run) > 100.0, "{run}");
        assert_near(case.share(run, "function IN ('major', 'minor')"), 100.0, run);
    }
    case.assert_shares("killed", &[("major", 100.0)]);
    // The cut took the build-ids, and without its id a sample in the vDSO has no address to compare.
    case.sh("perf buildid-list -i plain.data >ids");
    case.ingest("truncated", "--replace --buildid-list ids");
    case.ingest("plain", "");
    let sampled =
        |run: &str| format!("SELECT tid, address, count(*) AS n FROM samples WHERE run = '{run}' GROUP BY 1, 2");
    let (part, whole) = (sampled("truncated"), sampled("plain"));
    let invented = format!(
        "SELECT count(*) FROM ({part}) p LEFT JOIN ({whole}) w USING (tid, address) WHERE p.n > coalesce(w.n, 0)"
    );
    assert!(case.cell(&invented) == 0 && case.samples("truncated") < case.samples("plain"));
    assert!(case.ingest("lost", "").contains("warning: lost_samples"));
    let lost = diagnosed(&case, "lost", "lost_samples").as_f64().unwrap();
    assert!(lost > 50.0);
    assert_near((case.samples("lost") + lost) / 5.0, 100.0, "kept and lost samples, in percent");
}

#[test]
fn mappings_follow_fork_exec_and_the_leaders_exit() {
    let Some(case) = Case::make("fork-exec") else { return };
    case.ingest("perf", "");
    for (function, program, share) in [
        ("parent_work", "first", 10.0),
        ("forked_work", "first", 20.0),
        ("execed_work", "second", 30.0),
        ("orphan_work", "first", 40.0),
    ] {
        let condition = format!("function = '{function}' AND module = '{program}' AND comm = '{program}'");
        assert_near(case.share("perf", &condition), share, function);
    }
}

#[test]
fn generated_code_at_one_address_is_told_apart_by_time() {
    let Some(case) = Case::make("jit-reuse") else { return };
    for run in ["perf", "injected"] {
        case.ingest_alone(run, "");
        case.assert_shares(run, &[("early fn (tier 1)", 75.0), ("late fn (tier 2)", 25.0)]);
        let code = column(
            &case,
            "SELECT mnemonic FROM epm WHERE function LIKE 'early%' AND module = '[jit]' ORDER BY address",
        );
        assert_eq!(code, json!(["dec", "jne", "ret"]), "{run}");
    }
    case.sh("rm jit-*.dump");
    assert!(case.ingest_alone("perf", "").contains("warning: jit_overlap"));
    case.assert_diagnosed("perf", "jit_overlap", 100.0);
    case.sh("rm perf-*.map");
    case.ingest_alone("perf", "");
    assert_near(case.share("perf", "module = '[anon]'"), 100.0, "undescribed code");
}

#[test]
fn kernel_vdso_and_plt_are_named_and_their_addresses_are_small() {
    let probe = Sandbox::new().sh("perf record -q -N -e cpu-clock -o probe.data true && perf evlist -i probe.data");
    if probe.contains(":u") {
        return skip("this user may not sample the kernel");
    }
    let Some(case) = Case::make("kernel-vdso-sql") else { return };
    case.ingest("perf", "");
    // How time splits between the kernel, the vDSO and their callers depends on the machine, so perf is the measure.
    let by_perf = |pattern: &str| -> f64 {
        let script = format!("perf script -G -F ip,sym,dso | grep -cE '{pattern}' || true");
        case.sh(&script).trim().parse().unwrap()
    };
    let count = |condition: &str| case.number(&format!("SELECT count(*) FROM samples WHERE {condition}"));
    assert_eq!(count("module = '[kernel]'"), by_perf(r"\[kernel.kallsyms\]"));
    assert_eq!(count("module = '[vdso]'"), by_perf(r"\[vdso\]"));
    assert_eq!(count("function = 'tiny@plt'"), by_perf("tiny@plt"));
    assert_near(case.share("perf", "function IN ('via_plt', 'tiny@plt', 'tiny')"), 33.3, "calls through the PLT");
    assert!(case.share("perf", "module = '[kernel]' AND function <> '[unknown]'") > 28.0);
    assert!(count("module = '[vdso]' AND function LIKE '%clock_gettime'") >= 0.9 * count("module = '[vdso]'"));
    let in_kernel = case.sh("perf script -G -F ip,dso | grep kernel.kallsyms | sort -u | wc -l");
    let distinct = case.number("SELECT count(DISTINCT address) FROM samples WHERE module = '[kernel]'");
    assert_eq!(distinct, in_kernel.trim().parse::<f64>().unwrap());
    let odd = "SELECT count(*) FROM stack_frames WHERE module = '[unknown]' OR address NOT BETWEEN 0 AND 1 << 32";
    assert_eq!(case.cell(odd), 0);
}

#[test]
fn clones_namesakes_merged_bodies_and_rust_hashes_get_stable_names() {
    let Some(case) = Case::make("names-across-builds") else { return };
    for run in ["clone-a", "clone-b"] {
        case.ingest(run, "");
        case.assert_shares(run, &[("tuned", 50.0), ("split", 50.0)]);
    }
    case.ingest("statics", "");
    case.assert_shares("statics", &[("helper [left.c]", 25.0), ("helper [right.c]", 75.0)]);
    for run in ["icf-one", "icf-two"] {
        case.ingest(run, "");
        case.assert_shares(run, &[("one_twin", 100.0)]);
        let aliases = format!(
            "SELECT alias FROM functions JOIN function_aliases USING (build_id, address)
             WHERE module = '{run}' AND function = 'one_twin' ORDER BY alias"
        );
        assert_eq!(column(&case, &aliases), json!(["one_twin", "two_twin"]));
    }
    for run in ["rust-a", "rust-b"] {
        case.ingest(run, "");
        assert!(
            case.number(&format!(
                "SELECT self_pct FROM function_nodes WHERE run = '{run}' AND function = 'demo::crunch'"
            )) > 95.0
        );
    }
    case.ingest("rust-v0", "");
    let instances = "SELECT function FROM source_functions WHERE module = 'rust-v0' AND base_name = 'demo::crunch'";
    assert_eq!(column(&case, &format!("{instances} ORDER BY 1")), json!(["demo::crunch::<u64>", "demo::crunch::<u8>"]));
    assert!(case.share("rust-v0", &format!("function IN ({instances})")) > 95.0);
}

#[test]
fn recursion_counts_once_and_cut_stacks_are_flagged() {
    let Some(case) = Case::make("recursion-and-depth") else { return };
    for (run, ending, cut) in [("fp", "frame_limit", "deep"), ("dwarf", "stack_bytes", "fat")] {
        case.ingest(run, "");
        case.assert_shares(run, &[("leaf", 100.0)]);
        for (function, share) in
            [("recur", 25.0), ("ping", 25.0), ("pong", 25.0), ("deep", 25.0), ("fat", 25.0), ("main", 75.0)]
        {
            let sql = format!("SELECT total_pct FROM function_nodes WHERE run = '{run}' AND function = '{function}'");
            assert_near(case.number(&sql), share, &format!("{run}: {function}"));
        }
        case.assert_diagnosed(run, "truncated_stack", 25.0);
        let flagged = format!(
            "stack_id IN (SELECT stack_id FROM stacks JOIN stack_frames USING (stack_id) WHERE ending = '{ending}' AND function = '{cut}')"
        );
        assert_near(case.share(run, &flagged), 25.0, ending);
    }
    assert_near(
        case.share("dwarf", "stack_id IN (SELECT stack_id FROM stacks WHERE ending = 'complete')"),
        75.0,
        "whole",
    );
}

#[test]
fn another_file_at_the_recorded_path_is_not_believed() {
    let Some(case) = Case::make("same-path-other-binary") else { return };
    assert!(case.ingest_alone("rebuilt", "").contains("warning: build_id_mismatch"));
    case.assert_shares("rebuilt", &[("[unknown]", 100.0)]);
    case.ingest_alone("rebuilt", "--debug-dir keep");
    case.assert_shares("rebuilt", &[("old_work", 100.0)]);

    assert!(case.ingest_alone("rebuilt-z", "").contains("warning: b"));
    case.assert_diagnosed("rebuilt-z", "build_id_unverified", 100.0);

    assert!(case.ingest_alone("replaced", "").contains("warning: binary_replaced"));
    case.assert_shares("replaced", &[("[unknown]", 25.0), ("new_work", 75.0)]);

    case.ingest_alone("replaced-mmapid", "");
    case.assert_shares("replaced-mmapid", &[("[unknown]", 25.0), ("new_work", 75.0)]);
    case.ingest_alone("replaced-mmapid", "--debug-dir keep");
    case.assert_shares("replaced-mmapid", &[("old_work", 25.0), ("new_work", 75.0)]);

    if case.path("namespace.data").exists() {
        assert!(case.ingest_alone("namespace", "").contains("warning: binary_replaced"));
        case.ingest_alone("namespace", "--debug-dir keep");
        case.assert_shares("namespace", &[("old_work", 100.0)]);
    } else {
        skip("this user may not make a mount namespace");
    }
}
