//! What one sample weighs, by the settings that a recording keeps.

use super::Measure;
use crate::format::jfr::{Chunk, Object};
use crate::model::Map;

/// async-profiler's periods where its settings say 0, in nanoseconds.
const DEFAULT_CPU_PERIOD: i64 = 10_000_000;
const DEFAULT_WALL_PERIOD: i64 = 50_000_000;

#[derive(Default)]
pub struct Periods {
    /// By the name of the event type and of the setting. Later chunks need not repeat them.
    settings: Map<(String, String), String>,
    by_measure: Map<Measure, i64>,
    /// Whether execution samples are taken by the wall clock, as older async-profiler does.
    samples_sleepers: bool,
}

impl Periods {
    pub fn read(&mut self, chunk: &Chunk<'_>) {
        for (_, setting) in chunk.events(&["jdk.ActiveSetting"]) {
            let owner = setting.number("id").and_then(|id| chunk.type_name(id.cast_unsigned()));
            if let (Some(owner), Some(name), Some(value)) = (owner, setting.text("name"), setting.text("value")) {
                self.settings.insert((owner.to_owned(), name.into_owned()), value.into_owned());
            }
        }
        let mut states = Map::default();
        let mut is_sleeping = |sample: &Object<'_>| {
            *states
                .entry(sample.number("state"))
                .or_insert_with(|| sample.text("state").is_some_and(|it| it == "STATE_SLEEPING"))
        };
        self.samples_sleepers = self.samples_sleepers
            || self.sampled_event() == Some("wall")
            || chunk.events(&["jdk.ExecutionSample"]).any(|(_, sample)| is_sleeping(&sample));
        let by_jdk = |owner: &str| nanoseconds(self.settings.get(&(owner.to_owned(), "period".to_owned()))?);
        let by_async_profiler = |name: &str| self.execution(name)?.parse::<i64>().ok();
        let or = |default: i64| move |period: i64| if period > 0 { period } else { default };
        let interval = by_async_profiler("interval");
        let wall = by_async_profiler("wall").or(interval).map(or(DEFAULT_WALL_PERIOD));
        let cpu = match self.counter() {
            Some(counter) => interval.filter(|period| *period > 0).or_else(|| default_period(counter)),
            None => interval.map(or(DEFAULT_CPU_PERIOD)).or_else(|| by_jdk("jdk.ExecutionSample")),
        };
        let periods = [(Measure::Cpu, cpu), (Measure::Wall, wall), (Measure::Native, by_jdk("jdk.NativeMethodSample"))];
        self.by_measure = periods.into_iter().filter_map(|(measure, period)| Some((measure, period?))).collect();
    }

    fn execution(&self, name: &str) -> Option<&str> {
        self.settings.get(&("jdk.ExecutionSample".to_owned(), name.to_owned())).map(String::as_str)
    }

    /// async-profiler states it as a setting of the whole recording.
    fn sampled_event(&self) -> Option<&str> {
        let of_recording = self.settings.get(&("jdk.ActiveRecording".to_owned(), "event".to_owned()));
        of_recording.map(String::as_str).or_else(|| self.execution("event"))
    }

    pub fn of(&self, measure: Measure) -> Option<i64> {
        self.by_measure.get(&measure).copied()
    }

    /// What async-profiler sampled by, unless that is a clock.
    pub fn counter(&self) -> Option<&str> {
        self.sampled_event().filter(|name| !matches!(*name, "" | "cpu" | "cpu-clock" | "itimer" | "ctimer" | "wall"))
    }

    /// Where both clocks write execution samples, those of the CPU's have the default state.
    pub fn is_wall_sample(&self, sample: &Object<'_>) -> bool {
        self.samples_sleepers && sample.text("state").is_some_and(|state| state != "STATE_DEFAULT")
    }
}

/// How many events of a counter async-profiler lets pass for each sample, where its settings say 0.
fn default_period(counter: &str) -> Option<i64> {
    match counter {
        "page-faults" => Some(1),
        "context-switches" => Some(2),
        "cache-misses" | "branch-misses" | "LLC-load-misses" | "dTLB-load-misses" => Some(1000),
        "cycles"
        | "instructions"
        | "cache-references"
        | "branches"
        | "branch-instructions"
        | "bus-cycles"
        | "ref-cycles"
        | "L1-dcache-load-misses" => Some(1_000_000),
        _ => None,
    }
}

/// Reads a span such as `20 ms`.
fn nanoseconds(text: &str) -> Option<i64> {
    let span: jiff::SignedDuration = text.parse().ok()?;
    span.as_nanos().try_into().ok().filter(|&period| period > 0)
}
