//! The workspace: turns a revision into built files, in a worktree of its own.

pub mod cache;
mod from_head;
mod key;
pub mod layout;
mod manifest;
pub mod watch;

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use cache::Folder;
pub use from_head::FromHead;
use itertools::Itertools;
use layout::LinkNotes;
use manifest::Manifest;

use super::Failed;
use super::executor::{self, Invocation};
use crate::compare::EditedFile;
use crate::git::{self, Repository, WorkingTree};
use crate::model::Set;

/// As a revision: the working tree as it is.
pub const WORKING_TREE: &str = ".";
/// Each of these would make both revisions build into one folder. Where one is set, it is pointed into the worktree.
const OUTPUT_VARIABLES: [&str; 3] = ["CARGO_TARGET_DIR", "CARGO_BUILD_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"];
/// Larger files, and files beyond this many, are not searched for the edit unless they hold sampled code.
const LARGEST_EDITED_FILE: u64 = 1 << 20;
const MOST_EDITED_FILES: usize = 2000;

pub struct Builder {
    pub repository: Repository,
    /// The user's folder, from the repository's top. Commands run in the same folder of a worktree.
    inside: PathBuf,
    rebuild: bool,
    /// The commits whose builds may be reused despite `rebuild`.
    rebuilt: Set<String>,
    /// The files that this program writes itself, by device and inode. They are no part of the working tree.
    own_files: Vec<(u64, u64)>,
}

/// How a revision is built.
#[derive(Clone, Copy)]
pub struct Recipe<'a> {
    pub command: Option<&'a str>,
    pub from_head: Option<&'a FromHead>,
    pub patch: Option<&'a Patch>,
    /// Its links are written down, so that they can be repeated in other layouts.
    pub is_relinkable: bool,
}

/// Other text for one file that a revision has.
#[derive(Hash)]
pub struct Patch {
    /// From the repository's top.
    pub path: PathBuf,
    pub text: String,
}

/// A revision that is built, in the state in which its build left it.
pub struct Workspace {
    pub revision: String,
    pub sha: String,
    pub branch: Option<String>,
    /// The files that differ from the commit.
    uncommitted: Vec<PathBuf>,
    pub tree: PathBuf,
    /// Where commands run.
    folder: PathBuf,
    manifest: Manifest,
    cache_folder: Folder,
}

impl Builder {
    /// `folder` is where the user is, and `own_files` are the database and the output.
    pub fn new(folder: &Path, rebuild: bool, own_files: &[PathBuf]) -> Result<Self> {
        let (repository, inside) = Repository::around(folder).context("revisions need a git checkout")?;
        cache::sweep()?;
        let streams = ["/proc/self/fd/1", "/proc/self/fd/2"].map(PathBuf::from);
        let own_files = own_files.iter().chain(&streams).filter_map(|path| path.metadata().ok());
        let own_files = own_files.map(|file| (file.dev(), file.ino())).collect();
        Ok(Self { repository, inside, rebuild, rebuilt: Set::default(), own_files })
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        self.repository.commit(name_for_git(revision))
    }

    /// Says that a commit was built afresh, and need not be again.
    pub fn reuse(&mut self, sha: &str) {
        self.rebuilt.insert(sha.to_owned());
    }

