//! Packs samples into the rows of `_sample_batches`, and unpacks them. `schema/v3/5-samples.sql` describes a row.

use std::ops::Range;

use anyhow::{Context, Result, ensure};
use itertools::{Itertools, izip};
use rusqlite::{Connection, Row};

use super::load::index_in;
use crate::model::{Profile, Sample, StackIndex, TaskIndex};
use crate::store::bulk::{self, row};
use crate::store::runs::{self, RunId, RunRanges};

/// The most samples in a batch, which is the number of rows of `_batch_positions`.
pub const BATCH_SAMPLES: usize = 32;
/// What [`unpack`] reads.
pub const BATCH_COLUMNS: &str = "samples, stack_id, task_id, time_ns, weight, \
    stack_width, task_width, time_width, weight_width, stack_digits, task_digits, time_digits, weight_digits";
const DAMAGED: &str = "the database is damaged: a run's samples cannot be read; see `pipa-db check`";

/// A sample with the ids that its stack and task have in the database.
pub struct StoredSample {
    pub stack_id: i64,
    pub task_id: i64,
    pub time_ns: Option<i64>,
    pub weight: i64,
}

/// Appends the samples of a run that was just added.
pub struct SampleWriter<'a> {
    connection: &'a Connection,
    run: RunId,
    ranges: RunRanges,
    digits: Vec<u8>,
}

/// One field of all samples of a batch.
struct PackedField {
    least: i64,
    width: usize,
    /// Where its digits are in the writer's.
    digits: Range<usize>,
}

impl<'a> SampleWriter<'a> {
    pub fn new(connection: &'a Connection, run: RunId) -> Result<Self> {
        Ok(Self { connection, run, ranges: runs::ranges(connection, run)?, digits: Vec::new() })
    }

    pub fn write(&mut self, samples: &[Sample]) -> Result<()> {
        let (stacks, tasks, digits) = (self.ranges.stacks.start, self.ranges.tasks.start, &mut self.digits);
        digits.clear();
        // Within these stretches, no two values of a field are further apart than an integer can tell.
        let may_share_batch = |a: &Sample, b: &Sample| {
            a.time_ns.map(i64::is_negative) == b.time_ns.map(i64::is_negative)
                && a.weight.is_negative() == b.weight.is_negative()
        };
        let batches = samples.chunk_by(may_share_batch).flat_map(|stretch| stretch.chunks(BATCH_SAMPLES));
        let packed = batches.map(|batch| {
            let fields = [
                pack(batch, |sample| stacks + i64::from(sample.stack.0), digits),
                pack(batch, |sample| tasks + i64::from(sample.task.0), digits),
                pack(batch, |sample| sample.time_ns.unwrap_or(0), digits),
                pack(batch, |sample| sample.weight, digits),
            ];
            (batch, fields)
        });
        let packed = packed.collect_vec();
        let rows = packed.iter().map(|(batch, fields @ [stack, task, time, weight])| {
            let text = fields.each_ref().map(|field| (field.width > 0).then(|| &digits[field.digits.clone()]));
            row![
                batch.len(),
                stack.least,
                task.least,
                batch[0].time_ns.and(Some(time.least)),
                weight.least,
                stack.width,
                task.width,
                time.width,
                weight.width,
                text[0],
                text[1],
                text[2],
                text[3]
            ]
        });
        // SQLite numbers the rows on from the table's end, which is where the run's range starts.
        bulk::insert(self.connection, &format!("_sample_batches ({BATCH_COLUMNS})"), rows)?;
        self.ranges.sample_batches.end += packed.len() as i64;
        Ok(())
    }

    /// Stores the id ranges of the run's samples, stacks and tasks.
    pub fn finish(mut self, profile: &Profile) -> Result<()> {
        self.ranges.stacks.end += profile.stacks.len() as i64;
        self.ranges.tasks.end += profile.tasks.len() as i64;
        runs::set_ranges(self.connection, self.run, &self.ranges)
    }
}

fn pack(batch: &[Sample], field: impl Fn(&Sample) -> i64, digits: &mut Vec<u8>) -> PackedField {
    let extremes = |(least, most): (i64, i64), value: i64| (least.min(value), most.max(value));
    let (least, most) = batch.iter().map(&field).fold((i64::MAX, i64::MIN), extremes);
    let (width, start) = (most.abs_diff(least).checked_ilog10().map_or(0, |log| log as usize + 1), digits.len());
    digits.resize(start + width * batch.len(), 0);
    for (sample, cell) in batch.iter().zip(digits[start..].chunks_exact_mut(width.max(1))) {
        let mut rest = field(sample).abs_diff(least);
        for digit in cell.iter_mut().rev() {
            (*digit, rest) = (b'0' + (rest % 10) as u8, rest / 10);
        }
    }
    PackedField { least, width, digits: start..digits.len() }
}

