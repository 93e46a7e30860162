//! The format version of a file, and the steps under `schema/` that raise it.
//!
//! Nothing outside this module knows an earlier format. An older file is migrated by its first write, and until then
//! is read through a migrated copy.

mod format_1;
mod new_file;
pub mod published;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use rusqlite::{Connection, TransactionBehavior};

static SCHEMA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/schema");

/// "pipa", in the file's header.
const APPLICATION_ID: i64 = 0x7069_7061;
pub const FORMAT_VERSION: i64 = 3;
const FOREIGN: &str = "is a SQLite file, but not a pipa-db database";

/// The SQL files of all formats, in order.
pub fn scripts() -> impl Iterator<Item = &'static str> {
    (1..=FORMAT_VERSION).flat_map(scripts_of)
}

fn scripts_of(version: i64) -> impl Iterator<Item = &'static str> {
    let files = SCHEMA.get_dir(format!("v{version}")).into_iter().flat_map(Dir::files);
    files.sorted_by_key(|file| file.path()).filter_map(|file| file.contents_utf8())
}

/// Raises a file to `version` from the one before.
fn take_step(connection: &Connection, version: i64) -> Result<()> {
    scripts_of(version).try_for_each(|script| connection.execute_batch(script))?;
    if version == 2 {
        format_1::add_run_facts(connection)?;
        format_1::share_binaries(connection)?;
    }
    Ok(())
}

/// Gives an empty file its tables. Any other file is only checked, and stays as it is.
pub fn initialize(connection: &mut Connection) -> Result<()> {
    if stored_version(connection, FORMAT_VERSION)? > 0 {
        return Ok(());
    }
    // Each commit then gives back the space that it frees. This can only be chosen before the first table.
    connection.pragma_update(None, "auto_vacuum", "FULL")?;
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    bring_up_to_date(&transaction)?;
    Ok(transaction.commit()?)
}

/// Fails unless it is a pipa-db database of this format or an earlier one.
pub fn is_older(connection: &Connection) -> Result<bool> {
    let version = stored_version(connection, FORMAT_VERSION)?;
    ensure!(version > 0, FOREIGN);
    Ok(version < FORMAT_VERSION)
}

/// Call it in a write transaction, so that it lands with that or not at all.
pub fn bring_up_to_date(connection: &Connection) -> Result<()> {
    if stored_version(connection, FORMAT_VERSION)? > 0 {
        return migrate(connection, FORMAT_VERSION, |version| take_step(connection, version));
    }
    let shared = |version: i64| format_1::SHARED_SCRIPTS.into_iter().filter(move |_| version == 2);
    let scripts = (1..=FORMAT_VERSION).flat_map(|version| scripts_of(version).chain(shared(version)));
    new_file::create_schema(connection, scripts)?;
    set_version(connection, FORMAT_VERSION)
}

fn migrate(connection: &Connection, latest: i64, take_step: impl Fn(i64) -> Result<()>) -> Result<()> {
    let stored = stored_version(connection, latest)?;
    for version in stored + 1..=latest {
        take_step(version).with_context(|| format!("cannot be brought to format {version}"))?;
    }
    if stored < latest { set_version(connection, latest) } else { Ok(()) }
}

fn set_version(connection: &Connection, version: i64) -> Result<()> {
    connection.pragma_update(None, "application_id", APPLICATION_ID)?;
    Ok(connection.pragma_update(None, "user_version", version)?)
}

