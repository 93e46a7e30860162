//! What git says about the checkout that the program runs in. Without git or a checkout, nothing.

use std::io::{Seek, Write};
use std::process::{Command, Stdio};

use itertools::Itertools;

use crate::model::Map;

/// The commit that a revision such as `HEAD~1` names.
pub fn resolve(revision: &str) -> Option<String> {
    git(&["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{revision}^{{commit}}")], Stdio::null())
}

pub fn branch() -> Option<String> {
    git(&["symbolic-ref", "--quiet", "--short", "HEAD"], Stdio::null())
}

/// Whether tracked files differ from the commit.
pub fn is_dirty() -> bool {
    let changes = git(&["--no-optional-locks", "status", "--porcelain", "--untracked-files=no"], Stdio::null());
    changes.is_some_and(|changes| !changes.is_empty())
}

/// For each revision that the repository has, its place in history: parents first, and otherwise by date.
pub fn ranks(revisions: &[&str]) -> Option<Vec<Option<usize>>> {
    let questions = revisions.iter().map(|revision| format!("{}^{{commit}}", revision.replace(char::is_control, " ")));
    let answers = git(&["cat-file", "--batch-check=%(objectname)"], lines(questions)?)?;
    let commits = answers.lines().map(|answer| Some(answer).filter(|answer| !answer.contains(' '))).collect_vec();
    let history = git(&["rev-list", "--date-order", "--reverse", "--stdin"], lines(commits.iter().flatten())?)?;
    let places: Map<&str, usize> = history.lines().zip(0..).collect();
    Some(commits.iter().map(|commit| places.get((*commit)?).copied()).collect())
}

/// Standard input from a file, which unlike a pipe cannot fill up.
fn lines(mut items: impl Iterator<Item = impl std::fmt::Display>) -> Option<Stdio> {
    let mut file = tempfile::tempfile().ok()?;
    items.try_for_each(|item| writeln!(file, "{item}")).and_then(|()| file.rewind()).ok()?;
    Some(file.into())
}

fn git(arguments: &[&str], input: Stdio) -> Option<String> {
    let output = Command::new("git").args(arguments).stdin(input).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
}
