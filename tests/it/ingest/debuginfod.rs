//! Fetching by build-id, from servers that these tests start on the loopback address.

use std::io::{Read, Write};
use std::net::TcpListener;
use std::process::{Child, Stdio};

use super::recording::build_id;
use super::{chain_built_by, frames, sample_chain, whole_chain};
use crate::support::{PIPA, Ran, Sandbox, json};

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// The program is in `served/`, as a stripped file and a debug file, and nowhere else.
fn recorded() -> Sandbox {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    sandbox.sh("mkdir served; objcopy --only-keep-debug app served/app.debug; strip app -o served/app; rm app");
    sandbox
}

fn ingest(sandbox: &Sandbox, url: &str, timeout: &str, flags: &[&str]) -> String {
    sandbox.sh("rm -f pipa.db");
    let mut command = sandbox.command(PIPA);
    command.args(["ingest", "--run", "r"]).args(flags).env("DEBUGINFOD_URLS", url).env("DEBUGINFOD_TIMEOUT", timeout);
    let ran = Ran::from(command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1").output().unwrap());
    assert_eq!(ran.status, Some(0), "{}", ran.stderr);
    ran.stderr
}

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

#[test]
fn debians_server_supplies_code_and_lines_which_the_cache_then_keeps() {
    let sandbox = recorded();
    let (id, (_, url)) = (build_id(&sandbox, "served/app").unwrap(), listen());
    let mut command = sandbox.command("debuginfod");
    command.args(["-F", "-d", ":memory:", "-c", "1", "-p", url.rsplit(':').next().unwrap(), "served"]);
    let server = Server(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    sandbox.sh(&format!(
        "for file in executable debuginfo; do
           timeout 60 sh -c \"until curl -sf --noproxy '*' -o /dev/null {url}/buildid/{id}/$file; do sleep 0.1; done\"
         done"
    ));
    let is_whole = || {
        ingest(&sandbox, &url, "60", &["--debuginfod"]);
        assert_eq!(frames(&sandbox, "r"), whole_chain());
        assert_eq!(sandbox.cell("SELECT mnemonic FROM epm WHERE samples > 0"), "nop");
    };
    is_whole();
    sandbox.sh(&format!("cmp served/app.debug .cache/debuginfod_client/{id}/debuginfo"));
    drop(server);
    is_whole();
}

#[test]
fn no_server_is_asked_without_the_flag() {
    let (sandbox, (listener, url)) = (recorded(), listen());
    ingest(&sandbox, &url, "1", &[]);
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    assert!(sandbox.refusal("ingest --debuginfod").contains("DEBUGINFOD_URLS"));
}

#[test]
fn a_file_with_another_id_is_neither_used_nor_cached() {
    let (sandbox, (listener, url)) = (recorded(), listen());
    sandbox.sh("gcc -O1 -g -Dwork=other chain.c -o other");
    let other = std::fs::read(sandbox.path("other")).unwrap();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            _ = client.read(&mut [0; 4096]);
            _ = write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n", other.len());
            _ = client.write_all(&other);
        }
    });
    assert!(ingest(&sandbox, &url, "60", &["--debuginfod"]).contains("another build-id"));
    assert_eq!(sandbox.cell("SELECT function FROM samples"), "[unknown]");
    assert_eq!(sandbox.sh("find .cache -type f"), "");
}

#[test]
fn a_silent_server_times_out_and_is_asked_once() {
    let (sandbox, (listener, url)) = (recorded(), listen());
    let summary = ingest(&sandbox, &url, "1", &["--debuginfod"]);
    assert!(summary.contains("server 127.0.0.1 failed: timeout"), "{summary}");
    assert_eq!(sandbox.rows("SELECT function, weight FROM samples"), [json!(["[unknown]", 1])]);
    listener.set_nonblocking(true).unwrap();
    assert_eq!(listener.incoming().map_while(Result::ok).count(), 1);
}

#[test]
fn the_variables_mean_what_they_do_to_elfutils() {
    let (sandbox, (listener, url)) = (recorded(), listen());
    let id = build_id(&sandbox, "served/app").unwrap();
    sandbox.sh(&format!("mkdir -p 'a tree/buildid/{id}'; cp served/app 'a tree/buildid/{id}/executable'; cp served/app.debug 'a tree/buildid/{id}/debuginfo'"));
    ingest(&sandbox, &format!("ima:ignore file://{}%20tree/", sandbox.path("a").display()), "60", &["--debuginfod"]);
    assert_eq!(frames(&sandbox, "r"), whole_chain());

    let server = std::thread::spawn(move || {
        let (mut client, mut request) = (listener.accept().unwrap().0, [0; 4096]);
        let length = client.read(&mut request).unwrap();
        write!(client, "HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 11\r\n\r\n0123456789A").unwrap();
        String::from_utf8_lossy(&request[..length]).to_lowercase()
    });
    sandbox.write("headers", "Authorization: Bearer t0k\r\n\r\n");
    let said = sandbox.sh(&format!(
        "rm -r pipa.db .cache; export NO_PROXY=127.0.0.1 no_proxy=127.0.0.1
         DEBUGINFOD_URLS={} DEBUGINFOD_HEADERS_FILE=headers DEBUGINFOD_MAXSIZE=10 $PIPA ingest --debuginfod 2>&1",
        url.trim_start_matches("http://")
    ));
    let request = server.join().unwrap();
    assert!(
        request.contains("authorization: bearer t0k\r") && request.contains("x-debuginfod-maxsize: 10\r"),
        "{request}"
    );
    assert!(said.contains("limit of 10 bytes"), "{said}");
}
