//! An allocation sample weighs all that its thread allocated since its last one. For a thread's first sample, JDK 17
//! and 21 count from the start of the thread, which may be long before the recording.

use itertools::Itertools;

use crate::format::jfr::{Chunk, Object};
use crate::model::{DiagnosticKind, Map, ProfileBuilder, Set};

const SAMPLE: &str = "jdk.ObjectAllocationSample";

#[derive(Default)]
pub struct FirstAllocations {
    /// The threads that had a sample in an earlier chunk, or started during the recording.
    followed: Set<i64>,
    /// For each other thread of this chunk, the time of its first sample.
    first_times: Map<i64, i64>,
    /// The median weight of the other samples, which a first one is cut down to.
    usual_weight: i64,
}

fn thread_of(event: &Object<'_>, field: &str) -> Option<i64> {
    event.object(field)?.number("javaThreadId")
}

impl FirstAllocations {
    pub fn read(&mut self, chunk: &Chunk<'_>, builder: &mut ProfileBuilder<'_>) {
        self.followed.extend(self.first_times.drain().map(|(thread, _)| thread));
        let read = |(_, sample): (usize, Object<'_>)| {
            Some((thread_of(&sample, "eventThread")?, sample.number("startTime")?, sample.number("weight")?))
        };
        let samples = chunk.events(&[SAMPLE]).filter_map(read).collect_vec();
        // A thread that the JVM attaches, as it does the main one, has a start with no parent.
        let starts = chunk.events(&["jdk.ThreadStart"]).filter(|(_, start)| thread_of(start, "parentThread").is_some());
        self.followed.extend(starts.filter_map(|(_, start)| thread_of(&start, "thread")));
        for &(thread, time, _) in samples.iter().filter(|(thread, ..)| !self.followed.contains(thread)) {
            self.first_times.entry(thread).and_modify(|first| *first = time.min(*first)).or_insert(time);
        }
        let (first, later): (Vec<_>, Vec<_>) =
            samples.into_iter().partition(|(thread, time, _)| self.first_times.get(thread) == Some(time));
        let weights = later.into_iter().map(|(.., weight)| weight).sorted().collect_vec();
        self.usual_weight = weights.get(weights.len() / 2).copied().unwrap_or(self.usual_weight);
        let cut = first.iter().filter(|(.., weight)| *weight > self.usual_weight).count();
        if cut > 0 {
            let message = "a thread's first allocation sample includes what it allocated before the recording, \
                           and was given the weight of a usual sample";
            builder.diagnose(DiagnosticKind::AdjustedWeight, None, cut as i64, message);
        }
    }

    pub fn weight(&self, sample: &Object<'_>) -> Option<i64> {
        let first_time = thread_of(sample, "eventThread").and_then(|thread| self.first_times.get(&thread).copied());
        let is_first = first_time.is_some() && first_time == sample.number("startTime");
        sample.number("weight").map(|weight| if is_first { weight.min(self.usual_weight) } else { weight })
    }
}
