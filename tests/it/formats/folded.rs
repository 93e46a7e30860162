use super::{diagnosed, ingested, resaved, stacks, weights};
use crate::support::{Sandbox, json};

pub const FOLDED: &str = "main;parse;read 30\nmain;draw(int, char) const 12\nmain;parse;read 5\n#pool 1;idle 2\n";

#[test]
fn each_line_is_a_weighted_stack_however_it_was_saved() {
    for content in resaved(FOLDED).into_iter().chain([FOLDED.into()]) {
        let sandbox = ingested(&content);
        let expected = weights([("main;parse;read", 35), ("main;draw(int, char) const", 12), ("#pool 1;idle", 2)]);
        assert_eq!(stacks(&sandbox, "1", "function"), expected, "{:?}", String::from_utf8_lossy(&content));
        assert_eq!(diagnosed(&sandbox, "rejected_line"), json!(null));
    }
}

#[test]
fn annotations_give_modules_and_inlined_frames() {
    let sandbox = ingested("libc.so.6`start;run_[j];step_[i];vfs_read_[k] 4\nlibc.so.6`start;run_[j];step_[i] 3\n");
    let outer = "libc.so!start;[jit]!run;[jit]!step";
    let expected = weights([(&format!("{outer};[kernel]!vfs_read"), 4), (outer, 3)]);
    assert_eq!(stacks(&sandbox, "1", "module || '!' || function"), expected);
    assert_eq!(sandbox.cell("SELECT self_weight FROM function_nodes WHERE function = 'run'"), 3);
}

#[test]
fn bad_lines_are_counted_and_odd_bytes_kept() {
    let sandbox = ingested(b"My profile\nmain;caf\xe9 3\nmain;no count\nmain;b 4\n 1\n");
    assert_eq!(stacks(&sandbox, "1", "function"), weights([("main;caf\u{fffd}", 3), ("main;b", 4), ("[unknown]", 1)]));
    assert_eq!(diagnosed(&sandbox, "rejected_line"), 2);
}

#[test]
fn fractions_and_pairs_of_counts_lose_nothing() {
    let events = |text| ingested(text).rows("SELECT event, unit, weight FROM events ORDER BY 1");
    assert_eq!(events("a;b 100.4\na;c 200.4\na;d 1e-1\n"), [json!(["samples", "count", 301])]);
    let exact = json!(["samples_millionths", "count/1000000", 2_250_000]);
    assert_eq!(events("a;b 0.25\na;c 2\n"), [json!(["samples", "count", 2]), exact]);
    assert_eq!(events("a;b 1 5\na;c 2 0\n"), [json!(["after", "count", 5]), json!(["before", "count", 3])]);
}

#[test]
fn counts_and_lines_past_the_limits_are_refused() {
    let sandbox = Sandbox::new();
    for (content, cause) in [
        ("a;b 1\na;c 99999999999999999999\n".to_owned(), "line 2: the count overflows"),
        ("a;b 9000000000000000000\na;c 9000000000000000000\n".to_owned(), "overflow"),
        (format!("a;b 1\n{} 1\n", "a;".repeat(9 << 20)), "line 2 is longer than the limit"),
    ] {
        sandbox.write("big.txt", content);
        let refusal = sandbox.refusal("ingest big.txt");
        assert!(refusal.contains("big.txt") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn other_text_is_refused_as_foreign() {
    let sandbox = Sandbox::new();
    for text in [
        "Dear all,\n\nthe build is slow; please look at it by May 3\nThanks\n",
        "name,count\nparse,30\ndraw,12\n",
        "parse, 30\ndraw, 12\n",
        "function;samples\nparse;30\ndraw;12\n",
        "name;office\nAda;Room 12\nAlan;Room 7\n",
        "parse\t30\ndraw\t12\n",
        "1 2\n3 4\n",
        "Jan  3 10:00:01 web sshd[7]: accepted; port 22\nJan  3 10:00:02 web sshd[7]: closed; port 22\n",
        "2024-01-01 10:00:00.123 INFO: took 12\n2024-01-01 10:00:01.456 WARN: took 15\n",
        "worker 12 1.500000: INFO: started\nworker 12 2.500000: INFO: stopped\n",
        "0.123: [GC pause 12M->3M]\n0.456: [GC pause 14M->3M]\n",
        "[    0.000000] Linux version 6.1\n[    0.004000] ACPI: table at fed00000\n",
        "  bash-12 [001] d... 12.345678: sched_switch: prev_comm=bash\n",
        "ffffffff81000000 T _stext\nffffffff81000040 T start\n",
        "0000000000001159 T leaf\n0000000000001190 T main\n",
        "all:\n\tcc a.c\n\tadd b\n",
        "name: build\nsteps:\n  - run: make\n",
        "int main() {\n\tint a;int b;\n\treturn 0;\n}\n",
        "{\"name\": \"a;b\", \"value\": 3}\n",
        "# only a comment\n",
        "\n\n",
    ] {
        sandbox.write("other.txt", text);
        assert!(sandbox.refusal("ingest other.txt").contains("other.txt: is not a profile"), "{text}");
    }
}
