//! `perf stat record`: a perf.data file whose records are the running totals of each counter.

use std::fs::File;

use anyhow::Result;
use indexmap::IndexMap;

use super::Reading;
use crate::format::bytes::{Cursor, Endian, Truncated};
use crate::format::perf::{self, Header, Record};
use crate::model::Map;

const CPU_MAP: u32 = 74;
const CONFIG: u32 = 75;
const COUNT: u32 = 76;
const ROUND: u32 = 77;
/// The bit of the file's header that only `perf stat` sets.
const FEATURE: u32 = 19;
/// The values of `perf stat`'s mode of aggregation for one sum, and for one by thread.
const GLOBAL: u64 = 1;
const BY_THREAD: u64 = 7;

pub fn recognises(head: &[u8]) -> bool {
    let endian = if head.starts_with(b"PERFILE2") { Endian::Little } else { Endian::Big };
    let words: Vec<_> = Cursor::new(head, endian).words().take(10).collect();
    match words[..] {
        _ if !head.starts_with(b"PERFILE2") && !head.starts_with(b"2ELIFREP") => false,
        [_, 16, ..] => {
            let mut rest = &head[16..];
            let mut records = std::iter::from_fn(|| {
                let (record, size) = Record::split(rest, endian).ok()??;
                rest = &rest[size..];
                Some(record.kind)
            });
            records.any(|kind| kind == CONFIG)
        }
        [_, header_size, .., features] if words.len() == 10 && header_size >= 104 => features >> FEATURE & 1 == 1,
        _ => false,
    }
}

/// A counter's value, and for how long it was enabled and running.
type Totals = [u64; 3];

#[derive(Default)]
pub struct Recording {
    pub readings: Vec<Reading>,
    pub elapsed_ns: Option<i64>,
    pub is_cut_short: bool,
    cpus: Vec<u32>,
    is_by_cpu: bool,
    /// By a counter's id, CPU and thread.
    before: Map<(u64, u32, u32), Totals>,
    /// What the current round added, by attribute and CPU.
    round: IndexMap<(usize, Option<u32>), Totals>,
}

impl Recording {
    pub fn read(file: &File) -> Result<(Header, Self)> {
        let mut recording = Self::default();
        let (header, outcome) = perf::read(
            Header::read(file)?,
            (file, &[]),
            &|_| {},
            |_, _| (),
            |header, kept, ()| Ok(recording.record(header, &kept.record(header.endian))?),
        )?;
        recording.is_cut_short = outcome.cut_short || outcome.garbled || header.is_unfinished;
        Ok((header, recording))
    }

    fn record(&mut self, header: &Header, record: &Record<'_>) -> Result<(), Truncated> {
        let mut body = record.body;
        match record.kind {
            CPU_MAP => self.cpus = cpu_map(body)?,
            // The first setting is the mode, after the number of settings and its own tag.
            CONFIG => self.is_by_cpu = body.words().nth(2).is_some_and(|mode| mode != GLOBAL && mode != BY_THREAD),
            COUNT => {
                let (key @ (id, cpu, _), now) =
                    ((body.u64()?, body.u32()?, body.u32()?), [body.u64()?, body.u64()?, body.u64()?]);
                let before = self.before.insert(key, now).unwrap_or_default();
                let cpu = self.is_by_cpu.then(|| self.cpus.get(cpu as usize).copied().unwrap_or(cpu));
                if let Some(attribute) = header.attribute_of(id) {
                    let sums = self.round.entry((attribute, cpu)).or_default();
                    (0..3).for_each(|at| sums[at] = sums[at].saturating_add(now[at].saturating_sub(before[at])));
                }
            }
            ROUND => {
                let (is_interval, time_ns) = (body.u64()? == 0, i64::try_from(body.u64()?).ok());
                self.elapsed_ns = time_ns;
                self.end_round(header, time_ns.filter(|_| is_interval));
            }
            _ => {}
        }
        Ok(())
    }

    fn end_round(&mut self, header: &Header, time_ns: Option<i64>) {
        let is_summary = time_ns.is_none() && !self.readings.is_empty();
        for ((attribute, cpu), totals) in self.round.drain(..).filter(|_| !is_summary) {
            let [value, enabled, running] = totals.map(|number| number as f64);
            self.readings.push(Reading {
                time_ns,
                scope: cpu.map(|cpu| format!("cpu{cpu}")),
                event: header.event_name(&header.attributes[attribute]),
                value: (running > 0.0).then(|| (value * (enabled / running)).round()),
                running_pct: Some((1e4 * running / enabled).round() / 100.0),
                ..Reading::default()
            });
        }
    }
}

/// The number of the CPU at each position, from a list, a mask or a range.
fn cpu_map(mut body: Cursor<'_>) -> Result<Vec<u32>, Truncated> {
    let (form, count) = (body.u16()?, body.u16()?);
    Ok(match form {
        0 => (0..count).map(|_| body.u16().map(u32::from)).collect::<Result<_, _>>()?,
        1 => {
            let width = u32::from(body.u16()?).clamp(4, 8);
            body.bytes(u64::from(width) - 4)?;
            let words = (0..count).map(|_| if width == 8 { body.u64() } else { body.u32().map(u64::from) });
            let words = words.collect::<Result<Vec<_>, _>>()?;
            (0..8 * width * u32::from(count))
                .filter(|cpu| words[(cpu / (8 * width)) as usize] >> (cpu % (8 * width)) & 1 == 1)
                .collect()
        }
        _ => (body.u16()?.into()..=body.u16()?.into()).collect(),
    })
}
