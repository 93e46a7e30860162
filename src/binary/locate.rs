//! Finds a module's files, and checks that each is the one that was recorded.

use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use itertools::Itertools;
use object::Object;

use super::debug::SplitPaths;
use super::debuginfod::{Artifact, Client};
use super::folders::FolderIndex;
use super::prefetch::Prefetch;
use super::{Arch, Binary, Code, Elf, SearchPaths, kallsyms, kernel, packed, search};
use crate::model::{BuildId, DiagnosticKind as Kind, IdSource, ModuleKind, ModuleRef, ModuleWarning, RecordedId, Set};

pub struct Locator {
    paths: SearchPaths,
    folders: FolderIndex,
    debuginfod: Option<Client>,
    pub(super) prefetch: Arc<Prefetch>,
}

impl Locator {
    pub fn new(paths: SearchPaths) -> Result<Self> {
        let debuginfod = paths.debuginfod.then(Client::from_environment).transpose()?;
        let folders = FolderIndex::new(paths.debug_dirs.iter().chain(&paths.binary_caches).cloned());
        Ok(Self { paths, folders, debuginfod, prefetch: Arc::default() })
    }

    pub fn paths(&self) -> &SearchPaths {
        &self.paths
    }

    /// The id that the recording, or the user's list, gives a module.
    pub fn recorded_id(&self, module: &ModuleRef) -> Option<RecordedId> {
        let is_it = |path: &str| {
            let listed = ModuleRef::from_path(path);
            listed.path == module.path || (module.kind == ModuleKind::Kernel && listed.kind == ModuleKind::Kernel)
        };
        let listed = || self.paths.listed_ids.iter().find(|(_, path)| is_it(path)).filter(|_| !module.is_superseded);
        module.id.clone().or_else(|| listed().map(|(id, _)| RecordedId { id: id.clone(), source: IdSource::Header }))
    }

    pub fn find(&self, module: &ModuleRef) -> Binary {
        if let Some(code) = &module.code {
            return Binary { code: Some(Arc::new(Code::of_jit(code))), ..Binary::default() };
        }
        let is_file =
            matches!(module.kind, ModuleKind::File | ModuleKind::Kernel | ModuleKind::KernelModule | ModuleKind::Vdso);
        if !is_file || module.is_superseded {
            return Binary::default();
        }
        let wanted = self.recorded_id(module).map(|recorded| recorded.id);
        let mut search = Search {
            locator: self,
            module,
            is_verified: wanted.is_some(),
            wanted,
            binary: Binary {
                prefetch: self.prefetch.clone(),
                all_symbols: self.paths.all_symbols,
                ..Binary::default()
            },
            tried: Set::default(),
            rejected: None,
            problems: self.folders.problems.clone(),
        };
        search.run();
        search.conclude()
    }
}

struct Search<'a> {
    locator: &'a Locator,
    module: &'a ModuleRef,
    /// The build-id that files must have: the recorded one, or else that of the first file accepted.
    wanted: Option<BuildId>,
    is_verified: bool,
    binary: Binary,
    tried: Set<PathBuf>,
    /// Why the file at the module's own path is of no use.
    rejected: Option<ModuleWarning>,
    problems: Vec<String>,
}

