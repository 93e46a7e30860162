//! divan. Its iterations can be fixed, and its results are read from the table that it prints.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use itertools::Itertools;

use super::clock_log::{self, ClockProbe, Window};
use super::{Benchmark, Harness, Listing, Recording, Request, Site, Skipped, has_word, read_text};
use crate::compare::judge::{Cores, Reading};
use crate::format::results::nanoseconds;
use crate::measure::executor::{Finished, Invocation};
use crate::model::Metric;

/// divan makes all inputs of a sample before it starts the timer, so samples are kept about this short.
const SAMPLE_TIME: Duration = Duration::from_micros(50);
/// divan subtracts the cost of its own loop, so the windows may be this many nanoseconds an iteration longer than it says.
const LOOP_NS: f64 = 5.0;

pub struct Divan;

struct Entry {
    name: String,
    path: String,
    site: Site,
    probe: ClockProbe,
    counts_allocations: bool,
}

/// A benchmark's rows, added up. It has several if it is run with several numbers of threads.
#[derive(Debug, Default, PartialEq)]
struct Table {
    rows: usize,
    mean_ns: f64,
    samples: usize,
    iterations: u64,
    allocations: f64,
    allocated_bytes: f64,
}

impl Harness for Divan {
    fn list(&self, site: &Site) -> Result<Listing> {
        let mut command = site.command.clone();
        command.words.retain(|word| word != "--bench");
        // Only the list for cargo-nextest has whole paths and arguments. Before 0.1.19, it takes a trial run to see those.
        let listing = command.clone().with_arguments(["--list", "--format", "terse"]).with_variable("NEXTEST", "1");
        let paths = match site.output_of(&listing) {
            Ok(listed) => {
                listed.lines().filter_map(|line| line.strip_suffix(": benchmark")).map(str::to_owned).collect()
            }
            Err(_) => leaves(&site.output_of(&command.with_arguments(["--test"]))?),
        };
        let probe = ClockProbe::build(site);
        // A table shows nothing both where nothing was allocated and where nobody counted.
        let program = std::fs::read(site.command.program().unwrap_or_default()).unwrap_or_default();
        let counts_allocations = memchr::memmem::find(&program, b"AllocProfiler$LT$").is_some();
        let entry = |path: &str| Entry {
            name: path.to_owned(),
            path: path.to_owned(),
            site: site.clone(),
            probe: probe.clone(),
            counts_allocations,
        };
        Ok(Listing {
            benchmarks: paths.iter().sorted().dedup().map(|path| Box::new(entry(path)) as _).collect(),
            ..Listing::default()
        })
    }
}

/// The paths of the benchmarks in the tree that divan prints.
fn leaves(tree: &str) -> Vec<String> {
    let (mut path, mut found) = (Vec::new(), Vec::new());
    for line in tree.lines().filter(|line| !line.trim().is_empty()) {
        let (depth, name) = match line.split_once("─ ") {
            Some((branches, name)) => (branches.chars().count() / 3 + 1, name.trim()),
            None => (0, line.trim()),
        };
        // A number of threads is no part of a path.
        if name.strip_prefix("t=").is_none_or(|threads| threads.parse::<u32>().is_err()) {
            if depth == path.len() {
                found.pop();
            }
            path.truncate(depth);
            path.push(name);
            found.push(path.join("::"));
        }
    }
    found.retain(|path| path.contains("::") && !path.ends_with("(ignored)"));
    found
}

impl Entry {
    /// The last readings are the start and the stop of each sample, unless the benchmark reads the clock itself or
    /// runs on several threads. Then they do not add up to its time.
    fn windows(&self, table: &Table) -> Option<Vec<Window>> {
        let readings = clock_log::read(&self.site);
        let windows = clock_log::alternating(&readings[readings.len().checked_sub(2 * table.samples)?..]);
        let each_ns = clock_log::wall_ns(&windows) / table.iterations as f64;
        let overhead_ns = LOOP_NS * (1.0 + 4.0 * table.allocations);
        let adds_up = (0.98 * table.mean_ns..=1.02 * table.mean_ns + overhead_ns).contains(&each_ns);
        (table.rows == 1 && adds_up).then_some(windows)
    }
}

impl Benchmark for Entry {
    fn name(&self) -> &str {
        &self.name
    }

    fn qualify(&mut self, program: &str) {
        self.name = format!("{program}: {}", self.path);
    }

    fn invocation(&self, request: Request) -> Result<Invocation> {
        let site = &self.site;
        let samples = request.iterations.min(request.time.div_duration_f64(SAMPLE_TIME) as u64).max(1);
        let words = site.command.text_words();
        let threads = words
            .iter()
            .enumerate()
            .filter(|&(at, word)| word.starts_with("--threads") || at > 0 && words[at - 1] == "--threads");
        let command = site.command.clone().bare().with_arguments(threads.map(|(_, word)| word)).with_arguments([
            format!("--sample-count={samples}"),
            format!("--sample-size={}", (request.iterations / samples).min(u32::MAX.into())),
        ]);
        let settings =
            "--bench --include-ignored --min-time=0 --timer=os --color=never --bytes-format=decimal --exact --";
        Ok(self.probe.watching(command.with_arguments(settings.split(' ')).with_arguments([&self.path]), site))
    }

