//! Constructed simpleperf recordings of programs built for each of Android's architectures.

use super::{Message, build_id, code_segment, diagnosed, stacks, symbol, weights};
use crate::support::perf_file::{CPU_CLOCK, Fields, PerfFile};
use crate::support::{Sandbox, json};

const LIBRARY: &str = "static inline __attribute__((always_inline)) int triple(volatile int *n) {
  return *n * 3;
}
int work(volatile int *n) {
  return triple(n);
}
void gap(void) {
  __asm__ volatile(\"nop\\n .loc 1 0 0\\n nop\\n nop\");
}
";
const START: u64 = 0x7000_0000;
const DEVICE_PATH: &str = "/data/app/x/lib/libw.so";
const ELF: i64 = 2;
const DEX: i64 = 3;

/// A recording with simpleperf's sections, which are filled in as files are added.
pub struct Recording {
    pub file: PerfFile,
    arch: &'static str,
    pub meta: String,
    ids: Fields,
    files: Fields,
}

impl Recording {
    pub fn new(arch: &'static str, events: &[(u32, u64)]) -> Self {
        let meta = "event_type_info\0cpu-clock,1,0\0timestamp\x001600000000\0".to_owned();
        Self { file: PerfFile::new(events), arch, meta, ids: Fields::default(), files: Fields::default() }
    }

    /// Padded with zeros, and followed by the garbage that simpleperf leaves there.
    fn identify(&mut self, path: &str, id: &str) {
        let mut padded = hex::decode(id).unwrap();
        padded.resize(20, 0);
        let body = Fields::default().u32(0).raw(&padded).raw(&[3, 9, 9, 9]).text(path).bytes;
        self.ids = self.ids.clone().u32(0).u16(2).u16(body.len() as u16 + 8).raw(&body);
    }

    /// Stores symbols of 0x100 bytes each, the first at `first`. The code starts there, at `offset` of the file.
    pub fn embed(&mut self, path: &str, kind: i64, (first, offset): (u64, u64), names: &[&str]) {
        let mut entry = Message::default().bytes(1, path).number(2, kind).number(3, first as i64);
        for (name, start) in names.iter().zip((first as i64..).step_by(0x100)) {
            entry = entry.bytes(4, Message::numbers(&[start, 0x100]).bytes(3, name));
        }
        let entry = entry.bytes(if kind == 1 { 7 } else { 6 }, Message::numbers(&[offset as i64]));
        self.files = self.files.clone().u32(entry.0.len() as u32).raw(&entry.0);
    }

    fn map(&mut self, misc: u16, start: u64, offset: u64, protection: u32, path: &str) {
        let body = Fields::default().u32(100).u32(100).words(&[start, 0x10000, offset, 0, 0, 0]).u32(protection).u32(0);
        self.file.record(10, misc, body.text(path));
    }

    pub fn bytes(&mut self) -> Vec<u8> {
        let arch = Fields::default().u32(8 + self.arch.len() as u32 / 8 * 8).text(self.arch);
        let sections =
            [(2, &self.ids.bytes[..]), (6, &arch.bytes), (129, self.meta.as_bytes()), (132, &self.files.bytes)];
        self.file.features.extend(sections.map(|(bit, bytes)| (bit, bytes.to_vec())));
        self.file.features.sort();
        self.file.bytes()
    }

    pub fn save(&mut self, sandbox: &Sandbox) {
        sandbox.write("perf.data", self.bytes());
    }
}

/// Builds `libw.so`, and records one sample at `offset` bytes into a function of it, mapped from `path`.
fn record(sandbox: &Sandbox, arch: &'static str, flags: &str, path: &str, (function, offset): (&str, u64)) -> u64 {
    sandbox.write("w.c", LIBRARY);
    sandbox.sh(&format!("clang {flags} -O1 -gdwarf-4 -fomit-frame-pointer -shared -fPIC -nostdlib -fuse-ld=lld -Wl,--build-id=md5 w.c -o libw.so"));
    let (code_offset, code_address) = code_segment(sandbox, "libw.so");
    let address = symbol(sandbox, "libw.so", function).0 + offset;
    let mut recording = Recording::new(arch, &[CPU_CLOCK]);
    recording.identify(path, &build_id(sandbox, "libw.so"));
    recording.map(2, START, code_offset, 5, path);
    recording.file.sample(&[START + address - code_address], 1000);
    recording.save(sandbox);
    address
}

const ARM64: &str = "--target=aarch64-linux-android";

#[test]
fn a_binary_cache_gives_lines_inline_chains_and_instructions() {
    for (arch, flags) in [
        ("aarch64", ARM64),
        ("aarch64", "--target=armv7a-linux-androideabi -marm"),
        ("armv7l", "--target=armv7a-linux-androideabi -mthumb"),
        ("i686", "--target=i686-linux-android -mregparm=1"),
        ("x86_64", "--target=x86_64-linux-android"),
        ("riscv64", "--target=riscv64-linux-gnu -mno-relax"),
    ] {
        let sandbox = Sandbox::new();
        let address = record(&sandbox, arch, flags, DEVICE_PATH, ("work", 0));
        let id = build_id(&sandbox, "libw.so");
        let listing = sandbox
            .sh("llvm-objdump -d --no-show-raw-insn -M intel --disassemble-symbols=work libw.so 2>/dev/null \
            || llvm-objdump -d --no-show-raw-insn --disassemble-symbols=work libw.so");
        let instructions = listing.lines().filter_map(|line| {
            let (address, text) = line.trim().split_once(':')?;
            Some((u64::from_str_radix(address, 16).ok()?, text.split_whitespace().next()?))
        });
        let instructions: Vec<_> = instructions.take(2).collect();
        sandbox.sh("mkdir -p cache/odd src/jni && mv libw.so cache/odd/name && mv w.c src/jni");
        sandbox.write("cache/build_id_list", format!("0x{id:0<40}=odd/name\n"));
        sandbox.pipa("ingest --binary-cache cache --source-dir src");
        let sampled =
            sandbox.rows("SELECT build_id, module, function, address, line, source FROM epm WHERE samples = 1");
        assert_eq!(sampled, [json!([id, "libw.so", "work", address, 2, "  return *n * 3;"])], "{flags}");
        assert_eq!(stacks(&sandbox, "1", "function || ':' || line"), weights([("work:5;triple:2", 1000)]), "{flags}");
        let decoded = sandbox.rows("SELECT address, replace(mnemonic, 'c.', '') FROM epm ORDER BY 1 LIMIT 2");
        assert_eq!(json!(decoded), json!(instructions), "{flags}");
    }
}

#[test]
fn an_address_without_a_line_takes_the_nearest_and_says_so() {
    let sandbox = Sandbox::new();
    record(&sandbox, "aarch64", ARM64, DEVICE_PATH, ("gap", 8));
    sandbox.sh(&format!("install -D libw.so cache{DEVICE_PATH} && $PIPA ingest --binary-cache cache"));
    assert_eq!(sandbox.rows("SELECT line, approximate FROM epm WHERE samples = 1"), [json!([8, 1])]);
    assert_eq!(diagnosed(&sandbox, "approximate_line"), 1);
}

#[test]
fn a_library_is_read_from_inside_its_apk() {
    let sandbox = Sandbox::new();
    record(&sandbox, "aarch64", ARM64, "/data/app/base.apk!/lib/arm64-v8a/libw.so", ("work", 0));
    sandbox.sh("install -D libw.so lib/arm64-v8a/libw.so && mkdir -p root/data/app && zip -q0 root/data/app/base.apk w.c lib/*/*");
    sandbox.sh("rm -r lib libw.so && $PIPA ingest --symfs root");
    assert_eq!(
        sandbox.rows("SELECT module, function, line FROM epm WHERE samples = 1"),
        [json!(["libw.so", "work", 2])]
    );
}

/// Serves `adb -s SERIAL pull FROM TO` out of the folder `device`.
const ADB: &str = r#"#!/bin/sh
echo "$@" >> adb.log
[ "$1" = -s ] && { [ "$2" = phone ] || { echo "adb: device '$2' not found" >&2; exit 1; }; shift 2; }
case $1 in get-state) echo device ;; pull) cp "device$2" "$3" ;; *) exit 1 ;; esac
"#;

