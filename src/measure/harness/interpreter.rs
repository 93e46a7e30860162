//! Samples of Python's and JavaScript's own frames. A recorder would see only the interpreter's, so a probe in the
//! program takes them.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::json;

use super::{Recording, Site, read_text};
use crate::compare::EditedFile;
use crate::measure::executor::Invocation;
use crate::model::Interner;

/// The file that the probes append to.
pub const STACKS: &str = "stacks";
pub const PYTHON_SAMPLER: (&str, &str) = ("python/pipa_db_sampler.py", include_str!("probes/pipa_db_sampler.py"));

#[derive(Clone, Copy, PartialEq)]
pub enum Interpreter {
    Python,
    Node,
}

#[derive(Deserialize)]
struct Stack {
    /// The function, file and line of each, outermost first.
    frames: Vec<(String, String, i64)>,
    /// Nanoseconds of CPU time.
    weight: u64,
    samples: u64,
}

impl Interpreter {
    /// The one that the command starts with, or that its script's first line names.
    pub fn of(command: &Invocation) -> Option<Self> {
        let named = |word: &str| match Path::new(word)
            .file_name()?
            .to_str()?
            .trim_end_matches(|c: char| c.is_ascii_digit() || c == '.')
        {
            "python" => Some(Self::Python),
            "node" | "nodejs" => Some(Self::Node),
            _ => None,
        };
        let words = command.text_words();
        // A command that is given as one text is run by `sh -c`.
        let is_script = words.len() == 3 && words[..2] == ["sh", "-c"] && !words[2].contains(['|', ';', '&']);
        let words = if is_script { shlex::split(&words[2])? } else { words };
        let program = words.iter().find(|word| *word != "env" && !word.contains('='))?;
        named(program).or_else(|| {
            let head = crate::binary::packed::head(&command.folder.join(program), 256).ok()?;
            String::from_utf8_lossy(head.strip_prefix(b"#!")?).lines().next()?.split_whitespace().find_map(named)
        })
    }

    /// The user's command, with the probe in it.
    pub fn sampling(self, site: &Site) -> Result<Invocation> {
        let command = site.command.clone().with_variable("PIPA_DB_STACKS", site.fresh(STACKS));
        Ok(match self {
            Self::Python => {
                site.write(PYTHON_SAMPLER.0, PYTHON_SAMPLER.1)?;
                site.write("python/sitecustomize.py", include_str!("probes/sitecustomize.py"))?;
                command.with_first_in("PYTHONPATH", ":", site.scratch.join("python"))
            }
            Self::Node => {
                let probe = site.write("sampler.cjs", include_str!("probes/sampler.cjs"))?;
                command.with_first_in("NODE_OPTIONS", " ", format!("--require {}", json!(probe)))
            }
        })
    }
}

/// Whether the edits are to an extension in a compiled language, and to no script.
pub fn has_only_native_edits(files: &[EditedFile]) -> bool {
    let has_any = |endings: &str| {
        let mut own = files.iter().filter_map(|file| Path::new(&file.paths[1]).extension());
        own.any(|own| endings.split(' ').any(|ending| own == ending))
    };
    has_any("c cc cpp cxx h hpp rs go pyx f90 zig") && !has_any("py js mjs cjs ts")
}

/// Writes what the probes of the last run found as a speedscope profile. `None` if they found nothing.
pub fn recording(site: &Site) -> Result<Option<Recording>> {
    let text = read_text(&site.scratch.join(STACKS)).unwrap_or_default();
    let (mut frames, mut samples, mut weights) = (Interner::default(), Vec::new(), Vec::new());
    for line in text.lines() {
        let stack: Stack = serde_json::from_str(line).context("the samples of the interpreter are damaged")?;
        let indices = stack.frames.into_iter().map(|frame| frames.insert_full(frame).0).collect_vec();
        // How sure a change is depends on the number of samples, so each stays one.
        samples.extend(std::iter::repeat_n(indices, stack.samples as usize));
        weights.extend(std::iter::repeat_n(stack.weight / stack.samples.max(1), stack.samples as usize));
    }
    if samples.is_empty() {
        return Ok(None);
    }
    let frames = frames.iter().map(|(name, file, line)| json!({"name": name, "file": file, "line": line.max(&0)}));
    let profile = json!({"type": "sampled", "name": "", "unit": "nanoseconds", "samples": samples, "weights": weights});
    let document = json!({"shared": {"frames": frames.collect_vec()}, "profiles": [profile]});
    let (_, file) = tempfile::Builder::new().suffix(".json").tempfile_in(&site.scratch)?.keep()?;
    std::fs::write(&file, document.to_string()).with_context(|| file.display().to_string())?;
    Ok(Some(Recording::whole(file)))
}
