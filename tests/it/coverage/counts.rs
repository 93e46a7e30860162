//! What an ingest stores, against each compiler's own gcov.

use std::collections::BTreeMap;

use super::*;
use crate::support::{RECORD, json, shared};

const IMAGE_ROUND_TRIP: &str = r#"
#include <stdlib.h>
#include <stb/stb_image.h>
#include <stb/stb_image_write.h>
int main(void) {
  static unsigned char pixels[64 * 48 * 3];
  for (int i = 0; i < sizeof pixels; i++) pixels[i] = i * i / 97;
  stbi_write_png("x.png", 64, 48, 3, pixels, 0);
  stbi_write_jpg("x.jpg", 64, 48, 3, pixels, 80);
  stbi_write_bmp("x.bmp", 64, 48, 3, pixels);
  stbi_write_tga("x.tga", 64, 48, 3, pixels);
  const char *names[] = {"x.png", "x.jpg", "x.bmp", "x.tga", "main.c"};
  for (int i = 0, w, h, n; i < 5; i++) free(stbi_load(names[i], &w, &h, &n, i));
  exit(0);
}"#;

const TEMPLATES: &str = r#"
#include <map>
#include <stdexcept>
#include <string>
#include <vector>
#include "twice.h"
struct Holder { std::string text; std::vector<int> numbers; };
int other(int);
static int risky(int x) { if (x % 5 == 0) throw std::runtime_error("five"); return x; }
int main() {
  std::map<int, Holder> holders;
  for (int i = 0; i < 40; i++) { for (int j = 0; j < i; j++) if (j & 1) holders[j].numbers.push_back(twice(i)); }
  auto a = [](int x) { return x + 1; }; auto b = [](int x) { return x + 2; };
  for (int i = 0; i < 11; i++) try { risky(a(i) + b(other(i))); } catch (const std::exception &) { twice(0.5); }
}"#;

/// The inlined function has code on line 3 of its header, and is called on line 3.
const JUMPS: &str = r#"#include "bump.h"
int step(int x) { if (x > 1) total++;
  total *= 3; x = bump(x); if (x & 1) total--;
  return x; }
#include <setjmp.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>
jmp_buf back;
void leave(int i) { if (i % 2) longjmp(back, 1); }
int main(void) {
  for (volatile int i = 0; i < 9; i++) { step(i);
    if (!setjmp(back)) leave(i);
    else total++; }
  if (!fork()) { total++; exit(0); }
  wait(0);
  static void *targets[] = {&&again, &&done}; int k = 0; again: k++; goto *targets[k > 5]; done:
  return 0;
}"#;
const BUMP: &str = "volatile int total;
static inline __attribute__((always_inline)) int bump(int x) {
  total += x; return total; }";

#[test]
fn lines_equal_gcovs_for_every_compiler_in_the_corpus() {
    let Some(corpus) = shared("corpus/gcov") else { return };
    let sandbox = Sandbox::new();
    for compiler in (7..=16).map(|major| format!("gcc-{major}")).chain(["clang-14".to_owned()]) {
        let folder = corpus.join(&compiler);
        sandbox.pipa(&format!("ingest {} --run {compiler} --source-dir {}", folder.display(), corpus.display()));
        let report = std::fs::read_to_string(folder.join("v.c.gcov")).unwrap();
        assert_same_lines(&stored_lines(&sandbox, &compiler), &annotated_lines(&report));
        let runs = sandbox.cell(&format!("SELECT program_runs FROM coverage_objects WHERE run = '{compiler}'"));
        assert!(report.contains(&format!("Runs:{runs}\n")), "{compiler}");
    }
    assert_eq!(
        sandbox.rows("SELECT DISTINCT source FROM coverage_lines WHERE line = 15"),
        [json!(["  unsigned s = 0;"])]
    );
    assert_eq!(sandbox.rows("SELECT * FROM diagnostics"), [] as [Value; 0]);
    // Six copies of 16 bytes, in each of the three layouts that GCC has had for the commonest values.
    let sql = "SELECT run, count, total FROM coverage_values WHERE function = 'copy' AND value = 16 AND kind IN ('single', 'topn')";
    let rows = sandbox.rows(sql);
    assert_eq!(rows.len(), 10);
    assert!(rows.iter().all(|row| row[1] == 6 && row[2] == 6), "{rows:?}");
}

fn image_library(compile: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", IMAGE_ROUND_TRIP);
    sandbox.write("read.c", "#define STBI_NO_SIMD\n#define STB_IMAGE_IMPLEMENTATION\n#include <stb/stb_image.h>\n");
    sandbox.write("write.c", "#define STB_IMAGE_WRITE_IMPLEMENTATION\n#include <stb/stb_image_write.h>\n");
    sandbox.sh(&format!(
        "{compile} --coverage -c *.c; {compile} --coverage *.o -lm -o app; ./app; $PIPA ingest . --run r"
    ));
    sandbox
}