#[test]
fn adb_pulls_what_is_missing_into_the_cache() {
    for (path, install) in [
        (DEVICE_PATH, format!("install -D libw.so device{DEVICE_PATH}")),
        ("/data/base.apk!/libw.so", "mkdir -p device/data && zip -q0 device/data/base.apk libw.so".to_owned()),
    ] {
        let sandbox = Sandbox::new();
        record(&sandbox, "aarch64", ARM64, path, ("work", 0));
        sandbox.write("bin/adb", ADB);
        sandbox.sh(&format!("chmod +x bin/adb && {install} && rm libw.so && $PIPA ingest"));
        assert_eq!(sandbox.cell("SELECT function FROM samples"), "[unknown]");
        let symbolize = "PATH=$PWD/bin:$PATH $PIPA symbolize --binary-cache cache --adb";
        let refusal = sandbox.sh(&format!("{symbolize} tablet 2>&1 || echo status $?"));
        assert!(refusal.contains("device 'tablet' not found") && refusal.ends_with("status 2\n"), "{refusal}");
        sandbox.sh(&format!("{symbolize} phone && {symbolize}"));
        assert_eq!(sandbox.rows("SELECT function, line FROM epm WHERE samples = 1"), [json!(["work", 2])]);
        assert_eq!(sandbox.read("adb.log").matches("pull /").count(), 1);
        sandbox.pipa("--db other.db ingest --binary-cache cache");
        assert_eq!(
            sandbox.pipa("--db other.db query --format csv 'SELECT function FROM samples'").stdout.trim(),
            "function\nwork"
        );
    }
}

