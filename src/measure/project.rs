//! What a project measures: a command with its build and limits, from the command line or from `pipa.toml`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use itertools::Itertools;
use regex::Regex;
use toml::{Table, Value};

use super::harness::HarnessChoice;
use crate::compare::judge::Limit;
use crate::compare::suite::SuiteNotes;
use crate::format::text;
use crate::model::suggestion;

pub const FILE: &str = "pipa.toml";
/// The keys of a suite. At the top of the file they are the defaults of every suite.
const SUITE_KEYS: [&str; 9] =
    ["name", "command", "build", "harness", "filter", "from-head", "solo", "fail-above", "limits"];
const TOP_KEYS: [&str; 2] = ["max-time", "suite"];
/// In a table of limits, the key for CPU time and wall time together.
const TIME: &str = "time";

/// Chooses benchmarks: the one with this name, and those in whose names it is found as a regular expression.
#[derive(Clone, Debug)]
pub struct Pattern {
    pub text: String,
    expression: Option<Regex>,
}

impl Pattern {
    pub fn new(text: &str) -> Self {
        Self { text: text.to_owned(), expression: Regex::new(text).ok() }
    }

    /// Chooses one benchmark, and none whose name is longer.
    pub fn exactly(name: &str) -> Self {
        Self::new(&format!("^{}$", regex::escape(name)))
    }

    /// Names hold brackets and the like, so the text also counts as it stands.
    pub fn matches(&self, name: &str) -> bool {
        name.contains(&self.text) || self.expression.as_ref().is_some_and(|expression| expression.is_match(name))
    }
}

/// A command that runs one benchmark or many.
#[derive(Clone, Debug, Default)]
pub struct Suite {
    /// Goes before the names of its benchmarks, or is the name of a plain command.
    pub name: Option<String>,
    pub command: Vec<OsString>,
    pub build: Option<String>,
    pub harness: HarnessChoice,
    pub filter: Option<Pattern>,
    /// The files and folders that both sides take from the head.
    pub from_head: Vec<PathBuf>,
    pub is_solo: bool,
    pub limits: Vec<Limit>,
    pub limits_by_benchmark: Vec<(Pattern, Vec<Limit>)>,
}

impl Suite {
    pub fn notes(&self) -> SuiteNotes {
        SuiteNotes {
            has_limit: !self.limits.is_empty() || !self.limits_by_benchmark.is_empty(),
            ..SuiteNotes::default()
        }
    }

    /// What one of its harness's benchmarks is stored as.
    pub fn full_name(&self, benchmark: &str) -> String {
        self.name.iter().map(String::as_str).chain([benchmark]).join(": ")
    }

    /// Each metric has the limit that was stated last for it, and those by benchmark come after the others.
    pub fn limits_of(&self, benchmark: &str) -> Vec<Limit> {
        let own = self.limits_by_benchmark.iter().filter(|(pattern, _)| pattern.matches(benchmark));
        own.fold(self.limits.clone(), |limits, (_, later)| overridden(limits, later))
    }
}

/// `earlier`, with the limits of `later` in the place of those on the same metrics.
pub fn overridden(mut earlier: Vec<Limit>, later: &[Limit]) -> Vec<Limit> {
    earlier.retain(|limit| later.iter().all(|other| other.metric != limit.metric));
    [earlier, later.to_vec()].concat()
}

#[derive(Debug)]
pub struct Project {
    /// The folder of the file, where its commands run.
    pub folder: PathBuf,
    pub max_time: Option<Duration>,
    pub suites: Vec<Suite>,
}

impl Project {
    /// Reads the nearest file in `folder` or above it, within the repository.
    pub fn around(folder: &Path) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| folder.display().to_string())?;
        let mut folders = folder.ancestors().take_while_inclusive(|folder| !folder.join(".git").exists());
        let Some(folder) = folders.find(|folder| folder.join(FILE).exists()) else {
            bail!("give a command after --, or list the project's commands in {FILE}")
        };
        let path = folder.join(FILE);
        let read = || Self::parse(&text::whole(std::fs::File::open(&path)?)?, folder);
        read().with_context(|| path.display().to_string())
    }

    fn parse(text: &str, folder: &Path) -> Result<Self> {
        let top: Table = text.parse().map_err(|error: toml::de::Error| {
            let line = text[..error.span().map_or(0, |span| span.start)].matches('\n').count() + 1;
            anyhow!("line {line}: {}", error.message().lines().join("; "))
        })?;
        refuse_unknown(&top, &[&SUITE_KEYS[..], &TOP_KEYS].concat())?;
        let defaults = suite(&top, Suite::default())?;
        let suites = match top.get("suite") {
            None => vec![defaults],
            Some(Value::Array(tables)) => {
                let one = |table: &Value| {
                    let table = table.as_table().context("expected a table")?;
                    refuse_unknown(table, &SUITE_KEYS).and_then(|()| suite(table, defaults.clone()))
                };
                (1..).zip(tables).map(|(number, table)| one(table).context(format!("suite {number}"))).try_collect()?
            }
            Some(_) => bail!("write each suite as [[suite]], with two brackets"),
        };
        ensure!(!suites.is_empty() && suites.iter().all(|suite| !suite.command.is_empty()), "a suite has no command");
        let max_time = top.get("max-time").map(|time| duration(&time.as_str().map_or(time.to_string(), str::to_owned)));
        Ok(Self { folder: folder.to_owned(), max_time: max_time.transpose().context("max-time")?, suites })
    }
}

