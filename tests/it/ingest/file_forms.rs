//! One recording, in the forms that other machines, other versions and other tools give it.

use super::recording::USER;
use super::{Recording, chain_built_by, column, diagnosed, frames, sample_chain, whole_chain};
use crate::support::perf_file::{CYCLES, PerfFile};
use crate::support::{Sandbox, json};

#[test]
fn standard_input_and_compressed_files_are_the_same_recording() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    sample_chain(&sandbox);
    sandbox.sh(
        "$PIPA ingest --run plain; cat perf.data | $PIPA ingest - --run piped; $PIPA ingest <(cat perf.data) --run fifo
        for tool in gzip xz zstd; do
          $tool < perf.data > packed; $PIPA ingest packed --run $tool; cat packed | $PIPA ingest - --run piped-$tool
        done",
    );
    assert_eq!(sandbox.rows("SELECT count(*), count(DISTINCT digest) FROM runs"), [json!([9, 1])]);
    assert_eq!(sandbox.cell("SELECT count(*) FROM line_costs WHERE line = 2 AND self_samples = 1"), 9);
}

#[test]
fn a_big_endian_recording_of_a_big_endian_program() {
    let sandbox = chain_built_by("aarch64-linux-gnu-gcc -mbig-endian -O1 -g -nostdlib -Wl,-e,main chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    (recording.file.big_endian, recording.machine) = (true, "aarch64");
    let stack = recording.load("app").chain_stack();
    recording.file.task(100, 101).comm("worker").cpu = 3;
    recording.file.sample(&stack, 0x0102_0304_0506);
    recording.save("perf.data");
    sandbox.pipa("ingest --run r");
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    let sample = sandbox.rows("SELECT event, pid, tid, comm, cpu, weight FROM samples");
    assert_eq!(sample, [json!(["cycles", 100, 101, "worker", 3, 0x0102_0304_0506_u64])]);
    assert_eq!(sandbox.rows("SELECT host, arch FROM runs"), [json!(["elsewhere", "aarch64"])]);
    assert_eq!(sandbox.cell("SELECT mnemonic FROM epm WHERE samples > 0"), "nop");
    assert_eq!(column(&sandbox, "SELECT kind FROM diagnostics"), json!([]));
}

#[test]
fn a_32_bit_program_high_in_memory() {
    let build = "gcc -m32 -O1 -g -fno-pic -nostdlib -static -Wl,-e,main,-Ttext-segment=";
    for base in ["0x8048000", "0x90000000"] {
        let sandbox = chain_built_by(&format!("{build}{base} chain.c -o app"));
        let mut recording = Recording::new(&sandbox);
        recording.machine = "i686";
        let stack = recording.load("app").chain_stack();
        recording.file.sample(&stack, 1);
        recording.save("perf.data");
        sandbox.pipa("ingest --run r");
        assert_eq!(frames(&sandbox, "r"), whole_chain(), "{base}");
        assert_eq!(
            sandbox.rows("SELECT address, arch FROM samples JOIN modules USING (build_id)"),
            [json!([stack[0], "x86"])]
        );
    }
}

#[test]
fn records_may_span_compressed_records_of_either_kind() {
    let sandbox = Sandbox::new();
    let mut inner = PerfFile::new(&[CYCLES]);
    let start = inner.bytes().len();
    (1..=100).for_each(|period| _ = inner.sample(&[0x1000 + period], period));
    let stream = zstd::encode_all(&inner.bytes()[start..], 1).unwrap();
    for kind in [81, 83] {
        let mut file = PerfFile::new(&[CYCLES]);
        for piece in stream.chunks(37) {
            let padded = file.fields().words(&[piece.len() as u64]).raw(piece).raw(&[0; 8][..8 - piece.len() % 8]);
            file.bare_record(kind, 0, if kind == 81 { piece } else { &padded.bytes });
        }
        sandbox.write("perf.data", file.bytes());
        sandbox.pipa("ingest --run r --replace");
        assert_eq!(
            sandbox.rows("SELECT samples, weight, partial FROM events JOIN runs USING (run)"),
            [json!([100, 5050, 0])]
        );
    }
}

#[test]
fn a_whole_recording_whose_compressed_end_perf_never_wrote_is_not_partial() {
    const FINISHED_ROUND: u32 = 68;
    let sandbox = Sandbox::new();
    let mut inner = PerfFile::new(&[CYCLES]);
    let start = inner.bytes().len();
    (1..=100).for_each(|period| _ = inner.sample(&[0x1000], period));
    let records = inner.bytes();
    for has_round_ended in [true, false] {
        let mut file = PerfFile::new(&[CYCLES]);
        file.bare_record(81, 0, &zstd::encode_all(&records[start..records.len() - 8], 1).unwrap());
        if has_round_ended {
            file.bare_record(FINISHED_ROUND, 0, &[]);
        }
        sandbox.write("perf.data", file.bytes());
        let said = sandbox.pipa("ingest --run r --replace").stderr;
        assert_eq!(said.contains("left the last records unwritten"), has_round_ended, "{said}");
        assert_eq!(
            sandbox.rows("SELECT samples, partial FROM events JOIN runs USING (run)"),
            [json!([99, i32::from(!has_round_ended)])]
        );
    }
}

#[test]
fn what_a_newer_perf_adds_is_skipped_and_counted() {
    let sandbox = Sandbox::new();
    let mut file = PerfFile::new(&[CYCLES]);
    file.sample_type |= 1 << 40;
    file.attribute_words.push((120, u64::MAX));
    file.bare_record(200, 0, &[1; 24]).sample_with(USER, 0x1000, &[], 7, &[9; 16]).bare_record(40, 0, &[]);
    file.features = vec![(2, vec![0xff; 21]), (60, vec![1; 8])];
    sandbox.write("perf.data", file.bytes());
    sandbox.pipa("ingest --run r");
    assert_eq!(sandbox.cell("SELECT weight FROM events"), 7);
    assert_eq!(diagnosed(&sandbox, "r", "unknown_record"), 2);
    assert_eq!(diagnosed(&sandbox, "r", "malformed_record"), 1);
}

#[test]
fn the_two_kinds_of_core_of_a_hybrid_cpu_have_an_event_each() {
    let sandbox = Sandbox::new();
    let mut file = PerfFile::new(&[(0, 8 << 32), (0, 4 << 32)]);
    let mut names = file.fields().u32(2).u32(0);
    for (id, name) in [(1, "cpu_atom/cycles/"), (2, "cpu_core/cycles/")] {
        names = names.u32(1).u32(24).text(name).words(&[id]);
    }
    file.features = vec![(12, names.bytes)];
    file.sample(&[0x1000], 1).event = 1;
    file.sample(&[0x1000], 50).sample(&[0x1000], 50);
    sandbox.write("perf.data", file.bytes());
    sandbox.pipa("ingest");
    let events = sandbox.rows("SELECT raw_event, pmu, unit, weight FROM events ORDER BY weight");
    assert_eq!(
        json!(events),
        json!([["cpu_atom/cycles/", "cpu_atom", "cycles", 1], ["cpu_core/cycles/", "cpu_core", "cycles", 100]])
    );
    assert_eq!(sandbox.cell("SELECT count(DISTINCT event) FROM function_nodes"), 2);
}

#[test]
fn an_imprecise_sample_stays_on_its_instruction_and_the_precision_is_kept() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    for precision in [0, 2] {
        let mut recording = Recording::new(&sandbox);
        recording.file.attribute_words.push((40, 1 << 18 | precision << 15));
        let app = recording.load("app");
        recording.file.sample(&[app.after_call("main")], 1);
        recording.save("perf.data");
        sandbox.pipa("ingest --run r --replace");
        let found =
            sandbox.rows("SELECT address, precise_ip FROM epm JOIN events USING (run, event) WHERE epm.samples > 0");
        assert_eq!(found, [json!([app.after_call("main") - app.bias, precision])]);
    }
}