#[test]
fn another_build_on_the_device_is_not_kept() {
    let sandbox = Sandbox::new();
    record(&sandbox, "aarch64", ARM64, DEVICE_PATH, ("work", 0));
    sandbox.write("bin/adb", ADB);
    sandbox.sh(&format!("chmod +x bin/adb && install -D /bin/true device{DEVICE_PATH} && rm libw.so && $PIPA ingest"));
    let said = sandbox.sh("PATH=$PWD/bin:$PATH $PIPA symbolize --binary-cache cache --adb 2>&1; find cache -type f");
    assert!(said.contains("another build") && !said.contains("cache/"), "{said}");
}

#[test]
fn embedded_symbols_name_code_and_callers_are_not_moved_again() {
    let sandbox = Sandbox::new();
    let mut recording = Recording::new("aarch64", &[(8, 0x11)]);
    recording.meta = recording.meta.replace("cpu-clock,1,0", "raw-cpu-cycles,8,17");
    recording.embed(DEVICE_PATH, ELF, (0x5000, 0x4000), &["_ZN3app4drawEi", "main"]);
    // The mapping is known only from the section that lists those at the start.
    let mapping = Fields::default().u32(100).u32(100).words(&[START, 0x10000, 0x3000]).text(DEVICE_PATH).words(&[0; 4]);
    let initial = Fields::default().u32(1).u16(2).u16(mapping.bytes.len() as u16 + 8).raw(&mapping.bytes);
    recording.file.features.push((134, initial.bytes));
    recording.file.sample(&[START + 0x1010, START + 0x1100], 7);
    recording.save(&sandbox);
    sandbox.pipa("ingest");
    assert_eq!(
        stacks(&sandbox, "1", "printf('%s@%x', function, address)"),
        weights([("main@5100;app::draw(int)@5010", 7)])
    );
    let run = sandbox.rows("SELECT format, arch, recorded_at, event FROM runs JOIN events USING (run)");
    assert_eq!(run, [json!(["simpleperf", "aarch64", "2020-09-13T12:26:40.000Z", "raw-cpu-cycles"])]);
}

