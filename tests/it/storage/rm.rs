//! `rm`: which runs go, and what goes with them.

use super::*;

#[test]
fn selectors_choose_and_one_that_matches_nothing_stops_all() {
    let sandbox = Sandbox::new();
    for naming in ["a --branch x", "b --branch x --label k=v", "c --commit abcdef12", "d"] {
        ingest_folded(&sandbox, naming, "main;work 3\n");
    }
    assert_refused(&sandbox, "rm a nope", &["no run named nope"]);
    assert_refused(&sandbox, "rm a branch=y", &["branch=y"]);
    assert_eq!(sandbox.try_pipa("rm").status, Some(2));
    assert_eq!(sandbox.pipa("rm branch=x b --dry-run").stdout, "a\nb\n");
    assert_eq!(run_names(&sandbox), "a b c d");
    sandbox.pipa("rm branch=x,k=v commit=abcd b");
    assert_eq!(run_names(&sandbox), "a d");
    sandbox.pipa("check");
}

#[test]
fn an_age_counts_from_the_recording_and_narrows_selectors() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'main 1' > s.folded
        for days in 400 100 80 0; do touch -d \"$days days ago\" s.folded; $PIPA ingest s.folded --run d$days; done");
    assert_eq!(sandbox.pipa("rm -n --older-than 1y").stdout, "d400\n");
    assert_eq!(sandbox.pipa("rm -n --older-than 12h").stdout, "d400\nd100\nd80\n");
    sandbox.pipa("rm d100 d80 --older-than 90d");
    assert_eq!(run_names(&sandbox), "d0 d400 d80");
    assert!(sandbox.pipa("rm --older-than 2y").stderr.contains("0 runs removed"));
    for age in ["6m", "90", "-3d", "soon", "99999y"] {
        assert_eq!(sandbox.try_pipa(&format!("rm --older-than={age}")).status, Some(2), "{age}");
    }
    sandbox.pipa("rm --older-than 2mo");
    assert_eq!(run_names(&sandbox), "d0");
}

#[test]
fn a_binary_stays_until_its_last_run_goes() {
    let sandbox = ingested();
    let of_b = || dump(&sandbox, "pipa.db").into_iter().filter(|row| row.contains("Text(\"b\")")).collect_vec();
    let before = of_b();
    sandbox.sh("rm app *.c; $PIPA rm a; $PIPA check");
    assert_same(&of_b(), &before);
    assert!(sandbox.pipa("annotate right b").stdout.contains("only on the right"));
    sandbox.sh("$PIPA rm b; $PIPA check");
    let left = sandbox.sh("sqlite3 pipa.db .dump");
    let is_constant = |line: &str| line.contains("_endings") || line.contains("_batch_positions");
    assert_eq!(left.lines().find(|line| line.starts_with("INSERT") && !is_constant(line)), None);
    assert_eq!(memchr::memmem::find(&bytes(&sandbox, "pipa.db"), b"only on the right"), None);
}

#[test]
fn the_file_shrinks_even_after_another_tool_has_rebuilt_it() {
    let sandbox = Sandbox::new();
    ingest_folded(&sandbox, "small", "main;work 3\n");
    let small = bytes(&sandbox, "pipa.db").len();
    for rebuild in ["", "PRAGMA auto_vacuum = NONE; VACUUM"] {
        ingest_folded(&sandbox, "large", &(0..4000).map(|n| format!("main;f{n};g{n} 1\n")).join(""));
        ingest_folded(&sandbox, "later --replace", "main;later 3\n");
        Connection::open(sandbox.path("pipa.db")).unwrap().execute_batch(rebuild).unwrap();
        assert!(bytes(&sandbox, "pipa.db").len() > small * 2);
        sandbox.sh("$PIPA rm large; $PIPA check");
        assert!(bytes(&sandbox, "pipa.db").len() <= small + small / 10);
    }
}
