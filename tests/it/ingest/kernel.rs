//! The kernel and its modules, from images and lists that the tests make.

use super::recording::{KERNEL, build_id, symbols};
use super::{Recording, assert_same_rows, chain_built_by, column, diagnosed, sampled};
use crate::support::{Sandbox, json};

const LINKED_AT: u64 = 0xffff_ffff_8100_0000;
const MODULE_AT: u64 = 0xffff_ffff_c012_3000;
/// Where the inlined code of `chain.c` is, within `work`.
const IN_STEP: u64 = 4;

fn built() -> Sandbox {
    chain_built_by(&format!(
        r#"printf '.globl _text, _stext\n_text: .fill 64, 1, 0x90\n_stext: .fill 64, 1, 0x90\n' > head.s; mkdir kept
           gcc -O1 -g -fno-pic -mcmodel=kernel -nostdlib -static -Wl,-e,main,-Ttext={LINKED_AT:#x} head.s chain.c -o kept/vmlinux
           gcc -O1 -g -fno-pic -mcmodel=kernel -c -Dwork=in_module chain.c
           echo 'void early(void) {{}}' | gcc -O1 -g -fno-pic -xc -c - -o early.o
           ld -r --build-id early.o chain.o -o kept/my-driver.ko"#
    ))
}

/// Writes `NAME.data` and `NAME.kallsyms`, of a boot that moved the kernel by `shift`. Returns the sampled address.
fn boot(sandbox: &Sandbox, name: &str, shift: u64, anchor: &str) -> u64 {
    let linked = symbols(sandbox, "kept/vmlinux");
    let list = ["_text", "_stext", "work", "main"].map(|symbol| format!("{:x} T {symbol}\n", linked[symbol] + shift));
    sandbox.write(&format!("{name}.kallsyms"), list.concat());
    let mut recording = Recording::new(sandbox);
    recording.ids.push((KERNEL, build_id(sandbox, "kept/vmlinux").unwrap(), "[kernel.kallsyms]".to_owned()));
    let start = linked[anchor] + shift;
    recording.map_kernel(start, 0x10_0000, start, &format!("[kernel.kallsyms]{anchor}"));
    recording.sample_kernel(linked["work"] + IN_STEP + shift);
    recording.save(&format!("{name}.data"));
    linked["work"] + IN_STEP - LINKED_AT
}

#[test]
fn addresses_are_the_same_on_every_boot_whatever_the_anchor() {
    let sandbox = built();
    for (flags, line) in
        [("--kallsyms b.kallsyms", json!(null)), ("--vmlinux kept/vmlinux", json!(2)), ("--debug-dir kept", json!(2))]
    {
        let address = boot(&sandbox, "a", 0x1e00_0000, "_text");
        boot(&sandbox, "b", 0x0420_0000, "_stext");
        sandbox.sh(&format!("rm -f pipa.db; $PIPA ingest a.data b.data {flags}"));
        let found = sandbox.rows("SELECT module, function, address, line FROM epm WHERE samples > 0");
        assert_eq!(found, vec![json!(["[kernel]", "work", address, line]); 2], "{flags}");
        assert_eq!(column(&sandbox, "SELECT function FROM functions"), json!(["work"]), "{flags}");
    }
}

#[test]
fn another_kernels_image_or_list_and_hidden_addresses_name_nothing() {
    let sandbox = built();
    boot(&sandbox, "a", 0, "_text");
    sandbox.sh("sed 's/^[0-9a-f]*/0000000000000000/' a.kallsyms > hidden; gcc chain.c -o other");
    for (flags, kind) in
        [("", "binary_not_found"), ("--vmlinux other", "build_id_mismatch"), ("--kallsyms hidden", "bad_binary")]
    {
        sandbox.sh(&format!("rm -f pipa.db; $PIPA ingest a.data --run r {flags}"));
        assert_eq!(sampled(&sandbox), json!(["[unknown]"]), "{flags}");
        assert_eq!(diagnosed(&sandbox, "r", kind), 1, "{flags}");
    }
}

#[test]
fn an_image_that_comes_later_gives_the_same_rows() {
    let sandbox = built();
    for (anchor, first) in [("_text", ""), ("_stext", ""), ("_text", "--kallsyms a.kallsyms")] {
        boot(&sandbox, "a", 0x20_0000, anchor);
        sandbox.sh(&format!(
            "rm -f *.db; $PIPA ingest a.data {first}; $PIPA symbolize --vmlinux kept/vmlinux
             $PIPA --db direct.db ingest a.data --vmlinux kept/vmlinux"
        ));
        assert_same_rows(&sandbox, "direct.db", "pipa.db");
    }
}

#[test]
fn a_module_is_read_plain_packed_from_perfs_cache_or_from_the_list() {
    let sandbox = built();
    let id = build_id(&sandbox, "kept/my-driver.ko").unwrap();
    let offset = symbols(&sandbox, "kept/my-driver.ko")["in_module"];
    let path = sandbox.path("my-driver.ko.xz").display().to_string();
    let mut recording = Recording::new(&sandbox);
    recording.ids.push((KERNEL, id.clone(), path.clone()));
    recording.map_kernel(LINKED_AT, 0x10_0000, LINKED_AT, "[kernel.kallsyms]_text");
    recording.map_kernel(MODULE_AT, 0x4000, 0, &path);
    recording.sample_kernel(MODULE_AT + offset + IN_STEP);
    recording.save("perf.data");
    let sampled = "SELECT module, function, line, mnemonic FROM epm WHERE samples > 0";
    let cached = format!(".debug/.build-id/{}/{}/elf", &id[..2], &id[2..]);
    for (pack, place) in [
        ("xz", "my-driver.ko.xz"),
        ("cat", "my-driver.ko"),
        ("zstd", "my-driver.ko.zst"),
        ("gzip", "my-driver.ko.gz"),
        ("xz", &cached),
    ] {
        sandbox.sh(&format!(
            "rm -f pipa.db; mkdir -p $(dirname {place}); {pack} < kept/my-driver.ko > {place}; $PIPA ingest; rm {place}"
        ));
        assert_eq!(sandbox.rows(sampled), [json!(["my-driver.ko", "in_module", 2, "nop"])], "{place}");
    }
    let entry = |address: u64, name: &str| format!("{address:x} t {name}\t[my_driver]\n");
    sandbox.write("list", entry(MODULE_AT, "early") + &entry(MODULE_AT + offset, "in_module"));
    sandbox.sh("rm pipa.db; $PIPA ingest --kallsyms list");
    assert_eq!(sandbox.rows(sampled), [json!(["my-driver.ko", "in_module", null, null])]);
}

#[test]
fn numbers_survive_a_browser_even_where_nothing_places_the_kernel() {
    let sandbox = Sandbox::new();
    let mut recording = Recording::new(&sandbox);
    recording.file.time = 1_800_000_000_000_000_001;
    (0..3).for_each(|step| recording.sample_kernel(LINKED_AT + step));
    recording.save("perf.data");
    sandbox.pipa("ingest");
    let places = "SELECT coalesce(address, file_offset) AS place, time_ns FROM samples";
    let found =
        format!("SELECT count(DISTINCT place), min(place) >= 0 AND max(place) < 1 << 53, max(time_ns) FROM ({places})");
    assert_eq!(sandbox.rows(&found), [json!([3, 1, 2_000_000])]);
}
