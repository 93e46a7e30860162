//! What the inputs of a merge have in common: their events, and what can be said of them all.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use rusqlite::Connection;

use super::Input;
use crate::model::{Event, EvidenceKind, Metadata, Quantity, StackMethod, Timing};
use crate::store::profile;

/// The value of `runs.format` for a sum of several formats.
const MIXED: &str = "mixed";

/// The events that every input has. One that some lack would be a sum over other work than the rest.
pub fn common_events(connection: &Connection, inputs: &[Input<'_>]) -> Result<Vec<Event>> {
    let Some((first, others)) = inputs.split_first() else { bail!("no runs were chosen") };
    let names = |events: &[Event]| match events {
        [] => "none".to_owned(),
        _ => events.iter().map(|event| &event.name).join(", "),
    };
    let mut common = profile::events(connection, first.run)?;
    for (index, input) in others.iter().enumerate() {
        let (own, before) = (profile::events(connection, input.run)?, names(&common));
        let pairs = common.into_iter().filter_map(|event| Some((&own[counterpart(&event, &own)?], event)));
        let unite = |(own, event): (&Event, Event)| {
            let (name, unit, own_unit) = (&event.name, &event.quantity.unit, &own.quantity.unit);
            ensure!(own_unit == unit, "{name} is in {unit} in {}, but in {own_unit} in {}", first.name, input.name);
            Ok(in_common(event, own))
        };
        common = pairs.map(unite).try_collect()?;
        let earlier = if index == 0 { format!("{} has", first.name) } else { "the runs before it share".to_owned() };
        ensure!(
            !common.is_empty(),
            "the runs have no event in common: {} has {}, and {earlier} {before}",
            input.name,
            names(&own)
        );
    }
    Ok(common)
}

/// The position among a run's events of the one that goes into `event`.
pub fn counterpart(event: &Event, own: &[Event]) -> Option<usize> {
    let name = Event::counterpart(&event.name, own.iter().map(|own| own.name.as_str()))?;
    own.iter().position(|own| own.name == name)
}

fn in_common(event: Event, other: &Event) -> Event {
    let evidence = match [event.quantity.evidence, other.quantity.evidence] {
        [own, others] if own == others => own,
        // The sum is as uncertain as its coarsest part.
        both => {
            EvidenceKind::Scaled { sample_weight: both.iter().filter_map(|it| it.sample_weight()).reduce(f64::max) }
        }
    };
    Event {
        quantity: Quantity { evidence, ..event.quantity },
        base_weight: event.base_weight.zip(other.base_weight).map(|(own, others)| own.saturating_add(others)),
        raw_name: if event.raw_name == other.raw_name { event.raw_name } else { event.name.clone() },
        pmu: event.pmu.filter(|pmu| other.pmu.as_ref() == Some(pmu)),
        precise_ip: event.precise_ip.min(other.precise_ip),
        stack_method: if event.stack_method == other.stack_method { event.stack_method } else { StackMethod::Recorder },
        period: event.period.filter(|_| event.period == other.period),
        ..event
    }
}

pub fn metadata(inputs: &[Input<'_>]) -> Metadata {
    let all = || inputs.iter().map(|input| &input.meta);
    let shared = |field: fn(&Metadata) -> Option<&String>| all().map(field).all_equal_value().ok().flatten().cloned();
    Metadata {
        format: shared(|meta| Some(&meta.format)).unwrap_or_else(|| MIXED.to_owned()),
        recorded_at: all().filter_map(|meta| meta.recorded_at).max(),
        host: shared(|meta| meta.host.as_ref()),
        arch: shared(|meta| meta.arch.as_ref()),
        command: shared(|meta| meta.command.as_ref()),
        partial: all().any(|meta| meta.partial),
        histogram: all().any(|meta| meta.histogram),
        is_thinned: false,
        // Each sample's time counts from the start of its own input.
        clock: None,
        start_ns: None,
        benchmark: shared(|meta| meta.benchmark.as_ref()),
        recorder: shared(|meta| meta.recorder.as_ref()),
        given_host: shared(|meta| meta.given_host.as_ref()),
        no_source: all().any(|meta| meta.no_source),
        timing: Timing::default(),
    }
}
