//! The runs of a comparison, and how their weights are read.

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use crate::snapshot::selector;

/// The event and unit of gcov runs, which have none of their own.
const EXECUTIONS: &str = "executions";
/// How far the machine's speed may differ between batches, as a fraction.
const USUAL_DRIFT: f64 = 0.35;
/// Weights that are all multiples of a number this large are periods, and not counts of samples.
const SHORTEST_PERIOD: i64 = 10_000;
const LONGEST_PERIOD: i64 = 10_101_010;
/// Among this many stacks of a sampled profile, a quarter were hit only once or so.
const TELLING_RECORDS: usize = 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Cost {
    /// The code's own cost
    #[default]
    #[value(name = "self")]
    Own,
    /// With that of all it calls
    Total,
}

impl Cost {
    pub(super) fn column(self) -> &'static str {
        match self {
            Self::Own => "self_weight",
            Self::Total => "total_weight",
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Scale {
    #[default]
    Absolute,
    /// Percent of the run's weight.
    Share,
    /// Weight divided by the number in a label.
    Per(String),
}

/// What is compared.
#[derive(Clone, Debug, Default)]
pub struct Measure {
    /// By default the best that all the runs have.
    pub event: Option<String>,
    pub cost: Cost,
    pub scale: Scale,
    /// The largest difference, as a fraction, that may be put down to the machine's speed.
    pub max_drift: Option<f64>,
}

impl Measure {
    pub fn of(event: Option<&str>) -> Self {
        Self { event: event.map(str::to_owned), ..Self::default() }
    }
}

#[derive(Clone)]
pub struct Run {
    pub name: String,
    pub total: f64,
    /// The weight of one sample; 0 where counts are exact.
    pub quantum: f64,
    /// Turns a stored weight into one on the comparison's scale, which `total` and `quantum` are on.
    pub factor: f64,
}

pub struct Measured<'a> {
    pub connection: &'a Connection,
    pub runs: Vec<Run>,
    pub event: String,
    pub unit: String,
    pub max_drift: f64,
    pub is_coverage: bool,
    pub has_totals: bool,
}

impl<'a> Measured<'a> {
    pub fn new(connection: &'a Connection, names: &[String], measure: &Measure) -> Result<Self> {
        let event = shared_event(connection, names, measure.event.as_deref())?;
        let mut runs = Vec::new();
        let (mut unit, mut has_totals) = (EXECUTIONS.to_owned(), true);
        for name in names {
            let stored = Stored::read(connection, name, event.as_deref())?;
            if measure.cost == Cost::Total && !stored.has_totals {
                bail!("run {name} is of {}, which has no total cost; leave out --cost total", stored.format);
            }
            if !runs.is_empty() && stored.unit != unit {
                bail!("run {} is weighed in {unit}, and run {name} in {}", names[0], stored.unit);
            }
            let factor = factor(connection, name, stored.total / stored.parts, &measure.scale)? / stored.parts;
            runs.push(Run {
                name: name.clone(),
                total: stored.total * factor,
                quantum: stored.quantum * factor,
                factor,
            });
            (unit, has_totals) = (stored.unit, has_totals && stored.has_totals);
        }
        let is_coverage = event.is_none();
        let event = event.unwrap_or_else(|| EXECUTIONS.to_owned());
        let drifts = measure.scale != Scale::Share && !counts_work(&event, &unit);
        let max_drift = measure.max_drift.unwrap_or(if drifts { USUAL_DRIFT } else { 0.0 });
        let unit = match &measure.scale {
            Scale::Absolute => unit,
            Scale::Share => "percent".to_owned(),
            Scale::Per(label) => format!("{unit} per {label}"),
        };
        Ok(Self { connection, runs, event, unit, max_drift, is_coverage, has_totals })
    }

    /// The same for some of the runs.
    pub fn part(&self, runs: std::ops::Range<usize>) -> Self {
        Self { runs: self.runs[runs].to_vec(), event: self.event.clone(), unit: self.unit.clone(), ..*self }
    }

