//! Source files by their place in the repository, and the costs of folders and owners.

use crate::support::{Sandbox, Value, json};

/// A profile of a build in `root`. `main` calls `parse`, which calls `lex` and a library.
fn profile(root: &str) -> String {
    let frame = |name: &str, file: &str| json!({"name": name, "file": file, "line": 1});
    let frames = [
        frame("main", &format!("{root}/main.py")),
        frame("parse", &format!("{root}/out/../src/parse.py")),
        frame("lex", &format!("{root}/src/text/lex.py")),
        frame("library", "/opt/env/site-packages/src/parse.py"),
    ];
    let stacks = json!({"type": "sampled", "name": "main", "unit": "nanoseconds", "startValue": 0, "endValue": 4321,
        "samples": [[0], [0, 1], [0, 1, 2], [0, 1, 3]], "weights": [1, 20, 300, 4000]});
    json!({"$schema": "https://www.speedscope.app/file-format-schema.json", "shared": {"frames": frames}, "profiles": [stacks]})
        .to_string()
}

fn checkout() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(".github/CODEOWNERS", "/src/ @parsers\n/src/text/ @text @parsers\n");
    sandbox.sh("git init -q; mkdir -p src/text; touch main.py src/parse.py src/text/lex.py; git add .
                git -c user.name=t -c user.email=t@example.invalid commit -qm start; git worktree add -q trees/other");
    sandbox
}

fn columns(sandbox: &Sandbox, query: &str, names: &[&str]) -> Vec<Value> {
    sandbox
        .objects(&format!("query {query}"))
        .iter()
        .map(|row| names.iter().map(|name| row[name].clone()).collect())
        .collect()
}

#[test]
fn a_file_has_one_name_in_every_checkout_and_worktree() {
    let sandbox = checkout();
    let here = sandbox.path("").canonicalize().unwrap().display().to_string();
    for (run, root) in
        [("here", here.as_str()), ("tree", &format!("{here}/trees/other")), ("ci", "/builds/7"), ("bare", ".")]
    {
        sandbox.write("profile.json", profile(root));
        sandbox.pipa(&format!("ingest profile.json --run {run} --label all=yes"));
    }
    let expected = [
        json!(["/opt/env/site-packages/src/parse.py", 4 * 4000]),
        json!(["src/text/lex.py", 4 * 300]),
        json!(["src/parse.py", 4 * 20]),
        json!(["main.py", 4]),
    ];
    assert_eq!(columns(&sandbox, "cost-by-file -p run=all=yes", &["file", "self_weight"]), expected);
}

#[test]
fn the_files_of_another_repository_are_outside() {
    let sandbox = checkout();
    sandbox.sh("mkdir far; cp -r main.py src far; mkdir ours; mv .git ours; cd far; git init -q; git add .
                git -c user.name=t -c user.email=t@example.invalid commit -qm other");
    sandbox.write("profile.json", profile(&sandbox.path("far").display().to_string()));
    sandbox.sh("cd ours; $PIPA ingest ../profile.json --db ../pipa.db");
    assert_eq!(sandbox.cell("SELECT count(repo_file) FROM line_costs"), 0);
}

#[test]
fn folders_and_owners_have_their_own_cost_and_that_of_their_calls() {
    let sandbox = checkout();
    sandbox.write("profile.json", profile("/builds/7"));
    let folders = [
        json!(["/opt/env/site-packages/src/", 4000, null, null]),
        json!(["src/text/", 300, 300, 300]),
        json!(["src/", 20, 320, 4320]),
        json!(["./", 1, 321, 4321]),
    ];
    let owners = [json!([null, 4001, 4321]), json!(["@parsers", 320, 4320]), json!(["@text", 300, 300])];
    let scripts = [
        "$PIPA ingest profile.json --run r",
        "cd /; $PIPA ingest ~/profile.json --run r --db ~/pipa.db; cd; $PIPA symbolize",
        "$PIPA ingest profile.json --run r --db job.db; $PIPA thin r --db job.db; cd /; $PIPA ingest ~/job.db --db ~/pipa.db",
    ];
    for script in scripts {
        sandbox.sh(&format!("rm -f pipa.db; {script}; $PIPA check --db ~/pipa.db"));
        let weights = ["folder", "self_weight", "subtree_weight", "total_weight"];
        assert_eq!(columns(&sandbox, "cost-by-folder", &weights), folders, "{script}");
        assert_eq!(columns(&sandbox, "cost-by-owner", &["owner", "self_weight", "total_weight"]), owners, "{script}");
        assert_eq!(sandbox.cell("SELECT sum(self_weight) FROM folder_costs"), 4321);
    }
}

#[test]
fn symbolize_applies_a_changed_codeowners_to_stored_runs() {
    let sandbox = checkout();
    sandbox.write("profile.json", profile("/builds/7"));
    sandbox.sh("$PIPA ingest profile.json --run a; $PIPA ingest profile.json --run b
                echo 'lex.py @new' > .github/CODEOWNERS; $PIPA symbolize a");
    let owned = sandbox.rows("SELECT run, owner, owned_weight FROM owner_costs WHERE owner IS NOT NULL ORDER BY 1");
    assert_eq!(owned, [json!(["a", "@new", 300]), json!(["b", "@new", 300])]);
}

#[test]
fn the_files_of_a_gcov_run_have_their_place_and_keep_it_when_merged_or_pooled() {
    let sandbox = checkout();
    sandbox.write("main.c", "int twice(int);\nint main(void) { return twice(twice(0)); }\n");
    sandbox.write("src/twice.c", "int twice(int n) { return 2 * n; }\n");
    sandbox.sh("git add main.c src; mkdir out; cd out; gcc --coverage ../main.c ../src/twice.c -o app; ./app; cd ..
                export PIPA_DB=job.db; $PIPA ingest out --run one; $PIPA merge one --run sum; $PIPA ingest job.db --db pipa.db");
    let places = "SELECT repo_file, owners FROM coverage_files WHERE run = 'sum' ORDER BY 1";
    assert_eq!(sandbox.rows(places), [json!(["main.c", null]), json!(["src/twice.c", "@parsers"])]);
    assert_eq!(
        columns(&sandbox, "cost-by-file", &["file", "self_weight"]),
        [json!(["src/twice.c", 2]), json!(["main.c", 1])]
    );
    assert_eq!(
        columns(&sandbox, "cost-by-folder", &["folder", "self_weight", "subtree_weight"]),
        [json!(["src/", 2, 2]), json!(["./", 1, 3])]
    );
    sandbox.sh("echo '* @all' > .github/CODEOWNERS; $PIPA symbolize sum");
    assert_eq!(sandbox.rows(places), [json!(["main.c", "@all"]), json!(["src/twice.c", "@all"])]);
}
