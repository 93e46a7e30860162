//! The commands that a page offers to its reader.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::timeline::{Thread, Timeline};
use crate::report::scope::Scope;
use crate::snapshot::filter::{Filters, time_range};

/// How the report was asked for. A command must repeat that to give the same figures.
pub struct Invocation {
    /// `--db` or `--dataset` with its value, unless the database is the default one.
    pub location: Option<(&'static str, String)>,
    pub filters: Filters,
}

fn quoted(word: &str) -> String {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-.,:/=@+".contains(c));
    if is_plain { word.to_owned() } else { shlex::try_quote(word).unwrap_or_default().into_owned() }
}

impl Invocation {
    /// `pipa-db` with these words, where to read, and the filters.
    fn command(&self, words: &[&str], filters: &Filters) -> String {
        let location = self.location.iter().flat_map(|(flag, value)| [*flag, value.as_str()]);
        let words = ["pipa-db"].iter().chain(words).copied().chain(location);
        words.map(quoted).chain(filters.describe()).join(" ")
    }

    pub fn report(&self, [base, head]: &[String; 2]) -> String {
        self.command(&["report", head, "--base", base], &self.filters)
    }

    /// The parts of the `top` command for a selection in the timeline. Two `--tid` or `--time` flags choose more
    /// samples and not fewer, so the selection's flags take the place of the report's own.
    pub fn top(&self, scope: &Scope<'_>, timeline: &Timeline) -> Result<Json> {
        let mut filters = self.filters.clone();
        let (tids, times) = (std::mem::take(&mut filters.tid), std::mem::take(&mut filters.time));
        let mut words = vec!["top", scope.latest_run(), "--event", scope.compared_event().unwrap_or_default()];
        words.extend(scope.leading_measure().is_mixed().then_some("--with-off-cpu"));
        let all_threads = Filters { tid: tids, ..Filters::default() };
        let of_threads = timeline.threads.iter().map(|thread| self.choosing(thread, timeline, &all_threads));
        let ranges = times.iter().map(|text| time_range(text).map(|range| [range.start, range.end]));
        Ok(json!({
            "start": self.command(&words, &filters),
            "allThreads": all_threads.describe(),
            "threads": of_threads.map(|filters| Some(filters?.describe().unwrap_or_default())).collect_vec(),
            "allTime": Filters { time: times.clone(), ..Filters::default() }.describe(),
            "times": ranges.collect::<Result<Vec<_>>>()?,
        }))
    }

    /// The filters that leave one row of the timeline; `None` if there are none that do.
    fn choosing(&self, thread: &Thread, timeline: &Timeline, all_threads: &Filters) -> Option<Filters> {
        let (mut filters, groups) = (all_threads.clone(), &self.filters.aggregate_threads);
        let numbers = |tids: &mut dyn Iterator<Item = &i64>| vec![tids.filter(|tid| **tid >= 0).join(",")];
        if timeline.threads.len() == 1 {
            return Some(filters);
        }
        // A group of threads is named by its pattern, and has the id of only one of them.
        if let Some(position) = groups.iter().position(|pattern| *pattern == thread.name) {
            let whole = |pattern: &String| format!("^(?:{pattern})$");
            filters.include_thread_name = vec![whole(&groups[position])];
            filters.exclude_thread_name = groups[..position].iter().map(whole).collect();
            return self.filters.include_thread_name.is_empty().then_some(filters);
        }
        if thread.has_only_ids() {
            filters.tid = numbers(&mut thread.tids.iter());
            return (groups.is_empty() || thread.tids.len() == 1).then_some(filters);
        }
        // Samples of no known thread are those that the others leave.
        let others = timeline.threads.iter().filter(|other| !std::ptr::eq(*other, thread)).collect_vec();
        filters.exclude_tid = numbers(&mut others.iter().flat_map(|other| &other.tids));
        (groups.is_empty() && others.iter().all(|other| other.has_only_ids())).then_some(filters)
    }
}
