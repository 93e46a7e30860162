//! Removes or thins a database's runs, also on a disk that is nearly full.

use anyhow::{Error, Result};
use rusqlite::Connection;

use super::CommitTexts;
use crate::snapshot::Snapshot;
use crate::store::{self, Database};

pub struct Freed {
    pub runs: Vec<String>,
    /// By how much the file has shrunk.
    pub bytes: u64,
    /// Why it has not, though the work is done.
    pub shrink_failure: Option<Error>,
}

/// Does `work` on the runs that `choose` gives, and gives the space back. It is one transaction unless the disk has no
/// room for so large a journal. Then it goes in steps, each of which makes room for the next.
///
/// `done` is a word such as `removed`. `listener` hears of each run once that is committed.
pub fn free(
    database: &Database,
    done: &str,
    choose: impl Fn(&Snapshot<'_>) -> Result<Vec<String>>,
    work: impl Fn(&Connection, &[String]) -> Result<()>,
    listener: impl Fn(&str),
) -> Result<Freed> {
    let size = || database.path().metadata().map_or(0, |file| file.len());
    let (mut before, mut chosen, mut finished, mut step) = (0, None, 0, usize::MAX);
    let runs = loop {
        let attempt = super::write(database, CommitTexts::LikeSource, |connection| {
            before = before.max(size());
            let names: &Vec<String> = match &mut chosen {
                Some(names) => names,
                None => chosen.insert(choose(&super::snapshot_of(connection))?),
            };
            step = step.min(names.len() - finished);
            work(connection, &names[finished..finished + step])
        });
        let names = chosen.clone().unwrap_or_default();
        match attempt {
            Err(error) if step > 1 && chosen.is_some() && store::is_out_of_room(&error) => step /= 2,
            Err(error) if finished > 0 => {
                return Err(error.context(format!("after {finished} of {} runs were {done}", names.len())));
            }
            Err(error) => return Err(error),
            Ok(()) => {
                names[finished..finished + step].iter().for_each(|name| listener(name));
                finished += step;
                if finished == names.len() {
                    break names;
                }
            }
        }
    };
    let shrink_failure = database.shrink().err();
    Ok(Freed { runs, bytes: before.saturating_sub(size()), shrink_failure })
}