impl Search<'_> {
    fn run(&mut self) {
        let (paths, module) = (&self.locator.paths, self.module);
        self.check_inode();
        self.try_own(paths.pointed_at(module));
        // With `--symfs` or a binary cache, the recording is probably from another machine. A local file at the
        // recorded path is then accepted only if a build-id or its modification time can confirm it.
        let is_elsewhere = !paths.symfs.is_empty() || !paths.binary_caches.is_empty();
        let same_time = |path: &PathBuf| {
            module.mtime.is_some() && path.metadata().ok().map(|metadata| metadata.mtime()) == module.mtime
        };
        let is_believed = self.wanted.is_some() || !is_elsewhere;
        self.try_own(search::own_paths(module).into_iter().filter(|path| is_believed || same_time(path)).collect());
        if module.kind == ModuleKind::Vdso {
            self.try_running_vdso();
        }
        if self.wanted.is_none() && !self.binary.is_found() && module.kind == ModuleKind::File {
            self.try_own(self.locator.folders.named(&module.path).to_vec());
        }
        if let Some(id) = self.wanted.clone() {
            self.try_by_id(self.locator.folders.with_id(&id, Path::new(&module.path)));
            self.try_by_id(paths.by_id(module, &id));
        }
        self.follow_debug_link();
        self.ask_debuginfod();
        self.find_supplement();
        if self.binary.symbols.is_none() && matches!(module.kind, ModuleKind::Kernel | ModuleKind::KernelModule) {
            self.find_kallsyms();
        }
    }

    /// Under `--buildid-mmap` the vDSO has no id. It is part of its kernel, so that one's id vouches for it.
    fn try_running_vdso(&mut self) {
        let ids = self.module.kernel_id.as_ref().zip(kernel::running_id(None));
        let is_this_kernel = ids.map(|(recorded, running)| recorded.matches(&running));
        let is_ours =
            self.module.path == "[vdso]" && is_this_kernel.unwrap_or_else(|| kernel::has_running_release(self.module));
        if self.wanted.is_some() || is_ours {
            self.is_verified |= is_this_kernel == Some(true);
            kernel::vdso().filter(|vdso| self.check(vdso).is_none()).into_iter().for_each(|vdso| self.take(vdso));
        }
    }

    /// Detects that a process in a container ran a different file than the host has at that path. perf reads the
    /// header's build-ids from the host's paths, so only the inode shows this.
    fn check_inode(&mut self) {
        let is_doubtful = self.module.id.as_ref().is_none_or(|recorded| recorded.source == IdSource::Header);
        let Some((inode, _)) = self.module.inode.filter(|_| is_doubtful && kernel::is_this_host(self.module)) else {
            return;
        };
        let Some(here) = Path::new(&self.module.path).metadata().ok().filter(|metadata| metadata.ino() != inode) else {
            return;
        };
        let id_of = |path: &Path| Elf::open(path).ok()?.id;
        // If the file is newer than the recording or has another build-id, it is a rebuild or a copy, and the header's
        // build-id is still right. This uses the change time, because a copy may keep its modification time.
        let is_older = self.module.recorded_before.is_some_and(|end| here.ctime() <= end + 1);
        if !is_older
            || self
                .wanted
                .as_ref()
                .is_some_and(|wanted| !id_of(Path::new(&self.module.path)).is_some_and(|id| wanted.matches(&id)))
        {
            return;
        }
        let mut message = format!(
            "the file at {} has another inode than the one that was mapped, as in a container",
            self.module.path
        );
        if let Some(path) = self.locator.folders.with_inode(inode) {
            (self.wanted, self.is_verified) = (None, false);
            self.try_own(vec![path.to_owned()]);
            message += &format!("; {} has that inode, and was used", path.display());
        } else {
            message += ", so its names may be wrong; record with --buildid-mmap";
        }
        self.binary.warnings.push(ModuleWarning::new(Kind::BinaryReplaced, message));
    }

    /// Tries paths where the module is expected. A wrong file there is remembered, to explain a failed search.
    fn try_own(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            let warning = match self.open(&path) {
                Some(Ok(file)) => match self.check(&file) {
                    None => {
                        self.take(file);
                        continue;
                    }
                    Some(difference) => {
                        ModuleWarning::new(Kind::BuildIdMismatch, format!("{} {difference}", path.display()))
                    }
                },
                Some(Err(error)) => ModuleWarning::new(Kind::BadBinary, format!("{}: {error:#}", path.display())),
                None => continue,
            };
            self.rejected.get_or_insert(warning);
        }
    }

    fn try_by_id(&mut self, paths: Vec<PathBuf>) {
        for path in paths {
            if let Some(Ok(file)) =
                self.open(&path).filter(|file| file.as_ref().is_ok_and(|file| self.check(file).is_none()))
            {
                self.take(file);
            }
        }
    }

    /// `None` if the file is not there, or is not needed.
    fn open(&mut self, path: &Path) -> Option<Result<Elf>> {
        if self.binary.is_complete() || !self.tried.insert(path.to_owned()) {
            return None;
        }
        let is_absent = |error: &anyhow::Error| {
            error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|error| matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
        };
        Some(Elf::open(path)).filter(|opened| !opened.as_ref().is_err_and(is_absent))
    }

    /// How a file differs from the one that is wanted.
    fn check(&self, file: &Elf) -> Option<String> {
        let machine = self.module.arch.as_deref().map_or(Arch::Other, Arch::of_machine);
        let is_other_code =
            || file.has_code && self.binary.code.as_ref().is_some_and(|code| code.hash() != Code::of_file(file).hash());
        match (&self.wanted, &file.id) {
            (Some(wanted), Some(id)) if !wanted.matches(id) => {
                Some(format!("has the build-id {id}, but {wanted} was recorded"))
            }
            (Some(wanted), None) => Some(format!("has no build-id, but {wanted} was recorded")),
            (None, _) if !machine.runs(file.arch) => Some("is for another architecture than was recorded".to_owned()),
            (None, _) if self.binary.is_found() && !file.has_code => {
                Some("cannot be matched without a build-id".to_owned())
            }
            // Hashing code is slow, so compare it only for a file that has symbols or lines to offer.
            _ if (file.has_symbol_table || file.has_lines) && is_other_code() => {
                Some("has other code under the same build-id".to_owned())
            }
            _ => None,
        }
    }

    fn take(&mut self, file: Elf) {
        self.wanted = file.id.clone().or(self.wanted.take());
        self.binary.offer(Arc::new(file));
    }

    fn follow_debug_link(&mut self) {
        let Some(image) = self.binary.image.clone() else { return };
        let Some((name, checksum)) = image.object().ok().and_then(|object| object.gnu_debuglink().ok()?) else {
            return;
        };
        let name = Path::new(std::ffi::OsStr::from_bytes(name));
        let mut paths = self.locator.paths.linked(Path::new(&self.module.path), &image.path, name);
        paths.extend_from_slice(self.locator.folders.named(name));
        for path in paths {
            let is_linked =
                |file: &Elf| if image.id.is_some() { file.id == image.id } else { file.checksum() == checksum };
            self.open(&path).and_then(Result::ok).filter(is_linked).into_iter().for_each(|file| self.take(file));
        }
    }

    fn ask_debuginfod(&mut self) {
        let (Some(client), Some(id)) = (&self.locator.debuginfod, self.wanted.clone()) else { return };
        if self.binary.dwarf.is_none() {
            let fetched = client.fetch(&id, Artifact::DebugInfo, &mut self.problems);
            self.try_by_id(Vec::from_iter(fetched));
        }
        if self.binary.image.is_none() {
            let fetched = client.fetch(&id, Artifact::Executable, &mut self.problems);
            self.try_by_id(Vec::from_iter(fetched));
        }
    }

    fn find_supplement(&mut self) {
        let Some(dwarf) = self.binary.dwarf.clone() else { return };
        let Some((name, id)) = dwarf.supplement_link() else { return };
        let mut paths = self.locator.paths.supplements(&dwarf.path, &name, &id);
        paths.extend(self.locator.folders.with_id(&id, &name));
        paths.extend_from_slice(self.locator.folders.named(&name));
        let fetch = || self.locator.debuginfod.as_ref()?.fetch(&id, Artifact::DebugInfo, &mut self.problems);
        let paths = paths.into_iter().chain(std::iter::once_with(fetch).flatten());
        self.binary.supplement = paths
            .filter_map(|path| Elf::open(&path).ok())
            .find(|file| file.supplement_id().as_ref() == Some(&id))
            .map(Arc::new);
        if self.binary.supplement.is_none() {
            self.problems
                .push(format!("{}, which holds the names of inlined functions, was not found", name.display()));
        }
    }

    /// Finds a kallsyms file. This machine's is used only if it runs the recorded kernel, because another kernel's
    /// would give plausible but wrong names.
    fn find_kallsyms(&mut self) {
        let name = (self.module.kind == ModuleKind::KernelModule).then(|| kernel::module_name(self.module));
        let kernel_id = if name.is_some() { self.module.kernel_id.as_ref() } else { self.wanted.as_ref() };
        let archived = self.locator.folders.named("kallsyms").iter().filter(|path| {
            kernel_id.is_some_and(|id| {
                path.parent().and_then(Path::file_name).is_some_and(|folder| *folder == *id.to_string())
            })
        });
        let is_list = |path: &PathBuf| packed::head(path, 4).is_ok_and(|head| !head.is_empty() && head != b"\x7fELF");
        let saved = self.locator.paths.saved_kallsyms(kernel_id).into_iter().chain(archived.cloned()).find(is_list);
        let running = kernel::running_id(name.as_deref());
        let is_running = match &self.wanted {
            Some(wanted) => running.as_ref().is_some_and(|running| wanted.matches(running)),
            None => kernel::has_running_release(self.module),
        };
        if saved.is_none() && is_running {
            self.binary.id = running;
        }
        let path = saved.or_else(|| is_running.then(|| kallsyms::LIVE.into()));
        self.binary.kallsyms =
            path.map(|path| kallsyms::Source { path, module: name.map(|name| (name, self.module.load_address)) });
    }

    fn conclude(self) -> Binary {
        let Self { mut binary, module, locator, .. } = self;
        let path = &module.path;
        let problems = self.problems.iter().unique().map(|problem| format!("; {problem}")).join("");
        if !binary.is_found() {
            let remedy = match module.kind {
                ModuleKind::Kernel | ModuleKind::KernelModule => "--kallsyms or --vmlinux",
                _ => "--debug-dir or --symfs",
            };
            let missing = self
                .rejected
                .unwrap_or_else(|| ModuleWarning::new(Kind::BinaryNotFound, format!("{path} was not found")));
            let message = format!("{}{problems}; point `pipa-db symbolize` at it with {remedy}", missing.message);
            binary.warnings.push(ModuleWarning::new(missing.kind, message));
            return binary;
        }
        if !problems.is_empty() && (binary.dwarf.is_none() || binary.supplement.is_none()) {
            binary.warnings.push(ModuleWarning::new(Kind::BadDebugInfo, &problems[2..]));
        }
        if !self.is_verified {
            let message = format!(
                "the recording has no build-id for {path}, so the file that was found may not be the one that ran"
            );
            let remedy = if module.host.is_some() { "; record with --buildid-mmap" } else { "" };
            binary.warnings.push(ModuleWarning::new(Kind::BuildIdUnverified, message + remedy));
        }
        let found_time =
            binary.image.as_ref().and_then(|image| image.path.metadata().ok()).map(|metadata| metadata.mtime());
        if module.mtime.zip(found_time).is_some_and(|(recorded, found)| recorded != found) {
            binary.warnings.push(ModuleWarning::new(
                Kind::MtimeMismatch,
                format!("{path} has another modification time than when it was recorded"),
            ));
        }
        let found = [&binary.image, &binary.dwarf].into_iter().flatten().map(|file| file.path.clone());
        binary.split_dwarf = SplitPaths {
            binaries: found.chain([path.into()]).collect(),
            trees: locator.paths.symfs.clone(),
            offered: locator.folders.split_dwarf().cloned().sorted().collect(),
        };
        binary
    }
}
