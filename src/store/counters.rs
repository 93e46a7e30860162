//! Writes, copies and removes a run's counters.

use anyhow::{Result, ensure};
use rusqlite::Connection;
use rusqlite::types::Value;

use super::bulk::{self, row};
use super::runs::{self, RunId};
use crate::model::counters::{Block, Counter, CounterBuilder, Counters, Kind};

/// The ids of a run's rows in the tables of counters.
fn ids(run: RunId) -> [i64; 2] {
    [run.0 << 32, (run.0 << 32) + i64::from(u32::MAX)]
}

/// Adds one report to a run, after those that it has.
#[derive(Clone, Copy)]
pub struct CounterWriter<'a> {
    connection: &'a Connection,
    run: RunId,
    first_series: i64,
    first_interval: i64,
}

impl<'a> CounterWriter<'a> {
    pub fn new(connection: &'a Connection, run: RunId) -> Result<Self> {
        let next = |table: &str| {
            let sql = format!("SELECT coalesce(max(id) + 1, ?1) FROM {table} WHERE id BETWEEN ?1 AND ?2");
            connection.query_row(&sql, ids(run), |row| row.get(0))
        };
        Ok(Self {
            connection,
            run,
            first_series: next("_counter_series")?,
            first_interval: next("_counter_intervals")?,
        })
    }

    pub fn write(&self, block: &Block) -> Result<()> {
        let series = self.first_series + i64::from(block.series.0);
        let first = block.first.map(|first| self.first_interval + i64::from(first.0));
        bulk::insert(
            self.connection,
            "_counter_blocks",
            [row![series, first, block.running_pct, str::from_utf8(&block.numbers)?]],
        )
    }

    /// `start_ns` is when the counting started, from the run's start. A counter that the run has already is refused,
    /// unless it is to be replaced.
    pub fn finish(&self, report: &Counters, start_ns: i64, replace: bool) -> Result<()> {
        let intervals = (self.first_interval..).zip(&report.intervals);
        let rows =
            intervals.map(|(id, interval)| row![id, interval.end_ns.saturating_add(start_ns), interval.length_ns]);
        bulk::insert(self.connection, "_counter_intervals", rows)?;
        let rows =
            (self.first_series..).zip(&report.series).filter(|(_, series)| series.points > 0).map(|(id, series)| {
                let Counter { source, name, scope, kind, unit } = &series.counter;
                let (event, part) = series.event.as_ref().map(|(event, part)| (event.as_str(), *part)).unzip();
                let (points, running_pct) = (series.points, series.running_pct);
                row![
                    id,
                    &**source,
                    &**name,
                    &**scope,
                    kind.as_str(),
                    &**unit,
                    points,
                    series.value,
                    series.low,
                    series.high,
                    running_pct,
                    event,
                    part
                ]
            });
        bulk::insert(self.connection, "_counter_series", rows)?;
        runs::add_diagnostics(self.connection, self.run, &report.diagnostics, false)?;
        let sql = "SELECT id, counter FROM _counter_series WHERE id >= ?1 AND id < ?2 AND (source, counter) IN (
                     SELECT source, counter FROM _counter_series WHERE id BETWEEN ?2 AND ?3)";
        let ([first, last], mut select) = (ids(self.run), self.connection.prepare_cached(sql)?);
        for old in select.query_map([first, self.first_series, last], |row| row.try_into())?.collect::<Vec<_>>() {
            let (id, name): (i64, String) = old?;
            ensure!(replace, "the run has the counter {name} already; add --replace to replace it");
            self.connection.execute("DELETE FROM _counter_blocks WHERE series_id = ?", [id])?;
            self.connection.execute("DELETE FROM _counter_series WHERE id = ?", [id])?;
        }
        Ok(())
    }
}

/// Adds values that are of a whole run.
pub fn add_totals(connection: &Connection, run: RunId, totals: impl IntoIterator<Item = (Counter, f64)>) -> Result<()> {
    let writer = CounterWriter::new(connection, run)?;
    let mut builder = CounterBuilder::new("", |block| writer.write(&block));
    totals.into_iter().try_for_each(|(counter, value)| builder.total(counter, value))?;
    writer.finish(&builder.finish()?, 0, true)
}

type Count = (Counter, f64);

/// Each counter's name and, for a count, the counter with its sum.
pub fn counts(connection: &Connection, run: RunId) -> Result<Vec<(String, Option<Count>)>> {
    let sql = "SELECT source, counter, scope, kind, unit, value FROM _counter_series WHERE id BETWEEN ? AND ?";
    let mut select = connection.prepare_cached(sql)?;
    let rows = select.query_map(ids(run), |row| {
        let (source, name, scope, kind, unit, value): (_, String, _, String, _, _) = row.try_into()?;
        let count = Counter { source, name: name.clone(), scope, kind: Kind::Count, unit };
        Ok((name, (kind == Kind::Count.as_str()).then_some((count, value))))
    })?;
    Ok(rows.collect::<Result<_, _>>()?)
}

/// Gives `run` the counters of a run of another database, unless it has as many already.
pub fn copy(connection: &Connection, run: RunId, source: &Connection, source_run: RunId) -> Result<()> {
    let count = |connection: &Connection, run: RunId| -> Result<i64> {
        let mut select = connection.prepare_cached("SELECT count(*) FROM _counter_series WHERE id BETWEEN ? AND ?")?;
        Ok(select.query_row(ids(run), |row| row.get(0))?)
    };
    if count(source, source_run)? <= count(connection, run)? {
        return Ok(());
    }
    // Each table with its key, and how many of its first columns are ids.
    for (table, key, id_columns) in
        [("_counter_blocks", "series_id", 2), ("_counter_series", "id", 1), ("_counter_intervals", "id", 1)]
    {
        connection.execute(&format!("DELETE FROM {table} WHERE {key} BETWEEN ? AND ?"), ids(run))?;
        let mut select = source.prepare(&format!("SELECT * FROM {table} WHERE {key} BETWEEN ? AND ?"))?;
        let columns = select.column_count();
        let mut insert =
            connection.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(", ")))?;
        let mut rows = select.query(ids(source_run))?;
        while let Some(row) = rows.next()? {
            let cell = |column: usize| match row.get(column)? {
                Value::Integer(id) if column < id_columns => {
                    Ok(Value::Integer(ids(run)[0] + (id & i64::from(u32::MAX))))
                }
                value => rusqlite::Result::Ok(value),
            };
            insert
                .execute(rusqlite::params_from_iter((0..columns).map(cell).collect::<rusqlite::Result<Vec<_>>>()?))?;
        }
    }
    Ok(())
}
