use super::{Message, build_id, code_segment, diagnosed, ingested, stacks, symbol, weights};
use crate::support::{Sandbox, json};

fn sample(locations: &[i64], values: &[i64]) -> Message {
    let ids = locations.iter().fold(Message::default(), |ids, &id| ids.varint(id as u64));
    values.iter().fold(Message::default().bytes(1, ids), |sample, &value| sample.number(2, value))
}

fn with_strings(profile: Message, strings: &[&[u8]]) -> Message {
    strings.iter().fold(profile, |profile, text| profile.bytes(6, text))
}

/// Ids are sparse and out of order, a location has no mapping, and a name is not UTF-8.
pub(super) fn profile() -> Message {
    let labels =
        sample(&[70, 9], &[2, -300]).bytes(3, Message::numbers(&[8, 9])).bytes(3, Message::numbers(&[10, 0, 64, 4]));
    let profile = Message::default()
        .bytes(1, Message::numbers(&[1, 2]))
        .bytes(1, Message::numbers(&[3, 4]))
        .bytes(2, labels)
        .bytes(2, sample(&[9], &[1, 1000]))
        .bytes(2, sample(&[], &[4, 0]))
        .bytes(3, Message::numbers(&[5, 0x7000_0000, 0x7001_0000, 0x1000, 11]))
        .bytes(
            4,
            Message::numbers(&[70, 5, 0x7000_0010])
                .bytes(4, Message::numbers(&[31, 7]))
                .bytes(4, Message::numbers(&[30, 20])),
        )
        .bytes(4, Message::numbers(&[9]).bytes(4, Message::numbers(&[1000, 3])))
        .bytes(5, Message::numbers(&[1000, 7, 0, 12]))
        .bytes(5, Message::numbers(&[30, 6, 0, 12]))
        .bytes(5, Message::numbers(&[31, 5, 0, 12]))
        .number(9, 1_500_000_000_000_000_000);
    let strings: [&[u8]; 13] = [
        b"",
        b"objects",
        b"count",
        b"space",
        b"bytes",
        b"inner",
        b"outer",
        b"m\xe4in",
        b"route",
        b"/cart",
        b"size",
        b"/gone/libz.so.1",
        b"z.c",
    ];
    with_strings(profile, &strings)
}

#[test]
fn every_sample_type_label_and_inline_line_is_kept() {
    let sandbox = ingested(profile());
    let events = sandbox.rows("SELECT event, unit, weight FROM events ORDER BY 1");
    assert_eq!(events, [json!(["objects", "count", 7]), json!(["space", "bytes", 700])]);
    let expected = weights([("m\u{fffd}in:3;outer:20;inner:7*", -300), ("m\u{fffd}in:3", 1000), ("[unknown]:", 0)]);
    let frame = "function || ':' || coalesce(line, '') || iif(inlined, '*', '')";
    assert_eq!(stacks(&sandbox, "event = 'space'", frame), expected);
    let labelled = sandbox.rows(
        "SELECT module, file_offset, address, key, value, number, unit FROM samples JOIN sample_labels USING (run, label_set)
         WHERE event = 'space' ORDER BY key",
    );
    let expected = [
        json!(["libz.so", 0x1010, null, "route", "/cart", null, null]),
        json!(["libz.so", 0x1010, null, "size", null, 64, "bytes"]),
    ];
    assert_eq!(labelled, expected);
    assert_eq!(sandbox.cell("SELECT recorded_at FROM runs"), "2017-07-14T02:40:00.000Z");
    sandbox.pipa("check");
}

#[test]
fn labels_and_negative_values_survive_an_export() {
    let sandbox = ingested(profile());
    sandbox.sh("$PIPA export --format pprof -o again.pb.gz && $PIPA ingest again.pb.gz --run again");
    let rows = |run| {
        sandbox.rows(&format!(
            "SELECT event, function, weight, key, value, number, unit FROM samples
             LEFT JOIN sample_labels USING (run, label_set) WHERE run = '{run}' ORDER BY 1, 2, 4"
        ))
    };
    assert_eq!(rows("again"), rows("r"));
}

#[test]
fn an_offset_becomes_an_address_through_the_binary() {
    let sandbox = Sandbox::new();
    sandbox.write("p.c", "int spin(int n) {\n  return n * 3;\n}\nint main(void) { return spin(1); }\n");
    sandbox.sh("gcc -g -fuse-ld=lld -Wl,--build-id p.c -o p");
    let ((start, _), (offset, address)) = (symbol(&sandbox, "p", "spin"), code_segment(&sandbox, "p"));
    assert_ne!(offset, address);
    let profile = Message::default()
        .bytes(1, Message::numbers(&[1, 2]))
        .bytes(2, sample(&[1], &[5]))
        .bytes(3, Message::numbers(&[1, 0x5555_0000, 0x5556_0000, offset as i64, 3, 4]))
        .bytes(4, Message::numbers(&[1, 1, 0x5555_0000 + (start - address) as i64]));
    let id = build_id(&sandbox, "p");
    sandbox.write("cpu.pb", with_strings(profile, &[b"", b"cpu", b"nanoseconds", b"/srv/p", id.as_bytes()]));
    sandbox.pipa("ingest cpu.pb --debug-dir .");
    let found = sandbox.rows("SELECT build_id, function, address, line, weight FROM epm WHERE samples > 0");
    assert_eq!(found, [json!([id, "spin", start, 1, 5])]);
}

#[test]
fn damage_is_counted_or_refused() {
    let sandbox = ingested(profile().bytes(2, sample(&[9], &[1])).bytes(2, sample(&[404], &[1, 1])));
    assert_eq!(diagnosed(&sandbox, "malformed_record"), 2);
    assert_eq!(sandbox.cell("SELECT weight FROM events WHERE event = 'objects'"), 8);
    let whole = profile().0;
    for cut in [3, 5, 60] {
        sandbox.write("cut.pb", &whole[..whole.len() - cut]);
        assert!(sandbox.refusal("ingest cut.pb").contains("incomplete pprof profile"));
    }
}
