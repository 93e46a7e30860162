//! Splits a relation into parts, and reads them into batches.

use std::ops::Range;

use anyhow::Result;
use arrow_array::RecordBatch;
use rusqlite::Connection;

use super::select::Emit;
pub use super::select::{Scan, select, sql_limit};
use super::{frames, samples};
use crate::store::catalog::Owner;
use crate::store::catalog::Relation;
use crate::store::profile::samples::BATCH_SAMPLES;
use crate::store::runs::{self, RunRanges};

/// The condition that keeps every row.
pub const ALL: &str = "1";

/// Fewer samples or stacks than this are not worth a second connection.
const SMALLEST_SHARE: usize = 20_000;
const LIKELY_FRAMES_PER_STACK: usize = 16;
const LIKELY_SUMMARY_ROWS: usize = 2000;

/// SQLite joins row by row. For the two large relations it is far quicker to read the narrow tables, and join in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reader {
    View,
    Samples,
    Frames,
}

impl Reader {
    pub fn of(relation: &Relation) -> Self {
        match relation.name {
            "samples" => Self::Samples,
            "stack_frames" => Self::Frames,
            _ => Self::View,
        }
    }

    /// The columns that `Scan::rows` may test, if not all.
    pub fn filterable(self) -> Option<&'static [&'static str]> {
        match self {
            Self::View => None,
            Self::Samples => Some(&[]),
            Self::Frames => Some(&["stack_id"]),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Part {
    /// The view's rows of one run or binary.
    Owned(String),
    /// A run's ranges, with only some of its samples.
    Samples(RunRanges),
    Stacks(Range<i64>),
    /// All rows of a view that belongs to no run or binary.
    Whole,
}

impl Scan {
    /// A large run is split in `threads`.
    pub fn parts(&self, connection: &Connection, threads: usize) -> Result<Vec<Part>> {
        let list = match self.relation.owner() {
            Owner::Binary => "build_id FROM modules",
            Owner::Run | Owner::Stack => "run FROM runs",
            Owner::Comparison | Owner::History => return Ok(vec![Part::Whole]),
        };
        let mut select = connection.prepare(&format!("SELECT {list} WHERE {}", self.owners))?;
        let mut parts = Vec::new();
        for owner in select.query_map([], |row| row.get::<_, String>(0))? {
            let owner = owner?;
            let ranges = || runs::ranges(connection, runs::id(connection, &owner)?);
            match Reader::of(self.relation) {
                Reader::Frames => parts.extend(split(ranges()?.stacks, threads, SMALLEST_SHARE).map(Part::Stacks)),
                Reader::Samples if self.limit.is_none() => {
                    let whole = ranges()?;
                    let shares = split(whole.sample_batches.clone(), threads, SMALLEST_SHARE / BATCH_SAMPLES);
                    parts.extend(
                        shares.map(|sample_batches| Part::Samples(RunRanges { sample_batches, ..whole.clone() })),
                    );
                }
                _ => parts.push(Part::Owned(owner)),
            }
        }
        Ok(parts)
    }

    pub fn likely_rows(&self, part: &Part) -> usize {
        match part {
            Part::Owned(_) | Part::Whole => LIKELY_SUMMARY_ROWS,
            Part::Samples(ranges) => length(&ranges.sample_batches) * BATCH_SAMPLES,
            Part::Stacks(ids) => length(ids) * LIKELY_FRAMES_PER_STACK,
        }
    }

    pub fn read(&self, connection: &Connection, parts: &[Part], emit: &mut Emit<'_>) -> Result<()> {
        let mut left = self.limit.unwrap_or(usize::MAX);
        for part in parts {
            let room = left;
            let emit = &mut |batch: RecordBatch| {
                let rows = batch.num_rows().min(left);
                left -= rows;
                if rows == 0 { Ok(()) } else { emit(batch.slice(0, rows)) }
            };
            match part {
                _ if room == 0 => break,
                Part::Samples(ranges) => samples::read(connection, self, ranges, emit)?,
                Part::Stacks(ids) => frames::read(connection, self, ids, room, emit)?,
                Part::Whole => {
                    let source = format!("{} WHERE {} LIMIT {}", self.relation.name, self.rows, sql_limit(room));
                    select(connection, &self.schema, &source, &[], emit)?;
                }
                Part::Owned(owner) => {
                    let (column, rows, limit) = (self.relation.owner().column(), &self.rows, sql_limit(room));
                    let source = format!("{} WHERE {column} = ? AND {rows} LIMIT {limit}", self.relation.name);
                    select(connection, &self.schema, &source, &[owner], emit)?;
                }
            }
        }
        Ok(())
    }
}

fn length(ids: &Range<i64>) -> usize {
    ids.end.saturating_sub(ids.start).try_into().unwrap_or(0)
}

fn split(ids: Range<i64>, threads: usize, fewest: usize) -> impl Iterator<Item = Range<i64>> {
    let share = length(&ids).div_ceil(threads).max(fewest);
    ids.clone().step_by(share).map(move |start| start..start.saturating_add(share as i64).min(ids.end))
}
