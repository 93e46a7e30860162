//! `ingest OTHER.db`. What is expected is what one database gets from the recordings themselves.

use super::*;
use crate::support::shared;

/// Takes `databases` in turn into a new `pipa.db`, and returns its rows.
fn pooled(sandbox: &Sandbox, databases: &str) -> Vec<String> {
    sandbox.sh(&format!("rm -f pipa.db; $PIPA ingest {databases}; $PIPA check"));
    dump(sandbox, "pipa.db")
}

#[test]
fn every_relation_has_the_rows_of_the_source_which_stays_untouched() {
    let sandbox = ingested();
    ingest_folded(&sandbox, "f", "main;work 3\n");
    sandbox.sh(
        "$PIPA merge a b --weights 2,3 --run m; rm app *.c; mv pipa.db other.db; gzip -k other.db; chmod 444 other.db",
    );
    let (before, expected) = (bytes(&sandbox, "other.db"), dump(&sandbox, "other.db"));
    assert_same(&pooled(&sandbox, "other.db.gz"), &expected);
    assert_same(&pooled(&sandbox, "other.db"), &expected);
    assert!(bytes(&sandbox, "other.db") == before);
    let dates = |database: &str| sandbox.pipa(&format!("runs --db {database} --format csv")).stdout;
    assert_eq!(dates("pipa.db"), dates("other.db"));
}

#[test]
fn runs_of_every_format_come_over_whole() {
    let Some(corpus) = shared("corpus") else { return };
    let sandbox = Sandbox::new();
    sandbox.sh(&format!(
        "corpus='{}'; export PIPA_DB=other.db; $PIPA ingest $corpus/gcov/gcc-12
         $PIPA ingest $corpus/oprofile/session-full.tar.gz --symfs $corpus/oprofile/root --kallsyms $corpus/oprofile/kallsyms-excerpt.txt
         cd $corpus; $PIPA ingest --db $HOME/other.db quipper/perf.data.{{branch-4.14,hybrid_topology,lost_samples-4.4}} \\
           simpleperf/perf_g_fp.data pprof/sample.cpu inferno/go-stacks.txt flamegraph/perf-java-stacks-02.txt \\
           inferno/austin-flames.txt",
        corpus.display()
    ));
    assert_same(&pooled(&sandbox, "other.db"), &dump(&sandbox, "other.db"));
    assert_eq!(sandbox.cell("SELECT count(DISTINCT format) FROM runs"), 7);
}

#[test]
fn two_jobs_that_saw_different_parts_of_a_build_give_their_union() {
    let sandbox = recorded();
    sandbox.sh("$PIPA ingest a.data --db a.db; $PIPA ingest b.data --db b.db; $PIPA ingest a.data b.data --db both.db; rm app *.c");
    let expected = dump(&sandbox, "both.db");
    assert!(expected.iter().any(|row| row.starts_with("instructions") && row.contains("right.c")));
    assert_same(&pooled(&sandbox, "a.db b.db"), &expected);
    assert_same(&pooled(&sandbox, "b.db a.db"), &expected);
}

#[test]
fn better_knowledge_of_a_build_supersedes_worse_in_either_direction() {
    let sandbox = recorded();
    sandbox.sh("$PIPA ingest a.data --run good --db good.db; $PIPA ingest a.data --run poor --db no-source.db --no-source; rm *.c");
    for (database, lose) in [("no-lines", "strip -g app"), ("no-symbols", "strip app"), ("no-binary", "rm app")] {
        sandbox.sh(&format!("{lose}; $PIPA ingest a.data --run poor --db {database}.db"));
    }
    let of_run = |rows: &[String], run: &str| {
        let (name, stack) = (format!("[Text(\"{run}\")"), format!("Text(\"{run}:"));
        let own = rows.iter().filter(|row| row.contains(&name) || row.contains(&stack));
        own.map(|row| row.replace(&name, "").replace(&stack, "")).sorted().collect_vec()
    };
    let expected = of_run(&dump(&sandbox, "good.db"), "good");
    for poor in ["no-source", "no-lines", "no-symbols", "no-binary"] {
        for order in [format!("good.db {poor}.db"), format!("{poor}.db good.db")] {
            let rows = pooled(&sandbox, &order);
            assert_same(&of_run(&rows, "good"), &expected);
            // A run that was stored without source stays so.
            let of_poor =
                if poor == "no-source" { of_run(&dump(&sandbox, "no-source.db"), "poor") } else { expected.clone() };
            assert_same(&of_run(&rows, "poor"), &of_poor);
        }
    }
}

