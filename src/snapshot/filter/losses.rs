//! Which filter took a run's last samples.

use itertools::Itertools;

use super::rules::{Choice, Filter, Pattern};
use super::stage::Stage;
use crate::model::{LocationIndex, Task, suggestion};
use crate::store::profile::StoredRun;

#[derive(Default)]
pub struct Losses {
    /// The first and the last stage that dropped a sample.
    stages: Option<(Stage, Stage)>,
    /// The time of the run's last sample, dropped or not.
    pub end_ns: Option<i64>,
}

impl Losses {
    pub fn add(&mut self, stage: Stage) {
        let (first, last) = self.stages.unwrap_or((stage, stage));
        self.stages = Some((first.min(stage), last.max(stage)));
    }

    /// Why a run has nothing left, and what it has to choose from.
    pub fn explain(&self, filter: &Filter, run: &StoredRun) -> String {
        let Some((first, last)) = self.stages else { return "it had none".to_owned() };
        let what = match last {
            Stage::Cpu => "ran on a chosen CPU",
            Stage::Pid | Stage::Process => "is of a chosen process",
            Stage::Tid | Stage::Thread => "is of a chosen thread",
            Stage::Label => "has a chosen label",
            Stage::Time | Stage::TimeFile => "lies in a chosen range of time",
            Stage::Focus => "has such a function in its stack",
            Stage::Removal => "has a frame left",
            Stage::Module => "is in a chosen module",
        };
        if first != last {
            return format!("none that passes the other filters {what}");
        }
        self.choices(last, filter, run).map_or_else(|| format!("none {what}"), |hint| format!("none {what}; {hint}"))
    }

    fn choices(&self, stage: Stage, filter: &Filter, run: &StoredRun) -> Option<String> {
        let tasks = || run.profile.tasks.iter();
        let numbers = |plural, of: fn(&Task) -> Option<i64>| {
            suggestion("", plural, &tasks().filter_map(of).sorted().map(|number| number.to_string()).collect_vec())
        };
        let names = |plural, choice: &Choice<Pattern>, of: fn(&Task) -> Option<&str>| {
            suggestion(choice.include.first().map_or("", Pattern::text), plural, &tasks().filter_map(of).collect_vec())
        };
        let places = || (0..run.resolved.places.len()).map(|index| run.resolved.place(LocationIndex::new(index)));
        Some(match stage {
            Stage::Cpu => numbers("CPUs", |task| task.cpu.map(Into::into)),
            Stage::Pid => numbers("pids", |task| task.pid.map(Into::into)),
            Stage::Tid => numbers("tids", |task| task.tid.map(Into::into)),
            Stage::Process => names("processes", &filter.processes, |task| task.process.as_deref()),
            Stage::Thread => names("threads", &filter.threads, |task| task.comm.as_deref()),
            Stage::Label => {
                let labels =
                    run.profile.label_sets.iter().flatten().map(|label| format!("{}={}", label.key, label.text()));
                suggestion("", "labels", &labels.sorted().collect_vec())
            }
            Stage::Time => format!("the last sample is at {:.3}s", self.end_ns? as f64 / 1e9),
            Stage::TimeFile => {
                let start = run.profile.meta.start_ns?;
                format!("the samples go from {start} to {} ns", start.saturating_add_signed(self.end_ns?))
            }
            Stage::Focus => {
                let functions = places().flat_map(|(binary, place)| {
                    let functions = &run.resolved.binaries[binary].functions;
                    place.frames.iter().map(|frame| &functions[frame.function.index()].base_name)
                });
                suggestion(filter.focus.first()?.text(), "functions", &functions.collect_vec())
            }
            Stage::Removal => return None,
            Stage::Module => {
                let leaves = run.profile.stacks.iter().map(|stack| run.resolved.place(stack.leaf).0).unique();
                let modules = leaves.map(|binary| &run.resolved.binaries[binary].module.name).collect_vec();
                suggestion(filter.modules.include.first().map_or("", String::as_str), "modules", &modules)
            }
        })
    }
}
