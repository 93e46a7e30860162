//! What git says about the checkout that the program runs in. Without git or a checkout, nothing.

mod ancestry;
mod code_owners;
mod repo_files;
mod tree;

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

pub use ancestry::{describe, is_shallow, trace};
pub use repo_files::RepoFiles;
pub use tree::Repository;

/// The commit that a revision such as `HEAD~1` names.
pub fn resolve(revision: &str) -> Option<String> {
    git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")], Stdio::null())
}

/// `HEAD` means another commit tomorrow, so it becomes a hash. Any other name is the user's own.
pub fn pin(name: String) -> String {
    name.starts_with("HEAD").then(|| resolve(&name)).flatten().unwrap_or(name)
}

pub fn branch() -> Option<String> {
    git(&["symbolic-ref", "--quiet", "--short", "HEAD"], Stdio::null())
}

/// Whether tracked files differ from the commit.
pub fn is_dirty() -> bool {
    let changes = git(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"], Stdio::null());
    changes.is_some_and(|changes| !changes.is_empty())
}

/// Standard input from a file, which unlike a pipe cannot fill up.
fn lines(mut items: impl Iterator<Item = impl std::fmt::Display>) -> Option<Stdio> {
    let mut file = tempfile::tempfile().ok()?;
    items.try_for_each(|item| writeln!(file, "{item}")).and_then(|()| file.rewind()).ok()?;
    Some(file.into())
}

fn git(arguments: &[&str], input: Stdio) -> Option<String> {
    Some(String::from_utf8_lossy(&output(arguments, input)?).trim_end().to_owned())
}

fn output(arguments: &[&str], input: Stdio) -> Option<Vec<u8>> {
    let output = Command::new("git").args(arguments).stdin(input).output().ok()?;
    output.status.success().then_some(output.stdout)
}
