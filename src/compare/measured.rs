//! The runs of a comparison, and how their weights are read.

use anyhow::{Context, Result, bail, ensure};

use super::sample_weight::{self, StoredEvent};
use crate::model::{EvidenceKind, Memory, Unit};
use crate::snapshot::{EXECUTIONS, Kind, Selection, Snapshot};

/// How far the machine's speed may differ between batches, as a fraction.
pub const USUAL_DRIFT: f64 = 0.35;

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

impl Scale {
    /// From `--normalize`, which has a label or is empty.
    pub fn of(normalize: Option<&str>) -> Self {
        match normalize {
            None => Self::Absolute,
            Some("") => Self::Share,
            Some(label) => Self::Per(label.to_owned()),
        }
    }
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

/// The error of runs that have an event of one name in different units.
#[derive(Debug)]
pub struct UnitsDiffer(String);

impl std::fmt::Display for UnitsDiffer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

pub struct Measured<'a> {
    pub selection: Selection<'a>,
    /// One for each run of the selection.
    pub runs: Vec<Run>,
    pub event: String,
    pub unit: String,
    pub max_drift: f64,
    pub has_totals: bool,
}

impl<'a> Measured<'a> {
    pub fn new(snapshot: &'a Snapshot<'a>, names: Vec<String>, measure: &Measure) -> Result<Self> {
        let selection = Selection::new(snapshot, names)?;
        let event = selection.event(measure.event.as_deref())?;
        let mut runs = Vec::new();
        let (mut unit, mut has_totals) = (String::new(), true);
        for (position, name) in selection.runs.iter().enumerate() {
            let stored = Stored::read(&selection.part(&[position]), &snapshot.event_in(name, &event)?)?;
            if measure.cost == Cost::Total && !stored.has_totals {
                bail!(
                    "run {name} is of {}, which has no total cost; leave out --cost total",
                    selection.formats[position]
                );
            }
            if !runs.is_empty() && stored.unit != unit {
                bail!(UnitsDiffer(format!(
                    "run {} is weighed in {unit}, and run {name} in {}",
                    selection.runs[0], stored.unit
                )));
            }
            let factor = factor(snapshot, name, stored.total * stored.scale, &measure.scale)? * stored.scale;
            runs.push(Run {
                name: name.clone(),
                total: stored.total * factor,
                quantum: stored.quantum * factor,
                factor,
            });
            (unit, has_totals) = (stored.unit, has_totals && stored.has_totals);
        }
        let is_exact = runs.iter().all(|run| run.quantum == 0.0);
        let drifts = measure.scale != Scale::Share && !is_exact && !counts_work(&event, &unit);
        let max_drift = measure.max_drift.unwrap_or(if drifts { USUAL_DRIFT } else { 0.0 });
        let unit = match &measure.scale {
            Scale::Absolute => unit,
            Scale::Share => "percent".to_owned(),
            Scale::Per(label) => format!("{unit} per {label}"),
        };
        Ok(Self { selection, runs, event, unit, max_drift, has_totals })
    }

    pub fn snapshot(&self) -> &'a Snapshot<'a> {
        self.selection.snapshot
    }

    /// Whether the weights are exact counts, which have no noise.
    pub fn is_exact(&self) -> bool {
        self.selection.kind == Kind::Coverage
    }

    /// The same for some of the runs, by position.
    pub fn part(&self, positions: &[usize]) -> Self {
        let (selection, runs) =
            (self.selection.part(positions), positions.iter().map(|&at| self.runs[at].clone()).collect());
        Self { selection, runs, event: self.event.clone(), unit: self.unit.clone(), ..*self }
    }

