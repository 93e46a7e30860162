//! Tells a file's format from its first bytes.

pub use super::HEAD;
use super::{callgrind, folded, heaptrack, jfr, json, massif, perf_script, perf_stat, pprof, results, sar, text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Linux perf's or simpleperf's.
    PerfData,
    PerfScript,
    Pprof,
    Folded,
    Oprofile,
    Jfr,
    /// V8's, DHAT's, speedscope's or the Firefox Profiler's.
    Json,
    Callgrind,
    Heaptrack,
    Massif,
    Counters(CounterFormat),
    Gcov,
    /// What a benchmark harness measured.
    Results(results::Form),
    /// Another pipa-db database.
    Database,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CounterFormat {
    PerfStat,
    PerfStatRecord,
    Sar(sar::Form),
    SarBinary,
}

pub fn by_content(head: &[u8]) -> Option<Format> {
    const MAGICS: [(&[u8], Format); 11] = [
        (jfr::MAGIC, Format::Jfr),
        (b"PERFILE2", Format::PerfData),
        (b"2ELIFREP", Format::PerfData),
        (b"PERFFILE", Format::PerfData),
        (b"ELIFFREP", Format::PerfData),
        (b"SQLite format 3\0", Format::Database),
        (b"DAE\n", Format::Oprofile),
        (b"adcg", Format::Gcov),
        (b"gcda", Format::Gcov),
        (b"oncg", Format::Gcov),
        (b"gcno", Format::Gcov),
    ];
    // Text comes before the short magics, as a thread or a function may be called `gcda_dump`.
    let lines = text::head_lines(head);
    if let Some(form) = sar::form(&lines) {
        Some(Format::Counters(CounterFormat::Sar(form)))
    } else if let Some(form) = results::form(&lines) {
        Some(Format::Results(form))
    } else if json::recognises(&lines) {
        Some(Format::Json)
    } else if heaptrack::recognises(&lines) {
        Some(Format::Heaptrack)
    } else if massif::recognises(&lines) {
        Some(Format::Massif)
    } else if callgrind::recognises(&lines) {
        Some(Format::Callgrind)
    } else if lines.iter().any(|line| line.contains(perf_stat::TITLE)) {
        // What the measured program printed before it may look like anything.
        Some(Format::Counters(CounterFormat::PerfStat))
    } else if perf_script::recognises(&lines) {
        Some(Format::PerfScript)
    } else if perf_stat::recognises(&lines) {
        Some(Format::Counters(CounterFormat::PerfStat))
    } else if perf_stat::record::recognises(head) {
        Some(Format::Counters(CounterFormat::PerfStatRecord))
    } else if sar::MAGICS.iter().any(|magic| head.starts_with(magic)) {
        Some(Format::Counters(CounterFormat::SarBinary))
    } else if folded::recognises(&lines) {
        Some(Format::Folded)
    } else if let Some((_, format)) = MAGICS.iter().find(|(magic, _)| head.starts_with(magic)) {
        Some(*format)
    } else {
        pprof::recognises(head).then_some(Format::Pprof)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::format::seeded;

    /// Telling the text formats apart runs their parsers.
    #[test]
    fn no_text_makes_a_parser_panic() {
        let pieces = "(\t|\n|\n  | |          |[0-9a-f]{1,17}|1\\.5:|[é#;:()\\[\\]`/.-]|\\+0x| \\(/| \\(inlined\\)|_\\[i\\]|\
            PERF_RECORD_MMAP| ABI:2|cycles:){0,40}";
        let outcome = seeded(3000).run(&pieces, |text| {
            let found = by_content(text.as_bytes());
            let texts = [Format::PerfScript, Format::Folded, Format::Counters(CounterFormat::PerfStat)];
            prop_assert!(found.is_none_or(|format| texts.contains(&format)), "{found:?}");
            prop_assert!(folded::frames(&text).all(|frame| !folded::annotated(frame).0.is_empty()));
            Ok(())
        });
        outcome.unwrap();
    }
}
