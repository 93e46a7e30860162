//! One benchmark's runs as the report shows them: functions, stacks, timeline and code, within a number of bytes.

use anyhow::Result;
use itertools::Itertools;
use serde_json::{Value as Json, json};

use super::catalog::Catalog;
use super::command::Invocation;
use super::timeline::{self, Timeline};
use super::{LimitShare, about, code, comparison, json_bytes, measure, owners, selectable};
use crate::report::listing::lookup::{self, Candidate};
use crate::report::scope::Scope;

const MEASURES: usize = 8;
const SECTION_BYTES: usize = 5_000_000;
/// Code is added, costliest first, while the data stays below this.
const DATA_BYTES: usize = 9_500_000;
/// What is kept free for choosing a thread and a time, in all and for each sample.
const SELECTABLE_BYTES: usize = 3_500_000;
const BYTES_PER_SAMPLE: usize = 100;

pub struct Request<'a> {
    pub invocation: &'a Invocation,
    /// Its part of the page's room, which the profiles of a suite share.
    pub share: LimitShare,
    /// Whether a stored outcome holds for all events. If not, each event but the leading one gets a verdict of its own.
    pub is_judged: bool,
}

pub fn data(head: &Scope<'_>, base: Option<&Scope<'_>>, request: &Request<'_>) -> Result<Json> {
    let mut head = head.clone();
    let left_out = head.measures.split_off(head.measures.len().min(MEASURES));
    head.add_mixed_measure();
    let functions = lookup::candidates(&head, false)?;
    let Sections { mut catalog, mut measures, timelines, bytes } = sections(&head, base, &functions, request)?;
    let data_bytes = request.share.of(DATA_BYTES);
    let timed_samples: usize = timelines.iter().flatten().map(Timeline::samples).sum();
    let reserved = request.share.of(SELECTABLE_BYTES).min(timed_samples * BYTES_PER_SAMPLE);
    let code = code::Code::read(&head, base, &functions, data_bytes.saturating_sub(bytes + reserved), &mut catalog)?;
    let room = data_bytes.saturating_sub(bytes + code.bytes);
    for ((section, timeline), measure) in measures.iter_mut().zip(timelines).zip(&head.measures) {
        let Some(timeline) = timeline else { continue };
        let share = (room as f64 * timeline.samples() as f64 / timed_samples as f64) as usize;
        section["timeline"]["packed"] =
            selectable::pack(&head.only(measure), &timeline, &code, &catalog, share)?.into();
    }
    let mut data = json!({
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
    request: &Request<'_>,
) -> Result<Sections> {
    let (room, is_filtered) = (request.share.of(SECTION_BYTES), request.invocation.filters.describe().is_some());
    let mut rows = LimitShare(head.measures.len());
    let timelines: Vec<_> = head.measures.iter().map(|measure| Timeline::read(&head.only(measure))).try_collect()?;
    loop {
        let (mut catalog, mut sections) = (Catalog::default(), Vec::new());
        for (index, measure) in head.measures.iter().enumerate() {
            let scope = head.only(measure);
            // The base may lack any event but the leading one.
            let base = base.and_then(|base| {
                Some(Scope { selector: base.selector.clone(), ..scope.base(base.runs.clone()).ok()? })
            });
            let mut section = measure::section(head, index, base.as_ref(), functions, rows, &mut catalog)?;
            section["timeline"] = timeline::section(&scope, timelines[index].as_ref(), request.invocation)?;
            section["owners"] = owners::section(&scope, base.as_ref())?.into();
            let has_verdict = index > 0 && !request.is_judged;
            let diff = base.map(|base| comparison::diff(&base, &scope, has_verdict, rows, &mut catalog));
            section["diff"] = diff.transpose()?.into();
            // Filters reach only the runs shown, which could not then be set beside the others.
            section["history"] = if is_filtered { Json::Null } else { comparison::history(&scope, rows, &catalog)? };
            sections.push(section);
        }
        let used = sections.iter().map(json_bytes).sum::<usize>() + catalog.bytes;
        if used <= room || rows.of(SECTION_BYTES) == 1 {
            return Ok(Sections { catalog, measures: sections, timelines, bytes: used });
        }
        rows.0 *= used.div_ceil(room);
    }
}
