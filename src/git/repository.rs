//! Questions to one repository: its revisions, their ancestry, and what is not committed.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::{REPOSITORY_VARIABLES, run};

/// These would make a copy partial, tie its index to the repository's, or start a daemon.
const PLAIN: [&str; 3] = ["core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false"];

/// A checkout, by its top folder.
#[derive(Clone)]
pub struct Repository(pub(super) PathBuf);

/// A path at which the working tree differs from the last commit.
pub struct Uncommitted {
    pub path: PathBuf,
    pub is_tracked: bool,
}

impl Repository {
    /// The one that this program runs in.
    pub fn here() -> Result<Self> {
        Ok(Self::around(Path::new("."))?.0)
    }

    /// The repository that holds a folder, and the path from its top to that folder.
    pub fn around(folder: &Path) -> Result<(Self, PathBuf)> {
        let path = |flag: &str| -> Result<PathBuf> {
            let line = run(Self(folder.to_owned()).command().args(["rev-parse", flag]))?;
            Ok(OsStr::from_bytes(line.strip_suffix(b"\n").unwrap_or(&line)).into())
        };
        Ok((Self(path("--show-toplevel")?), path("--show-prefix")?))
    }

    pub fn top(&self) -> &Path {
        &self.0
    }

    pub(super) fn command(&self) -> Command {
        let mut command = super::command();
        command.current_dir(&self.0).args(PLAIN.iter().flat_map(|setting| ["-c", setting]));
        for variable in REPOSITORY_VARIABLES {
            command.env_remove(variable);
        }
        command
    }

    pub(super) fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&run(self.command().args(arguments))?).trim_end().to_owned())
    }

    fn lines(&self, arguments: &[&str]) -> Result<Vec<String>> {
        Ok(self.text(arguments)?.lines().map(str::to_owned).collect())
    }

    /// The entries that a command lists with `-z`, which are bytes as paths are.
    pub(super) fn entries(&self, arguments: &[&str]) -> Result<Vec<Vec<u8>>> {
        let listed = run(self.command().arg(arguments[0]).arg("-z").args(&arguments[1..]))?;
        Ok(listed.split(|byte| *byte == 0).filter(|entry| !entry.is_empty()).map(<[u8]>::to_vec).collect())
    }

    pub(super) fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        Ok(self.entries(arguments)?.iter().map(|path| OsStr::from_bytes(path).into()).collect())
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        let sha =
            self.text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")]);
        sha.ok().with_context(|| {
            format!("git knows no revision {revision}; a shallow clone may need `git fetch --unshallow`")
        })
    }

    /// The branch that a revision names, without its remote, or else that of the CI job for its commit.
    pub fn branch(&self, revision: &str) -> Result<Option<String>> {
        let name = self.text(&["rev-parse", "--symbolic-full-name", "--verify", "--end-of-options", revision])?;
        let of_remote = || Some(name.strip_prefix("refs/remotes/")?.split_once('/')?.1);
        let named = name.strip_prefix("refs/heads/").or_else(of_remote).map(str::to_owned);
        Ok(named.or_else(|| super::ci::branch_of(&self.commit(revision).ok()?)))
    }

    pub fn subject(&self, sha: &str) -> Result<String> {
        self.text(&["log", "-1", "--no-show-signature", "--format=%s", sha])
    }

    pub fn parents(&self, sha: &str) -> Result<Vec<String>> {
        self.lines(&["rev-parse", &format!("{sha}^@")])
    }

    /// The last commit that both have. `None` for unrelated histories.
    pub fn merge_base(&self, one: &str, other: &str) -> Option<String> {
        self.text(&["merge-base", one, other]).ok()
    }

    /// The commits that `new` has and `old` lacks, each after its parents.
    pub fn commits_between(&self, old: &str, new: &str) -> Result<Vec<String>> {
        self.lines(&["rev-list", "--topo-order", "--reverse", new, &format!("^{old}")])
    }

    /// One line of descent from `old`, which it leaves out, to `new`. It follows first parents wherever they lead there.
    pub fn line_of_descent(&self, old: &str, new: &str) -> Result<Vec<String>> {
        let graph = self.lines(&["rev-list", "--ancestry-path", "--parents", new, &format!("^{old}")])?;
        let parents: crate::model::Map<&str, &str> = graph.iter().filter_map(|line| line.split_once(' ')).collect();
        let step = |sha: &&str| parents.get(sha)?.split(' ').find(|it| *it == old || parents.contains_key(it));
        let line = std::iter::successors(Some(new), step).take_while(|sha| *sha != old);
        Ok(line.map(str::to_owned).collect::<Vec<_>>().into_iter().rev().collect())
    }

    pub fn paths_between(&self, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        self.paths(&["diff-tree", "-r", "--name-only", "--no-renames", old, new, "--"])
    }

    /// Changed files, and new ones that git does not ignore, also inside submodules.
    pub fn uncommitted(&self) -> Result<Vec<Uncommitted>> {
        let status = ["status", "--porcelain", "--no-renames", "--untracked-files=all", "--ignore-submodules=none"];
        let mut changes = Vec::new();
        for entry in self.entries(&status)? {
            let Some((state, path)) = entry.split_at_checked("XY ".len()) else { continue };
            let (path, is_tracked) = (PathBuf::from(OsStr::from_bytes(path)), state != b"?? ");
            let inner = self.submodule(&path).map(|inner| inner.uncommitted()).transpose()?.unwrap_or_default();
            changes.extend(inner.into_iter().map(|it| Uncommitted { path: path.join(it.path), ..it }));
            changes.push(Uncommitted { path, is_tracked });
        }
        Ok(changes)
    }

    /// The repository that is checked out at a path, if one is.
    pub(super) fn submodule(&self, path: &Path) -> Option<Self> {
        let folder = self.0.join(path);
        let is_folder = folder.symlink_metadata().is_ok_and(|found| found.is_dir());
        (is_folder && folder.join(".git").exists()).then_some(Self(folder))
    }
}
