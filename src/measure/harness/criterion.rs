//! criterion. Its iterations cannot be fixed, so it runs in its quick mode, which a group's settings cannot prolong.

use std::path::Path;

use anyhow::{Context, Result};
use itertools::Itertools;

use super::clock_log::{self, ClockProbe, Window};
use super::{Benchmark, Harness, Listing, Recording, Request, Site, Skipped, read_text};
use crate::compare::judge::{Cores, Reading};
use crate::format::results::criterion::{self, LATEST, SAMPLE_FILE};
use crate::measure::executor::{Finished, Invocation};
use crate::model::Metric;

const HOME: &str = "criterion";
/// The quick mode doubles the iterations until 0.1 s have passed and two samples agree as closely as the significance
/// level says. On a shared core they need not, and the rounds make up for noise, so any agreement will do.
const BRIEFLY: [&str; 5] = ["--bench", "--quick", "--significance-level=0.9", "--nresamples=1001", "--noplot"];

pub struct Criterion;

struct Routine {
    name: String,
    id: String,
    site: Site,
    probe: ClockProbe,
}

/// What the last run timed.
struct Timed {
    iterations: u64,
    wall_ns: f64,
    /// `None` if the routine gives its own times, as with `iter_custom`.
    windows: Option<Vec<Window>>,
}

impl Harness for Criterion {
    fn list(&self, site: &Site) -> Result<Listing> {
        let is_given = site.command.words.iter().any(|word| word == "--bench");
        let listing =
            site.command.clone().with_arguments(["--list"].into_iter().chain((!is_given).then_some("--bench")));
        let listed = site.output_of(&listing.with_variable("CRITERION_HOME", site.fresh(HOME)))?;
        let ids = listed.lines().filter_map(|line| line.strip_suffix(": benchmark").or(line.strip_suffix(": bench")));
        let probe = ClockProbe::build(site);
        let routine =
            |id: &str| Routine { name: id.to_owned(), id: id.to_owned(), site: site.clone(), probe: probe.clone() };
        Ok(Listing { benchmarks: ids.unique().map(|id| Box::new(routine(id)) as _).collect(), ..Listing::default() })
    }
}

impl Routine {
    fn timed(&self) -> Result<Timed> {
        let files = walkdir::WalkDir::new(self.site.scratch.join(HOME)).into_iter().flatten();
        let file = files.map(|file| file.into_path()).find(|path| path.ends_with(Path::new(LATEST).join(SAMPLE_FILE)));
        let file = file.ok_or(Skipped { reason: "it saved no samples".into(), is_error: true })?;
        let (readings, mut timed) =
            (clock_log::read(&self.site), Timed { iterations: 0, wall_ns: 0.0, windows: Some(Vec::new()) });
        let samples = criterion::rounds(&read_text(&file)?)?;
        // A routine that takes seconds is run once, and its sample is written twice.
        for sample in samples.iter().unique_by(|sample| sample.iterations) {
            let (iterations, each_ns) =
                sample.iterations.zip(sample.value(&Metric::WALL_TIME)).context("it gave no times")?;
            let wall_ns = (each_ns * iterations as f64).round();
            (timed.iterations, timed.wall_ns) = (timed.iterations + iterations, timed.wall_ns + wall_ns);
            timed.windows =
                timed.windows.zip(clock_log::lasting(&readings, wall_ns as u64)).map(|(all, own)| [all, own].concat());
        }
        Ok(timed)
    }
}

impl Benchmark for Routine {
    fn name(&self) -> &str {
        &self.name
    }

    fn qualify(&mut self, program: &str) {
        self.name = format!("{program}: {}", self.id);
    }

    /// The user's arguments chose the benchmarks. All of criterion's other flags are about timing and reports.
    fn invocation(&self, _: Request) -> Result<Invocation> {
        let site = &self.site;
        let command = site.command.clone().bare().with_arguments(BRIEFLY).with_arguments(["--exact", "--", &self.id]);
        Ok(self.probe.watching(command.with_variable("CRITERION_HOME", site.fresh(HOME)), site))
    }

    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading> {
        let Timed { iterations, wall_ns, windows } = self.timed()?;
        let cpu_ns = windows.map(|windows| clock_log::cpu_ns(&windows) / iterations as f64);
        Ok(super::timed_reading(iterations, wall_ns / iterations as f64, cpu_ns, finished, cores))
    }

    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        Ok(clock_log::recording(finished, &self.timed()?.windows.unwrap_or_default()))
    }

    /// An id is one text, or is put together from those of a group, a function and a parameter.
    fn is_defined_at(&self, _: &Path, text: &str, line: &str) -> bool {
        let mut parts = [self.id.as_str()].into_iter().chain(self.id.split('/'));
        line.contains('"') && parts.any(|part| line.contains(&format!("\"{part}\""))) && text.contains("riterion")
    }
}
