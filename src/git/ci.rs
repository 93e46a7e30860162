//! The branch of a CI job, whose checkout is usually on none.

/// For each service, the variable with the job's commit, and those that may name its branch, the best first.
const VARIABLES: [(&str, &[&str]); 5] = [
    ("GITHUB_SHA", &["GITHUB_HEAD_REF", "GITHUB_REF_NAME"]),
    ("CI_COMMIT_SHA", &["CI_COMMIT_REF_NAME"]),
    ("BUILDKITE_COMMIT", &["BUILDKITE_BRANCH"]),
    ("CIRCLE_SHA1", &["CIRCLE_BRANCH"]),
    ("GIT_COMMIT", &["CHANGE_BRANCH", "BRANCH_NAME"]),
];

/// `None` unless this is a job for that very commit. One that a job has checked out itself may be on any branch.
pub fn branch_of(commit: &str) -> Option<String> {
    let value = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    // A release's tag is no branch, and its commit is most likely on the main line.
    if value("GITHUB_REF_TYPE").is_some_and(|kind| kind == "tag")
        || value("CI_COMMIT_TAG").or(value("TAG_NAME")).is_some()
    {
        return None;
    }
    let (_, names) = VARIABLES.iter().find(|(sha, _)| value(sha).as_deref() == Some(commit))?;
    names.iter().find_map(|name| value(name))
}
