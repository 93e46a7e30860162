//! hyperfine's JSON: for each command, the wall time of every run and the mean CPU time, in seconds.

use anyhow::Result;
use serde::Deserialize;

use super::{Results, Round, SECOND};
use crate::format::json;
use crate::model::Metric;

#[derive(Deserialize)]
struct File {
    results: Vec<Command>,
}

#[derive(Deserialize)]
struct Command {
    command: String,
    times: Vec<f64>,
    user: f64,
    system: f64,
    #[serde(default)]
    memory_usage_byte: Vec<f64>,
    /// A run that a signal ended has none.
    #[serde(default)]
    exit_codes: Vec<Option<f64>>,
}

pub fn parse(text: &str) -> Result<Results> {
    let file: File = json::decode(text, "result file of hyperfine")?;
    let mut results = Results::new("hyperfine");
    for Command { command, times, user, system, memory_usage_byte, exit_codes } in file.results {
        let failed = exit_codes.iter().filter(|code| **code != Some(0.0)).count();
        if failed > 0 {
            results.failures.push((command.clone(), format!("{failed} of its {} runs failed", times.len())));
        }
        for (run, seconds) in times.iter().enumerate() {
            let mut round = Round::of_wall_time(seconds * SECOND, None);
            round.values.extend(memory_usage_byte.get(run).map(|bytes| (Metric::PEAK_MEMORY, *bytes)));
            // A mean is stored once: repeating it would look like runs that agree exactly.
            if run == 0 {
                let means =
                    [(Metric::CPU_TIME, user + system), (Metric::USER_TIME, user), (Metric::SYSTEM_TIME, system)];
                round.values.extend(means.map(|(metric, seconds)| (metric, seconds * SECOND)));
            }
            results.add(&command, round);
        }
    }
    Ok(results)
}
