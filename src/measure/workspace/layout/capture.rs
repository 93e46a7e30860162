//! Learns how a build links its programs, with no change to the build.
//!
//! GCC and Clang look for their own steps in `COMPILER_PATH`, however they were called, and Rust links through one of
//! them. Go has `-toolexec`. All are pointed at `capture.sh`.

use std::ffi::OsString;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use itertools::Itertools;

use super::link::Link;
use crate::measure::executor::Invocation;
use crate::measure::workspace::cache;

const STEPS: [&str; 9] = ["cc1", "cc1plus", "collect2", "ld", "ld.bfd", "ld.gold", "ld.lld", "ld.mold", GO_STEP];
const GO_STEP: &str = "go-tool";
/// The first release of Go 1 whose linker has `-randlayout`.
const FIRST_GO_WITH_LAYOUTS: u32 = 23;
/// If this file is there, the build was made without the script, and the file says why.
const GIVEN_UP: &str = "given-up";

/// The folder in which one build's links are written down.
#[derive(Clone)]
pub struct LinkNotes(pub PathBuf);

impl LinkNotes {
    /// Empties the folder, and makes it ready for a build.
    pub fn start(&self) -> Result<()> {
        let tools = self.tools();
        let install = || {
            cache::remove_all(&self.0)?;
            std::fs::create_dir_all(&tools)?;
            let script = tools.join("capture.sh");
            std::fs::write(&script, include_str!("capture.sh"))?;
            std::fs::set_permissions(&script, Permissions::from_mode(0o755))?;
            STEPS.iter().try_for_each(|step| std::os::unix::fs::symlink(&script, tools.join(step)))?;
            // Some file systems count whole seconds.
            File::create(self.0.join("start"))?.set_modified(SystemTime::now() - Duration::from_secs(2))
        };
        install().with_context(|| self.0.display().to_string())
    }

    /// The build, with its links written down.
    pub fn watching(&self, mut build: Invocation) -> Invocation {
        let inherited = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty());
        let mut path = self.tools().into_os_string();
        path.extend(inherited("COMPILER_PATH").into_iter().flat_map(|rest| [":".into(), rest]));
        // Clang compiles within its own process, but it takes flags from here. The `#` keeps it from saying so.
        let mut clang = inherited("CCC_OVERRIDE_OPTIONS").unwrap_or_else(|| "#".into());
        clang.push(" +-ffunction-sections");
        let go = go_flags(&build.folder)
            .map(|flags| format!("{flags} '-toolexec={}'", self.tools().join(GO_STEP).display()));
        let variables = [("COMPILER_PATH", path), ("CCC_OVERRIDE_OPTIONS", clang)];
        let variables = variables.into_iter().chain(go.map(|flags| ("GOFLAGS", OsString::from(flags))));
        build.environment.extend(variables.map(|(name, value)| (name.into(), Some(value))));
        build
    }

    /// Whether a build that failed with this output may succeed without the script.
    pub fn may_have_broken(&self, output: &str) -> bool {
        self.0.join("failed").exists()
            || ["function-sections", &self.tools().to_string_lossy()].iter().any(|sign| output.contains(sign))
    }

    /// Why the build must be made again without the script, if it must: it orders its code itself, which separate
    /// sections would disturb. rustc makes those in any case.
    pub fn disturbed_order(&self) -> Option<&'static str> {
        let is_profile_guided = self.0.join("profile-guided").exists();
        let own_order = |link: &Link| link.own_order().filter(|_| link.output().exists() && !link.is_of_rust());
        is_profile_guided.then_some(super::link::PROFILE_GUIDED).or_else(|| self.links().iter().find_map(own_order))
    }

    pub fn give_up(&self, why: &str) -> Result<()> {
        cache::remove_all(&self.0)
            .and_then(|()| std::fs::create_dir(&self.0))
            .and_then(|()| std::fs::write(self.0.join(GIVEN_UP), why))
            .with_context(|| self.0.display().to_string())
    }

    pub fn why_given_up(&self) -> Option<String> {
        std::fs::read_to_string(self.0.join(GIVEN_UP)).ok()
    }

    /// The latest first.
    pub fn links(&self) -> Vec<Link> {
        let links = self.0.read_dir().into_iter().flatten().flatten().filter_map(|entry| Link::read(&entry.path()));
        links.sorted_by_key(|link| std::cmp::Reverse(link.ended)).collect()
    }

    fn tools(&self) -> PathBuf {
        self.0.join("tools")
    }
}

/// The user's own `GOFLAGS`, if there is a Go that can vary a layout.
fn go_flags(folder: &Path) -> Option<String> {
    let printed = Command::new("go").args(["env", "GOVERSION", "GOFLAGS"]).current_dir(folder).output().ok()?.stdout;
    let (version, flags) = str::from_utf8(&printed).ok()?.split_once('\n')?;
    let release: u32 = version.split_once("go1.")?.1.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
    (release >= FIRST_GO_WITH_LAYOUTS && !flags.contains("-toolexec")).then(|| flags.trim().to_owned())
}
