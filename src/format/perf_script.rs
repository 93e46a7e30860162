//! perf_script
