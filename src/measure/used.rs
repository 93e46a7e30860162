//! What the two sides used of their worktrees: the programs to link again, and the edits that can be the cause.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use itertools::Itertools;

use super::executor::Finished;
use super::harness::Site;
use super::workspace::Workspace;
use super::workspace::layout::{Linking, Used};
use super::workspace::watch::Opened;
use crate::binary::loaded;
use crate::compare::EditedFile;

/// A file with one of these endings is compiled by itself, so debug information names it if it is in a program.
const UNITS: [&str; 6] = ["c", "cc", "cpp", "cxx", "m", "mm"];
/// Files with these are compiled with their neighbours. One that holds only constants or types is named nowhere.
const MODULES: [&str; 2] = ["rs", "go"];

pub struct FilesUsed<'a> {
    workspaces: [&'a Workspace; 2],
    /// While the command ran, or its harness listed the benchmarks. `None` if that is not known.
    pub opened: Option<[Opened; 2]>,
    programs: [Used; 2],
}

impl<'a> FilesUsed<'a> {
    /// `warm_up` tells the programs where no watch could.
    pub fn new(workspaces: [&'a Workspace; 2], opened: Option<[Opened; 2]>, warm_up: Option<&[Finished; 2]>) -> Self {
        let programs = [0, 1].map(|side| {
            let workspace = workspaces[side];
            let watched = opened.iter().flat_map(|opened| &opened[side]).map(|path| workspace.tree.join(path));
            let seen = warm_up.iter().flat_map(|run| &run[side].programs).filter(|it| it.starts_with(&workspace.tree));
            let files = watched.chain(seen.cloned()).filter(|path| path.is_file() && loaded::is_program(path));
            let files = files.sorted().dedup().collect();
            Used { root: workspace.tree.clone(), files, notes: workspace.link_notes(), built: workspace.built_during() }
        });
        Self { workspaces, opened, programs }
    }

    /// For a harness that builds its programs itself, in the sites' scratch folders.
    pub fn built_by_harness(&mut self, sites: &[Site; 2], programs: [Vec<PathBuf>; 2]) {
        for ((used, site), files) in self.programs.iter_mut().zip(sites).zip(programs) {
            let now = SystemTime::now();
            *used = Used { root: site.scratch.clone(), files, notes: site.link_notes(), built: now..now };
        }
    }

    pub fn linking(&self) -> Result<Linking> {
        if self.opened.is_none() && self.programs[1].files.is_empty() {
            return Ok(Linking::as_built(&anyhow!("the worktrees have too many folders to see which programs run")));
        }
        Linking::of(&self.programs)
    }

    /// Leaves out the files that were neither read by the command nor compiled into what it ran.
    /// `later` is what was opened after the benchmarks were listed.
    pub fn possible_causes(&self, edited: &[EditedFile], later: Option<&[Opened; 2]>) -> Vec<EditedFile> {
        let names = self.programs.each_ref().map(|used| {
            let names: Option<Vec<_>> = used.files.iter().map(|file| loaded::source_names(file)).collect();
            names.filter(|names| !names.is_empty()).map(|names| names.concat())
        });
        let was_used = |file: &EditedFile, side: usize| {
            let (workspace, whole) = (self.workspaces[side], Path::new(&file.paths[side]));
            let (Some(opened), Ok(path)) = (&self.opened, whole.strip_prefix(&workspace.tree)) else { return true };
            let was_read = opened[side].contains(path) || later.is_some_and(|later| later[side].contains(path));
            let was_built = workspace.may_have_read(path);
            let ending = path.extension().and_then(|ending| ending.to_str()).unwrap_or_default();
            let Some(names) = names[side].as_ref().filter(|_| was_read || was_built) else {
                return was_read || was_built;
            };
            let is_named = |file: &Path| {
                let name = [file.file_name().unwrap_or_default().as_encoded_bytes(), b"\0"].concat();
                let is_whole =
                    |at: usize| at == 0 || !(names[at - 1].is_ascii_alphanumeric() || b"_-".contains(&names[at - 1]));
                memchr::memmem::find_iter(names, &name).any(is_whole)
            };
            let mut neighbours =
                whole.with_file_name("").read_dir().into_iter().flatten().flatten().map(|it| it.path());
            if UNITS.contains(&ending) || file.paths[side].ends_with("_test.go") {
                is_named(path)
            } else {
                !MODULES.contains(&ending) || neighbours.any(|it| it.extension() == path.extension() && is_named(&it))
            }
        };
        edited.iter().filter(|file| was_used(file, 0) || was_used(file, 1)).cloned().collect()
    }
}
