//! Datasets on a real S3 server and a real Trino cluster, which `scripts/test-fleet` starts.
#![cfg(feature = "datafusion")]

mod cluster;
mod s3;

fn server(variable: &str) -> String {
    std::env::var(variable).expect("run these tests with scripts/test-fleet")
}
