//! A run's own row: its name, its labels, and the ranges of the large tables that are its.

use std::ops::Range;

use anyhow::{Context, Result};
use rusqlite::{Connection, OptionalExtension, params};

use super::bulk::{self, row};
use crate::model::{Diagnostic, Metadata, Timing, benchmark_of, iso_time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RunId(pub i64);

/// What the user says about a run.
#[derive(Clone, Debug, Default)]
pub struct RunIdentity {
    pub name: String,
    pub digest: String,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub labels: Vec<(String, String)>,
}

/// The ids of a run's rows. An index in its profile is an offset into the matching range.
#[derive(Clone, Debug)]
pub struct RunRanges {
    pub sample_batches: Range<i64>,
    pub stacks: Range<i64>,
    pub chains: Range<i64>,
    pub tasks: Range<i64>,
}

/// The id and digest of the run with this name.
pub fn find(connection: &Connection, name: &str) -> Result<Option<(RunId, String)>> {
    let read = |row: &rusqlite::Row<'_>| Ok((RunId(row.get(0)?), row.get(1)?));
    Ok(connection.query_row("SELECT id, digest FROM _runs WHERE name = ?", [name], read).optional()?)
}

/// The names of the runs of one recording, oldest first.
pub fn names_with_digest(connection: &Connection, digest: &str) -> Result<Vec<String>> {
    let mut select = connection.prepare_cached("SELECT name FROM _runs WHERE digest = ? ORDER BY id")?;
    Ok(select.query_map([digest], |row| row.get(0))?.collect::<Result<_, _>>()?)
}

pub fn labels(connection: &Connection, run: RunId) -> Result<Vec<(String, String)>> {
    let mut select = connection.prepare_cached("SELECT key, value FROM _labels WHERE run_id = ?")?;
    Ok(select.query_map([run.0], |row| row.try_into())?.collect::<Result<_, _>>()?)
}

/// Every run's name, in the order of their ids.
pub fn names(connection: &Connection) -> Result<Vec<String>> {
    Ok(connection
        .prepare("SELECT name FROM _runs ORDER BY id")?
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?)
}

pub fn id(connection: &Connection, name: &str) -> Result<RunId> {
    Ok(find(connection, name)?.with_context(|| format!("no run named {name}"))?.0)
}

/// Adds a run whose ranges are empty, and start where the tables end.
pub fn insert(connection: &Connection, identity: &RunIdentity) -> Result<RunId> {
    connection.execute(
        "INSERT INTO _runs (name, digest, commit_sha, branch, ingested_at, format, partial, histogram, epm_scope,
           first_sample, last_sample, first_stack, last_stack, first_chain, last_chain, first_task, last_task)
         SELECT ?, ?, ?, ?, ?, '', 0, 0, 'hot', s + 1, s, k + 1, k, c + 1, c, t + 1, t FROM (SELECT
           (SELECT coalesce(max(id), 0) FROM _sample_batches) AS s, (SELECT coalesce(max(id), 0) FROM _stacks) AS k,
           (SELECT coalesce(max(chain_id), 0) FROM _links) AS c, (SELECT coalesce(max(id), 0) FROM _tasks) AS t)",
        params![identity.name, identity.digest, identity.commit, identity.branch, time_of_ingest(connection)?],
    )?;
    let run = RunId(connection.last_insert_rowid());
    add_labels(connection, run, &identity.labels)?;
    Ok(run)
}

pub fn add_labels(connection: &Connection, run: RunId, labels: &[(String, String)]) -> Result<()> {
    bulk::replace(connection, "_labels", labels.iter().map(|(key, value)| row![run.0, key.as_str(), value.as_str()]))
}

/// Now, unless another run has this millisecond already: runs are ordered by this time, in datasets too.
fn time_of_ingest(connection: &Connection) -> Result<String> {
    let mut is_taken = connection.prepare_cached("SELECT 1 FROM _runs WHERE ingested_at = ?")?;
    loop {
        let now = iso_time(jiff::Timestamp::now());
        if !is_taken.exists([&now])? {
            return Ok(now);
        }
    }
}

pub fn rename(connection: &Connection, run: RunId, name: &str) -> Result<()> {
    connection.execute("UPDATE _runs SET name = ? WHERE id = ?", (name, run.0))?;
    Ok(())
}

pub fn set_metadata(connection: &Connection, run: RunId, meta: &Metadata) -> Result<()> {
    connection.execute(
        "UPDATE _runs SET format = ?, recorded_at = ?, host = ?, arch = ?, command = ?, partial = ?, clock = ?,
           start_ns = ?, histogram = ? WHERE id = ?",
        params![
            meta.format,
            meta.recorded_at.map(iso_time),
            meta.host,
            meta.arch,
            meta.command,
            meta.partial,
            meta.clock,
            meta.start_ns.map(u64::cast_signed),
            meta.histogram,
            run.0
        ],
    )?;
    set_facts(connection, run, meta)
}

