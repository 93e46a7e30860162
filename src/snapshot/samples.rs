//! A run's samples and stacks, which are millions of rows. From a database they are put together in memory, several
//! times faster than SQLite joins them.

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use rusqlite::Row;

use super::Snapshot;
use crate::model::{Map, Sample};
use crate::store::profile;
use crate::store::profile::stack_frames::{FRAMES, Stacks};
use crate::store::runs::{self, RunRanges};

/// The columns of the rows that [`Snapshot::stack_frames`] reads.
pub const FRAME_COLUMNS: &str = "module, function, inlined, file, line, address, file_offset, build_id";
const DAMAGED: &str = "the database is damaged: a stack's frames do not follow each other; see `pipa-db check`";

/// A sample that has a time.
pub struct TimedSample<'a> {
    pub tid: Option<i64>,
    pub comm: Option<&'a str>,
    pub time_ns: i64,
    pub weight: i64,
    pub stack_id: i64,
}

impl Snapshot<'_> {
    /// The frames of each stack of a run and event, innermost first, by `stack_id`.
    ///
    /// `read` gets a frame's [`FRAME_COLUMNS`]. It may be called only once for a frame that many stacks share.
    pub fn stack_frames<T: Copy>(
        &self,
        run: &str,
        event: &str,
        mut read: impl FnMut(&Row<'_>) -> Result<T>,
    ) -> Result<Map<i64, Vec<T>>> {
        let Some((ranges, event_id)) = self.stored_event(run, event)? else {
            let sql = format!(
                "SELECT {FRAME_COLUMNS}, s.stack_id, depth FROM stacks s
                 CROSS JOIN stack_frames f ON f.stack_id = s.stack_id WHERE s.run = ? AND s.event = ?"
            );
            let mut found: Map<i64, Vec<_>> = Map::default();
            self.each_row(&sql, [run, event], |row| {
                found.entry(row.get(8)?).or_default().push((row.get(9)?, read(row)?));
                Ok(())
            })?;
            return found.into_iter().map(|(id, frames)| Ok((id, in_order(frames)?))).collect();
        };
        let stacks = Stacks::load(self.connection(), ranges.stacks, &format!("event_id = {event_id}"), i64::MAX)?;
        let (sql, mut of_places) =
            (format!("SELECT {FRAME_COLUMNS}, level FROM ({FRAMES})"), vec![Vec::new(); stacks.places.len()]);
        let mut found = Map::with_capacity_and_hasher(stacks.iter().len(), Default::default());
        for (id, links) in stacks.iter() {
            let mut frames = Vec::new();
            for link in links {
                ensure!(link.depth as usize == frames.len(), DAMAGED);
                let own = &mut of_places[link.place as usize];
                if own.is_empty() {
                    self.each_row(&sql, [stacks.places[link.place as usize]], |row| {
                        ensure!(row.get::<_, i64>(8)? == own.len() as i64, DAMAGED);
                        read(row).map(|frame| own.push(frame))
                    })?;
                    ensure!(!own.is_empty(), DAMAGED);
                }
                frames.extend_from_slice(own);
            }
            found.insert(id, frames);
        }
        Ok(found)
    }

    /// Passes on those samples of a run and event that have a time, in the order of the recording.
    pub fn each_timed_sample(&self, run: &str, event: &str, mut visit: impl FnMut(TimedSample<'_>)) -> Result<()> {
        let Some((ranges, event_id)) = self.stored_event(run, event)? else {
            let sql = "SELECT tid, comm, time_ns, weight, stack_id FROM samples
                       WHERE run = ? AND event = ? AND time_ns IS NOT NULL";
            return self.each_row(sql, [run, event], |row| {
                let (tid, comm) = (row.get(0)?, row.get_ref(1)?.as_str_or_null()?);
                visit(TimedSample { tid, comm, time_ns: row.get(2)?, weight: row.get(3)?, stack_id: row.get(4)? });
                Ok(())
            });
        };
        let RunRanges { stacks, tasks, .. } = &ranges;
        let is_of_event: Vec<bool> = self.column(
            "SELECT event_id = ? FROM _stacks WHERE id >= ? AND id < ?",
            [event_id, stacks.start, stacks.end],
        )?;
        let threads: Vec<(Option<i64>, Option<String>)> =
            self.select("SELECT tid, comm FROM _tasks WHERE id >= ? AND id < ?", [tasks.start, tasks.end])?;
        profile::for_each_sample(self.connection(), &ranges, |Sample { stack, task, time_ns, weight }| {
            let (is_wanted, (tid, comm)) =
                is_of_event.get(stack.index()).zip(threads.get(task.index())).context(DAMAGED)?;
            if let Some(time_ns) = time_ns.filter(|_| *is_wanted) {
                let stack_id = stacks.start + i64::from(stack.0);
                visit(TimedSample { tid: *tid, comm: comm.as_deref(), time_ns, weight, stack_id });
            }
            Ok(())
        })
    }

    /// Where the private tables have the samples of a run, and the event's id there. `None` if they do not have them.
    fn stored_event(&self, run: &str, event: &str) -> Result<Option<(RunRanges, i64)>> {
        if self.mirror.as_ref().is_some_and(|mirror| mirror.shows("samples")) {
            return Ok(None);
        }
        let sql = "SELECT e.id FROM _runs r JOIN _events e ON e.run_id = r.id WHERE r.name = ? AND e.name = ? AND NOT histogram";
        let ranges = |id: i64| anyhow::Ok((runs::ranges(self.connection(), runs::id(self.connection(), run)?)?, id));
        self.column(sql, [run, event])?.pop().map(ranges).transpose()
    }
}

/// One stack's frames, each with its depth, as a list from the innermost. The rows of `stack_frames` come in any order.
fn in_order<T>(mut frames: Vec<(i64, T)>) -> Result<Vec<T>> {
    frames.sort_unstable_by_key(|&(depth, _)| depth);
    ensure!(frames.iter().zip(0..).all(|(&(depth, _), expected)| depth == expected), DAMAGED);
    Ok(frames.into_iter().map(|(_, frame)| frame).collect_vec())
}
