//! The format version of a file, and the steps under `schema/` that raise it.

use anyhow::{Result, bail, ensure};
use include_dir::{Dir, include_dir};
use itertools::Itertools;
use rusqlite::{Connection, TransactionBehavior};

static SCHEMA: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/schema");

/// "pipa", in the file's header.
const APPLICATION_ID: i64 = 0x7069_7061;
pub const FORMAT_VERSION: i64 = 1;

/// The SQL files of `schema/vN` for each version after `from`, in order.
pub fn scripts_after(from: i64) -> impl Iterator<Item = &'static str> {
    let folders = (from + 1..=FORMAT_VERSION).filter_map(|version| SCHEMA.get_dir(format!("v{version}")));
    let files = folders.flat_map(|folder| folder.files().sorted_by_key(|file| file.path()));
    files.filter_map(|file| file.contents_utf8())
}

pub fn bring_up_to_date(connection: &mut Connection) -> Result<()> {
    if stored_version(connection)? == FORMAT_VERSION {
        return Ok(());
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    // Another process may have done it while this one waited for the lock.
    for script in scripts_after(stored_version(&transaction)?) {
        transaction.execute_batch(script)?;
    }
    transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
    transaction.pragma_update(None, "user_version", FORMAT_VERSION)?;
    Ok(transaction.commit()?)
}

/// 0 for an empty file.
fn stored_version(connection: &Connection) -> Result<i64> {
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
                version <= FORMAT_VERSION,
                "has format version {version}, and this pipa-db reads up to {FORMAT_VERSION}; upgrade pipa-db"
            );
            Ok(version)
        }
        _ => bail!("is a SQLite file, but not a pipa-db database"),
    }
}