    /// Runs `sql` for each run as `?1`, with the event as `?2`. Its first column is a weight; rows
    /// where that is nothing are left out. `take` gets the run's position, the scaled weight and the row.
    pub fn each_cost(
        &self,
        sql: &str,
        mut take: impl FnMut(usize, f64, &rusqlite::Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.selection.each_row_of(&self.event, sql, &[], |run, row| {
            let weight = row.get::<_, Option<f64>>(0)?.filter(|weight| *weight != 0.0);
            weight.map_or(Ok(()), |weight| take(run, weight * self.runs[run].factor, row))
        })
    }

    /// Gives `take` each run's position, and the weight, build key and name of each function in `relation`.
    pub fn each_function(
        &self,
        relation: &str,
        cost: Cost,
        mut take: impl FnMut(usize, f64, &str, &str) -> Result<()>,
    ) -> Result<()> {
        let sql = format!("SELECT {}, build_id, function FROM {relation} WHERE run = ?1 AND event = ?2", cost.column());
        self.each_cost(&sql, |run, weight, row| take(run, weight, row.get_ref(1)?.as_str()?, row.get_ref(2)?.as_str()?))
    }

    /// The number of samples behind a weight for each run; infinite for exact counts.
    pub fn samples(&self, weights: &[f64]) -> f64 {
        let sampled = weights.iter().zip(&self.runs).filter(|(weight, _)| **weight != 0.0);
        sampled.map(|(weight, run)| weight.abs() / run.quantum).sum()
    }
}

/// Whether an event counts the work that was done, which is the same however fast the machine is.
pub fn counts_work(event: &str, unit: &str) -> bool {
    let event = event.rsplit('/').next().unwrap_or(event);
    matches!(unit, "instructions" | "bytes" | EXECUTIONS)
        || matches!(event, "branches" | "page-faults" | "minor-faults")
        || Memory::of_event(event).is_some()
        || event.ends_with("_objects")
        || event.starts_with("syscalls:")
}

struct Stored {
    /// The one that weights are compared in, and what turns stored weights into it.
    unit: String,
    scale: f64,
    total: f64,
    quantum: f64,
    has_totals: bool,
}

impl Stored {
    fn read(selection: &Selection<'_>, event: &str) -> Result<Self> {
        let (snapshot, run) = (selection.snapshot, selection.latest_run());
        let mut found = None;
        selection.each_row(
            "SELECT unit, weight, samples, coalesce(evidence, ''), sample_weight
             FROM events WHERE run = ?1 AND event = ?2",
            &[&event],
            |_, row| {
                found = Some(row.try_into()?);
                Ok(())
            },
        )?;
        let (unit, total, samples, evidence, sample_weight): (String, _, _, String, _) = found.unwrap_or_default();
        let sql = "SELECT 1 FROM module_costs WHERE run = ? AND event = ? AND total_weight IS NULL";
        let has_totals = unit != EXECUTIONS && !snapshot.exists(sql, [run, event])?;
        let (unit, evidence) = (Unit::named(&unit), EvidenceKind::named(&evidence, sample_weight));
        let stored = StoredEvent { run, name: event, unit: &unit, evidence, samples, weight: total };
        let (quantum, (canonical, scale)) = (sample_weight::of(snapshot, &stored)?, unit.canonical());
        Ok(Self { unit: canonical.to_string(), scale, total, quantum, has_totals })
    }
}

pub fn factor(snapshot: &Snapshot<'_>, run: &str, total: f64, scale: &Scale) -> Result<f64> {
    match scale {
        Scale::Absolute => Ok(1.0),
        Scale::Share => {
            ensure!(total > 0.0, "run {run} has no weight, so --normalize cannot take shares of it");
            Ok(100.0 / total)
        }
        Scale::Per(label) => {
            let sql = "SELECT max(value) FROM run_labels WHERE run = ? AND key = ?";
            let (value,): (Option<String>,) = snapshot.one(sql, [run, label])?;
            let value = value.with_context(|| {
                format!("run {run} has no label {label} to divide by; ingest it with --label {label}=NUMBER")
            })?;
            let number = value.trim().parse().ok().filter(|number: &f64| (1e-18..1e30).contains(number));
            Ok(1.0 / number.with_context(|| format!("label {label} of run {run} is {value}, not a positive number"))?)
        }
    }
}