/// The samples of a row that has the [`BATCH_COLUMNS`].
pub fn unpack(row: &Row<'_>) -> Result<impl Iterator<Item = StoredSample> + use<>> {
    let count: usize = row.get::<_, u8>(0)?.into();
    ensure!((1..=BATCH_SAMPLES).contains(&count), DAMAGED);
    let field = |position: usize, least: i64| {
        let width: usize = row.get::<_, u8>(5 + position)?.into();
        let digits = row.get_ref(9 + position)?.as_blob_or_null()?.unwrap_or_default();
        ensure!(digits.len() == width * count && digits.iter().all(u8::is_ascii_digit), DAMAGED);
        let mut values = [least; BATCH_SAMPLES];
        for (value, cell) in values.iter_mut().zip(digits.chunks_exact(width.max(1))) {
            let append = |number: i64, digit: &u8| number.checked_mul(10)?.checked_add((digit - b'0').into());
            *value = cell.iter().try_fold(0, append).and_then(|excess| least.checked_add(excess)).context(DAMAGED)?;
        }
        Ok(values)
    };
    let least_time: Option<i64> = row.get(3)?;
    let (stacks, tasks) = (field(0, row.get(1)?)?, field(1, row.get(2)?)?);
    let (times, weights) = (field(2, least_time.unwrap_or(0))?, field(3, row.get(4)?)?);
    let samples = izip!(stacks, tasks, times, weights).take(count);
    Ok(samples.map(move |(stack_id, task_id, time, weight)| StoredSample {
        stack_id,
        task_id,
        time_ns: least_time.and(Some(time)),
        weight,
    }))
}

/// Passes on the samples of the batches in `ranges`, in order. Their indexes count from the start of the ranges of
/// stacks and tasks, as do those of the profile that [`super::load`] gives.
pub fn for_each_sample(
    connection: &Connection,
    ranges: &RunRanges,
    mut visit: impl FnMut(Sample) -> Result<()>,
) -> Result<()> {
    let mut select =
        connection.prepare_cached(&format!("SELECT {BATCH_COLUMNS} FROM _sample_batches WHERE id >= ? AND id < ?"))?;
    let mut rows = select.query([ranges.sample_batches.start, ranges.sample_batches.end])?;
    while let Some(row) = rows.next()? {
        for StoredSample { stack_id, task_id, time_ns, weight } in unpack(row)? {
            let (stack, task) = (index_in(&ranges.stacks, stack_id)?, index_in(&ranges.tasks, task_id)?);
            visit(Sample { stack: StackIndex(stack), task: TaskIndex(task), time_ns, weight })?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::store::Database;
    use crate::store::runs::RunIdentity;

    const STACKS_AND_TASKS: u32 = 200;

    /// Stretches of samples, in each of which a field is constant, varies a little, or takes any value.
    fn samples() -> impl Strategy<Value = Vec<Sample>> {
        let range = || prop_oneof![Just(7..=7), Just(0..=1000), Just(0..=i64::MAX), Just(i64::MIN..=i64::MAX)];
        let stretch =
            (1..=STACKS_AND_TASKS, range(), range(), any::<bool>()).prop_flat_map(|(ids, times, weights, is_timed)| {
                let sample = (0..ids, 0..ids, times, weights).prop_map(move |(stack, task, time, weight)| Sample {
                    stack: StackIndex(stack),
                    task: TaskIndex(task),
                    time_ns: is_timed.then_some(time),
                    weight,
                });
                prop::collection::vec(sample, 0..3 * BATCH_SAMPLES)
            });
        prop::collection::vec(stretch, 0..4).prop_map(|stretches| stretches.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn the_view_and_the_reader_give_back_what_was_written(written in samples()) {
            let database = Database::in_memory().unwrap();
            let connection = database.connection();
            let run = runs::insert(connection, &RunIdentity::default()).unwrap();
            connection.execute_batch(&format!(
                "CREATE TEMP TABLE ids AS WITH n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n LIMIT {STACKS_AND_TASKS}) SELECT id FROM n;
                 INSERT INTO _events (run_id, name, raw_name, unit, stack_method, samples, weight) VALUES (1, '', '', '', '', 0, 0);
                 INSERT INTO _stacks SELECT id, 1, 0, 1, 0, 0, 0, 0 FROM ids;
                 INSERT INTO _tasks (id, tid) SELECT id, id FROM ids"
            )).unwrap();
            let mut writer = SampleWriter::new(connection, run).unwrap();
            writer.write(&written).unwrap();
            let ids = 1..i64::from(STACKS_AND_TASKS) + 1;
            let ranges = RunRanges { stacks: ids.clone(), tasks: ids, ..writer.ranges };
            runs::set_ranges(connection, run, &ranges).unwrap();

            let mut read = Vec::new();
            for_each_sample(connection, &ranges, |sample| {
                read.push(sample);
                Ok(())
            }).unwrap();
            prop_assert_eq!(&read, &written);
            let mut select = connection.prepare("SELECT stack_id - 1, tid - 1, time_ns, weight FROM samples").unwrap();
            let shown = select.query_map([], |row| {
                let (stack, task, time_ns, weight) = row.try_into()?;
                Ok(Sample { stack: StackIndex(stack), task: TaskIndex(task), time_ns, weight })
            });
            prop_assert_eq!(shown.unwrap().map(Result::unwrap).collect_vec(), written);
        }
    }
}