fn refuse_unknown(table: &Table, keys: &[&str]) -> Result<()> {
    match table.keys().find(|key| !keys.contains(&key.as_str())) {
        Some(key) if TOP_KEYS.contains(&key.as_str()) => {
            bail!("{key} belongs at the top of the file, before any [[suite]]")
        }
        Some(key) => bail!("unknown key {key}; {}", suggestion(key, "keys", keys)),
        None => Ok(()),
    }
}

fn suite(table: &Table, mut suite: Suite) -> Result<Suite> {
    for (key, value) in table {
        let text = || value.as_str().context("expected a string in quotes");
        let texts =
            || value.clone().try_into::<Vec<String>>().ok().context("expected a string in quotes, or a list of them");
        let mut set = || {
            match key.as_str() {
                "name" => suite.name = Some(text()?.to_owned()),
                "command" => {
                    suite.command =
                        text().map_or_else(|_| texts(), |text| Ok(words(text)))?.into_iter().map_into().collect()
                }
                "build" => suite.build = Some(text()?.to_owned()),
                "harness" => suite.harness = harness(text()?)?,
                "filter" => suite.filter = Some(Pattern::new(text()?)),
                "from-head" => {
                    suite.from_head = text()
                        .map_or_else(|_| texts(), |text| Ok(vec![text.to_owned()]))?
                        .into_iter()
                        .map_into()
                        .collect()
                }
                "solo" => suite.is_solo = value.as_bool().context("expected true or false")?,
                "fail-above" => suite.limits = overridden(suite.limits.clone(), &limits(value)?),
                "limits" => {
                    for (pattern, value) in value.as_table().context("expected a table of benchmarks")? {
                        ensure!(!SUITE_KEYS.contains(&pattern.as_str()), "{pattern} belongs above [limits]");
                        suite
                            .limits_by_benchmark
                            .push((Pattern::new(pattern), limits(value).context(pattern.clone())?));
                    }
                }
                _ => {}
            }
            anyhow::Ok(())
        };
        set().context(key.clone())?;
    }
    Ok(suite)
}

/// A command that needs a shell, for a pipe or a variable, is run by one.
pub fn words(command: &str) -> Vec<String> {
    // What stands in single quotes means nothing to a shell.
    let needs_shell =
        command.split('\'').step_by(2).any(|part| part.contains(['|', '&', ';', '<', '>', '$', '`', '*', '\n']));
    match shlex::split(command).filter(|_| !needs_shell) {
        Some(words) if words.first().is_some_and(|first| first.contains('=')) => {
            [vec!["env".to_owned()], words].concat()
        }
        Some(words) => words,
        None => ["sh", "-c", command].map(str::to_owned).into(),
    }
}

fn harness(name: &str) -> Result<HarnessChoice> {
    use clap::ValueEnum;
    HarnessChoice::from_str(name, true).map_err(|_| {
        let values = HarnessChoice::value_variants().iter().filter_map(ValueEnum::to_possible_value);
        anyhow!(
            "there is no harness {name}; {}",
            suggestion(name, "harnesses", &values.map(|it| it.get_name().to_owned()).collect_vec())
        )
    })
}

/// A percentage for time, or a table of them by metric.
fn limits(value: &Value) -> Result<Vec<Limit>> {
    let percentage = |value: &Value| {
        let text = value.as_str().map_or(value.to_string(), str::to_owned);
        let pct =
            text.trim().trim_end_matches('%').trim().parse().ok().filter(|pct: &f64| pct.is_finite() && *pct >= 0.0);
        pct.with_context(|| {
            format!("expected a percentage such as 2, or a table such as {{ {TIME} = 2, allocations = 0 }}")
        })
    };
    let Some(table) = value.as_table() else { return Ok(vec![Limit::on_time(percentage(value)?)]) };
    let limit = |(metric, value): (&String, &Value)| {
        Ok(if metric == TIME { Limit::on_time(percentage(value)?) } else { Limit::on(metric, percentage(value)?) })
    };
    table.iter().map(limit).collect()
}

/// A bare number is seconds.
pub fn duration(text: &str) -> Result<Duration> {
    let with_unit = || Some(text.trim().to_lowercase().parse::<jiff::SignedDuration>().ok()?.as_secs_f64());
    let seconds = text.trim().parse().ok().or_else(with_unit);
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.filter(|duration| !duration.is_zero()).context("expected a time such as 30s, 5m or 1h")
}
