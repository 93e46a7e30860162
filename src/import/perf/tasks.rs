//! Threads and their names through fork, exec, renaming and exit.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::format::perf::TaskChange;
use crate::model::{Map, ProfileBuilder, Set, Task, TaskIndex};

/// A process is still sampled for a moment after its last exit record, so it is forgotten only
/// after this many others have ended.
const ENDED_PROCESSES_KEPT: usize = 1024;

/// A sample's `(pid, tid)` and CPU, each if it was recorded.
type ThreadAndCpu = (Option<(i32, i32)>, Option<u32>);

#[derive(Default)]
pub struct Tasks {
    names: Map<i32, Arc<str>>,
    /// The threads that are known to run, by process.
    living: Map<i32, Set<i32>>,
    ended: VecDeque<i32>,
    /// A cache of task indexes, emptied whenever a thread's name changes.
    indexes: Map<ThreadAndCpu, TaskIndex>,
    last: Option<(ThreadAndCpu, TaskIndex)>,
}

impl Tasks {
    pub fn rename(&mut self, pid: i32, tid: i32, name: &str, is_exec: bool) {
        let threads = self.living.entry(pid).or_default();
        if is_exec {
            threads.clear();
        }
        threads.insert(tid);
        self.set_name(tid, Some(name.into()));
    }

    /// A real fork passes the name on, and replaces that of an earlier thread with this id.
    pub fn fork(&mut self, task: &TaskChange, is_real: bool) {
        self.living.entry(task.pid).or_default().insert(task.tid);
        if is_real {
            self.set_name(task.tid, self.names.get(&task.parent_tid).cloned());
        }
    }

    /// Returns a process that ended long enough ago to be forgotten.
    pub fn exit(&mut self, task: &TaskChange) -> Option<i32> {
        let threads = self.living.get_mut(&task.pid)?;
        threads.remove(&task.tid);
        if threads.is_empty() {
            self.living.remove(&task.pid);
            self.ended.push_back(task.pid);
        }
        let oldest = if self.ended.len() > ENDED_PROCESSES_KEPT { self.ended.pop_front() } else { None };
        oldest.filter(|pid| !self.living.contains_key(pid) && !self.ended.contains(pid))
    }

    #[inline]
    pub fn task(
        &mut self,
        thread: Option<(i32, i32)>,
        cpu: Option<u32>,
        builder: &mut ProfileBuilder<'_>,
    ) -> TaskIndex {
        if let Some((_, index)) = self.last.filter(|(key, _)| *key == (thread, cpu)) {
            return index;
        }
        let index = *self.indexes.entry((thread, cpu)).or_insert_with(|| {
            let (pid, tid) = thread.unzip();
            let name =
                |id: Option<i32>| self.names.get(&id?).cloned().or_else(|| (id == Some(0)).then(|| "swapper".into()));
            builder.task(Task { pid, tid, comm: name(tid), process: name(pid), cpu, labels: None })
        });
        self.last = Some(((thread, cpu), index));
        index
    }

    fn set_name(&mut self, tid: i32, name: Option<Arc<str>>) {
        match name {
            Some(name) => self.names.insert(tid, name),
            None => self.names.remove(&tid),
        };
        // Replace the map, because `clear` takes time in proportion to its capacity.
        self.indexes = Map::default();
        self.last = None;
    }
}
