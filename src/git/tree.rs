//! Copies of a repository's revisions, made without changing the repository.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// What would make a copy partial, or tie its index to the repository's.
const PLAIN: [&str; 3] = ["core.sparseCheckout=false", "core.splitIndex=false", "core.fsmonitor=false"];

/// A checkout, by its top folder.
pub struct Repository(pub PathBuf);

impl Repository {
    /// The one that this program runs in.
    pub fn here() -> Result<Self> {
        Ok(Self(Self(".".into()).text(&["rev-parse", "--show-toplevel"])?.into()))
    }

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.current_dir(&self.0).arg("--no-optional-locks").args(PLAIN.iter().flat_map(|setting| ["-c", setting]));
        // A hook gets these, and they would lead every command to the hook's repository.
        command.env_remove("GIT_DIR").env_remove("GIT_INDEX_FILE").env_remove("GIT_WORK_TREE").stdin(Stdio::null());
        command
    }

    pub fn text(&self, arguments: &[&str]) -> Result<String> {
        Ok(String::from_utf8_lossy(&run(self.command().args(arguments))?).trim_end().to_owned())
    }

    fn paths(&self, arguments: &[&str]) -> Result<Vec<PathBuf>> {
        let listed = run(self.command().arg(arguments[0]).arg("-z").args(&arguments[1..]))?;
        Ok(listed
            .split(|byte| *byte == 0)
            .filter(|path| !path.is_empty())
            .map(|path| OsStr::from_bytes(path).into())
            .collect())
    }

    pub fn commit(&self, revision: &str) -> Result<String> {
        let sha =
            self.text(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")]);
        sha.ok().with_context(|| {
            format!("git knows no revision {revision}; a shallow clone may need `git fetch --unshallow`")
        })
    }

    pub fn paths_between(&self, old: &str, new: &str) -> Result<Vec<PathBuf>> {
        self.paths(&["diff", "--name-only", "--no-renames", old, new, "--"])
    }

    /// The files that differ from the commit or are new, unless git ignores them. Of a submodule that differs, all.
    pub fn changed_files(&self) -> Result<Vec<PathBuf>> {
        self.files_of(
            [
                self.paths(&["diff", "--name-only", "--no-renames", "HEAD", "--"])?,
                self.paths(&["ls-files", "--others", "--exclude-standard"])?,
            ]
            .concat(),
        )
    }

    fn files_of(&self, paths: Vec<PathBuf>) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in paths {
            let inner = Self(self.0.join(&path));
            if !inner.0.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                files.push(path);
            } else if inner.0.join(".git").exists() {
                let all =
                    inner.files_of(inner.paths(&["ls-files", "--cached", "--others", "--exclude-standard"])?)?;
                files.extend(all.iter().map(|file| path.join(file)));
            }
        }
        Ok(files)
    }

    /// Writes a commit into a new folder, with the submodules that are checked out here.
    /// The copy borrows this repository's objects and has its tags, so that a build can ask git for its version.
    pub fn copy_commit(&self, sha: &str, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        let (copy, git) = (Self(folder.to_owned()), folder.join(".git"));
        copy.text(&[
            "init",
            "--quiet",
            "--template=",
            &format!("--object-format={}", self.text(&["rev-parse", "--show-object-format"])?),
        ])?;
        let common = self.0.join(self.text(&["rev-parse", "--git-common-dir"])?);
        std::fs::write(git.join("objects/info/alternates"), common.join("objects").as_os_str().as_bytes())?;
        std::fs::write(
            git.join("packed-refs"),
            run(self.command().args(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"]))?,
        )?;
        std::fs::write(git.join("shallow"), std::fs::read(common.join("shallow")).unwrap_or_default())?;
        std::fs::write(git.join("HEAD"), sha)?;
        run(self.command().env("GIT_INDEX_FILE", git.join("index")).arg("--work-tree").arg(folder).args([
            "read-tree",
            "--reset",
            "-u",
            "--no-recurse-submodules",
            sha,
        ]))?;
        for entry in self.text(&["ls-tree", "-r", "-z", sha])?.split('\0') {
            if let Some((inner_sha, path)) = entry.strip_prefix("160000 commit ").and_then(|rest| rest.split_once('\t'))
                && self.0.join(path).join(".git").exists()
            {
                Self(self.0.join(path))
                    .copy_commit(inner_sha, &folder.join(path))
                    .with_context(|| format!("submodule {path}"))?;
            }
        }
        Ok(())
    }
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
