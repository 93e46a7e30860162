//! Copies of a commit or of the working tree, made without changing the repository.
//!
//! Each copy is written into a new, empty folder, and nothing is ever laid over another file. So no link can lead a
//! write out of that folder, whatever type a path has on the other side.

use std::ffi::OsStr;
use std::fs::{File, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::{Repository, run};
use crate::model::Set;

/// A folder that holds one of these is a build's output. Such folders name the original checkout by its absolute
/// path, so a copy of one would build the original.
const MARKS_OF_OUTPUT: [&str; 4] = ["CMakeCache.txt", "CACHEDIR.TAG", ".ninja_log", "pyvenv.cfg"];

/// The files of a checkout as they are now: all that git tracks, and the new ones that it does not ignore.
#[derive(Default)]
pub struct WorkingTree {
    top: PathBuf,
    files: Vec<WorkingFile>,
    /// The checkout and its submodules, each by its path from the top and with the commit that it is at.
    repositories: Vec<(PathBuf, String)>,
}

struct WorkingFile {
    path: PathBuf,
    metadata: Metadata,
    is_tracked: bool,
}

impl WorkingTree {
    pub fn list(repository: &Repository, is_left_out: &dyn Fn(&Path) -> bool) -> Result<Self> {
        let mut tree = Self { top: repository.0.clone(), ..Self::default() };
        tree.add(repository, Path::new(""))?;
        tree.files.retain(|file| file.is_tracked || !is_left_out(&repository.0.join(&file.path)));
        Ok(tree)
    }

    fn add(&mut self, repository: &Repository, prefix: &Path) -> Result<()> {
        self.repositories.extend(repository.commit("HEAD").ok().map(|sha| (prefix.to_owned(), sha)));
        let tracked = repository.paths(&["ls-files", "--cached"])?;
        let mut untracked = repository.paths(&["ls-files", "--others", "--exclude-standard"])?;
        let is_mark = |path: &&PathBuf| MARKS_OF_OUTPUT.iter().any(|mark| path.ends_with(mark));
        let outputs = untracked.iter().filter(is_mark).filter_map(|mark| mark.parent().map(Path::to_owned));
        let outputs: Set<PathBuf> = outputs.collect();
        // After a build beside the sources, new sources are mixed with the output, so only the mark itself goes.
        let (mixed, apart): (Vec<_>, Vec<_>) =
            outputs.into_iter().partition(|folder| tracked.iter().any(|path| path.starts_with(folder)));
        untracked.retain(|path| !apart.iter().any(|folder| path.starts_with(folder)));
        untracked.retain(|path| !(is_mark(&path) && mixed.iter().any(|folder| path.parent() == Some(folder))));

        let mut real_folders = Set::default();
        let listed = tracked.iter().map(|path| (path, true)).chain(untracked.iter().map(|path| (path, false)));
        for (path, is_tracked) in listed.unique_by(|(path, _)| *path) {
            // The index still lists the files of a folder that has since become a link or a file.
            let is_reachable = path.ancestors().skip(1).all(|folder| {
                real_folders.contains(folder)
                    || repository.0.join(folder).symlink_metadata().is_ok_and(|found| found.is_dir())
                        && real_folders.insert(folder)
            });
            let Some(metadata) = repository.0.join(path).symlink_metadata().ok().filter(|_| is_reachable) else {
                continue;
            };
            if let Some(submodule) = repository.submodule(path) {
                self.add(&submodule, &prefix.join(path)).with_context(|| format!("submodule {}", path.display()))?;
            } else if metadata.is_file() || metadata.is_symlink() || metadata.is_dir() {
                self.files.push(WorkingFile { path: prefix.join(path), metadata, is_tracked });
            }
        }
        Ok(())
    }

    /// Each file's path from the top, with what the file system said of it.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &Metadata)> {
        self.files.iter().map(|file| (file.path.as_path(), &file.metadata))
    }

    pub fn copy(&self, folder: &Path) -> Result<()> {
        let now = SystemTime::now();
        for (path, sha) in &self.repositories {
            Repository(self.top.join(path)).lend_objects(sha, &folder.join(path), false)?;
        }
        // Links come last, so that even a tree that changes meanwhile cannot have a file written through one.
        for file in self.files.iter().sorted_by_key(|file| file.metadata.is_symlink()) {
            let (from, to) = (self.top.join(&file.path), folder.join(&file.path));
            let copy = || -> std::io::Result<()> {
                std::fs::create_dir_all(to.parent().unwrap_or(folder))?;
                if file.metadata.is_symlink() {
                    return std::os::unix::fs::symlink(from.read_link()?, &to);
                } else if file.metadata.is_dir() {
                    return std::fs::create_dir_all(&to);
                }
                std::fs::copy(&from, &to)?;
                // A new file may be the user's own stale build. It must look older than the sources, so that make rebuilds it.
                let older = || file.metadata.modified().map(|time| time.min(now - Duration::from_secs(2)));
                File::open(&to)?.set_modified(if file.is_tracked { now } else { older()? })
            };
            copy().with_context(|| format!("cannot copy {} to {}", from.display(), folder.display()))?;
        }
        Ok(())
    }
}

