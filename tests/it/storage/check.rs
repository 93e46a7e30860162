//! `check` on databases that were damaged on purpose.

use super::*;

/// What `check` says of a copy of the database that some SQL has damaged.
fn faults_after(sandbox: &Sandbox, damage: &str) -> String {
    std::fs::copy(sandbox.path("pipa.db"), sandbox.path("bad.db")).unwrap();
    Connection::open(sandbox.path("bad.db")).unwrap().execute_batch(damage).unwrap();
    let ran = sandbox.try_pipa("check --db bad.db");
    assert_eq!(ran.status, Some(1), "{damage}: {}{}", ran.stdout, ran.stderr);
    ran.stderr
}

#[test]
fn a_sound_database_passes_in_one_line_and_stays_as_it_is() {
    let sandbox = ingested();
    let before = bytes(&sandbox, "pipa.db");
    assert_eq!(sandbox.pipa("check").stdout, "pipa.db: ok, 2 runs\n");
    assert!(bytes(&sandbox, "pipa.db") == before);
    assert!(sandbox.refusal("check --db missing.db").contains("missing.db: no such database"));
}

#[test]
fn a_source_file_of_several_frames_is_checked_whole() {
    let sandbox = Sandbox::new();
    let padding = "// An amalgamation has very many lines.\n".repeat(150_000);
    sandbox.write("p.c", format!("int main(void) {{ return 0; }}\n{padding}"));
    sandbox.sh("gcc -g p.c -o p");
    let mut recording = Recording::new(&sandbox);
    let program = recording.load("p");
    recording.file.sample(&[program.at("main")], 1);
    recording.save("perf.data");
    sandbox.pipa("ingest");
    sandbox.pipa("check");
    let cut = "UPDATE _listed_texts SET content = substr(content, 1, length(content) - 1)";
    assert!(faults_after(&sandbox, cut).contains("1 rows of _texts do not unpack"));
}

#[test]
fn a_wrong_total_names_its_run_and_no_other() {
    let sandbox = ingested();
    let of_b = "WHERE event_id = (SELECT max(id) FROM _events)";
    for (damage, fault) in [
        ("UPDATE _sample_batches SET weight = 8 WHERE weight = 7".to_owned(), "_stacks do not have the cost"),
        ("UPDATE _sample_batches SET weight = 'x' WHERE weight = 7".to_owned(), "wrong type"),
        ("UPDATE _sample_batches SET weight_digits = x'31' WHERE weight = 7".to_owned(), "wrong type"),
        ("DELETE FROM _sample_batches WHERE weight = 7".to_owned(), "1 rows of _sample_batches are missing"),
        ("UPDATE _events SET weight = 1 WHERE weight = 107".to_owned(), "cycles has 2 samples of weight 1, but"),
        (
            format!("UPDATE _function_costs SET self_weight = 0 {of_b} AND by_source"),
            "inline_nodes adds up to 2 of weight 0",
        ),
        (format!("DELETE FROM _function_costs {of_b} AND by_source <> 1"), "function_nodes adds up to 0"),
        (format!("UPDATE _function_costs SET total_samples = 3 {of_b}"), "totals in _function_costs"),
        (format!("UPDATE _line_costs SET self_weight = 9223372036854775807 {of_b}"), "overflow"),
        (format!("DELETE FROM _address_costs {of_b}"), "epm adds up to 0"),
        (format!("DELETE FROM _module_costs {of_b}"), "module_costs adds up to 0"),
        (format!("UPDATE _task_costs SET weight = 0 {of_b}"), "_task_costs do not have the cost"),
    ] {
        let faults = faults_after(&sandbox, &damage);
        assert!(
            faults.contains(fault) && faults.lines().all(|line| line.starts_with("bad.db: run b: ")),
            "{damage}: {faults}"
        );
    }
}

#[test]
fn broken_references_are_found() {
    let sandbox = ingested();
    for (damage, fault) in [
        (
            "UPDATE _sample_batches SET stack_id = 1 WHERE weight = 7",
            "run b: 1 rows of _sample_batches refer to missing rows of _stacks",
        ),
        (
            "UPDATE _sample_batches SET task_id = 99 WHERE id = 1",
            "run a: 1 rows of _sample_batches refer to missing rows of _tasks",
        ),
        (
            "INSERT INTO _sample_batches (id, stack_id, task_id, weight) VALUES (99, 1, 1, 1)",
            "1 rows of _sample_batches belong to no run",
        ),
        ("UPDATE _runs SET first_task = 1", "two runs claim the same rows of _tasks"),
        (
            "UPDATE _links SET location_id = 5 WHERE depth = 0",
            "run a: 1 rows of _links refer to missing rows of _locations",
        ),
        ("UPDATE _links SET depth = 3 WHERE depth = 0", "do not follow the frame before them"),
        ("DELETE FROM _runs WHERE name = 'a'", "rows of _events refer to missing rows of _runs"),
        ("DELETE FROM _listed_symbols WHERE symbol = 'left'", "binary app: some of its rows of _symbols are missing"),
        ("DELETE FROM _listed_instructions WHERE id % 4096 > 0", "lists of instructions are not whole"),
        ("DELETE FROM _listed_lines WHERE id % 4096 = 1", "lists of source lines are not whole"),
        (
            "DELETE FROM _module_functions WHERE id = (SELECT id FROM _functions WHERE name = 'right')",
            "run b: 1 rows of _edge_costs refer to missing rows of _functions",
        ),
        ("UPDATE _texts SET content = substr(content, 1, 20)", "2 rows of _texts do not unpack"),
        ("UPDATE _run_modules SET recorded = '{'", "run a: "),
        ("DROP TABLE _aliases", "function_aliases cannot be read"),
    ] {
        let faults = faults_after(&sandbox, damage);
        assert!(faults.contains(fault), "{damage}: {faults}");
    }
}

#[test]
fn emptying_any_table_that_others_refer_to_is_found() {
    let sandbox = ingested();
    let tables = "_runs _events _tasks _modules _run_modules _module_functions _module_files _texts _strings _locations _frames _stacks \
                  _links _endings _sample_batches _batch_positions _task_costs _line_costs";
    for table in tables.split_whitespace() {
        faults_after(&sandbox, &format!("DELETE FROM {table}"));
    }
}

#[test]
fn broken_pages_are_found() {
    let sandbox = ingested();
    let good = bytes(&sandbox, "pipa.db");
    let mut wiped = good.clone();
    wiped[good.len() - 16384..].fill(0xff);
    let mut no_schema = good.clone();
    no_schema[100..16384].fill(0);
    for bad in [&wiped, &no_schema, &good[..good.len() / 2]] {
        sandbox.write("bad.db", bad);
        let ran = sandbox.try_pipa("check --db bad.db");
        assert!(ran.status == Some(1) && ran.stderr.contains("bad.db: "), "{}", ran.stderr);
    }
}
