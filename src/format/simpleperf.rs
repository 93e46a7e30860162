//! simpleperf
