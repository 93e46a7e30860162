//! Paired layouts, with real compilers and linkers. The programs print where their functions lie, or take their time from it.

use itertools::Itertools;

use super::fixture::repository;
use crate::support::{Sandbox, json};

/// The library's functions, and two of the program's own, with their offsets into their pages.
const MAIN: &str = r#"#include <stdio.h>
#include <stdlib.h>
int first(int), second(int);
__attribute__((noinline)) int grows(int n) { return n + 1; }
__attribute__((noinline)) int stays(int n) { return n * 3; }
int main(void) {
    FILE *log = fopen(getenv("ADDRESSES"), "a");
    fprintf(log, "base %lx %lx %lx %lx\n", (long)first % 4096, (long)second % 4096, (long)grows % 4096, (long)stays % 4096);
    return first(1) + second(1) + grows(1) + stays(1) != 7;
}
"#;
const LIBRARY: &str = "int first(int n) { return n; }\nint second(int n) { return n * n; }\n";
const UNUSED: &str = r#"__attribute__((used)) void unused(void) { __asm__(".skip 1000"); }"#;

fn commit(sandbox: &Sandbox) {
    sandbox.sh("git add -A . && git commit -qm edit");
}

fn project(files: &[(&str, &str)]) -> Sandbox {
    let sandbox = Sandbox::new();
    repository(&sandbox, 1);
    sandbox.write(".gitignore", "/.*\n*.db\naddresses\n");
    files.iter().for_each(|(name, text)| sandbox.write(name, text));
    commit(&sandbox);
    sandbox
}

/// The distinct lines that the base printed and those that the head did, without their warm-up as built.
fn addresses(sandbox: &Sandbox, flags: &str, program: &str) -> [Vec<String>; 2] {
    sandbox.sh(&format!(
        "rm -f addresses pipa.db; ADDRESSES=$PWD/addresses $PIPA ab HEAD~ HEAD -q --solo {flags} -- {program}"
    ));
    let printed = sandbox.read("addresses");
    ["base ", "head "]
        .map(|side| printed.lines().filter_map(|line| line.strip_prefix(side)).skip(1).map(str::to_owned).collect())
}

fn assert_paired(sandbox: &Sandbox, build: &str, program: &str) {
    let [base, head] = addresses(sandbox, &format!("--max-time 200ms --build \"{build}\""), program);
    let judged =
        "SELECT count(*) FROM observations WHERE judged AND side = 'base' AND metric = 'cpu_time' AND layout > 0";
    let rounds = sandbox.number(judged) as usize;
    assert!(rounds > 0, "{build}");
    assert_eq!(base[..rounds], head[..rounds], "{build}");
    assert!(base[..rounds.min(8)].iter().all_unique(), "{build}: {base:?}");
    assert_eq!(sandbox.cell("SELECT layout_pct NOTNULL FROM comparisons"), i32::from(rounds > 1), "{build}");
    // Only one layout is sampled, so a side stores one build of each file.
    assert!(sandbox.number("SELECT count(*) FROM modules WHERE module = 'app'") <= 2.0);
}