/// 0 for an empty file.
fn stored_version(connection: &Connection, latest: i64) -> Result<i64> {
    let (application, version, objects): (i64, i64, i64) = connection.query_row(
        "SELECT application_id, user_version, (SELECT count(*) FROM sqlite_schema)
         FROM pragma_application_id, pragma_user_version",
        [],
        |row| row.try_into(),
    )?;
    match (application, version, objects) {
        (0, 0, 0) => Ok(0),
        (APPLICATION_ID, 1.., _) => {
            ensure!(
                version <= latest,
                "has format version {version}, and this pipa-db reads up to {latest}; upgrade pipa-db"
            );
            Ok(version)
        }
        _ => bail!(FOREIGN),
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::process::{Command, Stdio};

    use super::*;

    const ROWS: i64 = 2000;
    const NEXT_STEP: [&str; 3] = [
        "ALTER TABLE _sample_batches ADD COLUMN doubled INTEGER",
        "UPDATE _sample_batches SET doubled = 2 * weight, weight = 0",
        "CREATE INDEX _by_doubled ON _sample_batches (doubled)",
    ];
    /// Set for the copy of this test that is killed: the file, and after how many hundred of SQLite's steps.
    const VICTIM: [&str; 2] = ["PIPA_TEST_MIGRATE", "PIPA_TEST_KILL_AFTER"];

    fn take_step(connection: &mut Connection, step: &[&str]) -> Result<()> {
        let transaction = connection.transaction()?;
        migrate(&transaction, FORMAT_VERSION + 1, |_| Ok(transaction.execute_batch(&step.join(";"))?))?;
        Ok(transaction.commit()?)
    }

    fn filled(path: &Path) -> Connection {
        let mut connection = Connection::open(path).unwrap();
        initialize(&mut connection).unwrap();
        let fill = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
                    INSERT INTO _sample_batches (stack_id, task_id, weight) SELECT 1, 1, 3 FROM n";
        connection.execute(fill, [ROWS]).unwrap();
        connection
    }

    fn version_and_sum(connection: &Connection, column: &str) -> (i64, i64) {
        let sum = connection.query_row(&format!("SELECT sum({column}) FROM _sample_batches"), [], |row| row.get(0));
        (stored_version(connection, i64::MAX).unwrap(), sum.unwrap())
    }

    #[test]
    fn a_step_that_fails_changes_nothing() {
        let mut connection = filled(Path::new(":memory:"));
        assert!(take_step(&mut connection, &[NEXT_STEP[0], NEXT_STEP[1], "DROP TABLE missing"]).is_err());
        assert_eq!(version_and_sum(&connection, "weight"), (FORMAT_VERSION, 3 * ROWS));
        take_step(&mut connection, &NEXT_STEP).unwrap();
        assert!(initialize(&mut connection).unwrap_err().to_string().contains("upgrade pipa-db"));
    }

    #[test]
    fn a_killed_migration_leaves_the_old_version_whole() {
        if let [Ok(path), Ok(steps)] = VICTIM.map(std::env::var) {
            return migrate_until_killed(&path, steps.parse().unwrap());
        }
        let folder = tempfile::tempdir().unwrap();
        let (original, path) = (folder.path().join("original.db"), folder.path().join("pipa.db"));
        drop(filled(&original));
        let mut half_written = 0;
        for steps in (1..).step_by(40) {
            std::fs::copy(&original, &path).unwrap();
            let mut victim = Command::new(std::env::current_exe().unwrap());
            victim.arg("a_killed_migration").env(VICTIM[0], &path).env(VICTIM[1], steps.to_string());
            let status = victim.stdout(Stdio::null()).status().unwrap();
            let was_written = std::fs::read(&path).unwrap() != std::fs::read(&original).unwrap();
            let mut connection = Connection::open(&path).unwrap();
            if !status.success() {
                assert_eq!(status.code(), None);
                half_written += usize::from(was_written);
                assert_eq!(version_and_sum(&connection, "weight"), (FORMAT_VERSION, 3 * ROWS));
                take_step(&mut connection, &NEXT_STEP).unwrap();
            }
            assert_eq!(version_and_sum(&connection, "doubled"), (FORMAT_VERSION + 1, 6 * ROWS));
            if status.success() {
                break;
            }
        }
        assert!(half_written >= 3, "{half_written}");
    }

    fn migrate_until_killed(path: &str, mut steps_left: u32) {
        let mut connection = Connection::open(path).unwrap();
        // A small cache makes the changes reach the file before the commit.
        connection.execute_batch("PRAGMA cache_size = 2").unwrap();
        let count_down = move || {
            steps_left -= 1;
            // SAFETY: raising a signal touches no memory.
            steps_left == 0 && unsafe { libc::raise(libc::SIGKILL) } != 0
        };
        connection.progress_handler(100, Some(count_down)).unwrap();
        take_step(&mut connection, &NEXT_STEP).unwrap();
    }
}
