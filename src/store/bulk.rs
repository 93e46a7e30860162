//! Inserts many rows in few statements, which SQLite takes twice as fast as single ones.

use std::sync::mpsc;

use anyhow::Result;
use itertools::Itertools;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, Statement, ToSql, ffi};

use crate::model::{Address, FileOffset};

const ROWS_PER_STATEMENT: usize = 64;

/// What can be a cell of a row, without being copied.
pub trait Cell<'a> {
    fn cell(self) -> ValueRef<'a>;
}

macro_rules! integer_cells {
    ($($type:ty),*) => {$(
        impl<'a> Cell<'a> for $type {
            fn cell(self) -> ValueRef<'a> {
                ValueRef::Integer(self as i64)
            }
        }
    )*};
}
// A u64 is stored as its bit pattern.
integer_cells!(i64, u64, i32, u32, u8, usize, bool);

impl<'a> Cell<'a> for f64 {
    fn cell(self) -> ValueRef<'a> {
        ValueRef::Real(self)
    }
}

impl<'a> Cell<'a> for Address {
    fn cell(self) -> ValueRef<'a> {
        self.0.cell()
    }
}

impl<'a> Cell<'a> for FileOffset {
    fn cell(self) -> ValueRef<'a> {
        self.0.cell()
    }
}

impl<'a> Cell<'a> for &'a str {
    fn cell(self) -> ValueRef<'a> {
        ValueRef::Text(self.as_bytes())
    }
}

impl<'a> Cell<'a> for &'a [u8] {
    fn cell(self) -> ValueRef<'a> {
        ValueRef::Blob(self)
    }
}

impl<'a, T: Cell<'a>> Cell<'a> for Option<T> {
    fn cell(self) -> ValueRef<'a> {
        self.map_or(ValueRef::Null, Cell::cell)
    }
}

/// A row for [`insert`], from anything that is a [`Cell`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => {
        [$($crate::store::bulk::Cell::cell($cell)),*]
    };
}
pub(crate) use row;

/// Inserts `rows` into `target`, a table's name with or without a list of columns.
///
/// Any error must undo the whole transaction. `OR FAIL` says so, and spares SQLite a journal for each statement.
pub fn insert<'a, const N: usize>(
    connection: &Connection,
    target: &str,
    rows: impl IntoIterator<Item = [ValueRef<'a>; N]>,
) -> Result<()> {
    execute(connection, &format!("INSERT OR FAIL INTO {target}"), rows)
}

/// As [`insert`], for many rows that take long to make. Another thread makes them, so that this one only has to write.
pub fn insert_made_alongside<'a, const N: usize>(
    connection: &Connection,
    target: &str,
    mut rows: impl Iterator<Item = [ValueRef<'a>; N]> + Send,
) -> Result<()> {
    const BATCH_ROWS: usize = 1024;
    const BATCHES_IN_FLIGHT: usize = 8;
    let mut next_batch = move || Some(rows.by_ref().take(BATCH_ROWS).collect_vec()).filter(|batch| !batch.is_empty());
    std::thread::scope(|threads| {
        let (sender, batches) = mpsc::sync_channel(BATCHES_IN_FLIGHT);
        // Sending fails only after the insert has, which is then the error to report.
        threads.spawn(move || std::iter::from_fn(&mut next_batch).try_for_each(|batch| sender.send(batch)).is_ok());
        insert(connection, target, batches.into_iter().flatten())
    })
}

/// As [`insert`], but a row replaces one with the same key.
pub fn replace<'a, const N: usize>(
    connection: &Connection,
    target: &str,
    rows: impl IntoIterator<Item = [ValueRef<'a>; N]>,
) -> Result<()> {
    execute(connection, &format!("INSERT OR REPLACE INTO {target}"), rows)
}

/// As [`insert`], but a row whose key is taken is left out.
pub fn insert_new<'a, const N: usize>(
    connection: &Connection,
    target: &str,
    rows: impl IntoIterator<Item = [ValueRef<'a>; N]>,
) -> Result<()> {
    execute(connection, &format!("INSERT OR IGNORE INTO {target}"), rows)
}

fn execute<'a, const N: usize>(
    connection: &Connection,
    head: &str,
    rows: impl IntoIterator<Item = [ValueRef<'a>; N]>,
) -> Result<()> {
    let prepare = |count: usize| {
        let row = format!("({})", ["?"; N].join(","));
        connection.prepare_cached(&format!("{head} VALUES {}", vec![row; count].join(",")))
    };
    let (mut pending, mut bound) = (Vec::with_capacity(ROWS_PER_STATEMENT), Vec::with_capacity(ROWS_PER_STATEMENT));
    let mut many = None;
    for row in rows {
        pending.push(row);
        if pending.len() == ROWS_PER_STATEMENT {
            let statement = match &mut many {
                Some(statement) => statement,
                None => many.insert(prepare(ROWS_PER_STATEMENT)?),
            };
            run(statement, pending.as_flattened(), bound.as_flattened())?;
            std::mem::swap(&mut pending, &mut bound);
            pending.clear();
        }
    }
    if !pending.is_empty() {
        let mut one = prepare(1)?;
        pending.iter().try_for_each(|row| run(&mut one, row, &[]))?;
    }
    Ok(())
}

/// Binds `cells` and runs the statement. SQLite keeps the previous bindings, given in `bound`, so unchanged integers
/// and nulls are skipped.
fn run(statement: &mut Statement<'_>, cells: &[ValueRef<'_>], bound: &[ValueRef<'_>]) -> rusqlite::Result<()> {
    for (index, cell) in cells.iter().enumerate() {
        match (cell, bound.get(index)) {
            (ValueRef::Null, Some(ValueRef::Null)) => {}
            (ValueRef::Integer(new), Some(ValueRef::Integer(old))) if new == old => {}
            (ValueRef::Integer(number), _) => statement.raw_bind_parameter(index + 1, *number)?,
            (ValueRef::Text(text), _) => statement.raw_bind_parameter(index + 1, Uncopied(text))?,
            _ => statement.raw_bind_parameter(index + 1, *cell)?,
        }
    }
    statement.raw_execute().map(drop)
}

/// Text that is bound without being copied. Only [`run`] may bind it.
struct Uncopied<'a>(&'a [u8]);

impl ToSql for Uncopied<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        // SAFETY: `run` executes the statement while the text is borrowed, and binds all text anew each time.
        // A cached statement loses its bindings when it is put back.
        unsafe { parameter.assign_text_slice(self.0, ffi::SQLITE_STATIC()) }
    }
}
