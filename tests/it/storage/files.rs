//! Which files are taken for a database, and which are left behind.

use std::os::unix::process::CommandExt;

use super::*;
use crate::support::{PIPA, Ran};

#[test]
fn a_file_that_is_not_ours_is_refused_with_its_bytes_untouched() {
    let sandbox = Sandbox::new();
    sandbox.write("s.folded", "main 1\n");
    for (make, cause) in [
        ("sqlite3 pipa.db 'CREATE TABLE runs (x)'", "not a pipa-db database"),
        ("sqlite3 pipa.db 'PRAGMA journal_mode = WAL; CREATE TABLE t (x)'", "not a pipa-db database"),
        (
            "sqlite3 pipa.db '.dbconfig no_ckpt_on_close on' 'PRAGMA journal_mode = WAL; CREATE TABLE t (x)'",
            "not a pipa-db",
        ),
        ("sqlite3 pipa.db 'PRAGMA application_id = 7'", "not a pipa-db database"),
        ("seq 1000 > pipa.db", "not a pipa-db database"),
        ("echo > pipa.db", "not a pipa-db database"),
        ("$PIPA ingest s.folded --run a; sqlite3 pipa.db 'PRAGMA user_version = 99'", "upgrade pipa-db"),
    ] {
        let files = sandbox.sh(&format!("rm -f pipa.db*; ({make}) > /dev/null; ls"));
        for command in ["ingest s.folded", "runs", "check", "rm a", "merge a"] {
            assert_refused(&sandbox, command, &["pipa.db", cause]);
        }
        assert_eq!(sandbox.sh("ls"), files, "{make}");
    }
    sandbox.sh("rm pipa.db; mkdir folder; mkfifo pipe");
    for path in ["folder", "pipe"] {
        assert!(sandbox.refusal(&format!("ingest s.folded --db {path}")).contains("not a regular file"));
    }
    assert!(sandbox.refusal("ingest s.folded --db missing/pipa.db").contains("folder missing"));
}

#[test]
fn a_failed_first_ingest_leaves_no_database_and_a_later_one_leaves_it() {
    let sandbox = recorded();
    sandbox.write("cut.data", &bytes(&sandbox, "a.data")[..110]);
    sandbox.sh("sqlite3 foreign.db 'CREATE TABLE t (x)'");
    let files = sandbox.sh("ls");
    for arguments in ["cut.data", "foreign.db", "missing.data", "a.data --run ''"] {
        sandbox.refusal(&format!("ingest {arguments}"));
        assert_eq!(sandbox.sh("ls"), files, "{arguments}");
    }
    assert_eq!(sandbox.try_pipa("ingest cut.data a.data cut.data").status, Some(2));
    sandbox.pipa("rm --older-than 0s");
    assert_refused(&sandbox, "ingest cut.data", &["cut.data"]);
}

#[test]
fn at_rest_it_is_one_file_that_opens_from_a_read_only_folder() {
    const CAP_DAC_OVERRIDE: libc::c_ulong = 1;
    let sandbox = ingested();
    assert_eq!(sandbox.sh("ls pipa.db*; mkdir shelf; mv pipa.db shelf; chmod a-w shelf"), "pipa.db\n");
    let obeying_modes = |arguments: &str| {
        let mut command = sandbox.command(PIPA);
        // SAFETY: one system call. It fails for any user but root, and only root needs it.
        unsafe {
            command.pre_exec(|| {
                libc::prctl(libc::PR_CAPBSET_DROP, CAP_DAC_OVERRIDE);
                Ok(())
            })
        };
        Ran::from(command.args(arguments.split(' ')).output().unwrap())
    };
    let before = bytes(&sandbox, "shelf/pipa.db");
    for mode in ["644", "444"] {
        sandbox.sh(&format!("chmod {mode} shelf/pipa.db"));
        for command in ["check", "top a", "diff a b", "rm a --dry-run"] {
            let ran = obeying_modes(&format!("{command} --db shelf/pipa.db"));
            assert_eq!(ran.status, Some(0), "{command}: {}", ran.stderr);
        }
        assert_eq!(obeying_modes("ingest shelf/pipa.db").status, Some(0));
        let ran = obeying_modes("rm a --db shelf/pipa.db");
        assert!(ran.status == Some(2) && ran.stderr.contains("read-only"), "{}", ran.stderr);
    }
    assert!(bytes(&sandbox, "shelf/pipa.db") == before);
    assert_eq!(sandbox.sh("ls shelf; chmod u+w shelf"), "pipa.db\n");
}

#[test]
fn a_name_that_is_special_to_sqlite_is_still_a_file() {
    let sandbox = Sandbox::new();
    sandbox.write("run.folded", "main 1\n");
    for name in [":memory:", "file:a.db?mode=memory"] {
        sandbox.pipa(&format!("--db '{name}' ingest run.folded"));
        assert_eq!(sandbox.objects(&format!("--db '{name}' runs")).len(), 1, "{name}");
    }
}
