//! One link that a build made, and how to repeat it.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::order::Order;
use crate::measure::executor::{self, Invocation};

pub const PROFILE_GUIDED: &str = "the build orders its own code, by a profile";
const BY_SCRIPT: &str = "the build orders its own code, by a linker script or an ordering file";
const ORDERING_FLAGS: [&str; 5] =
    ["-T", "--script", "--symbol-ordering-file", "--section-ordering-file", "--call-graph-ordering-file"];
/// These would write further files into the worktree, or take away the symbols that say what the functions are.
const DROPPED_FLAGS: [&str; 6] = ["-Map", "--Map", "--dependency-file", "-s", "--strip-all", "--fatal-warnings"];
/// Only GNU ld and lld are told an order, so GNU ld takes the place of these.
const OTHER_LINKERS: [&str; 2] = ["gold", "mold"];

pub struct Link {
    /// The linker, and its arguments with those from response files in their place.
    words: Vec<String>,
    variables: Vec<String>,
    folder: PathBuf,
    output: PathBuf,
    output_bytes: u64,
    /// It holds the inputs that the build made, each under its whole path.
    inputs: PathBuf,
    pub ended: SystemTime,
}

/// How a link is repeated.
#[derive(Clone, Copy)]
pub enum Relinking<'a> {
    /// As the build made it.
    Unchanged,
    /// Debug information takes most of a link's time and room, and only a program that is sampled needs it.
    Ordered { order: &'a Order, has_debug_info: bool },
}

impl Link {
    /// Reads what `capture.sh` left in a folder.
    pub fn read(notes: &Path) -> Option<Self> {
        let list = |name: &str| {
            Some(
                std::fs::read_to_string(notes.join(name)).ok()?.split_terminator('\0').map(str::to_owned).collect_vec(),
            )
        };
        let [folder, output, bytes] = list("output")?.try_into().ok()?;
        let mut link = Self {
            words: Vec::new(),
            variables: list("variables")?,
            output: Path::new(&folder).join(output),
            folder: folder.into(),
            output_bytes: bytes.trim().parse().ok()?,
            inputs: notes.join("inputs"),
            ended: notes.join("output").metadata().ok()?.modified().ok()?,
        };
        let expanded = |word: String| match word.strip_prefix('@') {
            Some(file) => shlex::split(&std::fs::read_to_string(link.folder.join(link.as_it_was(file))).ok()?),
            None => Some(vec![word]),
        };
        link.words = list("words")?.into_iter().map(expanded).collect::<Option<Vec<_>>>()?.concat();
        Some(link)
    }

    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Whether a file may be this link's output, or a copy of that.
    pub fn may_have_made(&self, file: &Path) -> bool {
        self.output.file_name() == file.file_name() || file.metadata().is_ok_and(|it| it.len() == self.output_bytes)
    }

    pub fn is_of_rust(&self) -> bool {
        self.words.iter().any(|word| word.ends_with(".rlib") || word.ends_with(".rcgu.o"))
    }

    pub fn is_of_go(&self) -> bool {
        self.words[0].ends_with("/link")
    }

    fn uses(&self, linker: &str) -> bool {
        let chosen = self.words.iter().rev().find_map(|word| word.strip_prefix("-fuse-ld="));
        chosen.map_or_else(|| self.words[0].ends_with(&format!("ld.{linker}")), |chosen| chosen == linker)
    }

