//! A program or library of one side that can be linked again, and put in the place of the one that was built.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::capture::LinkNotes;
use super::link::{Link, Relinking};
use super::order::{Functions, Order};
use crate::binary::loaded;
use crate::measure::workspace::cache;

/// So many links are tried for one file, the likeliest first.
const MOST_CANDIDATES: usize = 3;

pub struct Program {
    /// All names of the file. Cargo has two, and restores the one from the other.
    paths: Vec<PathBuf>,
    link: Link,
    pub link_time: Duration,
    /// It holds the file as it was built, and a folder for each layout.
    scratch: PathBuf,
}

impl Program {
    /// Finds the link that made a file, and proves it by making the same again.
    pub fn find(file: &Path, root: &Path, notes: &LinkNotes, scratch: PathBuf) -> Result<(Self, Functions)> {
        if let Some(why) = notes.why_given_up() {
            bail!(why);
        }
        let (name, built) = (file.file_name().unwrap_or_default().display(), std::fs::read(file)?);
        let (mut links, mut others): (Vec<_>, Vec<_>) =
            notes.links().into_iter().partition(|link| link.may_have_made(file));
        if links.is_empty() {
            // It may be a stripped copy under another name.
            others.retain(|link| {
                std::fs::read(link.output()).is_ok_and(|output| loaded::have_same_sections(&built, &output))
            });
            links = others;
        }
        links.sort_by_key(|link| link.output() != file);
        let mut failure = match memchr::memmem::find(&built, b"\xff Go buildinf:") {
            Some(_) => anyhow!("only Go 1.23 and later can vary the layout of {name}"),
            None => anyhow!("{name} was not linked by GCC, Clang, Rust or Go during --build"),
        };
        for link in links.into_iter().take(MOST_CANDIDATES) {
            let start = Instant::now();
            let prove = || {
                ensure!(link.own_order().is_none(), link.own_order().unwrap_or_default());
                let again = std::fs::read(link.repeat(Relinking::Unchanged, &scratch.join("unchanged"))?)?;
                // A stripped file is the smaller one, and one that was given a payload the larger.
                let is_same =
                    built.len() <= again.len() + (again.len() >> 6) && loaded::have_same_sections(&built, &again);
                ensure!(is_same, "{name} was changed after it was linked, as BOLT would");
                Functions::of(&again)
            };
            match prove() {
                Ok(functions) => {
                    cache::remove_all(&scratch.join("unchanged"))?;
                    std::fs::hard_link(file, scratch.join("built")).context("the cache takes no hard links")?;
                    return Ok((
                        Self { paths: names_of(file, root)?, link, link_time: start.elapsed(), scratch },
                        functions,
                    ));
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    /// Puts a layout in the file's place. It is linked when it is first needed.
    pub fn install(&self, layout: usize, has_debug_info: bool, order: impl FnOnce() -> Order) -> Result<()> {
        let file = self.scratch.join(format!("layout-{layout}"));
        if !file.exists() {
            let folder = self.scratch.join("linking");
            let linked = self.link.repeat(Relinking::Ordered { order: &order(), has_debug_info }, &folder)?;
            std::fs::set_permissions(&linked, self.scratch.join("built").metadata()?.permissions())?;
            std::fs::rename(linked, &file)?;
        }
        self.put(&file)
    }

    pub fn is_of_go(&self) -> bool {
        self.link.is_of_go()
    }

    pub fn restore(&self) -> Result<()> {
        self.put(&self.scratch.join("built"))
    }

    fn put(&self, file: &Path) -> Result<()> {
        let spare = self.scratch.join("spare");
        self.paths.iter().try_for_each(|path| {
            // Renaming one name of a file to another leaves both.
            cache::remove_all(&spare)
                .and_then(|()| std::fs::hard_link(file, &spare))
                .and_then(|()| std::fs::rename(&spare, path))
                .with_context(|| path.display().to_string())
        })
    }
}

fn names_of(file: &Path, root: &Path) -> Result<Vec<PathBuf>> {
    let inode = file.metadata()?.ino();
    let files = walkdir::WalkDir::new(root).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let files = files.map(walkdir::DirEntry::into_path);
    Ok(files.filter(|path| path.metadata().is_ok_and(|found| found.ino() == inode)).collect())
}