    /// `announce` is called unless an earlier build is reused.
    pub fn build(&self, revision: &str, recipe: Recipe<'_>, announce: impl FnOnce()) -> Result<Workspace> {
        let sha = self.commit(revision)?;
        let is_own =
            |path: &Path| path.symlink_metadata().is_ok_and(|it| self.own_files.contains(&(it.dev(), it.ino())));
        let (mut uncommitted, mut working_tree) = (Vec::new(), None);
        if revision == WORKING_TREE {
            let changes = self.repository.uncommitted()?.into_iter();
            let changes =
                changes.filter(|change| change.is_tracked || !is_own(&self.repository.top().join(&change.path)));
            uncommitted = changes.map(|change| change.path).collect();
            working_tree = Some(WorkingTree::list(&self.repository, &is_own)?);
        }
        let place = self.repository.top().join(&self.inside);
        let cache_folder = Folder::take(&key::of(&place, &sha, working_tree.as_ref(), recipe))?;
        let (tree, manifest_file) = (cache_folder.join("tree"), cache_folder.join("manifest"));
        let earlier = ((!self.rebuild || self.rebuilt.contains(&sha)) && cache_folder.is_kept())
            .then(|| Manifest::read(&manifest_file))
            .flatten();
        let reusable = earlier.filter(|manifest| manifest.restore(&tree));
        let is_reused = reusable.is_some();
        let mut workspace = Workspace {
            revision: revision.to_owned(),
            branch: self.repository.branch(name_for_git(revision))?,
            sha,
            uncommitted,
            folder: tree.join(&self.inside),
            tree,
            manifest: reusable.unwrap_or_default(),
            cache_folder,
        };
        log::info!(
            "{revision}: {} in {}",
            if is_reused { "reusing the build" } else { "building" },
            workspace.tree.display()
        );
        if !is_reused {
            announce();
            workspace.cache_folder.stop_keeping();
            workspace.manifest = self.build_relinkably(&workspace, working_tree.as_ref(), recipe)?;
            workspace.manifest.write(&manifest_file).with_context(|| manifest_file.display().to_string())?;
        }
        workspace.cache_folder.keep()?;
        Ok(workspace)
    }

    /// Where writing down the links gets in the build's way, it is made again without that.
    fn build_relinkably(
        &self,
        workspace: &Workspace,
        working_tree: Option<&WorkingTree>,
        recipe: Recipe<'_>,
    ) -> Result<Manifest> {
        let (notes, built) = (workspace.link_notes(), self.build_afresh(workspace, working_tree, recipe));
        let obstacle = match &built {
            _ if !recipe.is_relinkable || recipe.command.is_none() => None,
            Ok(_) => notes.disturbed_order(),
            Err(error) => error
                .downcast_ref::<Failed>()
                .filter(|failed| notes.may_have_broken(&failed.output))
                .map(|_| "the build fails when each function gets a section of its own"),
        };
        let Some(obstacle) = obstacle else { return built };
        log::info!("{}: building again, as {obstacle}", workspace.revision);
        notes.give_up(obstacle)?;
        self.build_afresh(workspace, working_tree, Recipe { is_relinkable: false, ..recipe })
    }

    fn build_afresh(
        &self,
        workspace: &Workspace,
        working_tree: Option<&WorkingTree>,
        recipe: Recipe<'_>,
    ) -> Result<Manifest> {
        let Workspace { revision, sha, tree, .. } = workspace;
        cache::remove_all(tree).with_context(|| format!("cannot clear {}", tree.display()))?;
        match working_tree {
            Some(working_tree) => working_tree.copy(tree)?,
            None => self.repository.copy_commit(sha, tree)?,
        }
        recipe.from_head.map(|files| files.put_in(tree)).transpose()?;
        if let Some(Patch { path, text }) = recipe.patch {
            let file = tree.join(path);
            anyhow::ensure!(
                file.canonicalize().is_ok_and(|real| real == file),
                "{revision} has no file {}",
                path.display()
            );
            std::fs::write(&file, text).with_context(|| file.display().to_string())?;
        }
        // The user's folder may be new, or may have been a link in this revision.
        for folder in self.inside.ancestors().collect_vec().into_iter().rev().map(|inside| tree.join(inside)) {
            match folder.symlink_metadata() {
                Ok(found) => anyhow::ensure!(found.is_dir(), "{} is no folder in {revision}", self.inside.display()),
                Err(_) => std::fs::create_dir(&folder).with_context(|| folder.display().to_string())?,
            }
        }
        let (started, mut read) = (jiff::Timestamp::now(), Some(Default::default()));
        if let Some(script) = recipe.command {
            let words = ["sh", "-c", script].map(OsString::from).into();
            let mut build = workspace.invocation(format!("the build of {revision}"), words);
            if recipe.is_relinkable {
                workspace.link_notes().start()?;
                build = workspace.link_notes().watching(build);
            }
            let log = workspace.cache_folder.join("build.log");
            let (built, opened) = watch::opened_during(Some([tree]), || executor::run_to_end(&build, &log));
            built?;
            read = opened.map(|[opened]| opened);
        }
        Ok(Manifest::of(tree, started..jiff::Timestamp::now(), read))
    }

