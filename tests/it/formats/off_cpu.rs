use super::simpleperf::Recording;
use super::{diagnosed, stacks, weights};
use crate::support::perf_file::{CPU_CLOCK, CYCLES, Fields, PerfFile};
use crate::support::{RECORD, Sandbox, json};

const SCHED_SWITCH: (u32, u64) = (2, 91);
const CONTEXT_SWITCHES: (u32, u64) = (1, 3);
const OUT: u16 = 0x2000;
const IN: u16 = 0;

fn sample(file: &mut PerfFile, tid: u32, time: u64, event: u64, address: u64) {
    (file.time, file.event) = (time, event);
    file.task(100, tid).sample(&[address], 1);
}

fn switch(file: &mut PerfFile, tid: u32, time: u64, direction: u16) {
    (file.time, file.event) = (time, 0);
    file.task(100, tid).record(14, direction, Fields::default());
}

fn traced(first: (u32, u64), first_name: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let mut recording = Recording::new("aarch64", &[first, SCHED_SWITCH]);
    recording.meta = format!("trace_offcpu\0true\0event_type_info\0{first_name}\nsched:sched_switch,2,91\0");
    recording.embed("/lib.so", 2, (0, 0), &["compute", "read", "lock"]);
    let file = &mut recording.file;
    file.time = 1;
    file.mmap(0x1000, 0x1000, 0, "/lib.so");
    sample(file, 1, 100, 1, 0x1100);
    switch(file, 1, 101, OUT);
    sample(file, 2, 150, 1, 0x1200);
    switch(file, 1, 400, IN);
    sample(file, 2, 650, 0, 0x1000);
    sample(file, 1, 700, 1, 0x1100);
    recording.save(&sandbox);
    sandbox.pipa("ingest");
    sandbox
}

#[test]
fn a_wait_lasts_until_its_own_thread_is_next_seen() {
    let sandbox = traced(CPU_CLOCK, "cpu-clock,1,0");
    assert_eq!(stacks(&sandbox, "event = 'off-cpu'", "function"), weights([("read", 300), ("lock", 500)]));
    let expected = [
        json!(["cpu-clock", "nanoseconds", 1]),
        json!(["off-cpu", "nanoseconds", 800]),
        json!(["sched:sched_switch", "count", 3]),
    ];
    assert_eq!(sandbox.rows("SELECT event, unit, weight FROM events ORDER BY 1"), expected);
    assert_eq!(diagnosed(&sandbox, "no_off_cpu"), 1);
    sandbox.pipa("check");
}

#[test]
fn an_old_recording_of_cycles_ingests_without_the_event() {
    let sandbox = traced(CYCLES, "cpu-cycles,0,0");
    assert_eq!(sandbox.rows("SELECT event FROM events ORDER BY 1"), [json!(["cycles"]), json!(["sched:sched_switch"])]);
    assert_eq!(diagnosed(&sandbox, "no_off_cpu"), 0);
}

#[test]
fn perfs_switch_records_bound_a_wait_and_a_switch_sample_places_it() {
    let sandbox = Sandbox::new();
    let mut file = PerfFile::new(&[CPU_CLOCK, CONTEXT_SWITCHES]);
    file.time = 1;
    file.mmap(0x1000, 0x1000, 0, "/lib.so");
    sample(&mut file, 1, 100, 1, 0x1100);
    sample(&mut file, 1, 101, 0, 0x1000);
    switch(&mut file, 1, 102, OUT);
    switch(&mut file, 2, 110, OUT);
    switch(&mut file, 0, 120, OUT);
    [(1, 400), (2, 160), (0, 130), (3, 500)].into_iter().for_each(|(tid, time)| switch(&mut file, tid, time, IN));
    sandbox.write("perf.data", file.bytes());
    sandbox.pipa("ingest");
    let waits =
        sandbox.rows("SELECT tid, time_ns, weight, file_offset FROM samples WHERE event = 'off-cpu' ORDER BY 1");
    assert_eq!(waits, [json!([1, 0, 300, 0x100]), json!([2, 10, 50, null])]);
}

#[test]
fn a_real_sleep_is_off_cpu() {
    let sandbox = Sandbox::new();
    sandbox.sh(&format!("{RECORD} -o perf.data --switch-events sleep 0.3 && $PIPA ingest"));
    assert!(sandbox.number("SELECT max(weight) FROM samples WHERE event = 'off-cpu' AND comm = 'sleep'") > 0.25e9);
}