fn assert_same_calls(sandbox: &Sandbox) {
    let mut expected: BTreeMap<String, i64> = BTreeMap::new();
    for function in gcov_files(sandbox, ".").iter().flat_map(|file| file["functions"].as_array().unwrap()) {
        expected.insert(function["name"].as_str().unwrap().to_owned(), function["execution_count"].as_i64().unwrap());
    }
    let rows = sandbox.rows("SELECT symbol, calls FROM coverage_functions");
    let found = rows.iter().map(|row| (row[0].as_str().unwrap().to_owned(), row[1].as_i64().unwrap()));
    assert_eq!(found.collect::<BTreeMap<_, _>>(), expected);
}

#[test]
fn a_real_library_equals_gcov() {
    for compile in ["gcc -O0", "gcc -O2"] {
        let sandbox = image_library(compile);
        let expected = gcov_lines(&sandbox, ".");
        assert!(expected.len() > 3000, "{}", expected.len());
        assert_same_lines(&stored_lines(&sandbox, "r"), &expected);
        assert_same_calls(&sandbox);
        assert_eq!(sandbox.cell("SELECT sum(line_executions) FROM coverage_functions"), expected.values().sum::<i64>());
    }
}

#[test]
fn a_real_library_built_by_clang_equals_llvm_cov() {
    let sandbox = image_library("clang");
    let mut expected = annotated_lines(&sandbox.sh("llvm-cov gcov --stdout *.gcda"));
    // clang 14 miscounts the flag's test, and llvm-cov then credits the line below it. The flag is never set.
    let header = std::fs::read_to_string("/usr/include/stb/stb_image.h").unwrap();
    let test = header.lines().position(|line| line.contains("if (stbi__vertically_flip_on_load)")).unwrap() as i64 + 1;
    if expected.insert(("stb_image.h".to_owned(), test + 1), 0) != Some(0) {
        let message = sandbox.cell("SELECT message FROM diagnostics WHERE kind = 'malformed_record'");
        assert!(message.as_str().unwrap().contains("stbi__load_and_postprocess_8bit contradict"), "{message}");
    }
    assert_same_lines(&stored_lines(&sandbox, "r"), &expected);
}

#[test]
fn templates_lambdas_and_exceptions_equal_gcov() {
    for level in ["-O0", "-O2"] {
        let sandbox = Sandbox::new();
        sandbox.write("main.cc", TEMPLATES);
        sandbox.write("twice.h", "template <class T> __attribute__((noinline)) T twice(T x) {\n  return x + x;\n}\n");
        sandbox.write("sub/other.cc", "#include \"../twice.h\"\nint other(int x) { return twice(x); }\n");
        sandbox.sh(&format!("g++ {level} --coverage main.cc sub/other.cc -o app; ./app; $PIPA ingest . --run r"));
        assert_same_lines(&stored_lines(&sandbox, "r"), &gcov_lines(&sandbox, "."));
        let twice = sandbox
            .rows("SELECT function, calls FROM coverage_functions WHERE file LIKE '%/twice.h' ORDER BY calls DESC");
        let name = twice[0][0].as_str().unwrap();
        assert!(name.contains("twice<int>(int)") && twice[0][1] == 380 + 11, "{twice:?}");
        assert_eq!(sandbox.cell("SELECT count(*) FROM coverage_files WHERE file LIKE '%twice.h'"), 1);
    }
}

#[test]
fn longjmp_fork_and_computed_goto_equal_gcov() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", JUMPS);
    sandbox.write("bump.h", BUMP);
    sandbox.sh("gcc --coverage main.c -o app; ./app; $PIPA ingest . --run r");
    assert_same_lines(&stored_lines(&sandbox, "r"), &gcov_lines(&sandbox, "."));
    assert_eq!(sandbox.cell("SELECT count(*) FROM diagnostics"), 0);
}

#[test]
fn thousands_of_loops_on_one_line_are_counted() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", format!("int main(void) {{ int i;\n{}\n}}", "for (i = 0; i < 3; i++);".repeat(5000)));
    sandbox.sh("gcc --coverage main.c -o app; ./app; $PIPA ingest . --run r");
    assert_eq!(stored_lines(&sandbox, "r")[&("main.c".to_owned(), 2)], 1 + 3 * 5000);
}

