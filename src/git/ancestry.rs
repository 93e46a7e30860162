//! What git knows of some commits, and which of them descends from which.

use std::process::Stdio;

use itertools::Itertools;

use super::{git, lines, output};
use crate::model::Map;

pub struct CommitDetails {
    pub full_sha: String,
    pub parent: Option<String>,
    pub committed_at: Option<jiff::Timestamp>,
    pub author: Option<String>,
    pub subject: Option<String>,
}

/// Each of the revisions that the repository has. The raw objects are read, as they name a parent that a shallow clone hides.
pub fn describe<'a>(revisions: &[&'a str]) -> Map<&'a str, CommitDetails> {
    let questions = revisions.iter().map(|revision| format!("{}^{{commit}}", revision.replace(char::is_control, " ")));
    let answers = lines(questions).and_then(|input| output(&["cat-file", "--batch"], input)).unwrap_or_default();
    let mut rest = answers.as_slice();
    let answer = |revision: &&'a str| {
        let (heading, after) = rest.split_at_checked(memchr::memchr(b'\n', rest)? + 1)?;
        rest = after;
        let (sha, size) = str::from_utf8(heading).ok()?.trim_end().split_once(" commit ")?;
        let (object, after) = rest.split_at_checked(size.parse::<usize>().ok()? + 1)?;
        rest = after;
        Some((*revision, parse(sha, &decoded(object))))
    };
    revisions.iter().filter_map(answer).collect()
}

/// A commit that is not in UTF-8 has a header that says so.
fn decoded(object: &[u8]) -> std::borrow::Cow<'_, str> {
    let mut headers = object.split(|&byte| byte == b'\n').take_while(|line| !line.is_empty());
    let named = headers.find_map(|line| encoding_rs::Encoding::for_label(line.strip_prefix(b"encoding ")?));
    named.unwrap_or(encoding_rs::UTF_8).decode(object).0
}

fn parse(sha: &str, object: &str) -> CommitDetails {
    let (headers, message) = object.split_once("\n\n").unwrap_or((object, ""));
    let header = |name: &str| headers.lines().find_map(|line| line.strip_prefix(name));
    let seconds = header("committer ").and_then(|line| line.rsplit(' ').nth(1)?.parse().ok());
    CommitDetails {
        full_sha: sha.to_owned(),
        parent: header("parent ").map(str::to_owned),
        committed_at: seconds.and_then(|seconds| jiff::Timestamp::from_second(seconds).ok()),
        author: header("author ").and_then(|line| Some(line.split_once(" <")?.0.to_owned())),
        subject: Some(message.lines().map(str::trim_end).take_while(|line| !line.is_empty()).join(" ")),
    }
}

pub fn is_shallow() -> bool {
    git(&["rev-parse", "--is-shallow-repository"], Stdio::null()).is_some_and(|answer| answer == "true")
}

#[derive(Clone, Copy)]
pub struct Traced<'a> {
    /// The length of its longest line of ancestors.
    pub generation: i64,
    /// The nearest ancestor among the revisions. One along first parents is preferred, as that is the branch's own past.
    pub ancestor: Option<&'a str>,
}

pub fn trace<'a>(revisions: &Map<&'a str, CommitDetails>) -> Map<&'a str, Traced<'a>> {
    let spellings = revisions.iter().map(|(&name, it)| (it.full_sha.as_str(), name)).sorted().into_group_map();
    let walk = |input| git(&["rev-list", "--topo-order", "--reverse", "--parents", "--stdin"], input);
    let graph = lines(spellings.keys()).and_then(walk).unwrap_or_default();
    // What each commit passes on to its children.
    let mut passed: Map<&str, Traced<'a>> = Map::default();
    let mut traced = Map::default();
    for mut shas in graph.lines().map(|line| line.split(' ')) {
        let sha = shas.next().unwrap_or_default();
        let parents = shas.filter_map(|parent| passed.get(parent)).collect_vec();
        let generation = parents.iter().map(|parent| parent.generation + 1).max().unwrap_or(0);
        let mut own = Traced { generation, ancestor: parents.iter().find_map(|parent| parent.ancestor) };
        for &name in spellings.get(sha).into_iter().flatten() {
            traced.insert(name, own);
            own.ancestor = Some(name);
        }
        passed.insert(sha, own);
    }
    traced
}
