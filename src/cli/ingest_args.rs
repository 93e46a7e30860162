//! The flags that name a new run, and those that say where its binaries and sources are.

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;

use crate::binary::sources::SourcePaths;
use crate::binary::{Elf, SearchPaths};
use crate::git;
use crate::jobs::ingest::Naming;
use crate::model::BuildId;
use crate::model::facts::EpmScope;

#[derive(Clone, Default, clap::Args)]
#[command(next_help_heading = "Naming the run")]
pub struct NamingArgs {
    /// The run's name [default: the file's name without extension, and a hash]
    #[arg(long, value_name = "NAME")]
    pub run: Option<String>,

    /// The commit that was measured: a hash, or a git revision such as HEAD
    #[arg(long, value_name = "SHA")]
    pub commit: Option<String>,

    /// The branch that was measured
    #[arg(long, value_name = "B")]
    pub branch: Option<String>,

    /// What was measured; runs are compared benchmark by benchmark [default: the recorded command]
    #[arg(long, value_name = "NAME")]
    pub benchmark: Option<String>,

    /// The machine that it was measured on [default: the recorded one]
    #[arg(long, value_name = "NAME")]
    pub host: Option<String>,

    /// A label to choose runs by; may be repeated
    #[arg(long = "label", value_name = "K=V", value_parser = pair)]
    pub labels: Vec<(String, String)>,

    /// Replace the run that has this name
    #[arg(long)]
    pub replace: bool,
}

impl NamingArgs {
    pub fn resolve(&self) -> Result<Naming> {
        let Self { run, commit, branch, benchmark, host, labels, replace } = self.clone();
        if let Some(key) = labels.iter().unique().map(|(key, _)| key).duplicates().next() {
            bail!("--label gives {key} two values, and a run has one");
        }
        let commit = commit.map(git::pin);
        Ok(Naming { run, commit, branch, benchmark, host, labels, replace, ..Naming::default() })
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Finding files")]
pub struct SearchArgs {
    /// A copy of the recorded machine's file system, to find binaries in; may be repeated
    #[arg(long, value_name = "DIR")]
    symfs: Vec<PathBuf>,

    /// A folder, or an archive from `perf archive`, searched for any file with the right build-id; may be repeated
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,

    /// simpleperf's binary cache, with or without its build_id_list
    #[arg(long, value_name = "DIR")]
    pub binary_cache: Option<PathBuf>,

    /// The output of `perf buildid-list`, for a profile that holds no build-ids
    #[arg(long, value_name = "FILE")]
    buildid_list: Option<PathBuf>,

    /// The recorded kernel's image
    #[arg(long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,

    /// A copy of the recording machine's /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,

    /// Fetch what is missing from the servers in DEBUGINFOD_URLS
    #[arg(long)]
    debuginfod: bool,

    /// Look for each source file below this folder, dropping leading folders of its path until it is found; may be repeated
    #[arg(long, value_name = "DIR")]
    source_prefix: Vec<PathBuf>,

    /// Read source paths that start with OLD from NEW; may be repeated
    #[arg(long, value_name = "OLD=NEW", value_parser = pair)]
    source_map: Vec<(String, String)>,

    /// Search this folder for source files, and take the one whose path ends most like the recorded one; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,

    /// Store every symbol of a large binary as a row with a hash of its code, and not only the sampled ones; slower
    #[arg(long)]
    all_symbols: bool,

    /// Store no source text
    #[arg(long, conflicts_with_all = ["source_prefix", "source_map", "source_dir"])]
    no_source: bool,
}

impl SearchArgs {
    pub fn resolve(&self) -> Result<(SearchPaths, SourcePaths)> {
        let folders = [&self.symfs, &self.debug_dir, &self.source_prefix, &self.source_dir].into_iter().flatten();
        for path in folders.chain([&self.binary_cache, &self.vmlinux, &self.kallsyms].into_iter().flatten()) {
            path.metadata().with_context(|| path.display().to_string())?;
        }
        if let Some(path) = &self.vmlinux {
            Elf::open(path).with_context(|| path.display().to_string())?;
        }
        let listed = self.buildid_list.as_ref().map(|path| {
            let read = || listed_ids(&String::from_utf8_lossy(&std::fs::read(path)?));
            read().with_context(|| path.display().to_string())
        });
        let search = SearchPaths {
            symfs: self.symfs.clone(),
            debug_dirs: self.debug_dir.clone(),
            binary_caches: self.binary_cache.iter().cloned().collect(),
            listed_ids: listed.transpose()?.unwrap_or_default(),
            vmlinux: self.vmlinux.clone(),
            kallsyms: self.kallsyms.clone(),
            debuginfod: self.debuginfod,
            all_symbols: self.all_symbols,
            beside_profile: None,
        };
        let sources = SourcePaths {
            disabled: self.no_source,
            prefixes: self.source_prefix.clone(),
            maps: self.source_map.iter().map(|(old, new)| (old.into(), new.into())).collect(),
            dirs: self.source_dir.clone(),
        };
        Ok((search, sources))
    }
}

/// Reads lines of `ID PATH`. perf prints blanks for the id of a file that has none.
fn listed_ids(text: &str) -> Result<Vec<(BuildId, String)>> {
    let entry = |line: &str| {
        let (id, path) = line.trim().split_once(char::is_whitespace)?;
        Some((BuildId::from_hex(id)?, path.trim().to_owned()))
    };
    let ids: Vec<_> = text.trim_start_matches('\u{feff}').lines().filter_map(entry).collect();
    ensure!(!ids.is_empty(), "has no line of a build-id and a path, as `perf buildid-list` prints them");
    Ok(ids)
}

pub fn epm_scope() -> impl TypedValueParser<Value = EpmScope> {
    let by_name = |name: String| EpmScope::ALL.into_iter().find(|scope| scope.as_str() == name).unwrap_or_default();
    PossibleValuesParser::new(EpmScope::ALL.map(EpmScope::as_str)).map(by_name)
}

pub fn pair(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
        _ => Err("expected a name, `=` and a value".to_owned()),
    }
}
