//! The report: one HTML file, which holds the page of `../page` and its data. `types.d.ts` there describes the data.

mod about;
mod catalog;
mod code;
mod comparison;
mod measure;
mod timeline;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::listing::lookup::{self, Candidate};
use super::scope::Scope;
use catalog::Catalog;

const MEASURES: usize = 8;
const SECTION_BYTES: usize = 6_000_000;
/// Code is added, costliest first, while the data stays below this.
const DATA_BYTES: usize = 8_000_000;

const PAGE: &str = include_str!("../page/index.html");
const STYLES: [&str; 5] = [
    include_str!("../page/theme.css"),
    include_str!("../page/overview.css"),
    include_str!("../page/flame.css"),
    include_str!("../page/tables.css"),
    include_str!("../page/inspector.css"),
];
/// Each comes after those that it imports.
const SCRIPTS: [&str; 12] = [
    include_str!("../page/dom.js"),
    include_str!("../page/state.js"),
    include_str!("../page/format.js"),
    include_str!("../page/summary.js"),
    include_str!("../page/changes.js"),
    include_str!("../page/tree.js"),
    include_str!("../page/flame.js"),
    include_str!("../page/timeline.js"),
    include_str!("../page/functions.js"),
    include_str!("../page/code.js"),
    include_str!("../page/inspector.js"),
    include_str!("../page/main.js"),
];

pub fn page(head: &Scope<'_>, base: Option<&Scope<'_>>, is_filtered: bool) -> Result<String> {
    // With no `<`, no text can end the script element that holds the data.
    let data = data(head, base, is_filtered)?.to_string().replace('<', "\\u003c");
    // An inline module cannot import its neighbours, so all become one.
    let script = regex::Regex::new(r"(?ms)^import .*?;$")?.replace_all(&SCRIPTS.concat(), "").into_owned();
    Ok(PAGE
        .replacen("/*STYLE*/", &STYLES.concat(), 1)
        .replacen("/*SCRIPT*/", &script, 1)
        .replacen("\"DATA\"", &data, 1))
}

fn data(head: &Scope<'_>, base: Option<&Scope<'_>>, is_filtered: bool) -> Result<Json> {
    let mut head = head.clone();
    let left_out = head.measures.split_off(head.measures.len().min(MEASURES));
    head.add_mixed_measure();
    let functions = lookup::candidates(&head, false)?;
    let (mut catalog, measures, used) = sections(&head, base, &functions, is_filtered)?;
    let listings = code::listings(&head, &functions, DATA_BYTES.saturating_sub(used), &mut catalog)?;
    let mut data = json!({
        "version": env!("CARGO_PKG_VERSION"),
        "title": head.title(),
        "baseTitle": base.map(Scope::title),
        "kind": head.kind,
        "facts": about::facts(&head, base, &left_out)?,
        "warnings": about::warnings(&head)?,
        "modules": catalog.modules.iter().collect_vec(),
        "functions": catalog.function_rows(),
        "texts": catalog.texts.iter().collect_vec(),
    });
    // `json!` would copy these.
    (data["measures"], data["listings"]) = (measures.into(), listings);
    Ok(data)
}

/// A section for each measure, and the bytes that they take. Where those are too many, fewer rows are kept.
fn sections(
    head: &Scope<'_>,
    base: Option<&Scope<'_>>,
    functions: &[Candidate],
    is_filtered: bool,
) -> Result<(Catalog, Vec<Json>, usize)> {
    let mut allowance = Allowance(head.measures.len());
    loop {
        let (mut catalog, mut sections) = (Catalog::default(), Vec::new());
        for (index, measure) in head.measures.iter().enumerate() {
            let scope = head.only(measure);
            // The base may lack any event but the leading one.
            let base = base.and_then(|base| scope.base(base.runs.clone()).ok());
            let mut section = measure::section(head, index, base.as_ref(), functions, allowance, &mut catalog)?;
            let diff = base.map(|base| comparison::diff(&base, &scope, allowance, &mut catalog));
            section["diff"] = diff.transpose()?.into();
            // Filters reach only the runs shown, which could not then be set beside the others.
            section["history"] =
                if is_filtered { Json::Null } else { comparison::history(&scope, allowance, &catalog)? };
            sections.push(section);
        }
        let used = sections.iter().map(json_bytes).sum::<usize>() + catalog.bytes;
        if used <= SECTION_BYTES || allowance.of(SECTION_BYTES) == 1 {
            return Ok((catalog, sections, used));
        }
        allowance.0 *= used.div_ceil(SECTION_BYTES);
    }
}

/// What the limits on rows are divided by, for each measure. The costliest rows are kept.
#[derive(Clone, Copy)]
struct Allowance(usize);

impl Allowance {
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