#[test]
fn places_that_only_the_poorer_side_met_get_names_and_lines_from_the_other() {
    let sandbox = recorded();
    sandbox.sh("$PIPA ingest a.data --run a --db good.db; mv app kept; $PIPA ingest b.data --run b --db poor.db");
    let frames =
        "SELECT f.function, line FROM stacks JOIN stack_frames f USING (stack_id) WHERE weight = 100 ORDER BY depth";
    for order in ["good.db poor.db", "poor.db good.db"] {
        pooled(&sandbox, order);
        // `main` was decoded whole, and of `right` only the symbol was kept.
        assert_eq!(sandbox.rows(frames), [json!(["right", null]), json!(["main", 12])]);
        sandbox.sh("$PIPA symbolize --debug-dir .; $PIPA check");
        assert_eq!(sandbox.rows(frames), [json!(["right", 3]), json!(["main", 12])]);
    }
}

#[test]
fn other_code_under_one_build_id_is_kept_apart() {
    let sandbox = Sandbox::new();
    for name in ["first", "second"] {
        sandbox.write("one.c", format!("int {name}(void) {{ return {}; }} int main(void) {{ return 0; }}", name.len()));
        sandbox.sh("gcc -g one.c -o app -Wl,--build-id=0x1234567812345678123456781234567812345678");
        let mut recording = Recording::new(&sandbox);
        let app = recording.load("app");
        recording.file.sample(&[app.at(name)], name.len() as u64);
        recording.save("perf.data");
        sandbox.pipa(&format!("ingest --run {name} --db {name}.db"));
    }
    pooled(&sandbox, "first.db second.db");
    let sampled = sandbox.rows("SELECT run, function, substr(build_id, 1, 5) FROM samples ORDER BY run");
    assert_eq!(sampled, [json!(["first", "first", "12345"]), json!(["second", "second", "code:"])]);
    assert_eq!(sandbox.cell("SELECT run FROM diagnostics WHERE kind = 'build_id_clash'"), "second");
}

#[test]
fn a_known_run_is_skipped_and_a_different_one_refused_unless_replacing() {
    let sandbox = ingested();
    sandbox.sh("cp pipa.db copy.db; ln -s pipa.db link.db");
    let before = bytes(&sandbox, "pipa.db");
    for arguments in ["copy.db", "pipa.db", "link.db --replace"] {
        assert_eq!(sandbox.pipa(&format!("ingest {arguments}")).stderr.matches(": already there").count(), 2);
        assert!(bytes(&sandbox, "pipa.db") == before, "{arguments}");
    }
    ingest_folded(&sandbox, "new --db other.db", "main 1\n");
    ingest_folded(&sandbox, "b --db other.db", "main 2\n");
    assert_refused(&sandbox, "ingest other.db", &["other.db", "different run named b", "--replace"]);
    assert_refused(&sandbox, "ingest other.db --run one", &["--run names one run"]);
    sandbox.sh("$PIPA ingest other.db --replace --label job=7; $PIPA check");
    let runs = sandbox.rows("SELECT run, weight, value FROM events JOIN run_labels USING (run) ORDER BY run");
    assert_eq!(runs, [json!(["a", 35, "1"]), json!(["b", 2, "7"]), json!(["new", 1, "7"])]);
}

#[test]
fn no_source_makes_a_copy_to_share() {
    let sandbox = ingested();
    sandbox
        .sh("gcc --coverage left.c right.c -o counted; ./counted || true; mkdir g; mv *.gc?? g; $PIPA ingest g --run g
        mv pipa.db private.db");
    let has_source = |database: &str| memchr::memmem::find(&bytes(&sandbox, database), b"only on the right").is_some();
    pooled(&sandbox, "private.db --no-source");
    assert!(has_source("private.db") && !has_source("pipa.db"));
    assert_eq!(sandbox.cell("SELECT count(*) FROM _texts"), 0);
    assert_eq!(sandbox.cell("SELECT count(DISTINCT run) FROM diagnostics WHERE kind = 'no_source'"), 3);
    assert_eq!(sandbox.cell("SELECT line FROM line_costs WHERE self_weight = 100"), 3);
}

#[test]
fn a_foreign_newer_or_damaged_source_is_refused() {
    let sandbox = ingested();
    for (make, cause) in [
        ("rm bad.db; sqlite3 bad.db 'CREATE TABLE t (x)'", "not a pipa-db database"),
        ("sqlite3 bad.db 'PRAGMA user_version = 99'", "format version 99"),
        ("truncate -s 100000 bad.db", "damaged"),
        ("sqlite3 bad.db 'DELETE FROM _frames'", "damaged"),
        ("sqlite3 bad.db 'UPDATE _sample_batches SET stack_id = 77'", "damaged"),
        ("gzip -c pipa.db | head -c 9000 > bad.db || true", "cut short"),
    ] {
        sandbox.sh(&format!("cp pipa.db bad.db; {make}"));
        let before = bytes(&sandbox, "bad.db");
        assert_refused(&sandbox, "ingest bad.db --replace", &["bad.db", cause]);
        assert!(bytes(&sandbox, "bad.db") == before);
    }
}