impl Repository {
    /// Writes a commit into a new folder, with those of its submodules that this checkout has fetched.
    pub fn copy_commit(&self, sha: &str, folder: &Path) -> Result<()> {
        self.lend_objects(sha, folder, true)?;
        for entry in self.entries(&["ls-tree", "-r", sha])? {
            let Some(rest) = entry.strip_prefix(b"160000 commit ") else { continue };
            let Some((inner_sha, path)) = rest.splitn(2, |byte| *byte == b'\t').collect_tuple() else { continue };
            let (inner_sha, path) = (str::from_utf8(inner_sha)?, Path::new(OsStr::from_bytes(path)));
            let context = || format!("submodule {}", path.display());
            if let Some(source) = self.source_of_submodule(path, inner_sha).with_context(context)? {
                source.copy_commit(inner_sha, &folder.join(path)).with_context(context)?;
            }
        }
        Ok(())
    }

    /// The repository that has a submodule's commit. The submodule may have moved since, or have been removed.
    /// `None` if it was never checked out.
    fn source_of_submodule(&self, path: &Path, sha: &str) -> Result<Option<Self>> {
        let here = self.submodule(path);
        let elsewhere = || {
            // git keeps a submodule's repository under its first name, wherever it moves.
            let modules = self.0.join(self.text(&["rev-parse", "--git-path", "modules"]).unwrap_or_default());
            let walk = walkdir::WalkDir::new(modules).into_iter().filter_entry(|entry| entry.file_name() != "objects");
            let kept = walk.flatten().filter(|entry| entry.file_name() == "HEAD").map(walkdir::DirEntry::into_path);
            let kept = kept.filter_map(|head| Some(Self(head.parent()?.to_owned())));
            let checked_out = self.paths(&["ls-files", "--cached"]).unwrap_or_default();
            let checked_out = checked_out.into_iter().filter_map(|path| self.submodule(&path));
            checked_out.chain(kept.filter(|it| it.0.join("objects").is_dir())).find(|it| it.commit(sha).is_ok())
        };
        let found = here.clone().filter(|here| here.commit(sha).is_ok()).or_else(elsewhere);
        anyhow::ensure!(found.is_some() || here.is_none(), "it lacks the commit {sha}; run `git fetch` in it");
        Ok(found)
    }

    /// Makes a repository at `sha` that borrows this one's objects and has its tags, so that a build can ask git for
    /// its version.
    fn lend_objects(&self, sha: &str, folder: &Path, with_files: bool) -> Result<()> {
        std::fs::create_dir_all(folder).with_context(|| folder.display().to_string())?;
        let (copy, git) = (Self(folder.to_owned()), folder.join(".git"));
        let object_format = format!("--object-format={}", self.text(&["rev-parse", "--show-object-format"])?);
        run(copy.command().env("GIT_DEFAULT_REF_FORMAT", "files").args(["init", "-q", "--template=", &object_format]))?;
        let common = self.0.join(self.text(&["rev-parse", "--git-common-dir"])?);
        let tags = run(self.command().args(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"]))?;
        let write = |name: &str, content: &[u8]| {
            std::fs::write(git.join(name), content).with_context(|| git.join(name).display().to_string())
        };
        write("objects/info/alternates", common.join("objects").as_os_str().as_bytes())?;
        write("packed-refs", &tags)?;
        write("shallow", &std::fs::read(common.join("shallow")).unwrap_or_default())?;
        write("HEAD", sha.as_bytes())?;
        // It runs in the original, whose filters, such as Git LFS, and whose remotes the files may need.
        let mut command = self.command();
        command.env("GIT_INDEX_FILE", git.join("index")).arg("--work-tree").arg(folder).arg("read-tree");
        command.args(["--reset", "--no-recurse-submodules"]).args(with_files.then_some("-u")).arg(sha);
        run(&mut command).map(drop)
    }
}
