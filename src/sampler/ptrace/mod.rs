//! The recorder `ptrace`: stops each running thread briefly, and copies its registers and stack.
//!
//! It is for places that refuse `perf_event_open`, as Docker's default profile does.

mod calls;
mod maps;
mod ticker;
mod tracee;
mod tracer;

use std::process::{Command, Stdio};
use std::sync::mpsc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::activity::{Collector, Coverage, Sink};
use super::attribute::{EventAttribute, SOFTWARE};
use super::procfs;
use super::request::{EventRequest, Rate, Request};
use tracee::Tracee;
use tracer::Tracer;

/// A stop costs the program some tens of microseconds. The number is a prime, so that no loop keeps in step with it.
const DEFAULT_PERIOD_NS: u64 = 999_983;
/// At a shorter period the program would hardly run between its stops.
const SHORTEST_PERIOD_NS: u64 = 199_999;
const LONGEST_PERIOD_NS: u64 = 3600 * 1_000_000_000;

pub struct Ptrace(());

impl Ptrace {
    pub fn probe() -> Result<Self> {
        ensure!(
            cfg!(any(target_arch = "x86_64", target_arch = "aarch64")),
            "the recorder ptrace needs x86-64 or arm64"
        );
        let mut shell = Command::new("/bin/sh").stdin(Stdio::piped()).spawn().context("cannot run /bin/sh")?;
        let seized = Tracee(shell.id().cast_signed()).seize_alone();
        shell.kill().and_then(|()| shell.wait())?;
        seized.map(|()| Self(())).map_err(|error| {
            let remedy = match procfs::kernel_number("yama/ptrace_scope") {
                Some(scope) if scope > 1 => {
                    format!("kernel.yama.ptrace_scope is {scope}, and a plain user needs 1 or less")
                }
                _ => "a container allows it with `--cap-add SYS_PTRACE`".to_owned(),
            };
            anyhow!("ptrace is refused ({}): {remedy}", error.kind())
        })
    }

    pub fn start(&self, pid: i32, request: &Request, sink: Sink) -> Result<(Collector, Coverage)> {
        let event = match &request.events[..] {
            [] => EventRequest::cpu_clock(),
            [only] if only.is_clock() && !only.excludes_user => only.clone(),
            _ => bail!("the recorder ptrace samples only cpu-clock; other events need perf_event_open"),
        };
        let period_ns = match request.rate {
            None => DEFAULT_PERIOD_NS,
            Some(Rate::Frequency(hertz)) => 1_000_000_000 / hertz,
            Some(Rate::Period(nanoseconds)) => nanoseconds,
        };
        let period_ns = period_ns.clamp(SHORTEST_PERIOD_NS, LONGEST_PERIOD_NS);
        let (waits, (attached, has_attached)) = (request.waits, mpsc::channel());
        let collector = Collector::spawn(move |is_stopped| {
            let tracer = Tracer::attach(pid, period_ns, waits, sink)?;
            attached.send(())?;
            tracer.run(is_stopped)
        })?;
        if has_attached.recv().is_err() {
            return Err(collector.finish().err().unwrap_or_else(|| anyhow!("cannot trace the program")));
        }
        let coverage = Coverage {
            events: vec![(event.name, EventAttribute::new(SOFTWARE, event.config, Rate::Period(period_ns)))],
            sees_kernel: false,
            sees_preemption: false,
            user_only_period_ns: None,
            blind_spots: vec![
                "the recorder ptrace sees no kernel stacks, so time in the kernel is billed to the code that entered it"
                    .to_owned(),
            ],
        };
        Ok((collector, coverage))
    }
}
