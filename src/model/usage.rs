//! What the kernel counts of every program, at no cost.

use super::counters::{ALL, Counter, Kind, RUSAGE};

/// Of a program and the children that it waited for.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub user_ns: i64,
    pub system_ns: i64,
    /// Of its largest process. `None` if it ended before that could be seen.
    pub peak_bytes: Option<i64>,
    pub minor_faults: i64,
    pub major_faults: i64,
    pub voluntary_switches: i64,
    pub involuntary_switches: i64,
}

impl Usage {
    pub fn cpu_ns(self) -> i64 {
        self.user_ns + self.system_ns
    }

    pub fn counters(self, wall_ns: Option<i64>) -> impl Iterator<Item = (Counter, f64)> {
        let all = [
            ("wall_time", Kind::Count, "nanoseconds", wall_ns),
            ("user_time", Kind::Count, "nanoseconds", Some(self.user_ns)),
            ("system_time", Kind::Count, "nanoseconds", Some(self.system_ns)),
            ("peak_memory", Kind::Gauge, "bytes", self.peak_bytes),
            ("minor_faults", Kind::Count, "count", Some(self.minor_faults)),
            ("major_faults", Kind::Count, "count", Some(self.major_faults)),
            ("voluntary_switches", Kind::Count, "count", Some(self.voluntary_switches)),
            ("involuntary_switches", Kind::Count, "count", Some(self.involuntary_switches)),
        ];
        all.into_iter()
            .filter_map(|(name, kind, unit, value)| Some((Counter::new(RUSAGE, name, ALL, kind, unit), value? as f64)))
    }
}
