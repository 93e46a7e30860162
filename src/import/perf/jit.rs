//! A process's generated code, from its jitdump file and its perf map.

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use super::ranges::RangeMap;
use super::sources::{Mapping, SourceIndex, Sources};
use crate::binary::files;
use crate::format::jit::{self, Load};
use crate::model::{DiagnosticKind, ModuleKind, ModuleRef, ProfileBuilder, RuntimeAddress, Set, limits};

/// Where a side file may be besides its recorded path.
pub struct SideFiles {
    pub roots: Vec<PathBuf>,
    pub folders: Vec<PathBuf>,
}

impl SideFiles {
    /// A copy beside the recording comes before the recorded path, where a later process may have left its own.
    fn read(&self, recorded: &Path) -> Option<Vec<u8>> {
        let rooted = self.roots.iter().map(|root| files::under(root, recorded));
        let beside = self.folders.iter().filter_map(|folder| Some(folder.join(recorded.file_name()?)));
        let mut paths = rooted.chain(beside).chain([recorded.to_owned()]);
        paths.find_map(|path| files::read_regular(&path, limits::WHOLE_PROFILE).ok())
    }
}

/// A process's generated code by address. It is separate from the mappings, so that a later anonymous mapping of the
/// same pages does not hide it.
#[derive(Default)]
pub struct JitSpace {
    loaded: RangeMap<Mapping>,
    /// Code whose load time the replay has not reached yet, in time order.
    waiting: VecDeque<(u64, std::ops::Range<u64>, Mapping)>,
    /// The perf map's entries, once it has been looked for.
    listed: Option<RangeMap<Mapping>>,
    /// Code that shares addresses with other code, with no times to tell which ran.
    overlapping: Set<SourceIndex>,
    dumps: Set<String>,
}

impl JitSpace {
    pub fn is_dump(path: &str) -> bool {
        path.rsplit('/').next().is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump"))
    }

    /// The state of a forked child: the loaded code, but not the side files, as the child writes its own.
    pub fn inherited(&self) -> Self {
        Self { loaded: self.loaded.clone(), overlapping: self.overlapping.clone(), ..Self::default() }
    }

    pub fn add(&mut self, range: std::ops::Range<u64>, mapping: Mapping) {
        self.loaded.insert(range, mapping);
    }

    /// Reads a jitdump file. Its load times are used only if it and the samples are both on the monotonic clock.
    pub fn add_dump(&mut self, path: &str, is_monotonic: bool, side_files: &SideFiles, sources: &mut Sources) {
        let bytes = self.dumps.insert(path.to_owned()).then(|| side_files.read(Path::new(path))).flatten();
        let Some(mut dump) = bytes.and_then(|bytes| jit::dump(&bytes)) else { return };
        dump.loads.sort_by_key(|load| load.time);
        for Load { time, start, code } in dump.loads {
            let range = start.0..start.0.saturating_add(code.bytes.len() as u64);
            let mapping = sources.jit_mapping(start, code);
            if is_monotonic && dump.is_timed_by_monotonic_clock {
                self.waiting.push_back((time, range, mapping));
            } else if !self.loaded.insert(range, mapping).is_empty() {
                self.overlapping.insert(mapping.source);
            }
        }
    }

    /// Loads the code that exists by `now`. Returns whether there was any.
    #[inline]
    pub fn advance(&mut self, now: u64) -> bool {
        let mut changed = false;
        while let Some((_, range, mapping)) = self.waiting.pop_front_if(|(time, ..)| *time <= now) {
            self.loaded.insert(range, mapping);
            changed = true;
        }
        changed
    }

    pub fn loaded(&self, address: RuntimeAddress) -> Option<Mapping> {
        self.loaded.get(address.0).copied()
    }

    pub fn listed(
        &mut self,
        pid: i32,
        address: RuntimeAddress,
        side_files: &SideFiles,
        sources: &mut Sources,
        builder: &mut ProfileBuilder<'_>,
    ) -> Option<Mapping> {
        if self.listed.is_none() {
            self.listed = Some(self.read_map(pid, side_files, sources, builder));
        }
        self.listed.as_ref()?.get(address.0).copied()
    }

    pub fn is_overlapping(&self, mapping: &Mapping) -> bool {
        self.overlapping.contains(&mapping.source)
    }

    fn read_map(
        &mut self,
        pid: i32,
        side_files: &SideFiles,
        sources: &mut Sources,
        builder: &mut ProfileBuilder<'_>,
    ) -> RangeMap<Mapping> {
        let path = format!("/tmp/perf-{pid}.map");
        let bytes = side_files.read(Path::new(&path)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let reference = ModuleRef::new(ModuleKind::Jit, &path);
        let (mut listed, mut names) = (RangeMap::default(), RangeMap::default());
        for entry in jit::map(&text) {
            let Some(entry) = entry else {
                builder.diagnose(
                    DiagnosticKind::RejectedLine,
                    Some("[jit]"),
                    1,
                    format!("lines of {path} are not START SIZE NAME"),
                );
                continue;
            };
            let range = entry.start.0..entry.start.0.saturating_add(entry.size);
            let mapping = sources.named_mapping(&reference, entry.start, entry.size, entry.name);
            listed.insert(range.clone(), mapping);
            if names.insert(range, entry.name).iter().any(|&covered| covered != entry.name) {
                self.overlapping.insert(mapping.source);
            }
        }
        listed
    }
}
