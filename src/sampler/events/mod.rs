//! The recorder `events`: the kernel samples the program through `perf_event_open`.

mod reader;
mod ring;

use std::io;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::activity::{Collector, Coverage, Sink};
use super::attribute::{CYCLES, DUMMY, EventAttribute, HARDWARE, SOFTWARE, flag};
use super::procfs;
use super::request::{EventRequest, Rate, Request};
use crate::format::bytes::Endian;
use crate::format::perf::{Attribute, field};
use crate::unwind::Convention;
use reader::{Buffers, Reader};
use ring::{OpenEvent, Ring};

/// A prime, so that no loop of the program keeps in step with it.
const DEFAULT_FREQUENCY: u64 = 1999;
const DEFAULT_STACK_BYTES: usize = 32 << 10;
/// The sizes of one CPU's buffer. The largest that the user may lock in memory is taken.
const SMALLEST_BUFFER: usize = 128 << 10;
const LARGEST_BUFFER: usize = 4 << 20;
const ALL_BUFFERS: usize = 128 << 20;
/// A small buffer gets smaller copies of the stack, so that it still holds this many.
const FEWEST_SAMPLES_IN_BUFFER: usize = 32;
const USER_SPACE_ONLY: u64 = flag::EXCLUDE_KERNEL | flag::EXCLUDE_HYPERVISOR | flag::EXCLUDE_KERNEL_CHAIN;
/// The first event also reports the program's mappings, threads and context switches.
const SIDE_RECORDS: u64 = flag::MMAP | flag::MMAP2 | flag::COMM | flag::COMM_EXEC | flag::TASK | flag::CONTEXT_SWITCH;

pub struct Events {
    sees_kernel: bool,
    /// Since Linux 5.12.
    has_build_ids: bool,
    /// Opening the machine's first event takes the kernel tens of milliseconds. While this one is open, others are quick.
    _kept_open: OpenEvent,
}

impl Events {
    pub fn probe() -> Result<Self> {
        let open = |flags: u64| {
            let mut attribute = EventAttribute::new(SOFTWARE, DUMMY, Rate::Period(1));
            attribute.flags |= flag::DISABLED | flags;
            OpenEvent::open(EventAttribute { sample_type: field::CALLCHAIN, ..attribute }, 0, -1)
        };
        ensure!(cfg!(target_endian = "little"), "the recorder events needs a little-endian machine");
        let kept_open = open(USER_SPACE_ONLY).map_err(|error| anyhow!(refusal(&error)))?;
        Ok(Self {
            sees_kernel: open(0).is_ok(),
            has_build_ids: open(USER_SPACE_ONLY | flag::BUILD_ID).is_ok(),
            _kept_open: kept_open,
        })
    }

    pub fn start(&self, pid: i32, request: &Request, sink: Sink) -> Result<(Collector, Coverage)> {
        let open = |events: &[EventRequest]| self.open(pid, events, request);
        let (buffers, events) = if request.events.is_empty() {
            // Most virtual machines have no hardware counters, and a hybrid CPU has this one on only some of its cores.
            let cycles =
                EventRequest { name: "cycles".to_owned(), kind: HARDWARE, config: CYCLES, ..EventRequest::cpu_clock() };
            open(&[cycles]).or_else(|_| open(&[EventRequest::cpu_clock()]))?
        } else {
            open(&request.events)?
        };
        let (mut blind_spots, mut user_only_period_ns) = (Vec::new(), None);
        if !self.sees_kernel && (request.events.is_empty() || request.events.iter().any(|event| !event.excludes_kernel))
        {
            user_only_period_ns = events[0].1.period_ns();
            blind_spots.push(
                "time in the kernel was not sampled, as that takes root or kernel.perf_event_paranoid=1; \
                 --recorder ptrace bills it to the code that entered the kernel"
                    .to_owned(),
            );
        }
        let reader = Reader::new(buffers, request.waits, sink);
        let collector = Collector::spawn(move |is_stopped| {
            reader.run(is_stopped);
            Ok(())
        })?;
        Ok((
            collector,
            Coverage { events, sees_kernel: self.sees_kernel, sees_preemption: true, user_only_period_ns, blind_spots },
        ))
    }

