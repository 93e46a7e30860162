//! `go test -bench`. Each package's test program is built once, with a timer that also counts CPU time.

mod command;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
pub use command::GoTest;
use itertools::Itertools;
use regex::Regex;
use serde::Deserialize;

use super::{Benchmark, Harness, Listing, Recording, Request, Site, Skipped, clock_log, exactly, read_text};
use crate::compare::judge::{Cores, Reading};
use crate::format::results::go;
use crate::measure::executor::{Finished, Invocation};
use crate::model::Metric;

/// The unit under which the probe reports the CPU time of all iterations.
const CPU_UNIT: &str = "pipa-cpu-ns";
/// Statements of the package `testing`, each with the call of the probe that is put after it.
const HOOKS: [(&str, &str); 4] = [
    (r"b\.start = [\w.]+\(\)", "b.pipaStart()"),
    (r"b\.duration \+= [\w.]+\(b\.start\)", "b.pipaStop()"),
    (r"b\.netBytes \+= .*", "b.pipaReport()"),
    (r"b\.duration = 0", "b.pipaReset()"),
];

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Package {
    import_path: String,
    dir: PathBuf,
    #[serde(default)]
    test_go_files: Vec<PathBuf>,
    #[serde(default)]
    x_test_go_files: Vec<PathBuf>,
}

struct TestProgram {
    site: Site,
    package: Package,
    command: Invocation,
}

#[derive(Clone)]
struct Function {
    name: String,
    /// Go's own name for it, such as `BenchmarkSort/small`.
    path: String,
    /// One of the values of the user's `-cpu`.
    cores: Option<String>,
    program: Rc<TestProgram>,
    /// It failed while its sub-benchmarks were listed, so it may have more.
    is_broken: bool,
}

impl Harness for GoTest {
    fn builds(&self) -> bool {
        true
    }

    fn list(&self, site: &Site) -> Result<Listing> {
        let go =
            |command: &str| site.running(&self.program).with_arguments([command]).with_arguments(&self.build_flags);
        let described = site.output_of(&go("list").with_arguments(["-json"]).with_arguments(&self.packages))?;
        let packages: Vec<Package> = serde_json::Deserializer::from_str(&described).into_iter().try_collect()?;
        let mut overlay = self.overlay(site).inspect_err(|error| log::warn!("{error:#}")).ok();
        let (mut listing, mut compiler) = (Listing::default(), go("test"));
        if site.is_relinkable {
            site.link_notes().start()?;
            compiler = site.link_notes().watching(compiler);
        }
        for (number, package) in packages.into_iter().filter(Package::has_benchmarks).enumerate() {
            let base_name = package.import_path.rsplit('/').next().unwrap_or_default();
            let binary = site.scratch.join(format!("{number}/{base_name}.test"));
            let build = |overlay: &Option<String>| {
                let flags = ["-c", "-vet=off"].into_iter().chain(overlay.as_deref()).chain(["-o"]);
                let named = Invocation { name: format!("the build for {}", site.command.name), ..compiler.clone() };
                // Files that are named one by one make a package without a path.
                let target = if package.import_path == "command-line-arguments" {
                    &self.packages[..]
                } else {
                    std::slice::from_ref(&package.import_path)
                };
                site.output_of(&named.with_arguments(flags).with_arguments([&binary]).with_arguments(target))
            };
            if let Err(error) = build(&overlay) {
                log::warn!("building without the probe, as: {error:#}");
                overlay = None;
                build(&overlay)?;
            }
            let command = Invocation { folder: package.dir.clone(), ..site.running([&binary]) };
            let command = command.with_arguments(["-test.run=^$", "-test.benchmem"]).with_arguments(&self.test_flags);
            listing.built.push(binary);
            let program = Rc::new(TestProgram { site: site.clone(), package, command });
            listing.benchmarks.extend(self.functions(&program)?.into_iter().map(|it| Box::new(it) as _));
        }
        Ok(listing)
    }
}

impl GoTest {
    /// The flag that has the compiler read an edited copy of the package `testing`. No file of Go's is changed.
    fn overlay(&self, site: &Site) -> Result<String> {
        let root = site.output_of(&site.running(&self.program).with_arguments(["env", "GOROOT"]))?;
        let folder = Path::new(root.trim()).join("src/testing");
        let mut source = read_text(&folder.join("benchmark.go"))?;
        for (statement, call) in HOOKS {
            let statement = Regex::new(&format!(r"(?m)^\t+{statement}$"))?;
            anyhow::ensure!(statement.is_match(&source), "this version of Go has another timer");
            source = statement.replace_all(&source, format!("$0; {call}")).into_owned();
        }
        let replacements = serde_json::json!({"Replace": {
            folder.join("benchmark.go").to_string_lossy(): site.write("benchmark.go", source)?,
            folder.join("pipa_timer.go").to_string_lossy(): site.write("timer.go", include_str!("probes/timer.go"))?,
        }});
        Ok(format!("-overlay={}", site.write("overlay.json", replacements.to_string())?.display()))
    }

