//! The places where a module's files may be, in the order that they are tried.

use std::path::{Path, PathBuf};

use super::files::under;
use super::kernel;
use crate::model::{BuildId, ModuleKind, ModuleRef};

const SYSTEM_DEBUG: &str = "/usr/lib/debug";

/// Where the user says that binaries are.
#[derive(Clone, Debug, Default)]
pub struct SearchPaths {
    /// Trees that mirror the recorded paths.
    pub symfs: Vec<PathBuf>,
    /// Folders or archives, searched for any file with the right build-id.
    pub debug_dirs: Vec<PathBuf>,
    /// simpleperf's `binary_cache` folders.
    pub binary_caches: Vec<PathBuf>,
    /// The ids of recorded paths, for profiles that hold none.
    pub listed_ids: Vec<(BuildId, String)>,
    pub vmlinux: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub debuginfod: bool,
    /// Whether every symbol of a large binary is demangled, hashed and stored as a row, and not only those that a run met.
    pub all_symbols: bool,
    /// The folder of the profile, where a binary may have been copied along with it.
    pub beside_profile: Option<PathBuf>,
}

impl SearchPaths {
    fn trees(&self) -> impl Iterator<Item = &PathBuf> {
        self.symfs.iter().chain(&self.binary_caches)
    }

    /// Paths that the user gave. A file there is accepted even if there is no build-id to check.
    pub(super) fn pointed_at(&self, module: &ModuleRef) -> Vec<PathBuf> {
        let mut paths = Vec::from_iter(self.vmlinux.clone().filter(|_| module.kind == ModuleKind::Kernel));
        for path in own_paths(module) {
            paths.extend(self.trees().map(|tree| under(tree, &path)));
        }
        paths
    }

    /// Paths where a file is accepted only if its build-id matches.
    pub(super) fn by_id(&self, module: &ModuleRef, id: &BuildId) -> Vec<PathBuf> {
        let name = Path::new(&module.path).file_name().unwrap_or_default();
        let mut paths: Vec<_> = self.trees().chain(&self.beside_profile).map(|folder| folder.join(name)).collect();
        for entry in perf_cache_entries(id) {
            // In old versions of perf, the cache entry is the file itself and not a folder.
            paths.extend([entry.join("elf"), entry.join("vdso"), entry.join("debug"), entry]);
        }
        for folder in self.debug_folders() {
            for entry in id.spellings().iter().map(|id| id_path(&folder, id)) {
                paths.extend([entry.with_added_extension("debug"), entry]);
            }
            let mirrored = under(&folder, &module.path);
            paths.extend([mirrored.with_added_extension("debug"), mirrored]);
        }
        paths
    }

    /// Where `.gnu_debuglink`'s name is looked for.
    pub(super) fn linked(&self, recorded: &Path, found: &Path, name: &Path) -> Vec<PathBuf> {
        let real = found.canonicalize().unwrap_or_default();
        let beside = [found, &real, recorded]
            .into_iter()
            .filter_map(Path::parent)
            .flat_map(|folder| [folder.to_owned(), folder.join(".debug")]);
        let mirrored = self.debug_folders().filter_map(|folder| Some(under(&folder, recorded.parent()?)));
        beside.chain(mirrored).map(|folder| folder.join(name)).collect()
    }

    /// Where `.gnu_debugaltlink`'s path is looked for.
    pub(super) fn supplements(&self, debug_file: &Path, name: &Path, id: &BuildId) -> Vec<PathBuf> {
        let real = debug_file.canonicalize().unwrap_or_default();
        let folders = [debug_file, &real].into_iter().filter_map(Path::parent);
        let beside = folders.flat_map(|folder| [folder.join(name), folder.join(name.file_name().unwrap_or_default())]);
        let by_id = self.debug_folders().map(|folder| id_path(&folder, id).with_added_extension("debug"));
        self.trees().map(|tree| under(tree, name)).chain(beside).chain(by_id).collect()
    }

    /// Copies of a kernel's symbol list that were made for this id, or for this cache.
    pub(super) fn saved_kallsyms(&self, id: Option<&BuildId>) -> Vec<PathBuf> {
        let in_perf_cache =
            id.into_iter().flat_map(perf_cache_entries).flat_map(|entry| [entry.join("kallsyms"), entry]);
        let in_trees = self.trees().flat_map(|tree| [tree.join("kallsyms"), tree.join("proc/kallsyms")]);
        self.kallsyms.iter().cloned().chain(in_perf_cache).chain(in_trees).collect()
    }

    fn debug_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.symfs.iter().map(|tree| under(tree, SYSTEM_DEBUG)).chain([SYSTEM_DEBUG.into()])
    }
}

/// The paths that a module had on the recording machine.
pub(super) fn own_paths(module: &ModuleRef) -> Vec<PathBuf> {
    let is_path = !module.path.starts_with('[') && module.path != super::kallsyms::LIVE;
    let mut paths = Vec::from_iter(is_path.then(|| PathBuf::from(&module.path)));
    match module.kind {
        ModuleKind::Kernel => {
            paths.extend(module.kernel_release.iter().flat_map(|release| kernel::image_paths(release)))
        }
        ModuleKind::KernelModule if is_path => {
            let plain = module.path.rsplit_once(".ko").map_or(&*module.path, |(stem, _)| stem);
            paths.extend([".ko", ".ko.xz", ".ko.zst", ".ko.gz"].map(|end| PathBuf::from(format!("{plain}{end}"))));
        }
        _ => {}
    }
    paths
}

fn perf_cache_entries(id: &BuildId) -> Vec<PathBuf> {
    let cache =
        std::env::var_os("PERF_BUILDID_DIR").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".debug")));
    let ids = id.spellings().into_iter().chain([id.short()]);
    ids.filter_map(|id| Some(id_path(cache.as_ref()?, &id))).collect()
}

fn id_path(folder: &Path, id: &BuildId) -> PathBuf {
    let digits = id.to_string();
    folder.join(".build-id").join(&digits[..2]).join(&digits[2..])
}
