//! Stores the weighted sum of runs as a new one.

mod counters;
mod plan;
mod sampled;

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::new_run::{Naming, Outcome, add_run};
use super::{CommitTexts, coverage};
use crate::model::Metadata;
use crate::store::coverage::read::FORMAT as GCOV;
use crate::store::runs::{self, Origin, RunId};
use crate::store::{Database, remove, texts};

/// A run to add, and what its weights are multiplied by.
struct Input<'a> {
    run: RunId,
    name: &'a str,
    factor: i64,
    meta: Metadata,
}

/// `inputs` are names of runs with their factors.
pub fn merge(database: &Database, inputs: &[(String, i64)], naming: &Naming) -> Result<Outcome> {
    ensure!(inputs.iter().any(|&(_, factor)| factor > 0), "at least one weight must be above 0");
    super::write(database, CommitTexts::LikeSource, |connection| {
        let origins = origins(connection, inputs)?;
        let digest = digest(&origins);
        // An input that the sum replaces keeps its name until it has been read.
        let replaced =
            naming.run.as_ref().filter(|name| naming.replace && inputs.iter().any(|(input, _)| input == *name));
        let provisional = replaced.map(|name| Naming { run: Some(format!("{name}\n{digest}")), ..naming.clone() });
        let outcome = add_run(connection, provisional.as_ref().unwrap_or(naming), "merge", &digest, |run| {
            fill(connection, run, &origins)?;
            let Some(name) = replaced else { return Ok(()) };
            remove::replaced_run(connection, name)?;
            runs::rename(connection, run, name)?;
            remove::unused_binaries(connection)
        })?;
        Ok(replaced.cloned().map_or(outcome, Outcome::Added))
    })
}

fn origins(connection: &Connection, inputs: &[(String, i64)]) -> Result<Vec<Origin>> {
    let origin = |(name, factor): &(String, i64)| match runs::find(connection, name)? {
        Some((_, digest)) => Ok(Origin { name: name.clone(), digest, factor: *factor }),
        None => bail!("no run named {name}"),
    };
    inputs.iter().map(origin).collect()
}

fn digest(origins: &[Origin]) -> String {
    texts::hash(origins.iter().map(|origin| format!("{}*{}", origin.factor, origin.digest)).join("+").as_bytes())
}

fn fill(connection: &Connection, run: RunId, origins: &[Origin]) -> Result<()> {
    let mut inputs = Vec::new();
    for Origin { name, factor, .. } in origins {
        let run = runs::id(connection, name)?;
        super::snapshot_of(connection).require_stacks(&[name.to_string()])?;
        inputs.push(Input { run, name, factor: *factor, meta: runs::metadata(connection, run)? });
    }
    if let Some((a, b)) = inputs.iter().tuple_windows().find(|(a, b)| a.holds() != b.holds()) {
        bail!("{} has {} and {} has {}, which cannot be added", a.name, a.holds(), b.name, b.holds());
    }
    runs::add_origins(connection, run, origins)?;
    if inputs.iter().all(|input| input.meta.format == GCOV) {
        coverage::merge(connection, run, &inputs.iter().map(|input| (input.run, input.factor)).collect_vec())
    } else {
        inputs.retain(|input| input.factor != 0);
        match inputs[0].meta.has_only_counters() {
            true => runs::set_metadata(connection, run, &plan::metadata(&inputs))?,
            false => sampled::fill(connection, run, &inputs)?,
        }
        counters::fill(connection, run, &inputs)
    }
}

impl Input<'_> {
    fn holds(&self) -> &'static str {
        match &self.meta {
            meta if meta.format == GCOV => "gcov's execution counts",
            meta if meta.has_only_counters() => "only counters",
            meta if meta.histogram => "a histogram without stacks",
            _ => "samples",
        }
    }
}
