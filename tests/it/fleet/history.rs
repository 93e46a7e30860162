//! A history that is kept up change by change must equal one that is worked out from all runs at once.

use super::model::Place;
use crate::compare::chained::{Paired, write_job};
use crate::query::fixture::query;
use crate::support::Sandbox;

const HISTORY: [&str; 3] = [
    "select * from commits order by position",
    "select * from benchmark_history order by coalesce(benchmark, ''), coalesce(testbed, ''), metric, position",
    "select * from function_history order by coalesce(benchmark, ''), coalesce(testbed, ''), event, position, function_key",
];

enum Step {
    /// A run's name, its further flags, and a command that prints its folded stacks.
    Add(&'static str, &'static str, &'static str),
    /// Two commits, and the change between them.
    Compare(&'static str, &'static str, f64),
    Remove(&'static str),
}

/// `wide` has so many functions that its history fills several of a Parquet file's row groups.
const STEPS: [Step; 13] = [
    Step::Add("wide0", "--commit c0 --benchmark wide", "seq -f 'f%.0f 1' 4200"),
    Step::Add("a0", "--commit c0 --benchmark app --host ci", "echo 'main;parse 30'"),
    Step::Add("wide1", "--commit c1 --benchmark wide", "seq -f 'f%.0f 2' 4200"),
    Step::Add("a2", "--commit c2 --benchmark app --host ci", "printf 'main;parse 40\\nmain;brief 5\\n'"),
    Step::Add("a2again", "--commit c2 --benchmark app --host ci", "echo 'main;parse 50'"),
    Step::Add("a1", "--commit c1 --benchmark app --host ci", "printf 'main;parse 35\\nmain;late 1\\n'"),
    Step::Add("unnamed", "--commit c2 --host arm", "echo 'main 7'"),
    Step::Add("topic", "--commit p --branch topic --benchmark app --host ci", "echo 'main;parse 90'"),
    Step::Compare("c0", "c1", 5.0),
    Step::Compare("c0", "c2", 1.0),
    Step::Remove("a2"),
    Step::Add("wide1again", "--commit c1 --benchmark wide", "echo 'new 4'"),
    Step::Remove("wide0"),
];

/// Each step is a job with a database of its own.
pub fn check(sandbox: &Sandbox, place: &Place) {
    let (mut jobs, mut removed) = (Vec::new(), Vec::new());
    for (index, step) in STEPS.iter().enumerate() {
        match *step {
            Step::Add(run, flags, stacks) => {
                sandbox.sh(&format!("rm -f job.db; {stacks} | $PIPA ingest - --db job.db --run {run} {flags}"));
            }
            Step::Compare(base, head, pct) => {
                write_job(sandbox, &[Paired::on_main(base, head, pct)]);
                sandbox.sh("sqlite3 job.db \"UPDATE _comparison_metrics SET metric = 'samples', unit = 'count';
                    UPDATE _comparisons SET saved_at = strftime('%Y-%m-%dT%H:%M:%fZ')\"");
            }
            Step::Remove(run) => {
                sandbox.pipa(&format!("rm {run} {}", place.write));
                removed.push(run);
            }
        }
        if !matches!(step, Step::Remove(_)) {
            let publish =
                place.export.as_ref().map_or("ingest job.db".to_owned(), |flags| format!("--db job.db export {flags}"));
            sandbox.sh(&format!("$PIPA {publish}; mv job.db job{index}.db"));
            jobs.push(format!("job{index}.db"));
        }
        // After the additions, after the comparisons, and after each removal.
        if ![7, 9].contains(&index) && !matches!(step, Step::Remove(_)) {
            continue;
        }
        // With its history deleted, the next write works all of it out.
        sandbox.sh(&format!(
            "export PIPA_DB=whole.db; $PIPA ingest {}; for run in {}; do $PIPA rm $run; done
             sqlite3 whole.db 'DELETE FROM _point_costs; DELETE FROM _points; DELETE FROM _function_keys; DELETE FROM _benchmark_points; DELETE FROM _commits;
               INSERT INTO _outdated_histories SELECT DISTINCT coalesce(benchmark, \"\") FROM runs'; $PIPA ingest whole.db",
            if jobs.is_empty() { "whole.db".to_owned() } else { std::mem::take(&mut jobs).join(" ") },
            std::mem::take(&mut removed).join(" ")
        ));
        for sql in HISTORY {
            let (kept, whole) =
                (sandbox.objects(&query(sql, &place.read)), sandbox.objects(&query(sql, "--db whole.db")));
            assert!(!whole.is_empty(), "{sql}");
            assert_eq!(kept.iter().zip(&whole).find(|(kept, whole)| kept != whole), None, "step {index}: {sql}");
            assert_eq!(kept.len(), whole.len(), "step {index}: {sql}");
        }
    }
}

#[test]
fn a_database_keeps_its_history_up_to_date() {
    check(&Sandbox::new(), &Place::default());
}

#[cfg(feature = "datafusion")]
#[test]
fn a_dataset_keeps_its_history_up_to_date() {
    check(&Sandbox::new(), &Place::dataset("set"));
}

#[cfg(feature = "datafusion")]
#[test]
fn an_export_reads_no_run_but_those_of_the_commit_before() {
    let sandbox = Sandbox::new();
    // So many frames get files of their own.
    let callers = (0..100).map(|depth| format!("f{depth};")).collect::<String>();
    sandbox.write("c0", (0..700).map(|leaf| format!("{callers}g{leaf} 1\n")).collect::<String>());
    sandbox.sh(
        "add() { $PIPA --db $1.db ingest $1 --run $1 --commit $1; $PIPA --db $1.db export --format parquet -o set; }
         echo 'g1 1400' > c1; echo 'g1 2100' > c2
         add c0; first=$(basename set/stack_frames/part-*); add c1
         for file in set/*/$first; do echo damaged > $file; done; add c2",
    );
    let sql = "select chained_weight as weight from function_history where function = 'g1' order by position";
    let weights =
        sandbox.objects(&query(sql, "--dataset set")).into_iter().map(|row| row["weight"].as_f64().unwrap().round());
    assert_eq!(Vec::from_iter(weights), [1.0, 1400.0, 2100.0]);
}
