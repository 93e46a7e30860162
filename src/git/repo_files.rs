//! Finds which file of the repository a path in a profile is, wherever the program was built.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use itertools::Itertools;

use super::Repository;
use super::code_owners::CodeOwners;
use crate::model::facts::RepoFile;
use crate::model::origin::is_foreign_source;
use crate::model::{Map, Set};

/// Asks git nothing until it is needed, and each thing once.
#[derive(Default)]
pub struct RepoFiles {
    here: OnceLock<Option<PathBuf>>,
    checkouts: Mutex<Map<PathBuf, Checkout>>,
}

struct Checkout {
    repository: Repository,
    tracked: Set<String>,
    code_owners: Option<CodeOwners>,
    /// Whether each folder that was asked about is the root of a checkout of this repository.
    copies: Map<PathBuf, bool>,
}

impl RepoFiles {
    /// For the source files of one binary. The repository is the one that this program runs in, or else the one that
    /// holds the files.
    pub fn locate(&self, paths: &[&str]) -> Vec<Option<RepoFile>> {
        let paths = paths.iter().map(|path| without_dots(path)).collect_vec();
        let own = || paths.iter().filter(|path| !is_foreign_source(path));
        let root = own().next().and_then(|_| {
            let here = self.here.get_or_init(|| Repository::here().ok().map(|repository| repository.0));
            here.clone().or_else(|| own().flat_map(|path| checkouts_around(path)).next().map(Path::to_owned))
        });
        let Some(root) = root else { return vec![None; paths.len()] };
        let mut checkouts = self.checkouts.lock().unwrap_or_else(PoisonError::into_inner);
        checkouts.entry(root).or_insert_with_key(|root| Checkout::read(root)).locate(&paths)
    }
}

impl Checkout {
    fn read(root: &Path) -> Self {
        let repository = Repository(root.to_owned());
        let listed = repository.text(&["ls-files", "-z", "--recurse-submodules"]).unwrap_or_default();
        let tracked = listed.split_terminator('\0').map(str::to_owned).collect();
        let copies = Map::from_iter([(root.to_owned(), true)]);
        Self { repository, tracked, code_owners: CodeOwners::find(root), copies }
    }

    fn locate(&mut self, paths: &[String]) -> Vec<Option<RepoFile>> {
        let in_copies = paths.iter().map(|path| self.within_copy(path)).collect_vec();
        // A file that lies in a checkout of another repository is that one's, however like ours its path is.
        let is_elsewhere = |path: &str| checkouts_around(path).next().is_some() && Path::new(path).exists();
        let is_open = |path: &&String| !is_foreign_source(path) && !is_elsewhere(path);
        let open = paths.iter().zip(&in_copies).filter(|(_, found)| found.is_none()).map(|(path, _)| path);
        let open: Set<&String> = open.filter(is_open).collect();
        let build_root = self.build_root(&open);
        let locate = |(path, in_copy): (&String, Option<&str>)| {
            let path = in_copy.or_else(|| below(path, build_root?).filter(|_| open.contains(path)))?;
            let owners = self.code_owners.as_ref().map(|code_owners| code_owners.of(path).join(" "));
            Some(RepoFile { path: Arc::from(path), owners: owners.map(Arc::from) })
        };
        paths.iter().zip(in_copies).map(locate).collect()
    }

    /// The path from the root of a checkout of this repository, such as a worktree or a copy that `ab` built.
    fn within_copy<'p>(&mut self, path: &'p str) -> Option<&'p str> {
        let Self { repository, copies, tracked, .. } = self;
        let has_our_commit =
            |root: &PathBuf| Repository(root.clone()).commit("HEAD").is_ok_and(|sha| repository.commit(&sha).is_ok());
        let root =
            checkouts_around(path).find(|root| *copies.entry(root.to_path_buf()).or_insert_with_key(has_our_commit))?;
        let relative = Path::new(path).strip_prefix(root).ok()?.to_str()?;
        (tracked.contains(relative) || !is_foreign_source(path)).then_some(relative)
    }

    /// Where the repository was when the program was built, if that is gone or on another machine: the start that
    /// leaves the most paths as tracked files. At least half of the paths below it must be, or it is another project's.
    fn build_root<'p>(&self, paths: &Set<&'p String>) -> Option<&'p str> {
        let starts = paths.iter().flat_map(|&path| {
            let cuts = std::iter::once(0).chain(path.match_indices('/').map(|(at, _)| at + 1));
            cuts.filter(|&cut| self.tracked.contains(&path[cut..])).map(|cut| &path[..cut])
        });
        let (root, tracked) =
            starts.counts().into_iter().min_by_key(|&(root, count)| (Reverse(count), root.len(), root))?;
        (2 * tracked >= paths.iter().filter(|path| below(path, root).is_some()).count()).then_some(root)
    }
}

fn below<'p>(path: &'p str, root: &str) -> Option<&'p str> {
    path.strip_prefix(root).filter(|rest| !rest.starts_with('/') && !rest.starts_with("../"))
}

/// The roots of the checkouts that a path lies in, innermost first.
fn checkouts_around(path: &str) -> impl Iterator<Item = &Path> {
    Path::new(path).ancestors().skip(1).filter(|folder| folder.is_absolute() && folder.join(".git").exists())
}

/// A build in `out/` names its files `out/../src/a.c`.
fn without_dots(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/').filter(|name| !matches!(*name, "" | ".")) {
        if name == ".." && names.last().is_some_and(|last| *last != "..") {
            names.pop();
        } else {
            names.push(name);
        }
    }
    format!("{}{}", if path.starts_with('/') { "/" } else { "" }, names.join("/"))
}
