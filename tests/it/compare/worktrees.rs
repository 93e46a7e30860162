//! Each side of `ab` runs the files of its own revision, built afresh where anything changed, and the user's files stay as they are.

use super::fixture::repository;
use crate::support::{Sandbox, json};

/// `seen SCRIPT [FLAGS]` prints what a script printed on the two sides of `ab HEAD .`, in the folder `app`.
const PRELUDE: &str = r#"cd app
seen() { rm -f ~/seen; $PIPA ab HEAD . --db ~/pipa.db -q --max-time 1ms "${@:2}" -- sh -c "($1) >> ~/seen" >&2; sort -u ~/seen | xargs; }
commit() { git add -A; git commit -qm next; }
"#;

/// A repository in the folder `app`, after `setup` has run in it.
fn project(setup: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    repository(&sandbox, 1);
    sandbox.sh(
        "mkdir app; mv .git app; git config --global user.name test; git config --global user.email test@example.com",
    );
    run(&sandbox, setup);
    sandbox
}

fn run(sandbox: &Sandbox, script: &str) -> String {
    sandbox.sh(&format!("{PRELUDE}{script}"))
}

#[test]
fn a_path_may_change_its_type_and_no_link_is_followed() {
    let sandbox = project(
        "mkdir ~/outside was-folder; echo outside > ~/outside/file; echo folder > was-folder/file; echo file > was-file
         ln -s ~/outside was-link; commit
         rm -r was-*; mkdir was-link was-file; echo one > was-link/file; echo two > was-file/file; ln -s ~/outside was-folder
         touch -d yesterday .git/index",
    );
    let state = || run(&sandbox, "find .git ~/outside -type f -printf '%p %s %T@\\n' | sort");
    let before = state();
    let seen =
        run(&sandbox, "seen 'for p in was-*; do stat -c %n:%F $p; done | tr \" \" - | paste -sd,; cat was-link/file'");
    let (base, head) = (
        "was-file:regular-file,was-folder:directory,was-link:symbolic-link",
        "was-file:directory,was-folder:symbolic-link,was-link:directory",
    );
    assert_eq!(seen, format!("one outside {head} {base}\n"));
    assert_eq!(state(), before);
}

#[test]
fn a_tree_with_only_new_files_is_of_no_commit() {
    let sandbox = project("echo old > file; commit; echo new > added");
    assert_eq!(run(&sandbox, "seen 'cat added || echo absent'"), "absent new\n");
    assert_eq!(sandbox.rows("SELECT base_commit NOTNULL, head_commit FROM comparisons"), [json!([1, null])]);
    assert_eq!(sandbox.cell("SELECT count(*) FROM run_labels WHERE key = 'dirty'"), 1);

    run(
        &sandbox,
        "$PIPA record --db ~/pipa.db --run clean -- true; touch added.c; $PIPA record --db ~/pipa.db --run dirty -- true",
    );
    assert_eq!(sandbox.cell("SELECT run FROM run_labels WHERE key = 'dirty' AND run IN ('clean', 'dirty')"), "dirty");
}

#[test]
fn the_users_own_stale_build_is_not_measured() {
    let sandbox = project(
        "echo old > source; printf 'out: source\\n\\tcp source out\\n' > Makefile; commit
         echo new > source; echo stale > out; mkdir b; touch b/CMakeCache.txt b/program",
    );
    assert_eq!(run(&sandbox, "seen 'cat out; ls b 2>/dev/null; true' --build make"), "new old\n");
}

#[test]
fn a_build_is_reused_only_while_its_variables_tools_and_files_are_the_same() {
    let sandbox =
        project("echo 1 > file; commit; mkdir ~/bin; echo 'echo first' > ~/bin/compiler; chmod +x ~/bin/compiler");
    let seen = run(
        &sandbox,
        r#"export PATH=~/bin:/usr/bin:/bin; built() { seen 'cat out' --build 'echo >> ~/builds; echo $(compiler)$ANY > out'; }
         built; built; wc -l < ~/builds
         export ANY=-variable; built
         echo 'echo second' > ~/bin/compiler; built"#,
    );
    assert_eq!(seen, "first\nfirst\n2\nfirst-variable\nsecond-variable\n");
    assert_eq!(run(&sandbox, "seen 'stat -c %a file' >&2; chmod 700 file; seen 'stat -c %a file'"), "644 700\n");
}

#[test]
fn what_earlier_runs_left_is_gone_even_from_read_only_folders() {
    let sandbox = project("echo > tracked; commit");
    let script = "seen 'ls -d kept 2>/dev/null || echo fresh; mkdir -p kept/inner; chmod a-w kept'";
    assert_eq!(run(&sandbox, &format!("{script}; {script}")), "fresh kept\nfresh kept\n");
    let fewest_lines = "seen 'wc -l < tracked; echo >> tracked' | cut -d' ' -f1";
    assert_eq!(run(&sandbox, &format!("{fewest_lines}; {fewest_lines}")), "1\n1\n");
}

#[test]
fn submodules_are_copied_as_they_are_even_after_a_move() {
    let sandbox = project(
        "git init -q ~/lib; (cd ~/lib; echo old > value; echo gone > removed; commit)
         git -c protocol.file.allow=always submodule -q add ~/lib lib; git config -f .gitmodules submodule.lib.ignore all; commit
         git mv lib moved; cd moved; git rm -q removed; git commit -qm removed; echo new > value; echo added > added",
    );
    assert_eq!(
        run(&sandbox, "seen 'echo */* | tr \" \" ,; cat */value'"),
        "lib/removed,lib/value moved/added,moved/value new old\n"
    );
}

#[test]
fn variables_of_a_hook_or_of_cargo_do_not_lead_out_of_the_worktree() {
    let sandbox = project("echo old > source; commit; echo new > source");
    let seen = run(
        &sandbox,
        "export GIT_DIR=$PWD/.git CARGO_TARGET_DIR=~/target
         seen 'cat $CARGO_TARGET_DIR/app; git rev-parse --git-dir' --build 'mkdir -p $CARGO_TARGET_DIR; cp source $CARGO_TARGET_DIR/app'",
    );
    assert_eq!(seen, ".git new old\n");
}

#[test]
fn two_sides_that_run_the_same_program_never_pass() {
    let sandbox = project("echo 'echo old' > source; commit; echo 'echo new' > source");
    let gate = |flags: &str| {
        run(
            &sandbox,
            &format!(
                "$PIPA ab HEAD . --db ~/pipa.db -q --max-time 1 --fail-above 900 {flags} 2>&1 | tail -1 || echo $?"
            ),
        )
    };
    let installed = gate("--build 'install source ~/program' -- ~/program");
    assert!(
        installed.contains("which a build wrote outside its worktree") && installed.ends_with("\n2\n"),
        "{installed}"
    );
    let absolute = gate("-- sh $PWD/source");
    assert!(absolute.contains("opened no file of either worktree") && absolute.ends_with("\n3\n"), "{absolute}");
}
