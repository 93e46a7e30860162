//! Resolves a run's binaries on rayon's threads, while the calling thread saves those that are done.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock, mpsc};

use anyhow::Result;
use rayon::ScopeFifo;
use rusqlite::Connection;

use super::derive::Sources;
use crate::binary::Binary;
use crate::model::ModuleWarning;
use crate::model::facts::{Changes, Facts, ModuleId, PlaceIndex};
use crate::store::facts::{self, Depth, NewCode, NewText, StoredLists};
use crate::store::{self, modules};
use crate::symbolize::{self, Request, Update};

pub struct Resolving<'a> {
    /// One for each binary.
    requests: &'a [(ModuleId, Request<'a>)],
    sources: Sources<'a>,
    results: Vec<OnceLock<ResolvedBinary>>,
    unresolved: AtomicUsize,
}

pub struct ResolvedBinary {
    /// With outlines in place of instructions.
    pub facts: Arc<Facts>,
    /// One for each of the request's wants.
    pub places: Vec<PlaceIndex>,
    pub warnings: Vec<ModuleWarning>,
    pub affects_stored_runs: bool,
}

/// What is stored about a binary before the run.
struct StoredBinary {
    facts: Facts,
    lists: StoredLists,
}

/// What the run adds to that.
struct UnsavedBinary {
    facts: Arc<Facts>,
    changes: Changes,
    code: NewCode,
    texts: Vec<NewText>,
    has_new_repo_files: bool,
}

impl<'a> Resolving<'a> {
    pub fn new(requests: &'a [(ModuleId, Request<'a>)], sources: Sources<'a>) -> Self {
        let results = requests.iter().map(|_| OnceLock::new()).collect();
        Self { requests, sources, results, unresolved: requests.len().into() }
    }

    /// Returns once every binary is saved. As soon as the last is resolved, one of the `threads` calls `when_resolved`.
    pub fn run<'s>(
        &'s self,
        connection: &Connection,
        threads: &ScopeFifo<'s>,
        when_resolved: &'s (dyn Fn() + Sync),
    ) -> Result<()> {
        let (sender, unsaved) = mpsc::channel();
        let resolve = move |binary: usize, stored: StoredBinary, sender: mpsc::Sender<_>| {
            let outcome = self.resolve(binary, stored);
            let is_last = outcome.is_ok() && self.unresolved.fetch_sub(1, Ordering::AcqRel) == 1;
            // The receiver is gone only after an error, which is then the one to report.
            _ = sender.send(outcome);
            drop(sender);
            if is_last {
                when_resolved();
            }
        };
        let (large, mut small): (Vec<_>, Vec<_>) =
            (0..self.requests.len()).partition(|&binary| has_much_code(self.requests[binary].1.binary));
        small.sort_by_key(|&binary| Reverse(self.requests[binary].1.wants.len()));
        // Each binary is resolved while the facts of the next are loaded.
        let (queue, queued) = mpsc::channel();
        threads.spawn_fifo(move |_| {
            queued.into_iter().for_each(|(binary, stored, sender)| resolve(binary, stored, sender))
        });
        for binary in large {
            _ = queue.send((binary, self.load(connection, binary)?, sender.clone()));
        }
        drop(queue);
        for binary in small {
            let (stored, sender) = (self.load(connection, binary)?, sender.clone());
            threads.spawn_fifo(move |_| resolve(binary, stored, sender));
        }
        drop(sender);
        unsaved.into_iter().try_for_each(|binary| binary?.save(connection))
    }

    /// One for each request, once all are resolved.
    pub fn results(&self) -> Option<Vec<&ResolvedBinary>> {
        self.results.iter().map(OnceLock::get).collect()
    }

    fn load(&self, connection: &Connection, binary: usize) -> Result<StoredBinary> {
        let (id, request) = &self.requests[binary];
        let module = modules::by_id(connection, *id)?;
        let is_needed_whole = symbolize::may_start_afresh(&module, request.binary);
        let facts = facts::load(connection, module, if is_needed_whole { Depth::Whole } else { Depth::CodeOutlined })?;
        Ok(StoredBinary { facts, lists: StoredLists::load(connection, *id)? })
    }

    fn resolve(&self, binary: usize, stored: StoredBinary) -> Result<UnsavedBinary> {
        let Update { mut facts, changes, texts, places, warnings } =
            symbolize::resolve(stored.facts, &self.requests[binary].1)?;
        let first_placed = self.sources.place_in_repository(&mut facts.files);
        let affects_stored_runs =
            changes.affects_stored_runs || first_placed.is_some_and(|first| first < changes.stored.files);
        let code = NewCode::take(&mut facts, stored.lists);
        let facts = Arc::new(facts);
        _ = self.results[binary].set(ResolvedBinary { facts: facts.clone(), places, warnings, affects_stored_runs });
        Ok(UnsavedBinary { facts, changes, code, texts, has_new_repo_files: first_placed.is_some() })
    }
}

impl UnsavedBinary {
    fn save(self, connection: &Connection) -> Result<()> {
        facts::save(connection, &self.facts, &self.changes, &self.code, &self.texts)?;
        if self.has_new_repo_files {
            store::save_repo_files(connection, &self.facts)?;
        }
        // Freeing a large binary's instructions takes long enough to be worth another thread.
        rayon::spawn(move || drop(self));
        Ok(())
    }
}

/// Whether resolving a binary keeps all threads busy by itself, as a large one without DWARF does. Those are resolved
/// one at a time, so that the writer can start on the first early.
fn has_much_code(binary: &Binary) -> bool {
    const LARGE_CODE: u64 = 16 << 20;
    binary.dwarf.is_none() && binary.code.as_ref().is_some_and(|code| code.size() > LARGE_CODE)
}