#[test]
fn c_functions_have_one_address_on_both_sides_whichever_way_they_are_built() {
    let cmake = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_library(part SHARED part.c)\n\
                 add_executable(app main.c)\ntarget_link_libraries(app part)\n";
    let make = "built: main.o part.o\n\tar rc libpart.a part.o\n\t$(CC) main.o -L. -lpart $(LDFLAGS) -o $@\n\tcp $@ app\n\trm *.o\n";
    let sandbox = project(&[("main.c", MAIN), ("part.c", LIBRARY), ("CMakeLists.txt", cmake), ("Makefile", make)]);
    let grown = format!(r#"{{ __asm__("{}"); return n + 1; }}"#, "nop;".repeat(70));
    sandbox.write("main.c", MAIN.replace("base ", "head ").replace("{ return n + 1; }", &grown));
    sandbox.write("part.c", format!("{UNUSED}\n{LIBRARY}"));
    commit(&sandbox);
    for (build, program) in [
        ("/usr/bin/gcc -O2 -g main.c part.c -o app", "./app"),
        ("make CC=clang CFLAGS='-g -Werror' LDFLAGS=-fuse-ld=lld && strip app", "./app"),
        ("make LDFLAGS='-fuse-ld=mold -Wl,--gc-sections'", "./app"),
        ("gcc -O2 -flto -fno-inline main.c part.c -o app", "./app"),
        ("cmake -B b && cmake --build b", "b/app"),
    ] {
        assert_paired(&sandbox, build, program);
    }
    let [base, head] =
        addresses(&sandbox, "--max-time 200ms --as-built --build 'gcc -g main.c part.c -o app'", "./app");
    assert!(base.iter().all_equal() && head.iter().all_equal() && base[0] != head[0]);
    assert_eq!(
        sandbox.rows("SELECT DISTINCT layout, layout_pct FROM observations, comparisons"),
        [json!([null, null])]
    );
}

#[test]
fn static_functions_of_one_name_may_change_places() {
    let helper = |owner: &str, bytes: usize| {
        format!(
            r#"__attribute__((noinline)) static void helper(void) {{ __asm__(".skip {bytes}, 0x90"); }}
               void (*{owner})(void) = helper;"#
        )
    };
    // These are not padded to 16 bytes, so they lie wherever the function before them ends.
    let small = (0..40).map(|n| format!("int small{n}(int n) {{ return n * {n} + 5; }}\n")).join("") + LIBRARY;
    let (one, other) = (helper("one", 1), helper("other", 28));
    let sandbox = project(&[("main.c", MAIN), ("part.c", &small), ("one.c", &one), ("other.c", &other)]);
    sandbox.write("main.c", MAIN.replace("base ", "head "));
    sandbox.write("one.c", helper("one", 28));
    sandbox.write("other.c", helper("other", 1));
    commit(&sandbox);
    for linker in ["bfd", "lld"] {
        let build = format!("gcc -O2 -c one.c other.c && gcc -Os -fuse-ld={linker} main.c part.c *.o -o app");
        assert_paired(&sandbox, &build, "./app");
    }
}

#[test]
fn rust_functions_have_one_address_on_both_sides() {
    let main = r#"use std::io::Write;
#[inline(never)] fn first(n: usize) -> usize { n * 7 }
#[inline(never)] fn second(n: usize) -> usize { n / 3 }
fn main() {
    let mut log = std::fs::File::options().append(true).create(true).open(std::env::var("ADDRESSES").unwrap()).unwrap();
    writeln!(log, "base {:?}", [first, second].map(|function: fn(usize) -> usize| function as usize % 4096)).unwrap();
}
"#;
    let sandbox = project(&[
        ("src/main.rs", main),
        ("Cargo.toml", "[package]\nname = \"app\"\nedition = \"2021\"\n[workspace]\n"),
    ]);
    let unused = r#"fn unused() { println!("{:?}", std::env::args()) } #[used] static KEPT: fn() = unused;"#;
    sandbox.write("src/main.rs", main.replace("base ", "head ") + unused);
    commit(&sandbox);
    assert_paired(&sandbox, "cargo build --release --offline", "target/release/app");
}

/// It spins for 100 ms, and for 5% longer if `spin` lies far into the file.
const PLACED: &str = "#include <time.h>
// more code
__attribute__((noinline)) void spin(long microseconds) {
    for (clock_t end = clock() + microseconds; clock() < end;) for (volatile int i = 0; i < 30000; i++);
}
extern char __executable_start;
int main(void) { spin((char *)spin - &__executable_start > 0x20000 ? 105000 : 100000); }
";

#[test]
fn a_build_that_orders_its_own_code_is_measured_as_built_and_a_small_change_in_moved_code_is_undecided() {
    let script = "SECTIONS { .text.own : { *main*.o(.text) } } INSERT AFTER .text;";
    let sandbox = project(&[("main.c", PLACED), ("own.ld", script)]);
    sandbox.sh(&format!("sed -i 's|// more code|{}|' main.c", UNUSED.replace("1000", "0x30000")));
    commit(&sandbox);
    let ab = |flags: &str| {
        sandbox.try_pipa(&format!(
            "ab HEAD~ HEAD -q --fail-above 1 --build 'gcc -g -c main.c && gcc main.o -T own.ld -o app' {flags} -- ./app"
        ))
    };
    let ran = ab("");
    assert_eq!(ran.status, Some(3), "{}{}", ran.stdout, ran.stderr);
    assert!(ran.stderr.contains("only moved") && ran.stderr.contains("linker script"), "{}", ran.stderr);
    assert_eq!(sandbox.rows("SELECT outcome, layout_pct FROM comparisons"), [json!(["inconclusive", null])]);
    assert_eq!(ab("--as-built").status, Some(1));
}

#[test]
fn so_is_one_whose_functions_have_no_sections() {
    let sandbox = project(&[("main.c", MAIN), ("part.c", LIBRARY)]);
    sandbox.write("main.c", format!("{UNUSED}\n{}", MAIN.replace("base ", "head ")));
    commit(&sandbox);
    addresses(&sandbox, "--max-time 200ms --build 'env -u COMPILER_PATH gcc -c *.c && gcc *.o -o app'", "./app");
    assert_eq!(sandbox.cell("SELECT count(layout) FROM observations"), 0);
}

#[test]
fn a_program_that_fails_in_another_layout_is_measured_as_built() {
    let sandbox = project(&[("main.c", "int main(void) { return 0; }")]);
    sandbox.write("main.c", format!("{UNUSED}\nint main(void) {{ return 0; }}"));
    commit(&sandbox);
    sandbox.pipa("ab HEAD~ HEAD --max-time 200ms --build 'gcc main.c -o app && cksum app >sum' -- sh -c 'cksum app | cmp - sum && ./app'");
    assert_eq!(sandbox.cell("SELECT count(layout) FROM observations"), 0);
}
