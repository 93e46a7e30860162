//! A real S3 server, Trino cluster and PostgreSQL server, which `scripts/test-fleet` starts.

#[cfg(feature = "datafusion")]
mod cluster;
mod history;
mod model;
mod postgres;
#[cfg(feature = "datafusion")]
mod s3;

fn server(variable: &str) -> String {
    std::env::var(variable).expect("run these tests with scripts/test-fleet")
}
