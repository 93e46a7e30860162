//! Callers: from frame pointers, from copies of the stack, and from branch records.

use super::recording::{KERNEL, USER};
use super::{Recording, chain_built_by, column, diagnosed, frames, whole_chain};
use crate::support::{RECORD, Sandbox, Value, json};

const IN_KERNEL: u64 = -128_i64 as u64;
const IN_USER: u64 = -512_i64 as u64;
const STACK_AT: u64 = 0x7ffe_0000;
const SIGNATURE: u64 = 0x005a << 48;

fn functions(sandbox: &Sandbox) -> Value {
    frames(sandbox, "r").as_array().unwrap().iter().map(|frame| frame[0].clone()).collect()
}

fn ingest(sandbox: &Sandbox, mut recording: Recording<'_>) {
    recording.save("perf.data");
    sandbox.pipa("ingest --run r --replace");
}

/// Adds a sample with registers, by perf's numbering, and a copy of the stack.
fn sample_stack(recording: &mut Recording<'_>, abi: u64, ip: u64, registers: &[(usize, u64)], stack: &[u8]) {
    let mut values = [0; 33];
    registers.iter().for_each(|&(number, value)| values[number] = value);
    recording.file.sample_type |= 3 << 12;
    recording.file.attribute_words.push((80, (1 << values.len()) - 1));
    let size = stack.len() as u64;
    let tail = recording.file.fields().words(&[abi]).words(&values).words(&[size]).raw(stack).words(&[size]);
    recording.file.sample_with(USER, ip, &[], 1, &tail.bytes);
}

fn sample_branches(recording: &mut Recording<'_>, ip: u64, branches: &[[u64; 3]]) {
    recording.file.sample_type |= 1 << 11;
    let tail = recording.file.fields().words(&[branches.len() as u64]).words(branches.as_flattened());
    recording.file.sample_with(USER, ip, &[IN_USER, ip], 1, &tail.bytes);
}

#[test]
fn a_caller_is_looked_up_inside_its_call_and_an_interrupted_frame_where_it_is() {
    let sandbox = chain_built_by(
        "echo 'void stop(void) __attribute__((noreturn)); void ends_in_call(void) { stop(); } void next(void) {}' > last.c
         gcc -O1 -fno-toplevel-reorder -shared -fPIC last.c -o app",
    );
    let mut recording = Recording::new(&sandbox);
    let app = recording.load("app");
    assert_eq!(app.after_call("ends_in_call"), app.at("next"));
    let kernel = 0xffff_ffff_8100_0000;
    recording.file.sample_with(KERNEL, kernel, &[IN_KERNEL, kernel, IN_USER, app.at("next"), app.at("next")], 1, &[]);
    ingest(&sandbox, recording);
    assert_eq!(functions(&sandbox), json!(["[unknown]", "next", "ends_in_call"]));
}

