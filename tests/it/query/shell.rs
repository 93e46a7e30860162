//! The shell, on a pseudo-terminal.

use std::io::{Read, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use super::fixture::history;
use crate::support::Sandbox;

struct Terminal {
    child: Child,
    output: Receiver<Vec<u8>>,
    unread: String,
}

impl Terminal {
    fn open(sandbox: &Sandbox) -> Self {
        let mut command = sandbox.command("script");
        command.args(["-qec", "stty cols 200 rows 50; exec $PIPA query", "/dev/null"]).env("TERM", "xterm");
        let mut child =
            command.env_remove("XDG_STATE_HOME").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (mut screen, (sender, output)) = (child.stdout.take().unwrap(), channel());
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut buffer) {
                let _ = sender.send(buffer[..length].to_vec());
            }
        });
        let mut terminal = Self { child, output, unread: String::new() };
        terminal.keys("", &["sqlite> "]);
        terminal
    }

    /// Types, then waits for each text in turn.
    fn keys(&mut self, keys: &str, expected: &[&str]) {
        self.child.stdin.as_mut().unwrap().write_all(keys.as_bytes()).unwrap();
        for text in expected {
            while !self.unread.contains(text) {
                let more = self.output.recv_timeout(Duration::from_secs(120));
                let more = more.unwrap_or_else(|_| panic!("no {text:?} after {keys:?} in {:?}", self.unread));
                self.unread += &String::from_utf8_lossy(&more);
            }
            self.unread = self.unread.split_once(text).unwrap().1.to_owned();
        }
    }

    fn quit(mut self) {
        self.keys("\u{4}", &[]);
        assert!(self.child.wait().unwrap().success());
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill();
    }
}

#[test]
fn it_completes_remembers_cancels_and_switches() {
    let sandbox = history();
    let mut terminal = Terminal::open(&sandbox);
    terminal
        .keys("select sum(self_wei\t) * 11\rfrom function_no\t where run = 'b';\r", &["8800", "Time: ", "sqlite> "]);
    terminal.keys("select * from epn;\r", &["no relation named epn", "sqlite> "]);
    let endless =
        "select 40 + 2; with recursive n(i) as (select 1 union all select i + 1 from n) select count(*) from n;\r";
    terminal.keys(endless, &["42", "Time: "]);
    terminal.keys("\u{3}", &["interrupted", "sqlite> "]);
    terminal.keys(".format csv\r", &["\n", "sqlite> "]);
    if cfg!(feature = "datafusion") {
        terminal.keys(".engine dataf\t\r", &["datafusion> "]);
        terminal.keys("select 40 + 2; select sum(value % 7) from range(1000000000000);\r", &["42\r", "Time: "]);
        terminal.keys("\u{3}", &["interrupted", "datafusion> "]);
    }
    terminal.keys(".run callers function=warm\r", &["work,main,work,warm,1,200,25.0", "Time: ", "> "]);
    terminal.quit();

    let mut again = Terminal::open(&sandbox);
    again.keys("\u{1b}[A\r", &["25.00", "Time: ", "sqlite> "]);
    again.quit();
}
