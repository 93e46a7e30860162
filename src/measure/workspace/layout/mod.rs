//! Paired layouts: both sides linked again and again, with their functions in other orders.
//!
//! Where code lies decides which cache lines and predictor entries it shares, so any edit changes the speed of code that
//! it never touched. In a *layout*, each function has one address on both sides. Rounds take the layouts in turn, and
//! what differs between the sides in all of them is the edit's doing.

mod capture;
mod link;
mod order;
mod program;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
pub use capture::LinkNotes;
use itertools::Itertools;
use order::Slots;
use program::Program;

use super::cache::{self, Folder};
use crate::binary::loaded;
use crate::model::{interrupt, stable_module_name};

/// The layout that has debug information, and in which samples are taken. So only one build of a side is stored.
pub const SAMPLED: usize = 0;
/// How many layouts there are: usually, and where a link is quicker than [`QUICK_LINK`].
const COUNTS: [usize; 2] = [8, 24];
const QUICK_LINK: Duration = Duration::from_millis(300);
/// A layout is paired if this share of the code lies alike on both sides.
const PAIRED_SHARE: f64 = 0.95;
/// Linking may always take this long for a side, and otherwise as long as the build did.
const TIME_FOR_LINKS: Duration = Duration::from_secs(120);

/// What one side ran.
pub struct Used {
    /// The folder that holds the files: the worktree, or where a harness builds.
    pub root: PathBuf,
    /// Programs and shared libraries.
    pub files: Vec<PathBuf>,
    pub notes: LinkNotes,
    pub built: std::ops::Range<SystemTime>,
}

/// How the two sides are linked while they are measured.
pub enum Linking {
    /// Layout cannot differ between them, or the user wants the figure for the files as they are.
    Irrelevant,
    /// They cannot be linked again, for this reason.
    AsBuilt(String),
    Paired(Layouts),
}

impl Linking {
    pub fn of(sides: &[Used; 2]) -> Result<Self> {
        let pairs = differing(sides);
        if pairs.is_empty() {
            return Ok(Self::Irrelevant);
        }
        let layouts = Layouts::prepare(&pairs, sides);
        interrupt::check()?;
        Ok(layouts.map_or_else(|error| Self::as_built(&error), Self::Paired))
    }

    pub fn as_built(why: &anyhow::Error) -> Self {
        let output = why.downcast_ref::<crate::measure::Failed>().map_or("", |failed| &failed.output);
        log::info!("measuring as built: {why:#} {}", output.trim());
        Self::AsBuilt(format!("{why:#}"))
    }

    pub fn layouts(&self) -> Option<&Layouts> {
        if let Self::Paired(layouts) = self { Some(layouts) } else { None }
    }
}

/// The base's and the head's version of each file whose code or data differs.
fn differing([base, head]: &[Used; 2]) -> Vec<[&Path; 2]> {
    let name = |file: &Path| stable_module_name(&file.to_string_lossy());
    let of_base = |file: &Path| {
        let same_path = file.strip_prefix(&head.root).map(|inside| base.root.join(inside)).ok();
        let namesake = || base.files.iter().filter(|other| name(other) == name(file)).exactly_one().ok();
        base.files.iter().find(|other| Some(*other) == same_path.as_ref()).or_else(namesake)
    };
    let pairs = head.files.iter().filter_map(|file| Some([of_base(file)?.as_path(), file]));
    pairs.filter(|files| !loaded::are_alike([&base.root, &head.root], *files)).collect()
}

/// When it is dropped, the worktrees are as their builds left them.
pub struct Layouts {
    programs: Vec<([Program; 2], Slots)>,
    pub count: usize,
    _scratch: Folder,
}

impl Layouts {
    fn prepare(pairs: &[[&Path; 2]], sides: &[Used; 2]) -> Result<Self> {
        let scratch = Folder::take(b"layouts")?;
        let mut programs = Vec::new();
        for (number, files) in pairs.iter().enumerate() {
            let find = |side: usize| {
                let Used { root, notes, built, .. } = &sides[side];
                let is_of_build = files[side].metadata()?.modified()? <= built.end;
                ensure!(is_of_build, "the command builds its program itself, which --build should do");
                let folder = scratch.join(&format!("{number}-{side}"));
                cache::remove_all(&folder)?;
                Program::find(files[side], root, notes, folder)
            };
            let (base, head) = rayon::join(|| find(0), || find(1));
            let ((base, of_base), (head, of_head)) = (base?, head?);
            programs.push(([base, head], Slots::pair([of_base, of_head])));
        }
        let link_time: Duration = programs.iter().map(|([_, head], _)| head.link_time).sum();
        let build_time = sides[1].built.end.duration_since(sides[1].built.start).unwrap_or_default();
        ensure!(
            link_time * COUNTS[0] as u32 <= TIME_FOR_LINKS.max(build_time),
            "linking takes {} s, which is too long to repeat for each layout",
            link_time.as_secs()
        );
        let layouts = Self { programs, count: COUNTS[usize::from(link_time < QUICK_LINK)], _scratch: scratch };
        layouts.install([SAMPLED; 2])?;
        for (([_, head], slots), files) in layouts.programs.iter().zip(pairs) {
            // Go's linker takes a seed, and no order.
            let in_place = if head.is_of_go() {
                1.0
            } else {
                slots.share_in_place([&std::fs::read(files[0])?, &std::fs::read(files[1])?])?
            };
            let name = files[1].file_name().unwrap_or_default().display();
            log::info!("{:.1}% of the code of {name} lies alike on both sides", 100.0 * in_place);
            ensure!(
                in_place >= PAIRED_SHARE,
                "the functions of {name} cannot be ordered, as not all were compiled with -ffunction-sections"
            );
        }
        Ok(layouts)
    }

    /// Puts these layouts of the base and of the head in place.
    pub fn install(&self, layouts: [usize; 2]) -> Result<()> {
        let install = |side: usize| {
            let layout = layouts[side];
            let mut programs = self.programs.iter();
            programs.try_for_each(|(sides, slots)| {
                sides[side].install(layout, layout == SAMPLED, || slots.order(layout, side))
            })
        };
        let (base, head) = rayon::join(|| install(0), || install(1));
        base.and(head)
    }

    pub fn restore(&self) -> Result<()> {
        self.programs.iter().flat_map(|(sides, _)| sides).try_for_each(Program::restore)
    }
}

impl Drop for Layouts {
    fn drop(&mut self) {
        // A worktree that is not as its build left it is built again.
        let _ = self.restore();
    }
}
