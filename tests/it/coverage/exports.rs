//! Exports, as the tools that read them see them.

use super::*;

#[test]
fn gcda_files_come_back_as_they_went_in() {
    for compile in ["gcc -fprofile-generate -ftest-coverage", "clang --coverage"] {
        let sandbox = built(compile);
        record(&sandbox, "a", "30 7");
        sandbox.sh("$PIPA export a --format gcda -o out; diff -r a out
            $PIPA export a --format gcda -o out.zip; unzip -q out.zip -d unzipped; diff -r a unzipped");
    }
}

#[test]
fn the_compiler_optimises_by_a_merged_profile() {
    let sandbox = built("gcc -O2 -fprofile-generate -ftest-coverage");
    record(&sandbox, "a", "3000 77");
    record(&sandbox, "b", "60 2");
    let remarks = sandbox.sh("$PIPA merge a b --weights 2,3 --run m; $PIPA export m --format gcda -o .
        use='gcc -O2 -fprofile-use -Werror -Werror=missing-profile -fopt-info-all -c'
        $use main.c 2>&1; $use sub/divide.c -o sub/divide.o 2>&1");
    assert!(remarks.contains("div/mod by constant 77"), "{remarks}");
}

#[test]
fn a_gcno_in_the_target_folder_is_left_alone() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.write("out/main.gcno", "of a later build");
    sandbox.pipa("export a --format gcda -o out");
    assert_eq!(sandbox.read("out/main.gcno"), "of a later build");
}

#[test]
fn a_tracefile_equals_lcovs_own_and_genhtml_takes_it() {
    let sandbox = built("gcc --coverage");
    record(&sandbox, "a", "30 7");
    sandbox.sh("$PIPA export a --format lcov -o ours.info; genhtml -q --branch-coverage ours.info -o html
        lcov -q --rc lcov_branch_coverage=1 --capture --directory a -o theirs.info");
    let entries = |name: &str| sandbox.sh(&format!("grep -E '^(SF|FNDA|BRDA|DA):' {name} | sort"));
    assert_eq!(entries("ours.info"), entries("theirs.info"));
    assert!(sandbox.read("html/index.html").contains("80.0"));
}

#[test]
fn a_sampled_run_has_no_counts_to_export() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'main;work 3' > stacks.folded; $PIPA ingest stacks.folded --run s");
    for format in ["gcda", "lcov"] {
        assert!(sandbox.refusal(&format!("export s --format {format} -o out")).contains("no execution counts"));
        assert!(!sandbox.path("out").exists());
    }
}
