//! The report: one HTML file, which holds the page of `../page` and its data. `types.d.ts` there describes the data.

mod about;
mod assembly;
mod catalog;
mod code;
mod comparison;
mod edits;
mod measure;
pub mod project;
mod selectable;
mod timeline;

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::listing::lookup::{self, Candidate};
use super::scope::Scope;
use catalog::Catalog;
use timeline::Timeline;

const MEASURES: usize = 8;
const SECTION_BYTES: usize = 5_000_000;
/// Code is added, costliest first, while the data stays below this.
const DATA_BYTES: usize = 9_500_000;
/// What is kept free for choosing a thread and a time, in all and for each sample.
const SELECTABLE_BYTES: usize = 3_500_000;
const BYTES_PER_SAMPLE: usize = 100;

pub fn page(head: &Scope<'_>, base: Option<&Scope<'_>>, is_filtered: bool) -> Result<String> {
    assembly::RUN.filled(&data(head, base, is_filtered)?)
}

fn data(head: &Scope<'_>, base: Option<&Scope<'_>>, is_filtered: bool) -> Result<Json> {
    let mut head = head.clone();
    let left_out = head.measures.split_off(head.measures.len().min(MEASURES));
    head.add_mixed_measure();
    let functions = lookup::candidates(&head, false)?;
    let Sections { mut catalog, mut measures, timelines, bytes } = sections(&head, base, &functions, is_filtered)?;
    let timed_samples: usize = timelines.iter().flatten().map(Timeline::samples).sum();
    let reserved = SELECTABLE_BYTES.min(timed_samples * BYTES_PER_SAMPLE);
    let code = code::Code::read(&head, base, &functions, DATA_BYTES.saturating_sub(bytes + reserved), &mut catalog)?;
    let room = DATA_BYTES.saturating_sub(bytes + code.bytes);
    for ((section, timeline), measure) in measures.iter_mut().zip(timelines).zip(&head.measures) {
        let Some(timeline) = timeline else { continue };
        let share = (room as f64 * timeline.samples() as f64 / timed_samples as f64) as usize;
        section["timeline"]["packed"] =
            selectable::pack(&head.only(measure), &timeline, &code, &catalog, share)?.into();
    }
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
    (data["measures"], data["listings"]) = (measures.into(), code.listings.into());
    Ok(data)
}

struct Sections {
    catalog: Catalog,
    measures: Vec<Json>,
    timelines: Vec<Option<Timeline>>,
    bytes: usize,
}

/// A section for each measure. Where they take too many bytes, fewer rows are kept.
fn sections(
    head: &Scope<'_>,
    base: Option<&Scope<'_>>,
    functions: &[Candidate],
    is_filtered: bool,
) -> Result<Sections> {
    let mut allowance = Allowance(head.measures.len());
    let timelines: Vec<_> = head.measures.iter().map(|measure| Timeline::read(&head.only(measure))).try_collect()?;
    loop {
        let (mut catalog, mut sections) = (Catalog::default(), Vec::new());
        for (index, measure) in head.measures.iter().enumerate() {
            let scope = head.only(measure);
            // The base may lack any event but the leading one.
            let base = base.and_then(|base| {
                Some(Scope { selector: base.selector.clone(), ..scope.base(base.runs.clone()).ok()? })
            });
            let mut section = measure::section(head, index, base.as_ref(), functions, allowance, &mut catalog)?;
            section["timeline"] = timeline::section(&scope, timelines[index].as_ref())?;
            let diff = base.map(|base| comparison::diff(&base, &scope, allowance, &mut catalog));
            section["diff"] = diff.transpose()?.into();
            // Filters reach only the runs shown, which could not then be set beside the others.
            section["history"] =
                if is_filtered { Json::Null } else { comparison::history(&scope, allowance, &catalog)? };
            sections.push(section);
        }
        let used = sections.iter().map(json_bytes).sum::<usize>() + catalog.bytes;
        if used <= SECTION_BYTES || allowance.of(SECTION_BYTES) == 1 {
            return Ok(Sections { catalog, measures: sections, timelines, bytes: used });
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