    /// Sub-benchmarks show only when they run, so everything runs for one iteration.
    fn functions(&self, program: &Rc<TestProgram>) -> Result<Vec<Function>> {
        let TestProgram { site, command, package } = &**program;
        // With a known number of cores, its suffix can be told from a name that ends in a number.
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let suffix = if cores > 1 { format!("-{cores}") } else { String::new() };
        let run_once = |pattern: &str| {
            let flags = [format!("-test.bench={pattern}"), "-test.benchtime=1x".into(), format!("-test.cpu={cores}")];
            let is_whole = site.output_of(&command.clone().with_arguments(flags)).is_ok();
            let printed = read_text(&site.scratch.join(super::LISTING))?;
            let names = go::rounds(printed.as_bytes())?.into_iter().map(|(name, _)| name);
            let paths = names.map(|name| name.strip_suffix(&suffix).unwrap_or(&name).to_owned());
            anyhow::Ok((paths.map(|path| (path, false)).collect_vec(), is_whole))
        };
        let (mut paths, is_whole) = run_once(&self.pattern)?;
        if !is_whole {
            // A panic ends the whole program, so each function is tried apart.
            let (top, below) = self.pattern.split_at(self.pattern.find('/').unwrap_or(self.pattern.len()));
            let functions = site.output_of(&command.clone().with_arguments([format!("-test.list={top}")]))?;
            paths.clear();
            for function in functions.lines().filter_map(go::name) {
                let (found, is_whole) = run_once(&format!("{}{below}", exactly(function)))?;
                paths.extend(found.into_iter().chain((!is_whole).then(|| (function.to_owned(), true))));
            }
        }
        let chosen_cores = self.cores.iter().flat_map(|list| list.split(',')).map(|it| Some(it.trim().to_owned()));
        let chosen_cores = chosen_cores.pad_using(1, |_| None).collect_vec();
        let function = |((path, is_broken), cores): ((String, bool), &Option<String>)| {
            let suffix = cores.as_ref().filter(|_| chosen_cores.len() > 1).map(|cores| format!("-{cores}"));
            let name = format!("{}.{path}{}", package.import_path, suffix.unwrap_or_default());
            Function { name, path, cores: cores.clone(), program: program.clone(), is_broken }
        };
        Ok(paths.into_iter().unique().cartesian_product(&chosen_cores).map(function).collect())
    }
}

impl Package {
    fn has_benchmarks(&self) -> bool {
        let mut files = self.test_go_files.iter().chain(&self.x_test_go_files);
        files.any(|file| read_text(&self.dir.join(file)).map_or(true, |text| text.contains("func Benchmark")))
    }
}

impl Benchmark for Function {
    fn name(&self) -> &str {
        &self.name
    }

    fn invocation(&self, request: Request) -> Result<Invocation> {
        let TestProgram { site, command, .. } = &*self.program;
        let flags = [
            format!("-test.bench={}", self.path.split('/').map(exactly).join("/")),
            format!("-test.benchtime={}x", request.iterations),
        ];
        let cores = self.cores.iter().map(|cores| format!("-test.cpu={cores}"));
        let command = command.clone().with_arguments(flags).with_arguments(cores);
        Ok(match request.is_sampled {
            true => command.with_variable(clock_log::VARIABLE, site.fresh(clock_log::FILE)),
            false => command,
        })
    }

    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading> {
        let Some((_, round)) = go::rounds(std::fs::File::open(&finished.printed[0])?)?.into_iter().next() else {
            return Err(Skipped { reason: "it skips itself".into(), is_error: false }.into());
        };
        let iterations = round.iterations.unwrap_or(1).max(1);
        let cpu_ns = round.value(&Metric::new(CPU_UNIT, CPU_UNIT)).map(|total| total / iterations as f64);
        // A benchmark can suppress its time by reporting 0.
        let Some(wall_ns) = round.value(&Metric::WALL_TIME).or(cpu_ns) else { bail!("it reports no time") };
        let mut reading = super::timed_reading(iterations, wall_ns, cpu_ns, finished, cores);
        let is_of_memory =
            |(metric, _): &(Metric, f64)| [Metric::ALLOCATIONS, Metric::ALLOCATED_BYTES].contains(metric);
        reading.values.extend(round.values.into_iter().filter(is_of_memory));
        Ok(reading)
    }

    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        Ok(clock_log::recording(finished, &clock_log::alternating(&clock_log::read(&self.program.site))))
    }

    fn is_defined_at(&self, path: &Path, _: &str, line: &str) -> bool {
        let function = self.path.split('/').next().unwrap_or_default();
        let is_start = line
            .strip_prefix("func ")
            .and_then(|rest| rest.strip_prefix(function))
            .is_some_and(|rest| rest.starts_with('('));
        is_start && path.parent() == Some(&self.program.package.dir)
    }

    fn unlisted(&self, name: &str) -> Option<Box<dyn Benchmark>> {
        let below = name.strip_prefix(&self.name).filter(|below| self.is_broken && below.starts_with('/'))?;
        let path = format!("{}{below}", self.path);
        Some(Box::new(Self { name: name.to_owned(), path, is_broken: false, ..self.clone() }))
    }
}