#[test]
fn kernel_symbols_come_from_a_split_record() {
    const TEXT: u64 = 0xffff_ffc0_0800_0000;
    const MODULE: u64 = 0xffff_ffc0_0100_0000;
    let sandbox = Sandbox::new();
    let mut recording = Recording::new("aarch64", &[CPU_CLOCK]);
    let list =
        format!("{MODULE:x} t wlan_rx\t[wlan]\n{TEXT:x} t _head\n{TEXT:x} T _text\n{:x} T vfs_read\n", TEXT + 0x500);
    let whole = Fields::default().u32(32769).u32(0).u32(list.len() as u32).text(&list).bytes;
    recording.file.bare_record(32772, 0, &whole[..21]).bare_record(32772, 0, &whole[21..]).bare_record(32773, 0, &[]);
    recording.file.record(1, 1, Fields::default().u32(!0).u32(0).words(&[0, !0, 0]).text("[kernel.kallsyms]"));
    recording.map(1, MODULE, 0, 0, "/vendor/lib/modules/wlan.ko");
    recording.file.sample_with(1, MODULE + 4, &[-128_i64 as u64, MODULE + 4, TEXT + 0x520], 9, &[]);
    recording.save(&sandbox);
    sandbox.pipa("ingest");
    assert_eq!(stacks(&sandbox, "1", "module || '!' || function"), weights([("[kernel]!vfs_read;wlan.ko!wlan_rx", 9)]));
    assert_eq!(sandbox.cell("SELECT address FROM stack_frames WHERE depth = 1"), 0x520);
}

pub fn java_recording() -> Recording {
    let (art, dex, jit) = (START, START + 0x10_0000, START + 0x20_0000);
    let mut recording = Recording::new("aarch64", &[CPU_CLOCK]);
    recording.embed("/apex/lib64/libart.so", ELF, (0, 0), &["Interpret", "art_jni_trampoline", "Sleep", "Collect"]);
    recording.embed("/app/base.apk!/classes.dex", DEX, (0, 0), &["a.b.c", "a.b.d"]);
    recording.embed("perf.data_jit_app_cache:0-9", ELF, (jit, 0), &["a.b.d", "a.b.e"]);
    recording.map(2, art, 0, 5, "/apex/lib64/libart.so");
    recording.map(0x2002, dex, 0, 1, "/app/base.apk!/classes.dex");
    recording.map(2, jit, 0, 0x4000, "perf.data_jit_app_cache:0-9");
    recording.file.sample(&[art + 8, dex + 8, art + 8], 1);
    recording.file.sample(&[art + 0x208, art + 0x108, jit + 0x108, art + 8, dex + 8], 2);
    recording.file.sample(&[jit + 8, art + 8, dex + 0x108, dex + 8], 4);
    recording.file.sample(&[art + 0x308, art + 8], 8);
    recording
}

#[test]
fn java_stacks_are_rewritten_as_simpleperf_does() {
    let sandbox = Sandbox::new();
    java_recording().save(&sandbox);
    sandbox.write("mapping.txt", "com.x.Grid -> a.b:\n    void run() -> c\n    void draw(int) -> d\n");
    sandbox.pipa("ingest --run hidden");
    sandbox.pipa("ingest --run shown --show-art-frames --proguard-mapping-file mapping.txt");
    let expected = weights([("a.b.c", 1), ("a.b.c;a.b.e;Sleep", 2), ("a.b.c;a.b.d", 4), ("Interpret;Collect", 8)]);
    assert_eq!(stacks(&sandbox, "run = 'hidden'", "function"), expected);
    let expected = weights([
        ("Interpret;com.x.Grid.run;Interpret", 1),
        ("com.x.Grid.run;Interpret;com.x.Grid.e;art_jni_trampoline;Sleep", 2),
        ("com.x.Grid.run;com.x.Grid.draw;Interpret;com.x.Grid.draw", 4),
        ("Interpret;Collect", 8),
    ]);
    assert_eq!(stacks(&sandbox, "run = 'shown'", "function"), expected);
    assert_eq!(sandbox.cell("SELECT module FROM samples WHERE run = 'hidden' AND weight = 4"), "classes.dex");
    sandbox.write("notes.txt", "no mapping\n");
    assert!(
        sandbox
            .refusal("ingest --run x --proguard-mapping-file notes.txt")
            .contains("notes.txt: is no ProGuard mapping")
    );
}
