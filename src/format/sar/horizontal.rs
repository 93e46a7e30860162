//! `sadf -dh`, which puts all the tables of an interval on one line, and repeats a table's columns for each of its rows.

use super::{Heading, KEYS};

/// Ends the columns of a table that has several rows.
const REPEATED: &str = "[...]";
/// Where a table with one row ends.
const LAST_COLUMNS: [&str; 8] = ["%idle", "%util", "%ifutil", "txfifo/s", "%Iused", "MHz", "wghMHz", "ovrun/s"];
const DISK_NAMES: [&str; 12] = ["sd", "vd", "xvd", "hd", "nvme", "dm-", "md", "loop", "sr", "zram", "mmcblk", "dev"];

pub struct Table {
    pub heading: Heading,
    is_repeated: bool,
}

/// The tables that a heading's columns belong to. An ordinary heading has one.
pub fn tables(names: &[&str]) -> Vec<Table> {
    let is_same_table = |a: &&str, b: &&str| !a.ends_with(REPEATED) && !LAST_COLUMNS.contains(a) && !KEYS.contains(b);
    let table = |names: &[&str]| {
        let plain: Vec<_> = names.iter().map(|name| name.trim_end_matches(REPEATED)).collect();
        Table { heading: Heading::new(&plain).0, is_repeated: names != plain }
    };
    names.chunk_by(is_same_table).map(table).collect()
}

pub fn is_horizontal(names: &[&str]) -> bool {
    let has_inner_key = names.iter().skip(1).any(|name| KEYS.contains(name));
    let has_more_after_keyed = names.first().is_some_and(|first| KEYS.contains(first))
        && names.iter().rev().skip(1).any(|name| LAST_COLUMNS.contains(name));
    has_inner_key || has_more_after_keyed || names.iter().any(|name| name.ends_with(REPEATED))
}

/// Cuts a line's cells into rows, each with its table's heading, its key and its values. `None` if they do not fit.
pub fn rows<'t, 'c>(
    tables: &'t [Table],
    mut cells: &'c [&'c str],
) -> Option<Vec<(&'t Heading, &'c str, &'c [&'c str])>> {
    let mut rows = Vec::new();
    for (position, Table { heading, is_repeated }) in tables.iter().enumerate() {
        let first = rows.len();
        loop {
            let key = if heading.key.is_some() { *cells.split_off_first()? } else { "" };
            rows.push((heading, key, cells.split_off(..heading.columns.len())?));
            let next_table = tables.get(position + 1).map(|table| &table.heading);
            if !is_repeated || !goes_on(&rows[first..], next_table, cells) {
                break;
            }
        }
    }
    cells.is_empty().then_some(rows)
}

/// Whether `cells` start with one more row of the table that has `rows` so far. Nothing but their shape tells.
fn goes_on(rows: &[(&Heading, &str, &[&str])], next_table: Option<&Heading>, cells: &[&str]) -> bool {
    let (Some(&(heading, last_key, last_values)), Some((&key, after))) = (rows.last(), cells.split_first()) else {
        return false;
    };
    let Some(next_table) = next_table else { return true };
    let shape = |cell: &&str| (super::number(cell, "").is_some(), cell.contains(['.', ',']));
    let is_alike =
        after.get(..last_values.len()).is_some_and(|own| own.iter().map(shape).eq(last_values.iter().map(shape)));
    is_alike
        && match (last_key.parse::<i64>(), key.parse::<i64>()) {
            (Ok(last), Ok(number)) => number > last,
            (Err(_), Err(_)) if shape(&key).0 || rows.iter().any(|row| row.1 == key) => false,
            // Disks and network interfaces have equally many columns.
            (Err(_), Err(_)) if heading.key == Some("DEV") && next_table.key == Some("IFACE") => {
                DISK_NAMES.iter().any(|start| key.starts_with(start))
            }
            (Err(_), Err(_)) => {
                next_table.key.is_none() || after.get(last_values.len()).is_none_or(|cell| !shape(cell).0)
            }
            _ => false,
        }
}
