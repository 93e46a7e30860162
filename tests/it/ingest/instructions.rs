//! Each instruction set, and each linker's PLT, against objdump.

use itertools::Itertools;

use super::recording::Listed;
use super::{Loaded, Recording, column, hex};
use crate::support::{Sandbox, json};

const LIBRARY: &str = "
extern int first(int), second(int), shared_with_data(int);
int (*address(void))(int) { return shared_with_data; }
__attribute__((noinline)) static double scale(double x, int n) { while (n-- > 0) x = x * 1.0001 + 0.37; return x; }
int work(int *values, int count) {
    int sum = 0x12345678;
    for (int i = 0; i < count; i++) sum += values[i] & 4 ? first(values[i]) : second(sum / values[i]);
    return shared_with_data(sum) + (int)scale(sum, count);
}";

/// Builds a library, and samples the instructions that `is_sampled` picks.
fn sample_library(
    machine: &'static str,
    build: &str,
    then: &str,
    is_sampled: impl Fn(&Listed) -> bool,
) -> (Sandbox, Loaded) {
    let sandbox = Sandbox::new();
    sandbox.write("library.c", LIBRARY);
    sandbox.sh(&format!("{build} -O2 -g -fPIC -shared -nostdlib -Wl,--build-id library.c -o library.so"));
    let mut recording = Recording::new(&sandbox);
    recording.machine = machine;
    let library = recording.load("library.so");
    for listed in library.listing().iter().filter(|listed| is_sampled(listed)) {
        recording.file.sample(&[library.bias + listed.address], 1);
    }
    recording.save("perf.data");
    sandbox.sh(&format!("{then}\n$PIPA ingest --epm all"));
    (sandbox, library)
}

/// objdump lists what fills the gap between two functions under the first.
fn is_padding(listed: &Listed) -> bool {
    let text = format!("{} {}", listed.mnemonic, listed.operands);
    text.contains("nop") || text == "xchg ax,ax" || text.starts_with("lea esi,[esi+")
}

fn decodes_as_objdump(machine: &'static str, build: &str) {
    let is_wanted =
        |listed: &Listed| ["work", "scale"].contains(&&*listed.function) || listed.function.ends_with("@plt");
    let (sandbox, library) = sample_library(machine, build, "", |listed| is_wanted(listed) && !is_padding(listed));
    let ours = sandbox.rows("SELECT address, function, mnemonic, target, target_name, length FROM instructions");
    let (mut stubs, mut alike) = (Vec::new(), 0);
    for row in &ours {
        let listed = library.listing().iter().find(|listed| row[0] == listed.address);
        let listed = listed.unwrap_or_else(|| panic!("objdump has no instruction at {row}"));
        assert_eq!(row[1], listed.function, "{listed:?}");
        assert_ne!(row[2], "(bad)", "{listed:?}");
        let stem =
            |mnemonic: &str| mnemonic.trim_start_matches("c.").trim_end_matches(".n").trim_end_matches(".w").to_owned();
        alike += usize::from(stem(row[2].as_str().unwrap()) == stem(&listed.mnemonic));
        let is_direct = ["b", "cb", "tb", "j", "call"].iter().any(|start| stem(&listed.mnemonic).starts_with(start));
        let target = listed.operands.strip_suffix('>').and_then(|operands| operands.split_once(" <"));
        let target =
            target.filter(|(operands, _)| is_direct && !operands.contains('#') || listed.mnemonic.starts_with("tb"));
        if let Some((operands, name)) = target {
            assert_eq!(row[3], hex(operands.rsplit([' ', ',']).next().unwrap()), "{listed:?}");
            if name.ends_with("@plt") {
                assert_eq!(row[4], name, "{listed:?}");
                stubs.push(name);
            }
        }
    }
    assert!(["first@plt", "second@plt", "shared_with_data@plt"].iter().all(|stub| stubs.contains(stub)), "{stubs:?}");
    // The two spell some aliases differently.
    assert!(alike * 10 >= ours.len() * 7, "{alike} of {} mnemonics are objdump's", ours.len());
    let unnamed = column(&sandbox, "SELECT address FROM epm WHERE mnemonic IS NULL AND function <> '[unknown]'");
    assert_eq!(unnamed, json!([]));
    for (row, next) in ours.iter().tuple_windows().filter(|(row, next)| row[1] == next[1]) {
        assert_eq!(row[0].as_u64().unwrap() + row[5].as_u64().unwrap(), next[0].as_u64().unwrap());
    }
}

#[test]
fn x86_64() {
    decodes_as_objdump("x86_64", "gcc");
    decodes_as_objdump("x86_64", "gcc -fcf-protection -Wl,-z,ibtplt");
    decodes_as_objdump("x86_64", "gcc -fuse-ld=gold");
    decodes_as_objdump("x86_64", "gcc -fuse-ld=lld");
}

#[test]
fn x86() {
    decodes_as_objdump("i686", "gcc -m32");
    decodes_as_objdump("x86_64", "gcc -m32 -fcf-protection -Wl,-z,ibtplt,-z,now");
}

