//! From a file offset to an address, however the binary was linked.

use super::{Recording, chain_built_by, frames, sample_chain, sampled, whole_chain};
use crate::support::json;

fn is_resolved_in_every_layout(linker: &str) {
    for flags in ["", "-no-pie", "-Wl,-z,max-page-size=0x200000", "-Wl,-z,noseparate-code", "-Wl,-z,separate-code"] {
        if linker == "gold" && flags.contains("separate") {
            continue;
        }
        let sandbox = chain_built_by(&format!("gcc -O1 -g -fuse-ld={linker} {flags} chain.c -o app"));
        let address = sample_chain(&sandbox);
        for only in ["cp app kept/file", "objcopy --only-keep-debug app kept/file", "eu-strip app -o rest -f kept/file"]
        {
            sandbox.sh(&format!(
                "mkdir -p kept; rm -f pipa.db; {only}; mv app .app; $PIPA ingest --run r --debug-dir kept; mv .app app"
            ));
            assert_eq!(frames(&sandbox, "r"), whole_chain(), "{flags}: {only}");
            assert_eq!(sandbox.cell("SELECT address FROM samples"), address, "{flags}: {only}");
        }
    }
}

#[test]
fn offsets_become_addresses_with_bfd() {
    is_resolved_in_every_layout("bfd");
}

#[test]
fn offsets_become_addresses_with_gold() {
    is_resolved_in_every_layout("gold");
}

#[test]
fn offsets_become_addresses_with_lld() {
    is_resolved_in_every_layout("lld");
}

#[test]
fn offsets_become_addresses_with_mold() {
    is_resolved_in_every_layout("mold");
}

#[test]
fn each_executable_segment_has_its_own_offset() {
    let sandbox = chain_built_by(
        "gcc -O1 -g -no-pie -ffunction-sections -c chain.c; objcopy --rename-section .text.work=.far chain.o
         gcc -no-pie -Wl,--section-start=.far=0x2000000 chain.o -o app",
    );
    sample_chain(&sandbox);
    sandbox.pipa("ingest --run r");
    assert_eq!(frames(&sandbox, "r"), whole_chain());
}

#[test]
fn a_prelinked_binary_is_read_with_its_unmoved_debug_file() {
    let sandbox = chain_built_by(
        "link() { gcc -O1 -g -no-pie -Wl,--build-id=0x1234567812345678,-Ttext-segment=$1 chain.c -o $2; }
         mkdir kept; link 0x400000 unmoved; objcopy --only-keep-debug unmoved kept/app.debug; link 0x800000 app",
    );
    let address = sample_chain(&sandbox);
    sandbox.sh("strip app; $PIPA ingest --run r --debug-dir kept");
    assert_eq!(frames(&sandbox, "r"), whole_chain());
    assert_eq!(sandbox.cell("SELECT address FROM samples"), address);
}

#[test]
fn a_discarded_function_does_not_cover_live_code() {
    let discarded = r#"static inline __attribute__((always_inline)) void filler(void) { __asm__ volatile(".fill 99992, 1, 0x90"); }
        void discarded(void) { filler(); }"#;
    for (machine, build) in [
        ("x86_64", "gcc"),
        ("x86_64", "gcc -gdwarf-4"),
        ("x86_64", "gcc -fuse-ld=gold"),
        ("x86_64", "gcc -fuse-ld=mold"),
        ("x86_64", "gcc -gsplit-dwarf"),
        ("x86_64", "clang -fuse-ld=lld"),
        ("x86_64", "clang -gdwarf-4 -fuse-ld=gold"),
        ("i686", "gcc -m32 -fno-pic -nostdlib -Wl,-e,main,-z,notext"),
        ("armv7l", "arm-linux-gnueabihf-gcc -nostdlib -Wl,-e,main"),
    ] {
        let sandbox = chain_built_by(&format!(
            "echo '{discarded}' | tee other.c | sed s/discarded/unused/ >> chain.c
             {build} -O1 -g -ffunction-sections -Wl,--gc-sections other.c chain.c -o app"
        ));
        let mut recording = Recording::new(&sandbox);
        recording.machine = machine;
        let app = recording.load("app");
        recording.file.sample(&app.chain_stack(), 1);
        recording.save("perf.data");
        sandbox.pipa("ingest --run r");
        assert_eq!(frames(&sandbox, "r"), whole_chain(), "{build}");
        assert_eq!(sandbox.cell("SELECT max(line) <= 6 FROM epm"), 1, "{build}");
    }
}

#[test]
fn a_stripped_function_is_not_billed_to_the_export_before_it() {
    let sandbox = chain_built_by(
        r#"printf '.globl sizeless\n.type sizeless, @function\nsizeless: ret\n.section .note.GNU-stack,""\n' > sizeless.s
           gcc -O1 -shared -fPIC sizeless.s chain.c -Wl,--version-script=<(echo '{ local: work; };') -o app"#,
    );
    let mut recording = Recording::new(&sandbox);
    let app = recording.load("app");
    for symbol in ["sizeless", "work", "main"] {
        recording.file.sample(&[app.at(symbol)], 1);
    }
    recording.save("perf.data");
    sandbox.sh("strip app; $PIPA ingest");
    assert_eq!(sampled(&sandbox), json!(["sizeless", "[unknown]", "main"]));
}
