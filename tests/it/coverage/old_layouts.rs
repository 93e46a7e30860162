//! Merges of constructed files: summaries, histograms, modules, imports and the older kinds of counter.

use super::fixture::*;
use super::*;

/// Merges the folders `a` and `b` at weights 2 and 3 into the folder `out`.
fn merge(sandbox: &Sandbox) {
    sandbox.sh("$PIPA ingest a --run a; $PIPA ingest b --run b; $PIPA merge a b --weights 2,3 --run m
        $PIPA export m --format gcda -o out");
}

fn bytes(sandbox: &Sandbox, name: &str) -> Vec<u8> {
    std::fs::read(sandbox.path(name)).unwrap()
}

#[test]
fn each_kind_follows_its_rule_in_either_byte_order() {
    const CALLEE: i64 = (2 << 32) + 5;
    let file = |arcs: i64, single: [i64; 3], bits: i64, top: [i64; 9], direct: [i64; 2], reuse: [i64; 4]| {
        let function = Gcda::new().function(1).counters(ARCS, &[arcs]).counters(SINGLE, &single).counters(IOR, &[bits]);
        function.counters(CALL_TOPN, &top).counters(DIRECT_CALL, &direct).counters(REUSE_DISTANCE, &reuse)
    };
    let a = file(1 << 33, [8, 5, 6], 0b001, [1, 7, 1, 8, 9, 0, 0, 0, 0], [CALLEE, 10], [10, 4, 1, 40]);
    let b = file(5, [9, 4, 4], 0b100, [2, 7, 6, 0, 0, 0, 0, 0, 0], [CALLEE, 100], [21, 8, 2, 336]);
    let sum = file((1 << 34) + 15, [9, 12, 24], 0b101, [1, 7, 20, 8, 18, 0, 0, 0, 0], [CALLEE, 320], [18, 7, 8, 1088]);
    for encode in [Gcda::little_endian, Gcda::big_endian] {
        let sandbox = Sandbox::new();
        sandbox.write("a/x.gcda", encode(&a));
        sandbox.write("b/x.gcda", encode(&b));
        merge(&sandbox);
        assert_eq!(bytes(&sandbox, "out/x.gcda"), encode(&sum));
    }
}

#[test]
fn each_program_gets_its_own_summary_and_histogram() {
    let arcs = |gcda: Gcda, counts: &[i64]| gcda.function(1).counters(ARCS, counts).little_endian();
    let (p, q) = (70, 80);
    let stale = [(1, 1, 1, 1)];
    let sandbox = Sandbox::new();
    sandbox.write(
        "a/x.gcda",
        arcs(Gcda::new().summary(p, 1, [11, 10, 10], &stale).summary(q, 1, [1, 1, 1], &stale), &[0, 1]),
    );
    sandbox.write(
        "b/x.gcda",
        arcs(Gcda::new().summary(q, 2, [2, 1, 2], &stale).summary(p, 4, [9, 5, 8], &stale), &[0, 6]),
    );
    sandbox.write("a/y.gcda", arcs(Gcda::new().summary(p, 1, [11, 10, 10], &stale), &[11]));
    merge(&sandbox);
    // 20 and 22 both fall in bucket 4 * (4 - 1) + 1.
    let (of_p, of_q) = ([(0, 1, 0, 0), (13, 2, 20, 42)], [(0, 1, 0, 0), (13, 1, 20, 20)]);
    let expected = Gcda::new().summary(p, 5, [49, 20, 44], &of_p).summary(q, 3, [8, 3, 8], &of_q);
    assert_eq!(bytes(&sandbox, "out/x.gcda"), arcs(expected, &[0, 20]));
    assert_eq!(bytes(&sandbox, "out/y.gcda"), arcs(Gcda::new().summary(p, 1, [22, 20, 20], &of_p), &[22]));
}

#[test]
fn modules_and_imports_are_united() {
    let start = |count: i64| Gcda::new().function(1).counters(ARCS, &[count]);
    let sandbox = Sandbox::new();
    sandbox.write("a/x.gcda", start(1).module(1, 0b01, b"x.c\0").module(4, 0, b"y.c\0").little_endian());
    sandbox.write("b/x.gcda", start(1).module(1, 0b10, b"x.c\0").module(2, 1, b"z.c\0").little_endian());
    sandbox.write("a/x.gcda.imports", "y.c\ny.gcda\n");
    sandbox.write("b/x.gcda.imports", "\u{feff}z.c\r\nz.gcda\r\n\r\ny.c\r\ny.gcda");
    merge(&sandbox);
    let expected = start(5).module(1, 0b11, b"x.c\0").module(4, 0, b"y.c\0").module(2, 1, b"z.c\0");
    assert_eq!(bytes(&sandbox, "out/x.gcda"), expected.little_endian());
    assert_eq!(sandbox.read("out/x.gcda.imports"), "y.c\ny.gcda\nz.c\nz.gcda\n");
}

#[test]
fn placeholders_and_unknown_records_survive() {
    let sandbox = Sandbox::new();
    let end = |gcda: Gcda| gcda.placeholder().record(0xbb00_0000, &[1, 2]).little_endian();
    sandbox.write("a/x.gcda", end(Gcda::new().placeholder()));
    sandbox.write("b/x.gcda", end(Gcda::new().function(1).counters(ARCS, &[4])));
    merge(&sandbox);
    assert_eq!(bytes(&sandbox, "out/x.gcda"), end(Gcda::new().function(1).counters(ARCS, &[12])));
    assert_eq!(sandbox.cell("SELECT count FROM diagnostics WHERE run = 'm' AND kind = 'unknown_record'"), 1);
}
