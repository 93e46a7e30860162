//! Builds share what is equal, and no run can tell.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

const BUILDS: usize = 4;
const FUNCTIONS: usize = 40;

/// Each build moves the code, the data and the lines of the one before, and edits one function.
fn source(build: usize) -> String {
    let padding =
        (0..build).map(|n| format!("volatile long pad{n}[99] = {{1}};\nlong grown{n}(void) {{ return pad{n}[3]; }}\n"));
    let functions = (0..FUNCTIONS).map(|n| {
        let steps = (0..12).map(|step| format!("    if (x & {}) total += mix(x, {step}) + atol(name);\n", 1 << step));
        let factor = if n == build { 77 } else { n };
        format!("long work{n}(long x) {{\n{}    return total * {factor};\n}}\n", steps.format(""))
    });
    format!(
        "#include <stdlib.h>\nstatic inline long mix(long a, long b) {{ return a * 31 ^ b; }}\n{}long total = 1; char name[8];\n{}int main(void) {{}}\n",
        padding.format(""),
        functions.format("")
    )
}

/// `BUILD-0.data` samples the even functions of `BUILD/app`, and `BUILD-1.data` all, but most of them hardly.
fn builds() -> Sandbox {
    let sandbox = Sandbox::new();
    for build in 0..BUILDS {
        sandbox.write(&format!("{build}/app.c"), source(build));
        sandbox.sh(&format!("cd {build} && gcc -g -O1 app.c -o app"));
        let mut recording = Recording::new(&sandbox);
        let app = recording.load(&format!("{build}/app"));
        let mapped = recording.file.clone();
        for run in 0..2 {
            recording.file = mapped.clone();
            for n in (0..FUNCTIONS).filter(|n| run == 1 || n % 2 == 0) {
                let weight = if run == 0 || n < 6 { 100_000 } else { 1 };
                recording.file.sample(&[app.find(&format!("work{n}"), &["call"]).0], weight);
            }
            recording.save(&format!("{build}-{run}.data"));
        }
    }
    sandbox
}

fn of_run(sandbox: &Sandbox, database: &str, run: &str) -> Vec<String> {
    let mark = format!(" [Text({run:?})");
    dump(sandbox, database).into_iter().filter(|row| row.contains(&mark)).collect()
}

#[test]
fn a_runs_rows_are_the_same_alone_as_after_any_other_builds_and_removals() {
    let sandbox = builds();
    let names = (0..BUILDS).cartesian_product(0..2).map(|(build, run)| format!("{build}-{run}")).collect_vec();
    let alone = names.iter().map(|name| {
        sandbox.pipa(&format!("--db {name}.db ingest {name}.data --run {name}"));
        of_run(&sandbox, &format!("{name}.db"), name)
    });
    let alone = alone.collect_vec();
    assert!(alone.iter().all(|rows| rows.iter().filter(|row| row.starts_with("epm")).count() > 300));
    let config = Config { cases: 6, rng_seed: RngSeed::Fixed(14), failure_persistence: None, ..Config::default() };
    proptest!(config, |(steps in prop::collection::vec(0..names.len(), 6..14))| {
        sandbox.sh("rm -f pipa.db");
        let mut stored = std::collections::BTreeSet::new();
        for step in steps {
            let name = &names[step];
            let is_new = stored.insert(step) || !stored.remove(&step);
            sandbox.pipa(&if is_new { format!("ingest {name}.data --run {name}") } else { format!("rm {name}") });
        }
        sandbox.pipa("check");
        stored.into_iter().for_each(|at| assert_same(&of_run(&sandbox, "pipa.db", &names[at]), &alone[at]));
    });
}

#[test]
fn shared_code_reads_as_objdump_shows_each_build_and_is_stored_once() {
    let sandbox = builds();
    let listed = || {
        let sql = "SELECT (SELECT count(*) FROM _listed_instructions), count(*) FROM _listed_lines";
        sandbox
            .sh(&format!("sqlite3 pipa.db '{sql}'"))
            .trim()
            .split('|')
            .map(|it| it.parse::<usize>().unwrap())
            .collect_vec()
    };
    sandbox.pipa("ingest 0-0.data --run 0");
    let first = listed();
    for build in 1..BUILDS {
        sandbox.pipa(&format!("ingest {build}-0.data --run {build}"));
        let calls = sandbox.sh(&format!(
            "sqlite3 pipa.db \"SELECT printf('%x %x %s', address, target, operands), target_name FROM instructions
             JOIN run_modules USING (build_id) WHERE run = '{build}' AND function = 'work4' AND target NOTNULL ORDER BY address\""
        ));
        let listing = sandbox
            .sh(&format!("objdump -d --no-show-raw-insn --disassemble=work4 {build}/app | grep -E '(call|j[a-z]+) '"));
        let expected = listing.lines().map(|line| {
            let (address, mnemonic, target, _) = line.split_whitespace().collect_tuple().unwrap();
            let name = if mnemonic == "call" { "strtol@plt" } else { "" };
            format!("{} {target} 0x{target}|{name}\n", address.trim_end_matches(':'))
        });
        assert_eq!(calls, expected.collect::<String>());
        let line = source(build).lines().position(|line| line.contains("total * 6;")).unwrap() + 1;
        let sql = format!("SELECT DISTINCT line FROM epm WHERE run = '{build}' AND source LIKE '%total * 6;'");
        assert_eq!(sandbox.cell(&sql), line);
    }
    assert!(listed().iter().zip(&first).all(|(all, first)| *all < first * 3 / 2), "{:?} {first:?}", listed());
}

#[test]
fn a_folded_run_with_the_same_stacks_adds_no_names_and_outlives_the_first() {
    let sandbox = Sandbox::new();
    let stacks = |factor: usize| (0..50).map(|n| format!("main;f{n};g{} {}\n", n % 7, n * factor + 1)).collect_vec();
    let private_rows = || sandbox.sh("sqlite3 pipa.db 'SELECT count(*) FROM _links; SELECT count(*) FROM _locations'");
    ingest_folded(&sandbox, "first", &stacks(1).concat());
    let before = private_rows();
    ingest_folded(&sandbox, "second", &stacks(2).into_iter().rev().join(""));
    assert_eq!(private_rows(), before);
    sandbox.sh("$PIPA symbolize; $PIPA check; $PIPA rm first; $PIPA check");
    let exported = sandbox.pipa("export second --format folded").stdout;
    assert_eq!(exported.split_inclusive('\n').sorted().collect_vec(), stacks(2).iter().sorted().collect_vec());
}

#[test]
fn an_edit_to_a_large_file_adds_only_a_part_of_it() {
    let sandbox = Sandbox::new();
    let mut sizes = Vec::new();
    for factor in [3, 5] {
        let filler = (0..60_000_u64).map(|n| format!("// {:x}\n", n.wrapping_mul(0x9e37_79b9_7f4a_7c15))).join("");
        sandbox.write("app.c", format!("int main(int n, char **words) {{ return n * {factor}; }}\n{filler}"));
        sandbox.sh("gcc -g app.c -o app");
        let mut recording = Recording::new(&sandbox);
        let app = recording.load("app");
        recording.file.sample(&[app.at("main")], 1);
        recording.save("perf.data");
        sandbox.pipa(&format!("ingest --run times{factor}"));
        sizes.push(bytes(&sandbox, "pipa.db").len());
    }
    assert!(sizes[1] - sizes[0] < 120_000, "{sizes:?}");
    sandbox.sh("rm app app.c; $PIPA rm times3; $PIPA check");
    assert!(sandbox.pipa("annotate main").stdout.contains("n * 5"));
}
