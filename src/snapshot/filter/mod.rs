//! Shows stored runs as sample filters leave them, without changing the file.
//!
//! A run is loaded as a profile, sifted, and written to temporary tables by the code that ingests one.

mod frames;
mod losses;
mod options;
mod restore;
mod rules;
mod sieve;
mod stage;
mod times;

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use rusqlite::Connection;

pub use options::Filters;
use rules::{Choice, Filter, LabelTest, Pattern, number_range};
use times::TimeFile;
pub use times::time_range;

use super::{Handle, Snapshot};
use crate::model::{Diagnostic, DiagnosticKind, Profile};
use crate::store::profile::{self, SampleWriter, StoredRun};
use crate::store::runs::{self, RunId};
use crate::store::shadow::Shadow;
use crate::store::{Database, facts};
use crate::symbolize::costs;

/// The label of a filtered run, which holds the filters in words. With it, no export passes for the whole run.
pub const FILTERS: &str = "filters";

/// A run with no samples left.
struct EmptiedRun {
    run: String,
    why: String,
}

impl Snapshot<'_> {
    /// Makes the snapshot show these runs alone, filtered. `words` describe the filter.
    fn filter(&self, names: &[String], filter: &Filter, words: &str) -> Result<Vec<EmptiedRun>> {
        let Handle::Own(database) = &self.handle else { bail!("a writer's runs cannot be filtered") };
        self.require_stacks(names)?;
        let target = database.connection();
        if let Some(mirror) = &self.mirror {
            restore::runs(self, mirror, names)?;
        }
        let ids: Vec<RunId> = names.iter().map(|name| runs::id(target, name)).try_collect()?;
        let mut shadow = Shadow::new(target, &ids, filter.removes_frames())?;
        // The stored runs are now hidden from `target`. Its read lock keeps the file as it is for this connection too.
        let source = Snapshot::begin(Database::open(database.path())?, None, self.cancellation.clone())?;
        let mut emptied = Vec::new();
        for (name, run) in names.iter().zip(ids) {
            shadow.begin_run(run, (FILTERS, words))?;
            let why = copy_filtered(source.connection(), target, run, filter, words)
                .with_context(|| format!("run {name}"))?;
            emptied.extend(why.map(|why| EmptiedRun { run: name.clone(), why }));
        }
        Ok(emptied)
    }
}

/// Returns why no samples are left, if so.
fn copy_filtered(
    source: &Connection,
    target: &Connection,
    run: RunId,
    filter: &Filter,
    words: &str,
) -> Result<Option<String>> {
    let mut stored = profile::load(source, run)?;
    filter.ensure_answerable(&stored.profile)?;
    let ranges = runs::ranges(source, run)?;
    let mut sifted = sieve::sift(filter, &stored, |visit| profile::for_each_sample(source, &ranges, visit))?;
    let why = sifted.profile.stacks.is_empty().then(|| sifted.losses.explain(filter, &stored));
    let left_out = samples_in(&stored.profile) - samples_in(&sifted.profile);
    sifted.profile.diagnostics.extend((left_out > 0).then(|| Diagnostic {
        kind: DiagnosticKind::DroppedSamples,
        module: None,
        count: left_out,
        message: format!("left out by the filters ({words})"),
    }));

    let mut writer = SampleWriter::new(target, run)?;
    sifted.samples.iter().try_for_each(|batch| writer.write(batch))?;
    writer.finish(&sifted.profile)?;
    profile::save_recorded(target, run, &sifted.profile)?;
    if filter.removes_frames() {
        frames::remove_from_places(filter, &mut stored.resolved);
        save_places(target, &stored)?;
    }
    let scope = profile::epm_scope(source, run)?;
    costs::save_stacks_and_costs(target, run, &sifted.profile, &stored.resolved, &stored.modules, scope)?;
    Ok(why)
}

fn save_places(target: &Connection, stored: &StoredRun) -> Result<()> {
    let by_binary = stored.resolved.places.iter().copied().sorted_unstable().into_group_map();
    by_binary
        .into_iter()
        .try_for_each(|(binary, places)| facts::replace_places(target, &stored.resolved.binaries[binary], places))
}

fn samples_in(profile: &Profile) -> i64 {
    profile.stack_costs.iter().map(|cost| cost.samples).sum()
}
