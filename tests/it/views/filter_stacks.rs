//! The filters on stacks, and that every command sees what the filters leave.

use super::{columns, demo, folded, line_with};
use crate::support::{Sandbox, json};

fn stacks(sandbox: &Sandbox, filters: &str) -> String {
    sandbox.pipa(&format!("export --format folded {filters}")).stdout
}

#[test]
fn focus_keeps_whole_stacks_through_a_function_inlined_or_not() {
    let (sandbox, _) = demo::recorded();
    let through_middle = "main;middle 10000\nmain;middle;leaf 20000\nmain;middle;leaf;mix_[i] 60000\n";
    assert_eq!(stacks(&sandbox, "--focus idd"), through_middle);
    assert_eq!(stacks(&sandbox, "--focus '^mix$'"), "main;middle;leaf;mix_[i] 60000\n");
    assert_eq!(stacks(&sandbox, "--focus mix --remove-method 'mix|middle'"), "main;leaf 60000\n");
    assert!(sandbox.refusal("top --focus midle").contains("did you mean middle?"));
}

#[test]
fn a_removed_frame_bills_its_caller() {
    let (sandbox, build) = demo::recorded();
    sandbox.sh("rm -r old");
    let without_mix = "main;leaf 10000\nmain;middle 10000\nmain;middle;leaf 80000\n";
    assert_eq!(stacks(&sandbox, "--remove-method mix"), without_mix);
    let lines = columns(&sandbox, "top --by line -n 1 --remove-method mix", &["line", "self_samples"]);
    assert_eq!(lines, json!([[build.line("ADD"), 90]]));

    let outer = "--remove-method leaf --remove-method mix";
    assert_eq!(stacks(&sandbox, outer), "main 10000\nmain;middle 90000\n");
    let instructions = sandbox.objects(&format!("annotate middle {outer}"));
    let calls: Vec<_> = instructions.iter().filter(|row| row["mnemonic"] == "call").collect();
    assert_eq!((calls.len(), &calls[0]["samples"]), (1, &json!(80)));

    let without_host = "main 10000\nmain;middle 30000\nmain;middle;mix 60000\n";
    assert_eq!(stacks(&sandbox, "--remove-method leaf"), without_host, "what was inlined there stays");
}

#[test]
fn removal_joins_the_calls_around_it_and_drops_empty_stacks() {
    let sandbox = folded(&[("a", "main;wrap;f;wrap;f 10\nmain;f(int) 5\nwrap;wrap 7\n")]);
    assert_eq!(stacks(&sandbox, "--remove-method wrap"), "main;f(int) 5\nmain;f;f 10\n");
    assert_eq!(stacks(&sandbox, "--focus 'f(int)'"), "main;f(int) 5\n", "a name matches itself");
    let costs = columns(&sandbox, "top --remove-method wrap", &["function", "self_weight", "total_weight"]);
    assert_eq!(costs, json!([["f", 10, 10], ["f(int)", 5, 5], ["main", 0, 15]]));
}

#[test]
fn a_pattern_also_sees_a_name_without_its_return_type() {
    let sandbox = folded(&[("a", "main;rank(std::string);void std::sort<int>(int*) 10\n")]);
    assert_eq!(stacks(&sandbox, "--remove-method ^std::"), "main;rank(std::string) 10\n");
}

#[test]
fn a_filter_that_passes_everything_changes_no_view() {
    let sandbox = demo::recorded_twice();
    for command in ["top --by line", "callgraph", "annotate leaf --base before", "diff before after --by instruction"] {
        assert_eq!(sandbox.objects(&format!("{command} --focus main")), sandbox.objects(command), "{command}");
    }
}

#[test]
fn every_view_names_the_filters_and_the_file_stays_as_it_was() {
    let sandbox = demo::recorded_twice();
    let stored = std::fs::read(sandbox.path("pipa.db")).unwrap();
    let shown = |command: &str| sandbox.pipa(&format!("{command} --comm worker --remove-method main"));
    let words = "--include-thread-name worker --remove-method main";
    for command in ["top", "callgraph", "annotate centre", "diff before after", "report --base before -o -"] {
        assert!(shown(command).stdout.contains(words), "{command}");
    }
    for command in ["top", "callgraph", "annotate centre --base before", "diff before after"] {
        assert!(shown(&format!("{command} --format csv")).stderr.contains(words), "{command}");
    }
    let flames = shown("flamegraph").stdout;
    assert!(flames.contains(words) && flames.contains("centre (") && !flames.contains("leaf ("));
    assert!(line_with(&shown("top").stdout, "centre").starts_with("100.00% 100.00% 10.0 k 10"));
    assert!(stored == std::fs::read(sandbox.path("pipa.db")).unwrap());
}

#[test]
fn both_sides_of_a_diff_are_filtered_and_the_gate_stays_shut_on_nothing() {
    let sandbox = demo::recorded_twice();
    let gate = |filters: &str| sandbox.try_pipa(&format!("diff before after --fail-above 2 {filters}")).status;
    assert_eq!([gate(""), gate("--focus mix"), gate("--tid 101")], [Some(1), Some(1), Some(0)]);
    assert_eq!([gate("--focus absent"), gate("--tid 101 -e instructions")], [Some(2), Some(2)]);
    let rows = columns(&sandbox, "diff before after --focus mix", &["function", "base_weight", "head_weight"]);
    assert_eq!(rows, json!([["leaf", 60_000, 260_000]]));
    assert!(sandbox.pipa("diff before after --focus centre").stderr.contains("leave no samples of run before"));
}

#[test]
fn own_bills_libraries_to_the_projects_line_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let source = "#include <algorithm>\n#include <cstdlib>\n#include <vector>\nint main() {\n  std::vector<long> all(400000);\n  \
                  for (long &one : all) one = random();\n  std::sort(all.begin(), all.end());\n}\n";
    sandbox.write("app.cc", source);
    sandbox.sh("g++ -O1 -g app.cc -o app && $PIPA record -q -- ./app");
    let lines = |flags: &str| sandbox.objects(&format!("top --by line {flags}"));
    let (all, own) = (lines(""), lines("--own"));
    let in_library =
        |row: &crate::support::Value| row["file"].as_str().is_some_and(|file| file.contains("/include/c++/"));
    assert!(all.iter().any(in_library) && !own.iter().any(in_library), "{own:?}");
    let sorting = own.iter().find(|row| row["line"] == 7 && row["function"] == "main");
    assert!(sorting.is_some_and(|row| row["self_samples"].as_i64() > Some(5)), "{own:?}");
    let samples =
        |rows: &[crate::support::Value]| rows.iter().map(|row| row["self_samples"].as_i64().unwrap()).sum::<i64>();
    assert_eq!(samples(&own), samples(&all));
}
