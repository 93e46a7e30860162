//! Adds, replaces, thins and removes runs.

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::fingerprint::Fingerprint;
use super::{Change, Options, Outcome, text};
use crate::engine::member::Member;
use crate::export::rows::ExportedRun;
use crate::snapshot::Snapshot;
use crate::store::catalog;
use crate::store::identity::RunKey;

/// A run's name belongs to another. It is no reason to stop exporting the other runs.
#[derive(Debug)]
pub struct NameTaken(String);

impl std::fmt::Display for NameTaken {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

/// It remembers `thin` and `rm`, so that the next export from a database that still has the run does not undo them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct State {
    fingerprint: Fingerprint,
    is_thinned: bool,
    removed: Option<RunKey>,
}

impl Change<'_> {
    /// `None` if no run has the name.
    pub(super) fn key_of(&mut self, run: &str) -> Result<Option<RunKey>> {
        let runs = catalog::relation("runs")?;
        Ok(self.store.rows(&Member::Run(run.to_owned()), runs)?.first().map(|row| {
            let [digest, commit, branch, benchmark, host] =
                ["digest", "commit_sha", "branch", "benchmark", "host"].map(|column| text(runs, row, column));
            RunKey { digest: digest.unwrap_or_default(), commit, branch, benchmark, host }
        }))
    }

    pub(super) fn export_run(
        &mut self,
        source: &Snapshot<'_>,
        exported: &ExportedRun,
        fingerprint: &Fingerprint,
        options: &Options,
    ) -> Result<Outcome> {
        let run = &exported.run;
        let (ours, theirs) = (RunKey::of(source.connection(), run)?, self.key_of(run)?);
        let state: State = self.state(&Member::Run(run.clone()))?.unwrap_or_default();
        let is_named = options.named_runs.contains(run);
        if state.removed.as_ref() == Some(&ours) && !is_named {
            return Ok(Outcome::Removed);
        }
        if let Some(theirs) = theirs.as_ref().filter(|_| !options.replace) {
            if let Some(other) = ours.difference(theirs) {
                bail!(NameTaken(format!("{other} is there under this name; add --replace to replace it")));
            }
            if state.fingerprint.filters != fingerprint.filters {
                let filters = state.fingerprint.filters.as_deref().unwrap_or("no filter");
                bail!(NameTaken(format!("this run is there with other filters ({filters})")));
            }
        }
        self.add_texts(source, run, options.source_files)?;

        let is_same_run = theirs.as_ref() == Some(&ours);
        let stays_thin = is_same_run && state.is_thinned && !is_named;
        let had_samples = theirs.is_some() && self.store.has_samples(run)?;
        let has_samples = source.exists("SELECT 1 FROM stacks WHERE run = ?", [run])?;
        let with_samples = !stays_thin && (options.with_samples || had_samples || self.store.always_takes_samples());
        let adds_samples = with_samples && has_samples && !had_samples;
        if is_same_run && fingerprint.has_rows_of(&state.fingerprint) && !adds_samples {
            return Ok(Outcome::Unchanged);
        }
        self.merge_binaries(source, exported)?;
        let is_outranked = state.fingerprint.evidence > fingerprint.evidence || had_samples && !has_samples;
        if is_same_run && is_outranked && !options.replace {
            return Ok(Outcome::Outranked);
        }

        if let Some(theirs) = &theirs {
            self.release(run, theirs)?;
            if !is_same_run {
                self.remove_comparisons_of(run, &theirs.digest)?;
            }
        }
        self.touch(run, &ours);
        let state = State { fingerprint: fingerprint.clone(), is_thinned: stays_thin, removed: None };
        self.store.put_run(source, exported, with_samples, serde_json::to_string(&state)?)?;
        if stays_thin {
            self.store.thin(run)?;
        }
        Ok(if theirs.is_some() { Outcome::Replaced } else { Outcome::Added })
    }

    pub(super) fn remove_run(&mut self, run: &str) -> Result<()> {
        let removed = self.key_of(run)?;
        removed.iter().try_for_each(|key| self.release(run, key))?;
        let state = serde_json::to_string(&State { removed, ..State::default() })?;
        self.store.remove(&Member::Run(run.to_owned()), Some(state))
    }

    pub(super) fn thin_run(&mut self, run: &str) -> Result<()> {
        let member = Member::Run(run.to_owned());
        let state = State { is_thinned: true, ..self.state(&member)?.unwrap_or_default() };
        self.store.put(&member, Vec::new(), Some(serde_json::to_string(&state)?))?;
        self.store.thin(run)
    }

    /// Notes what must be looked at again once a run's rows are gone.
    fn release(&mut self, run: &str, key: &RunKey) -> Result<()> {
        let uses = catalog::relation("run_modules")?;
        let rows = self.store.rows(&Member::Run(run.to_owned()), uses)?;
        self.released_binaries
            .get_or_insert_default()
            .extend(rows.iter().filter_map(|row| text(uses, row, "build_id")));
        self.touch(run, key);
        self.touched.has_removals |= key.commit.is_some();
        Ok(())
    }

    fn touch(&mut self, run: &str, key: &RunKey) {
        if key.commit.is_some() {
            self.touched.benchmarks.insert(key.benchmark.clone());
            self.touched.runs.insert(run.to_owned());
        }
    }
}
