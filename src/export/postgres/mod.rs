//! Publishes runs to a PostgreSQL schema, beside other publishers.
//!
//! A run is one transaction. It locks its own name and then its binaries in the order of their keys, so that no two
//! jobs wait for each other.

mod binary;
mod comparison;
mod copy;
mod history;
mod ledger;
mod tables;

use anyhow::Result;
use ledger::Kind;
use postgres::Client;

use super::fingerprint::Fingerprint;
use super::rows::{self, ExportedRun};
use super::sharing::{Options, Outcome, SharedStore};
use crate::compare::history::commits;
use crate::engine::postgres::{SAMPLE_RELATIONS, Server, Session, explain};
use crate::model::{Map, Set, interrupt};
use crate::snapshot::Snapshot;
use crate::store::catalog::Owner;

pub struct Publisher<'a> {
    session: Session,
    server: Server,
    source: Source<'a>,
    /// The runs that the server had at the start. It spares asking about each.
    published: Map<String, Published>,
}

/// Our side of the export.
struct Source<'a> {
    snapshot: &'a Snapshot<'a>,
    options: Options,
    has_sample_tables: bool,
    merged_binaries: Set<String>,
}

/// A run as the server has it.
struct Published {
    fingerprint: Fingerprint,
    has_samples: bool,
}

impl<'a> Publisher<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, server: Server, options: Options) -> Result<Self> {
        let mut session = Session::open(&server, &interrupt::cancellation())?;
        let has_sample_tables =
            tables::prepare(&mut session.client, &server.schema, options.with_samples).map_err(explain)?;
        let source = Source { snapshot, options, has_sample_tables, merged_binaries: Set::default() };
        let published = source.published(&mut session.client, None).map_err(explain)?;
        Ok(Self { session, server, source, published })
    }
}

impl SharedStore for Publisher<'_> {
    fn export(&mut self, exported: &ExportedRun) -> Result<Outcome> {
        let source = &mut self.source;
        let ours = Fingerprint::of(source.snapshot, exported, source.options.filters.as_deref())?;
        if let Some(outcome) = source.settled(exported, &ours, self.published.get(&exported.run))? {
            return Ok(outcome);
        }
        ledger::in_transaction(&mut self.session.client, |client| source.write(client, exported, &ours))
            .map_err(explain)
    }

    fn finish(mut self, runs: &[ExportedRun]) -> Result<()> {
        let (client, snapshot) = (&mut self.session.client, self.source.snapshot);
        comparison::publish(client, snapshot, &rows::comparisons(snapshot, runs)?).map_err(explain)?;
        let known = commits::arranged(snapshot, false)?;
        ledger::in_transaction(client, |client| history::update(client, &self.server, &known)).map_err(explain)
    }
}

impl Source<'_> {
    /// Of one run, or of all.
    fn published(&self, client: &mut Client, run: Option<&str>) -> Result<Map<String, Published>> {
        let has_samples =
            if self.has_sample_tables { "EXISTS (SELECT FROM stacks s WHERE s.run = r.run)" } else { "false" };
        let sql = format!(
            "SELECT run, state, {has_samples} FROM runs r JOIN _published ON kind = 'run' AND name = run
             WHERE state IS NOT NULL AND ($1::text IS NULL OR run = $1)"
        );
        let read = |row: &postgres::Row| {
            Ok((row.get(0), Published { fingerprint: serde_json::from_str(row.get(1))?, has_samples: row.get(2) }))
        };
        client.query(&sql, &[&run])?.iter().map(read).collect()
    }

    /// The outcome, if there is nothing to write.
    fn settled(
        &self,
        exported: &ExportedRun,
        ours: &Fingerprint,
        theirs: Option<&Published>,
    ) -> Result<Option<Outcome>> {
        let (Some(theirs), Options { replace, with_samples, .. }) = (theirs, &self.options) else { return Ok(None) };
        if !replace {
            ours.ensure_same_run(&theirs.fingerprint, "the server")?;
        }
        let has_samples = self.snapshot.exists("SELECT 1 FROM stacks WHERE run = ?", [&exported.run])?;
        let adds_samples = *with_samples && has_samples && !theirs.has_samples;
        if ours.has_rows_of(&theirs.fingerprint) && !adds_samples {
            return Ok(Some(Outcome::Unchanged));
        }
        let is_outranked = theirs.fingerprint.evidence > ours.evidence || theirs.has_samples && !has_samples;
        Ok((is_outranked && !replace).then_some(Outcome::Outranked))
    }

    fn write(&mut self, client: &mut Client, exported: &ExportedRun, ours: &Fingerprint) -> Result<Outcome> {
        let run = &exported.run;
        ledger::lock(client, Kind::Run, run)?;
        let theirs = self.published(client, Some(run))?.remove(run);
        if let Some(outcome) = self.settled(exported, ours, theirs.as_ref())? {
            return Ok(outcome);
        }
        for key in rows::binaries(self.snapshot, std::slice::from_ref(exported))? {
            if self.merged_binaries.insert(key.clone()) {
                binary::merge(client, self.snapshot, &key)?;
            }
        }
        history::mark_as_pending(client, run)?;
        client.execute("DELETE FROM runs WHERE run = $1", &[run])?;
        let with_samples = self.options.with_samples || theirs.as_ref().is_some_and(|theirs| theirs.has_samples);
        for relation in tables::in_order(&[Owner::Run, Owner::Stack]) {
            if with_samples || !SAMPLE_RELATIONS.contains(&relation.name) {
                copy::stream(client, relation, run, |sink| exported.stream(self.snapshot, relation, sink))?;
            }
        }
        history::mark_as_pending(client, run)?;
        ledger::record(client, Kind::Run, run, Some(&serde_json::to_string(ours)?))?;
        Ok(if theirs.is_some() { Outcome::Replaced } else { Outcome::Added })
    }
}
