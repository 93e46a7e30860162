//! What a pprof profile's values mean. A record adds up many samples, so the period tells how many there were.

use anyhow::{Context, Result};

use crate::format::pprof::{Tables, ValueType};
use crate::model::{Event, EvidenceKind, Memory, Quantity, StackMethod, Unit};

pub struct SampleTypes {
    types: Vec<SampleType>,
    default: usize,
    /// What the profiler let pass for each sample.
    period: Option<(i64, Unit)>,
}

struct SampleType {
    name: String,
    unit: Unit,
    /// For a count of objects, the position of the type that has their bytes.
    bytes_at: Option<usize>,
    /// The sum of the values' sizes, and the number of values that are not zero.
    magnitude: f64,
    records: f64,
    /// For a count of objects, the sum of each record's objects times the objects that one of its samples stands for.
    objects_variance: f64,
}

impl SampleTypes {
    pub fn read(tables: &Tables<'_>) -> Result<Self> {
        let text = |index: i64| {
            let found = tables.string(index);
            found.with_context(|| format!("is a damaged or incomplete pprof profile: it has no string {index}"))
        };
        let unit =
            |of: &ValueType| text(of.unit).map(|unit| if unit.is_empty() { Unit::Count } else { Unit::named(&unit) });
        let names = tables.sample_types.iter().map(|it| text(it.name)).collect::<Result<Vec<_>>>()?;
        let mut types = Vec::new();
        for (name, sample_type) in names.iter().zip(&tables.sample_types) {
            let bytes = match Memory::of_event(name) {
                Some(Memory::Allocations) => Some(Memory::AllocatedBytes),
                Some(Memory::InUseObjects) => Some(Memory::InUseBytes),
                _ => None,
            };
            types.push(SampleType {
                name: name.to_string(),
                unit: unit(sample_type)?,
                bytes_at: bytes.and_then(|bytes| names.iter().position(|name| Memory::of_event(name) == Some(bytes))),
                magnitude: 0.0,
                records: 0.0,
                objects_variance: 0.0,
            });
        }
        let wanted = tables.string(tables.default_sample_type).filter(|name| !name.is_empty());
        let default = names.iter().position(|name| Some(name) == wanted.as_ref());
        let period_unit = tables.period_type.as_ref().filter(|it| it.unit != 0).and_then(|it| unit(it).ok());
        let period = period_unit.map(|unit| (tables.period, unit)).filter(|_| tables.period > 0);
        Ok(Self { default: default.unwrap_or(types.len().saturating_sub(1)), types, period })
    }

    pub fn events(&self) -> impl Iterator<Item = Event> {
        self.types.iter().enumerate().map(|(position, SampleType { name, unit, .. })| {
            let quantity = Quantity::cost(unit.clone(), self.evidence(position));
            Event {
                raw_name: name.clone(),
                period: self.period.as_ref().filter(|(_, of)| of == unit).map(|(period, _)| *period),
                is_default: position == self.default,
                ..Event::new(if name.is_empty() { "samples" } else { name }, quantity, StackMethod::Recorder)
            }
        })
    }

    /// Takes note of a record, which has one value for each type.
    pub fn observe(&mut self, values: &[i64]) {
        let period = self.period.as_ref().map_or(0.0, |(period, _)| *period as f64);
        for (sample_type, &value) in self.types.iter_mut().zip(values).filter(|(_, value)| **value != 0) {
            let size = (value as f64).abs();
            sample_type.magnitude += size;
            sample_type.records += 1.0;
            if let Some(bytes) = sample_type.bytes_at.map(|at| (values[at] as f64).abs()).filter(|bytes| *bytes > 0.0) {
                sample_type.objects_variance += size * (period * size / bytes).max(1.0);
            }
        }
    }

    /// As far as the records so far tell.
    pub fn evidence(&self, position: usize) -> EvidenceKind {
        let SampleType { name, unit, bytes_at, magnitude, records, objects_variance } = &self.types[position];
        let Some((period, period_unit)) = &self.period else { return EvidenceKind::SCALED };
        let period = *period as f64;
        match (period_unit, unit) {
            // A heap profiler that samples every byte misses nothing.
            (Unit::Bytes, Unit::Bytes | Unit::Count) if period == 1.0 && Memory::of_event(name).is_some() => {
                EvidenceKind::Exact
            }
            (Unit::Bytes, Unit::Bytes) => EvidenceKind::scaled_by(period),
            (Unit::Bytes, Unit::Count) if bytes_at.is_some() => EvidenceKind::scaled_by(objects_variance / magnitude),
            // Go's mutex and block profiles time the waits that they count.
            (Unit::Count, _) if unit.nanoseconds().is_some() => EvidenceKind::Measured,
            (_, Unit::Count) if name == "samples" && period_unit.nanoseconds().is_some() => {
                EvidenceKind::scaled_by(1.0)
            }
            _ => match period_unit.nanoseconds().zip(unit.nanoseconds()) {
                // No sample weighs more than a record, whatever the period claims.
                Some((from, to)) => {
                    EvidenceKind::scaled_by((period * from as f64 / to as f64).min(magnitude / records))
                }
                None => EvidenceKind::SCALED,
            },
        }
    }
}
