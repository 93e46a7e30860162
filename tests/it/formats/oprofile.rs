use itertools::Itertools;

use super::{code_segment, diagnosed, symbol};
use crate::support::perf_file::Fields;
use crate::support::{Sandbox, Value, json, shared};

/// Functions whose binaries the corpus holds.
const NAMED: [&str; 3] = ["opdemo", "libmix.so", "kallsyms"];

fn session(name: &str) -> Option<(Sandbox, impl Fn(&str) -> String)> {
    let folder = shared("corpus/oprofile")?;
    let sandbox = Sandbox::new();
    let finding = format!("--symfs '{0}/root' --kallsyms '{0}/kallsyms-excerpt.txt'", folder.display());
    sandbox
        .sh(&format!("tar xf '{}/session-{name}.tar.gz' && $PIPA ingest session-{name} {finding}", folder.display()));
    sandbox.pipa("check");
    let reports = format!("{}/reports/{name}", folder.display());
    Some((sandbox, move |kind: &str| std::fs::read_to_string(format!("{reports}.{kind}.txt")).unwrap()))
}

/// The count and function of a row of opreport's: `count percent image function`.
fn row(line: &str) -> Option<(i64, &str)> {
    let (count, _, image, function) = line.split_whitespace().collect_tuple()?;
    Some((count.parse().ok()?, function)).filter(|_| NAMED.contains(&image))
}

fn sorted(rows: impl IntoIterator<Item = Value>) -> Vec<String> {
    rows.into_iter().map(|row| row.to_string()).sorted().collect()
}

#[test]
fn functions_and_calls_have_opreports_counts() {
    for name in ["user", "full"] {
        let Some((sandbox, report)) = session(name) else { return };
        let ours = "IN ('opdemo', 'libmix.so', '[kernel]')";
        let found = sandbox.rows(&format!(
            "SELECT self_samples, function FROM function_nodes WHERE self_samples > 0 AND module {ours}"
        ));
        assert_eq!(sorted(found), sorted(report("l").lines().filter_map(row).map(|row| json!(row))));
        let mut calls = Vec::new();
        for block in report("c").split("-----\n") {
            let mut from_own_row = block.lines().skip_while(|line| line.starts_with(' '));
            let Some((_, caller)) = from_own_row.next().and_then(row) else { continue };
            calls.extend(from_own_row.filter_map(row).map(|(count, callee)| json!([caller, callee, count])));
        }
        let sql = format!(
            "SELECT caller, callee, samples FROM call_edges WHERE caller_module {ours} AND callee_module {ours}"
        );
        assert_eq!(sorted(sandbox.rows(&sql)), sorted(calls), "{name}");
    }
}

#[test]
fn instructions_have_opreports_addresses_and_lines() {
    let Some((sandbox, report)) = session("user") else { return };
    let details = report("dg");
    let expected = details.lines().filter(|line| line.starts_with("  ")).filter_map(|line| {
        let (address, count, _, place) = line.split_whitespace().collect_tuple()?;
        let (_, line) =
            place.split_once(':').filter(|(file, _)| file.ends_with("opdemo.c") || file.ends_with("mix.c"))?;
        Some(json!([u64::from_str_radix(address, 16).ok()?, count.parse::<i64>().ok()?, line.parse::<i64>().ok()?]))
    });
    let found =
        sandbox.rows("SELECT address, samples, line FROM epm WHERE samples > 0 AND module IN ('opdemo', 'libmix.so')");
    assert!(found.len() > 10);
    assert_eq!(sorted(found), sorted(expected));
}

#[test]
fn what_a_histogram_cannot_tell_is_null_or_flagged() {
    let Some((sandbox, _)) = session("full") else { return };
    assert_eq!(sandbox.rows("SELECT samples, weight FROM events"), [json!([746, 746 * 750_000])]);
    assert_eq!(sandbox.cell("SELECT count(*) FROM samples"), 0);
    assert_eq!(sandbox.cell("SELECT count(total_weight) FROM function_nodes"), 0);
    let unfiled =
        sandbox.rows("SELECT module, self_samples FROM module_costs WHERE module IN ('[anon]', '[vdso]') ORDER BY 1");
    assert_eq!(unfiled, [json!(["[anon]", 133]), json!(["[vdso]", 71])]);
    assert_eq!(sandbox.cell("SELECT count(*) > 0 FROM call_edges WHERE callee_module = '[vdso]'"), 1);
    let doubts = sandbox.rows("SELECT kind FROM diagnostics WHERE module = 'libmix.so' ORDER BY 1");
    assert!(
        doubts.contains(&json!(["build_id_unverified"])) && doubts.contains(&json!(["mtime_mismatch"])),
        "{doubts:?}"
    );
}