    /// How the build orders its own code, if it does.
    pub fn own_order(&self) -> Option<&'static str> {
        let orders = |word: &String| {
            ORDERING_FLAGS.iter().any(|flag| word.starts_with(flag)) || word.ends_with(".ld") || word.ends_with(".lds")
        };
        // LLVM writes this section where it has a profile.
        let has_profile = |word: &String| {
            let object =
                word.ends_with(".o").then(|| crate::binary::Elf::open(&self.folder.join(self.as_it_was(word))));
            object.and_then(Result::ok).is_some_and(|object| object.has_section(".llvm.call-graph-profile"))
        };
        let by_script = self.words.iter().any(orders).then_some(BY_SCRIPT);
        by_script.or_else(|| self.words.iter().any(has_profile).then_some(PROFILE_GUIDED))
    }

    /// Links again, into `folder`, and returns the new file.
    pub fn repeat(&self, how: Relinking<'_>, folder: &Path) -> Result<PathBuf> {
        // A library's own name can end up inside it, so it stays.
        let output = folder.join("out").join(self.output.file_name().unwrap_or_default());
        std::fs::create_dir_all(folder.join("out")).with_context(|| folder.display().to_string())?;
        let write = |name: &str, content: &[u8]| {
            let path = folder.join(name);
            std::fs::write(&path, content).with_context(|| path.display().to_string())?;
            anyhow::Ok(path.display().to_string())
        };
        let (mut linker, mut arguments) = (self.words[0].clone(), self.arguments(folder));
        let to_output = ["-o".to_owned(), output.display().to_string()];
        if self.is_of_go() {
            if let Some((at, _)) = arguments.iter().find_position(|word| *word == "-importcfg") {
                let packages = std::fs::read_to_string(self.folder.join(&arguments[at + 1]))?;
                let packages = packages.lines().map(|line| self.with_input_as_it_was(line)).join("\n");
                arguments[at + 1] = write("importcfg", packages.as_bytes())?;
            }
            let mut flags = to_output.to_vec();
            if let Relinking::Ordered { order, has_debug_info } = how {
                flags.push(format!("-randlayout={}", order.layout + 1));
                flags.extend((!has_debug_info).then(|| "-w".to_owned()));
            }
            arguments.splice(..0, flags);
        } else {
            if let Relinking::Ordered { order, has_debug_info } = how {
                if OTHER_LINKERS.iter().any(|other| self.uses(other)) {
                    arguments.retain(|word| !word.starts_with("-fuse-ld="));
                    linker = if linker.ends_with("collect2") { linker } else { "ld".to_owned() };
                }
                arguments.extend(if self.uses("lld") {
                    ["--symbol-ordering-file", &write("order", order.symbols().as_bytes())?].map(str::to_owned)
                } else {
                    ["-T", &write("order.ld", order.linker_script().as_bytes())?].map(str::to_owned)
                });
                arguments.extend(order.fillers().map(|filler| format!("--undefined={filler}")));
                arguments.push(write("fillers.o", &order.filler_object()?)?);
                arguments.extend((!has_debug_info).then(|| "--strip-debug".to_owned()));
            }
            // A large program's arguments are more than a command line holds.
            let listed = arguments.iter().chain(&to_output).map(|word| quoted(word)).join("\n");
            arguments = vec![format!("@{}", write("arguments", listed.as_bytes())?)];
        }
        // With link-time optimisation GCC compiles while it links, and takes its flags from this variable.
        let with_sections = |variable: &String| match how {
            Relinking::Ordered { .. } if variable.starts_with("COLLECT_GCC_OPTIONS='") => {
                format!("{variable} '-ffunction-sections'")
            }
            _ => variable.clone(),
        };
        let variables = self.variables.iter().map(with_sections).collect_vec();
        let variables = variables.iter().filter_map(|variable| variable.split_once('='));
        let invocation = Invocation {
            name: format!("linking {} again", self.output.file_name().unwrap_or_default().display()),
            words: [linker].into_iter().chain(arguments).map(OsString::from).collect(),
            folder: self.folder.clone(),
            environment: variables
                .map(|(name, value)| (name.into(), (!value.is_empty()).then(|| value.into())))
                .collect(),
        };
        executor::run_to_end(&invocation, &folder.join("log"))?;
        Ok(output)
    }

    /// The build's own arguments, without those that name an output.
    fn arguments(&self, folder: &Path) -> Vec<String> {
        let (mut words, mut kept) = (self.words[1..].iter(), Vec::new());
        while let Some(word) = words.next() {
            if ["-o", "-Map", "--dependency-file"].contains(&word.as_str()) {
                words.next();
            } else if word.starts_with("-plugin-opt=-fresolution=") {
                kept.push(format!("-plugin-opt=-fresolution={}", folder.join("resolution").display()));
            } else if !DROPPED_FLAGS.contains(&word.split('=').next().unwrap_or(word)) {
                kept.push(self.with_input_as_it_was(word));
            }
        }
        kept
    }

    /// The word is an input's path, or ends with `=` and one.
    fn with_input_as_it_was(&self, word: &str) -> String {
        let (flag, path) = word.split_at(word.rfind('=').map_or(0, |at| at + 1));
        format!("{flag}{}", self.as_it_was(path))
    }

    /// The kept copy of an input that has since been deleted or replaced, and otherwise the path itself.
    fn as_it_was(&self, path: &str) -> String {
        let whole = self.folder.join(path);
        let kept = self.inputs.join(whole.strip_prefix("/").unwrap_or(&whole));
        let inode = |path: &Path| path.metadata().ok().filter(|found| found.is_file()).map(|found| found.ino());
        let is_gone = inode(&kept).is_some_and(|kept| inode(&whole) != Some(kept));
        if is_gone { kept.display().to_string() } else { path.to_owned() }
    }
}

/// As a word of a response file.
fn quoted(word: &str) -> String {
    format!("\"{}\"", word.replace('\\', r"\\").replace('"', "\\\""))
}
