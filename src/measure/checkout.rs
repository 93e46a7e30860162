//! A revision, built in a worktree of its own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::cache::{self, Folder};
use super::group::Group;
use super::{Failed, Program};
use crate::compare::EditedFile;
use crate::git::{self, Repository};
use crate::model::interrupt;

/// As a revision: the working tree as it is.
pub const WORKING_TREE: &str = ".";
/// A build is reused only if these are as they were.
const BUILD_VARIABLES: [&str; 10] =
    ["PATH", "CC", "CXX", "CFLAGS", "CXXFLAGS", "CPPFLAGS", "LDFLAGS", "RUSTFLAGS", "RUSTUP_TOOLCHAIN", "GOFLAGS"];
const WATCH_PAUSE: Duration = Duration::from_millis(20);
/// Larger files, and files beyond this many, are not searched for the edit unless they hold sampled code.
const LARGEST_EDITED_FILE: u64 = 1 << 20;
const MOST_EDITED_FILES: usize = 2000;

pub struct Builder {
    pub repository: Repository,
    /// The folder that this program runs in, from the repository's top. Commands run in the same one of a worktree.
    inside: PathBuf,
    command: Option<String>,
    rebuild: bool,
    /// Files of the working tree that are not copied, as they are this program's own.
    own_files: Vec<PathBuf>,
}

pub struct Checkout {
    pub sha: String,
    pub branch: Option<String>,
    /// Whether it has changes that are not committed.
    pub is_dirty: bool,
    pub tree: PathBuf,
    changed: Vec<PathBuf>,
    revision: String,
    _folder: Folder,
}

impl Builder {
    pub fn new(command: Option<String>, rebuild: bool, own_files: &[&Path]) -> Result<Self> {
        let repository = Repository::here().context("revisions need a git checkout")?;
        let inside = Repository(".".into()).text(&["rev-parse", "--show-prefix"])?.into();
        cache::sweep()?;
        Ok(Self {
            repository,
            inside,
            command,
            rebuild,
            own_files: own_files.iter().filter_map(|path| path.canonicalize().ok()).collect(),
        })
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        self.repository.commit(if revision == WORKING_TREE { "HEAD" } else { revision })
    }

    /// `announce` is called unless an earlier build is reused.
    pub fn build(&self, revision: &str, announce: impl FnOnce()) -> Result<Checkout> {
        let (sha, is_working_tree) = (self.commit(revision)?, revision == WORKING_TREE);
        let mut changed = if is_working_tree { self.repository.changed_files()? } else { Vec::new() };
        changed.retain(|path| !self.own_files.contains(&self.repository.0.join(path)));
        let folder = Folder::take(&self.key(&sha, &changed))?;
        let tree = folder.join("tree");
        if self.rebuild || !folder.is_kept() {
            announce();
            folder.stop_keeping();
            let _ = std::fs::remove_dir_all(&tree);
            self.repository.copy_commit(&sha, &tree)?;
            changed.iter().try_for_each(|path| {
                copy_file(&self.repository.0.join(path), &tree.join(path)).with_context(|| path.display().to_string())
            })?;
            self.run_build(revision, &tree, &folder.join("build.log"))?;
        }
        folder.keep()?;
        let named = self.repository.text(&[
            "rev-parse",
            "--symbolic-full-name",
            "--verify",
            "--end-of-options",
            if is_working_tree { "HEAD" } else { revision },
        ])?;
        let branch = named
            .strip_prefix("refs/heads/")
            .or_else(|| Some(named.strip_prefix("refs/remotes/")?.split_once('/')?.1))
            .map(str::to_owned);
        Ok(Checkout {
            sha,
            branch,
            is_dirty: is_working_tree && git::is_dirty(),
            tree,
            changed,
            revision: revision.to_owned(),
            _folder: folder,
        })
    }

    fn key(&self, sha: &str, changed: &[PathBuf]) -> [u8; 16] {
        let mut hash = Xxh3::new();
        hash.update(
            format!(
                "{:?}",
                (&self.repository.0, &self.inside, sha, &self.command, BUILD_VARIABLES.map(std::env::var_os), changed)
            )
            .as_bytes(),
        );
        for path in changed {
            let content =
                std::fs::read(self.repository.0.join(path)).map(|content| xxhash_rust::xxh3::xxh3_128(&content));
            hash.update(&content.unwrap_or(0).to_le_bytes());
        }
        hash.digest128().to_le_bytes()
    }

    fn run_build(&self, revision: &str, tree: &Path, log: &Path) -> Result<()> {
        std::fs::create_dir_all(tree.join(&self.inside))?;
        let Some(script) = &self.command else { return Ok(()) };
        let group = Group::new()?;
        // With that variable, both revisions would be built into one folder.
        let mut build = group
            .command("sh", log)?
            .args(["-c", script])
            .current_dir(tree.join(&self.inside))
            .env_remove("CARGO_TARGET_DIR")
            .spawn()?;
        loop {
            match build.try_wait()? {
                Some(status) if status.success() => return Ok(()),
                Some(status) => return Err(Failed::error(format!("the build of {revision} failed ({status})"), log)),
                None => interrupt::check().map(|()| std::thread::sleep(WATCH_PAUSE))?,
            }
        }
    }

    pub fn program(&self, checkout: &Checkout, command: &[OsString]) -> Program {
        let name = format!("the command, in a fresh worktree of {},", checkout.revision);
        Program { name, command: command.to_vec(), folder: checkout.tree.join(&self.inside) }
    }

    /// The text files that differ between two checkouts.
    pub fn edited_files(&self, [base, head]: [&Checkout; 2]) -> Result<Vec<EditedFile>> {
        let paths = self.repository.paths_between(&base.sha, &head.sha)?;
        let text = |path: &PathBuf| match path.metadata() {
            Ok(file) => (file.len() <= LARGEST_EDITED_FILE).then(|| std::fs::read_to_string(path).ok())?,
            Err(_) => Some(String::new()),
        };
        let edited = |path: &PathBuf| {
            let paths = [base.tree.join(path), head.tree.join(path)];
            Some(EditedFile {
                texts: [text(&paths[0])?, text(&paths[1])?],
                paths: paths.map(|path| path.display().to_string()),
            })
        };
        Ok(paths
            .iter()
            .chain(&base.changed)
            .chain(&head.changed)
            .unique()
            .filter_map(edited)
            .take(MOST_EDITED_FILES)
            .collect())
    }
}

/// A link stays a link, and a file that is gone is removed.
fn copy_file(from: &Path, to: &Path) -> std::io::Result<()> {
    let _ = std::fs::remove_file(to);
    let Ok(found) = from.symlink_metadata() else { return Ok(()) };
    std::fs::create_dir_all(to.parent().unwrap_or(to))?;
    if found.is_symlink() {
        std::os::unix::fs::symlink(from.read_link()?, to)
    } else {
        std::fs::copy(from, to).map(drop)
    }
}
