//! Whether the two sides did like work, each with the files of its own revision. The warm-up tells.
//!
//! A head that skips its work, or two sides that run one and the same program, would otherwise pass any gate.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use itertools::Itertools;

use super::executor::{Finished, Invocation};
use super::workspace::Workspace;
use super::workspace::watch::Opened;
use crate::binary::loaded;
use crate::model::Set;

/// So much of the start of what a side prints is compared.
const COMPARED_BYTES: u64 = 64 << 10;
const LONGEST_QUOTE: usize = 120;
const WORDS_OF_FAILURE: [&str; 8] = ["error", "fail", "cannot", "can't", "not found", "no such", "skip", "usage"];

/// The doubt about a command that uses [`FileParity::None`].
pub const NO_FILES_USED: &str = "the command opened no file of either worktree, so it does not measure the revisions; \
    name the program by a path inside the repository";

/// How what the head prints differs from what the base prints.
pub struct OtherOutput {
    pub description: String,
    /// It looks as if the head gave up.
    pub suggests_failure: bool,
}

/// `trees` are the worktrees, whose paths may be printed. Numbers are passed over, as programs print their own times.
pub fn compare_output(warm_up: &[Finished; 2], trees: Option<[&Path; 2]>) -> Option<OtherOutput> {
    let lines = |side: usize, stream: usize| -> Vec<String> {
        let mut start = Vec::new();
        // Output that cannot be read is compared as none.
        let _ = std::fs::File::open(&warm_up[side].printed[stream])
            .and_then(|it| it.take(COMPARED_BYTES).read_to_end(&mut start));
        // Binary output, such as an archive, has no lines. The last line may be cut.
        let text = str::from_utf8(&start[..memchr::memrchr(b'\n', &start).unwrap_or(start.len())]).unwrap_or_default();
        let text = trees.map_or(text.to_owned(), |trees| text.replace(&*trees[side].to_string_lossy(), ""));
        text.lines().filter(|line| !line.trim().is_empty()).map(str::to_owned).collect()
    };
    let wording = |line: &String| {
        line.split(|c: char| !c.is_alphanumeric()).filter(|word| word.chars().all(char::is_alphabetic)).join("")
    };
    let new_lines = |stream: usize| {
        let known: Set<String> = lines(0, stream).iter().map(wording).collect();
        lines(1, stream).into_iter().filter(move |line| !known.contains(&wording(line))).collect_vec()
    };
    let ([output, errors], quoted) =
        ([0, 1].map(new_lines), |line: &String| console::truncate_str(line.trim(), LONGEST_QUOTE, "…").into_owned());
    let is_failure = |line: &&String| WORDS_OF_FAILURE.iter().any(|word| line.to_lowercase().contains(word));
    let [base_bytes, head_bytes] = [0, 1].map(|side| warm_up[side].printed[0].metadata().map_or(0, |file| file.len()));
    let (description, suggests_failure) = if let Some(line) = errors.iter().find(is_failure).or(errors.first()) {
        (format!("only the head printed \"{}\" on standard error", quoted(line)), true)
    } else if let Some(line) = output.iter().find(is_failure) {
        (format!("only the head printed \"{}\"", quoted(line)), true)
    } else if head_bytes < base_bytes / 2 {
        (format!("the head printed {head_bytes} bytes of output where the base printed {base_bytes}"), true)
    } else {
        (format!("only the head printed \"{}\"", quoted(output.first()?)), false)
    };
    Some(OtherOutput { description, suggests_failure })
}

/// How the files compare that the sides used of their worktrees.
#[derive(PartialEq)]
pub enum FileParity {
    /// They differ, or it is not known.
    Different,
    /// The same files, with the same content or the same machine code.
    Same,
    /// The command does not depend on the revision at all.
    None,
}

/// `opened` are the paths that each side opened in its worktree, where that is known. It is an error if both sides ran
/// one program that a build wrote.
pub fn compare_files(
    workspaces: [&Workspace; 2],
    command: &Invocation,
    warm_up: &[Finished; 2],
    opened: Option<&[Opened; 2]>,
) -> Result<FileParity> {
    let trees = workspaces.map(|workspace| workspace.tree.as_path());
    let is_alike = |path: &PathBuf| loaded::are_alike(trees, [&trees[0].join(path), &trees[1].join(path)]);
    let used = match opened {
        Some([base, head]) if base.is_empty() && head.is_empty() => FileParity::None,
        Some([base, head]) if base == head && base.iter().all(is_alike) => FileParity::Same,
        _ => FileParity::Different,
    };
    let later = usize::from(workspaces[1].was_built_after(workspaces[0]));
    // The first build may also have fetched a tool that both sides use. That matters only if nothing else differs.
    let is_built = |path: &&PathBuf| {
        workspaces[later].may_have_written(path)
            || used != FileParity::Different && workspaces[1 - later].may_have_written(path)
    };
    let named = named_programs(command);
    let common = warm_up[0].programs.intersection(&warm_up[1].programs).chain(&named);
    if let Some(program) =
        common.filter(|path| !trees.iter().any(|tree| path.starts_with(tree))).sorted().find(is_built)
    {
        workspaces.iter().for_each(|workspace| workspace.discard());
        bail!(
            "both sides ran {}, which a build wrote outside its worktree, so one revision would be measured twice; \
             make the build write into its own folder, and name the program by a relative path",
            program.display()
        );
    }
    Ok(used)
}

/// The programs and scripts outside the worktree that a command names. A brief process may end between two polls.
fn named_programs(command: &Invocation) -> Vec<PathBuf> {
    use std::os::unix::fs::PermissionsExt;
    let words = command.words.iter().flat_map(|word| word.to_str().unwrap_or_default().split([' ', ';', '"', '\'']));
    let folders = std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect_vec();
    let resolve = |word: &str| match word.contains('/') {
        true => command.folder.join(word).canonicalize().ok(),
        false => folders.iter().find_map(|folder| folder.join(word).canonicalize().ok()),
    };
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    words.filter_map(resolve).filter(is_program).collect()
}
