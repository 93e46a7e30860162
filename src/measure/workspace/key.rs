//! Everything that can make a build differ. A build is reused only while its key is the same.

use std::fs::Metadata;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use xxhash_rust::xxh3::Xxh3;

use super::Recipe;
use crate::git::{self, WorkingTree};

/// A build may read any variable, so all count but those that differ between two terminals or two steps of one job.
const PASSING_VARIABLES: &str = "_ PWD OLDPWD SHLVL TERM COLUMNS LINES DISPLAY WINDOWID GITHUB_ACTION GITHUB_ENV \
    GITHUB_OUTPUT GITHUB_PATH GITHUB_STATE GITHUB_STEP_SUMMARY";
const PASSING_PREFIXES: [&str; 5] = ["SSH_", "TMUX", "TERM_", "XDG_SESSION_", "PIPA_DB"];
/// These change whenever the system's compilers, headers or libraries do.
const PACKAGE_LISTS: [&str; 5] = [
    "/var/lib/dpkg/status",
    "/var/lib/rpm/rpmdb.sqlite",
    "/lib/apk/db/installed",
    "/var/lib/pacman/local",
    "/etc/ld.so.cache",
];

/// `place` is the folder of the checkout in which the user is.
pub fn of(place: &Path, sha: &str, working_tree: Option<&WorkingTree>, recipe: Recipe<'_>) -> [u8; 16] {
    let mut hash = Xxh3::new();
    (place, sha, recipe.command, recipe.from_head.map(|files| files.digest), working_tree.is_some()).hash(&mut hash);
    (recipe.patch, recipe.is_relinkable).hash(&mut hash);
    for (path, metadata) in working_tree.into_iter().flat_map(WorkingTree::files) {
        (path, version(metadata)).hash(&mut hash);
    }
    if let Some(command) = recipe.command {
        let variables = std::env::vars_os().filter(|(name, _)| !is_passing(&name.to_string_lossy(), command));
        let variables = variables.sorted().collect_vec();
        variables.hash(&mut hash);
        let values = variables.iter().filter_map(|(_, value)| value.to_str());
        for tool in tools(values.chain([command])) {
            tool.metadata().ok().as_ref().map(version).hash(&mut hash);
        }
    }
    hash.digest128().to_le_bytes()
}

fn is_passing(variable: &str, command: &str) -> bool {
    let is_listed = PASSING_VARIABLES.split_whitespace().chain(git::REPOSITORY_VARIABLES).contains(&variable)
        || PASSING_PREFIXES.iter().any(|prefix| variable.starts_with(prefix));
    is_listed && ![format!("${variable}"), format!("${{{variable}")].iter().any(|usage| command.contains(usage))
}

/// The files that an upgrade of a compiler replaces: the programs on `PATH`, rustup's toolchains, and the programs
/// that `texts` name by an absolute path.
fn tools<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let path = std::env::var_os("PATH").unwrap_or_default();
    let rustup =
        std::env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".rustup")));
    let toolchains = rustup.iter().flat_map(|home| entries(home.join("toolchains"))).map(|it| it.join("bin/rustc"));
    let named = texts.flat_map(|text| text.split([' ', '=', '"', '\'', ';'])).map(PathBuf::from);
    let own = std::env::current_exe().unwrap_or_default();
    let is_program = |path: &PathBuf| {
        path.is_absolute() && *path != own && path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0)
    };
    let programs = std::env::split_paths(&path).flat_map(entries).chain(toolchains).chain(named).filter(is_program);
    let settings = rustup.iter().map(|home| home.join("settings.toml"));
    programs.chain(settings).chain(PACKAGE_LISTS.map(PathBuf::from)).sorted().collect()
}

/// It changes with a file's content and with its permissions.
fn version(file: &Metadata) -> impl Hash + use<> {
    (file.len(), file.mode(), file.mtime(), file.mtime_nsec(), file.ctime(), file.ctime_nsec())
}