    /// The text files that differ between two workspaces.
    pub fn edited_files(&self, [base, head]: [&Workspace; 2]) -> Result<Vec<EditedFile>> {
        let committed = self.repository.paths_between(&base.sha, &head.sha)?;
        // A file that lies behind a link is not the revision's own.
        let text = |path: &PathBuf| match path.canonicalize() {
            Ok(real) if real == *path && path.metadata().ok()?.len() <= LARGEST_EDITED_FILE => {
                std::fs::read_to_string(path).ok()
            }
            Ok(_) => None,
            Err(_) => Some(String::new()),
        };
        let edited = |path: &PathBuf| {
            let paths = [base.tree.join(path), head.tree.join(path)];
            let texts = [text(&paths[0])?, text(&paths[1])?];
            Some(EditedFile { texts, paths: paths.map(|path| path.display().to_string()) })
        };
        let paths = committed.iter().chain(&base.uncommitted).chain(&head.uncommitted).unique();
        Ok(paths.filter_map(edited).take(MOST_EDITED_FILES).collect())
    }
}

impl Workspace {
    pub fn is_dirty(&self) -> bool {
        !self.uncommitted.is_empty()
    }

    /// A command that runs in this worktree, with nothing in its environment that leads back to the user's checkout.
    /// Messages call it `name`.
    pub fn invocation(&self, name: String, words: Vec<OsString>) -> Invocation {
        let outputs = OUTPUT_VARIABLES.into_iter().filter(|variable| std::env::var_os(variable).is_some());
        let outputs = outputs.map(|variable| (variable.into(), Some(self.folder.join("target").into())));
        let environment = git::REPOSITORY_VARIABLES.into_iter().map(|variable| (variable.into(), None)).chain(outputs);
        Invocation { name, words, folder: self.folder.clone(), environment: environment.collect() }
    }

    /// Whether a file was last written while this revision was being built.
    pub fn may_have_written(&self, file: &Path) -> bool {
        let changed = |found: std::fs::Metadata| jiff::Timestamp::new(found.ctime(), found.ctime_nsec() as i32).ok();
        file.metadata().ok().and_then(changed).is_some_and(|time| self.manifest.built_during().contains(&time))
    }

    /// Whether the build may have read the file at this path from the worktree's top.
    pub fn may_have_read(&self, path: &Path) -> bool {
        self.manifest.may_have_read(path)
    }

    pub fn link_notes(&self) -> LinkNotes {
        LinkNotes(self.cache_folder.join("links"))
    }

    pub fn built_during(&self) -> std::ops::Range<SystemTime> {
        let during = self.manifest.built_during();
        let time = |time: jiff::Timestamp| SystemTime::UNIX_EPOCH + Duration::from_nanos(time.as_nanosecond() as u64);
        time(during.start)..time(during.end)
    }

    pub fn was_built_after(&self, other: &Self) -> bool {
        self.manifest.built_during().start > other.manifest.built_during().start
    }

    /// Makes the next call build it again.
    pub fn discard(&self) {
        self.cache_folder.stop_keeping();
    }
}

fn name_for_git(revision: &str) -> &str {
    if revision == WORKING_TREE { "HEAD" } else { revision }
}
