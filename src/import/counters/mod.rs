//! Reads files of counters. A file may hold several reports.

mod perf_stat;
mod sar;

use std::fs::File;

use anyhow::{Result, ensure};

use super::Input;
use crate::binary::packed;
use crate::format::detect::{CounterFormat, HEAD};
pub use crate::format::perf_stat::DecimalMark;
pub use crate::format::sar::DateOrder;
use crate::format::text::{self, Rejected};
use crate::model::counters::{Block, Counters};
use crate::model::{Diagnostic, DiagnosticKind};

/// What the user says where a file's locale cannot be told.
#[derive(Clone, Copy, Default)]
pub struct Locale {
    pub decimal_mark: Option<DecimalMark>,
    pub date_order: Option<DateOrder>,
}

/// Takes a block of values, with the position of its report in the file.
pub type BlockSink<'a> = dyn Fn(usize, Block) -> Result<()> + 'a;

pub fn count_reports(input: &Input, format: CounterFormat, locale: Locale) -> Result<usize> {
    if format == CounterFormat::PerfStat {
        read(input, format, locale, &|_, _| Ok(())).map(|all| all.len())
    } else {
        Ok(1)
    }
}

/// Never none.
pub fn read(input: &Input, format: CounterFormat, locale: Locale, sink: &BlockSink<'_>) -> Result<Vec<Counters>> {
    let path = &input.file().path;
    let first_lines = text::head_lines(&packed::head(path, HEAD)?);
    let reports = match format {
        CounterFormat::PerfStat => perf_stat::read(path, &first_lines, locale.decimal_mark, sink)?,
        CounterFormat::PerfStatRecord => perf_stat::read_recording(&File::open(path)?, sink)?,
        CounterFormat::Sar(form) => vec![sar::read(File::open(path)?, form, &first_lines, locale.date_order, sink)?],
        CounterFormat::SarBinary => vec![sar::read_binary(path, sink)?],
    };
    ensure!(
        reports.iter().flat_map(|report| &report.series).any(|series| series.points > 0),
        "has no value that was counted"
    );
    Ok(reports)
}

fn diagnose(rejected: &Rejected, tool: &str) -> Option<Diagnostic> {
    let message = format!(
        "lines that are not {tool}'s, or that repeat a counter, were skipped; the first is line {}",
        rejected.first_line
    );
    (rejected.count > 0).then_some(Diagnostic {
        kind: DiagnosticKind::RejectedLine,
        module: None,
        count: rejected.count,
        message,
    })
}
