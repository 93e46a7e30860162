//! The format version of a file, and the steps under `schema/` that raise it.

use anyhow::{Result, bail, ensure};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use rusqlite::{Connection, TransactionBehavior};

use super::{runs, shared};

static SCHEMA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/schema");

/// "pipa", in the file's header.
const APPLICATION_ID: i64 = 0x7069_7061;
pub const FORMAT_VERSION: i64 = 2;
const FOREIGN: &str = "is a SQLite file, but not a pipa-db database";

/// The SQL files of `schema/vN` for each version after `from`, in order.
pub fn scripts_after(from: i64) -> impl Iterator<Item = &'static str> {
    let folders = (from + 1..=FORMAT_VERSION).filter_map(|version| SCHEMA.get_dir(format!("v{version}")));
    let files = folders.flat_map(|folder| folder.files().sorted_by_key(|file| file.path()));
    files.filter_map(|file| file.contents_utf8())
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

pub fn ensure_known(connection: &Connection) -> Result<()> {
    ensure!(stored_version(connection, FORMAT_VERSION)? > 0, FOREIGN);
    Ok(())
}

/// Call it in a write transaction, so that it lands with that or not at all.
pub fn bring_up_to_date(connection: &Connection) -> Result<()> {
    if migrate(connection, FORMAT_VERSION, scripts_after)? {
        runs::add_missing_facts(connection)?;
        shared::migration::share(connection)?;
    }
    Ok(())
}

/// Gives an empty file the tables that plain SQL can fill, in which builds share nothing.
pub fn initialize_unshared(connection: &mut Connection) -> Result<()> {
    let transaction = connection.transaction()?;
    migrate(&transaction, FORMAT_VERSION, scripts_after)?;
    Ok(transaction.commit()?)
}

/// Makes an older file read as one of this format until the transaction ends, and returns whether it is older.
/// What it lacks is made as temporary objects, which SQLite keeps outside the file and looks at first.
pub fn overlay(connection: &Connection) -> Result<bool> {
    let version = stored_version(connection, FORMAT_VERSION)?;
    if version == FORMAT_VERSION {
        return Ok(false);
    }
    for script in scripts_after(version) {
        let temporary = script
            .replace("\nDROP VIEW ", "\nDROP VIEW IF EXISTS temp.")
            .replace("\nINSERT INTO ", "\n-- INSERT INTO ")
            .replace("\nCREATE TABLE ", "\nCREATE TEMP TABLE ")
            .replace("\nCREATE VIEW ", "\nCREATE TEMP VIEW ");
        connection.execute_batch(&temporary)?;
    }
    runs::add_missing_facts(connection)?;
    Ok(true)
}

/// Returns whether there was anything to do.
fn migrate<'a, S: Iterator<Item = &'a str>>(
    connection: &Connection,
    latest: i64,
    scripts_after: impl Fn(i64) -> S,
) -> Result<bool> {
    let version = stored_version(connection, latest)?;
    if version < latest {
        scripts_after(version).try_for_each(|script| connection.execute_batch(script))?;
        connection.pragma_update(None, "application_id", APPLICATION_ID)?;
        connection.pragma_update(None, "user_version", latest)?;
    }
    Ok(version < latest)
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
        "ALTER TABLE _samples ADD COLUMN doubled INTEGER",
        "UPDATE _samples SET doubled = 2 * weight, weight = 0",
        "CREATE INDEX _by_doubled ON _samples (doubled)",
    ];
    /// Set for the copy of this test that is killed: the file, and after how many hundred of SQLite's steps.
    const VICTIM: [&str; 2] = ["PIPA_TEST_MIGRATE", "PIPA_TEST_KILL_AFTER"];

    fn take_step(connection: &mut Connection, step: &[&str]) -> Result<()> {
        let transaction = connection.transaction()?;
        migrate(&transaction, FORMAT_VERSION + 1, |_| step.iter().copied())?;
        Ok(transaction.commit()?)
    }

    fn filled(path: &Path) -> Connection {
        let mut connection = Connection::open(path).unwrap();
        initialize(&mut connection).unwrap();
        let fill = "WITH n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < ?)
                    INSERT INTO _samples (stack_id, task_id, weight) SELECT 1, 1, 3 FROM n";
        connection.execute(fill, [ROWS]).unwrap();
        connection
    }

    fn version_and_sum(connection: &Connection, column: &str) -> (i64, i64) {
        let sum = connection.query_row(&format!("SELECT sum({column}) FROM _samples"), [], |row| row.get(0));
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
