//! Several processes change one database, dataset or schema at once, and some are killed. What is there afterwards, and
//! what a reader sees meanwhile, must be what a simple model gives for some serial order of them.
//!
//! The seed, which `PIPA_TEST_SEED` can change, fixes the commands. The moments of the kills vary with the machine.

use std::collections::{BTreeMap, BTreeSet};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use itertools::Itertools;

use crate::query::fixture::query;
use crate::support::Sandbox;

const ROUNDS: usize = 14;
const WRITERS: usize = 3;
const NAMES: [char; 2] = ['a', 'b'];

/// One fact from each kind of member, in one statement.
const FACTS: &str =
    "select 'run ' || run || ' ' || commit_sha || case thinned when 1 then ' thin' else '' end as fact from runs
    union all select 'sample ' || run || ' ' || function from samples
    union all select 'cost ' || run || ' ' || function from function_nodes where self_weight > 0
    union all select 'binary ' || function from functions where function <> 'main'
    union all select 'history ' || commit_sha || ' ' || function from function_history where self_weight > 0
    union all select 'comparison ' || comparison from comparisons";

/// The flags by which commands name what is tested.
#[derive(Default)]
pub struct Place {
    /// `None` for the database, to which runs are added by `ingest`.
    pub export: Option<String>,
    pub write: String,
    pub read: String,
    /// What bash must run first.
    pub environment: String,
}

impl Place {
    #[cfg(feature = "datafusion")]
    pub fn dataset(location: &str) -> Self {
        let (export, flag) = (Some(format!("--format parquet -o {location}")), format!("--dataset {location}"));
        Self { export, write: flag.clone(), read: flag, environment: String::new() }
    }
}

/// Two recordings compete for each run's name. Each has its own commit, function, database and comparison, all named as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Recording {
    run: char,
    version: u64,
}

impl std::fmt::Display for Recording {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "x{}{}", self.run, self.version)
    }
}

#[derive(Clone, Copy, Debug)]
enum Operation {
    Add { recording: Recording, replaces: bool, is_named: bool },
    Thin(char),
    Remove(char),
}

