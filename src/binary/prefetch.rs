//! Reads symbol tables and unpacks debug information ahead of time on the spare cores, as replaying a profile keeps
//! only one core busy.

use std::collections::hash_map::Entry;
use std::hash::Hash;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::Result;

use super::debug::{UnpackedSections, unpack_sections};
use super::symbols::{Demangling, ReadTable, SymbolTable};
use super::{Binary, Code, Elf, Locator};
use crate::model::{BuildId, Map, ModuleRef, Set};

/// What is unpacked ahead stays in memory until its binary is resolved, so no more is begun past this many bytes.
const MOST_UNPACKED: usize = 64 << 20;

/// Work on a table that can be done before any sample is known.
type Preparation = fn(Option<&Code>, &mut ReadTable);

/// The cache key of a symbol table. It includes the paths, because the rest of a recording may lead to different files
/// than those that were read ahead.
#[derive(PartialEq, Eq, Hash)]
struct TableKey {
    short_key: Option<String>,
    files: [Option<PathBuf>; 3],
    demangling: Demangling,
}

#[derive(Default)]
pub struct Prefetch {
    requests: Mutex<Option<Sender<ModuleRef>>>,
    tables: ReadAhead<TableKey, Result<ReadTable>>,
    debug_sections: ReadAhead<(PathBuf, Option<BuildId>), UnpackedSections>,
}

/// Values that are read or being read. An entry becomes `None` once it was asked for, so that it is not read ahead again.
struct ReadAhead<K, V>(Mutex<Map<K, Option<Receiver<V>>>>);

impl<K, V> Default for ReadAhead<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V> ReadAhead<K, V> {
    fn read(&self, key: K, read: impl FnOnce() -> V) {
        let (sender, receiver) = mpsc::channel();
        match locked(&self.0).entry(key) {
            Entry::Vacant(place) => place.insert(Some(receiver)),
            Entry::Occupied(_) => return,
        };
        _ = sender.send(read());
    }

    /// Waits for a value that is being read.
    fn take(&self, key: K) -> Option<V> {
        let coming = locked(&self.0).insert(key, None)??;
        coming.recv().ok()
    }
}

impl Binary {
    /// Takes the table that was read ahead, or else reads it.
    pub fn symbol_table(&self, demangling: Demangling) -> Result<ReadTable> {
        self.prefetch.tables.take(self.table_key(demangling)).unwrap_or_else(|| self.read_table(demangling))
    }

    /// Takes those debug sections of a file that were unpacked ahead, which may be none.
    pub(super) fn unpacked_ahead(&self, file: &Elf) -> UnpackedSections {
        self.prefetch.debug_sections.take((file.path.clone(), file.id.clone())).unwrap_or_default()
    }

    /// Returns how many bytes that gave.
    fn unpack_ahead(&self) -> usize {
        let (Some(file), mut bytes) = (&self.dwarf, 0) else { return 0 };
        self.prefetch.debug_sections.read((file.path.clone(), file.id.clone()), || {
            let sections = unpack_sections(file);
            bytes = sections.values().map(Vec::len).sum();
            sections
        });
        bytes
    }

    fn read_table_ahead(&self, demangling: Demangling, prepare: Preparation) {
        self.prefetch.tables.read(self.table_key(demangling), || {
            let mut table = self.read_table(demangling)?;
            prepare(self.code.as_deref(), &mut table);
            Ok(table)
        });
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
    /// Those with a short build-id or a code hash in `stored` are left out. `prepare` is applied to each table.
    pub fn with_prefetch<T>(&self, stored: &Set<String>, prepare: Preparation, work: impl FnOnce() -> T) -> T {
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
                let mut unpacked = 0;
                for module in requested.into_iter().take_while(|_| !is_over.load(Ordering::Relaxed)) {
                    let binary = self.find(&module);
                    // A saved kallsyms file has no build-id, so fall back to the recorded one.
                    let recorded = || Some(module.id.as_ref()?.id.short().to_string());
                    if binary.short_key().or_else(recorded).is_some_and(|short_key| !stored.contains(&short_key)) {
                        pool.install(|| {
                            binary.read_table_ahead(Demangling::of(module.kind, binary.all_symbols), prepare);
                            if unpacked < MOST_UNPACKED {
                                unpacked += binary.unpack_ahead();
                            }
                        });
                    }
                }
            });
            let _end = StopGuard { prefetch: &self.prefetch, is_over };
            work()
        })
    }
}

/// Lets the reading thread end, also after a panic.
struct StopGuard<'a> {
    prefetch: &'a Prefetch,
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
