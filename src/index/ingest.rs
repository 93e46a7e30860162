//! One profile becomes one run.

use anyhow::{Result, bail, ensure};
use rusqlite::Connection;

use super::{coverage, pool};
use crate::binary::sources::SourceFinder;
use crate::format::detect::Format;
use crate::import::input::Input;
use crate::store::runs::{self, RunId, RunIdentity};
use crate::store::{Database, remove};

const DIGEST_DIGITS_IN_NAME: usize = 12;

/// What the user says about a new run.
#[derive(Clone, Debug, Default)]
pub struct Naming {
    pub run: Option<String>,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub labels: Vec<(String, String)>,
    pub replace: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Added(String),
    AlreadyThere(String),
}

pub fn ingest(database: &Database, input: &Input, naming: &Naming, sources: &SourceFinder) -> Result<Vec<Outcome>> {
    if input.format == Format::Database {
        return pool::ingest(database, input, naming);
    }
    let outcome = add_run(database, naming, &input.stem, &input.digest, |connection, run| match input.format {
        Format::Gcov => coverage::ingest(connection, run, input, sources),
        _ => bail!("not built yet"),
    })?;
    Ok(vec![outcome])
}

/// Names a run and has `fill` write it, all in one transaction.
pub fn add_run(
    database: &Database,
    naming: &Naming,
    stem: &str,
    digest: &str,
    fill: impl FnOnce(&Connection, RunId) -> Result<()>,
) -> Result<Outcome> {
    let name = naming.run.clone().unwrap_or_else(|| format!("{stem}-{}", &digest[..DIGEST_DIGITS_IN_NAME]));
    ensure!(!name.trim().is_empty(), "a run's name cannot be empty");
    database.write(|connection| {
        let taken = runs::find(connection, &name)?;
        match &taken {
            Some((old, _)) if naming.replace => remove::run(connection, *old)?,
            Some((_, stored)) if naming.run.is_none() && stored == digest => return Ok(Outcome::AlreadyThere(name)),
            Some(_) => bail!("a run named {name} is there already; choose another --run, or add --replace"),
            None => {}
        }
        let identity = RunIdentity {
            name: name.clone(),
            digest: digest.to_owned(),
            commit: naming.commit.clone(),
            branch: naming.branch.clone(),
            labels: naming.labels.clone(),
        };
        fill(connection, runs::insert(connection, &identity)?)?;
        if taken.is_some() {
            remove::unused_binaries(connection)?;
        }
        Ok(Outcome::Added(name))
    })
}
