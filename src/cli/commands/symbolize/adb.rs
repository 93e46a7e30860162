//! Pulls binaries from an Android device into a binary cache, laid out as simpleperf's scripts lay it out.

use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;

use crate::binary::{Elf, files};
use crate::model::{ModuleRef, interrupt};

pub struct Device<'a> {
    /// Without one, adb chooses.
    serial: Option<&'a str>,
}

impl<'a> Device<'a> {
    pub fn connect(serial: Option<&'a str>) -> Result<Self> {
        let device = Self { serial };
        device.adb(&["get-state".as_ref()])?;
        Ok(device)
    }

    /// Pulls each module's file, and returns why some could not be had.
    pub fn pull(&self, modules: &[ModuleRef], cache: &Path) -> Result<Vec<anyhow::Error>> {
        let by_file =
            modules.iter().filter(|module| is_plain_path(&module.path)).into_group_map_by(|module| file_of(module).0);
        let mut failures = Vec::new();
        for (file, modules) in by_file.into_iter().sorted_by_key(|(file, _)| *file) {
            interrupt::check()?;
            let scratch = tempfile::tempdir_in(cache).with_context(|| cache.display().to_string())?;
            let pulled = scratch.path().join("pulled");
            let outcome =
                self.adb(&["pull".as_ref(), file.as_ref(), &pulled]).and_then(|()| keep(&pulled, &modules, cache));
            failures.extend(outcome.with_context(|| format!("{file} was not pulled")).err());
        }
        Ok(failures)
    }

    fn adb(&self, arguments: &[&Path]) -> Result<()> {
        let mut command = Command::new("adb");
        command.args(self.serial.into_iter().flat_map(|serial| ["-s", serial])).args(arguments).stdin(Stdio::null());
        let output = command.output().context("cannot run adb, which --adb needs on PATH")?;
        // adb reports a failed pull on its standard output.
        let said = String::from_utf8_lossy(if output.stderr.is_empty() { &output.stdout } else { &output.stderr });
        ensure!(output.status.success(), "{}", said.lines().last().unwrap_or("adb failed"));
        Ok(())
    }
}

/// The recording chooses the path, and must lead neither out of the cache nor to a device's endless files.
fn is_plain_path(path: &str) -> bool {
    let is_special = ["/dev/", "/proc/", "/sys/"].iter().any(|folder| path.starts_with(folder));
    path.starts_with('/') && !is_special && !Path::new(path).components().any(|part| part == Component::ParentDir)
}

/// The file on the device, and the module's entry if that is an APK.
fn file_of(module: &ModuleRef) -> (&str, Option<&str>) {
    module.path.split_once("!/").map_or((&module.path, None), |(archive, entry)| (archive, Some(entry)))
}

/// Moves a pulled file into the cache, if it holds one of the modules that were recorded at its path.
fn keep(pulled: &Path, modules: &[&ModuleRef], cache: &Path) -> Result<()> {
    let is_there = |module: &&&ModuleRef| {
        let path = file_of(module).1.map_or(pulled.to_owned(), |entry| format!("{}!/{entry}", pulled.display()).into());
        let is_it =
            |file: Elf| module.id.as_ref().is_none_or(|recorded| file.id.is_some_and(|id| recorded.id.matches(&id)));
        Elf::open(&path).is_ok_and(is_it)
    };
    let module = modules.iter().find(is_there).context("the device has another build there")?;
    let (file, entry) = file_of(module);
    let id = module.id.as_ref().filter(|_| entry.is_none()).map(|recorded| recorded.id.short());
    let inside = match &id {
        Some(id) => PathBuf::from(id.to_string()).join(Path::new(file).file_name().unwrap_or_default()),
        None => file.into(),
    };
    let target = files::under(cache, &inside);
    std::fs::create_dir_all(target.parent().unwrap_or(cache))?;
    std::fs::rename(pulled, target)?;
    if let Some(id) = id {
        let mut list = std::fs::File::options().create(true).append(true).open(cache.join("build_id_list"))?;
        writeln!(list, "0x{id}={}", inside.display())?;
    }
    Ok(())
}
