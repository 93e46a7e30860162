//! The one module that runs git. It only ever reads the user's repository.
//!
//! The functions here ask about the checkout that the program runs in, and answer nothing without git or a checkout.
//! [`Repository`] is for work that needs one, and reports git's errors.

mod ancestry;
mod ci;
mod code_owners;
mod copy;
mod repo_files;
mod repository;

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

pub use ancestry::{describe, is_shallow, trace};
use anyhow::{Context, Result, ensure};
pub use copy::WorkingTree;
pub use repo_files::RepoFiles;
pub use repository::Repository;

/// A hook gets these, and they would lead git to the hook's repository from any folder.
pub const REPOSITORY_VARIABLES: [&str; 7] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_PREFIX",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
];
const SOURCE_ENDINGS: &str =
    "c h cc cpp cxx hh hpp hxx inc s rs go zig swift java kt scala py pyx js mjs cjs ts rb lua";

/// The commit that a revision such as `HEAD~1` names.
pub fn resolve(revision: &str) -> Option<String> {
    git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")], Stdio::null())
}

/// `HEAD` means another commit tomorrow, so it becomes a hash. Any other name is the user's own.
pub fn pin(name: String) -> String {
    name.starts_with("HEAD").then(|| resolve(&name)).flatten().unwrap_or(name)
}

pub fn branch() -> Option<String> {
    git(&["symbolic-ref", "--quiet", "--short", "HEAD"], Stdio::null()).or_else(|| ci::branch_of(&resolve("HEAD")?))
}

/// Whether the code differs from the commit: a tracked file was changed, or there is a new source file.
/// Other new files do not count, as the program that was just built is usually one of them.
pub fn is_dirty() -> bool {
    let is_source = |path: &std::path::Path| {
        let ending = path.extension().unwrap_or_default();
        SOURCE_ENDINGS.split(' ').any(|known| ending.eq_ignore_ascii_case(known))
    };
    let changes = Repository::here().and_then(|repository| repository.uncommitted()).unwrap_or_default();
    changes.iter().any(|change| change.is_tracked || is_source(&change.path))
}

/// Standard input from a file, which unlike a pipe cannot fill up.
fn lines(items: impl Iterator<Item = impl std::fmt::Display>) -> Option<Stdio> {
    let mut file = tempfile::tempfile().ok()?;
    file.write_all(items.map(|item| format!("{item}\n")).collect::<String>().as_bytes())
        .and_then(|()| file.rewind())
        .ok()?;
    Some(file.into())
}

fn git(arguments: &[&str], input: Stdio) -> Option<String> {
    Some(String::from_utf8_lossy(&output(arguments, input)?).trim_end().to_owned())
}

fn output(arguments: &[&str], input: Stdio) -> Option<Vec<u8>> {
    run(command().args(arguments).stdin(input)).ok()
}

fn command() -> Command {
    let mut command = Command::new("git");
    // Without this, `git status` would refresh the user's index.
    command.arg("--no-optional-locks").stdin(Stdio::null());
    command
}

fn run(command: &mut Command) -> Result<Vec<u8>> {
    log::debug!("git {}", command.get_args().collect::<Vec<_>>().join(" ".as_ref()).display());
    let output = command.output().context("cannot run git")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output.stdout)
}
