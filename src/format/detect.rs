//! Tells a file's format from its first bytes.

/// How much of a file [`by_content`] wants to see.
pub const HEAD: u64 = 256 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// Linux perf's or simpleperf's.
    PerfData,
    PerfScript,
    Pprof,
    Folded,
    Oprofile,
    Gcov,
    /// Another pipa-db database.
    Database,
}

pub fn by_content(head: &[u8]) -> Option<Format> {
    const MAGICS: [(&[u8], Format); 10] = [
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
    MAGICS.iter().find(|(magic, _)| head.starts_with(magic)).map(|(_, format)| *format)
}
