//! The benchmark suites that teams already have: their result files, and gating them.

mod changes;
mod harnesses;
mod plain;
mod results;
mod settings;

use crate::support::{Ran, Sandbox, Value, project};

/// A repository with the suite of `bench/suites/make`, which has the meaning of `arguments`.
fn suite(harness: &str, arguments: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{} {harness} repo {arguments}", project("bench/suites/make").display()));
    sandbox
}

/// A repository with these files in its one commit.
fn repository(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(name, text)| sandbox.write(&format!("repo/{name}"), text));
    sandbox.sh("git init --quiet --initial-branch main repo");
    commit(&sandbox);
    sandbox
}

fn commit(sandbox: &Sandbox) {
    sandbox.sh("cd repo && git add . && git -c user.name=test -c user.email=test@example.com commit --quiet -m Edit");
}

fn edit(sandbox: &Sandbox, file: &str, old: &str, new: &str) {
    let text = sandbox.read(&format!("repo/{file}"));
    assert!(text.contains(old), "{file} has no {old}");
    sandbox.write(&format!("repo/{file}"), text.replace(old, new));
}

/// Runs pipa-db in the repository, with the sandbox's database. Compilers keep their caches between tests.
fn in_repository(sandbox: &Sandbox, arguments: &str) -> Ran {
    let mut command = sandbox.command(crate::support::PIPA);
    command.current_dir(sandbox.path("repo")).env("PIPA_DB", sandbox.path("pipa.db"));
    command.env("GOCACHE", project("target/harnesses/go-cache"));
    if let (None, Some(home)) = (std::env::var_os("CARGO_HOME"), std::env::home_dir()) {
        command.env("CARGO_HOME", home.join(".cargo"));
    }
    command.args(shlex::split(arguments).unwrap()).output().unwrap().into()
}

fn assert_status(ran: &Ran, allowed: &[i32]) {
    assert!(
        ran.status.is_some_and(|status| allowed.contains(&status)),
        "{:?}\n{}{}",
        ran.status,
        ran.stdout,
        ran.stderr
    );
}

fn compared(sandbox: &Sandbox) -> Vec<Value> {
    sandbox.rows("SELECT benchmark FROM comparisons ORDER BY 1").into_iter().map(|row| row[0].clone()).collect()
}

fn pytest() -> String {
    format!("{} -m pytest", project("target/harnesses/python/bin/python").display())
}
