//! Counters as people save them: coloured, side by side, with a summary, across a change of the clocks, or cut short.

use crate::support::{Sandbox, json};

const BANNER: &str = "Linux 6.1.0 (web) \t2025-10-26 \t_x86_64_\t(2 CPU)\n\n";

fn ingested(text: &str, zone: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("report", text);
    sandbox.sh(&format!("TZ='{zone}' $PIPA ingest -q report"));
    sandbox
}

#[test]
fn every_form_of_one_sar_file_gives_the_same_values() {
    let sandbox = Sandbox::new();
    let tables = "-u -P ALL -w -r -d -n DEV,EDEV -q";
    // `sar -o` would not do: it ends while its collector is still writing the file.
    sandbox.sh("/usr/lib/sysstat/sadc -S DISK 1 3 sa");
    sandbox.sh(&format!(
        "export LC_ALL=C; sadf -d sa -- {tables} >rows; sadf -dh sa -- {tables} >wide
         S_COLORS=never sar -f sa {tables} >plain; S_COLORS=always sar -f sa {tables} >coloured
         for form in rows wide plain coloured; do $PIPA ingest -q $form --run $form; done"
    ));
    let totals = |run: &str| {
        sandbox.rows(&format!("SELECT counter, scope, value FROM counter_totals WHERE run = '{run}' ORDER BY 1, 2"))
    };
    assert!(totals("rows").len() > 40);
    assert_eq!(totals("wide"), totals("rows"));
    assert_eq!(totals("coloured"), totals("plain"));
    assert_eq!(sandbox.cell("SELECT count(*) FROM diagnostics"), 0);
}

#[test]
fn a_report_of_weighted_frequencies_alone_is_read() {
    let sandbox = ingested(&format!("{BANNER}10:00:00        CPU    wghMHz\n10:00:01        all   1123.50\n"), "UTC");
    assert_eq!(sandbox.rows("SELECT counter, value FROM counter_totals"), [json!(["wghMHz", 1123.5])]);
}

#[test]
fn the_hour_that_comes_twice_is_no_midnight() {
    let rows = ["02:50:00 all 100.00", "02:00:00 all 0.00", "02:10:00 all 100.00", "02:20:00 all 100.00"].join("\n");
    for zone in ["CET-1CEST,M3.5.0,M10.5.0/3", "UTC"] {
        let sandbox = ingested(&format!("{BANNER}02:40:00 CPU %idle\n{rows}\n"), zone);
        assert_eq!(sandbox.cell("SELECT duration_ns / 60000000000 FROM runs"), 40, "{zone}");
        assert_eq!(sandbox.number("SELECT value FROM run_metrics WHERE metric = 'cpu_utilisation'"), 25.0);
    }
}

#[test]
fn a_summary_without_intervals_is_the_report() {
    let sandbox = ingested(
        "         summary,0.88,msec,task-clock,877460,100.00,0.587,CPUs utilized\n         summary,3,,cs,877460,100.00,,\n",
        "UTC",
    );
    assert_eq!(sandbox.number("SELECT value FROM counter_totals WHERE counter = 'cs'"), 3.0);
}

#[test]
fn top_down_groups_count_by_the_time_on_each_kind_of_core() {
    let text = " Performance counter stats for './app':\n
     1,000,000      cpu_core/branches/       (75.00%)
             TopdownL1 (cpu_atom)   #     20.0 %  tma_backend_bound
                                    #     80.0 %  tma_retiring       (25.00%)
             TopdownL1 (cpu_core)   #     60.0 %  tma_backend_bound
                                    #     40.0 %  tma_retiring       (75.00%)\n
       1.000000000 seconds time elapsed\n";
    let sandbox = ingested(text, "UTC");
    assert_eq!(sandbox.number("SELECT value FROM run_metrics WHERE metric = 'topdown_backend_bound'"), 50.0);
    assert_eq!(sandbox.cell("SELECT count(*) FROM diagnostics"), 0);
}

#[test]
fn a_last_line_is_cut_only_if_it_lacks_something() {
    let sar =
        format!("{BANNER}10:00:00        CPU     %idle\n10:00:01        all     98.00\n10:00:02        all     98.00");
    let csv = "     1.000000000,1000,,cycles,1000000000,100.00,,\n     2.000000000,1000,,cycles,1000000000,100.00,,";
    let text = "     1.000000000      1,000,000      cycles\n     2.000000000      1,000,000      cycles";
    for (whole, missing) in [(&*sar, 4), (csv, 23), (text, 3)] {
        for (kept, expected) in [(whole.len(), json!([0, 2])), (whole.len() - missing, json!([1, 1]))] {
            let rows = ingested(&whole[..kept], "UTC")
                .rows("SELECT partial, points FROM runs JOIN counter_totals USING (run)");
            assert_eq!(rows, [expected], "{}", &whole[..kept]);
        }
    }
}