/// A sample file with a header of 72 bytes, or of i386's 64.
pub fn sample_file(big_endian: bool, header: usize, counts: &[(u64, u32)]) -> Vec<u8> {
    let mut file = Fields { big_endian, bytes: b"DAE\n".to_vec() }.u32(0x13);
    file.bytes.resize(header, 0);
    file = file.u32(128).u32(counts.len() as u32 + 1).raw(&[0; 24 + 16]);
    file = counts.iter().fold(file, |file, &(key, count)| file.words(&[key]).u32(count).u32(0));
    file.bytes.resize(header + 32 + 128 * 20, 0);
    file.bytes
}

#[test]
fn events_threads_and_cpus_stay_apart_and_a_bad_file_costs_only_itself() {
    let sandbox = Sandbox::new();
    sandbox.write("p.c", "int spin(int n) { return n * 3; }\nint main(void) { return spin(1); }\n");
    sandbox.sh("mkdir root && gcc -g -no-pie p.c -o root/p");
    let (offset, address) = code_segment(&sandbox, "root/p");
    let spin = symbol(&sandbox, "root/p", "spin").0 - address + offset;
    let write = |run, name, file: Vec<u8>| {
        sandbox.write(&format!("s/samples/{run}/{{root}}/p/{{dep}}/{{root}}/p/{name}"), file)
    };
    write("current", "CYCLES.100.0.7.7.0", sample_file(false, 72, &[(spin, 3), (spin, 1)]));
    write("current", "CYCLES.100.0.7.8.1", sample_file(true, 72, &[(spin, 2)]));
    write("current", "L2.MISS.10.65.7.8.1", sample_file(false, 64, &[(spin, 5)]));
    write("current", "CYCLES.100.0.7.9.1", sample_file(false, 72, &[(spin, 9)])[..500].to_vec());
    write("previous", "CYCLES.100.0.7.7.0", sample_file(false, 72, &[(spin, 1000)]));
    sandbox.write("s/samples/operf.log", "Nr. kernel samples: 9\nNr. lost kernel samples: 4\n");
    sandbox.pipa("ingest s --symfs root");
    let expected = [json!(["CYCLES", 7, 0, 4, 400]), json!(["CYCLES", 8, 1, 2, 200]), json!(["L2.MISS", 8, 1, 5, 50])];
    assert_eq!(sandbox.rows("SELECT event, tid, cpu, samples, weight FROM thread_costs ORDER BY 1, 2"), expected);
    assert_eq!(sandbox.rows("SELECT DISTINCT function FROM function_nodes"), [json!(["spin"])]);
    assert_eq!([diagnosed(&sandbox, "malformed_record"), diagnosed(&sandbox, "lost_samples")], [1, 4]);
    assert_eq!(sandbox.cell("SELECT partial FROM runs"), 1);
    let refusal = sandbox.refusal("ingest 's/samples/current/{root}/p/{dep}/{root}/p/CYCLES.100.0.7.7.0'");
    assert!(refusal.contains("name the session's folder"), "{refusal}");
}

#[test]
fn generated_code_is_named_by_the_file_beside_it() {
    let sandbox = Sandbox::new();
    let folder = "s/samples/current/{root}/vm/{dep}/{anon:anon}";
    sandbox.write(
        &format!("{folder}/7.0x50000.0x5ffff/CYCLES.1.0.all.all.all"),
        sample_file(false, 72, &[(0x101, 6), (8, 1)]),
    );
    sandbox.write("j.c", "int compiled(int n) { return n * 3; }\n");
    sandbox.sh(&format!("gcc -nostdlib -no-pie -Wl,-Ttext=0x50100,-e0 j.c -o '{folder}/7.jo' && $PIPA ingest s"));
    let found = sandbox.rows("SELECT module, function, self_samples FROM function_nodes ORDER BY 3");
    assert_eq!(found, [json!(["[anon]", "[unknown]", 1]), json!(["[jit]", "compiled", 6])]);
}
