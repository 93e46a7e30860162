//! Trino's client protocol, against a scripted server. `fleet` has the tests on a real cluster.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};

use crate::support::{PIPA, Ran, Sandbox, json};

const RUNNING: &str = r#"{"id": "q", "nextUri": "SERVER/page/1"}"#;

/// Gives the replies in turn, and then the last again and again. Each is a status line with headers, and a body.
fn serve(replies: &'static [(&str, &str)]) -> (String, Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let server = format!("http://{}", listener.local_addr().unwrap());
    let (address, (sender, requests)) = (server.clone(), channel());
    std::thread::spawn(move || {
        for (index, stream) in listener.incoming().enumerate() {
            let mut stream = BufReader::new(stream.unwrap());
            let mut request = String::new();
            while stream.read_line(&mut request).unwrap() > 2 {}
            let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
            stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request).unwrap();
            let _ = sender.send(request);
            let (status, body) = replies[index.min(replies.len() - 1)];
            let body = body.replace("SERVER", &address);
            let reply =
                format!("HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}", body.len());
            let _ = stream.get_mut().write_all(reply.as_bytes());
        }
    });
    (server, requests)
}

fn client(sandbox: &Sandbox, server: &str) -> std::process::Command {
    let mut command = sandbox.command(PIPA);
    command.args([
        "query",
        "select 1",
        "--format",
        "json",
        "--engine",
        "trino",
        "--server",
        &format!("{server}/lake/cpu"),
    ]);
    command.env("NO_PROXY", "127.0.0.1").env("no_proxy", "127.0.0.1");
    command
}

#[test]
fn pages_are_followed_through_a_busy_gateway() {
    let (server, requests) = serve(&[
        ("503 Busy", ""),
        ("200 OK", RUNNING),
        ("429 Slow down\r\nRetry-After: 0", ""),
        (
            "200 OK",
            r#"{"id": "q", "nextUri": "SERVER/page/2", "data": [[1, "2.50", true]],
                "columns": [{"name": "x", "type": "double"}, {"name": "y", "type": "decimal(3,2)"}, {"name": "z", "type": "boolean"}]}"#,
        ),
        ("502 Bad Gateway", ""),
        ("200 OK", r#"{"id": "q", "data": [[null, "7", false]]}"#),
    ]);
    let output = client(&Sandbox::new(), &server).env("TRINO_USER", "ci").env("TRINO_PASSWORD", "pw").output();
    let ran = Ran::from(output.unwrap());
    let rows: serde_json::Value = serde_json::from_str(&ran.stdout).expect(&ran.stderr);
    assert_eq!(rows, json!([{"x": 1.0, "y": 2.5, "z": 1}, {"x": null, "y": 7, "z": 0}]));
    let requests: Vec<String> = requests.try_iter().collect();
    for part in ["POST /v1/statement", "x-trino-user: ci", "x-trino-catalog: lake", "x-trino-schema: cpu", "\nselect 1"]
    {
        assert!(requests[1].contains(part), "{part} in {}", requests[1]);
    }
    assert!(requests[5].starts_with("GET /page/2") && requests[5].contains("Basic Y2k6cHc="), "{requests:?}");
}

#[test]
fn failures_are_one_clear_line() {
    let cases: [(&'static [(&str, &str)], &str); 4] = [
        (&[("200 OK", RUNNING), ("200 OK", r#"{"id": "q", "error": {"message": "Division\nby zero"}}"#)], "by zero"),
        (&[("401 Unauthorized", "Unauthorized")], "TRINO_PASSWORD"),
        (&[("200 OK", "<html>")], "not Trino's"),
        (&[("503 Busy\r\nRetry-After: 0", "")], "503"),
    ];
    for (replies, advice) in cases {
        let ran = Ran::from(client(&Sandbox::new(), &serve(replies).0).output().unwrap());
        assert_eq!((ran.status, ran.stderr.lines().count(), ran.stdout.as_str()), (Some(2), 1, ""), "{}", ran.stderr);
        assert!(ran.stderr.contains(advice), "{}", ran.stderr);
    }
    let closed = format!("http://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let ran = Ran::from(client(&Sandbox::new(), &closed).output().unwrap());
    assert!(ran.status == Some(2) && ran.stderr.contains(&format!("{closed}: cannot reach")), "{}", ran.stderr);
}

#[test]
fn ctrl_c_cancels_the_query_on_the_server() {
    let (sandbox, (server, requests)) = (Sandbox::new(), serve(&[("200 OK", RUNNING)]));
    let child = client(&sandbox, &server).env("TRINO_TOKEN", "t0k").stderr(Stdio::piped()).spawn().unwrap();
    requests.recv().unwrap();
    sandbox.sh(&format!("kill -INT {}", child.id()));
    let ran = Ran::from(child.wait_with_output().unwrap());
    assert_eq!((ran.status, ran.stderr.as_str()), (Some(2), "pipa-db: interrupted\n"));
    let last = requests.try_iter().last().unwrap();
    assert!(last.starts_with("DELETE /page/1") && last.contains("Bearer t0k"), "{last}");
    assert!(!last.to_lowercase().contains("x-trino-user"), "a token names its own user: {last}");
}

#[test]
fn tls_trusts_only_the_named_authority() {
    const SERVER: &str = r#"
import http.server, ssl
class Trino(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        body = b'{"id": "q", "columns": [{"name": "n", "type": "bigint"}], "data": [[7]]}'
        self.send_response(200)
        self.send_header("content-length", len(body))
        self.end_headers()
        self.wfile.write(body)
server = http.server.HTTPServer(("127.0.0.1", 0), Trino)
context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain("cert.pem", "key.pem")
server.socket = context.wrap_socket(server.socket, server_side=True)
print(server.server_port, flush=True)
server.serve_forever()"#;
    let sandbox = Sandbox::new();
    sandbox.sh("openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem \
        -subj /CN=test -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE");
    let mut python = sandbox.command(&super::bi_tools::tool("python"));
    let mut server = python.args(["-c", SERVER]).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let port = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let mut client = client(&sandbox, &format!("https://127.0.0.1:{port}"));
    let stranger = Ran::from(client.output().unwrap());
    let trusted = Ran::from(client.env("TRINO_CA_FILE", "cert.pem").output().unwrap());
    server.kill().and_then(|()| server.wait()).unwrap();
    assert!(stranger.status == Some(2) && stranger.stderr.contains("certificate"), "{}", stranger.stderr);
    assert_eq!(trusted.stdout, "[\n{\"n\":7}\n]\n", "{}", trusted.stderr);
}