#[test]
fn functions_arcs_and_values_are_those_of_the_program() {
    let sandbox = built("gcc -fprofile-generate -ftest-coverage");
    record(&sandbox, "a", "30 7");
    assert_eq!(
        sandbox
            .rows("SELECT function, start_line, end_line, calls, line_executions FROM coverage_functions ORDER BY 1"),
        [json!(["divide", 1, 3, 20, 40]), json!(["main", 3, 9, 1, 65]), json!(["never", 4, 6, 0, 0])]
    );
    let line = sandbox.rows("SELECT file, source, count, function FROM coverage_lines WHERE line = 2");
    assert_eq!(line, [json!([sandbox.path("sub/divide.c"), "  return x / d;", 20, "divide"])]);
    let forks = "SELECT line, min(count), max(count) FROM coverage_arcs WHERE NOT fake
        GROUP BY function, from_block HAVING count(*) = 2 ORDER BY line";
    assert_eq!(sandbox.rows(forks), [json!([6, 1, 30]), json!([7, 10, 20])]);
    let divisor = "SELECT value, count, total FROM coverage_values WHERE function = 'divide' AND kind = 'topn'";
    assert_eq!(sandbox.rows(divisor), [json!([7, 20, 20])]);
}

#[test]
fn a_zip_a_lone_file_and_a_moved_gcda_give_the_folders_lines() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.sh(
        "zip -qr a.zip a; cp -r a moved; mkdir moved/out; mv moved/sub/divide.gcda 'moved/out/#src#sub#divide.gcda'",
    );
    let mut expected = gcov_lines(&sandbox, "a");
    for input in ["a.zip", "moved", "a/main.gcda", "a/main.gcno"] {
        expected.retain(|(file, _), _| file == "main.c" || !input.contains("main"));
        sandbox.pipa(&format!("ingest {input} --run r --replace"));
        assert_same_lines(&stored_lines(&sandbox, "r"), &expected);
    }
}

#[test]
fn an_object_that_never_ran_has_lines_at_zero() {
    let sandbox = built("gcc --coverage");
    sandbox.pipa("ingest . --run r --no-source");
    assert_eq!(sandbox.rows("SELECT count(*), sum(count), count(source) FROM coverage_lines"), [json!([10, 0, 0])]);
    assert_eq!(sandbox.cell("SELECT sum(has_counts) FROM coverage_objects"), 0);
}

#[test]
fn missing_and_edited_sources_are_reported() {
    let sandbox = built("gcc --coverage");
    sandbox.sh("./app 3 1; rm main.c; touch -d tomorrow sub/divide.c; $PIPA ingest .");
    let found = sandbox.rows("SELECT kind, count FROM diagnostics ORDER BY kind");
    assert_eq!(found, [json!(["no_source", 1]), json!(["source_newer", 1])]);
}

#[test]
fn runs_survive_a_copy_and_the_removal_of_others() {
    let sandbox = built("gcc -fprofile-generate -ftest-coverage");
    record(&sandbox, "a", "30 7");
    record(&sandbox, "b", "5 2");
    let relations = ["objects", "files", "functions", "lines", "arcs", "values"];
    let rows = || {
        relations
            .map(|name| sandbox.rows(&format!("SELECT * FROM coverage_{name} WHERE run = 'b' ORDER BY 2, 3, 4, 5")))
    };
    let before = rows();
    sandbox.sh("rm main.c sub/divide.c; mv pipa.db old.db; $PIPA ingest old.db; $PIPA rm a; $PIPA check");
    assert_eq!(rows(), before);
    sandbox.pipa("rm b");
    let left = sandbox.sh("sqlite3 pipa.db .dump");
    assert!(!left.contains("INSERT INTO _coverage") && !left.contains("INSERT INTO _texts"), "{left}");
}

#[test]
fn time_per_execution_divides_sampled_weight_by_counts() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "counted", "90000000 7");
    sandbox.sh(&format!(
        "mkdir other; cp -r main.c sub other; cd other; gcc -g main.c sub/divide.c -o app
         {RECORD} --buildid-mmap -o perf.data ./app 90000000 7; $PIPA --db ../pipa.db ingest --run sampled"
    ));
    let weight = sandbox.number("SELECT sum(self_weight) FROM line_costs WHERE function = 'main' AND line = 7");
    let engines: &[&str] = if cfg!(feature = "datafusion") { &["sqlite", "datafusion"] } else { &["sqlite"] };
    for engine in engines {
        let query = format!("query time-per-execution --param run=sampled --param coverage=counted --engine {engine}");
        let rows = sandbox.objects(&query);
        let body = rows.iter().find(|row| row["line"] == 7).unwrap();
        assert_eq!(body["executions"], 90_000_000);
        assert!((body["weight_per_execution"].as_f64().unwrap() * 9e7 / weight - 1.0).abs() < 1e-9, "{body}");
    }
}