#[test]
fn junk_ends_a_stack_and_signatures_do_not() {
    let sandbox = chain_built_by("aarch64-linux-gnu-gcc -O1 -g -nostdlib -Wl,-e,main chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    recording.machine = "aarch64";
    let [leaf, caller] = recording.load("app").chain_stack();
    recording.file.sample(&[leaf, caller | SIGNATURE, 0xdead_beef, caller], 1);
    ingest(&sandbox, recording);
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    assert_eq!(
        sandbox.rows("SELECT ending, stack_method FROM stacks JOIN events USING (run, event)"),
        [json!(["unmapped_address", "frame_pointer"])]
    );
    assert_eq!(diagnosed(&sandbox, "r", "unmapped_address"), 1);
    assert_eq!(column(&sandbox, "SELECT module FROM modules"), json!(["app"]));
}

#[test]
fn x86_64_unwinds_through_a_signal_without_frame_pointers() {
    let sandbox = Sandbox::new();
    sandbox.write("spin.h", include_str!("programs/spin.h"));
    sandbox.write("signals.c", include_str!("programs/signals.c"));
    // Linked statically, so that the C library has symbols.
    sandbox.sh(&format!(
        "gcc -O2 -g -static -fomit-frame-pointer signals.c -o app; {RECORD} -o perf.data --call-graph dwarf,32768 ./app"
    ));
    sandbox.pipa("ingest --run r");
    let found = functions(&sandbox);
    let found = found.as_array().unwrap();
    assert_eq!(json!(found[..6]), json!(["in_handler", "handler", "__restore_rt", "interrupted", "outer", "main"]));
    assert_eq!(found.last().unwrap(), "_start");
    assert_eq!(sandbox.cell("SELECT ending FROM stacks ORDER BY samples DESC LIMIT 1"), "complete");
}

const ARM64: &str = r"
.macro function name
.globl \name; .type \name, %function; \name:
.endm
function leaf; .cfi_startproc; nop; ret; .cfi_endproc
function handler; .cfi_startproc
    hint 25; .cfi_negate_ra_state
    stp x29, x30, [sp, -32]!; .cfi_def_cfa_offset 32; .cfi_offset 29, -32; .cfi_offset 30, -24
    bl leaf; ret; .cfi_endproc
function sigreturn; mov x8, 139; svc 0
function interrupted; .cfi_startproc; nop; ret; .cfi_endproc
function _start; .cfi_startproc; .cfi_undefined 30; bl interrupted; nop; .cfi_endproc
";

#[test]
fn arm64_unwinds_through_a_frameless_leaf_a_signed_address_and_a_signal() {
    let sandbox = Sandbox::new();
    for tables in [".eh_frame", ".debug_frame"] {
        sandbox.write("app.s", format!(".cfi_sections {tables}\n{ARM64}"));
        sandbox.sh("aarch64-linux-gnu-gcc -nostdlib -static app.s -o app");
        let mut recording = Recording::new(&sandbox);
        recording.machine = "aarch64";
        let app = recording.load("app");
        let mut stack = [0; 128];
        stack[1] = app.at("sigreturn") | SIGNATURE;
        // The handler's frame, a siginfo_t, the head of a ucontext_t and the fault address come before x0.
        let x0 = (32 + 128 + 176 + 8) / 8;
        stack[x0 + 30..x0 + 33].copy_from_slice(&[app.after_call("_start"), STACK_AT + 1000, app.at("interrupted")]);
        let (stack, registers) = (
            recording.file.fields().words(&stack).bytes,
            [(30, app.after_call("handler")), (31, STACK_AT), (32, app.at("leaf"))],
        );
        sample_stack(&mut recording, 2, app.at("leaf"), &registers, &stack);
        ingest(&sandbox, recording);
        assert_eq!(functions(&sandbox), json!(["leaf", "handler", "sigreturn", "interrupted", "_start"]), "{tables}");
        assert_eq!(sandbox.cell("SELECT ending FROM stacks"), "complete");
    }
}

#[test]
fn a_32_bit_program_unwinds_until_its_copied_stack_runs_out() {
    let sandbox = chain_built_by("gcc -m32 -O1 -g -fno-pic -nostdlib -static -Wl,-e,work chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    let [leaf, caller] = recording.load("app").chain_stack();
    sample_stack(&mut recording, 1, leaf, &[(7, STACK_AT), (8, leaf)], &caller.to_le_bytes());
    ingest(&sandbox, recording);
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    assert_eq!(sandbox.cell("SELECT ending FROM stacks"), "stack_bytes");
}

#[test]
fn an_lbr_call_stack_becomes_a_stack() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    recording.file.attribute_words.push((72, 1 << 11));
    let app = recording.load("app");
    let call = app.find("main", &["call"]).0;
    sample_branches(&mut recording, app.chain_stack()[0], &[[call, app.at("work"), 0]]);
    ingest(&sandbox, recording);
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    assert_eq!(sandbox.cell("SELECT address FROM stack_frames WHERE function = 'main'"), call - app.bias);
    assert_eq!(sandbox.rows("SELECT stack_method, (SELECT count(*) FROM branches) FROM events"), [json!(["lbr", 0])]);
}

#[test]
fn branch_records_are_counted_with_their_mispredictions() {
    let sandbox = chain_built_by("gcc -O1 -g chain.c -o app");
    let mut recording = Recording::new(&sandbox);
    let app = recording.load("app");
    let ((call, back), leave) = (app.find("main", &["call"]), app.find("work", &["ret"]).0);
    sample_branches(&mut recording, back, &[[leave, back, 1], [call, app.at("work"), 2], [0, 0, 0]]);
    sample_branches(&mut recording, back, &[[leave, back, 2]]);
    ingest(&sandbox, recording);
    let found = sandbox.rows(
        "SELECT from_function, from_address, to_function, to_address, count, mispredicted FROM branches ORDER BY 1",
    );
    let [call, work, leave, back] = [call, app.at("work"), leave, back].map(|address| address - app.bias);
    assert_eq!(json!(found), json!([["main", call, "work", work, 1, 0], ["work", leave, "main", back, 2, 1]]));
}
