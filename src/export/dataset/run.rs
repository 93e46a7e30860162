//! One run's files, and the claim that says which recording they are of.

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::until_undisturbed;
use crate::engine::datafusion::{Dataset, Found, Staged, layout, parquet};
use crate::export::fingerprint::Fingerprint;
use crate::export::rows::ExportedRun;
use crate::export::sharing::Outcome;
use crate::snapshot::Snapshot;
use crate::store::catalog::{self, Owner, Relation};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Claim {
    run: String,
    #[serde(flatten)]
    fingerprint: Fingerprint,
    /// Whether all of the files are of this content.
    whole: bool,
    /// Whether `function_history` has taken it in.
    #[serde(default)]
    in_history: bool,
}

pub struct Run<'a> {
    snapshot: &'a Snapshot<'a>,
    dataset: &'a Dataset,
    exported: &'a ExportedRun,
    path: String,
    claim: Claim,
    /// Whether it takes the place of any run of its name.
    replaces: bool,
}

impl<'a> Run<'a> {
    pub fn new(
        snapshot: &'a Snapshot<'a>,
        dataset: &'a Dataset,
        exported: &'a ExportedRun,
        filters: Option<&str>,
        replaces: bool,
    ) -> Result<Self> {
        let fingerprint = Fingerprint::of(snapshot, exported, filters)?;
        let claim = Claim { run: exported.run.clone(), fingerprint, whole: false, in_history: false };
        Ok(Self { snapshot, dataset, exported, path: layout::claim_file(&exported.run), claim, replaces })
    }

    /// Whether the dataset has these very rows. It fails if the name is another run's.
    pub fn is_there(&self) -> Result<bool> {
        let theirs = self.dataset.read(&self.path)?.map(|found| self.compatible_claim(&found.bytes)).transpose()?;
        Ok(theirs.is_some_and(|theirs| self.is_same(&theirs)) && self.dataset.has(&self.last_file())?)
    }

    fn is_same(&self, theirs: &Claim) -> bool {
        theirs.whole && theirs.fingerprint.has_rows_of(&self.claim.fingerprint)
    }

    fn compatible_claim(&self, bytes: &[u8]) -> Result<Claim> {
        let theirs: Claim = serde_json::from_slice(bytes).with_context(|| self.path.clone())?;
        if !self.replaces {
            self.claim.fingerprint.ensure_same_run(&theirs.fingerprint, "the dataset")?;
        }
        Ok(theirs)
    }

    fn is_outranked_by(&self, theirs: &Claim) -> Result<bool> {
        let loses_stacks = self.snapshot.require_stacks(std::slice::from_ref(&self.claim.run)).is_err()
            && self.dataset.has(&layout::rows_file("samples", &self.claim.run))?;
        Ok(!self.replaces && (theirs.fingerprint.evidence > self.claim.fingerprint.evidence || loses_stacks))
    }

    /// If the claim changed while the files were written, they may now be a mix, and are all written again.
    pub fn write(&self) -> Result<Outcome> {
        let mut has_written = None;
        until_undisturbed(|| {
            let found = self.dataset.read(&self.path)?;
            let theirs = found.as_ref().map(|found| self.compatible_claim(&found.bytes)).transpose()?;
            if let Some(theirs) = theirs.as_ref().filter(|theirs| theirs.whole) {
                if self.is_same(theirs) && self.dataset.has(&self.last_file())? {
                    return Ok(Some(has_written.unwrap_or(Outcome::Unchanged)));
                }
                if has_written.is_none() && self.is_outranked_by(theirs)? {
                    return Ok(Some(Outcome::Outranked));
                }
            }
            let files = self.stage()?;
            let is_new = !self.dataset.has(&self.last_file())?;
            if !self.dataset.swap(&self.path, found.as_ref(), serde_json::to_vec(&self.claim)?)? {
                return Ok(None);
            }
            let outcome = *has_written.get_or_insert(if is_new { Outcome::Added } else { Outcome::Replaced });
            for (path, file) in files {
                match file {
                    Some(file) => self.dataset.publish(file, &path)?,
                    None if !is_new || theirs.is_some() => self.dataset.remove(&path)?,
                    None => {}
                }
            }
            Ok(self.finish()?.then_some(outcome))
        })
    }

    fn finish(&self) -> Result<bool> {
        let Some(found) = self.dataset.read(&self.path)? else { return Ok(false) };
        let whole = serde_json::to_vec(&Claim { whole: true, ..self.claim.clone() })?;
        Ok(self.compatible_claim(&found.bytes)? == self.claim && self.dataset.swap(&self.path, Some(&found), whole)?)
    }

    fn last_file(&self) -> String {
        layout::rows_file(layout::RUNS, &self.claim.run)
    }

    /// Each relation's path and, if it has rows, its file.
    fn stage(&self) -> Result<Vec<(String, Option<Staged>)>> {
        let stage = |relation: &'static Relation| {
            let mut file = self.dataset.stage()?;
            let source = self.claim.fingerprint.filters.as_ref().map(|_| self.exported.source(relation));
            let rows = parquet::write_run(
                self.snapshot.connection(),
                relation,
                &self.claim.run,
                source.as_deref(),
                &mut file,
            )?;
            Ok((layout::rows_file(relation.name, &self.claim.run), (rows > 0).then_some(file)))
        };
        relations().map(stage).collect()
    }
}

/// Those that hold a run's rows. `runs` is the last.
pub fn relations() -> impl Iterator<Item = &'static Relation> {
    catalog::owned_by(&[Owner::Run, Owner::Stack]).sorted_by_key(|relation| relation.name == layout::RUNS)
}

pub fn release_name(dataset: &Dataset, run: &str) -> Result<()> {
    dataset.remove(&layout::claim_file(run))
}

/// A run's claim as it was before the history was brought up to date.
pub struct Unrecorded {
    found: Found,
    claim: Claim,
}

impl Unrecorded {
    /// `None` if the history has the run already, or the dataset lacks it.
    pub fn find(dataset: &Dataset, run: &str) -> Result<Option<Self>> {
        let Some(found) = dataset.read(&layout::claim_file(run))? else { return Ok(None) };
        let claim: Claim = serde_json::from_slice(&found.bytes)?;
        Ok((claim.whole && !claim.in_history).then_some(Self { found, claim }))
    }

    /// Says that the history has the run, unless another exporter has changed it since.
    pub fn mark_as_recorded(self, dataset: &Dataset) -> Result<()> {
        let (path, claim) = (layout::claim_file(&self.claim.run), Claim { in_history: true, ..self.claim });
        dataset.swap(&path, Some(&self.found), serde_json::to_vec(&claim)?).map(drop)
    }
}
