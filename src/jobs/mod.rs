//! The jobs that write runs: each is one transaction over `import`, `symbolize` and `store`.

pub mod coverage;
pub mod derive;
pub mod ingest;
pub mod merge;
pub mod pool;
pub mod refresh;
