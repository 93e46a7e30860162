//! The reports: each is one HTML file, which holds a page of `../page` and its data. `types.d.ts` there describes the data.
//!
//! [`page`] shows some runs, `suite` compares two sides benchmark by benchmark, and `project` shows the history.

mod about;
mod assembly;
mod catalog;
mod code;
mod command;
mod comparison;
mod conditions;
mod edits;
mod measure;
mod observations;
mod outcome;
mod owners;
mod profile;
pub mod project;
mod selectable;
mod stored;
pub mod suite;
mod timeline;
mod trend;

use anyhow::Result;
pub use command::Invocation;
use serde_json::{Value as Json, json};

use super::scope::Scope;

pub fn page(scope: &Scope<'_>, invocation: &Invocation) -> Result<String> {
    let mut benchmark = json!({"name": scope.title(), "outcome": null, "command": null});
    let request = profile::Request { invocation, share: LimitShare(1), is_judged: false };
    benchmark["profile"] = profile::data(scope, None, &request)?;
    filled(&scope.title(), None, &[], vec![benchmark])
}

fn filled(title: &str, base_title: Option<&str>, warnings: &[String], benchmarks: Vec<Json>) -> Result<String> {
    let version = env!("CARGO_PKG_VERSION");
    let mut data = json!({"version": version, "title": title, "baseTitle": base_title, "warnings": warnings});
    // `json!` would copy these.
    data["benchmarks"] = benchmarks.into();
    assembly::RUN.filled(&data)
}

/// One of so many equal parts of a limit, where several measures or profiles share it. The costliest rows are kept.
#[derive(Clone, Copy)]
struct LimitShare(usize);

impl LimitShare {
    fn of(self, limit: usize) -> usize {
        limit.div_ceil(self.0)
    }
}

fn json_bytes(json: &Json) -> usize {
    json.to_string().len()
}

/// A mean weight, with no more digits than can matter.
fn number(weight: f64) -> Json {
    if weight.fract() == 0.0 || weight.abs() >= 1000.0 { (weight.round() as i64).into() } else { weight.into() }
}