    fn read(&self, finished: &Finished, cores: Cores) -> Result<Reading> {
        let table = Table::parse(&read_text(&finished.printed[0])?);
        ensure!(table.iterations > 0, Skipped { reason: "it gave no result".into(), is_error: false });
        let cpu_ns = self.windows(&table).map(|windows| clock_log::cpu_ns(&windows) / table.iterations as f64);
        let mut reading = super::timed_reading(table.iterations, table.mean_ns, cpu_ns, finished, cores);
        if self.counts_allocations || table.allocations > 0.0 {
            reading
                .values
                .extend([(Metric::ALLOCATIONS, table.allocations), (Metric::ALLOCATED_BYTES, table.allocated_bytes)]);
        }
        Ok(reading)
    }

    fn recording(&self, finished: &Finished) -> Result<Option<Recording>> {
        let table = Table::parse(&read_text(&finished.printed[0])?);
        Ok(clock_log::recording(finished, &self.windows(&table).unwrap_or_default()))
    }

    /// A path is `PROGRAM::MODULES::FUNCTION`, and may go on with a type or an argument.
    fn is_defined_at(&self, _: &Path, text: &str, line: &str) -> bool {
        line.contains("fn ")
            && self.path.split("::").skip(1).any(|part| has_word(line, &format!("fn {part}")))
            && text.contains("divan")
    }
}

impl Table {
    /// Its columns are the name with the fastest sample, the slowest, the median, the mean, the samples and the
    /// iterations. Below a row, a heading such as `alloc:` is followed by a row of counts and one of bytes.
    fn parse(text: &str) -> Self {
        let (mut table, mut allocation_rows) = (Self::default(), 0);
        for line in text.lines() {
            // The tree at the left is drawn with the same bar as the columns.
            let Some([iterations, samples, mean, _, _, first]) = line.rsplitn(6, '│').map(str::trim).collect_array()
            else {
                continue;
            };
            let (number, unit) = mean.split_once(' ').unwrap_or((mean, ""));
            let Ok(number) = number.parse::<f64>() else {
                let heading = first.trim_start_matches(['│', ' ']);
                allocation_rows = if ["alloc:", "grow:"].contains(&heading) { 2 } else { 0 };
                continue;
            };
            if let (Some(scale), Ok(samples), Ok(iterations)) = (nanoseconds(unit), samples.parse(), iterations.parse())
            {
                table = Self {
                    rows: table.rows + 1,
                    mean_ns: table.mean_ns + number * scale,
                    samples,
                    iterations,
                    ..table
                };
                allocation_rows = 0;
            } else if allocation_rows > 0 {
                let thousands =
                    ["K", "M", "G", "T"].iter().position(|prefix| unit.starts_with(prefix)).map_or(0, |at| at + 1);
                let total = if unit.ends_with('B') { &mut table.allocated_bytes } else { &mut table.allocations };
                *total += number * 1000_f64.powi(thousands as i32);
                allocation_rows -= 1;
            }
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leaves_of_a_tree_are_the_benchmarks() {
        let tree = "app\n├─ args\n│  ├─ 10\n│  ╰─ 3\n├─ small\n╰─ m\n   ├─ off   (ignored)\n   ╰─ many\n      ├─ t=1\n      ╰─ t=2\n";
        assert_eq!(leaves(tree), ["app::args::10", "app::args::3", "app::small", "app::m::many"]);
    }

    #[test]
    fn the_means_of_time_and_of_allocations_are_read() {
        let text = "\
app         fastest   │ slowest │ median  │ mean     │ samples │ iters
╰─ args               │         │         │          │         │
   ╰─ 3     1 µs      │ 9 µs    │ 2 µs    │ 2.5 µs   │ 3       │ 30
            1 MB/s    │ 1 MB/s  │ 1 MB/s  │ 1 MB/s   │         │
            max alloc:│         │         │          │         │
              7       │ 7       │ 7       │ 7        │         │
              7 B     │ 7 B     │ 7 B     │ 7 B      │         │
            alloc:    │         │         │          │         │
              2       │ 2       │ 2       │ 2        │         │
              1 KB    │ 2 KB    │ 1 KB    │ 1.5 KB   │         │
";
        let table =
            Table { rows: 1, mean_ns: 2500.0, samples: 3, iterations: 30, allocations: 2.0, allocated_bytes: 1500.0 };
        assert_eq!(Table::parse(text), table);
    }
}