    /// Opens each event on each CPU, since the kernel shares a buffer among a program's threads only CPU by CPU.
    fn open(
        &self,
        pid: i32,
        events: &[EventRequest],
        request: &Request,
    ) -> Result<(Buffers, Vec<(String, EventAttribute)>)> {
        let cpus = online_cpus();
        let mut size = buffer_size(cpus.len(), self.sees_kernel);
        'sizes: loop {
            let attributes =
                events.iter().enumerate().map(|(index, event)| self.attribute(event, index == 0, request, size));
            let attributes = attributes.collect::<Result<Vec<_>>>()?;
            let mut buffers = Buffers::default();
            for (_, attribute) in &attributes {
                buffers.layouts.push(Attribute::parse(&attribute.to_bytes(), Endian::Little)?);
            }
            for &cpu in &cpus {
                for (index, (name, attribute)) in attributes.iter().enumerate() {
                    let event = OpenEvent::open(*attribute, pid, cpu).map_err(|error| match error.raw_os_error() {
                        Some(libc::ENOENT | libc::EOPNOTSUPP) => anyhow!("this machine cannot sample the event {name}"),
                        _ => anyhow!("cannot sample the event {name}: {error}"),
                    })?;
                    buffers.event_by_id.insert(event.id()?, index);
                    if let Some((first, _)) = buffers.rings.last().filter(|_| index > 0) {
                        event.share_buffer_of(first)?;
                        buffers.further_events.push(event);
                        continue;
                    }
                    match Ring::map(&event, size) {
                        Ok(ring) => buffers.rings.push((event, ring)),
                        Err(_) if size > SMALLEST_BUFFER => {
                            size /= 2;
                            continue 'sizes;
                        }
                        Err(error) => {
                            return Err(error).context(
                                "cannot lock memory for samples; raise `ulimit -l`, or use --recorder ptrace",
                            );
                        }
                    }
                }
            }
            return Ok((buffers, attributes));
        }
    }

    /// With the name that the event has in the recording.
    fn attribute(
        &self,
        event: &EventRequest,
        is_first: bool,
        request: &Request,
        buffer_size: usize,
    ) -> Result<(String, EventAttribute)> {
        let rate = match request.rate.unwrap_or(Rate::Frequency(DEFAULT_FREQUENCY)) {
            Rate::Frequency(hertz) => {
                let highest = procfs::kernel_number("perf_event_max_sample_rate").map_or(hertz, i64::unsigned_abs);
                Rate::Frequency(hertz.min(highest))
            }
            period => period,
        };
        let mut attribute = EventAttribute::new(event.kind, event.config, rate);
        attribute.flags |= flag::DISABLED | flag::ENABLE_ON_EXEC | flag::INHERIT | flag::WATERMARK;
        attribute.wakeup_bytes = buffer_size as u32 / 4;
        if is_first {
            attribute.flags |= SIDE_RECORDS | if self.has_build_ids { flag::BUILD_ID } else { 0 };
        }
        let mut name = event.name.clone();
        match (event.excludes_user, event.excludes_kernel, self.sees_kernel) {
            (true, _, false) => bail!("sampling {name} takes root, or kernel.perf_event_paranoid=1"),
            (true, _, true) => attribute.flags |= flag::EXCLUDE_USER,
            (false, true, _) => attribute.flags |= USER_SPACE_ONLY,
            (false, false, false) => {
                attribute.flags |= USER_SPACE_ONLY;
                name = format!("{}:u", name.split(':').next().unwrap_or_default());
            }
            (false, false, true) => {}
        }
        attribute.sample_type =
            field::IDENTIFIER | field::IP | field::TID | field::TIME | field::CPU | field::CALLCHAIN;
        // With this field, the kernel would ignore a software event's fixed period and sample every occurrence.
        if matches!(rate, Rate::Frequency(_)) {
            attribute.sample_type |= field::PERIOD;
        }
        if let Some(convention) = Convention::of_recording(None, false) {
            let fitting = DEFAULT_STACK_BYTES.min(buffer_size / FEWEST_SAMPLES_IN_BUFFER) as u32;
            attribute.sample_type |= field::REGS_USER | field::STACK_USER;
            attribute.user_registers = convention.perf_register_mask();
            attribute.stack_bytes = request.stack_bytes.unwrap_or(fitting);
        }
        Ok((name, attribute))
    }
}

fn refusal(error: &io::Error) -> String {
    let remedy = match procfs::kernel_number("perf_event_paranoid") {
        Some(level) if level > 2 => format!("kernel.perf_event_paranoid is {level}, and a plain user needs 2 or less"),
        Some(_) => "a container allows it with `--cap-add PERFMON`".to_owned(),
        None => "this kernel lacks it".to_owned(),
    };
    format!("perf_event_open is refused ({}): {remedy}", error.kind())
}

fn online_cpus() -> Vec<i32> {
    // A list such as `0-3,8`.
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online").unwrap_or_default();
    let range = |range: &str| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    let cpus: Vec<i32> = list.trim().split(',').filter_map(range).flatten().collect();
    // SAFETY: the call only returns a number.
    if cpus.is_empty() { (0..unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) } as i32).collect() } else { cpus }
}

/// The size to try first. It leaves half of a plain user's allowance for a second recording, as `ab` makes two at once.
fn buffer_size(cpus: usize, is_privileged: bool) -> usize {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the first call writes only to `limit`, and the second only returns a number.
    let is_root = unsafe {
        libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit);
        libc::geteuid() == 0
    };
    let granted = cpus * 1024 * procfs::kernel_number("perf_event_mlock_kb").unwrap_or(0) as usize;
    let allowance = if is_root && is_privileged { usize::MAX } else { granted.saturating_add(limit.rlim_cur as usize) };
    let share = (allowance / 2).min(ALL_BUFFERS) / cpus.max(1);
    1 << share.clamp(SMALLEST_BUFFER, LARGEST_BUFFER).ilog2()
}
