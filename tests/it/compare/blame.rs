//! The cause of a slowdown among the many edits of a commit, and its proof.

use super::ab::{BENCH, BUILD, checkout};
use crate::support::{Sandbox, json};

/// Edits of two functions are then too far apart to be one hunk.
fn spread_out(source: &str) -> String {
    let apart = "\n".repeat(8);
    source.replace("void guilty", &format!("{apart}void guilty")).replace("int main", &format!("{apart}int main"))
}

#[test]
fn a_file_that_never_ran_is_not_blamed_and_the_hunk_is_shown_as_git_shows_it() {
    let sandbox = checkout();
    let bench = BENCH.replace("SPIN(10)", "SPIN(amount())").replace("void steady", "int amount(void);\nvoid steady");
    sandbox.write("bench.c", bench);
    sandbox.write("amount.c", "int amount(void) {\n    return 10;\n}\n");
    // It is compiled too, but into another program, and names all that got slower.
    sandbox.write("check.c", "int amount = 1;\nvoid guilty(void) {}\nint main(void) { guilty(); }\n");
    sandbox.sh("git add *.c; git commit -qm split; sed -i 's/10/50/' amount.c; sed -i 's/= 1;/= 5;/; s/{}/{ amount++; }/' check.c");
    let ran = sandbox.pipa("ab HEAD . --build 'gcc -g check.c -o check; gcc -g bench.c amount.c -o bench' -- ./bench");
    let of_git = sandbox.sh("git diff amount.c | tail -n +5");
    assert_eq!(
        sandbox.rows("SELECT rank, file, line, hunk FROM comparison_causes"),
        [json!([1, "amount.c", 2, of_git.trim_end()])]
    );
    assert!(ran.stdout.contains("\n  +    return 50;"), "{}", ran.stdout);

    // The commit under uncommitted edits is not the one that got slower.
    assert_eq!(sandbox.cell("SELECT count(*) FROM benchmark_history WHERE delta_pct > 0"), 0);
    assert_eq!(sandbox.cell("SELECT head_commit FROM comparisons"), json!(null));
}

#[test]
fn time_in_a_library_is_shown_at_the_projects_line_wherever_the_library_is_installed() {
    let (sandbox, toolchain) = (checkout(), Sandbox::new());
    toolchain.write("spin.c", "void spin(int n) {\n    for (volatile long i = 0; i < n * 1000000L; i++) {}\n}\n");
    sandbox.write("bench.c", "void spin(int);\nint amount(void);\nint main(void) {\n    spin(amount());\n}\n");
    sandbox.write("amount.c", "int amount(void) {\n    return 10;\n}\n");
    sandbox.sh("git add *.c; git commit -qm library; sed -i 's/10/50/' amount.c");
    let build = format!("gcc -g bench.c amount.c {} -o bench", toolchain.path("spin.c").display());
    let said = sandbox.pipa(&format!("ab HEAD . --build '{build}' -- ./bench")).stdout;
    assert!(said.contains("bench.c:4 in main went from") && !said.contains("spin.c:2 in"), "{said}");
}

#[test]
fn confirming_undoes_the_hunk_or_else_its_file() {
    let sandbox = checkout();
    sandbox.write("bench.c", spread_out(BENCH));
    sandbox.sh("git commit -qam spread");
    let proof =
        "SELECT trim(source), evidence, undone, explained_pct BETWEEN 70 AND 130 FROM comparison_causes WHERE rank = 1";
    let slower = spread_out(BENCH).replace("SPIN(10)", "SPIN(50)");
    for (source, undone) in [
        (slower.replace("    steady();", "    steady(); (void)0;"), "hunk"),
        // Without the hunk, `main` calls a function that is not there.
        (slower.replace("guilty", "blamed"), "file"),
    ] {
        sandbox.write("bench.c", source);
        sandbox.sh("rm -f pipa.db");
        let ran = sandbox.pipa(&format!("ab HEAD . {BUILD} --confirm -- ./bench"));
        assert_eq!(sandbox.rows(proof), [json!(["SPIN(50);", "strong", undone, 1])], "{}", ran.stdout);
        assert!(
            ran.stdout.contains("confirmed as the cause") && ran.stdout.contains("% of the slowdown"),
            "{}",
            ran.stdout
        );
        assert_eq!(sandbox.cell("SELECT count(*) FROM comparisons"), 1);
    }
    assert!(sandbox.refusal("ab --base-command true --head-command true --confirm").contains("two revisions"));
}
