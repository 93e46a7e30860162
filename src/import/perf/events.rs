//! Which events a sample record counts for, and with what weight.

use anyhow::{Context, Result};

use super::summary::SampleSummary;
use crate::format::perf::{Attribute, Header};
use crate::model::{Event, EventIndex, Map, ProfileBuilder, StackMethod, Unit};

#[derive(Default)]
pub struct Events {
    /// By attribute. A dummy event is left out unless it turns out to have samples.
    indexes: Vec<Option<EventIndex>>,
    /// The last reading of each counter, by its id and, where threads count apart, its thread.
    readings: Map<(u64, Option<i32>), u64>,
    weights: Vec<(EventIndex, i64)>,
}

impl Events {
    /// With leader sampling, each member whose counter moved has a sample, and the difference is its weight.
    #[inline]
    pub fn weights(
        &mut self,
        header: &Header,
        sample: &SampleSummary,
        counters: &[(u64, u64)],
        builder: &mut ProfileBuilder<'_>,
    ) -> Result<&[(EventIndex, i64)]> {
        self.weights.clear();
        if counters.is_empty() {
            self.add_weight(header, sample.attribute, sample.period, builder)?;
        }
        let thread = sample.thread.filter(|_| header.attributes[sample.attribute].inherits).map(|(_, tid)| tid);
        for &(id, reading) in counters {
            let before = self.readings.insert((id, thread), reading).unwrap_or(0);
            // A reading below the last one comes from a new thread that reuses an old thread id.
            let moved = reading.checked_sub(before).unwrap_or(reading);
            if let Some(member) = header.attribute_of(id).filter(|_| moved > 0) {
                self.add_weight(header, member, moved, builder)?;
            }
        }
        Ok(&self.weights)
    }

    #[inline]
    fn add_weight(
        &mut self,
        header: &Header,
        attribute: usize,
        weight: u64,
        builder: &mut ProfileBuilder<'_>,
    ) -> Result<()> {
        self.catch_up(header, builder)?;
        let index = match self.indexes[attribute] {
            Some(index) => index,
            None => *self.indexes[attribute].insert(builder.event(event(header, &header.attributes[attribute]))?),
        };
        self.weights.push((index, i64::try_from(weight).ok().context("a sample's period overflows a 64-bit integer")?));
        Ok(())
    }

    /// Adds the events that are new in the header. In a pipe, they can arrive between samples.
    #[inline]
    fn catch_up(&mut self, header: &Header, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        for attribute in &header.attributes[self.indexes.len()..] {
            self.indexes.push((!attribute.is_dummy()).then(|| builder.event(event(header, attribute))).transpose()?);
        }
        Ok(())
    }

    /// Updates all events from the final header, as a pipe may send their names last.
    pub fn finish(&mut self, header: &Header, builder: &mut ProfileBuilder<'_>) -> Result<()> {
        self.catch_up(header, builder)?;
        for (attribute, index) in header.attributes.iter().zip(&self.indexes) {
            if let Some(index) = index {
                *builder.event_mut(*index) = event(header, attribute);
            }
        }
        Ok(())
    }
}

fn event(header: &Header, attribute: &Attribute) -> Event {
    let method = if header.notes.is_some() {
        StackMethod::Dwarf
    } else if attribute.has_lbr_stack() {
        StackMethod::Lbr
    } else if attribute.copies_stack() && header.is_unwound {
        StackMethod::Recorder
    } else if attribute.copies_stack() {
        StackMethod::Dwarf
    } else if attribute.is_off_cpu() {
        StackMethod::Recorder
    } else if attribute.has_callchain() {
        StackMethod::FramePointer
    } else {
        StackMethod::None
    };
    let mut event = Event::from_perf_name(&header.event_name(attribute), method);
    event.precise_ip = Some(attribute.precise_ip);
    // An event renamed with `name=` does not show its unit, so derive the unit from the attribute.
    if event.quantity.unit == Unit::Count {
        let unnamed = Attribute { name: None, ..attribute.clone() };
        event.quantity = Event::from_perf_name(&header.event_name(&unnamed), method).quantity;
    }
    event
}
