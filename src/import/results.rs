//! Reads a harness's result file, or criterion's folder of them.

use std::fs::File;

use anyhow::{Context, Result, ensure};

use super::input::{Input, Member};
use crate::binary::files;
use crate::format::results::{self, Form, Results, criterion, go};
use crate::format::text;
use crate::model::limits;

pub fn read(input: &Input, form: Form) -> Result<Results> {
    ensure!(input.size() <= limits::WHOLE_PROFILE, "is {}", files::too_large(limits::WHOLE_PROFILE));
    let results = match form {
        Form::GoText => go::parse(File::open(&input.file().path)?)?,
        Form::Json => results::parse_json(&whole(input.file())?)?,
        Form::CriterionFolder => criterion_folder(&input.members)?,
    };
    let limit = limits::RESULT_BENCHMARKS;
    ensure!(results.benchmarks.len() <= limit, "has more than the limit of {limit} benchmarks");
    results.validated()
}

/// Which of a folder's files are criterion's results, in pairs of name and samples. If a benchmark's folder has
/// baselines beside its latest results, the latest are taken.
pub(super) fn criterion_files(files: &[Member]) -> Vec<usize> {
    let position = |name: &std::path::Path| files.binary_search_by(|file| file.name.as_path().cmp(name)).ok();
    let samples = files.iter().enumerate().filter(|(_, file)| file.name.ends_with(criterion::SAMPLE_FILE));
    let mut pairs: Vec<_> = samples
        .filter_map(|(at, file)| Some([position(&file.name.with_file_name(criterion::NAME_FILE))?, at]))
        .collect();
    let is_latest = |pair: &[usize; 2]| files[pair[0]].name.parent().is_some_and(|it| it.ends_with(criterion::LATEST));
    if pairs.iter().any(is_latest) {
        pairs.retain(is_latest);
    }
    pairs.concat()
}

fn criterion_folder(members: &[Member]) -> Result<Results> {
    let mut results = Results::new("criterion");
    for [name, samples] in members.as_chunks().0 {
        criterion::add(&mut results, &whole(name)?, &whole(samples)?)
            .with_context(|| samples.name.with_file_name("").display().to_string())?;
    }
    Ok(results)
}

fn whole(member: &Member) -> Result<String> {
    text::whole(File::open(&member.path)?)
}
