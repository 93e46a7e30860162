//! `cargo bench`. Cargo builds the programs, with debug information, and each is then run by itself.

use std::path::{Path, PathBuf};

use anyhow::Result;
use itertools::Itertools;
use serde::Deserialize;

use super::{Benchmark, Harness, Listing, Site, by_program, read_text};
use crate::measure::executor::Invocation;

/// Where the build leaves Cargo's list of what it built.
const ARTIFACTS: &str = "target/pipa-db-artifacts.json";
/// Cargo's flags that take a value in the next word.
const WITH_VALUE: &str = "--bench --bin --color --config --example --exclude --features -F --jobs -j --lockfile-path \
    --manifest-path --message-format --package -p --profile --target --target-dir --test -Z";
/// These would send the build or its messages elsewhere.
const REPLACED: [&str; 3] = ["--message-format", "--target-dir", "--no-run"];

pub struct CargoBench {
    /// The command without the arguments for the benchmarks.
    build: Vec<String>,
    /// Assignments before `cargo`, as `env` takes them.
    variables: Vec<(String, String)>,
    profile: String,
    arguments: Vec<String>,
}

#[derive(Deserialize)]
struct Artifact {
    manifest_path: PathBuf,
    target: Target,
    profile: Profile,
    executable: PathBuf,
}

#[derive(Deserialize)]
struct Target {
    name: String,
    kind: Vec<String>,
}

#[derive(Deserialize)]
struct Profile {
    test: bool,
}

impl CargoBench {
    pub fn of(words: &[String]) -> Option<Self> {
        let cargo = words.iter().position(|word| Path::new(word).ends_with("cargo"))?;
        let bench = cargo + 1 + words[cargo + 1..].iter().position(|word| !word.starts_with(['+', '-']))?;
        let mut build = (words[bench] == "bench").then(|| words[..=bench].to_vec())?;
        let (mut profile, mut arguments, mut rest) = ("bench".to_owned(), Vec::new(), words[bench + 1..].iter());
        while let Some(word) = rest.next() {
            let value = WITH_VALUE.split_whitespace().contains(word.as_str()).then(|| rest.next()).flatten();
            let (flag, attached) = word.split_once('=').unwrap_or((word, ""));
            if flag == "--profile" {
                profile = value.map_or(attached, String::as_str).to_owned();
            }
            match flag {
                "--" => arguments.extend(rest.by_ref().cloned()),
                _ if REPLACED.contains(&flag) => {}
                _ if flag.starts_with('-') => build.extend([word].into_iter().chain(value).cloned()),
                _ => arguments.push(word.clone()),
            }
        }
        let variables = words[..cargo].iter().filter_map(|word| word.split_once('='));
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        Some(Self { build, variables, profile, arguments })
    }

    /// The program as Cargo would run it.
    fn command(&self, artifact: &Artifact, site: &Site) -> Invocation {
        let folder = artifact.manifest_path.parent().unwrap_or(&site.command.folder).to_owned();
        let command = site.running([&artifact.executable]).with_arguments(&self.arguments);
        let command = self.variables.iter().fold(command, |command, (name, value)| command.with_variable(name, value));
        let command = command.with_first_in("LD_LIBRARY_PATH", ":", artifact.executable.with_file_name(""));
        Invocation { folder: folder.clone(), ..command.with_variable("CARGO_MANIFEST_DIR", folder) }
    }
}

impl Harness for CargoBench {
    fn build(&self) -> Option<String> {
        let profile = format!("CARGO_PROFILE_{}", self.profile.to_uppercase().replace('-', "_"));
        let command = shlex::try_join(self.build.iter().map(String::as_str)).ok()?;
        // Cargo's settings may name a folder that both revisions would share.
        Some(format!(
            "mkdir -p target && {profile}_DEBUG=limited {profile}_STRIP=false \
             CARGO_TARGET_DIR=\"$PWD/target\" CARGO_BUILD_BUILD_DIR=\"$PWD/target\" \
             {command} --no-run --message-format=json-render-diagnostics >{ARTIFACTS}"
        ))
    }

    fn list(&self, site: &Site) -> Result<Listing> {
        let messages = read_text(&site.command.folder.join(ARTIFACTS))?;
        let artifacts = messages.lines().filter_map(|line| serde_json::from_str::<Artifact>(line).ok());
        let artifacts = artifacts
            .filter(|it| it.profile.test)
            .sorted_by_key(|it| (it.manifest_path.clone(), it.target.name.clone()));
        let mut listing = Listing { is_plain: true, ..Listing::default() };
        for artifact in artifacts {
            let site = Site { command: self.command(&artifact, site), ..site.clone() };
            match by_program(&site.command) {
                Some(harness) => {
                    listing.is_plain = false;
                    for benchmark in harness.list(&site)?.benchmarks {
                        let is_taken = listing.benchmarks.iter().any(|other| other.name() == benchmark.name());
                        listing.benchmarks.push(if is_taken { qualified(benchmark, &artifact) } else { benchmark });
                    }
                }
                None if artifact.target.kind == ["bench"] => listing.unknown_parts.push(artifact.target.name),
                // A library or a program is built with its unit tests.
                None => {}
            }
        }
        Ok(listing)
    }
}

/// Two programs may use one name.
fn qualified(mut benchmark: Box<dyn Benchmark>, artifact: &Artifact) -> Box<dyn Benchmark> {
    let package = artifact.manifest_path.parent().and_then(Path::file_name).unwrap_or_default();
    benchmark.qualify(&format!("{}/{}", package.display(), artifact.target.name));
    benchmark
}
