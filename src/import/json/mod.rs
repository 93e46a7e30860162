//! The profiles that are JSON.

mod cpuprofile;
mod firefox;
mod speedscope;

use anyhow::{Result, ensure};

use super::{Context, Input};
use crate::binary::files;
use crate::format::json::{self, Dialect};
use crate::format::text;
use crate::format::{cpuprofile as v8, dhat, firefox as profiler, speedscope as viewer};
use crate::model::{DiagnosticKind, ProfileBuilder, limits};

pub fn read(input: &Input, context: &Context<'_>, builder: &mut ProfileBuilder<'_>) -> Result<()> {
    ensure!(input.file().size <= limits::WHOLE_PROFILE, "is {}", files::too_large(limits::WHOLE_PROFILE));
    let text = text::whole(std::fs::File::open(&input.file().path)?)?;
    (context.progress)(input.file().size);
    // Each arm lets go of the text before it builds on what was decoded.
    match json::dialect(&text)? {
        Dialect::V8 => cpuprofile::replay(&decoded(text, v8::Profile::parse)?, builder),
        Dialect::V8Heap => cpuprofile::replay_heap(&decoded(text, v8::HeapProfile::parse)?, builder),
        Dialect::Dhat => super::memory::dhat::replay(&decoded(text, dhat::Profile::parse)?, input, context, builder),
        Dialect::Speedscope => speedscope::replay(&decoded(text, viewer::File::parse)?, builder),
        Dialect::Firefox => firefox::replay(&decoded(text, profiler::Profile::parse)?, builder),
    }
}

fn decoded<T>(text: String, parse: fn(&str) -> Result<T>) -> Result<T> {
    parse(&text)
}

/// Rounds a weight. One that is too large for an integer is left to the builder to refuse.
fn whole(weight: f64) -> i64 {
    weight.round() as i64
}

fn positive(number: Option<impl TryInto<u32>>) -> Option<u32> {
    number?.try_into().ok().filter(|&number| number > 0)
}

fn count_dangling(builder: &mut ProfileBuilder<'_>) {
    builder.diagnose(DiagnosticKind::MalformedRecord, None, 1, "samples name stacks or frames that the profile lacks");
}

/// Those rows of a tree's table that samples refer to, in the table's order.
///
/// Neighbouring rows share most of their callers. So making the stacks in this order, and not in that of the samples,
/// finds the callers in the processor's cache.
fn sampled_rows(rows: usize, samples: impl Iterator<Item = usize>) -> impl Iterator<Item = usize> {
    let mut is_sampled = vec![false; rows];
    samples.filter(|&row| row < rows).for_each(|row| is_sampled[row] = true);
    (0..rows).filter(move |&row| is_sampled[row])
}
