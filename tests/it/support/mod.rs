//! A scratch folder with its own home and database, and ways to run programs in it.

pub mod perf_file;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};

pub use serde_json::{Value, json};

pub const PIPA: &str = env!("CARGO_BIN_EXE_pipa-db");

/// `perf record` at one sample per millisecond of user time, leaving perf's cache alone.
pub const RECORD: &str = "perf record -q -N --no-bpf-event -e cpu-clock:u -c 1000000";

pub fn project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// Says why a test does not run here. Under CI that is a failure.
pub fn skip(why: &str) {
    assert!(std::env::var_os("CI").is_none(), "{why}, and CI must not skip a test");
    // Written past the harness's capture, so that the skip is seen.
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    std::io::Write::write_all(&mut std::io::stderr(), format!("skipped {test}: {why}\n").as_bytes()).unwrap();
}

/// A path in the folder of outside test material beside the checkout. Where that is absent the
/// test is skipped, except under CI.
pub fn shared(path: &str) -> Option<PathBuf> {
    let root = project("../shared");
    if !root.is_dir() {
        skip("../shared is absent");
        return None;
    }
    Some(root.canonicalize().unwrap().join(path))
}

pub struct Sandbox {
    folder: tempfile::TempDir,
}

impl Sandbox {
    pub fn new() -> Self {
        Self { folder: tempfile::tempdir().unwrap() }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).unwrap()
    }

    /// A program that runs in the sandbox, and reaches neither the user's caches nor a debuginfod server.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder.path()).env("HOME", self.folder.path()).env("PIPA", PIPA);
        for variable in ["DEBUGINFOD_URLS", "DEBUGINFOD_CACHE_PATH", "XDG_CACHE_HOME", "PIPA_DB", "PERF_BUILDID_DIR"] {
            command.env_remove(variable);
        }
        // rustc is found through the real home.
        if let (None, Some(home)) = (std::env::var_os("RUSTUP_HOME"), std::env::home_dir()) {
            command.env("RUSTUP_HOME", home.join(".rustup"));
        }
        command.stdin(std::process::Stdio::null());
        command
    }

    /// Runs a bash script that must succeed, with the program in `$PIPA`, and returns its standard output.
    pub fn sh(&self, script: &str) -> String {
        let output = self.command("bash").args(["-euo", "pipefail", "-c", script]).output().unwrap();
        Ran::from(output).succeeded(script).stdout
    }

    /// Runs pipa-db with arguments split as a shell would.
    pub fn try_pipa(&self, arguments: &str) -> Ran {
        self.command(PIPA).args(shlex::split(arguments).unwrap()).output().unwrap().into()
    }

    pub fn pipa(&self, arguments: &str) -> Ran {
        self.try_pipa(arguments).succeeded(arguments)
    }

    /// Runs pipa-db, expects exit status 2 and one line, and returns that line.
    pub fn refusal(&self, arguments: &str) -> String {
        let ran = self.try_pipa(arguments);
        assert_eq!(ran.status, Some(2), "{arguments}: {}", ran.stderr);
        assert_eq!(ran.stderr.lines().count(), 1, "{arguments}: {}", ran.stderr);
        ran.stderr
    }

    /// The rows of any command that prints rows, as objects.
    pub fn objects(&self, arguments: &str) -> Vec<Value> {
        serde_json::from_str(&self.pipa(&format!("{arguments} --format json")).stdout).unwrap()
    }

    /// The rows of a query, as arrays.
    pub fn rows(&self, sql: &str) -> Vec<Value> {
        let objects = self.objects(&format!("query {}", shlex::try_quote(sql).unwrap()));
        objects.iter().map(|row| row.as_object().unwrap().values().cloned().collect()).collect()
    }

    /// The only cell of a query.
    pub fn cell(&self, sql: &str) -> Value {
        let rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "{sql}: {rows:?}");
        rows[0][0].clone()
    }

    pub fn number(&self, sql: &str) -> f64 {
        let cell = self.cell(sql);
        cell.as_f64().unwrap_or_else(|| panic!("{sql}: {cell}"))
    }
}

pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    fn succeeded(self, what: &str) -> Self {
        assert_eq!(self.status, Some(0), "{what}\n{}{}", self.stdout, self.stderr);
        self
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Self { status: output.status.code(), stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }
}
