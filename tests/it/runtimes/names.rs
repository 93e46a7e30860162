//! Names that hold, whichever compiler or runtime made them.

use crate::support::{Sandbox, json};

#[test]
fn whatever_a_reference_demangler_reads_in_real_libraries_is_demangled() {
    let sandbox = Sandbox::new();
    sandbox.write("app.cc", "#include <algorithm>\n#include <ranges>\n#include <regex>\n#include <vector>
        template <class... T> auto sum(T... t) -> decltype((t + ...)) { return (t + ...); }
        int main() { std::vector<int> v(3); std::ranges::stable_sort(v); std::regex pattern(\"a\");
          for (int x : v | std::views::filter([]<class T>(T x) { return x; }) | std::views::reverse) return sum(x, 1L); }");
    sandbox.sh(r#"g++ -std=c++20 -c app.cc
        { llvm-nm app.o; llvm-nm -D "$(g++ -print-file-name=libstdc++.so)" "$(llvm-config --libdir)/libLLVM.so" 2>/dev/null || true; } |
          awk '$NF ~ /^_Z/ { sub(/@.*/, "", $NF); print "main;" $NF " 1" }' | sort -u >all.folded
        $PIPA ingest -q all.folded"#);
    assert!(sandbox.number("SELECT count(*) FROM functions") > 5000.0);
    let missed = sandbox.sh(r#"sqlite3 pipa.db "SELECT symbol FROM functions WHERE name GLOB '_Z*'" >left
        { llvm-cxxfilt <left; c++filt <left; } | grep -v ^_Z || true"#);
    assert_eq!(missed, "");
}

/// The symbols are Clang 22's, and the names are those of its `llvm-cxxfilt` without their `requires` clauses.
#[test]
fn concepts_modules_and_explicit_objects_are_demangled() {
    let sandbox = Sandbox::new();
    let names = [
        ("_Z1aITk5SmalliEvT_", "void a<int>(int)"),
        ("_Z1bIcQ5SmallIT_EEvS0_", "void b<char>(char)"),
        ("_Z1dITnDaLi3EEiv", "int d<3>()"),
        ("_ZNH1P2meERS_", "P::me(this P&)"),
        ("_ZW3Foo4sizev", "size@Foo()"),
        ("_Z1fITk5SmalliJcdEEvPFvT_EDpOT0_.cold", "void f<int, char, double>(void (*)(int), char&&, double&&)"),
    ];
    sandbox.write("profile", names.map(|(symbol, _)| format!("main;{symbol} 1\n")).concat());
    sandbox.pipa("ingest profile");
    for (symbol, name) in names {
        assert_eq!(sandbox.cell(&format!("SELECT name FROM functions WHERE symbol = '{symbol}'")), name);
    }
}

#[test]
fn inlined_lambdas_of_one_function_stay_apart() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "app.cc",
        "volatile long sink;
        namespace kit { template <class F> inline __attribute__((always_inline)) void call(F f) { f(); } }
        int main() {
          kit::call([] { for (int i = 0; i < 90000000; i++) sink = i; });
          kit::call([] { for (int i = 0; i < 90000000; i++) sink = -i; });
        }",
    );
    sandbox.sh("g++ -O2 -g app.cc -o app && $PIPA record -q -- ./app");
    let names =
        sandbox.rows("SELECT function FROM inline_nodes WHERE module = 'app' AND function LIKE '%lambda%' ORDER BY 1");
    let expected = [1, 2].map(|number| json!([format!("main::{{lambda()#{number}}}::operator()() const")]));
    assert_eq!(names[..2], expected);
    assert_eq!(names[2], json!(["void kit::call<main::{lambda()#1}>(main::{lambda()#1})"]));
}

#[test]
fn the_tiers_of_a_java_method_are_one_function() {
    let sandbox = Sandbox::new();
    sandbox.write("profile", "App$$Lambda$7/0x00008a.run_[0];App.work_[0] 1.5e+1\nApp$$Lambda$9/0x00009b.run_[j];App.work_[1] 20\nApp.work_[j] 30\n");
    sandbox.pipa("ingest profile");
    let functions = sandbox.rows("SELECT module, function, total_weight FROM function_nodes ORDER BY 3");
    assert_eq!(functions, [json!(["[jit]", "App$$Lambda.run", 35]), json!(["[jit]", "App.work", 65])]);
    let tiers = sandbox.rows("SELECT tier, self_weight FROM tier_costs ORDER BY 2");
    assert_eq!(tiers, [json!(["interpreted", 15]), json!(["baseline", 20]), json!(["compiled", 30])]);
}

#[test]
fn anonymous_functions_are_never_summed_and_are_matched_by_their_source() {
    let sandbox = Sandbox::new();
    let (slow, quick) = ("slow = lambda n: sum(range(n))\n", "quick = lambda text: text.upper()\n");
    sandbox.write("app.py", [slow, quick].concat());
    sandbox.write("a", "<module> (app.py:3);<lambda> (app.py:1) 900\n<module> (app.py:3);<lambda> (app.py:2) 100\n");
    sandbox.pipa("ingest a --run a");
    sandbox.write("app.py", [quick, slow].concat());
    sandbox.write("b", "<module> (app.py:3);<lambda> (app.py:2) 900\n<module> (app.py:3);<lambda> (app.py:1) 100\n");
    sandbox.pipa("ingest b --run b");
    let rows = sandbox.rows("SELECT function, base_function, head_weight, delta FROM diff('a', 'b') ORDER BY 1");
    let [first, second] = ["<lambda> [app.py#1]", "<lambda> [app.py#2]"];
    assert_eq!(rows, [json!([first, second, 100.0, 0.0]), json!([second, first, 900.0, 0.0])]);
}

#[test]
fn a_run_whose_names_were_stored_with_their_positions_compares_with_a_new_one() {
    let sandbox = Sandbox::new();
    // Format 1 took each frame's text for its name.
    sandbox.write("old", "main;spread_3 600\nmain;spread_4 400\n");
    sandbox.write("new", "main;spread (app.py:13) 600\nmain;spread (app.py:14) 400\n");
    sandbox.sh(r#"$PIPA ingest -q old --run old
        for line in 3 4; do sqlite3 pipa.db "UPDATE _strings SET text = 'spread (app.py:$line)' WHERE text = 'spread_$line'"; done
        $PIPA ingest -q new --run new"#);
    assert_eq!(sandbox.number("SELECT count(*) FROM function_nodes WHERE function LIKE 'spread (app.py:_)'"), 2.0);
    assert_eq!(
        sandbox.rows("SELECT function, base_weight, head_weight FROM diff('old', 'new')"),
        [json!(["spread", 1000.0, 1000.0])]
    );
}

#[test]
fn cpu_time_under_two_names_is_one_event() {
    let sandbox = Sandbox::new();
    for (run, event, period) in [("a", "cpu-clock", 1000), ("b", "task-clock", 3000)] {
        sandbox.write(
            run,
            (1..=50).map(|at| format!("app 1 {at}.000000: {period} {event}: 401000 work (/app)\n")).collect::<String>(),
        );
        sandbox.pipa(&format!("ingest {run} --run {run} --label all=yes"));
    }
    assert_eq!(sandbox.objects("diff a b")[0]["delta"], 100_000);
    assert_eq!(sandbox.objects("top all=yes")[0]["self_weight"], 100_000.0);
    assert_eq!(sandbox.objects("query function-delta -p base=a -p head=b")[0]["delta"], 100_000.0);
    assert_eq!(sandbox.objects("set intersect a b").len(), 1);
    assert_eq!(sandbox.objects("history work").len(), 2);
    sandbox.pipa("merge a b --run sum");
    assert_eq!(sandbox.number("SELECT weight FROM events WHERE run = 'sum'"), 200_000.0);
}

#[test]
fn samples_without_a_stack_do_not_keep_lines_from_being_followed() {
    let sandbox = Sandbox::new();
    // Which of a run's two unknown modules sorts first depends on the file's content.
    for line in 1..=6 {
        sandbox.write("app.py", "# Note.\n".repeat(line - 1) + "work()\n");
        sandbox.write("profile", format!("main (app.py:{line}) 900\n 2\n"));
        sandbox.pipa(&format!("ingest profile --run {line}"));
        let lines = format!("SELECT base_line, head_line FROM diff('1', '{line}', 'line') WHERE function = 'main'");
        assert_eq!(sandbox.rows(&lines), [json!([1, line])]);
    }
}
