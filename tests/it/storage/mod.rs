//! Keeping a history: check, rm, merge and pooling, and what the file survives.

mod check;
mod concurrency;
mod crashes;
mod files;
mod identity;
mod merge;
mod no_source;
mod pool;
mod repository;
mod rm;
mod sharing;
mod surroundings;
mod thin;

use itertools::Itertools;
use rusqlite::Connection;
use rusqlite::types::Value as Cell;

use crate::ingest::recording::Recording;
use crate::support::{Sandbox, json};

/// Two files that each have a `helper`. `left`'s holds an inlined loop, on line 2.
const LEFT: &str = r#"static inline __attribute__((always_inline)) void step(volatile int *counter) {
    __asm__ volatile("nop; nop; nop; nop"); ++*counter;
}
static __attribute__((noinline)) void helper(volatile int *counter) { step(counter); }
void right(volatile int *counter);
__attribute__((noinline)) void left(volatile int *counter) {
    __asm__ volatile("nop; nop"); helper(counter); step(counter);
}
int main(void) {
    volatile int counter = 0;
    left(&counter);
    right(&counter);
    return counter;
}
"#;
const RIGHT: &str = r#"static __attribute__((noinline)) void helper(volatile int *counter) { *counter += 2; }
void right(volatile int *counter) {
    __asm__ volatile("nop; nop"); helper(counter); ++*counter; // only on the right
}
"#;

/// A sandbox with the program `app` and two recordings of it, in cycles:
///
/// | | `left` | `right` | `main` |
/// |---|---|---|---|
/// | `a.data` | 10 and 20 | | 5 |
/// | `b.data` | | 100 | 7 |
fn recorded() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("left.c", LEFT);
    sandbox.write("right.c", RIGHT);
    sandbox.sh("gcc -g -O1 left.c right.c -o app");
    let mut recording = Recording::new(&sandbox);
    let app = recording.load("app");
    let calls =
        app.listing().iter().tuple_windows().filter(|(call, _)| call.function == "main" && call.mnemonic == "call");
    let (after_left, after_right) = calls.map(|(_, next)| app.bias + next.address).collect_tuple().unwrap();
    let mapped = recording.file.clone();
    let in_left = [app.find("left", &["nop"]).0, after_left];
    recording.file.sample(&in_left, 10).sample(&in_left, 20).sample(&[app.at("main")], 5);
    recording.save("a.data");
    recording.file = mapped;
    recording.file.sample(&[app.find("right", &["nop"]).0, after_right], 100).sample(&[app.at("main")], 7);
    recording.save("b.data");
    sandbox
}

/// [`recorded`], with the runs `a` and `b`.
fn ingested() -> Sandbox {
    let sandbox = recorded();
    sandbox
        .sh("$PIPA ingest a.data --run a --commit aaaa1111 --label job=1; $PIPA ingest b.data --run b --branch next");
    sandbox
}

/// Ingests folded stacks under a name, and any further flags.
fn ingest_folded(sandbox: &Sandbox, name_and_flags: &str, stacks: &str) {
    sandbox.write("stacks.folded", stacks);
    sandbox.pipa(&format!("ingest stacks.folded --run {name_and_flags}"));
}

fn run_names(sandbox: &Sandbox) -> String {
    sandbox.rows("SELECT run FROM runs ORDER BY run").iter().map(|row| row[0].as_str().unwrap()).join(" ")
}

fn bytes(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    std::fs::read(sandbox.path(name)).unwrap()
}

fn select(connection: &Connection, sql: &str) -> Vec<Vec<Cell>> {
    let mut statement = connection.prepare(sql).unwrap();
    let width = statement.column_count();
    statement.query_map([], |row| (0..width).map(|at| row.get(at)).collect()).unwrap().map(Result::unwrap).collect()
}

/// Every row of every relation, in order, without the time of ingest. A stack's id becomes its run and its number there.
fn dump(sandbox: &Sandbox, database: &str) -> Vec<String> {
    let connection = Connection::open(sandbox.path(database)).unwrap();
    let texts = |sql: &str| {
        let mut statement = connection.prepare(sql).unwrap();
        statement.query_map([], |row| row.get::<_, String>(0)).unwrap().map(Result::unwrap).collect_vec()
    };
    let stack =
        "(SELECT name || ':' || (stack_id - first_stack) FROM _runs WHERE stack_id BETWEEN first_stack AND last_stack)";
    let mut rows = Vec::new();
    for view in texts("SELECT name FROM sqlite_schema WHERE type = 'view' AND name NOT GLOB '_*'") {
        let columns = texts(&format!("SELECT name FROM pragma_table_info('{view}') WHERE name <> 'ingested_at'"));
        let columns = columns.iter().map(|name| if name == "stack_id" { stack } else { name }).join(", ");
        rows.extend(
            select(&connection, &format!("SELECT {columns} FROM {view}")).iter().map(|row| format!("{view} {row:?}")),
        );
    }
    rows.sort();
    rows
}

#[track_caller]
fn assert_same(found: &[String], expected: &[String]) {
    let only_in = |one: &[String], other: &[String]| {
        one.iter().filter(|row| other.binary_search(row).is_err()).take(8).join("\n")
    };
    assert!(found == expected, "unexpected:\n{}\nmissing:\n{}", only_in(found, expected), only_in(expected, found));
}

/// Expects exit status 2, one line with all of `words`, and the database's bytes as they were.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, arguments: &str, words: &[&str]) {
    let before = bytes(sandbox, "pipa.db");
    let message = sandbox.refusal(arguments);
    assert!(words.iter().all(|word| message.contains(word)), "{arguments}: {message}");
    assert!(bytes(sandbox, "pipa.db") == before, "{arguments} changed the database");
}