fn set_facts(connection: &Connection, run: RunId, meta: &Metadata) -> Result<()> {
    let benchmark = meta.benchmark.clone().or_else(|| benchmark_of(meta.command.as_deref()?));
    let Timing { duration_ns, blocked_ns, preempted_ns, cpu_ns } = meta.timing;
    let mut insert =
        connection.prepare_cached("INSERT OR REPLACE INTO _run_facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let Metadata { is_thinned, given_host, no_source, recorder, .. } = meta;
    insert.execute((
        run.0,
        benchmark,
        duration_ns,
        blocked_ns,
        preempted_ns,
        cpu_ns,
        is_thinned,
        given_host,
        no_source,
        recorder,
    ))?;
    Ok(())
}

/// Marks a run as one that shows no source text.
pub fn hide_source(connection: &Connection, run: RunId) -> Result<()> {
    connection.execute("UPDATE _run_facts SET no_source = 1 WHERE run_id = ?", [run.0])?;
    Ok(())
}

pub fn metadata(connection: &Connection, run: RunId) -> Result<Metadata> {
    let sql =
        "SELECT format, recorded_at, host, arch, command, partial, clock, start_ns, histogram, benchmark, duration_ns,
           blocked_ns, preempted_ns, cpu_ns, thinned IS 1, given_host, no_source IS 1, recorder
         FROM _runs LEFT JOIN _run_facts ON run_id = id WHERE id = ?";
    Ok(connection.query_row(sql, [run.0], |row| {
        Ok(Metadata {
            format: row.get(0)?,
            recorded_at: row.get::<_, Option<String>>(1)?.and_then(|text| text.parse().ok()),
            host: row.get(2)?,
            arch: row.get(3)?,
            command: row.get(4)?,
            partial: row.get(5)?,
            clock: row.get(6)?,
            start_ns: row.get::<_, Option<i64>>(7)?.map(i64::cast_unsigned),
            histogram: row.get(8)?,
            is_thinned: row.get(14)?,
            given_host: row.get(15)?,
            recorder: row.get(17)?,
            no_source: row.get(16)?,
            benchmark: row.get(9)?,
            timing: Timing {
                duration_ns: row.get(10)?,
                blocked_ns: row.get(11)?,
                preempted_ns: row.get(12)?,
                cpu_ns: row.get(13)?,
            },
        })
    })?)
}

pub fn ranges(connection: &Connection, run: RunId) -> Result<RunRanges> {
    let sql =
        "SELECT first_sample, last_sample, first_stack, last_stack, first_chain, last_chain, first_task, last_task
               FROM _runs WHERE id = ?";
    Ok(connection.query_row(sql, [run.0], |row| {
        let range = |at: usize| -> rusqlite::Result<Range<i64>> { Ok(row.get(at)?..row.get::<_, i64>(at + 1)? + 1) };
        Ok(RunRanges { sample_batches: range(0)?, stacks: range(2)?, chains: range(4)?, tasks: range(6)? })
    })?)
}

pub fn set_ranges(connection: &Connection, run: RunId, ranges: &RunRanges) -> Result<()> {
    let RunRanges { sample_batches, stacks, chains, tasks } = ranges;
    let bounds = [sample_batches, stacks, chains, tasks].into_iter().flat_map(|range| [range.start, range.end - 1]);
    connection.execute(
        "UPDATE _runs SET first_sample = ?, last_sample = ?, first_stack = ?, last_stack = ?,
           first_chain = ?, last_chain = ?, first_task = ?, last_task = ? WHERE id = ?",
        rusqlite::params_from_iter(bounds.chain([run.0])),
    )?;
    Ok(())
}

/// Empties a run's range of chains if another run has it too, so that they outlive the run's stacks.
pub fn leave_shared_chains(connection: &Connection, run: RunId) -> Result<()> {
    let sql = "UPDATE _runs AS r SET first_chain = 1, last_chain = 0 WHERE id = ? AND EXISTS (
                 SELECT 1 FROM _runs WHERE id <> r.id AND first_chain = r.first_chain AND last_chain = r.last_chain)";
    Ok(connection.prepare_cached(sql)?.execute([run.0]).map(drop)?)
}

/// `derived` marks those that follow from the binaries at hand rather than from the recording.
pub fn add_diagnostics(connection: &Connection, run: RunId, diagnostics: &[Diagnostic], derived: bool) -> Result<()> {
    let kinds: Vec<String> = diagnostics.iter().map(|diagnostic| diagnostic.kind.name()).collect();
    let rows = diagnostics.iter().zip(&kinds).map(|(found, kind)| {
        row![run.0, kind.as_str(), found.module.as_deref(), found.count, found.message.as_str(), derived]
    });
    bulk::insert(connection, "_diagnostics", rows)
}

/// One input of a merged run.
pub struct Origin {
    pub name: String,
    pub digest: String,
    pub factor: i64,
}

pub fn add_origins(connection: &Connection, run: RunId, origins: &[Origin]) -> Result<()> {
    let rows = origins.iter().enumerate();
    let rows = rows
        .map(|(position, origin)| row![run.0, position, origin.name.as_str(), origin.digest.as_str(), origin.factor]);
    bulk::insert(connection, "_origins", rows)
}
