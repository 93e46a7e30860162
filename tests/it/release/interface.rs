//! Commands, flags and relations. A snapshot here may gain lines; one that loses a line breaks someone's script.

use std::fmt::Write;

use itertools::Itertools;
use regex::Regex;

use crate::support::{Sandbox, json, project};

fn commands(sandbox: &Sandbox) -> Vec<String> {
    let help = sandbox.pipa("--help").stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let names = Regex::new(r"(?m)^  (\S+)").unwrap();
    names.captures_iter(listed).map(|found| found[1].to_owned()).filter(|name| name != "help").collect()
}

#[test]
fn commands_and_flags_stay() {
    let sandbox = Sandbox::new();
    let flag = Regex::new(r"(?m)^ {2,6}((?:-\w, )?--[\w-]+(?: \[?<[^>]+>\]?)?|[<\[][A-Z_]+[>\]](?:\.\.\.)?)").unwrap();
    let choices = Regex::new(r"\[(?:possible values|alias|aliases):([^\]]+)\]").unwrap();
    let mut listing = String::new();
    for command in commands(&sandbox) {
        let help = sandbox.pipa(&format!("{command} -h")).stdout;
        let starts: Vec<_> = flag.captures_iter(&help).map(|found| found.get(1).unwrap()).collect();
        for (index, found) in starts.iter().enumerate() {
            let text = help[found.end()..starts.get(index + 1).map_or(help.len(), |next| next.start())]
                .split_whitespace()
                .join(" ");
            let more: String = choices.captures_iter(&text).map(|found| found[1].to_owned()).collect();
            writeln!(listing, "{command} {}{more}", found.as_str()).unwrap();
        }
    }
    insta::assert_snapshot!("commands", listing);
}

#[test]
fn relations_and_columns_stay() {
    let columns = Sandbox::new().objects("schema");
    let line =
        |column| ["relation", "column", "type"].map(|key| json!(column)[key].as_str().unwrap().to_owned()).join(" ");
    insta::assert_snapshot!("relations", columns.iter().map(line).join("\n"));
}

#[test]
fn named_queries_stay() {
    let queries = Sandbox::new().objects("queries");
    let line = |query: &serde_json::Value| {
        query.as_object().unwrap().iter().filter(|(key, _)| *key != "description").map(|(_, value)| value).join(" ")
    };
    insta::assert_snapshot!("queries", queries.iter().map(line).join("\n"));
}

#[test]
fn every_public_column_is_described_where_it_is_defined() {
    let sandbox = Sandbox::new();
    sandbox.pipa(&format!("ingest {}", project("examples/grid/grid.data").display()));
    let actual = sandbox
        .sh("sqlite3 pipa.db \"select s.name || '.' || c.name from sqlite_schema s, pragma_table_info(s.name) c
                          where s.type in ('table', 'view') and s.name not glob '_*' and s.name not glob 'sqlite_*'\"");
    let described = sandbox.objects("schema");
    assert!(described.iter().all(|column| column["description"].as_str().unwrap().ends_with('.')));
    let described = described
        .iter()
        .map(|column| format!("{}.{}", column["relation"].as_str().unwrap(), column["column"].as_str().unwrap()));
    assert_eq!(described.sorted().collect_vec(), actual.lines().sorted().collect_vec());
}

#[test]
fn the_schema_reference_is_current() {
    let sandbox = Sandbox::new();
    let generated = sandbox.sh(&project("scripts/schema-reference").display().to_string());
    let committed = std::fs::read_to_string(project("docs/schema.md")).unwrap();
    assert!(generated == committed, "run scripts/schema-reference > docs/schema.md");
}

#[test]
fn each_command_has_an_example_a_man_page_and_completions() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.pipa("--version").stdout.trim(), concat!("pipa-db ", env!("CARGO_PKG_VERSION")));
    assert!(sandbox.pipa("man").stdout.contains(".TH pipa-db 1"));
    sandbox.pipa("man -o pages");
    let offered = sandbox.sh(
        "source <($PIPA completions bash); COMP_WORDS=(pipa-db ''); COMP_CWORD=1; set +u
         \"$(complete -p pipa-db | sed -E 's/.*-F (\\S+).*/\\1/')\" pipa-db '' pipa-db; printf '%s\\n' \"${COMPREPLY[@]}\"",
    );
    for command in commands(&sandbox) {
        let help = sandbox.pipa(&format!("{command} --help")).stdout;
        assert!(
            help.split("Examples:").nth(1).is_some_and(|examples| examples.contains(&format!("pipa-db {command}"))),
            "{command}"
        );
        assert!(sandbox.read(&format!("pages/pipa-db-{command}.1")).contains("SYNOPSIS"));
        assert!(offered.lines().contains(&command.as_str()), "{command}");
    }
}
