//! The files that every revision takes from the head, so that one version of the benchmarks measures them all.

use std::hash::Hash;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::cache::{self, Folder};
use super::{Builder, WORKING_TREE};
use crate::git::WorkingTree;

pub struct FromHead {
    /// From the repository's top.
    paths: Vec<PathBuf>,
    /// It holds a copy of the head's sources, with nothing built.
    copy: Folder,
    /// Of the paths, and all that they hold.
    pub digest: u128,
}

impl FromHead {
    /// `paths` are as the user names them.
    pub fn take(builder: &Builder, head: &str, paths: &[PathBuf]) -> Result<Self> {
        let copy = Folder::take(b"from-head")?;
        let (top, mut hash) = (copy.join("tree"), Xxh3::new());
        cache::remove_all(&top)?;
        match head {
            WORKING_TREE => WorkingTree::list(&builder.repository, &|_| false)?.copy(&top)?,
            _ => builder.repository.copy_commit(&builder.commit(head)?, &top)?,
        }
        let from_top = |path: &PathBuf| {
            let full = builder.repository.top().join(&builder.inside).join(path);
            let inside = full.strip_prefix(builder.repository.top()).ok().and_then(without_dots);
            let inside = inside.filter(|inside| *inside != Path::new(""));
            inside.with_context(|| {
                format!("--from-head takes a path inside the repository, and {} is none", path.display())
            })
        };
        let paths: Vec<PathBuf> = paths.iter().map(from_top).try_collect()?;
        for path in &paths {
            let is_there = !lies_behind_link(&top, path) && top.join(path).symlink_metadata().is_ok();
            ensure!(is_there, "{head} has no {} for --from-head", path.display());
            for entry in entries(&top.join(path)) {
                let entry = entry?;
                let content = entry.file_type().is_file().then(|| std::fs::read(entry.path())).transpose()?;
                (entry.path().strip_prefix(&top)?, content, entry.path().read_link().ok()).hash(&mut hash);
            }
        }
        Ok(Self { paths, copy, digest: hash.digest128() })
    }

    /// Replaces what a worktree has at the paths.
    pub fn put_in(&self, tree: &Path) -> Result<()> {
        let top = self.copy.join("tree");
        for path in &self.paths {
            ensure!(
                !lies_behind_link(tree, path),
                "{} lies behind a link in the base, so --from-head cannot replace it",
                path.display()
            );
            let target = tree.join(path);
            std::fs::remove_file(&target).or_else(|_| cache::remove_all(&target))?;
            std::fs::create_dir_all(target.with_file_name(""))?;
            for entry in entries(&top.join(path)) {
                let entry = entry?;
                let target = tree.join(entry.path().strip_prefix(&top)?);
                match entry.file_type() {
                    kind if kind.is_dir() => std::fs::create_dir(&target),
                    kind if kind.is_symlink() => std::os::unix::fs::symlink(entry.path().read_link()?, &target),
                    _ => std::fs::copy(entry.path(), &target).map(drop),
                }
                .with_context(|| target.display().to_string())?;
            }
        }
        Ok(())
    }
}

fn entries(path: &Path) -> walkdir::WalkDir {
    walkdir::WalkDir::new(path).follow_root_links(false).sort_by_file_name()
}

/// Writing there could change files outside the worktree.
fn lies_behind_link(top: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|folder| *folder != *"" && top.join(folder).is_symlink())
}

/// `None` if the path leads out of where it starts.
fn without_dots(path: &Path) -> Option<PathBuf> {
    path.components().try_fold(PathBuf::new(), |mut plain, part| match part {
        Component::Normal(name) => Some(plain.join(name)),
        Component::ParentDir => plain.pop().then_some(plain),
        _ => Some(plain),
    })
}
