//! What makes two runs the same run, and two comparisons the same comparison.
//!
//! The database, pooling, datasets and PostgreSQL all decide it here. Each of them keeps one run under a name. A run
//! that arrives under that name with the same key is the same run, and may bring more labels, counters or debug
//! information. One with another key is refused, unless the user asks for a replacement.

use anyhow::Result;
use rusqlite::{Connection, Row};
use serde::{Deserialize, Serialize};

use super::texts;

const HASH_DIGITS_IN_NAME: usize = 12;

/// A run is a recording of one benchmark, at one commit of a branch, on one machine. The recording's bytes alone do
/// not tell runs apart, because exact counts repeat from commit to commit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunKey {
    pub digest: String,
    pub commit: Option<String>,
    pub branch: Option<String>,
    pub benchmark: Option<String>,
    pub host: Option<String>,
}

/// Reads [`RunKey::COLUMNS`].
impl TryFrom<&Row<'_>> for RunKey {
    type Error = rusqlite::Error;

    fn try_from(row: &Row<'_>) -> rusqlite::Result<Self> {
        let (digest, commit, branch, benchmark, host) = row.try_into()?;
        Ok(Self { digest, commit, branch, benchmark, host })
    }
}

impl RunKey {
    /// The columns of `runs` that hold a key.
    pub const COLUMNS: &str = "digest, commit_sha, branch, benchmark, host";

    pub fn of(connection: &Connection, run: &str) -> Result<Self> {
        let mut select = connection.prepare_cached(&format!("SELECT {} FROM runs WHERE run = ?", Self::COLUMNS))?;
        Ok(select.query_row([run], |row| row.try_into())?)
    }

    fn description(&self) -> [(&'static str, &Option<String>); 4] {
        [("commit", &self.commit), ("branch", &self.branch), ("benchmark", &self.benchmark), ("host", &self.host)]
    }

    /// What `other` is, in words that set it apart from this run: "a different recording", or "a run of commit abc".
    /// `None` if they are the same run.
    pub fn difference(&self, other: &Self) -> Option<String> {
        if self.digest != other.digest {
            return Some("a different recording".to_owned());
        }
        let mut pairs = self.description().into_iter().zip(other.description());
        Some(match pairs.find(|(ours, theirs)| ours != theirs)?.1 {
            (field, Some(value)) => format!("a run of {field} {value}"),
            (field, None) => format!("a run with no {field}"),
        })
    }

    /// Whether a stored run is the one that this key describes in part, as a user's flags do.
    pub fn describes(&self, stored: &Self) -> bool {
        let mut pairs = self.description().into_iter().zip(stored.description());
        self.digest == stored.digest && pairs.all(|(given, stored)| given.1.is_none() || given == stored)
    }

    /// The name of a run that the user did not name. The key holds only what the user said, and `labels` are theirs too.
    /// Jobs that know nothing of each other thus give one run the same name, and different runs different ones.
    pub fn default_name(&self, stem: &str, labels: &[(String, String)]) -> String {
        let is_described = self.description().iter().any(|(_, value)| value.is_some()) || !labels.is_empty();
        let mut labels = labels.to_vec();
        labels.sort();
        let description = serde_json::json!([self.digest, self.commit, self.branch, self.benchmark, self.host, labels]);
        let hash = if is_described { texts::hash(description.to_string().as_bytes()) } else { self.digest.clone() };
        format!("{stem}-{}", &hash[..HASH_DIGITS_IN_NAME])
    }
}

/// The stem of a name that has the form of [`RunKey::default_name`].
pub fn stem_of_default_name(name: &str) -> Option<&str> {
    let (stem, hash) = name.rsplit_once('-')?;
    (hash.len() == HASH_DIGITS_IN_NAME && hash.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(stem)
}

/// A comparison is one of a name, a benchmark and a testbed. Storing one never touches another of its name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ComparisonKey {
    pub name: String,
    pub benchmark: Option<String>,
    pub testbed: Option<String>,
}

/// Reads the columns `comparison, benchmark, testbed`, which every relation of a comparison has.
impl TryFrom<&Row<'_>> for ComparisonKey {
    type Error = rusqlite::Error;

    fn try_from(row: &Row<'_>) -> rusqlite::Result<Self> {
        Ok(Self { name: row.get(0)?, benchmark: row.get(1)?, testbed: row.get(2)? })
    }
}

impl ComparisonKey {
    /// SQLite's condition for its rows, which takes [`Self::parameters`].
    pub const CONDITION: &str = "comparison = ? AND benchmark IS ? AND testbed IS ?";

    pub fn parameters(&self) -> (&str, Option<&str>, Option<&str>) {
        (&self.name, self.benchmark.as_deref(), self.testbed.as_deref())
    }
}
