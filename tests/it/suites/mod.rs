//! The benchmark suites that teams already have: their result files, and gating them.

mod results;
