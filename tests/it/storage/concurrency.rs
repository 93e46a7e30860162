//! Several processes on one file.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, ChildStderr, Stdio};

use super::crashes::with_fault;
use super::*;
use crate::support::{PIPA, Ran};

fn start(sandbox: &Sandbox, arguments: &str) -> Child {
    sandbox.command(PIPA).args(arguments.split(' ')).stderr(Stdio::piped()).spawn().unwrap()
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

fn signal(child: &Child, signal: i32) {
    // SAFETY: this touches no memory, and the child has not been reaped.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
}

/// Returns the rest of its standard error, once it has said that it waits.
fn until_waiting(child: &mut Child) -> BufReader<ChildStderr> {
    let (mut stderr, mut line) = (BufReader::new(child.stderr.take().unwrap()), String::new());
    stderr.read_line(&mut line).unwrap();
    assert!(line.contains("waiting for another process"), "{line}");
    stderr
}

#[test]
fn eight_writers_start_together_on_a_missing_file_while_others_fail() {
    let sandbox = recorded();
    sandbox.write("cut.data", &bytes(&sandbox, "a.data")[..110]);
    for _ in 0..3 {
        let pair = |n| [start(&sandbox, "ingest cut.data"), start(&sandbox, &format!("ingest a.data --run r{n}"))];
        for [failing, writer] in (0..8).map(pair).collect_vec() {
            assert_eq!(finish(failing).status, Some(2));
            let ran = finish(writer);
            assert_eq!(ran.status, Some(0), "{}", ran.stderr);
        }
        assert_eq!(sandbox.rows("SELECT count(*), sum(weight) FROM events"), [json!([8, 8 * 35])]);
        assert_eq!(sandbox.sh("$PIPA check; ls pipa.db*; rm pipa.db"), "pipa.db: ok, 8 runs\npipa.db\n");
    }
}

/// Starts pipa-db, and returns once it has stopped at its `at`th change to a file.
fn stopped_at(sandbox: &Sandbox, arguments: &str, at: usize) -> Child {
    let child = with_fault(sandbox, arguments, "stop", at).stderr(Stdio::piped()).spawn().unwrap();
    // SAFETY: the status may be null. A child that has only stopped is not reaped.
    assert!(unsafe { libc::waitpid(child.id() as i32, std::ptr::null_mut(), libc::WUNTRACED) } > 0);
    child
}

#[test]
fn a_failed_first_ingest_does_not_delete_the_file_under_another_writer() {
    let sandbox = recorded();
    sandbox.write("cut.data", &bytes(&sandbox, "a.data")[..110]);
    let mut failing = stopped_at(&sandbox, "ingest cut.data", 1);
    let mut writer = start(&sandbox, "ingest a.data");
    let _open = until_waiting(&mut writer);
    signal(&writer, libc::SIGSTOP);
    signal(&failing, libc::SIGCONT);
    // Its first line is its error, or says that it waits for a lock that the writer held when it stopped.
    BufReader::new(failing.stderr.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    signal(&writer, libc::SIGCONT);
    assert_eq!([failing, writer].map(|child| finish(child).status), [Some(2), Some(0)]);
    assert_eq!(sandbox.cell("SELECT weight FROM events"), 35);
}

#[test]
fn during_a_write_readers_work_and_writers_say_that_they_wait() {
    let sandbox = ingested();
    let first = stopped_at(&sandbox, "ingest a.data --run c", 8);
    assert!(sandbox.path("pipa.db-journal").exists());
    assert_eq!(run_names(&sandbox), "a b");
    assert_eq!(sandbox.sh("$PIPA check; sqlite3 pipa.db 'SELECT count(*) FROM runs'"), "pipa.db: ok, 2 runs\n2\n");

    let (mut patient, mut impatient) = (start(&sandbox, "merge a b --run m"), start(&sandbox, "rm a"));
    let (_open, mut stderr, mut message) = (until_waiting(&mut patient), until_waiting(&mut impatient), String::new());
    signal(&impatient, libc::SIGINT);
    stderr.read_to_string(&mut message).unwrap();
    assert_eq!((finish(impatient).status, &*message), (Some(2), "pipa-db: interrupted; nothing was changed\n"));
    signal(&first, libc::SIGCONT);
    assert_eq!([first, patient].map(|child| finish(child).status), [Some(0); 2]);
    assert_eq!(run_names(&sandbox), "a b c m");
}

#[test]
fn a_long_reader_keeps_its_view_and_only_delays_a_writer() {
    let sandbox = ingested();
    let mut reader = Connection::open(sandbox.path("pipa.db")).unwrap();
    let snapshot = reader.transaction().unwrap();
    let before = select(&snapshot, "SELECT * FROM samples");
    let mut writer = start(&sandbox, "rm a");
    let _open = until_waiting(&mut writer);
    assert_eq!(select(&snapshot, "SELECT * FROM samples"), before);
    drop(snapshot);
    assert_eq!(finish(writer).status, Some(0));
    assert_eq!(run_names(&sandbox), "b");
}

#[test]
fn two_databases_take_in_each_other_at_once() {
    let sandbox = recorded();
    sandbox.sh("$PIPA ingest a.data --run a; $PIPA ingest b.data --run b --db other.db");
    let both = [start(&sandbox, "ingest other.db"), start(&sandbox, "ingest pipa.db --db other.db")];
    assert_eq!(both.map(|child| finish(child).status), [Some(0); 2]);
    assert_eq!(run_names(&sandbox), "a b");
    assert_same(&dump(&sandbox, "pipa.db"), &dump(&sandbox, "other.db"));
}