#[test]
fn arm() {
    decodes_as_objdump("armv7l", "arm-linux-gnueabihf-gcc -marm");
}

#[test]
fn thumb() {
    decodes_as_objdump("armv7l", "arm-linux-gnueabihf-gcc -mthumb");
}

#[test]
fn arm64() {
    decodes_as_objdump("aarch64", "aarch64-linux-gnu-gcc");
    decodes_as_objdump("aarch64", "aarch64-linux-gnu-gcc -mbranch-protection=standard -Wl,-z,pac-plt");
}

#[test]
fn risc_v() {
    decodes_as_objdump("riscv64", "riscv64-linux-gnu-gcc");
}

#[test]
fn a_stripped_thumb_program_keeps_its_plt_in_arm_code() {
    let build = "arm-linux-gnueabihf-gcc -mthumb -Wl,-e,work";
    let is_sampled =
        |listed: &Listed| listed.function == "first@plt" || listed.function == "work" && listed.mnemonic == "blx";
    let (sandbox, _) = sample_library("armv7l", build, "arm-linux-gnueabihf-strip library.so", is_sampled);
    let sampled = |function: &str| {
        column(
            &sandbox,
            &format!("SELECT mnemonic FROM epm WHERE function = '{function}' AND samples > 0 ORDER BY address"),
        )
    };
    assert_eq!(sampled("first@plt"), json!(["add", "add", "ldr"]));
    assert_eq!(sampled("work")[0], "blx");
}

/// objdump has no names for these, but the calls say what each stub is for.
#[test]
fn stubs_of_mold_and_of_lld_for_arm_are_named() {
    for (machine, build) in [
        ("x86_64", "gcc -fuse-ld=mold"),
        ("x86_64", "gcc -fuse-ld=mold -Wl,-z,now"),
        ("x86_64", "gcc -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt"),
        ("i686", "gcc -m32 -fuse-ld=lld"),
        ("i686", "gcc -m32 -fuse-ld=mold"),
        ("aarch64", "clang --target=aarch64-linux-gnu -fuse-ld=lld"),
        ("aarch64", "clang --target=aarch64-linux-gnu --ld-path=$(command -v mold)"),
        ("armv7l", "clang --target=armv7a-linux-gnueabihf -fuse-ld=lld"),
        ("armv7l", "arm-linux-gnueabihf-gcc -Wl,--long-plt"),
    ] {
        let (sandbox, _) = sample_library(machine, build, "", |listed| listed.function == "work");
        let called = "SELECT DISTINCT target_name FROM instructions WHERE target_name GLOB '[fs][ieh]*' ORDER BY 1";
        assert_eq!(column(&sandbox, called), json!(["first@plt", "second@plt", "shared_with_data@plt"]), "{build}");
    }
}

#[test]
fn stubs_of_a_static_program_are_named_by_their_resolvers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.c",
        "static void fast(void) {} static void *choose(void) { return fast; }
         void copy(void) __attribute__((ifunc(\"choose\"))); void _start(void) { copy(); }",
    );
    for (machine, build) in [
        ("x86_64", "gcc -static"),
        ("x86_64", "gcc -static-pie"),
        ("x86_64", "gcc -static -fuse-ld=lld"),
        ("aarch64", "aarch64-linux-gnu-gcc -static"),
    ] {
        sandbox.sh(&format!("{build} -nostdlib app.c -o app"));
        let mut recording = Recording::new(&sandbox);
        recording.machine = machine;
        let start = recording.load("app").at("_start");
        recording.file.sample(&[start], 1);
        recording.save("perf.data");
        sandbox.pipa("ingest --run r --replace");
        assert_eq!(sandbox.cell("SELECT max(target_name) FROM instructions"), "copy@plt", "{build}");
    }
}

#[test]
fn newer_extensions_and_junk_do_not_derail_a_function() {
    let code = [
        "tdpbssd %tmm2, %tmm1, %tmm0",
        "tileloadd (%rax,%rbx,1), %tmm3",
        "vaddph %zmm1, %zmm2, %zmm3",
        "vdpbf16ps %zmm1, %zmm2, %zmm3",
        "{vex} vpdpbusd %ymm1, %ymm2, %ymm3",
        "serialize",
        "rdpru",
        "vpternlogd $1, 64(%rax), %zmm2, %zmm3{%k1}",
        "ret",
    ];
    let sandbox = Sandbox::new();
    let body = code.iter().map(|line| line.replace("ret", ".byte 6\nret")).join("\n");
    sandbox.write("new.s", format!(".globl work\n.type work, @function\nwork:\n{body}\n.size work, . - work\n"));
    sandbox.sh("gcc -shared -nostdlib new.s -o new.so");
    let mut recording = Recording::new(&sandbox);
    let library = recording.load("new.so");
    recording.file.sample(&[library.at("work")], 1);
    recording.save("perf.data");
    sandbox.pipa("ingest");
    let expected =
        library.listing().iter().map(|listed| json!([listed.address, listed.mnemonic.replace("{vex}", "vpdpbusd")]));
    assert_eq!(sandbox.rows("SELECT address, mnemonic FROM epm ORDER BY address"), expected.collect_vec());
}