impl Operation {
    fn arguments(self, place: &Place) -> String {
        match self {
            Self::Add { recording: it, replaces, is_named } => {
                let replace = if replaces { "--replace" } else { "" };
                let name = if is_named { it.run.to_string() } else { String::new() };
                match &place.export {
                    Some(flags) => format!("--db {it}.db export {name} {flags} {replace}"),
                    None => format!("ingest {it}.folded --run {} --commit {it} {replace}", it.run),
                }
            }
            Self::Thin(run) => format!("thin {run} {}", place.write),
            Self::Remove(run) => format!("rm {run} {}", place.write),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Model {
    /// With whether the run is thinned.
    runs: BTreeMap<char, (Recording, bool)>,
    removed: BTreeMap<char, Recording>,
    comparisons: BTreeSet<Recording>,
}

impl Model {
    /// Returns whether the command succeeds.
    fn apply(&mut self, operation: Operation, is_shared: bool) -> bool {
        match operation {
            Operation::Add { recording, replaces, is_named } => {
                let (run, is_spared) = (recording.run, is_shared && !is_named);
                match self.runs.get(&run).copied() {
                    None if is_spared && self.removed.get(&run) == Some(&recording) => {}
                    Some((there, _)) if !replaces && (there != recording || !is_shared) => return false,
                    Some((there, _)) if there == recording && is_spared => {}
                    there => {
                        self.comparisons.retain(|of| there.is_none_or(|(there, _)| there != *of));
                        self.runs.insert(run, (recording, false));
                        self.removed.remove(&run);
                    }
                }
                self.comparisons.extend(is_shared.then_some(recording));
                true
            }
            Operation::Thin(run) => self.runs.get_mut(&run).map(|(_, is_thinned)| *is_thinned = true).is_some(),
            Operation::Remove(run) => self.runs.remove(&run).map(|(gone, _)| self.removed.insert(run, gone)).is_some(),
        }
    }

    fn facts(&self) -> Vec<String> {
        let mut facts = self.comparisons.iter().map(|it| format!("comparison {it}")).collect_vec();
        for (run, (it, is_thinned)) in &self.runs {
            facts.push(format!("run {run} {it}{}", if *is_thinned { " thin" } else { "" }));
            facts.extend((!is_thinned).then(|| format!("sample {run} {it}")));
            facts.extend([format!("cost {run} {it}"), format!("binary {it}"), format!("history {it} {it}")]);
        }
        facts.into_iter().sorted().collect()
    }
}

struct Random(u64);

impl Random {
    fn below(&mut self, bound: u64) -> u64 {
        self.0 = xxhash_rust::xxh3::xxh3_64(&self.0.to_le_bytes());
        self.0 % bound
    }

    fn operation(&mut self) -> Operation {
        let recording = Recording { run: NAMES[self.below(NAMES.len() as u64) as usize], version: self.below(2) };
        match self.below(7) {
            0 => Operation::Thin(recording.run),
            1 | 2 => Operation::Remove(recording.run),
            _ => Operation::Add { recording, replaces: self.below(3) > 0, is_named: self.below(2) > 0 },
        }
    }
}

fn start(sandbox: &Sandbox, place: &Place, arguments: &str) -> Child {
    let mut bash = sandbox.command("bash");
    bash.args(["-c", &format!("{} exec '{}' {arguments}", place.environment, crate::support::PIPA)]);
    bash.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

fn facts_read_by(reader: Child) -> Vec<String> {
    let output = reader.wait_with_output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().skip(1).map(str::to_owned).sorted().collect()
}

pub fn check(sandbox: &Sandbox, place: &Place) {
    for (run, version) in NAMES.into_iter().cartesian_product(0..2) {
        let it = Recording { run, version };
        sandbox.write(&format!("{it}.folded"), format!("main;{it} 5\n"));
        sandbox.sh(&format!(
            "export PIPA_DB={it}.db; $PIPA ingest {it}.folded --run {run} --commit {it}; $PIPA diff {run} {run} --save {it}"
        ));
    }
    let mut random = Random(std::env::var("PIPA_TEST_SEED").map_or(22, |seed| seed.parse().unwrap()));
    let (is_shared, read) = (place.export.is_some(), query(FACTS, &format!("{} --format csv", place.read)));
    let first = Operation::Add { recording: Recording { run: 'a', version: 0 }, replaces: false, is_named: true };
    let (began, mut model) = (Instant::now(), Model::default());
    assert!(start(sandbox, place, &first.arguments(place)).wait().unwrap().success() && model.apply(first, is_shared));
    let round_time = began.elapsed().min(Duration::from_secs(1)) * 2;

    // A killed command may leave several models that look alike, as they differ only in what was removed.
    let mut models = BTreeSet::from([model]);
    for round in 0..ROUNDS {
        let operations = (0..WRITERS).map(|_| random.operation()).collect_vec();
        let mut writers = operations.iter().map(|it| start(sandbox, place, &it.arguments(place))).collect_vec();
        let (pause, has_kill) = (round_time * random.below(100) as u32 / 100, random.below(3) > 0);
        std::thread::sleep(pause / 2);
        let reader = start(sandbox, place, &read);
        std::thread::sleep(pause / 2);
        if has_kill {
            writers[0].kill().unwrap();
        }
        let ends = writers.into_iter().map(|writer| writer.wait_with_output().unwrap()).collect_vec();
        let (meanwhile, afterwards) = (facts_read_by(reader), facts_read_by(start(sandbox, place, &read)));

        let mut next = BTreeSet::new();
        // A killed writer has done all of its work or none.
        let has_ended = |writer: usize| ends[writer].status.code().is_some();
        let effective =
            (0..WRITERS).powerset().filter(|set| (0..WRITERS).all(|it| set.contains(&it) || !has_ended(it)));
        for order in effective.flat_map(|set| set.clone().into_iter().permutations(set.len())) {
            for mut model in models.iter().cloned() {
                let mut has_shown = model.facts() == meanwhile;
                let statuses_fit = order.iter().all(|&writer| {
                    let status = if model.apply(operations[writer], is_shared) { 0 } else { 2 };
                    has_shown |= model.facts() == meanwhile;
                    ends[writer].status.code().is_none_or(|code| code == status)
                });
                next.extend((statuses_fit && has_shown && model.facts() == afterwards).then_some(model));
            }
        }
        assert!(
            !next.is_empty(),
            "round {round}\nbefore: {models:?}\n{operations:?}\n{ends:?}\nmeanwhile: {meanwhile:?}\nafterwards: {afterwards:?}"
        );
        models = next;
    }
}

#[test]
fn a_database_ends_as_some_serial_order() {
    check(&Sandbox::new(), &Place::default());
}

#[cfg(feature = "datafusion")]
#[test]
fn a_folder_ends_as_some_serial_order() {
    check(&Sandbox::new(), &Place::dataset("set"));
}
