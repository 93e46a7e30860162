//! Reads symbol tables ahead of time on the spare cores, as replaying a profile keeps only one core busy.

use std::collections::hash_map::Entry;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::symbols::{Demangling, ReadTable, SymbolTable};
use super::{Binary, Locator};
use crate::model::{Map, ModuleRef, Set};

/// The cache key of a symbol table. It includes the paths, because the rest of a recording may lead to different files
/// than those that were read ahead.
#[derive(PartialEq, Eq, Hash)]
struct TableKey {
    short_key: Option<String>,
    files: [Option<PathBuf>; 3],
    demangling: Demangling,
}

#[derive(Default)]
pub struct SymbolPrefetch {
    requests: Mutex<Option<Sender<ModuleRef>>>,
    /// The tables that are read or being read. An entry becomes `None` once it was asked for, so that it is not read
    /// ahead again.
    tables: Mutex<Map<TableKey, Option<Receiver<Result<ReadTable>>>>>,
}

impl Binary {
    /// Takes the table that was read ahead, or else reads it.
    pub fn symbol_table(&self, demangling: Demangling) -> Result<ReadTable> {
        let coming = locked(&self.prefetch.tables).insert(self.table_key(demangling), None).flatten();
        coming.and_then(|table| table.recv().ok()).unwrap_or_else(|| self.read_table(demangling))
    }

    fn read_table(&self, demangling: Demangling) -> Result<ReadTable> {
        let table = self.kallsyms.as_ref().map_or_else(|| SymbolTable::read(self), |list| list.read())?;
        self.release();
        Ok(table.prepare(demangling))
    }

    pub fn release(&self) {
        [&self.image, &self.symbols].into_iter().flatten().for_each(|file| file.release());
    }

    /// Its short build-id, or else the hash of its code.
    fn short_key(&self) -> Option<String> {
        self.id.as_ref().map(|id| id.short().to_string()).or_else(|| Some(self.code.as_ref()?.hash().to_owned()))
    }

    fn table_key(&self, demangling: Demangling) -> TableKey {
        let [image, symbols] = [&self.image, &self.symbols].map(|file| file.as_ref().map(|file| file.path.clone()));
        let list = self.kallsyms.as_ref().map(|list| list.path.clone());
        TableKey { short_key: self.short_key(), files: [image, symbols, list], demangling }
    }
}

impl Locator {
    /// Asks for a module's symbol table to be read ahead, because a sample has hit the module.
    pub fn prefetch_symbols(&self, module: ModuleRef) {
        if let Some(requests) = &*locked(&self.prefetch.requests) {
            // Sending fails only if the reading threads could not start. The table is then read on demand.
            _ = requests.send(module);
        }
    }

    /// Does `work`, and meanwhile reads the tables of the modules that it asks for.
    /// Those with a short build-id or a code hash in `stored` are left out.
    pub fn with_prefetch<T>(&self, stored: &Set<String>, work: impl FnOnce() -> T) -> T {
        // Do not read ahead with debuginfod: a server should be asked once, and only for the build-ids that are known
        // to be right after the whole recording is read.
        if self.paths().debuginfod {
            return work();
        }
        let (sender, requested) = mpsc::channel();
        *locked(&self.prefetch.requests) = Some(sender);
        let is_over = &AtomicBool::new(false);
        std::thread::scope(|threads| {
            threads.spawn(move || {
                // Use a separate pool, because all threads of the global one may be blocked waiting for these tables.
                let spare_cores = rayon::current_num_threads().saturating_sub(1).max(1);
                let Ok(pool) = rayon::ThreadPoolBuilder::new().num_threads(spare_cores).build() else { return };
                for module in requested.into_iter().take_while(|_| !is_over.load(Ordering::Relaxed)) {
                    let binary = self.find(&module);
                    // A saved kallsyms file has no build-id, so fall back to the recorded one.
                    let recorded = || Some(module.id.as_ref()?.id.short().to_string());
                    if binary.short_key().or_else(recorded).is_some_and(|short_key| !stored.contains(&short_key)) {
                        pool.install(|| read_ahead(&binary, Demangling::of(module.kind, binary.all_symbols)));
                    }
                }
            });
            let _end = StopGuard { prefetch: &self.prefetch, is_over };
            work()
        })
    }
}

fn read_ahead(binary: &Binary, demangling: Demangling) {
    let (sender, receiver) = mpsc::channel();
    match locked(&binary.prefetch.tables).entry(binary.table_key(demangling)) {
        Entry::Vacant(place) => place.insert(Some(receiver)),
        Entry::Occupied(_) => return,
    };
    _ = sender.send(binary.read_table(demangling));
}

/// Lets the reading thread end, also after a panic.
struct StopGuard<'a> {
    prefetch: &'a SymbolPrefetch,
    is_over: &'a AtomicBool,
}

impl Drop for StopGuard<'_> {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
        locked(&self.prefetch.requests).take();
    }
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
