//! A dataset in a bucket.

use super::model;
use crate::query::fixture::{assert_hosts_share, assert_relations_agree, history};

/// Always an endpoint and static keys: without them the client would look for a cloud's own.
fn environment() -> String {
    let endpoint = super::server("PIPA_TEST_S3");
    format!(
        "unset ${{!AWS_@}}; export AWS_ENDPOINT_URL={endpoint} AWS_ACCESS_KEY_ID=test-key AWS_SECRET_ACCESS_KEY=test-secret \
         NO_PROXY=127.0.0.1 no_proxy=127.0.0.1;"
    )
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn a_bucket_has_the_rows_of_the_database() {
    let sandbox = history();
    let pipa = |arguments: &str| sandbox.sh(&format!("{} $PIPA {arguments}", environment()));
    let export = "export --format parquet -o s3://profiles/one/set 2>&1";
    assert_eq!(pipa(export).matches("added").count(), 7);
    assert_eq!(pipa(export).matches("already").count(), 7);
    assert_relations_agree(&sandbox, |command| {
        serde_json::from_str(&pipa(&format!("{command} --dataset s3://profiles/one/set --format json"))).unwrap()
    });
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn hosts_export_at_the_same_time() {
    assert_hosts_share(&history(), "s3://profiles/many", &environment());
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn failures_are_one_clear_line() {
    let sandbox = history();
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (setting, advice) in [
        (String::new(), "not a dataset"),
        ("AWS_SECRET_ACCESS_KEY=wrong".to_owned(), "SignatureDoesNotMatch"),
        (format!("AWS_ENDPOINT_URL=http://{closed}"), "refused"),
    ] {
        let said =
            sandbox.sh(&format!("{} {setting} $PIPA runs --dataset s3://profiles/none 2>&1 || echo $?", environment()));
        assert!(said.contains(advice) && said.ends_with("\n2\n") && said.lines().count() == 2, "{said}");
    }
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn random_writers_and_kills_end_as_some_serial_order() {
    let place = model::Place { environment: environment(), ..model::Place::dataset("s3://profiles/model") };
    model::check(&crate::support::Sandbox::new(), &place);
}

#[test]
#[ignore = "needs scripts/test-fleet"]
fn a_large_run_is_added_and_replaced() {
    let sandbox = crate::support::Sandbox::new();
    // Names that do not compress make files that are too large to be sent in one request.
    let weights = sandbox.sh(&format!(
        "{} for weight in 1 2; do
           head -c 12M /dev/urandom | base64 -w 2000 | sed \"s/$/ $weight/\" | $PIPA ingest - --run large --replace -q >&2
           $PIPA export --format parquet -o s3://profiles/large --replace
           $PIPA query 'select max(weight) from samples where length(function) > 0' --dataset s3://profiles/large --format csv | tail -n 1
         done",
        environment()
    ));
    assert_eq!(weights, "1\n2\n");
}