    /// Runs `sql` for each run, with `:run` and `:event` bound. Its first column is a weight; rows
    /// where that is nothing are left out. `take` gets the run's position, the scaled weight and the row.
    pub fn each_cost(
        &self,
        sql: &str,
        mut take: impl FnMut(usize, f64, &rusqlite::Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut statement = self.connection.prepare(sql)?;
        if let Some(index) = statement.parameter_index(":event")? {
            statement.raw_bind_parameter(index, &self.event)?;
        }
        for (position, run) in self.runs.iter().enumerate() {
            statement.raw_bind_parameter(":run", &run.name)?;
            let mut rows = statement.raw_query();
            while let Some(row) = rows.next()? {
                if let Some(weight) = row.get::<_, Option<f64>>(0)?.filter(|weight| *weight != 0.0) {
                    take(position, weight * run.factor, row)?;
                }
            }
        }
        Ok(())
    }

    /// Gives `take` each run's position, and the weight, build key and name of each function in `relation`.
    pub fn each_function(
        &self,
        relation: &str,
        cost: Cost,
        mut take: impl FnMut(usize, f64, &str, &str) -> Result<()>,
    ) -> Result<()> {
        let sql = match self.is_coverage {
            true => "SELECT line_executions, file, function FROM coverage_functions WHERE run = :run".to_owned(),
            false => format!(
                "SELECT {}, build_id, function FROM {relation} WHERE run = :run AND event = :event",
                cost.column()
            ),
        };
        self.each_cost(&sql, |run, weight, row| take(run, weight, row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?))
    }

    /// The number of samples behind a weight for each run; infinite for exact counts.
    pub fn samples(&self, weights: &[f64]) -> f64 {
        let sampled = weights.iter().zip(&self.runs).filter(|(weight, _)| **weight != 0.0);
        sampled.map(|(weight, run)| weight.abs() / run.quantum).sum()
    }
}

/// The event to compare runs by; `None` if they are gcov's.
pub fn shared_event(connection: &Connection, runs: &[String], wanted: Option<&str>) -> Result<Option<String>> {
    let (mut counted, mut sampled) = (Vec::new(), Vec::new());
    for run in runs {
        if is_coverage(connection, run)? { &mut counted } else { &mut sampled }.push(run);
    }
    match (counted.first(), sampled.first()) {
        (Some(counted), Some(sampled)) => {
            bail!(
                "runs {counted} and {sampled} have no event in common: the first has gcov's counts, the second samples"
            )
        }
        (Some(run), None) => {
            ensure!(wanted.is_none_or(|name| name == EXECUTIONS), "run {run} has gcov's counts, and no events");
            Ok(None)
        }
        (None, _) => selector::common_event(connection, runs, wanted).map(Some),
    }
}

pub fn is_coverage(connection: &Connection, run: &str) -> Result<bool> {
    Ok(connection.prepare_cached("SELECT 1 FROM runs WHERE run = ? AND format = 'gcov'")?.exists([run])?)
}

/// Whether an event counts the work that was done, which is the same however fast the machine is.
fn counts_work(event: &str, unit: &str) -> bool {
    let event = event.rsplit('/').next().unwrap_or(event);
    matches!(unit, "instructions" | "bytes" | EXECUTIONS)
        || matches!(event, "branches" | "page-faults" | "minor-faults")
        || event.ends_with("_objects")
        || event.starts_with("syscalls:")
}

struct Stored {
    format: String,
    unit: String,
    total: f64,
    quantum: f64,
    /// Weights are stored in this many parts of the unit.
    parts: f64,
    has_totals: bool,
}

impl Stored {
    fn read(connection: &Connection, run: &str, event: Option<&str>) -> Result<Self> {
        let Some(event) = event else {
            let sql = "SELECT total(line_executions) FROM coverage_files WHERE run = ?";
            let total = connection.query_row(sql, [run], |row| row.get(0))?;
            return Ok(Self {
                format: "gcov".into(),
                unit: EXECUTIONS.into(),
                total,
                quantum: 0.0,
                parts: 1.0,
                has_totals: false,
            });
        };
        let sql = "SELECT format, unit, weight, samples FROM runs JOIN events USING (run) WHERE run = ? AND event = ?";
        let (format, unit, total, samples): (String, String, f64, f64) =
            connection.prepare_cached(sql)?.query_row([run, event], |row| row.try_into())?;
        let mean = total.abs().max(1.0) / samples.max(1.0);
        // A record of these stands for any number of samples.
        let is_summed = matches!(format.as_str(), "pprof" | "folded");
        let quantum = if is_summed { period(connection, run, event)?.min(mean) } else { mean };
        let fraction = unit.strip_prefix("count/").and_then(|parts| parts.parse().ok()).filter(|parts| *parts >= 1.0);
        let (unit, parts) = fraction.map_or((unit, 1.0), |parts| ("count".to_owned(), parts));
        let sql = "SELECT 1 FROM module_costs WHERE run = ? AND event = ? AND total_weight IS NULL";
        let has_totals = !connection.prepare_cached(sql)?.exists([run, event])?;
        Ok(Self { has_totals, format, unit, total, quantum, parts })
    }
}

/// The sampling period that a run's weights are multiples of, or else that its lighter records suggest, or else 1.
fn period(connection: &Connection, run: &str, event: &str) -> Result<f64> {
    let mut select = connection.prepare_cached("SELECT self_weight FROM function_nodes WHERE run = ? AND event = ?")?;
    let mut divisor = 0;
    for weight in select.query_map([run, event], |row| row.get::<_, i64>(0))? {
        let mut rest = weight?.saturating_abs();
        while rest != 0 {
            (divisor, rest) = (rest, divisor % rest);
        }
    }
    if divisor < SHORTEST_PERIOD {
        let sql = "SELECT abs(weight) FROM samples WHERE run = ? AND event = ? AND weight <> 0 ORDER BY 1";
        let weights: Vec<i64> =
            connection.prepare_cached(sql)?.query_map([run, event], |row| row.get(0))?.try_collect()?;
        divisor = if weights.len() < TELLING_RECORDS { 1 } else { weights[weights.len() / 4] };
    }
    Ok(if divisor < SHORTEST_PERIOD { 1.0 } else { divisor.min(LONGEST_PERIOD) as f64 })
}

fn factor(connection: &Connection, run: &str, total: f64, scale: &Scale) -> Result<f64> {
    match scale {
        Scale::Absolute => Ok(1.0),
        Scale::Share => {
            ensure!(total > 0.0, "run {run} has no weight to take shares of");
            Ok(100.0 / total)
        }
        Scale::Per(label) => {
            let sql = "SELECT max(value) FROM run_labels WHERE run = ? AND key = ?";
            let value: Option<String> = connection.query_row(sql, [run, label], |row| row.get(0))?;
            let value = value.with_context(|| format!("run {run} has no label {label} to divide by"))?;
            let number = value.trim().parse().ok().filter(|number: &f64| (1e-18..1e30).contains(number));
            Ok(1.0 / number.with_context(|| format!("label {label} of run {run} is {value}, not a positive number"))?)
        }
    }
}
